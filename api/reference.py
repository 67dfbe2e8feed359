"""The OpenAPI schema, and the pages to browse it. Neither needs a key."""

from functools import cache

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.views import APIView


class OpenApi(APIView):
    authentication_classes = ()
    schema = None

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(_document(), "application/json")


@cache
def _document() -> bytes:
    """Made once: it takes a tenth of a second, and anyone may ask."""
    schema = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    document: bytes = OpenApiJsonRenderer().render(schema, renderer_context={})
    return document


urlpatterns = [
    path("openapi.json", OpenApi.as_view(), name="schema"),
    path(
        "docs",
        SpectacularSwaggerSplitView.as_view(url_name="api:schema", template_name="api/reference.html"),
        name="docs",
    ),
]
