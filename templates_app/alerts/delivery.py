"""Gets each notice to each channel at least once, in order. A row stays until it is sent or given up.

A channel has one queue for each template's alerts, and one for all changes. Only the first of a queue is ever
due, so whoever claims that has the whole queue, and a crowd of changes never delays an alert.
"""

from datetime import datetime, timedelta
from itertools import takewhile
from uuid import UUID

import orjson
from django.db.models import Min, QuerySet
from django.utils import timezone

from ondol.jsontext import Json
from templates_app.alerts import changes, notices
from templates_app.alerts.models import Alert, Channel, Delivery, Subscription
from templates_app.alerts.transports import TRANSPORTS, DeliveryError
from templates_app.concurrency.claims import claim
from templates_app.teams.models import AuditEntry

# The wait after each failed attempt: about a day in all.
PAUSES_SECONDS = (10, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
# A worker that dies while sending leaves the notice to another after this long.
CLAIM = timedelta(seconds=60)
DIGEST_NOTICES = 500


def announce(alert: Alert) -> None:
    """Call it in the transaction that opens or closes the alert."""
    _store(notices.about(alert), _subscribers(alert.team_id, {Subscription.ALERTS}), alert)


def announce_change(entry: AuditEntry, facts: Json, **signal: object) -> None:
    """Hears of each entry of the audit log, in the transaction that makes the change."""
    how = changes.ANNOUNCEMENTS.get(entry.action)
    if how and (channels := _subscribers(entry.team_id, how.subscriptions)):
        _store(changes.about(entry, facts), channels)
    elif entry.action in changes.ERASURES:
        _withdraw_quotes(entry.team_id, changes.subject_of(entry) | facts)


def waiting_changes() -> QuerySet[Delivery]:
    return Delivery.objects.filter(alert=None).order_by("pk")


def due() -> QuerySet[Delivery]:
    """The first of each queue, or one alert's end could arrive after the next one's start."""
    firsts = Delivery.objects.values("channel", "alert__template").annotate(first=Min("pk")).values("first")
    return Delivery.objects.filter(pk__in=firsts, due_at__lte=timezone.now()).order_by("pk")


def deliver(delivery_id: int) -> None:
    """A webhook then gets the changes that wait behind it. People get one message a round."""
    delivery = due().select_related("channel").filter(pk=delivery_id).first()
    while delivery and _send(delivery) and not delivery.alert_id and not delivery.channel.is_for_people:
        delivery = waiting_changes().select_related("channel").filter(channel=delivery.channel).first()


def attempt(channel: Channel, uid: UUID, notice: Json) -> DeliveryError | None:
    """Sends once, and notes on the channel how it went."""
    stored = Channel.objects.filter(pk=channel.pk)
    try:
        if not channel.target:
            raise DeliveryError(
                "The server's secret has changed, so the target cannot be read.", retryable=True
            )
        TRANSPORTS[channel.kind](channel, uid, notice)
    except DeliveryError as failure:
        stored.update(last_error=failure.detail)
        return failure
    stored.update(last_error="", last_sent_at=timezone.now())
    return None


def _subscribers(team_id: int, any_of: set[Subscription]) -> list[int]:
    channels = Channel.objects.filter(team=team_id).values_list("pk", "subscriptions")
    return [pk for pk, subscriptions in channels if any_of.intersection(subscriptions)]


def _store(notice: Json, channels: list[int], alert: Alert | None = None) -> None:
    text = orjson.dumps(notice, option=orjson.OPT_UTC_Z).decode()
    Delivery.objects.bulk_create(Delivery(alert=alert, channel_id=pk, notice=text) for pk in channels)


def _withdraw_quotes(team_id: int, erased: Json) -> None:
    """What people wrote about an erased version goes with it, and so does a waiting notice that quotes it."""
    for pk, notice in list(waiting_changes().filter(channel__team=team_id).values_list("pk", "notice")):
        change = orjson.loads(notice)["change"]
        if (change.get("note") or change.get("reason")) and erased.items() <= change.items():
            Delivery.objects.filter(pk=pk).delete()


def _send(delivery: Delivery) -> bool:
    """Returns whether it has left its queue."""
    row = Delivery.objects.filter(pk=delivery.pk)
    if not claim(row.filter(attempts=delivery.attempts), "due_at", CLAIM, attempts=delivery.attempts + 1):
        return False
    claimed = row.filter(attempts=delivery.attempts + 1)
    notice, crowd = orjson.loads(delivery.notice), _crowd(delivery)
    message = changes.digest(delivery.channel.team, list(crowd.values())) if len(crowd) > 1 else notice
    failure = attempt(delivery.channel, delivery.uid, message)
    if failure and failure.retryable and _may_try_again(delivery, notice):
        pause = max(PAUSES_SECONDS[delivery.attempts], min(failure.retry_after_s, PAUSES_SECONDS[-1]))
        claimed.update(due_at=timezone.now() + timedelta(seconds=pause))
        return False
    # A digest that is given up takes only its first notice along: the others may be much younger.
    (claimed if failure or not crowd else Delivery.objects.filter(pk__in=crowd)).delete()
    return True


def _crowd(first: Delivery) -> dict[int, Json]:
    """The routine notices at the head of its queue, if people read the channel."""
    if first.alert_id or not first.channel.is_for_people:
        return {}
    queue = waiting_changes().filter(channel=first.channel).values_list("pk", "notice")[:DIGEST_NOTICES]
    read = ((pk, orjson.loads(notice)) for pk, notice in queue)
    return dict(takewhile(lambda each: each[1]["type"] in changes.ROUTINE, read))


def _may_try_again(delivery: Delivery, notice: Json) -> bool:
    """A change's day includes its wait in the queue, or a dead channel's would grow without end."""
    age = timezone.now() - datetime.fromisoformat(notice["timestamp"])
    return delivery.attempts < len(PAUSES_SECONDS) and bool(delivery.alert_id or age < timedelta(days=1))
