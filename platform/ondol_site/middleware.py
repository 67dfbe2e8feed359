from collections.abc import Callable
from functools import lru_cache

from django.http import HttpRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

Handler = Callable[[HttpRequest], HttpResponseBase]

MACHINE_PATHS = ("/api/v1/", "/healthz", "/readyz")

_resolve = lru_cache(maxsize=8192)(resolve)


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
