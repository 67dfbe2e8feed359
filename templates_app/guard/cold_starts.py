"""Tells the misses that a version causes from those that its share of the traffic does.

A canary with a tenth of the calls meets a cold cache more often than it would with all of them: its prefix
expires, each tenant and session is new to it, and the planner may not cache for it. So each call's cost is
divided into what it would have cost on a warm cache, and what the cold start added. A call that wrote 5,000
tokens after a pause has the warm cost of reading them. One whose marker was dropped has no such excuse.

The excuse rests on the prefix being read later. A clock that is declared `session` looks like one new session
after another, and a broken best-effort cache like bad luck. `Reuse` says whether the reads have come.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ondol.catalog import Model
from ondol.tiers import Tier
from templates_app.usage.intake.outcomes import AUTOMATIC_TTL_MS
from templates_app.usage.models import BURSTS, COLD_WRITES, ESTIMATE_ERROR, SHOWS_PREFIX, Outcome, Series
from templates_app.usage.times import HOUR, MINUTE, SECOND

# A cold start's writes can be reported after its first reads, and then look like needless ones.
COLD_START_MS = 30 * SECOND
# For so long after the provider has lost its cache, each prefix may have to be written once more.
OUTAGE_MS = HOUR
# A best-effort cache is spread over machines. It takes about so many recent calls to reach them all.
CALLS_TO_WARM_ALL = 50
# Even on 16 machines, more than a quarter of the calls that follow so many find the prefix.
CALLS_TO_WARM_SOME = 5
# So many writes that hardly any read follows end the excuse. Tenants and sessions get longer to come back.
UNREAD_WRITES = 40
UNREAD_VALUES = 300
VALUES_RETURN_MS = 5 * MINUTE
HARDLY_ANY = 0.02

_ALWAYS_COLD = COLD_WRITES | BURSTS | {Outcome.COLD_MISS}
_NEW_VALUES = BURSTS | {Outcome.NEW_VALUE, Outcome.NEW_SESSION, Outcome.MISS, Outcome.COLD_MISS}
_READ_ALL = frozenset({Outcome.HIT, Outcome.NEW_TURN})
_CAME_BACK = _READ_ALL | {Outcome.EXPIRED}


class SideCall(NamedTuple):
    series_id: int
    at_ms: int
    draw: int | None
    outcome: int
    input_tokens: int
    read_tokens: int
    write_tokens: int | None
    cost_usd: float | None
    uncached_usd: float | None
    floor_usd: float | None
    values: bytes | None = None
    """The fingerprint of its slow variables' values."""
    is_cut_back: bool = False
    """Whether the planner left a breakpoint unmarked, or gave it a shorter lifetime than the other side's."""


@dataclass(frozen=True, slots=True)
class SideCalls:
    calls: Sequence[SideCall]
    """Oldest first."""
    series: Mapping[int, Series]
    models: Mapping[int, Model]
    """Both by the series' id."""
    since_ms: int
    """When the share was last set."""
    has_earlier_calls: bool = False
    """Whether more have come since then than are here."""
    has_new_variables: bool = False
    """Whether its prefix has a slow variable that the other side's has not."""
    is_suspected: bool = False
    """Whether such a variable looks like a time or an id."""

    @property
    def is_best_effort(self) -> bool:
        return not all(model.markers for model in self.models.values())


class Reuse(Enum):
    SEEN = auto()
    AWAITED = auto()
    NEVER = auto()


class WarmedCall(NamedTuple):
    at_ms: int
    draw: int | None
    hit_rate: float
    """As reported."""
    missed: float
    """The share of its input that should have been read and was not, a cold start aside."""
    cost_usd: float | None
    """As billed."""
    cold_usd: float
    """What a cold start added to that."""
    unlucky_usd: float
    """What it added that a best-effort cache missed, though it was warm."""
    prefix_usd: float
    """What its prefix costs uncached above reading it. Cold starts are measured against this."""


def warmed(side: SideCalls, other: SideCalls) -> tuple[list[WarmedCall], Reuse]:
    histories = _histories(side, [call.at_ms for call in other.calls if call.outcome == Outcome.REWRITE])
    reuse = _reuse(side, histories)
    is_excused = reuse is not Reuse.NEVER
    return [
        _warmed(call, side.series[call.series_id], is_excused and _is_cold(call, history, side))
        for call, history in zip(side.calls, histories, strict=True)
    ], reuse


class _History(NamedTuple):
    """Of a call's prefix, on its own side."""

    recent_calls: int
    in_use_ms: int


