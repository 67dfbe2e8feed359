"""Looks at each guarded canary that has new calls, and ends it or takes its next step.

Nothing is stored between looks, so a restart loses nothing. Each act is a compare-and-set on the canary as it
was judged: one that has ended or changed meanwhile is left alone, and so is any that has taken its place.
"""

import math
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from templates_app.alerts import delivery, watch
from templates_app.alerts.models import Alert, Kind, Measure, Resolution, Watch
from templates_app.errors import Conflict
from templates_app.guard.contrast import Contrast, Standing
from templates_app.guard.harm import Harm
from templates_app.guard.judgement import GuardJudgement, Health, judge, step_due_at
from templates_app.library import canaries, labels
from templates_app.library.models import Canary, LabelMove, Version
from templates_app.library.targets import canary_target
from templates_app.serving.promote import promote
from templates_app.teams.access import Actor
from templates_app.teams.lease import changing
from templates_app.usage.models import Series
from templates_app.usage.times import to_ms

NAME = "The guard"
# A canary is judged again once a side's calls have grown by this share, or else after the wait.
GROWTH = 0.1
WAIT = timedelta(seconds=20)
# Its prices may have been set meanwhile.
WAIT_WITHOUT_CALLS = timedelta(minutes=5)
ALERT_KEPT = timedelta(days=7)


class _Look(NamedTuple):
    at: datetime
    terms: object
    requests: tuple[int, int]
    """Of the canary and of the stable side, as their series count them."""
    judged: tuple[float, float] = (math.inf, math.inf)


_last_looks: dict[int, _Look] = {}


def check() -> None:
    now = timezone.now()
    # A demo's canaries stay as its history left them.
    guarded = Canary.objects.filter(state=Canary.State.RUNNING, guard=True, template__team__simulated=False)
    running = list(_with_versions(guarded))
    for pk in _last_looks.keys() - {canary.pk for canary in running}:
        _last_looks.pop(pk, None)
    requests = _requests(running)
    for canary in running:
        counts = requests[canary.version_id, canary.label], requests[canary.stable_id, canary.label]
        if _is_due(canary, counts, now):
            with watch.logging_errors(canary.version_id), suppress(Conflict):
                _look(canary, counts, now)


def close_alerts() -> None:
    """The alert that a canary was ended stays open until a label of its template changes, or for a week."""
    now = timezone.now()
    later = LabelMove.objects.filter(
        template=OuterRef("version__template"),
        moved_at__gt=OuterRef("opened_at"),
        kind__in=(LabelMove.Kind.MOVE, LabelMove.Kind.CANARY_START),
        label__in=Canary.objects.filter(version=OuterRef(OuterRef("version"))).values("label"),
    )
    open_alerts = Alert.objects.filter(kind=Kind.CANARY_ENDED, closed_at=None, team__simulated=False)
    for alert in open_alerts.filter(Exists(later)):
        watch.close(alert, Resolution.REPLACED, now)
    for alert in open_alerts.filter(opened_at__lt=now - ALERT_KEPT):
        watch.close(alert, Resolution.IDLE, now)


def _with_versions(found: QuerySet[Canary]) -> QuerySet[Canary]:
    found = found.select_related("template__team", "version", "stable")
    return found.defer(*(f"{side}__{column}" for side in ("version", "stable") for column in Version.BULKY))


def _requests(running: list[Canary]) -> Counter[tuple[int, str]]:
    """By version and label."""
    versions = {pk for canary in running for pk in (canary.version_id, canary.stable_id)}
    counts: Counter[tuple[int, str]] = Counter()
    for pk, label, requests in Series.objects.filter(version__in=versions).values_list(
        "version", "label", "requests"
    ):
        counts[pk, label] += requests
    return counts


def _is_due(canary: Canary, requests: tuple[int, int], now: datetime) -> bool:
    last = _last_looks.get(canary.pk)
    if last is None or last.terms != canaries.terms_of(canary) or last.at < step_due_at(canary) <= now:
        return True
    new = [total - before for total, before in zip(requests, last.requests, strict=True)]
    if any(count > judged * GROWTH for count, judged in zip(new, last.judged, strict=True)):
        return True
    return abs(now - last.at) >= (WAIT if any(new) else WAIT_WITHOUT_CALLS)


def _look(canary: Canary, requests: tuple[int, int], now: datetime) -> None:
    # Should it fail, it is tried again only after the wait.
    _last_looks[canary.pk] = look = _Look(now, canaries.terms_of(canary), requests)
    judgement = judge(canary)
    found, actor = judgement.contrast, Actor.system(canary.template.team, NAME)
    # The stable calls that were read may be a sample, and say too little of how many there are.
    stable_calls = max(found.stable.calls, round(found.canary.calls * 100 / canary.percent))
    _last_looks[canary.pk] = look._replace(judged=(found.canary.calls, stable_calls))
    if judgement.harm:
        with changing(actor.team, canary.template.name):
            end(actor, canary, judgement.harm, found, now)
    elif percent := due_step(canary, judgement, now):
        _advance(actor, canary, percent)


def due_step(canary: Canary, judgement: GuardJudgement, now: datetime) -> float | None:
    return canary.next_step if judgement.health is Health.HEALTHY and now >= step_due_at(canary) else None


def _advance(actor: Actor, canary: Canary, percent: float) -> None:
    if percent < 100:
        with changing(actor.team, canary.template.name):
            canaries.change(actor, canary, percent=percent)
        return
    snapshot = labels.snapshot_label(actor, canary.template.name, canary.label)
    # Its own calls have warmed it, and have shown that callers send its variables.
    unchanged = partial(canaries.check_unchanged, canary)
    promote(actor, snapshot, canary_target(canary), warm=False, force=True, alongside=unchanged)


def end(actor: Actor, canary: Canary, harm: Harm, found: Contrast, now: datetime) -> None:
    """Call it inside `changing`, so that the ending, its alert and their notices commit together."""
    canaries.end(actor, canary, harm.cause, harm.detail, harm.saved_usd)
    # This alert speaks for the calls so far, and for those that are still on their way.
    Watch.objects.get_or_create(version=canary.version, model=canary.version.model)
    Watch.objects.filter(version=canary.version).update(settled_ms=to_ms(now + WAIT))
    alert = _alert(canary, harm, found, now)
    alert.save()
    delivery.announce(alert)


def _alert(canary: Canary, harm: Harm, found: Contrast, now: datetime) -> Alert:
    if found.standing is Standing.WORSE_COST:
        measure, expected, observed = Measure.COST, found.stable.cost_usd, found.canary.cost_usd
    else:
        measure, expected, observed = Measure.HIT_RATE, found.stable.hit_rate, found.canary.hit_rate
    back = f"`{canary.label}` serves only version {canary.stable.number} again."
    return Alert(
        team=canary.template.team,
        version=canary.version,
        template=canary.template.name,
        number=canary.version.number,
        model=canary.version.model,
        kind=Kind.CANARY_ENDED,
        cause=harm.cause,
        detail=" ".join(filter(None, [harm.detail, back, canaries.saving_in_words(canary)])),
        next_step=harm.next_step,
        measure=measure,
        expected=expected or 0,
        observed=observed or 0,
        seen_at=now,
        opened_at=now,
    )
