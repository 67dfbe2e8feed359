"""Lets one process of many work on a row, without holding a lock or a transaction while it works."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from templates_app.concurrency.background import DelayedWrite

RENEW_EVERY_S = 5.0

_held: dict[object, tuple[QuerySet[Any], str, timedelta]] = {}


def claim(row: QuerySet[Any], field: str, duration: timedelta, **changes: object) -> datetime | None:
    """Moves the time in `field` ahead, if it is empty or has come. Returns the new time, or None to a loser.

    Say that two workers find a notice whose `due_at` has come. Both claim it for 60 s. The first update sets
    `due_at` a minute ahead, so the second matches no row. If the winner dies, the notice is due again in a
    minute, and nobody has to clean up. `changes` are made in the same update.

    Filter `row` by the values that you read, to lose also if someone has changed them since.
    """
    now = timezone.now()
    unclaimed = row.filter(Q(**{field: None}) | Q(**{f"{field}__lte": now}))
    return now + duration if unclaimed.update(**changes, **{field: now + duration}) else None


@contextmanager
def renewed(row: QuerySet[Any], field: str, duration: timedelta) -> Iterator[None]:
    """Keeps a claim while the block runs, so that long work can have a short one, which a crash soon ends.

    Give the claim back by emptying `field`.
    """
    key = object()
    with _renewer.lock:
        _held[key] = row, field, duration
        _renewer.schedule()
    try:
        yield
    finally:
        with _renewer.lock:
            del _held[key]


def _renew() -> None:
    with _renewer.lock:
        if held := list(_held.values()):
            _renewer.schedule()
    for row, field, duration in held:
        row.exclude(**{field: None}).update(**{field: timezone.now() + duration})


_renewer = DelayedWrite("The claims of work under way", _renew, RENEW_EVERY_S)
