"""Each area's module under views/ lists its own URLs. Those under /t/<team>/ take the slug first."""

from django.urls import include, path

urlpatterns = [
    path("", include("frontend.views.home")),
    path("", include("frontend.views.joining")),
    path("accounts/", include("frontend.views.accounts")),
    path("t/<slug:team>/templates/<str:name>/edit/", include("frontend.views.editor")),
    path("t/<slug:team>/templates/<str:name>/playground/", include("frontend.views.playground")),
    path("t/<slug:team>/templates/<str:name>/tests/", include("frontend.views.cases")),
    path("t/<slug:team>/templates/<str:name>/tests/runs/", include("frontend.views.runs")),
    path("t/<slug:team>/templates/", include("frontend.views.library")),
    path("t/<slug:team>/templates/<str:name>/versions/", include("frontend.views.versions")),
    path("t/<slug:team>/", include("frontend.views.labels")),
    path("t/<slug:team>/", include("frontend.views.transfer")),
    path("t/<slug:team>/partials/", include("frontend.views.partials")),
    path("t/<slug:team>/", include("frontend.views.warming")),
    path("t/<slug:team>/", include("frontend.views.stats")),
    path("t/<slug:team>/", include("frontend.views.alerts")),
    path("t/<slug:team>/settings/", include("frontend.views.team_settings")),
    path("t/<slug:team>/settings/", include("frontend.views.members")),
    path("t/<slug:team>/settings/connections/", include("frontend.views.connections")),
    path("t/<slug:team>/settings/models/", include("frontend.views.model_catalog")),
]
