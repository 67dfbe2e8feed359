"""Deletes raw events once they are too old. Roll-ups of a quarter of an hour and wider stay for good."""

import time
from functools import partial
from typing import Any

from django.db.models import QuerySet

from templates_app.usage.chores import work_until
from templates_app.usage.models import Event, Prefix, Rollup, Series
from templates_app.usage.times import DAY, HOUR, MINUTE, horizon_ms, now_ms

ROWS_AT_ONCE = 2_000
# After this long out of the cache, a prefix counts as new again.
PREFIX_KEPT_MS = 35 * DAY


def expire(seconds: float) -> None:
    """Works for about so long at most, and leaves the rest to the next run."""
    deadline = time.monotonic() + seconds
    # An hour's grace: a report that was in time as it arrived must still find its first copy.
    oldest_ms = horizon_ms() - HOUR
    series = Series.objects.values("pk")
    for stale in (
        Event.objects.filter(series__in=series, at_ms__lt=oldest_ms),
        Rollup.objects.filter(series__in=series, width_ms=MINUTE, start_ms__lt=oldest_ms),
        Prefix.objects.filter(until_ms__lt=now_ms() - PREFIX_KEPT_MS),
    ):
        work_until(deadline, partial(_delete_some, stale))


def _delete_some(stale: QuerySet[Any]) -> bool:
    ids = list(stale.values_list("pk", flat=True)[:ROWS_AT_ONCE])
    if ids:
        stale.model.objects.filter(pk__in=ids).delete()
    return len(ids) == ROWS_AT_ONCE
