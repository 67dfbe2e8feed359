"""How fast usage is stored, and how statistics hold up as events pile up.

    python -m benchmarks.usage [--events 5000000]

Everything that is timed goes through HTTP, to one web worker with default settings. To get to millions of
events in minutes, a first 50,000 are reported and then copied inside the database. A throwaway PostgreSQL,
if one is installed, is measured at the smaller size; it does not wait for the disk, and may use another core.
"""

import argparse
import os
import random
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

import django
import httpx2
import orjson
import pytest

from benchmarks.harness import Server, every_second, ondol_server, print_table, publish
from tests.support.services import postgres

BATCH = 500
SEED_EVENTS = 50_000
VERSIONS = 5
WEEK = timedelta(days=7)
# The size of a batch, the number of events, and how far their times are spread.
INGESTS = {
    f"Events stored, in batches of {BATCH}": (BATCH, SEED_EVENTS, None),
    "In batches of 5,000": (5000, 20_000, None),
    "One by one": (1, 500, None),
    "Late, and spread over 80 days": (BATCH, 10_000, timedelta(days=80)),
}
QUERIES = {
    "Statistics of 7 days": "/api/v1/templates/big/stats",
    "The same by hour": "/api/v1/templates/big/stats?bucket=hour",
    "By day in Kathmandu": "/api/v1/templates/big/stats?bucket=day&tz=Asia/Kathmandu",
    "The team's templates": "/api/v1/stats",
    "Prometheus metrics": "/api/v1/metrics",
    "Page: hit rate": "/t/bench/templates/big/stats/",
    "Page: hit rate of all time": "/t/bench/templates/big/stats/?range=all",
    "Page: two versions": "/t/bench/templates/big/stats/compare/",
    "Page: overview": "/t/bench/overview/",
}


def render_ids(server: Server) -> list[str]:
    """One for each version, oldest first."""
    ids = []
    for number in range(1, VERSIONS + 1):
        content = f"Edition {number}. " + "Name the one main topic of the post. " * 500 + "{{ post }}"
        spec = {"model": "anthropic:claude-sonnet-5-5", "messages": [{"role": "user", "content": content}]}
        if number == 1:
            publish(server, "big", spec)
        else:
            server.call("POST", "/api/v1/templates/big/versions", {"spec": spec})
        render = server.call(
            "POST", "/api/v1/templates/big/render", {"variables": {"post": "x"}, "version": number}
        )
        ids.append(render["render_id"])
    return ids


def event(render_id: str, at: datetime) -> dict[str, Any]:
    written = 4800 if random.random() < 0.02 else 0
    usage = {
        "input_tokens": random.randint(100, 300),
        "cache_read_input_tokens": 4800 - written,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
        "output_tokens": random.randint(5, 50),
        "service_tier": "standard",
    }
    timing = {"at": at.isoformat(), "latency_ms": random.randint(300, 2000)}
    return {"render_id": render_id, "id": f"msg_{uuid.uuid4().hex}", "usage": usage, **timing}


def store(server: Server, events: Sequence[dict[str, Any]], size: int = BATCH) -> tuple[float, float]:
    """Events a second, and the server's CPU time for each in microseconds."""
    batches = [orjson.dumps({"events": events[at : at + size]}) for at in range(0, len(events), size)]
    started, cpu = time.perf_counter(), server.cpu_seconds()
    for batch in batches:
        receipt = server.call("POST", "/api/v1/usage", batch)
        if receipt["accepted"] != size:
            raise SystemExit(f"Events were not stored: {str(receipt)[:500]}")
    return len(events) / (time.perf_counter() - started), (server.cpu_seconds() - cpu) / len(events) * 1e6


def reporting(server: Server, render_id: str, per_second: int = 500) -> AbstractContextManager[None]:
    """Usage arrives in the background, a batch each second, until the block ends."""
    return every_second(
        lambda: store(server, [event(render_id, datetime.now(UTC)) for _ in range(per_second)])
    )


