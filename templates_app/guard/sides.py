"""Reads the calls of a canary's two sides, since its share was last set. The work has a bound."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

from django.db.models import Max, Q

from ondol.catalog.model import ttl_seconds
from ondol.compiler import Input
from ondol.rules.declarations import looks_faster_than
from ondol.split import DRAWS
from ondol.tiers import Tier
from templates_app.guard.cold_starts import SideCall, SideCalls
from templates_app.guard.contrast import Contrast, contrast
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Canary, LabelMove, Version
from templates_app.usage import rollups
from templates_app.usage.intake.setups import Setup, Setups
from templates_app.usage.models import UNCOUNTED, Event, Outcome, Purpose, Series
from templates_app.usage.reports.causes import CallGroup, call_groups
from templates_app.usage.reports.lineage import Lineage
from templates_app.usage.times import to_ms

MOST_CANARY_CALLS = 5000
MOST_STABLE_CALLS = 15_000
# To find the stable calls of the same time, all the label's are passed over. A tiny canary looks back less.
MOST_LABEL_CALLS = 200_000
# More of the stable side's draws than so many times the canary's add nothing.
MOST_STABLE_DRAWS = 9

_LEFT_OUT = UNCOUNTED | {Outcome.UNMARKED}
_COLUMNS = (*SideCall._fields[:-2], "rarely_fingerprint", "session_fingerprint", "setup")


class Sides:
    def __init__(self, canary: Canary) -> None:
        self.canary = canary
        self.since_ms = to_ms(canary.share_changed_at)
        every = Series.objects.filter(template=canary.template_id)
        self.lineage = Lineage(list(every), canary.template.team.catalog)
        self.labelled = [one for one in self.lineage.series.values() if one.label == canary.label]
        self.own, self.stable = (
            [one for one in self.labelled if one.version_id == pk and (one.last_ms or 0) >= self.since_ms]
            for pk in (canary.version_id, canary.stable_id)
        )

    @cached_property
    def own_groups(self) -> list[CallGroup]:
        return self.groups(self.own, self.since_ms)

    @cached_property
    def stable_groups(self) -> list[CallGroup]:
        return self.groups(self.stable, self.since_ms)

    def groups(self, series: Sequence[Series], since_ms: int) -> list[CallGroup]:
        until_ms = max((one.last_ms or 0 for one in series), default=0) + 1
        cells = rollups.read([one.pk for one in series], [since_ms, until_ms])
        return [group for group in call_groups(cells, self.lineage) if group.is_requests]

    def contrast(self) -> Contrast:
        width = _draws_of(self.canary.percent)
        most = min(MOST_CANARY_CALLS, MOST_LABEL_CALLS * width // DRAWS)
        own = self._read(self.own, self.stable, most, self.since_ms)
        since_ms = own.calls[0].at_ms if own.has_earlier_calls else self.since_ms
        if sum(call.draw is None for call in own.calls) * 2 > len(own.calls):
            calls, share = _without_draws(own.calls), width / DRAWS
            stable = self._read(self.stable, self.own, MOST_STABLE_CALLS, since_ms)
            stable = replace(stable, calls=_without_draws(stable.calls))
        else:
            # The rest come from clients that know no canaries, or from conversations that began earlier.
            calls = [call for call in own.calls if call.draw is not None and call.draw < width]
            draws = self._stable_draws(width, len(calls))
            share, only = width / (width + len(draws)), Q(draw__gte=draws.start, draw__lt=draws.stop)
            stable = self._read(self.stable, self.own, MOST_STABLE_CALLS, since_ms, only)
        new = self.new_variables
        is_suspected = any(looks_faster_than(variable.tier, variable) for variable in new)
        own = replace(own, calls=calls, has_new_variables=bool(new), is_suspected=is_suspected)
        samples = max(sum(group.sums.requests for group in self.own_groups) / most, 1)
        return contrast(own, stable, share, 1 + self.canary.extra_cost_percent / 100, samples)

    def _stable_draws(self, width: int, canary_calls: int) -> range:
        start = width
        if any(one.is_conversation for one in self.own):
            # Draws that the canary has given back have only young conversations, which cost less.
            shares = LabelMove.objects.filter(canary=self.canary, percent__lt=100)
            start = max(start, _draws_of(shares.aggregate(most=Max("percent"))["most"] or 0))
        times = min(MOST_STABLE_CALLS // max(canary_calls, 1), MOST_STABLE_DRAWS)
        return range(start, min(start + width * times, DRAWS))

    def _read(
        self, series: list[Series], others: list[Series], most: int, since_ms: int, only: Q | None = None
    ) -> SideCalls:
        """The newest calls. `others` are the series of the other side."""
        events = Event.objects.filter(only or Q(), purpose=Purpose.LIVE)
        events = events.exclude(outcome__in=_LEFT_OUT).order_by("-at_ms")
        models = {one.pk: self.lineage.model(one) for one in series}
        calls = []
        for one in series:
            newest = events.filter(series=one, at_ms__gte=_bounded(one, since_ms))
            rows = list(newest.values_list(*_COLUMNS)[:most])
            is_planned = one.ttl == "auto" and models[one.pk].markers
            cut_back = _cut_back(one, {row[-1] for row in rows}, others) if is_planned else set()
            calls += [
                SideCall._make((*counts, bytes(session or rarely or b""), setup in cut_back))
                for *counts, rarely, session, setup in reversed(rows)
            ]
        calls.sort(key=attrgetter("at_ms"))
        return SideCalls(calls[-most:], self.lineage.series, models, self.since_ms, len(calls) >= most)

    @cached_property
    def new_variables(self) -> list[Input]:
        """The slow variables that end a prefix of the canary, and none of the stable side."""
        known = {(each.name, each.tier) for each in _slow_variables(self.canary.stable, self.stable)}
        own = _slow_variables(self.canary.version, self.own)
        return [each for each in own if (each.name, each.tier) not in known]


def _bounded(series: Series, since_ms: int) -> int:
    """Later, if need be, so that a search that finds nothing does not pass over millions of events."""
    if series.stored <= MOST_LABEL_CALLS:
        return since_ms
    times = series.events.filter(at_ms__gte=since_ms).order_by("-at_ms").values_list("at_ms", flat=True)
    return next(iter(times[MOST_LABEL_CALLS : MOST_LABEL_CALLS + 1]), since_ms)


def _draws_of(percent: float) -> int:
    return round(percent / 100 * DRAWS)


def _slow_variables(version: Version, series: list[Series]) -> list[Input]:
    last_tier = max((one.last_tier or Tier.FIXED for one in series), default=Tier.FIXED)
    if last_tier == Tier.FIXED:
        return []
    inputs = compiled_for(version).inputs.values()
    return [each for each in inputs if Tier.FIXED < each.tier <= min(last_tier, Tier.SESSION)]


def _cut_back(series: Series, used: set[str], others: list[Series]) -> set[str]:
    """The setups with an unmarked breakpoint, or whose history lives less long than on the other side."""
    longest = max((_history_s(setup) for other in others for setup in Setups(other.setups).all()), default=0)
    setups = Setups(series.setups)
    return {
        name
        for name in used
        if any(point.ttl is None for point in setups.unpack(name).breakpoints or ())
        or 0 < _history_s(setups.unpack(name)) < longest
    }


def _history_s(setup: Setup) -> int:
    last = (setup.breakpoints or ())[-1:]
    return next((ttl_seconds(point.ttl) for point in last if point.ttl and point.tier >= Tier.HISTORY), 0)


def _without_draws(calls: Sequence[SideCall]) -> list[SideCall]:
    return [call._replace(draw=None) for call in calls]
