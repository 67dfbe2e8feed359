"""Where a team's notices are sent, and which."""

import uuid
from collections.abc import Collection

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from templates_app.alerts import delivery, notices, transports
from templates_app.alerts.models import Channel, Subscription
from templates_app.connections.addresses import check_url
from templates_app.errors import Conflict, Invalid, first_or_404
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import NAME_LENGTH
from templates_app.text import clean_line

MAX_CHANNELS = 20
TARGET_LENGTH = 2000


def list_channels(actor: Actor) -> QuerySet[Channel]:
    actor.require(Permission.READ)
    return Channel.objects.filter(team=actor.team).order_by("name")


def get_channel(actor: Actor, channel_id: int) -> Channel:
    return first_or_404(list_channels(actor).filter(pk=channel_id), "There is no such alert channel.")


def create_channel(
    actor: Actor, name: str, kind: str, target: str, subscriptions: Collection[str] | None = None
) -> Channel:
    """Show a webhook's `secret` once, now. Of the target, show only `hint`."""
    actor.require(Permission.MANAGE_ALERTS)
    if actor.team.simulated:
        raise Conflict("simulated_team", "A demo team sends no notices. Add the channel to your own team.")
    if kind not in Channel.Kind:
        raise Invalid(
            "invalid_choice", f"A channel is one of: {', '.join(Channel.Kind.values)}.", attr="kind"
        )
    if list_channels(actor).count() >= MAX_CHANNELS:
        raise Conflict("too_many_channels", f"A team can have at most {MAX_CHANNELS} alert channels.")
    secret = transports.new_secret() if kind == Channel.Kind.WEBHOOK else ""
    channel = Channel(team=actor.team, kind=kind, secret=secret)
    return _save(actor, channel, name, target, subscriptions, "channel.created")


def update_channel(
    actor: Actor,
    channel_id: int,
    name: str | None = None,
    target: str | None = None,
    subscriptions: Collection[str] | None = None,
) -> Channel:
    actor.require(Permission.MANAGE_ALERTS)
    channel = _save(actor, get_channel(actor, channel_id), name, target, subscriptions, "channel.updated")
    if target is not None:
        _resume(channel)
    return channel


@transaction.atomic
def delete_channel(actor: Actor, channel_id: int) -> None:
    actor.require(Permission.MANAGE_ALERTS)
    channel = get_channel(actor, channel_id)
    audit.record(actor, "channel.deleted", channel.name)
    channel.delete()


def try_channel(actor: Actor, channel_id: int) -> str | None:
    """Sends a test notice at once. Returns what went wrong, if anything did."""
    actor.require(Permission.MANAGE_ALERTS)
    channel = get_channel(actor, channel_id)
    if failure := delivery.attempt(channel, uuid.uuid4(), notices.trial(actor.team)):
        return failure.detail
    _resume(channel)
    return None


def _resume(channel: Channel) -> None:
    """All its changes wait behind one that failed, whose next attempt may be hours away."""
    now = timezone.now()
    delivery.waiting_changes().filter(channel=channel, due_at__gt=now + delivery.CLAIM).update(due_at=now)


def _save(
    actor: Actor,
    channel: Channel,
    name: str | None,
    target: str | None,
    subscriptions: Collection[str] | None,
    action: str,
) -> Channel:
    if name is not None:
        channel.name = clean_line(name, "name", NAME_LENGTH)
    if target is not None:
        channel.target = clean_line(target, "target", TARGET_LENGTH)
        channel.hint, channel.last_error = _checked_hint(channel), ""
    if subscriptions is not None:
        channel.subscriptions = _checked_subscriptions(subscriptions)
    detail = f"{channel.get_kind_display()} to {channel.hint}, for {', '.join(channel.subscriptions)}"
    try:
        with transaction.atomic():
            channel.save()
            audit.record(actor, action, channel.name, detail)
    except IntegrityError:
        raise Conflict("name_taken", f"There is already a channel `{channel.name}`.", attr="name") from None
    return channel


def _checked_subscriptions(given: Collection[str]) -> list[str]:
    if not given or not set(given) <= set(Subscription.values):
        detail = f"Subscribe to one or more of: {', '.join(Subscription.values)}."
        raise Invalid("invalid_choice", detail, attr="subscriptions")
    return [each for each in Subscription.values if each in given]


def _checked_hint(channel: Channel) -> str:
    if channel.kind != Channel.Kind.EMAIL:
        return check_url(channel.target, "target").host
    if not settings.ONDOL_EMAIL_URL:
        raise Invalid("no_mail_server", transports.NO_MAIL_SERVER, attr="kind")
    try:
        validate_email(channel.target)
    except ValidationError:
        raise Invalid("invalid", "Give one e-mail address.", attr="target") from None
    return channel.target
