"""List prices. Rates come from genai-prices; its totals do not, since it halves OpenAI's 12-hour writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

from ondol.catalog import stock
from ondol.jsontext import Json

MILLION = 1_000_000
SLOT_S = 1800
"""Prices change at midnight UTC or, at DeepSeek, on a half hour, so one look-up serves this long."""

STANDARD_TIERS = frozenset({None, "", "auto", "default", "standard", "standard_only", "unspecified"})


@dataclass(frozen=True, slots=True)
class Rates:
    """USD for one token."""

    input: float
    output: float
    read: float
    write: Mapping[str, float] = field(default_factory=dict)
    """By TTL, the default first. It replaces the input price. Empty where writes carry no fee."""
    storage_per_hour: float | None = None

    def write_rate(self, ttl: str | None = None) -> float | None:
        """The price of a write at `ttl`, or at the default TTL. None for a TTL with no known price."""
        if not self.write:
            return self.input
        return self.write.get(ttl) if ttl else next(iter(self.write.values()))


ContextTiers = tuple[tuple[int, Rates], ...]
"""Each `Rates` applies above its count of input tokens. The dearest comes first."""


def list_rates(name: str, slot: int, input_tokens: int, tier: str | None) -> Rates | None:
    for start, rates in _context_tiers(name, slot, tier):
        if input_tokens > start:
            return rates
    return None


@lru_cache(maxsize=8192)
def _context_tiers(name: str, slot: int, tier: str | None) -> ContextTiers:
    dialect, _, model_id = name.partition(":")
    at = datetime.fromtimestamp(slot * SLOT_S, UTC)
    listing = _find_listing(dialect, model_id)
    prices = listing and _prices_in_force(listing, at, tier)
    if not prices or prices.input_mtok is None or prices.output_mtok is None:
        return ()
    row = stock.find_row(dialect, model_id) or {}
    ttls = stock.dialect_data(dialect).get("marked", {}).get("ttls", [])
    starts = {step.start for price in vars(prices).values() for step in getattr(price, "tiers", ())}
    return tuple(
        (start, _rates(prices, start + 1, ttls, row, at.date()))
        for start in sorted(starts | {-1}, reverse=True)
    )


@lru_cache(maxsize=1024)
def _find_listing(dialect: str, model_id: str) -> Any:
    from genai_prices.data import providers  # A second to import, which a client never needs.

    row = stock.find_row(dialect, model_id) or {}
    provider_id = row.get("prices") or stock.dialect_data(dialect).get("prices")
    provider = next((provider for provider in providers if provider.id == provider_id), None)
    if provider is None:
        return None
    bare_id = model_id.rpartition("/")[2]
    listing = provider.find_model(bare_id)
    if row:
        return listing or provider.find_model(f"{bare_id}-v1:0" if dialect == "bedrock" else row["stock_id"])
    # genai-prices also matches by prefix, which would give a new model the price of an old one.
    return listing if listing and listing.id == bare_id else None


def _prices_in_force(listing: Any, at: datetime, tier: str | None) -> Any:
    if tier in STANDARD_TIERS:
        return listing.get_prices(at)
    for variant in listing.price_variants or ():
        if tier in variant.when.values() and (variant.constraint is None or variant.constraint.active(at)):
            return listing.get_prices(at, variant.when)
    return None


def _rates(prices: Any, input_tokens: int, ttls: list[str], row: Json, day: date) -> Rates:
    def per_token(price: Any) -> float:
        steps = [step.price for step in getattr(price, "tiers", ()) if input_tokens > step.start]
        return float((steps[-1] if steps else getattr(price, "base", price)) / MILLION)

    base = per_token(prices.input_mtok)
    listed = dict.fromkeys(ttls[:1], prices.cache_write_mtok) | {"1h": prices.cache_write_1h_mtok}
    write = {ttl: per_token(price) for ttl, price in listed.items() if price is not None}
    write |= {ttl: base * factor for ttl, factor in row.get("write_factors", {}).items()}
    storage = [step["usd"] / MILLION for step in row.get("storage", ()) if step.get("since", day) <= day]
    return Rates(
        input=base,
        output=per_token(prices.output_mtok),
        read=base if prices.cache_read_mtok is None else per_token(prices.cache_read_mtok),
        write=write,
        storage_per_hour=storage[-1] if storage else None,
    )
