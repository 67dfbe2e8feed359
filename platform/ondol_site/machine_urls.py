"""What programs call. It stands apart so that a restarted server renders before it has loaded the pages."""

from django.urls import URLPattern, URLResolver, include, path

from ondol_site import health

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", health.serving),
    path("readyz", health.ready),
    path("api/", include("api.urls")),
]
