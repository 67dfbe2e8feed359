from collections.abc import Callable
from functools import lru_cache

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse
from django.urls import get_resolver

from ondol_site import machine_urls

Handler = Callable[[HttpRequest], HttpResponseBase]

MACHINE_PATHS = ("/api/v1/", "/healthz", "/readyz")

_resolve = lru_cache(maxsize=8192)(get_resolver(machine_urls.__name__).resolve)


def skip_page_middleware(get_response: Handler) -> Handler:
    """Call API views directly: they use no cookies, and the page middleware costs more than a render."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(MACHINE_PATHS):
            return get_response(request)
        match = request.resolver_match = _resolve(request.path_info)
        response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
        if isinstance(response, SimpleTemplateResponse):
            response.render()
        response["X-Content-Type-Options"] = "nosniff"
        return response

    return middleware


def explain_unknown_host(get_response: Handler) -> Handler:
    """Django's own answer is a bare 400, which leaves a newcomer with nothing to go on."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        try:
            request.get_host()
        except DisallowedHost:
            return HttpResponseBadRequest(
                f"Ondol does not know itself as {request.headers.get('Host', '')[:200]!r}. Start it with "
                "ONDOL_PUBLIC_URL set to the address that people use, or list this in ONDOL_ALLOWED_HOSTS.",
                content_type="text/plain; charset=utf-8",
            )
        return get_response(request)

    return middleware
