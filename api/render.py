"""The two calls on an application's request path: render here, or fetch a bundle and render there."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.urls import path
from django.utils.http import parse_etags
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, ConfigDict, Field
from rest_framework import serializers
from rest_framework.request import Request

from api.base import ApiView, Number, Shape
from api.codec import json_response
from ondol import formats
from ondol.release import LabelBundle
from ondol.split import DRAWS
from templates_app.serving import old_clients, releases
from templates_app.serving.render import render


class RenderCall(BaseModel):
    # A serializer would cost more than the render does.
    model_config = ConfigDict(extra="forbid", strict=True)

    variables: dict[str, Any] = Field(default_factory=dict)
    label: str | None = Field(None, description="`production`, unless a `version` is given.")
    version: int | None = None
    model: str | None = Field(None, description="Render for this `dialect:id` in place of the spec's.")
    continues: str | None = Field(
        None, description="The previous turn's `render_id`. The conversation stays on its version and model."
    )
    sticky_key: str | int | None = Field(
        None,
        description="Such as a user's id. It keeps its renders on one side of a canary, and is not stored.",
    )
    draw: int | None = Field(
        None, ge=0, lt=DRAWS, description="From a client that has chosen a canary's side. 0 is the canary's."
    )
    tools: list[str | dict[str, Any]] | None = Field(
        None, description="This call's functions: names of the version's, and definitions of your own."
    )
    request: dict[str, Any] | None = Field(
        None, description="A body that a framework built around this render's text. It comes back marked."
    )
    path: str | None = Field(
        None,
        max_length=2048,
        description="The path of the URL that `request` goes to, which shows its dialect.",
    )
    plain: bool = Field(False, description="Add `system` and `messages`, to hand to a framework.")


class CacheFacts(Shape):
    fingerprint = serializers.CharField(allow_null=True, help_text="The first breakpoint's.")
    prefix_tokens = serializers.IntegerField(help_text="An estimate, up to the first breakpoint.")
    breakpoints = serializers.IntegerField(help_text="The markers in the request.")
    ttl = serializers.CharField(allow_null=True, help_text="The first breakpoint's.")


class RenderWarning(Shape):
    code = serializers.CharField()
    message = serializers.CharField()


class RenderAnswer(Shape):
    render_id = serializers.CharField(help_text="Send it with the call's usage.")
    template = serializers.CharField()
    version = serializers.IntegerField()
    model = serializers.CharField()
    path = serializers.CharField()
    request = serializers.DictField(help_text="The provider's HTTP body, ready to send to `path`.")
    new_turns = serializers.ListField(
        child=serializers.DictField(), help_text="What the template put after the history, to append to it."
    )
    config = serializers.DictField(help_text="The spec's `config`.")
    system = serializers.CharField(required=False, help_text="With `plain`: the system text.")
    messages = serializers.ListField(
        child=serializers.DictField(), required=False, help_text="With `plain`: the other turns."
    )
    prefix_text = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="With `plain`: the texts that show a body to be this render's.",
    )
    cache = CacheFacts()
    warnings = RenderWarning(many=True)


class BundleChoice(Shape):
    label = serializers.CharField(required=False)  # type: ignore[assignment]
    version = Number(source="number", required=False)
    model = serializers.CharField(required=False)


class Render(ApiView):
    renders = True

    @extend_schema(operation_id="render", tags=["render"], request=RenderCall, responses=RenderAnswer)
    def post(self, request: Request, name: str) -> HttpResponse:
        """The provider's request, with its cache breakpoints placed. Nothing is stored."""
        call = self.parsed(RenderCall)
        variables = self.variables(call.variables)
        return json_response(
            render(
                self.actor,
                name,
                variables,
                call.label,
                call.version,
                call.model,
                call.continues,
                call.request,
                call.path,
                call.plain,
                call.tools,
                call.sticky_key,
                call.draw,
            )
        )


class Fetch(ApiView):
    renders = True

    @extend_schema(
        operation_id="fetch_bundle",
        tags=["render"],
        parameters=[
            BundleChoice,
            OpenApiParameter("If-None-Match", location="header"),
            OpenApiParameter(
                formats.HEADER,
                int,
                location="header",
                description="The newest `format` that the client reads.",
            ),
        ],
        responses={200: LabelBundle, 304: None},
    )
    def get(self, request: Request, name: str) -> HttpResponse:
        """All that the Python client needs to render by itself. 304 while its ETag stands."""
        served = releases.find_bundle(self.actor, name, **self.query(BundleChoice))
        known = request.headers.get(formats.HEADER, "")
        newest_format = int(known) if known.isdecimal() and len(known) < 5 else formats.FIRST
        old_clients.note_fetch(served, newest_format)
        return unless_held(request, served.etag, lambda: served.label_bundle(newest_format).model_dump_json())


def unless_held(request: Request, etag: str, write_json: Callable[[], str]) -> HttpResponse:
    headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
    # A proxy that compresses the answer weakens its ETag.
    held = [each.removeprefix("W/") for each in parse_etags(request.META.get("HTTP_IF_NONE_MATCH", ""))]
    if etag in held:
        return HttpResponse(status=304, headers=headers)
    return HttpResponse(write_json(), "application/json", headers=headers)


urlpatterns = [
    path("templates/<str:name>/render", Render.as_view(), name="render"),
    path("templates/<str:name>/bundle", Fetch.as_view(), name="bundle"),
]
