"""The numbers that every table, chart and metric shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from templates_app.usage.models import WARMING, Purpose
from templates_app.usage.reports.causes import CallGroup
from templates_app.usage.rollups import Sums, total


@dataclass(frozen=True)
class Figures:
    """Rates are 0 to 1, and None is unknown. docs/hit-rate.md defines each figure."""

    requests: int
    input_tokens: int
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int
    token_hit_rate: float | None
    request_hit_rate: float | None
    ceiling: float | None
    ceiling_estimated: bool
    break_even: float | None
    cost_usd: float | None
    uncached_cost_usd: float | None
    warm_cost_usd: float | None
    net_saving_usd: float | None
    cost_per_request_usd: float | None
    wasted_usd: float | None
    priced_cost_usd: float
    hit_latency_ms: float | None
    miss_latency_ms: float | None
    hit_requests: int
    unreported_requests: int
    unpriced_requests: int
    warm_calls: int
    lost_runs: int
    playground_calls: int
    playground_cost_usd: float | None
    cost_at_least: bool
    warm_cost_at_least: bool
    playground_cost_at_least: bool
    test_calls: int
    test_cost_usd: float | None
    test_cost_at_least: bool


def figures_of(groups: Sequence[CallGroup]) -> Figures:
    calls = [group for group in groups if group.is_requests]
    live = total(group.sums for group in calls)
    counted = total(group.sums for group in calls if group.is_counted)
    warming = total(group.sums for group in groups if group.purpose in WARMING)
    playground = total(group.sums for group in groups if group.purpose is Purpose.PLAYGROUND)
    tests = total(group.sums for group in groups if group.purpose is Purpose.TEST)
    ceiling = _ratio(sum(group.prefix_tokens for group in calls), live.input_tokens)
    marked = _ratio(sum(group.prefix_tokens + group.new_tokens for group in calls), live.input_tokens)
    # Calls with no marker cannot lose money, and must not lower the line of those that can.
    break_even = _ratio(
        live.break_even, sum(s.sums.priced for s in calls if s.sums.break_even) or live.priced
    )
    saving = _if_priced(live.uncached_usd - live.cost_usd - warming.cost_usd, live, warming)
    return Figures(
        requests=live.requests,
        input_tokens=live.input_tokens,
        cache_read_tokens=live.read_tokens if counted.requests or not live.requests else None,
        cache_write_tokens=live.write_tokens if live.with_writes or not live.requests else None,
        output_tokens=live.output_tokens,
        token_hit_rate=_ratio(counted.read_tokens, counted.input_tokens),
        request_hit_rate=_ratio(counted.hits, counted.requests),
        ceiling=ceiling,
        ceiling_estimated=any(group.estimated for group in calls),
        break_even=None if break_even is None or marked is None else break_even * marked,
        cost_usd=_if_priced(live.cost_usd, live),
        uncached_cost_usd=None if live.billed_only else _if_priced(live.uncached_usd, live),
        warm_cost_usd=_if_priced(warming.cost_usd, warming),
        net_saving_usd=None if live.billed_only else saving,
        cost_per_request_usd=usd(live.cost_usd / live.priced) if live.priced else None,
        wasted_usd=usd(sum(group.wasted_usd for group in calls))
        if live.priced > live.billed_only or not live.requests
        else None,
        priced_cost_usd=usd(live.cost_usd),
        hit_latency_ms=_ratio(live.hit_latency_ms, live.timed_hits),
        miss_latency_ms=_ratio(live.miss_latency_ms, live.timed_misses),
        hit_requests=counted.hits,
        unreported_requests=live.requests - counted.requests,
        unpriced_requests=live.requests - live.priced,
        warm_calls=sum(group.sums.requests for group in groups if group.purpose is Purpose.WARM),
        lost_runs=sum(group.sums.requests for group in groups if group.purpose is Purpose.LIVE)
        - live.requests,
        playground_calls=playground.requests,
        playground_cost_usd=_if_priced(playground.cost_usd, playground),
        cost_at_least=live.at_least > 0,
        warm_cost_at_least=warming.at_least > 0,
        playground_cost_at_least=playground.at_least > 0,
        test_calls=tests.requests,
        test_cost_usd=_if_priced(tests.cost_usd, tests),
        test_cost_at_least=tests.at_least > 0,
    )


def usd(amount: float) -> float:
    """Without the dust that adding floats leaves, or a negative zero."""
    return round(amount, 12) + 0.0


def percent(rate: float) -> str:
    """Takes 0 to 1. Rounding never makes "a few" look like none, or "nearly all" like all."""
    if 0 < rate < 0.001:
        return "<0.1%"
    if 0.999 < rate < 1:
        return ">99.9%"
    return f"{rate:.0%}" if rate in (0, 1) else f"{rate:.1%}"


def _if_priced(amount: float, *parts: Sums) -> float | None:
    """A total with an unknown part is unknown."""
    return usd(amount) if all(part.priced == part.requests for part in parts) else None


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
