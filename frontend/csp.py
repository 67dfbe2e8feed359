"""The content security policy: nothing from another host, and no inline script or style attribute."""

import secrets
from collections.abc import Callable
from typing import Any, cast
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'; form-action {forms}"
)


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        # CodeMirror adds its rules in a <style> element, which needs the nonce.
        nonce = cast("Any", request).style_nonce = secrets.token_urlsafe(16)
        response = get_response(request)
        response.setdefault(
            "Content-Security-Policy", _POLICY.format(nonce=nonce, forms=_form_targets(request))
        )
        return response

    return middleware


def _form_targets(request: HttpRequest) -> str:
    """Browsers check a form's redirects too, and single sign-on may pass through several hosts."""
    if not settings.ONDOL_OIDC_URL or request.user.is_authenticated:
        return "'self'"
    issuer = urlsplit(settings.ONDOL_OIDC_URL)
    return f"'self' https: {issuer.scheme}://{issuer.netloc}"
