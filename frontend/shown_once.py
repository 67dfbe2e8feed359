"""A new secret, carried across the redirect that follows its form.

It travels in a short-lived cookie: the session would put it in the database, and showing it in answer to the
POST would make a second secret on each reload.
"""

from typing import Any

from django import shortcuts
from django.core import signing
from django.http import HttpRequest, HttpResponse

_COOKIE = "shown_once"
_SECONDS = 60


def redirect_with(request: HttpRequest, values: dict[str, str]) -> HttpResponse:
    response = shortcuts.redirect(request.path)
    response.set_cookie(
        _COOKIE,
        signing.dumps(values, salt=_salt(request)),
        max_age=_SECONDS,
        path=request.path,
        secure=request.is_secure(),
        httponly=True,
        samesite="Strict",
    )
    return response


def render(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """The template gets the values as `shown_once`, this time only."""
    try:
        values = signing.loads(request.COOKIES.get(_COOKIE, ""), salt=_salt(request), max_age=_SECONDS)
    except signing.BadSignature:
        return shortcuts.render(request, template, context)
    response = shortcuts.render(request, template, context | {"shown_once": values})
    response.delete_cookie(_COOKIE, path=request.path)
    return response


def _salt(request: HttpRequest) -> str:
    return f"{_COOKIE} {request.user.pk} {request.path}"
