from django.urls import URLPattern, URLResolver, include, path

from ondol_site import health

handler500 = "frontend.pages.server_error"

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", health.serving),
    path("readyz", health.ready),
    path("api/", include("api.urls")),
    path("", include("frontend.urls")),
]
