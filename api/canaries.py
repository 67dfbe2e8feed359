"""A label's canary: start or change it, watch both sides, and end or complete it."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import Number, Shape, described_by
from api.labels import Approval, CanaryTerms, LabelsView, MovedLabel, NamesConnection, Promotion
from api.stats import WithFigures
from api.warming import WarmResultShape
from ondol.jsontext import Json
from ondol.release import StoredFinding
from templates_app.guard.judgement import Health, judge
from templates_app.library.models import Canary
from templates_app.serving import canaries
from templates_app.serving.promote import warnings_of


class CanaryShape(NamesConnection):
    id = serializers.IntegerField()
    label = serializers.CharField()  # type: ignore[assignment]
    version = serializers.IntegerField(source="version.number")
    stable_version = serializers.IntegerField(source="stable.number")
    percent = serializers.FloatField()
    guard = serializers.BooleanField()
    extra_cost_percent = serializers.FloatField()
    steps = serializers.ListField(child=serializers.FloatField())
    step_minutes = serializers.FloatField()
    started_by = serializers.CharField()
    started_at = serializers.DateTimeField()
    share_changed_at = serializers.DateTimeField()
    state = serializers.ChoiceField(Canary.State.values)
    ended_by = serializers.CharField()
    ended_at = serializers.DateTimeField(allow_null=True)
    cause = serializers.CharField(help_text="A code for why it ended. Empty while it runs.")
    reason = serializers.CharField(help_text="The same in words.")
    saved_usd = serializers.FloatField(allow_null=True, help_text="A day, if the guard ended it.")


class CanarySide(WithFigures):
    """Its figures count the label's calls since the canary started."""

    version = serializers.IntegerField()
    model = serializers.CharField()
    percent = serializers.FloatField(help_text="The share of the renders that it is meant to get.")


class JudgementShape(Shape):
    health = serializers.ChoiceField(list(map(str, Health)))
    summary = serializers.CharField()
    next_step = serializers.CharField()


class WatchedCanary(CanaryShape):
    judgement = JudgementShape(help_text="The guard's, from the calls since the share was last set.")
    stable = CanarySide()
    canary = CanarySide()


class SetCanary(CanaryShape):
    warm = WarmResultShape(allow_null=True, help_text="Null where none was asked for, or it ran already.")
    warnings = serializers.ListField(child=described_by(StoredFinding))


class CanaryCall(Promotion, CanaryTerms):
    pass


class Completion(Approval):
    expected = Number(required=False, help_text="409 unless the canary is of this version.")


class OneCanary(LabelsView):
    @extend_schema(operation_id="get_canary", responses=WatchedCanary)
    def get(self, request: Request, name: str, label: str) -> Response:
        """The running canary, with the figures of both sides. 404 says how the last one ended."""
        canary = canaries.get_canary(self.actor, name, label)
        stable, tried = map(_side, canaries.sides_of(self.actor, canary))
        watched = {"judgement": JudgementShape(judge(canary)).data, "stable": stable, "canary": tried}
        return Response(self.show(CanaryShape, canary) | watched)

    @extend_schema(operation_id="set_canary", request=CanaryCall, responses=SetCanary)
    def put(self, request: Request, name: str, label: str) -> Response:
        """Check and warm the version, then send it a share of the label's renders, or change that share."""
        done = canaries.put_canary(self.actor, name, label, **self.body(CanaryCall))
        outcome = {
            "warm": WarmResultShape(done.warm).data if done.warm else None,
            "warnings": [warning.model_dump(mode="json") for warning in warnings_of(done.canary.version)],
        }
        return Response(self.show(CanaryShape, done.canary) | outcome)

    @extend_schema(operation_id="end_canary", responses={204: None})
    def delete(self, request: Request, name: str, label: str) -> Response:
        """Send all renders to the label's own version again."""
        canaries.end_canary(self.actor, name, label)
        return Response(status=204)


class CompleteCanary(LabelsView):
    @extend_schema(operation_id="complete_canary", request=Completion, responses=MovedLabel)
    def post(self, request: Request, name: str, label: str) -> Response:
        """Move the label to its canary's version."""
        return self.moved(canaries.complete_canary(self.actor, name, label, **self.body(Completion)))


class Canaries(LabelsView):
    @extend_schema(operation_id="list_canaries", responses=CanaryShape(many=True))
    def get(self, request: Request, name: str, label: str) -> Response:
        """The label's running and past canaries, newest first."""
        return self.page(canaries.list_canaries(self.actor, name, label), CanaryShape)


def _side(side: canaries.SideUsage) -> Json:
    served = {"version": side.version.number, "model": side.version.model, "percent": side.percent}
    return served | vars(side.usage.figures)


urlpatterns = [
    path("templates/<str:name>/labels/<str:label>/canary", OneCanary.as_view(), name="canary"),
    path(
        "templates/<str:name>/labels/<str:label>/canary/complete",
        CompleteCanary.as_view(),
        name="complete-canary",
    ),
    path("templates/<str:name>/labels/<str:label>/canaries", Canaries.as_view(), name="canaries"),
]
