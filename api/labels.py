from functools import cached_property

from django.urls import path
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Number, Shape, ShortList, described_by
from api.warming import WarmResultShape
from ondol.jsontext import Json
from ondol.release import StoredFinding
from templates_app.library import labels
from templates_app.library.canaries import MOST_STEPS
from templates_app.library.models import Canary, Label, LabelMove, LabelRequest
from templates_app.serving import approvals, promote


class NamesConnection(Shape):
    connection = serializers.SerializerMethodField()

    @cached_property
    def _names(self) -> dict[int, str]:
        return promote.connection_names(self.context["actor"])

    def get_connection(self, row: Label | LabelRequest | Canary) -> str | None:
        return self._names.get(row.connection_id) if row.connection_id else None


class RunningCanary(Shape):
    version = serializers.IntegerField(source="version.number")
    percent = serializers.FloatField()


class CanaryTerms(Body):
    """A running canary keeps those that are left out."""

    percent = serializers.FloatField(required=False, help_text="Of the renders, from 0.01 to 100.")
    guard = serializers.BooleanField(
        required=False, help_text="End it if its hit rate or its cost is worse. On by default."
    )
    extra_cost_percent = serializers.FloatField(
        required=False, help_text="How much dearer a request may be, as with a better model. 0 by default."
    )
    steps = ShortList(
        child=serializers.FloatField(),
        max_length=MOST_STEPS,
        required=False,
        help_text="Rising percents that it takes by itself while it is healthy, such as 5, 25 and 100.",
    )
    step_minutes = serializers.FloatField(
        required=False, help_text="The least time on a step. 10 by default."
    )


class LabelShape(NamesConnection):
    name = serializers.CharField()
    version = serializers.IntegerField(source="version.number")
    canary = RunningCanary(allow_null=True)
    protected = serializers.BooleanField()
    moved_by = serializers.CharField()
    moved_at = serializers.DateTimeField()


class MovedLabel(LabelShape):
    previous_version = serializers.IntegerField(allow_null=True)
    ended_canary = serializers.IntegerField(
        allow_null=True, help_text="The version of one that ran until now."
    )
    warm = WarmResultShape(allow_null=True, help_text="Null where no warm was asked for.")
    warnings = serializers.ListField(child=described_by(StoredFinding))


class CanaryEvent(Shape):
    id = serializers.IntegerField(source="canary.pk")
    version = serializers.IntegerField(source="canary.version.number")
    percent = serializers.FloatField()
    cause = serializers.CharField(source="canary.cause", required=False, help_text="At its end.")
    reason = serializers.CharField(source="canary.reason", required=False)
    saved_usd = serializers.FloatField(source="canary.saved_usd", required=False, allow_null=True)

    def get_attribute(self, instance: LabelMove) -> LabelMove | None:
        return instance if instance.canary else None

    def to_representation(self, instance: LabelMove) -> Json:
        shown = super().to_representation(instance)
        is_end = instance.kind == LabelMove.Kind.CANARY_END
        return shown if is_end else {name: shown[name] for name in ("id", "version", "percent")}


class Move(Shape):
    label = serializers.CharField()  # type: ignore[assignment]
    kind = serializers.ChoiceField(LabelMove.Kind.values)
    version = serializers.IntegerField(source="version.number", allow_null=True)
    previous_version = serializers.IntegerField(source="previous.number", allow_null=True)
    canary = CanaryEvent(source="*", allow_null=True, help_text="Only where `kind` begins with `canary_`.")
    moved_by = serializers.CharField()
    moved_at = serializers.DateTimeField()


class LabelRequestShape(NamesConnection):
    id = serializers.IntegerField()
    template = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    version = serializers.IntegerField(source="version.number")
    canary = CanaryTerms(allow_null=True, help_text="Null for a move of the whole label.")
    force = serializers.BooleanField()
    note = serializers.CharField()
    requested_by = serializers.CharField()
    requested_at = serializers.DateTimeField()
    state = serializers.ChoiceField(LabelRequest.State.values)
    decided_by = serializers.CharField()
    decided_at = serializers.DateTimeField(allow_null=True)
    reason = serializers.CharField()


class _Forceable(Body):
    force = serializers.BooleanField(
        default=False, help_text="Move it even if it needs a variable that callers do not have to send today."
    )


class Rollback(_Forceable):
    expected = Number(
        min_value=0, required=False, help_text="409 unless the label is on this version; 0 for no label."
    )


class RollbackCall(Rollback):
    version = Number(
        source="number", required=False, help_text="409 unless it would undo the release of this version."
    )


class _Destination(_Forceable):
    version = Number(source="number")
    connection = serializers.CharField(
        required=False,
        allow_blank=True,
        allow_null=True,
        help_text="A connection's name. Left out, the label keeps its own; empty, it names none.",
    )


class Approval(Body):
    warm = serializers.BooleanField(default=True, help_text="Warm the prefix first, for 10 s at most.")


class Promotion(_Destination, Approval, Rollback):
    pass


class NewLabelRequest(_Destination, Rollback, CanaryTerms):
    note = serializers.CharField(required=False, allow_blank=True)


class Protection(Body):
    protected = serializers.BooleanField()


class Refusal(Body):
    reason = serializers.CharField(required=False, allow_blank=True)


class RequestFilter(Shape):
    template = serializers.CharField(required=False)
    state = serializers.ChoiceField(LabelRequest.State.values, required=False)


