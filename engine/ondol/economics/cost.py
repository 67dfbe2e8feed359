"""The one cost model, for the planner, the forecast and the statistics. An unknown price gives None."""

from ondol.catalog.rates import Rates
from ondol.dialects.usage import Usage


def cost_usd(usage: Usage, rates: Rates | None, ttl: str | None = None) -> float | None:
    """What a call cost. `ttl`, the one that it asked for, prices writes that usage does not split by TTL.

    Tokens that the provider did not report as read or written cost the input price.
    """
    if rates is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    # OpenAI's Chat API reports writes "unadjusted", so reads and writes can exceed the input.
    uncached = max(0, usage.input_tokens - read - written)
    cost = uncached * rates.input + read * rates.read + usage.output_tokens * rates.output
    if written:
        for write_ttl, tokens in usage.writes_by_ttl.items() or ((ttl, written),):
            rate = rates.write_rate(write_ttl)
            if rate is None:
                return None
            cost += tokens * rate
    return cost


def uncached_cost_usd(usage: Usage, rates: Rates | None) -> float | None:
    """What the same call would have cost with no cache. It can be less than the real cost."""
    return None if rates is None else usage.input_tokens * rates.input + usage.output_tokens * rates.output


def all_read_cost_usd(usage: Usage, rates: Rates) -> float:
    """What the same call would have cost had all of its input been read."""
    return usage.input_tokens * rates.read + usage.output_tokens * rates.output


def storage_cost_usd(tokens: int, seconds: float, rates: Rates | None) -> float | None:
    """What it costs to hold an explicit cache."""
    if rates is None or rates.storage_per_hour is None:
        return None
    return tokens * rates.storage_per_hour * seconds / 3600


def break_even(rates: Rates | None, ttl: str | None = None) -> float | None:
    """The share of prefix tokens that must be reads, the rest being writes at `ttl`, for caching to pay."""
    if rates is None or (write := rates.write_rate(ttl)) is None:
        return None
    if write <= rates.input:
        return 0.0
    return (write - rates.input) / (write - rates.read) if rates.read < rates.input else 1.0
