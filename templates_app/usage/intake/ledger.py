"""Stores calls exactly once. Events, roll-ups and timelines change in one transaction, or not at all."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db import IntegrityError, connection, transaction

from ondol.tiers import Tier
from templates_app.concurrency.group_commit import GroupCommit
from templates_app.teams.models import Team
from templates_app.usage import bulk, rollups
from templates_app.usage.intake import timeline
from templates_app.usage.intake.calls import Call, Origin
from templates_app.usage.intake.details import details_of
from templates_app.usage.intake.event_keys import key_of, stored_before_upgrade
from templates_app.usage.intake.outcomes import Classifier, asked_ttl, breakpoints_of
from templates_app.usage.intake.series import date_reused_renders, save_series, series_for
from templates_app.usage.intake.setups import Setups
from templates_app.usage.models import Event, Purpose, Series
from templates_app.usage.prices.price_lists import lock_usage
from templates_app.usage.prices.pricing import price_of
from templates_app.usage.times import now_ms

_COLUMNS = (
    *rollups.SUMMED,
    "setup",
    "rarely_fingerprint",
    "session_fingerprint",
    "key",
    "number",
    "pause_s",
    "draw",
    "details",
)


@dataclass(slots=True)
class _Batch:
    team: Team
    calls: dict[bytes, Call]
    version_ids: Mapping[Origin, int]

    def __len__(self) -> int:
        return len(self.calls)


def store(team: Team, calls: Sequence[Call], version_ids: Mapping[Origin, int]) -> int:
    """Returns how many calls were new. Of two with one key, the first counts."""
    batch, team_id = _Batch(team, {}, version_ids), team.pk
    for call in calls:
        batch.calls.setdefault(key_of(team_id, call), call)
    if not calls:
        return 0
    # Inside the caller's transaction, the calls stand or fall with it.
    return _commit([batch])[0] if connection.in_atomic_block else _groups.submit(team_id, batch)


def fill_in_cost(team: Team, charge: Call) -> None:
    """Gives its cost to a charge that was stored with none."""
    with transaction.atomic():
        lock_usage(team)
        unknown = Event.objects.filter(key=key_of(team.pk, charge), cost_usd=None)
        if before := list(unknown.values_list(*rollups.SUMMED)):
            unknown.update(cost_usd=charge.charge_usd)
            settled = Event.objects.filter(key=key_of(team.pk, charge))
            rollups.add(settled.values_list(*rollups.SUMMED), without=before)


def _commit(batches: Sequence[_Batch]) -> list[int]:
    """Stores several reports of one team together. Returns how many calls of each were new."""
    team = batches[-1].team
    calls: dict[bytes, Call] = {}
    version_ids: dict[Origin, int] = {}
    for batch in batches:
        calls.update(
            {key: call for key, call in batch.calls.items() if key not in calls} if calls else batch.calls
        )
        version_ids.update(batch.version_ids)
    price_of(next(iter(calls.values())), team)  # Loads the price table before the lock is taken.
    new = set(_store_new(team, calls, version_ids))
    counts = []
    for batch in batches:
        counts.append(len(new.intersection(batch.calls)))
        new.difference_update(batch.calls)
    return counts


_groups = GroupCommit(_commit)


def _store_new(team: Team, calls: dict[bytes, Call], version_ids: Mapping[Origin, int]) -> Collection[bytes]:
    # Duplicates are rare, so insert at once: looking for them first would read the largest index twice.
    with suppress(IntegrityError), transaction.atomic():
        return _append(lock_usage(team), calls, version_ids)
    with transaction.atomic():
        team = lock_usage(team)
        for (key,) in bulk.select_by_key(["key"], calls):
            del calls[bytes(key)]
        return _append(team, calls, version_ids) if calls else ()


def _append(team: Team, calls: dict[bytes, Call], version_ids: Mapping[Origin, int]) -> Collection[bytes]:
    series = series_for(team, {call.origin: version_ids[call.origin] for call in calls.values()})
    for key in stored_before_upgrade(team.pk, calls, series):
        del calls[key]
    if calls:
        _write(team, calls, series)
    return calls


def _write(team: Team, calls: Mapping[bytes, Call], series: Mapping[Origin, Series]) -> None:
    """Prices and classifies each call, oldest first, and stores it as an event."""
    known = {
        origin: (own, team.catalog.model(origin.model), Setups(own.setups)) for origin, own in series.items()
    }
    received_ms = now_ms()
    date_reused_renders(calls.values(), series, received_ms)
    points = {
        key: call.breakpoints or breakpoints_of(call, *known[call.origin][:2]) for key, call in calls.items()
    }
    distinct = {point for each in set(points.values()) for point in each}
    followed = {point.fingerprint for point in distinct if point.tier < Tier.HISTORY}
    classifier = Classifier(timeline.load(team.pk, followed), received_ms)
    rows = []
    for key, call in sorted(calls.items(), key=lambda item: item[1].at_ms):
        (own, model, setups), usage = known[call.origin], call.usage
        price = price_of(call, team, None if call.breakpoints else asked_ttl(own, model))
        outcome = classifier.outcome(call, own, model, points[key])
        for other_model, _ in usage.extras.passes:
            setups.note_model(other_model or "")
        own.stored += 1
        if own.oldest_ms is None or call.at_ms < own.oldest_ms:
            own.oldest_ms = call.at_ms
        rows.append((
            own.id, call.at_ms, int(call.purpose), int(outcome), usage.input_tokens, usage.cache_read_tokens,
            usage.cache_write_tokens, usage.output_tokens, call.latency_ms, *price,
            *setups.pack(call.served_model, call.tier, call.breakpoints, call.purpose is Purpose.LIVE),
            key, own.stored % 2**31, call.pause_s, call.draw, details_of(usage),
        ))  # fmt: skip

    bulk.insert(Event, _COLUMNS, rows)
    rollups.add(rows)
    save_series(
        series.values(),
        {own.id: setups.text for own, _, setups in known.values() if setups.text != own.setups},
    )
    timeline.save(team.pk, classifier.timelines)
