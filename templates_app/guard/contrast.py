"""Compares a canary's calls with the stable side's, and says whether it is worse, healthy or neither yet.

Only a render's draw is left to chance. All calls of one user or conversation share theirs, and resemble each
other, so each draw counts once, with the mean of its calls. One user who sends a thousand long documents to
the canary is then one observation, and decides nothing.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from templates_app.guard.cold_starts import Reuse, SideCalls, WarmedCall, warmed
from templates_app.guard.evidence import exceeds

# Up to here a canary is not worse, however sure the difference is.
HIT_RATE_TOLERANCE = 0.05
COST_TOLERANCE = 0.10
# A healthy one is within the tolerance as measured, and within these beyond chance.
HIT_RATE_BOUND = 0.15
COST_BOUND = 0.25
# For each of the two measures, so one canary in 10,000 that is just at the tolerance is ended.
ODDS_TO_END = 20_000
ODDS_TO_ADVANCE = 20
# Fewer could be proof enough, but may have met a moment's trouble at the canary's provider.
FEWEST_CALLS_TO_END = 15
FEWEST_CALLS_TO_ADVANCE = 50
# A draw counts as at most so many times the stable side's mean cost.
COST_CAP = 10
# A run of one side's draws that is less likely than this means that the other's reports are missing.
UNLIKELY_RUN = 1e-4


class Standing(Enum):
    HEALTHY = auto()
    WORSE_HIT_RATE = auto()
    WORSE_COST = auto()
    # The reasons why it is none of those.
    NO_CANARY_CALLS = auto()
    NO_STABLE_CALLS = auto()
    AT_OTHER_TIMES = auto()
    LOOKS_WORSE = auto()
    CALLS_MISSING = auto()
    NOT_YET_READ = auto()
    UNKNOWN_PRICE = auto()
    TOO_FEW = auto()


@dataclass(frozen=True, slots=True)
class SideMeans:
    """Over the calls that were compared, with each draw counted once."""

    calls: int = 0
    draws: int = 0
    hit_rate: float | None = None
    """As reported."""
    missed: float | None = None
    cost_usd: float | None = None
    """As billed."""
    fair_cost_usd: float | None = None
    """Had the thinner side's cold starts been no more frequent than the other's."""


@dataclass(frozen=True, slots=True)
class Contrast:
    standing: Standing
    canary: SideMeans
    stable: SideMeans
    reuse: Reuse = Reuse.SEEN

    @property
    def cost_ratio(self) -> float | None:
        if self.canary.fair_cost_usd is None or not self.stable.fair_cost_usd:
            return None
        return self.canary.fair_cost_usd / self.stable.fair_cost_usd

    @property
    def hit_rate_lost(self) -> float:
        """Cold starts aside. A canary that caches more than the stable side may also miss more."""
        reported = (self.stable.hit_rate or 0) - (self.canary.hit_rate or 0)
        return min((self.canary.missed or 0) - (self.stable.missed or 0), reported)

    def costs_over(self, times: float) -> bool:
        """Whether it does both as billed and with cold starts set aside."""
        pairs = (
            (self.canary.cost_usd, self.stable.cost_usd),
            (self.canary.fair_cost_usd, self.stable.fair_cost_usd),
        )
        return all(own is not None and other is not None and own > other * times for own, other in pairs)


def contrast(
    canary: SideCalls, stable: SideCalls, share: float, allowed: float = 1, samples: float = 1
) -> Contrast:
    """`share` is the canary's, of the draws that both sides' calls were taken from.

    The canary is `allowed` to cost so many times as much. Where only the newest calls are given, each such
    sample is another chance to err: `samples` is how many there have been.
    """
    (own, reuse), (other, _) = warmed(canary, stable), warmed(stable, canary)
    if not (own and other):
        standing = Standing.NO_STABLE_CALLS if own else Standing.NO_CANARY_CALLS
        return Contrast(standing, SideMeans(len(own)), SideMeans(len(other)))
    is_short_of_calls = _is_short_of_calls(own, other, share)
    own, other = _simultaneous(own, other, share)
    if not (own and other):
        return Contrast(Standing.AT_OTHER_TIMES, SideMeans(len(canary.calls)), SideMeans(len(stable.calls)))
    our_rates, their_rates = _MissRates.of(own), _MissRates.of(other)
    ours = _Draws(own, our_rates.cold_beside(their_rates, canary.is_best_effort))
    is_thinner = share > 0.5
    theirs = _Draws(
        other, their_rates.cold_beside(our_rates, stable.is_best_effort) if is_thinner else their_rates.cold
    )
    found = Contrast(Standing.TOO_FEW, ours.means, theirs.means, reuse)
    if worse := _harm(found, ours, theirs, allowed, ODDS_TO_END * samples**2):
        return replace(found, standing=worse)
    if is_short_of_calls:
        return replace(found, standing=Standing.CALLS_MISSING)
    return replace(found, standing=_health(found, ours, theirs, allowed))


class _MissRates(NamedTuple):
    """What a side's misses cost: 0 where there were none, and about 1 where each call paid in full."""

    cold: float
    unlucky: float

    @classmethod
    def of(cls, calls: Sequence[WarmedCall]) -> "_MissRates":
        draws = _by_draw(calls)
        prefixes = sum(_each_mean(draws, lambda call: call.prefix_usd)) or math.inf
        cold, unlucky = (sum(_each_mean(draws, attrgetter(name))) for name in ("cold_usd", "unlucky_usd"))
        return cls(cold / prefixes, unlucky / prefixes)

    def cold_beside(self, other: "_MissRates", is_best_effort: bool) -> float:
        """The cold starts that it would still have with the other side's traffic.

        On a best-effort cache, some that passed for cold were bad luck, which more traffic does not mend.
        """
        unlucky = max(other.unlucky - self.unlucky, 0) if is_best_effort else 0
        return min(self.cold, other.cold + unlucky)


