"""A model's caching rules and rates, as the prices of one prefix."""

from collections.abc import Collection

from ondol.catalog.model import Model, ttl_seconds
from ondol.catalog.rates import Rates
from ondol.dialects.usage import Usage
from ondol.economics.cost import cost_usd, storage_cost_usd
from ondol.economics.policy import AUTOMATIC, Lifetime, Tariff

HOLDS = ("5m", "15m", "1h", "4h")
"""How long after its last use an explicit cache can be held. Any time would do; these are enough."""
ASSUMED_IDLE_TTL = "5m"
PING_TAIL_TOKENS = 8

# With every event at one price no policy looks better than the default, and hit rates are still right.
_FLAT = Rates(input=1.0, output=0.0, read=1.0, storage_per_hour=0.0)


def tariff_for(
    model: Model,
    rates: Rates | None,
    tokens: int,
    *,
    pinged: Collection[str] = (),
    ping_output_tokens: int = 0,
    earlier_tokens: int = 0,
) -> Tariff:
    """`pinged` holds the TTLs that may be kept alive. Without `rates`, the prices are not dollars.

    `tokens` counts from the breakpoint before this one. A ping also pays to read the `earlier_tokens`.
    """
    if rates is None:
        rates, pinged = _FLAT, ()
    tokens = max(tokens, 1)
    whole = earlier_tokens + tokens
    ping_usd = cost_usd(Usage(whole + PING_TAIL_TOKENS, whole, output_tokens=ping_output_tokens), rates)
    uncached_usd, read_usd = tokens * rates.input, tokens * rates.read

    def write_usd(ttl: str | None) -> float | None:
        return cost_usd(Usage(tokens, 0, tokens), rates, ttl)

    if model.markers:
        lifetimes = tuple(
            Lifetime(
                ttl, ttl_seconds(ttl), usd, ping_usd if ttl in pinged else None, ttl in model.renewed_by_read
            )
            for ttl in model.ttls
            if (usd := write_usd(ttl)) is not None
        )
    elif model.explicit_cache and (rent_usd := storage_cost_usd(whole, 1, rates)) is not None:
        # The call that finds no cache pays in full, and so does creating one.
        lifetimes = tuple(
            Lifetime(ttl, ttl_seconds(ttl), 2 * uncached_usd, storage_usd_per_s=rent_usd)
            for ttl in dict.fromkeys([*model.ttls, *HOLDS])
        )
    else:
        seconds = ttl_seconds(model.idle_ttl or ASSUMED_IDLE_TTL)
        automatic = Lifetime(AUTOMATIC, seconds, write_usd(None) or uncached_usd)
        return Tariff(uncached_usd, read_usd, (automatic,), optional=False)
    return Tariff(uncached_usd, read_usd, lifetimes)