def copy_seed_until(count: int) -> None:
    from django.db import connection, transaction

    from templates_app.usage import rollups
    from templates_app.usage.ledger import newest_event_id
    from templates_app.usage.models import Event, Series

    sqlite = connection.vendor == "sqlite"
    key = "randomblob(16)" if sqlite else "uuid_send(gen_random_uuid())"
    moved = {"key": key, "at_ms": "at_ms - (id + %s) %% 59999"}
    columns = [field.attname for field in Event._meta.concrete_fields if not field.primary_key]
    copy = f"""INSERT INTO usage_event ({", ".join(columns)})
        SELECT {", ".join(moved.get(name, name) for name in columns)} FROM usage_event WHERE id <= %s"""
    series = list(Series.objects.values_list("pk", flat=True))
    with connection.cursor() as cursor:
        if sqlite:
            cursor.execute("PRAGMA cache_size = -500000")
        while (before := newest_event_id()) < count:
            with transaction.atomic():
                for start in range(before, min(count, before + 10 * SEED_EVENTS), SEED_EVENTS):
                    cursor.execute(copy, [start, min(SEED_EVENTS, count - start)])
                rollups.add_events(series, before, newest_event_id())
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)" if sqlite else "ANALYZE")


def sign_in(server: Server) -> None:
    from django.conf import settings
    from django.contrib.auth.models import User
    from django.test import Client

    from templates_app.teams.models import Membership, Role, Team

    user, browser = User.objects.create_user("viewer@example.com", "viewer@example.com"), Client()
    Membership.objects.create(team=Team.objects.get(), user=user, role=Role.VIEWER)
    browser.force_login(user)
    session = browser.cookies[settings.SESSION_COOKIE_NAME]
    server.headers["Cookie"] = f"{session.key}={session.value}; zone=Asia/Kathmandu"


def milliseconds(server: Server, path: str) -> float:
    with httpx2.Client(base_url=server.url, headers=server.headers, trust_env=False) as client:
        return median(client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(15)) * 1000


def measure(server: Server, render_id: str, count: int) -> list[str]:
    copy_seed_until(count)
    counted = server.call("GET", "/api/v1/templates/big/stats?since=2000-01-01T00:00:00Z")["total"][
        "requests"
    ]
    if counted < count * 0.99:
        raise SystemExit(f"The statistics count {counted:,} of {count:,} events.")
    timings = [f"{milliseconds(server, path):.1f} ms" for path in QUERIES.values()]
    speeds = []
    for size, events, span in INGESTS.values():
        now = datetime.now(UTC)
        times = [now - WEEK - span * random.random() if span else now for _ in range(events)]
        per_second, cpu_us = store(server, [event(render_id, at) for at in times], size)
        speeds.append(f"{per_second:,.0f}/s, {cpu_us:,.0f} µs")
    return [*speeds, *timings]


def columns_on(database_url: str, sizes: Sequence[int]) -> list[list[str]]:
    """Django takes one database for good, so call this in a new process."""
    random.seed(1)
    with (
        tempfile.TemporaryDirectory() as home,
        ondol_server(ONDOL_HOME=home, DATABASE_URL=database_url) as server,
    ):
        os.environ.update(
            ONDOL_HOME=home, DATABASE_URL=database_url, DJANGO_SETTINGS_MODULE="ondol_site.settings"
        )
        django.setup()
        sign_in(server)
        ids, since = render_ids(server), datetime.now(UTC) - WEEK
        shares = [number / SEED_EVENTS for number in range(SEED_EVENTS)]
        store(server, [event(ids[int(share * VERSIONS)], since + WEEK * share) for share in shares])
        return [measure(server, ids[-1], size) for size in sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    most = parser.parse_args().events
    titles = [f"SQLite, {most // 10:,} events", f"SQLite, {most:,}"]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        columns = pool.submit(columns_on, "", (most // 10, most)).result()
        with suppress(pytest.skip.Exception), postgres() as database:
            columns += pool.submit(columns_on, database.url, (most // 10,)).result()
            titles.append(f"PostgreSQL, {most // 10:,}")
    print_table(["", *titles], list(zip([*INGESTS, *QUERIES], *columns, strict=True)))
    print("Beside each rate is the CPU time that Ondol's processes took for an event.")


if __name__ == "__main__":
    main()
