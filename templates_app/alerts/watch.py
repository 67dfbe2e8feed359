"""Opens and closes the alerts about calls.

`check` finds the versions with new calls or an open alert, runs `Checks` on each, and stores what they found.
A `Watch` row remembers how far each version has been checked. An alert commits together with its deliveries,
so a crash loses neither.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Max, Q, QuerySet, Sum
from django.utils import timezone

from templates_app.alerts import delivery
from templates_app.alerts.checks import LONG_VIEW_MS, MIN_CALLS, Checks
from templates_app.alerts.models import NOT_ABOUT_CALLS, Alert, Kind, Resolution, Watch
from templates_app.teams.models import Team
from templates_app.usage.grouping import grouped
from templates_app.usage.models import Series
from templates_app.usage.reports.lineage import Lineage
from templates_app.usage.times import SECOND, to_ms

# Fewer new calls than this are checked only after a wait, or a large library would be checked without pause.
FEW_CALLS = 10
WAIT_FOR_MORE_MS = 40 * SECOND
# How long the first reads of a cold start may take to be reported.
WAIT_FOR_READS_MS = 10 * SECOND
# So many templates share their queries and one commit.
TEMPLATES_AT_ONCE = 100
# These close an alert because its calls have ended, which says nothing of its fault.
_CALLS_ENDED = (Resolution.REPLACED, Resolution.IDLE)

# Of two workers that checked the same calls, only the first changes a row.
_ADVANCE = """
    UPDATE alerts_watch SET requests = %s, checked_ms = %s, checked_at_ms = %s, unread_since_ms = %s
    WHERE id = %s AND requests = %s AND settled_ms = %s AND unread_since_ms = %s
"""

logger = logging.getLogger(__name__)

VersionAndModel = tuple[int, str]
"""A version's id and a model."""


class CheckResult(NamedTuple):
    """What to store after checking one version on one model."""

    watch: Watch
    """As it was read."""
    requests: int
    last_ms: int
    unread_since_ms: int = 0
    """Since when an alert is held back, in case the writes are a cold start whose reads are yet to come."""
    alert: Alert | None = None
    """To open, or with a resolution to close."""
    resolution: Resolution | None = None


def check(team: Team | None = None, now: datetime | None = None) -> None:
    """Looks at whatever has new calls or an open alert. `team` and `now` serve to replay a history."""
    now = now or timezone.now()
    # A demo's history has ended, so by the real clock its alerts would close as idle.
    due = _due(Q(team=team) if team else Q(team__simulated=False), to_ms(now))
    template_ids = sorted(due)
    for start in range(0, len(template_ids), TEMPLATES_AT_ONCE):
        results = _check_all({pk: due[pk] for pk in template_ids[start : start + TEMPLATES_AT_ONCE]}, now)
        with transaction.atomic():
            for result in results:
                if not result.alert:
                    _advance(result, now)
        for result in results:
            if result.alert:
                with logging_errors(result.watch.version_id), transaction.atomic():
                    _open_or_close(result, result.alert, now)


def close(alert: Alert, resolution: Resolution, now: datetime) -> None:
    """Closing twice is harmless. The calls so far count towards no later alert."""
    pair = {"version": alert.version_id, "model": alert.model}
    with transaction.atomic():
        if alert.kind not in NOT_ABOUT_CALLS:
            last_ms = Series.objects.filter(**pair).aggregate(last=Max("last_ms"))["last"]
            # One call that is dated ahead must not hide those that come until then.
            Watch.objects.filter(**pair).update(settled_ms=min(last_ms or 0, to_ms(now)))
        closed = Alert.objects.filter(pk=alert.pk, closed_at=None).update(
            closed_at=now, resolution=resolution
        )
        alert.refresh_from_db()
        if closed:
            delivery.announce(alert)


def _call_alerts() -> QuerySet[Alert]:
    return Alert.objects.exclude(kind__in=NOT_ABOUT_CALLS)


