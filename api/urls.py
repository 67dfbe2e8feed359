"""Everything under /api/. Each resource's module holds its own paths."""

from django.urls import include, path, re_path

from api.errors import unknown_url

app_name = "api"

urlpatterns = [
    path("v1/", include("api.reference")),
    path("v1/", include("api.render")),
    path("v1/", include("api.prerender")),
    path("v1/", include("api.library")),
    path("v1/", include("api.versions")),
    path("v1/", include("api.labels")),
    path("v1/", include("api.canaries")),
    path("v1/", include("api.partials")),
    path("v1/", include("api.transfer")),
    path("v1/", include("api.connections")),
    path("v1/", include("api.team")),
    path("v1/", include("api.run")),
    path("v1/", include("api.evaluation")),
    path("v1/", include("api.warming")),
    path("v1/", include("api.usage")),
    path("v1/", include("api.stats")),
    path("v1/", include("api.alerts")),
    path("v1/", include("api.metrics")),
    re_path(r"", unknown_url, name="unknown"),
]
