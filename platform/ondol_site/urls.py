from django.urls import URLPattern, URLResolver, include, path

from ondol_site import machine_urls

handler500 = "frontend.pages.server_error"

urlpatterns: list[URLPattern | URLResolver] = [
    *machine_urls.urlpatterns,
    path("", include("frontend.urls")),
]
