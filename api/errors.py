"""The one error body: `{"type", "errors": [{"code", "detail", "attr"}]}`."""

from dataclasses import asdict
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from drf_standardized_errors.handler import ExceptionHandler
from drf_standardized_errors.types import ExceptionHandlerContext
from rest_framework.exceptions import APIException, MethodNotAllowed, ParseError, ValidationError
from rest_framework.response import Response

from ondol.errors import OndolError
from ondol.jsontext import Json
from templates_app.errors import OUTAGES, outage


def error_body(error: OndolError, status: int) -> Json:
    entry: Json = {"code": error.code, "detail": error.detail, "attr": error.attr}
    if error.position:
        entry["position"] = asdict(error.position)
    kind = "validation_error" if status == 400 else "client_error" if status < 500 else "server_error"
    return {"type": kind, "errors": [entry | getattr(error, "facts", {})]}


def handle_exception(error: Exception, context: ExceptionHandlerContext) -> Response | None:
    if isinstance(error, OUTAGES):
        error = outage(error)
    if isinstance(error, OndolError):
        status = getattr(error, "status", 400)
        return Response(error_body(error, status), status, headers=getattr(error, "headers", None))
    if isinstance(error, SuspiciousOperation):
        error = ParseError(str(error))
    return _Handler(error, context).run()


class _Handler(ExceptionHandler):
    """Makes the `detail` of DRF's own errors clear by itself, since clients often show nothing else."""

    def format_exception(self, exc: APIException) -> Json:
        body = super().format_exception(exc)
        for entry in body["errors"]:
            if isinstance(exc, MethodNotAllowed):
                entry["detail"] += f" This path takes {self.context['view'].headers['Allow']}."
            elif entry["attr"] == "non_field_errors":
                entry.update(code="invalid", detail="The body must be a JSON object.", attr=None)
            elif isinstance(exc, ValidationError) and entry["attr"]:
                entry["detail"] = f"`{entry['attr']}`: {entry['detail']}"
        return body


@csrf_exempt
def unknown_url(request: HttpRequest, **_: Any) -> HttpResponse:
    hint = " Paths have no trailing slash." if request.path.endswith("/") else ""
    error = OndolError("not_found", f"No such API path.{hint} /api/v1/docs lists them all.")
    return JsonResponse(error_body(error, 404), status=404)
