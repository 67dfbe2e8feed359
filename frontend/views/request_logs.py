"""The Import page's audit of a log of requests."""

from collections.abc import Iterator

import orjson
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.template.loader import render_to_string
from django.urls import path

from frontend.pages import team_action
from frontend.reporting.log_audit import shown_report
from templates_app.teams.access import Actor
from templates_app.transfer import request_logs
from templates_app.transfer.audit_protocol import AuditStep
from templates_app.transfer.importing import STREAM_HEADERS, STREAM_TYPE


@team_action
def audit_log(request: HttpRequest, actor: Actor) -> StreamingHttpResponse:
    """One JSON object a line: the share that is `done`, then the report's `html`."""
    steps = request_logs.start_audit(actor, request, int(request.META.get("CONTENT_LENGTH") or 0))
    return StreamingHttpResponse(_lines(request, steps), STREAM_TYPE, headers=STREAM_HEADERS)


def _lines(request: HttpRequest, steps: Iterator[AuditStep]) -> Iterator[bytes]:
    for step in steps:
        if step.report or step.failure:
            html = render_to_string("transfer/log_report.html", shown_report(step), request)
            yield orjson.dumps({"html": html}) + b"\n"
        else:
            yield orjson.dumps({"done": step.done}) + b"\n"


@team_action
def save_found(request: HttpRequest, actor: Actor) -> HttpResponse:
    template = request_logs.save_found(actor, request.GET.get("name", ""), request)
    context = {"template": template, "has_cases": template.cases.exists()}
    return JsonResponse({"html": render_to_string("transfer/log_saved.html", context, request)})


urlpatterns = [
    path("log/", audit_log, name="import-log"),
    path("found/", save_found, name="import-found"),
]
