"""Reporting usage."""

from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Shape
from ondol import limits
from templates_app.usage import ingest
from templates_app.usage.calls import Report


@extend_schema_field(
    {"type": "array", "items": Report.model_json_schema(), "maxItems": limits.EVENTS_PER_CALL}
)
class EventsField(serializers.ListField):
    """Checks only that it is a list: a bad event is rejected alone, by its index."""

    def run_child_validation(self, data: list[object]) -> list[object]:
        return data


class UsageBatch(Body):
    events = EventsField()


class RejectedEvent(Shape):
    index = serializers.IntegerField(source="position")
    code = serializers.CharField()
    detail = serializers.CharField()


class UsageReceipt(Shape):
    accepted = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    rejected = RejectedEvent(many=True)


class UsageView(ApiView):
    @extend_schema(operation_id="report_usage", tags=["Usage"], request=UsageBatch, responses=UsageReceipt)
    def post(self, request: Request) -> Response:
        """Stores each call's usage once, and answers when it is on disk. A batch is safe to send again."""
        receipt = ingest.record(self.actor, self.body(UsageBatch)["events"])
        return Response(UsageReceipt(receipt).data)


urlpatterns = [path("usage", UsageView.as_view(), name="usage")]
