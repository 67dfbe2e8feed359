"""Bringing prompts in from files, and taking the whole library out."""

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import include, path
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from frontend.editing.workspace import likely_model, models_by_dialect
from frontend.pages import team_action, team_page
from ondol import limits
from ondol.importers import SUFFIXES
from ondol.importers.report import ImportReport
from ondol.jsontext import Json
from templates_app.teams.access import Actor
from templates_app.transfer import audit_protocol, importing
from templates_app.transfer.exporting import export_team


@require_safe
@team_page
def transfer(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = {
        "models": models_by_dialect(actor),
        "default_model": likely_model(actor),
        "suffixes": ",".join(SUFFIXES),
        "most_bytes": limits.IMPORT_BYTES,
        "most_log_bytes": limits.AUDIT_UPLOAD_BYTES,
        "log_too_large": audit_protocol.TOO_LARGE,
        "log_cases": audit_protocol.CASES,
    }
    return render(request, "transfer/page.html", context)


@team_action
def upload(request: HttpRequest, actor: Actor) -> HttpResponse | StreamingHttpResponse:
    """One JSON object a line: progress, then the report's `html`."""
    call = importing.ImportCall.read(actor, request, int(request.META.get("CONTENT_LENGTH") or 0))

    def shown(report: ImportReport) -> Json:
        return {"html": render_to_string("transfer/report.html", {"report": report}, request)}

    lines = importing.as_lines(importing.start_import(actor, call), shown)
    respond = StreamingHttpResponse if call.stream else HttpResponse
    return respond(lines, importing.STREAM_TYPE, headers=importing.STREAM_HEADERS)


@require_safe
@team_page
def export(request: HttpRequest, actor: Actor) -> StreamingHttpResponse:
    name = f"{actor.team.slug}-{timezone.now():%Y-%m-%d}.json"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(export_team(actor), "application/json", headers=headers)


urlpatterns = [
    path("import/", transfer, name="import"),
    path("import/files/", upload, name="import-files"),
    path("import/", include("frontend.views.request_logs")),
    path("export.json", export, name="export"),
]
