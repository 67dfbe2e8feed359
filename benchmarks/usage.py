"""How fast usage is stored, and how statistics hold up as events pile up.

    python -m benchmarks.usage [--events 5000000]

Everything that is timed goes through HTTP, to one web worker on SQLite with default settings. To get to
millions of events in minutes, a first 50,000 are reported and then copied inside the database.
"""

import argparse
import os
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

import django
import httpx2
import orjson

from benchmarks.harness import Server, ondol_server, print_table, publish

BATCH = 500
SEED_EVENTS = 50_000
VERSIONS = 5
WEEK = timedelta(days=7)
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


def store(server: Server, events: Sequence[dict[str, Any]]) -> tuple[float, float]:
    """Events a second, and the server's CPU time for each in microseconds."""
    batches = [orjson.dumps({"events": events[at : at + BATCH]}) for at in range(0, len(events), BATCH)]
    started, cpu = time.perf_counter(), server.cpu_seconds()
    for batch in batches:
        receipt = server.call("POST", "/api/v1/usage", batch)
        if receipt["accepted"] != BATCH:
            raise SystemExit(f"Events were not stored: {str(receipt)[:500]}")
    return len(events) / (time.perf_counter() - started), (server.cpu_seconds() - cpu) / len(events) * 1e6


@contextmanager
def reporting(server: Server, render_id: str, per_second: int = 500) -> Iterator[None]:
    """Usage arrives in the background, a batch each second, until the block ends."""
    stopped = threading.Event()

    def report() -> None:
        due = time.monotonic()
        while not stopped.wait(due - time.monotonic()):
            store(server, [event(render_id, datetime.now(UTC)) for _ in range(per_second)])
            due += 1

    with ThreadPoolExecutor(1) as pool:
        reporter = pool.submit(report)
        try:
            yield
        finally:
            stopped.set()
        reporter.result()


def copy_seed_until(count: int) -> None:
    from django.db import connection, transaction

    from templates_app.usage import rollups
    from templates_app.usage.ledger import newest_event_id
    from templates_app.usage.models import Event, Series

    moved = {"id": "NULL", "key": "randomblob(16)", "at_ms": "at_ms - abs(random() %% 60000)"}
    columns = [field.attname for field in Event._meta.concrete_fields]
    copy = f"""INSERT INTO usage_event ({", ".join(columns)})
        SELECT {", ".join(moved.get(name, name) for name in columns)} FROM usage_event WHERE id <= %s"""
    series = list(Series.objects.values_list("pk", flat=True))
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -500000")
        while (before := newest_event_id()) < count:
            with transaction.atomic():
                for start in range(before, min(count, before + 10 * SEED_EVENTS), SEED_EVENTS):
                    cursor.execute(copy, [min(SEED_EVENTS, count - start)])
                rollups.add_events(series, before, newest_event_id())
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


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
    counted = server.call("GET", "/api/v1/templates/big/stats")["total"]["requests"]
    if counted < count * 0.99:
        raise SystemExit(f"The statistics count {counted:,} of {count:,} events.")
    timings = [f"{milliseconds(server, path):.1f} ms" for path in QUERIES.values()]
    per_second, cpu_us = store(server, [event(render_id, datetime.now(UTC)) for _ in range(SEED_EVENTS)])
    return [f"{per_second:,.0f}/s", f"{cpu_us:.0f} µs", *timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    most = parser.parse_args().events
    random.seed(1)
    with tempfile.TemporaryDirectory() as home, ondol_server(ONDOL_HOME=home) as server:
        os.environ.update(ONDOL_HOME=home, DATABASE_URL="", DJANGO_SETTINGS_MODULE="ondol_site.settings")
        django.setup()
        sign_in(server)
        ids, since = render_ids(server), datetime.now(UTC) - WEEK
        shares = [number / SEED_EVENTS for number in range(SEED_EVENTS)]
        store(server, [event(ids[int(share * VERSIONS)], since + WEEK * share) for share in shares])
        sizes = (most // 10, most)
        columns = [measure(server, ids[-1], size) for size in sizes]
    names = [f"Events stored, in batches of {BATCH}", "Server CPU for each event", *QUERIES]
    print_table(["", *(f"With {size:,} events" for size in sizes)], list(zip(names, *columns, strict=True)))


if __name__ == "__main__":
    main()
