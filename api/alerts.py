"""Alerts, and the channels that they are sent to."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Shape, ShortList
from ondol.jsontext import Json
from templates_app.alerts import alerts, channels, models, notices

TAGS = ["Alerts"]
STATES = ["open", "closed"]


class AlertQuery(Shape):
    state = serializers.ChoiceField(STATES, required=False)
    template = serializers.CharField(required=False)


class Alert(Shape):
    id = serializers.IntegerField()
    template = serializers.CharField()
    version = serializers.IntegerField()
    model = serializers.CharField()
    state = serializers.ChoiceField(STATES)
    kind = serializers.ChoiceField(models.Kind.choices)
    cause = serializers.ChoiceField(list(models.CAUSES))
    detail = serializers.CharField()
    next_step = serializers.CharField()
    seen_at = serializers.DateTimeField(help_text="The start of the call that tipped it.")
    opened_at = serializers.DateTimeField()
    closed_at = serializers.DateTimeField(allow_null=True)
    resolution = serializers.ChoiceField(models.Resolution.choices, allow_null=True)

    def to_representation(self, instance: models.Alert) -> Json:
        return notices.describe(instance)


class _Subscribing(Body):
    subscriptions = ShortList(
        child=serializers.ChoiceField(models.Subscription.values),
        max_length=len(models.Subscription),
        required=False,
        help_text="What it is told of. A new channel without them gets only alerts.",
    )


class ChannelChange(_Subscribing):
    name = serializers.CharField(required=False)
    target = serializers.CharField(required=False)


class NewChannel(_Subscribing):
    name = serializers.CharField()
    kind = serializers.ChoiceField(models.Channel.Kind.choices)
    target = serializers.CharField(help_text="An e-mail address, or a URL. A URL is never shown again.")


class Channel(Shape):
    id = serializers.IntegerField()
    name = serializers.CharField()
    kind = serializers.ChoiceField(models.Channel.Kind.choices)
    hint = serializers.CharField(help_text="The e-mail address, or the URL's host.")
    subscriptions = serializers.ListField(child=serializers.ChoiceField(models.Subscription.values))
    last_error = serializers.CharField(allow_blank=True, help_text="Cleared by the next notice that arrives.")
    last_sent_at = serializers.DateTimeField(allow_null=True)
    created_at = serializers.DateTimeField()


class CreatedChannel(Channel):
    secret = serializers.CharField(
        allow_blank=True, help_text="Signs a webhook's notices. Never shown again."
    )


class ChannelTrial(Shape):
    ok = serializers.BooleanField()
    detail = serializers.CharField()


class AlertList(ApiView):
    @extend_schema(operation_id="list_alerts", tags=TAGS, parameters=[AlertQuery], responses=Alert(many=True))
    def get(self, request: Request) -> Response:
        """Open alerts first, then the most recently closed."""
        return self.page(alerts.list_alerts(self.actor, **self.query(AlertQuery)), Alert)


class AlertDetail(ApiView):
    @extend_schema(operation_id="get_alert", tags=TAGS, responses=Alert)
    def get(self, request: Request, id: int) -> Response:
        """One alert."""
        return Response(Alert(alerts.get_alert(self.actor, id)).data)


class AlertClose(ApiView):
    @extend_schema(operation_id="close_alert", tags=TAGS, request=None, responses=Alert)
    def post(self, request: Request, id: int) -> Response:
        """Accepts the present hit rate and cost as normal. A fault that goes on opens a new alert."""
        return Response(Alert(alerts.accept_alert(self.actor, id)).data)


class ChannelList(ApiView):
    @extend_schema(operation_id="list_alert_channels", tags=TAGS, responses=Channel(many=True))
    def get(self, request: Request) -> Response:
        """The team's channels, without their URLs and secrets."""
        return self.page(channels.list_channels(self.actor), Channel)

    @extend_schema(
        operation_id="create_alert_channel", tags=TAGS, request=NewChannel, responses={201: CreatedChannel}
    )
    def post(self, request: Request) -> Response:
        """From now on it is told of what it subscribes to."""
        return Response(
            CreatedChannel(channels.create_channel(self.actor, **self.body(NewChannel))).data, 201
        )


class ChannelDetail(ApiView):
    @extend_schema(operation_id="get_alert_channel", tags=TAGS, responses=Channel)
    def get(self, request: Request, id: int) -> Response:
        """One channel, with its last error."""
        return Response(Channel(channels.get_channel(self.actor, id)).data)

    @extend_schema(operation_id="update_alert_channel", tags=TAGS, request=ChannelChange, responses=Channel)
    def patch(self, request: Request, id: int) -> Response:
        """Notices that still wait go to the new target."""
        return Response(Channel(channels.update_channel(self.actor, id, **self.body(ChannelChange))).data)

    @extend_schema(operation_id="delete_alert_channel", tags=TAGS, responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """Notices that still wait for it are dropped."""
        channels.delete_channel(self.actor, id)
        return Response(status=204)


class ChannelTest(ApiView):
    @extend_schema(operation_id="test_alert_channel", tags=TAGS, request=None, responses=ChannelTrial)
    def post(self, request: Request, id: int) -> Response:
        """Sends a test notice. A failed test is a 200 with `ok: false`."""
        problem = channels.try_channel(self.actor, id)
        return Response({"ok": problem is None, "detail": problem or "Sent."})


urlpatterns = [
    path("alerts", AlertList.as_view(), name="alerts"),
    path("alerts/<int:id>", AlertDetail.as_view(), name="alert"),
    path("alerts/<int:id>/close", AlertClose.as_view(), name="alert-close"),
    path("alert-channels", ChannelList.as_view(), name="alert-channels"),
    path("alert-channels/<int:id>", ChannelDetail.as_view(), name="alert-channel"),
    path("alert-channels/<int:id>/test", ChannelTest.as_view(), name="alert-channel-test"),
]
