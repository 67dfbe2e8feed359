"""Stores calls exactly once. Events, roll-ups and timelines change in one transaction, or not at all."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from django.db import connection, transaction

from ondol.tiers import Tier
from templates_app.library.models import Version
from templates_app.library.verdicts import verdict_of
from templates_app.teams.models import Team
from templates_app.usage import rollups, timeline
from templates_app.usage.calls import Call, Origin, encode_breakpoints
from templates_app.usage.models import Series
from templates_app.usage.outcomes import Judge, breakpoints_of
from templates_app.usage.pricing import Price, lock_accounts, price_of
from templates_app.usage.times import now_ms

_LEARNT = (
    "shown_tokens", "fingerprint", "first_ms", "last_ms", "newest_ms",
    "requests", "input_tokens", "read_tokens", "opening_hit_rate",
)  # fmt: skip
_COLUMNS = (
    "series_id", "key", "at_ms", "outcome", "input_tokens", "read_tokens", "write_tokens", "output_tokens",
    "latency_ms", "served_model", "tier", "breakpoints", "usage", *Price._fields,
)  # fmt: skip
# Plain SQL: the ORM's bulk calls take several times as long as all the rest of a batch.
_INSERT = f"INSERT INTO usage_event ({', '.join(_COLUMNS)}) VALUES ({', '.join(['%s'] * len(_COLUMNS))})"
_UPDATE_SERIES = f"UPDATE usage_series SET {', '.join(f'{name} = %s' for name in _LEARNT)} WHERE id = %s"


def store(team: Team, calls: Sequence[Call], version_ids: Mapping[Origin, int]) -> int:
    """Returns how many calls were new. Of two with one id, the first counts."""
    by_key: dict[bytes, Call] = {}
    team_id = team.pk
    for call in calls:
        by_key.setdefault(_key(team_id, call), call)
    if not by_key:
        return 0
    # Before the lock, since the first look-up loads the price table.
    prices = {key: price_of(call, team) for key, call in by_key.items()}
    with transaction.atomic():
        lock_accounts(team)
        for key in _stored(by_key):
            del by_key[key]
        if by_key:
            _append(team, by_key, prices, version_ids)
    return len(by_key)


def _append(
    team: Team, calls: Mapping[bytes, Call], prices: Mapping[bytes, Price], version_ids: Mapping[Origin, int]
) -> None:
    series = _series_for(team, {call.origin: version_ids[call.origin] for call in calls.values()})
    models = {origin: team.catalog.model(origin.model) for origin in series}
    points = {
        key: call.breakpoints or breakpoints_of(call, series[call.origin], models[call.origin])
        for key, call in calls.items()
    }
    distinct = {point for each in set(points.values()) for point in each}
    followed = {point.fingerprint for point in distinct if point.tier < Tier.HISTORY}
    judge = Judge(timeline.load(team.pk, followed), now_ms())
    rows = []
    for key, call in sorted(calls.items(), key=lambda item: item[1].at_ms):
        own, usage = series[call.origin], call.usage
        outcome = judge.outcome(call, own, models[call.origin], points[key])
        rows.append((
            own.id, key, call.at_ms, int(outcome), usage.input_tokens, usage.cache_read_tokens,
            usage.cache_write_tokens, usage.output_tokens, call.latency_ms, call.served_model, call.tier,
            encode_breakpoints(call.breakpoints), call.raw_usage, *prices[key],
        ))  # fmt: skip

    before = newest_event_id()
    with connection.cursor() as cursor:
        cursor.executemany(_INSERT, rows)
        cursor.executemany(_UPDATE_SERIES, list(map(attrgetter(*_LEARNT, "id"), series.values())))
    rollups.add_events([own.pk for own in series.values()], before, newest_event_id())
    timeline.save(team.pk, judge.timelines)


def newest_event_id() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT MAX(id) FROM usage_event")
        return int(cursor.fetchone()[0] or 0)


def _key(team_id: int, call: Call) -> bytes:
    return hashlib.blake2b(f"{team_id} {call.warming} {call.id}".encode(), digest_size=16).digest()


def _stored(keys: Collection[bytes]) -> list[bytes]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT key FROM usage_event WHERE key IN ({', '.join(['%s'] * len(keys))})", list(keys)
        )
        return [bytes(key) for (key,) in cursor.fetchall()]


def _series_for(team: Team, version_ids: Mapping[Origin, int]) -> dict[Origin, Series]:
    listed = rollups.listed(set(version_ids.values()))
    existing = Series.objects.raw(f"SELECT * FROM usage_series WHERE version_id IN ({listed})")
    known = {(one.version_id, one.model, one.label): one for one in existing}
    return {
        origin: known.get((pk, origin.model, origin.label)) or _new_series(team, origin, pk)
        for origin, pk in version_ids.items()
    }


def _new_series(team: Team, origin: Origin, version_id: int) -> Series:
    version = Version.objects.defer("spec_text").get(pk=version_id)
    factor = team.catalog.model(origin.model).token_factor or 1
    # Labels and closing tags that the rule finds no fault with belong to the tail.
    has_finding = any(each.code == "variables_at_end" for each in verdict_of(version).findings)
    return Series.objects.create(
        team=team,
        template_id=version.template_id,
        version=version,
        model=origin.model,
        label=origin.label,
        number=version.number,
        fixed_tokens=round(version.prefix_tokens * factor),
        cacheable_tokens=round(version.cacheable_tokens * factor),
        stranded_tokens=round(version.layout["stranded_tokens"] * factor) if has_finding else 0,
        has_tail=any(span["kind"] == "variable" for span in version.layout.get("spans", ())),
    )
