"""The calls that Ondol makes to a provider for its caller: `run` and the probe."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import orjson
from django.http import HttpResponseBase, StreamingHttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ConfigDict, Field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Shape
from api.codec import json_response
from api.errors import error_body
from api.render import RenderAnswer, RenderCall
from templates_app.connections.provider import StreamEvent
from templates_app.serving.running.errors import NotAnswered
from templates_app.serving.running.probe import probe
from templates_app.serving.running.run import Run, run


class RunCall(RenderCall):
    stream: bool = Field(False, description="Answer with the provider's events, as server-sent events.")
    connection: str | None = Field(None, description="A connection's name, in place of the label's.")


class RunAnswer(RenderAnswer):
    path = request = None  # type: ignore[assignment]
    response = serializers.DictField(help_text="The provider's own.")
    recorded = serializers.BooleanField(help_text="Whether the usage is in the statistics.")


class ProbeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    connection: str | None = None
    variables: dict[str, Any] | None = Field(None, description="The slow ones. By default, the spec's own.")


class ProbeCall(Shape):
    state = serializers.CharField()
    input_tokens = serializers.IntegerField(allow_null=True)
    read_tokens = serializers.IntegerField(allow_null=True)
    write_tokens = serializers.IntegerField(allow_null=True)
    latency_ms = serializers.IntegerField(allow_null=True)
    cost_usd = serializers.FloatField(allow_null=True)
    cost_at_least = serializers.BooleanField(help_text="Whether a charge that cannot be known is left out.")


class ProviderDiagnosis(Shape):
    reason = serializers.CharField(help_text="In the provider's words.")
    missed_tokens = serializers.IntegerField(allow_null=True)


class ProbeResult(Shape):
    connection = serializers.CharField()
    caches = serializers.BooleanField(allow_null=True, help_text="Null where the provider does not say.")
    code = serializers.CharField()
    detail = serializers.CharField()
    calls = ProbeCall(many=True)
    diagnosis = ProviderDiagnosis(allow_null=True)
    cost_usd = serializers.FloatField(allow_null=True)
    cost_at_least = serializers.BooleanField(help_text="Whether a charge that cannot be known is left out.")


class RunTemplate(ApiView):
    renders = True

    @extend_schema(
        operation_id="run",
        tags=["render"],
        request=RunCall,
        responses={(200, "application/json"): RunAnswer, (200, "text/event-stream"): OpenApiTypes.STR},
    )
    def post(self, request: Request, name: str) -> HttpResponseBase:
        """Render, call the provider and record the usage. An admin must allow it on the connection."""
        call = self.parsed(RunCall)
        variables = self.variables(call.variables)
        ready = run(
            self.actor,
            name,
            variables,
            call.label,
            call.version,
            call.model,
            call.connection,
            call.continues,
            call.tools,
            call.sticky_key,
            call.draw,
        )
        if not call.stream:
            return json_response(ready.answer())
        return StreamingHttpResponse(
            _sent_on(ready.stream()), content_type="text/event-stream", headers=_headers(ready)
        )


def _sent_on(events: Generator[StreamEvent, None, None]) -> Generator[bytes, None, None]:
    try:
        with closing(events):
            for event in events:
                yield event.sse()
    except NotAnswered as error:
        yield b"event: error\ndata: %s\n\n" % orjson.dumps(error_body(error, error.status))


def _headers(ready: Run) -> dict[str, str]:
    facts = ready.facts
    headers = {
        "Cache-Control": "no-store",
        "X-Accel-Buffering": "no",  # Or nginx holds the events back.
        "Ondol-Render-Id": facts["render_id"],
        "Ondol-Version": str(facts["version"]),
        "Ondol-Model": facts["model"],
    }
    codes = sorted({warning["code"] for warning in facts["warnings"]})
    return headers | {"Ondol-Warnings": ", ".join(codes)} if codes else headers


class ProbeVersion(ApiView):
    @extend_schema(operation_id="probe", tags=["warming"], request=ProbeRequest, responses=ProbeResult)
    def post(self, request: Request, name: str, number: int) -> Response:
        """Send two calls with different tails, and say that the version caches, or why not."""
        call = self.parsed(ProbeRequest)
        return Response(ProbeResult(probe(self.actor, name, number, call.connection, call.variables)).data)


urlpatterns = [
    path("templates/<str:name>/run", RunTemplate.as_view(), name="run"),
    path("templates/<str:name>/versions/<int:number>/probe", ProbeVersion.as_view(), name="probe"),
]
