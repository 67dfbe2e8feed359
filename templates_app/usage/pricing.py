"""Prices one call by its date, model, TTL, service tier and context length."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import NamedTuple

import orjson
from django.db import connection

from ondol.catalog import Rates
from ondol.economics.cost import all_read_cost_usd, break_even, cost_usd, uncached_cost_usd
from templates_app.teams.models import Team
from templates_app.usage.calls import Call
from templates_app.usage.models import WITHOUT_USAGE
from templates_app.usage.times import SECOND

# PostgreSQL locks the row even where it is left unchanged. SQLite has only one writer anyway.
_LOCK = """
    INSERT INTO usage_pricelist (team_id, edition) VALUES (%s, %s)
    ON CONFLICT (team_id) DO UPDATE SET edition = excluded.edition, resume_after = 0
    WHERE usage_pricelist.edition <> excluded.edition
"""


class Price(NamedTuple):
    cost_usd: float | None = None
    uncached_usd: float | None = None
    floor_usd: float | None = None
    break_even: float | None = None


def price_of(call: Call, team: Team, asked_ttl: str | None = None) -> Price:
    """`asked_ttl` is for a call that was rendered elsewhere."""
    if call.apart_as in WITHOUT_USAGE:
        return Price(call.charge_usd)
    usage, rates, points = call.usage, _rates(call, team), call.breakpoints
    ttl = points[0].ttl if points else next(iter(usage.writes_by_ttl), asked_ttl if points is None else None)
    # A call that read its first prefix wrote a later one, whose TTL may be shorter.
    write_ttl = points[1].ttl if points and len(points) > 1 and usage.cache_read_tokens else ttl
    cost = cost_usd(usage, rates, write_ttl)
    if cost is None or rates is None:
        return Price()
    can_write = ttl or usage.cache_write_tokens or points is None
    line = break_even(rates, ttl) if can_write else 0.0
    return Price(cost, uncached_cost_usd(usage, rates), all_read_cost_usd(usage, rates), line)


def _rates(call: Call, team: Team) -> Rates | None:
    name = call.origin.model
    # A team's word on a model stands, whatever name the provider answers with. So does a cloud's id for the
    # served model, such as Bedrock's, whose region changes the price.
    if call.served_model and not name.endswith(call.served_model) and not _is_overridden(name, team):
        name = f"{name.partition(':')[0]}:{call.served_model}"
    return team.catalog.rates(name, call.at_ms / SECOND, call.usage.input_tokens, call.tier or None)


def _is_overridden(name: str, team: Team) -> bool:
    return any(override["model"] == name for override in team.catalog_overrides)


def edition_of(team: Team) -> str:
    """Changes whenever any price may have."""
    return hashlib.sha256(orjson.dumps([_stock_edition(), team.catalog_overrides])).hexdigest()


@cache
def _stock_edition() -> str:
    tables = sorted((files("ondol.catalog") / "data").iterdir(), key=str)
    return hashlib.sha256(b"".join(table.read_bytes() for table in tables)).hexdigest() + version(
        "genai-prices"
    )


def lock_accounts(team: Team) -> None:
    """Inside a transaction, makes the team's writers of usage take turns. New prices start a repricing."""
    with connection.cursor() as cursor:
        cursor.execute(_LOCK, [team.pk, edition_of(team)])