def _histories(side: SideCalls, losses_ms: Sequence[int]) -> list[_History]:
    """`losses_ms` are the other side's needless writes. If both have some, the cache was lost."""
    recent: dict[object, deque[int]] = defaultdict(deque)
    began: dict[object, int] = {}
    lost: dict[object, int] = {}
    found = []
    for call in side.calls:
        key = call.series_id, call.values
        times = recent[key]
        while times and times[0] < call.at_ms - AUTOMATIC_TTL_MS:
            times.popleft()
        if not times:
            began[key] = side.since_ms if side.has_earlier_calls and key not in began else call.at_ms
        if call.outcome == Outcome.REWRITE and call.at_ms - lost.get(key, 0) > AUTOMATIC_TTL_MS:
            since, until = call.at_ms - OUTAGE_MS, call.at_ms + COLD_START_MS
            if bisect_left(losses_ms, since) < bisect_left(losses_ms, until):
                began[key] = lost[key] = call.at_ms
        found.append(_History(len(times), call.at_ms - began[key]))
        times.append(call.at_ms)
    return found


def _is_cold(call: SideCall, history: _History, side: SideCalls) -> bool:
    if call.outcome in _ALWAYS_COLD:
        return True
    if not side.models[call.series_id].markers:
        # Its usage shows no writes, so a new value is a hit that read only the fixed text.
        enough = {Outcome.HIT: 1, Outcome.MISS: CALLS_TO_WARM_ALL}.get(Outcome(call.outcome), 0)
        return history.recent_calls < enough
    if call.outcome == Outcome.REWRITE:
        return history.in_use_ms < COLD_START_MS
    return call.is_cut_back and call.outcome in (Outcome.OFF, Outcome.HISTORY_MISSED, *_READ_ALL)


def _reuse(side: SideCalls, histories: Sequence[_History]) -> Reuse:
    """Whether what the side has written is being read. Where markers promise that, it is taken as seen."""
    reads = sum(call.outcome in _CAME_BACK and not call.is_cut_back for call in side.calls)
    if side.has_new_variables:
        # The planner stops marking values that never come back.
        writes = chances = sum(call.outcome in _NEW_VALUES or call.is_cut_back for call in side.calls)
        is_early = writes and side.calls[-1].at_ms - side.since_ms < VALUES_RETURN_MS
        if not side.is_suspected and (is_early or writes < UNREAD_VALUES):
            chances = 0
    else:
        misses = [
            history.recent_calls if call.outcome == Outcome.MISS else 0  # Parallel calls all find it cold.
            for call, history in zip(side.calls, histories, strict=True)
            if call.outcome in (Outcome.MISS, Outcome.COLD_MISS) and not side.models[call.series_id].markers
        ]
        writes, chances = len(misses), sum(recent >= CALLS_TO_WARM_SOME for recent in misses)
    if reads >= writes * HARDLY_ANY:
        return Reuse.SEEN
    return Reuse.NEVER if chances >= UNREAD_WRITES else Reuse.AWAITED


def _warmed(call: SideCall, series: Series, is_cold: bool) -> WarmedCall:
    tokens, read, written = max(call.input_tokens, 1), call.read_tokens, call.write_tokens or 0
    if call.outcome in _READ_ALL and not is_cold:
        prefix = read
    elif is_cold and call.is_cut_back:  # Its usage shows only the part that was marked.
        prefix = max(_longest_prefix(series, tokens), read + written)
    elif call.outcome in SHOWS_PREFIX and call.outcome not in _READ_ALL:
        prefix = read + written
    else:
        prefix = max(_longest_prefix(series, tokens), read)
    prefix = min(prefix, tokens)
    missed = min(((0 if is_cold else max(prefix - read, 0)) + series.stranded_tokens) / tokens, 1)
    cost, uncached, floor = call.cost_usd, call.uncached_usd, call.floor_usd
    if cost is None or uncached is None or floor is None:
        return WarmedCall(call.at_ms, call.draw, read / tokens, missed, None, 0, 0, 0)
    prefix_usd = (uncached - floor) * prefix / tokens
    added_usd = max(cost - (uncached - prefix_usd), 0)
    cold_usd, unlucky_usd = (added_usd, 0.0) if is_cold else (0.0, added_usd * (call.outcome == Outcome.MISS))
    # A gateway's bill for a model with no list price does not tell what the cold start added.
    is_known = not is_cold or uncached > floor or not cost
    return WarmedCall(
        call.at_ms,
        call.draw,
        read / tokens,
        missed,
        cost if is_known else None,
        cold_usd,
        unlucky_usd,
        prefix_usd,
    )


def _longest_prefix(series: Series, input_tokens: int) -> int:
    """For a call whose usage does not show it. An estimate errs on the long side, which excuses more."""
    if series.last_tier is None:
        return 0
    if series.last_tier > Tier.FIXED:
        return input_tokens
    return series.shown_tokens or round(series.cacheable_tokens * ESTIMATE_ERROR)
