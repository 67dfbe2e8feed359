"""The lifetimes that the planner would settle on, for a spec and its recorded traffic."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ondol.audit.pricing.conversations import conversations_of
from ondol.audit.pricing.prefixes import SpecPrefixes, Ttls
from ondol.audit.pricing.records import TimedRecord
from ondol.catalog import Model, Rates, ttl_seconds
from ondol.economics.planner import ANY_SIZE, choose, choose_at_least, choose_for_history
from ondol.economics.policy import OFF, Policy, Tariff, tariff_for
from ondol.economics.prefix_cache import PrefixCache
from ondol.economics.replay import Traffic
from ondol.economics.reuse import Reuse, Use
from ondol.tiers import Tier


class LifetimePlan(NamedTuple):
    ttls: Ttls
    upkeep: tuple[Tariff, Policy] | None = None
    """Of the fixed text, where it gets pings or an explicit cache."""


def default_plan(model: Model) -> LifetimePlan:
    return LifetimePlan(dict.fromkeys(Tier, model.ttls[0]) if model.markers else {})


def plan_for(prefixes: SpecPrefixes, calls: Sequence[TimedRecord], can_warm: bool) -> LifetimePlan:
    """From the last breakpoint to the first, as the server does. Each tier gets one lifetime."""
    survey, model = prefixes.survey, prefixes.survey.model
    default, rates = default_plan(model), calls[0].rates
    if rates is None:
        return default
    can_warm &= prefixes.fixed_tokens >= (model.min_tokens or 1) and _have_one_tool_set(calls)
    if not model.markers:
        return _explicit_cache(prefixes, calls, rates) if can_warm and model.explicit_cache else default
    any_size, ttls = tariff_for(model, rates, ANY_SIZE), dict(default.ttls)
    chosen: list[str] = []
    if survey.renderer.has_history:
        choice = choose_for_history(_reuse(prefixes, calls), any_size)
        if choice and choice.policy != any_size.default:
            chosen.append(choice.policy.ttl)
            ttls[Tier.HISTORY] = choice.policy.ttl
    upkeep = None
    for tier, traffic in reversed(_traffic(prefixes, calls).items()):
        tariff = any_size
        if tier == Tier.FIXED and can_warm and (ping := survey.renderer.warm()):
            output = survey.renderer.dialect.output_cap(ping.request) or 0
            pinged = model.renewed_by_warm
            tariff = tariff_for(model, rates, prefixes.fixed_tokens, pinged=pinged, ping_output_tokens=output)
        shortest_s = max((ttl_seconds(ttl) for ttl in chosen if ttl != OFF), default=0)
        policy = choose_at_least(shortest_s, traffic, tariff).policy
        chosen.append(policy.ttl)
        ttls[tier] = None if policy.ttl == OFF else policy.ttl
        upkeep = (tariff, policy) if policy.keep_alives else None
    return LifetimePlan({} if set(chosen) == {OFF} else ttls, upkeep)


def _have_one_tool_set(calls: Sequence[TimedRecord]) -> bool:
    """Tools are read first, so each set has prefixes of its own, which a ping does not renew."""
    return len({call.record.tools for call in calls}) == 1


def _traffic(prefixes: SpecPrefixes, calls: Sequence[TimedRecord]) -> dict[Tier, Traffic]:
    tiers = prefixes.tiers
    if tiers == [Tier.FIXED] and _have_one_tool_set(calls):
        return {Tier.FIXED: Traffic(call.at for call in calls)}
    streams: dict[Tier, dict[int, list[float]]] = {tier: defaultdict(list) for tier in tiers}
    for at, tokens, _, record in calls:
        for tier, (key, _, _) in zip(tiers, prefixes.of(record, tokens, {})[1], strict=False):
            streams[tier][key].append(at)
    return {tier: Traffic(*times.values(), until=calls[-1].at) for tier, times in streams.items()}


def _reuse(prefixes: SpecPrefixes, calls: Sequence[TimedRecord]) -> Reuse:
    """What the server would see of the histories at the default lifetime, if each render named the last."""
    model, slow = prefixes.survey.model, len(prefixes.tiers)
    cache, ttls, ttl_s = PrefixCache(model), default_plan(model).ttls, ttl_seconds(model.ttls[0])
    streams: dict[int, list[Use]] = defaultdict(list)
    last_at: dict[int, float] = {}
    conversations = conversations_of([call.record for call in calls])
    for conversation, (at, tokens, _, record) in zip(conversations, calls, strict=True):
        tokens, own = prefixes.of(record, tokens, ttls)
        usage = cache.send(at, tokens, own)
        key, earlier, _ = own[slow - 1] if slow else (0, 0, None)
        read, pause_s = (
            usage.cache_read_tokens or 0,
            at - last_at[conversation] if conversation in last_at else None,
        )
        last_at[conversation] = at
        if cached := read + (usage.cache_write_tokens or 0):
            streams[key].append(Use(at, max(0, cached - earlier), max(0, read - earlier), ttl_s, pause_s))
    return Reuse(streams.values())


def _explicit_cache(prefixes: SpecPrefixes, calls: Sequence[TimedRecord], rates: Rates) -> LifetimePlan:
    """Gemini's holds all of the system text. A conversation names none, as it would read no history."""
    renderer = prefixes.survey.renderer
    varies = any(each.role == "system" and each.tier > Tier.FIXED for each in renderer.outline)
    if varies or renderer.has_history or rates.storage_per_hour is None:
        return LifetimePlan({})
    tariff = tariff_for(renderer.model, rates, prefixes.fixed_tokens)
    policy = choose(Traffic(call.at for call in calls), tariff).policy
    return LifetimePlan({}, None if policy.ttl == OFF else (tariff, policy))
