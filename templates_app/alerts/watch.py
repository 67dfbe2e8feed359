"""Opens and closes alerts. Each change commits together with its deliveries, so a crash loses neither."""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, Q, Sum
from django.utils import timezone

from templates_app.alerts import delivery
from templates_app.alerts.checks import FEWEST, LONG_VIEW_MS, Checks, Trouble
from templates_app.alerts.explain import explain
from templates_app.alerts.models import Alert, Kind, Resolution, Watch
from templates_app.alerts.samples import Sample
from templates_app.teams.models import Team
from templates_app.usage.lineage import Lineage
from templates_app.usage.models import Series
from templates_app.usage.times import from_ms, to_ms

# Fewer new calls than this wait a little for company, or a large library would be checked without pause.
FEW_CALLS = 10
PATIENCE = timedelta(seconds=40)

logger = logging.getLogger(__name__)


def check(team: Team | None = None, now: datetime | None = None) -> None:
    """Looks at whatever has new calls or an open alert. `team` and `now` serve to replay a history."""
    now = now or timezone.now()
    # A demo's history has ended, so by the real clock its alerts would close as idle.
    scope = Q(team=team) if team else Q(team__simulated=False)
    for version_id, model in sorted(_due(scope, now)):
        try:
            _check_one(version_id, model, now)
        except Exception:  # One version's fault must not silence the alerts of all others.
            logger.exception("Could not check version %s for alerts", version_id)


def close(alert: Alert, resolution: Resolution, now: datetime) -> None:
    """Closing twice is harmless. The calls so far count towards no later alert."""
    pair = {"version": alert.version_id, "model": alert.model}
    with transaction.atomic():
        last_ms = Series.objects.filter(**pair).aggregate(last=Max("last_ms"))["last"]
        Watch.objects.filter(**pair).update(settled_ms=last_ms or 0)
        closed = Alert.objects.filter(pk=alert.pk, closed_at=None).update(
            closed_at=now, resolution=resolution
        )
        alert.refresh_from_db()
        if closed:
            delivery.announce(alert)


def _due(scope: Q, now: datetime) -> set[tuple[int, str]]:
    watches = Watch.objects.values_list("version", "model", "requests", "checked_at")
    watched = {(version_id, model): (requests, at) for version_id, model, requests, at in watches}
    due = set(Alert.objects.filter(scope, closed_at=None).values_list("version", "model"))
    totals = Series.objects.filter(scope).values_list("version", "model").annotate(total=Sum("requests"))
    for version_id, model, total in totals.filter(total__gte=FEWEST):
        checked, at = watched.get((version_id, model), (0, now))
        if total - checked >= FEW_CALLS or (total > checked and abs(now - at) >= PATIENCE):
            due.add((version_id, model))
    return due


def _check_one(version_id: int, model: str, now: datetime) -> None:
    watch, _ = Watch.objects.get_or_create(version_id=version_id, model=model)
    series = Series.objects.filter(version=version_id, model=model).select_related("team", "template")[0]
    lineage = Lineage(Series.objects.filter(template=series.template_id), series.team.catalog)
    checks = Checks(series, lineage, watch)
    requests = sum(twin.requests for twin in checks.twins)
    alert = Alert.objects.filter(version=version_id, model=model, closed_at=None).first()
    resolution = alert and _resolution(alert, checks, now)
    if alert and not resolution and requests == watch.requests:
        return
    trouble = None if alert else checks.trouble()
    opened = trouble and _new_alert(trouble, checks, series, now)
    with transaction.atomic():
        # Of two workers that checked the same calls, only the first gets past this.
        unchanged = Watch.objects.filter(pk=watch.pk, requests=watch.requests, settled_ms=watch.settled_ms)
        if not unchanged.update(requests=requests, checked_ms=checks.last_ms, checked_at=now):
            return
        if opened and requests != watch.requests:
            opened.save()
            delivery.announce(opened)
        elif alert and resolution:
            close(alert, resolution, now)


def _new_alert(trouble: Trouble, checks: Checks, series: Series, now: datetime) -> Alert:
    return Alert(
        team=series.team,
        version_id=series.version_id,
        template=series.template.name,
        number=series.number,
        model=series.model,
        kind=trouble.kind,
        measure=trouble.measure,
        expected=trouble.expected,
        observed=checks.window.mean(trouble.measure),
        seen_at=from_ms(checks.last_ms),
        opened_at=now,
        **explain(trouble, checks)._asdict(),
    )


def _resolution(alert: Alert, checks: Checks, now: datetime) -> Resolution | None:
    if checks.has_recovered(alert):
        return Resolution.RECOVERED
    labels = {checks.series.label, ""}
    successors = [
        other
        for other in checks.lineage.series.values()
        if (other.last_ms or 0) > checks.last_ms and (other.label in labels or not checks.series.label)
    ]
    if len(Sample.newest(successors, FEWEST, after_ms=checks.last_ms).calls) == FEWEST:
        return Resolution.REPLACED
    if to_ms(now) - max(checks.last_ms, to_ms(alert.opened_at)) > LONG_VIEW_MS:
        return Resolution.IDLE
    comparative = alert.kind in (Kind.DROP, Kind.COST_JUMP)
    if comparative and checks.last_ms - to_ms(alert.seen_at) > LONG_VIEW_MS:
        return Resolution.SETTLED
    return None