class _Draws:
    """One side's measures, a value for each draw. Its cold starts are charged at `cold_rate`."""

    def __init__(self, calls: Sequence[WarmedCall], cold_rate: float) -> None:
        draws = _by_draw(calls)
        priced = _by_draw(call for call in calls if call.cost_usd is not None)
        if len(priced) * 2 < len(draws):
            priced = []
        self.missed = _each_mean(draws, lambda call: call.missed)
        self.hit_rates = _each_mean(draws, lambda call: call.hit_rate)
        self.bills = _each_mean(priced, lambda call: call.cost_usd or 0)
        self.costs = _each_mean(
            priced, lambda call: (call.cost_usd or 0) - call.cold_usd + call.prefix_usd * cold_rate
        )
        self.means = SideMeans(
            calls=len(calls),
            draws=len(draws),
            hit_rate=fmean(self.hit_rates),
            missed=fmean(self.missed),
            cost_usd=fmean(self.bills) if priced else None,
            fair_cost_usd=fmean(self.costs) if priced else None,
        )


def _harm(found: Contrast, ours: _Draws, theirs: _Draws, allowed: float, odds: float) -> Standing | None:
    """It must be beyond chance as reported too: the stable side may have the same misses, but excused."""
    if found.canary.calls < FEWEST_CALLS_TO_END:
        return None
    rates = (ours.missed, theirs.missed), (theirs.hit_rates, ours.hit_rates)
    if all(exceeds(*pair, plus=HIT_RATE_TOLERANCE, cap=1, odds=odds) for pair in rates):
        return Standing.WORSE_HIT_RATE

    def is_dearer(own: Sequence[float], other: Sequence[float]) -> bool:
        own = [cost / allowed for cost in own]
        return exceeds(own, other, times=1 + COST_TOLERANCE, cap=_cap(own, other), odds=odds)

    if not (found.costs_over(allowed * (1 + COST_TOLERANCE)) and is_dearer(ours.costs, theirs.costs)):
        return None
    # Unless the stable side had a discount, the bills can only show more harm.
    had_discount = sum(theirs.costs) < sum(theirs.bills) * 0.99
    return Standing.WORSE_COST if not had_discount or is_dearer(ours.bills, theirs.bills) else None


def _health(found: Contrast, ours: _Draws, theirs: _Draws, allowed: float) -> Standing:
    if found.hit_rate_lost > HIT_RATE_TOLERANCE or found.costs_over(allowed * (1 + COST_TOLERANCE)):
        return Standing.LOOKS_WORSE
    if found.reuse is Reuse.AWAITED and (found.stable.hit_rate or 0) > HIT_RATE_TOLERANCE:
        return Standing.NOT_YET_READ
    if not (ours.costs and theirs.costs):
        return Standing.UNKNOWN_PRICE
    costs = [cost / allowed for cost in ours.costs]
    rates = (theirs.missed, ours.missed), (ours.hit_rates, theirs.hit_rates)
    is_proven = (
        found.canary.calls >= FEWEST_CALLS_TO_ADVANCE
        and any(exceeds(*pair, plus=-HIT_RATE_BOUND, cap=1, odds=ODDS_TO_ADVANCE) for pair in rates)
        and (
            not any(costs)
            or exceeds(
                theirs.costs,
                costs,
                times=1 / (1 + COST_BOUND),
                cap=_cap(costs, theirs.costs),
                odds=ODDS_TO_ADVANCE,
            )
        )
    )
    return Standing.HEALTHY if is_proven else Standing.TOO_FEW


def _cap(costs: Sequence[float], stable_costs: Sequence[float]) -> float:
    """The dearest draw of either side, within bounds. The lower it is, the fewer draws a bet takes."""
    usual = fmean(stable_costs) or fmean(costs)
    return min(max(*costs, *stable_costs, 2 * usual), COST_CAP * usual)


def _simultaneous(
    own: Sequence[WarmedCall], other: Sequence[WarmedCall], share: float
) -> tuple[list[WarmedCall], list[WarmedCall]]:
    """Leaves out the times from which only one side has reports: a night's batch may be unlike the day."""
    if own[0].draw is None:  # Such calls may be dated by their reports.
        return list(own), list(other)
    sided = [(call, side) for side, calls in enumerate((own, other)) for call in calls]
    # Scrambled, the draw shuffles the calls of one millisecond.
    sided.sort(key=lambda item: (item[0].at_ms, (item[0].draw or 0) * 6181 % 10_007))
    kept: tuple[list[WarmedCall], list[WarmedCall]] = [], []
    for side, items in groupby(sided, lambda item: item[1]):
        run = [call for call, _ in items]
        if (share, 1 - share)[side] ** len({call.draw for call in run}) >= UNLIKELY_RUN:
            kept[side].extend(run)
    return kept


def _is_short_of_calls(own: Sequence[WarmedCall], other: Sequence[WarmedCall], share: float) -> bool:
    """Whether the canary has under half of the draws that it should, as when many of its calls fail."""
    expected = len(_by_draw(other)) * share / max(1 - share, 0.01)
    return expected >= FEWEST_CALLS_TO_ADVANCE and len(_by_draw(own)) * 2 < expected


def _by_draw(calls: Iterable[WarmedCall]) -> list[list[WarmedCall]]:
    draws = defaultdict(list)
    for index, call in enumerate(calls):
        draws[-1 - index if call.draw is None else call.draw].append(call)
    return list(draws.values())


def _each_mean(draws: Iterable[list[WarmedCall]], value: Callable[[WarmedCall], float]) -> list[float]:
    return [sum(map(value, calls)) / len(calls) for calls in draws]