@extend_schema(tags=["labels"])
class LabelsView(ApiView):
    def show(self, shape: type[Shape], row: Label | LabelRequest | Canary) -> Json:
        return dict(shape(row, context={"actor": self.actor}).data)

    def moved(self, moved: promote.Moved) -> Response:
        outcome = {
            "previous_version": moved.previous.number if moved.previous else None,
            "ended_canary": moved.ended_canary.version.number if moved.ended_canary else None,
            "warm": WarmResultShape(moved.warm).data if moved.warm else None,
            "warnings": [warning.model_dump(mode="json") for warning in moved.warnings],
        }
        return Response(self.show(LabelShape, moved.label) | outcome)


class Labels(LabelsView):
    @extend_schema(operation_id="list_labels", responses=LabelShape(many=True))
    def get(self, request: Request, name: str) -> Response:
        return self.page(labels.list_labels(self.actor, name), LabelShape)


class OneLabel(LabelsView):
    @extend_schema(operation_id="get_label", responses=LabelShape)
    def get(self, request: Request, name: str, label: str) -> Response:
        return Response(self.show(LabelShape, labels.get_label(self.actor, name, label)))

    @extend_schema(
        operation_id="move_label",
        request=Promotion,
        responses=MovedLabel,
        examples=[OpenApiExample("First version", {"version": 1}, request_only=True)],
    )
    def put(self, request: Request, name: str, label: str) -> Response:
        """Warm the version, then point the label at it. Answers once every server process serves it."""
        return self.moved(promote.move_label(self.actor, name, label, **self.body(Promotion)))

    @extend_schema(operation_id="protect_label", request=Protection, responses=LabelShape)
    def patch(self, request: Request, name: str, label: str) -> Response:
        """Only an admin moves or removes a protected label. An editor requests the move."""
        changed = labels.protect_label(self.actor, name, label, **self.body(Protection))
        return Response(self.show(LabelShape, changed))

    @extend_schema(operation_id="remove_label", responses={204: None})
    def delete(self, request: Request, name: str, label: str) -> Response:
        labels.remove_label(self.actor, name, label)
        return Response(status=204)


class RollBack(LabelsView):
    @extend_schema(operation_id="roll_back_label", request=RollbackCall, responses=MovedLabel)
    def post(self, request: Request, name: str, label: str) -> Response:
        """Undo the label's last move, waiting for no warm. Each call goes one further back.

        While a canary runs, this ends it and leaves the label where it is.
        """
        return self.moved(promote.roll_back(self.actor, name, label, **self.body(RollbackCall)))


class LabelMoves(LabelsView):
    @extend_schema(operation_id="list_label_moves", responses=Move(many=True))
    def get(self, request: Request, name: str, label: str) -> Response:
        return self.page(labels.label_history(self.actor, name, label), Move)


class RequestMove(LabelsView):
    @extend_schema(
        operation_id="request_label_move", request=NewLabelRequest, responses={201: LabelRequestShape}
    )
    def post(self, request: Request, name: str, label: str) -> Response:
        """Ask an admin to move a protected label or, with a `percent`, to give it a canary."""
        made = approvals.request_move(self.actor, name, label, **self.body(NewLabelRequest))
        return Response(self.show(LabelRequestShape, made), 201)


class Requests(LabelsView):
    @extend_schema(
        operation_id="list_label_requests", parameters=[RequestFilter], responses=LabelRequestShape(many=True)
    )
    def get(self, request: Request) -> Response:
        return self.page(approvals.list_requests(self.actor, **self.query(RequestFilter)), LabelRequestShape)


class OneRequest(LabelsView):
    @extend_schema(operation_id="get_label_request", responses=LabelRequestShape)
    def get(self, request: Request, id: int) -> Response:
        return Response(self.show(LabelRequestShape, approvals.get_request(self.actor, id)))


class Approve(LabelsView):
    @extend_schema(operation_id="approve_label_request", request=Approval, responses=MovedLabel)
    def post(self, request: Request, id: int) -> Response:
        return self.moved(approvals.approve(self.actor, id, **self.body(Approval)))


class Decline(LabelsView):
    @extend_schema(operation_id="decline_label_request", request=Refusal, responses=LabelRequestShape)
    def post(self, request: Request, id: int) -> Response:
        """An admin declines any request, and an editor can withdraw their own."""
        declined = approvals.decline(self.actor, id, **self.body(Refusal))
        return Response(self.show(LabelRequestShape, declined))


urlpatterns = [
    path("templates/<str:name>/labels", Labels.as_view(), name="labels"),
    path("templates/<str:name>/labels/<str:label>", OneLabel.as_view(), name="label"),
    path("templates/<str:name>/labels/<str:label>/rollback", RollBack.as_view(), name="rollback"),
    path("templates/<str:name>/labels/<str:label>/history", LabelMoves.as_view(), name="label-history"),
    path("templates/<str:name>/labels/<str:label>/requests", RequestMove.as_view(), name="request-move"),
    path("label-requests", Requests.as_view(), name="label-requests"),
    path("label-requests/<int:id>", OneRequest.as_view(), name="label-request"),
    path("label-requests/<int:id>/approve", Approve.as_view(), name="approve"),
    path("label-requests/<int:id>/decline", Decline.as_view(), name="decline"),
]
