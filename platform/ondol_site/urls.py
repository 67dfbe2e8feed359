from django.urls import URLPattern, URLResolver, path

from ondol_site import health

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", health.ready),
]
