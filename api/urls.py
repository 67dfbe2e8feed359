"""Everything under /api/. Each resource's module holds its own paths."""

from django.urls import include, path, re_path

from api.errors import unknown_url

app_name = "api"

urlpatterns = [
    path("v1/", include("api.reference")),
    re_path(r"", unknown_url, name="unknown"),
]
