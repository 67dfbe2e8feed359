"""The hit rate and cost that each policy would give a prefix, on any model."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ondol.catalog.model import Model
from ondol.catalog.rates import Rates
from ondol.dialects.usage import Usage
from ondol.economics.cost import uncached_cost_usd
from ondol.economics.planner import ENOUGH_REQUESTS, cheapest, explain
from ondol.economics.policy import AUTOMATIC, Tariff
from ondol.economics.replay import Outcome, Traffic, replay
from ondol.economics.tariff import tariff_for


@dataclass(frozen=True, slots=True)
class Workload:
    traffic: Traffic
    prefix_tokens: int
    tail_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Projection:
    """One policy over the whole traffic. As in the statistics, `cost_usd` leaves out `warm_cost_usd`."""

    ttl: str
    keep_alives: int
    request_hit_rate: float
    token_hit_rate: float
    writes: int
    pings: int
    cost_usd: float | None
    warm_cost_usd: float | None
    saving_usd: float | None
    """Against no cache, after warming. A loss is negative."""
    prefix_cost_ratio: float | None
    """What the prefix costs, warming included, where no cache is 1."""


@dataclass(frozen=True, slots=True)
class Forecast:
    model: str
    requests: int
    span_s: float
    prefix_tokens: int
    ceiling: float
    uncached_cost_usd: float | None
    policies: list[Projection]
    recommended: Projection
    reason: str
    warnings: list[dict[str, str]]


def forecast(
    model: Model,
    rates: Rates | None,
    workload: Workload,
    pinged: Collection[str],
    ping_output_tokens: int = 0,
) -> Forecast:
    """`pinged` holds the TTLs that pings are known to renew. The traffic has at least one request."""
    traffic, prefix_tokens = workload.traffic, workload.prefix_tokens
    cached_tokens = min(prefix_tokens, model.max_cached_tokens or prefix_tokens)
    tariff = tariff_for(model, rates, cached_tokens, pinged=pinged, ping_output_tokens=ping_output_tokens)
    if cached_tokens < (model.min_tokens or 1):
        tariff = replace(tariff, lifetimes=())
    call = Usage(max(1, prefix_tokens + workload.tail_tokens), output_tokens=workload.output_tokens)
    call_usd = uncached_cost_usd(call, rates)
    list_usd = None if call_usd is None else call_usd * traffic.requests
    ceiling = cached_tokens / call.input_tokens
    prefix_list_usd = tariff.uncached_usd * traffic.requests

    def project(outcome: Outcome) -> Projection:
        hit_rate = outcome.hits / traffic.requests
        counts = (*outcome.policy, hit_rate, hit_rate * ceiling, outcome.writes, outcome.pings)
        if list_usd is None:
            return Projection(*counts, None, None, None, None)
        return Projection(
            *counts,
            cost_usd=list_usd - prefix_list_usd + outcome.calls_usd,
            warm_cost_usd=outcome.warm_usd,
            saving_usd=prefix_list_usd - outcome.cost_usd,
            prefix_cost_ratio=outcome.cost_usd / prefix_list_usd if prefix_list_usd else None,
        )

    outcomes = {policy: replay(traffic, tariff, policy) for policy in tariff.policies()}
    best = cheapest(outcomes.values())
    if len(outcomes) == 1 or not list_usd:
        lacking = "no other policy to choose" if len(outcomes) == 1 else "no price to choose by"
        reason = f"{str(best.policy).capitalize()}: there is {lacking}."
    else:
        reason = explain(traffic, tariff, best, outcomes[tariff.default])
    return Forecast(
        model=model.name,
        requests=traffic.requests,
        span_s=traffic.span_s,
        prefix_tokens=prefix_tokens,
        ceiling=ceiling,
        uncached_cost_usd=list_usd,
        policies=[project(outcome) for outcome in outcomes.values()],
        recommended=project(best),
        reason=reason,
        warnings=[{"code": code, "message": text} for code, text in _caveats(model, rates, tariff, traffic)],
    )


def _caveats(
    model: Model, rates: Rates | None, tariff: Tariff, traffic: Traffic
) -> Iterator[tuple[str, str]]:
    if not tariff.lifetimes:
        yield "below_minimum", f"{model.id} caches no prefix under {model.min_tokens or 1:,} tokens."
    elif tariff.default.ttl == AUTOMATIC:
        minutes = tariff.lifetimes[0].seconds / 60
        yield (
            "best_effort",
            f"{model.id} promises no hits. This assumes an entry lasts {minutes:g} idle minutes.",
        )
    elif rates and model.markers and all(each.ping_usd is None for each in tariff.lifetimes):
        yield "no_keep_alive", f"It is unconfirmed that a warm call renews an entry on {model.id}."
    if rates is None:
        yield "unpriced", f"The catalog has no price for {model.name}, so costs are unknown."
    if traffic.requests < ENOUGH_REQUESTS:
        yield "little_traffic", f"Under {ENOUGH_REQUESTS} requests, the planner keeps the provider's default."
