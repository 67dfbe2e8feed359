"""Decides from one version's calls to one model whether something is wrong. See docs/hit-rate.md.

Most checks count outcomes among the last 50 calls, the window. If 15 of them wrote a prefix that should have
been in the cache, for example, the hit rate is below its ceiling. The checks for a drop and for a jump in
cost compare the window with a baseline of earlier calls. The rest of the code tells such faults from harmless
look-alikes, such as the writes that follow each promotion.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from statistics import fmean

from django.db.models import Q

from ondol.tiers import Tier
from templates_app.alerts.explain import explain, explain_given_up, explain_relapse
from templates_app.alerts.models import Alert, Kind, Measure
from templates_app.alerts.samples import (
    COLD,
    COLD_STARTS,
    DROPPED,
    FAULTS,
    NEW_VALUES,
    TURNS,
    WINDOW,
    Baseline,
    RecentCalls,
    Sample,
)
from templates_app.library.models import Canary, LabelMove, Version
from templates_app.library.verdicts import verdict_of
from templates_app.usage.models import ESTIMATE_ERROR, Outcome, Series
from templates_app.usage.reports.causes import CallGroup, Cause
from templates_app.usage.reports.lineage import is_drop
from templates_app.usage.times import DAY, HOUR, MINUTE, SECOND, from_ms

MIN_CALLS = 25
BASELINE = 500
# Chance alone passes a check at most once in e**14, about a million, times.
LOG_ODDS = 14.0
DROPPED_CALLS = 5
FAULTY_CALLS = 15
WRITES_IN_A_ROW = 40
UNSTABLE_CALLS = 45
COST_FACTOR = 1.75
LONG_VIEW_MS = 7 * DAY
FEWEST_COLD_STARTS = 5
# With fewer calls than this, a version may only have met a quiet night.
ENOUGH_FOR_COLD = 200
# By then most tenants, sessions and conversations have come back to a new version.
HANDOVER_MS = 5 * MINUTE
COLD_START_MS = 30 * SECOND
# Until its values come back, a first start with many tenants looks just like an unstable variable.
FIRST_START_MS = DAY
MOST_TENANTS = 1000
# Calls have gone elsewhere after a pause this many times their longest, counted in others' calls.
PAUSE_FACTOR = 5
MOST_OTHERS = 10_000


class Checks(RecentCalls):
    """Each check returns an unsaved alert, or None."""

    def find_alert(self) -> Alert | None:
        if len(self.window.calls) < MIN_CALLS:
            return None
        checks = (self._drop, self._faults, self._unstable, self._given_up, self._cold, self._cost_jump)
        return next(filter(None, (check() for check in checks)), None)

    def only_writes(self) -> Alert | None:
        """The last 40 calls all wrote and none read. A large cold start looks the same for a moment."""
        last = Sample(self.window.calls[:WRITES_IN_A_ROW])
        if len(last.calls) < WRITES_IN_A_ROW or not all(call.wrote_in_vain for call in last.calls):
            return None
        # Writes far apart, or of new values, are for the checks that take a longer view.
        if last.count(COLD_STARTS) > WRITES_IN_A_ROW / 2:
            return None
        return self._alert(_kind_of_misses(last.loses_money), Measure.READ_SHARE, last.calls[-1].at_ms)

    @property
    def may_be_a_cold_start(self) -> bool:
        """A cold start's writes are reported as their answers end, which can be after the first reads."""
        times = [call.at_ms for call in self.window.calls if call.outcome == Outcome.REWRITE]
        return len(times) > self.window.count(DROPPED) and times[0] - times[-1] < COLD_START_MS

    def has_recovered(self, alert: Alert) -> bool:
        """Whether its measure is nearly as expected again. A rare fault must stay away for longer."""
        rare = alert.measure == Measure.SOUND_SHARE
        size = max(WINDOW, round(FAULTY_CALLS / (1 - alert.observed))) if rare else WINDOW
        values = Sample.newest(self.own, size).values(alert.measure)
        if len(values) < MIN_CALLS or self._kind_of_faults():
            return False
        return _share_recovered(alert, values) >= (0.9 if rare else 0.75)

    def relapse(self, earlier: Alert) -> Alert | None:
        """The first calls since an alert closed are as bad as those that opened it."""
        values, watch = self.window.values(earlier.measure), self.watch
        if len(values) < MIN_CALLS or _share_recovered(earlier, values) > 0.25:
            return None
        if len(Sample.newest(self.own, BASELINE, watch.settled_ms, watch.checked_ms + 1).calls) >= BASELINE:
            return None
        alert = self._unexplained(earlier.kind, earlier.measure, earlier.expected)
        alert.cause, alert.detail, alert.next_step = explain_relapse(earlier, self.window)
        return alert

    def is_replaced(self) -> bool:
        """Whether its label's calls have gone elsewhere.

        A version that gets one call in twenty, as a fallback does, often waits while 25 go to others. So its
        pause is compared with its longest earlier one: if that lasted 60 calls, this one must last 300.
        A side of a running canary may wait for any time, since its users may be away.
        """
        sides = Q(version=self.series.version_id) | Q(stable=self.series.version_id, percent__lt=100)
        if Canary.objects.filter(sides, state=Canary.State.RUNNING, label=self.series.label).exists():
            return False
        labels = {self.series.label, ""}
        successors = [
            other
            for other in self._others
            if (other.last_ms or 0) > self.last_ms and (other.label in labels or not self.series.label)
        ]
        if len(Sample.newest(successors, MIN_CALLS, after_ms=self.last_ms).calls) < MIN_CALLS:
            return False
        own = sorted(call.at_ms for call in Sample.newest(self.own, 2 * WINDOW).calls)
        others = Sample.newest(successors, MOST_OTHERS, after_ms=min(own, default=self.last_ms)).calls
        pauses = Counter(bisect_left(own, call.at_ms) for call in others)
        return pauses.pop(len(own), 0) >= PAUSE_FACTOR * max(pauses.values(), default=0)

    def _alert(self, kind: Kind, measure: Measure, since_ms: int, baseline: Baseline | None = None) -> Alert:
        """The calls from `since_ms` on give its cause. With no `baseline`, every call is expected to pass."""
        alert = self._unexplained(kind, measure, baseline.sample.mean(measure) if baseline else 1.0)
        alert.cause, alert.detail, alert.next_step = explain(alert, self, since_ms, baseline)
        return alert

    def _unexplained(self, kind: str, measure: str, expected: float) -> Alert:
        return Alert(
            team=self.series.team,
            version_id=self.series.version_id,
            template=self.series.template.name,
            number=self.series.number,
            model=self.series.model,
            kind=kind,
            measure=measure,
            expected=expected,
            observed=fmean(self.window.values(measure) or [0]),
            seen_at=from_ms(self.last_ms),
        )

    @property
    def _start_ms(self) -> int:
        """When the window begins."""
        return self.window.calls[-1].at_ms

    def _drop(self) -> Alert | None:
        # A conversation's hit rate follows its length, so calls that read all of their history are no drop.
        read_their_history = self.window.count(TURNS) * 2 > len(self.window.steady)
        for baseline, before, now in self._compared(Measure.HIT_RATE):
            if read_their_history and not baseline.predecessor:
                continue
            if is_drop(fmean(before), fmean(now)) and _rates_differ(before, now):
                return self._alert(Kind.DROP, Measure.HIT_RATE, self._start_ms, baseline)
        return None

    def _cost_jump(self) -> Alert | None:
        for baseline, before, now in self._compared(Measure.COST):
            # A conversation costs more with each turn. That is no jump unless each token does too.
            is_dearer = self.window.cost_per_token_usd > baseline.sample.cost_per_token_usd * COST_FACTOR
            if self.series.last_tier == Tier.HISTORY and not is_dearer:
                continue
            allowed = self._trial.extra_cost_percent / 100 if baseline.predecessor and self._trial else 0
            if fmean(now) > fmean(before) * COST_FACTOR * (1 + allowed) and _means_differ(before, now):
                return self._alert(Kind.COST_JUMP, Measure.COST, self._start_ms, baseline)
        return None

    def _faults(self) -> Alert | None:
        kind = self._kind_of_faults()
        return self._alert(kind, Measure.SOUND_SHARE, self._start_ms) if kind else None

    def _kind_of_faults(self) -> Kind | None:
        """Set if too many calls missed a prefix that they should have read."""
        window = self.window
        if window.count(FAULTS) >= FAULTY_CALLS and Sample(window.steady).loses_money:
            return Kind.BELOW_BREAK_EVEN
        faulty = window.count(FAULTS) >= FAULTY_CALLS or window.count(DROPPED) >= DROPPED_CALLS
        if faulty and (self.lineage.shown_tokens(self.series) or self._lost_markers()):
            return Kind.BELOW_CEILING
        return None

    def _lost_markers(self) -> bool:
        """Whether markers are dropped, though no call has yet shown that the prefix is long enough.

        Its length is then only an estimate, so an earlier alert or another series' hits must back it up.
        """
        if not (self.watch.settled_ms or any(one.shown_tokens for one in self._others)):
            return False
        return any(group.cause is Cause.MARKER_DROPPED for group in self.groups(self._start_ms))

    def _unstable(self) -> Alert | None:
        """Nearly each call brings a new value of a `rarely` variable. Tenants would repeat now and then."""
        if self.window.count({Outcome.NEW_VALUE}) < UNSTABLE_CALLS or self._writes_many_values():
            return None
        return self._alert(_kind_of_misses(self.window.loses_money), Measure.WARM_SHARE, self._start_ms)

    def _given_up(self) -> Alert | None:
        """The same, where the planner has seen it first. It then marks nothing, and no call shows a fault."""
        window, series = self.window, self.series
        if not window.count({Outcome.OFF}) or series.ttl != "auto" or self._trial:
            return None
        # Fixed text that could be cached by itself goes unmarked only because calls are rare.
        minimum = self.lineage.model(series).min_tokens or 0
        if series.fingerprint and series.fixed_tokens >= minimum * ESTIMATE_ERROR:
            return None
        values = self.slow_values()
        if values < UNSTABLE_CALLS or self._rewrites_values():
            return None
        for baseline in self._baselines:
            before = baseline.sample.values(Measure.HIT_RATE)
            if len(before) >= MIN_CALLS and is_drop(fmean(before), window.token_hit_rate):
                alert = self._unexplained(Kind.DROP, Measure.HIT_RATE, fmean(before))
                alert.cause, alert.detail, alert.next_step = explain_given_up(alert, self, baseline, values)
                return alert
        return None

    def _cold(self) -> Alert | None:
        """Cold starts that keep coming, judged over a week so that nights and weekends do not count alone."""
        is_cold_now = self.window.count(COLD) > WINDOW / 2
        if not is_cold_now or self._writes_many_values():
            return None
        since_ms = max(self.watch.settled_ms + 1, self.last_ms - LONG_VIEW_MS)
        week = self.groups(since_ms)
        if not (self._shows_a_pattern(week) and _mostly_cold(week)) or self._met_a_quiet_spell(
            week, since_ms
        ):
            return None
        loses_money = sum(group.sums.cost_usd - group.sums.uncached_usd for group in week) > 0
        return self._alert(_kind_of_misses(loses_money), Measure.WARM_SHARE, since_ms)

    def _shows_a_pattern(self, week: list[CallGroup]) -> bool:
        """Whether there are enough calls, cold starts and time to tell a habit from a version's opening."""
        requests = _requests(week)
        age_ms = self.last_ms - min(one.first_ms or 0 for one in self.own)
        is_past_its_opening = age_ms >= HOUR or requests >= BASELINE
        starts = _requests(group for group in week if group.outcome in COLD_STARTS)
        return is_past_its_opening and requests >= WINDOW and starts >= FEWEST_COLD_STARTS

    def _met_a_quiet_spell(self, week: list[CallGroup], since_ms: int) -> bool:
        """Whether the version has had few calls, and the template's week on this model was warm on the whole.

        A version that is promoted on Friday evening has seen only the weekend. For a canary, which has
        few calls by design, it is the stable side's week that counts.
        """
        if self._trial:
            stable = [one for one in self._others if one.version_id == self._trial.stable_id]
            return not (stable and _mostly_cold(self.groups(since_ms, stable)))
        on_this_model = [one for one in self.lineage.series.values() if one.model == self.series.model]
        return _requests(week) < ENOUGH_FOR_COLD and not _mostly_cold(self.groups(since_ms, on_this_model))

    def _compared(self, measure: Measure) -> Iterator[tuple[Baseline, list[float], list[float]]]:
        now = self.window.values(measure)
        for baseline in self._baselines if len(now) >= MIN_CALLS and not self._rewrites_histories() else ():
            if len(before := baseline.sample.values(measure)) >= MIN_CALLS:
                yield baseline, before, now

    @cached_property
    def _is_handover(self) -> bool:
        """Whether the window holds the first minutes after the calls came over from another version."""
        until_ms = self._start_ms - HANDOVER_MS
        since_ms = until_ms - HANDOVER_MS
        if self.last_ms - self._start_ms > HANDOVER_MS:
            return False
        # Both sides of a canary have had calls already when its share changes, or it ends.
        shifts = LabelMove.objects.filter(template=self.series.template_id, label=self.series.label)
        shifts = shifts.filter(
            canary__isnull=False, moved_at__range=(from_ms(until_ms), from_ms(self.last_ms))
        )
        return shifts.exists() or (
            any((one.last_ms or 0) > since_ms for one in self._others)
            and not Sample.newest(self.own, 1, since_ms, until_ms).calls
        )

    @cached_property
    def _trial(self) -> Canary | None:
        """The canary of this version, if one ran during the window."""
        not_yet_over = Q(ended_at=None) | Q(ended_at__gte=from_ms(self._start_ms))
        own = Canary.objects.filter(not_yet_over, version=self.series.version_id, label=self.series.label)
        return own.filter(started_at__lte=from_ms(self.last_ms)).order_by("pk").last()

    def _rewrites_histories(self) -> bool:
        """Whether conversations are writing their histories again, as each does once after a promotion."""
        healthy = self.window.count({Outcome.HIT, Outcome.NEW_TURN}) * 2 > len(self.window.steady)
        return self.series.is_conversation and healthy and self._is_handover

    def _writes_many_values(self) -> bool:
        """Whether many new values are to be expected now, since each tenant and session writes once."""
        return self._rewrites_values() or self._meets_first_values()

    def _meets_first_values(self) -> bool:
        """Whether the template is on its first day, and so meets each of its tenants for the first time."""
        if self.window.count(NEW_VALUES) * 2 <= self.window.count(COLD):
            return False
        with_values = [one for one in self.lineage.series.values() if (one.last_tier or 0) > Tier.FIXED]
        since_ms = self.last_ms - FIRST_START_MS
        if any(one.first_ms and one.first_ms < since_ms for one in with_values):
            return False
        # Where an earlier version has met the values, `_rewrites_values` allows for them.
        if self._others and _new_values(self.groups(since_ms, self._others)) >= UNSTABLE_CALLS:
            return False
        findings = verdict_of(Version.objects.get(pk=self.series.version_id)).findings
        suspected = any(finding.code == "unstable_variable" for finding in findings)
        return not suspected and _new_values(self.groups(since_ms)) < MOST_TENANTS

    def _rewrites_values(self) -> bool:
        """Whether a promotion has just happened, and earlier versions had many tenants or sessions.

        A canary meets them slowly. That goes on until it has met twice as many as those versions did.
        """
        if not (self._is_handover or self._trial):
            return False
        known = _new_values(self.groups(0, self._others))
        return known >= UNSTABLE_CALLS and (self._is_handover or _new_values(self.groups(0)) < 2 * known)

    @cached_property
    def _others(self) -> list[Series]:
        """The template's series of other versions and models."""
        return [one for one in self.lineage.series.values() if one not in self.own]

    @cached_property
    def _baselines(self) -> list[Baseline]:
        """What the window is compared with: the version before a new one, then its own past."""
        watch, baselines = self.watch, []
        before = self.lineage.before(self.series)
        young = watch.checked_ms < (self.series.first_ms or 0) + 2 * HANDOVER_MS
        uncompared = watch.requests < BASELINE or (young and self.series.is_conversation)
        is_new = uncompared and not watch.settled_ms
        # Another label's callers send other inputs.
        if (
            before
            and is_new
            and (before.label == self.series.label or not (before.label and self.series.label))
        ):
            baselines.append(Baseline(Sample.newest([before], BASELINE), before))
        # Under heavy traffic, all that came since the last check may be bad already.
        past_ms = min(self._start_ms, watch.checked_ms + 1) if watch.requests >= WINDOW else self._start_ms
        return [*baselines, Baseline(Sample.newest(self.own, BASELINE, watch.settled_ms, past_ms), None)]


