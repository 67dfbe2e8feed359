"""Arrival times in seconds: read from a file, or generated from a seed."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

HOUR = 3600
DAY = 24 * HOUR


def read(path: Path) -> list[float]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        if "seconds" not in (rows.fieldnames or []):
            raise SystemExit(f"{path} has no `seconds` column.")
        return sorted(float(row["seconds"]) for row in rows)


def _poisson(random: Random, start: float, end: float, mean_gap_s: float) -> Iterator[float]:
    while (start := start + random.expovariate(1 / mean_gap_s)) < end:
        yield start


def office_hours(random: Random) -> list[float]:
    """Four weeks of a call every 8 minutes from 9 to 18 on weekdays, and every 25 over lunch."""
    hours = ((9, 12, 480), (12, 13, 1500), (13, 18, 480))
    return [
        at
        for day in range(28)
        if day % 7 < 5
        for start, end, mean_gap_s in hours
        for at in _poisson(random, day * DAY + start * HOUR, day * DAY + end * HOUR, mean_gap_s)
    ]


def bursty(random: Random) -> list[float]:
    """Two weeks of short bursts, with log-normal pauses around 40 minutes."""
    arrivals, at = [], 0.0
    while at < 14 * DAY:
        for _ in range(1 + int(random.expovariate(1 / 6))):
            arrivals.append(at := at + random.expovariate(1 / 15))
        at += 2400 * random.lognormvariate(0, 1.2)
    return arrivals


def nightly_batch(random: Random) -> list[float]:
    """Two weeks of a ten-minute job that starts shortly after 02:00, with a call every 5 seconds."""
    starts = [day * DAY + 2 * HOUR + random.uniform(0, 300) for day in range(14)]
    return [at for start in starts for at in _poisson(random, start, start + 600, 5)]


GENERATED: dict[str, Callable[[Random], list[float]]] = {
    "office hours": office_hours,
    "bursty": bursty,
    "nightly batch": nightly_batch,
}
