"""Samples of recent calls, and what can be measured on them."""

from collections.abc import Collection, Iterable
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from templates_app.alerts.models import Measure, Watch
from templates_app.usage import rollups, traffic
from templates_app.usage.models import BURSTS, COLD_WRITES, Outcome, Series
from templates_app.usage.reports.causes import CallGroup, call_groups
from templates_app.usage.reports.lineage import Lineage

WINDOW = 50

# Calls that found no cache for reasons of timing. A few are normal, so only a long view judges them.
COLD_STARTS = COLD_WRITES | {Outcome.COLD_MISS, Outcome.HISTORY_MISSED}
COLD = COLD_STARTS | BURSTS
NEW_VALUES = frozenset({Outcome.NEW_VALUE, Outcome.NEW_SESSION})
TURNS = frozenset({Outcome.NEW_TURN, Outcome.TURN_REPLACED})
# The marker did not reach the provider as it was rendered.
DROPPED = frozenset({Outcome.IGNORED, Outcome.OVERRUN})
FAULTS = DROPPED | {
    Outcome.REWRITE,
    Outcome.HISTORY_CHANGED,
    Outcome.STEPS_UNCACHED,
    Outcome.TOOLS_REORDERED,
    Outcome.TEXT_IN_FRONT,
}
_UNSTEADY = COLD | {Outcome.OFF}


class SampledCall(NamedTuple):
    at_ms: int
    outcome: int
    input_tokens: int
    read_tokens: int
    write_tokens: int | None
    cost_usd: float | None
    uncached_usd: float | None

    @property
    def wrote_in_vain(self) -> bool:
        return bool(self.write_tokens) and (not self.read_tokens or self.outcome in BURSTS | FAULTS)


class Sample:
    """Calls that have cache counts, newest first. `steady` leaves out cold starts and unmarked calls."""

    def __init__(self, calls: list[SampledCall]) -> None:
        self.calls = calls
        self.steady = [call for call in calls if call.outcome not in _UNSTEADY]

    @classmethod
    def newest(
        cls, series: Iterable[Series], size: int, after_ms: int = 0, before_ms: int = 2**62
    ) -> "Sample":
        calls = [
            SampledCall._make(row)
            for one in series
            for row in traffic.counted_calls(one.pk, SampledCall._fields, size, after_ms, before_ms)
        ]
        return cls(sorted(calls, key=attrgetter("at_ms"), reverse=True)[:size])

    def count(self, outcomes: Collection[int]) -> int:
        return sum(call.outcome in outcomes for call in self.calls)

    def values(self, measure: str) -> list[float]:
        """One for each call that counts. All weigh the same, so that one huge input decides nothing."""
        match measure:
            case Measure.HIT_RATE:
                return [call.read_tokens / max(call.input_tokens, 1) for call in self.steady]
            case Measure.SOUND_SHARE:
                return [call.outcome not in FAULTS for call in self.calls if call.outcome not in COLD]
            case Measure.WARM_SHARE:
                return [call.outcome not in COLD for call in self.calls]
            case Measure.READ_SHARE:
                return [not call.wrote_in_vain for call in self.calls]
        return [call.cost_usd for call in self.steady if call.cost_usd is not None]

    def mean(self, measure: str) -> float:
        return fmean(self.values(measure))

    @property
    def token_hit_rate(self) -> float:
        calls = self.steady or self.calls
        return sum(call.read_tokens for call in calls) / max(sum(call.input_tokens for call in calls), 1)

    @property
    def cost_per_token_usd(self) -> float:
        priced = [call for call in self.steady if call.cost_usd is not None]
        return sum(call.cost_usd or 0 for call in priced) / max(sum(call.input_tokens for call in priced), 1)

    @property
    def loses_money(self) -> bool:
        return sum((call.cost_usd or 0) - (call.uncached_usd or 0) for call in self.calls) > 0


class Baseline(NamedTuple):
    """Earlier calls, to compare the newest with."""

    sample: Sample
    predecessor: Series | None
    """None for the version's own past."""


class RecentCalls:
    """One version's calls to one model, under all labels.

    `lineage` has all of the template's series, `own` those of this version and model, and `series` the one
    of those that was called last. `window` has the newest calls since the last alert closed.
    """

    def __init__(self, lineage: Lineage, watch: Watch) -> None:
        self.lineage = lineage
        self.watch = watch
        self.own = [one for one in lineage.of_version(watch.version_id, watch.model) if one.requests]
        self.series = max(self.own, key=lambda one: one.last_ms or 0)
        self.requests = sum(one.requests for one in self.own)
        self.last_ms = self.series.last_ms or 0
        self.window = Sample.newest(self.own, WINDOW, watch.settled_ms, self.last_ms + 1)

    def slow_values(self) -> int:
        """How many different prefixes the slow variables made in the window."""
        columns = ("rarely_fingerprint", "session_fingerprint")
        rows = traffic.counted_calls(self.series.pk, columns, WINDOW, self.watch.settled_ms, self.last_ms + 1)
        return len({bytes(session or rarely or b"") for rarely, session in rows})

    def groups(self, since_ms: int, series: list[Series] | None = None) -> list[CallGroup]:
        cells = rollups.read([one.pk for one in series or self.own], [since_ms, self.last_ms + 1])
        return [group for group in call_groups(cells, self.lineage) if group.is_counted]