def _kind_of_misses(loses_money: bool) -> Kind:
    return Kind.BELOW_BREAK_EVEN if loses_money else Kind.BELOW_CEILING


def _share_recovered(alert: Alert, values: list[float]) -> float:
    """0 at the level that opened it, and 1 at the level that was expected."""
    return (fmean(values) - alert.observed) / (alert.expected - alert.observed)


def _requests(groups: Iterable[CallGroup]) -> int:
    return sum(group.sums.requests for group in groups)


def _new_values(groups: list[CallGroup]) -> int:
    return _requests(group for group in groups if group.outcome in NEW_VALUES)


def _mostly_cold(groups: list[CallGroup]) -> bool:
    """Whether avoidable cold starts of marked calls missed over half of all the prefixes' tokens."""
    marked = COLD - {Outcome.COLD_MISS}
    missed = sum(group.missed_tokens for group in groups if group.outcome in marked and group.avoidable_cause)
    return missed * 2 > sum(group.prefix_tokens for group in groups)


def _rates_differ(before: list[float], now: list[float]) -> bool:
    """A likelihood ratio against one common rate. It holds for any values from 0 to 1."""
    common = fmean(before + now)
    return sum(len(values) * _divergence(fmean(values), common) for values in (before, now)) >= LOG_ODDS


def _divergence(rate: float, common: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((rate, common), (1 - rate, 1 - common)) if p > 0)


def _means_differ(before: list[float], now: list[float]) -> bool:
    variance = 0.0
    for values in (before, now):
        mean = fmean(values)
        variance += sum((value - mean) ** 2 for value in values) / len(values) ** 2
    return (fmean(now) - fmean(before)) ** 2 >= 2 * LOG_ODDS * variance