def _due(scope: Q, now_ms: int) -> dict[int, list[VersionAndModel]]:
    """The versions and models to check now, by template id."""
    watches = Watch.objects.values_list("version", "model", "requests", "checked_at_ms", "unread_since_ms")
    watched = {(version_id, model): rest for version_id, model, *rest in watches}
    alerted = set(_call_alerts().filter(scope, closed_at=None).values_list("version", "model"))
    totals = (
        Series.objects.filter(scope).values_list("template", "version", "model").annotate(Sum("requests"))
    )
    due = defaultdict(list)
    for template_id, version_id, model, total in totals:
        checked, at_ms, unread = watched.get((version_id, model), (0, now_ms, 0))
        has_new_calls = total - checked >= FEW_CALLS or (
            total > checked and abs(now_ms - at_ms) >= WAIT_FOR_MORE_MS
        )
        if (has_new_calls and total >= MIN_CALLS) or unread or (version_id, model) in alerted:
            due[template_id].append((version_id, model))
    return due


def _check_all(due: dict[int, list[VersionAndModel]], now: datetime) -> list[CheckResult]:
    # The watches first: what another worker stores after this then fails our own update.
    watches = _watches({pair for pairs in due.values() for pair in pairs})
    latest = (
        _call_alerts().filter(version__template__in=due).values("version", "model").annotate(last=Max("pk"))
    )
    alerts = {
        (alert.version_id, alert.model): alert for alert in Alert.objects.filter(pk__in=latest.values("last"))
    }
    series = Series.objects.filter(template__in=due).prefetch_related("team")
    results = []
    for template_id, own in grouped(series, attrgetter("template_id")).items():
        lineage = Lineage(own, own[0].team.catalog)
        for pair in due[template_id]:
            with logging_errors(pair[0]):
                if result := _check_one(Checks(lineage, watches[pair]), alerts.get(pair), now):
                    results.append(result)
    return results


def _watches(pairs: set[VersionAndModel]) -> dict[VersionAndModel, Watch]:
    stored = Watch.objects.filter(version__in={version_id for version_id, _ in pairs})
    if missing := pairs - {(watch.version_id, watch.model) for watch in stored}:
        new = [Watch(version_id=version_id, model=model) for version_id, model in sorted(missing)]
        Watch.objects.bulk_create(new, ignore_conflicts=True)
        stored = stored.all()
    return {(watch.version_id, watch.model): watch for watch in stored}


@contextmanager
def logging_errors(version_id: int) -> Iterator[None]:
    """One version's fault must not silence the alerts of all others."""
    try:
        yield
    except Exception:
        logger.exception("Could not check version %s for alerts", version_id)


def _check_one(checks: Checks, latest: Alert | None, now: datetime) -> CheckResult | None:
    watch, alert = checks.watch, latest if latest and not latest.closed_at else None
    no_change = CheckResult(watch, checks.requests, checks.last_ms)
    if alert and (resolution := _resolution(alert, checks, now)):
        return no_change._replace(alert=alert, resolution=resolution)
    if checks.requests == watch.requests and not watch.unread_since_ms:
        return None
    if alert:
        return no_change
    found = checks.find_alert()
    new = found or checks.only_writes()
    if new and (not found or checks.may_be_a_cold_start):
        since_ms = watch.unread_since_ms or to_ms(now)
        if to_ms(now) - since_ms < WAIT_FOR_READS_MS:
            return no_change._replace(unread_since_ms=since_ms)
    if not new and latest and latest.resolution in _CALLS_ENDED:
        new = checks.relapse(latest)
    return no_change._replace(alert=new)


def _advance(result: CheckResult, now: datetime) -> bool:
    """Stores how far the calls have been checked. False if another worker got there first."""
    watch = result.watch
    new = result.requests, result.last_ms, to_ms(now), result.unread_since_ms
    with connection.cursor() as cursor:
        cursor.execute(_ADVANCE, [*new, watch.pk, watch.requests, watch.settled_ms, watch.unread_since_ms])
        return bool(cursor.rowcount)


def _open_or_close(result: CheckResult, alert: Alert, now: datetime) -> None:
    if not _advance(result, now):
        return
    if result.resolution:
        close(alert, result.resolution, now)
    else:
        alert.opened_at = now
        alert.save()
        delivery.announce(alert)


def _resolution(alert: Alert, checks: Checks, now: datetime) -> Resolution | None:
    if checks.has_recovered(alert):
        return Resolution.RECOVERED
    if checks.is_replaced():
        return Resolution.REPLACED
    if to_ms(now) - max(checks.last_ms, to_ms(alert.opened_at)) > LONG_VIEW_MS:
        return Resolution.IDLE
    comparative = alert.kind in (Kind.DROP, Kind.COST_JUMP)
    if comparative and checks.last_ms - to_ms(alert.seen_at) > LONG_VIEW_MS:
        return Resolution.SETTLED
    return None
