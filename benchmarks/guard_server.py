"""The guard on the real server: how soon it ends a model swap at each rate of calls, and what a look costs.

The provider is the simulator, which answers at once.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from django.db.models import F

from benchmarks import events
from benchmarks.harness import Server, print_table, publish
from ondol import Client
from ondol.jsontext import Json
from ondol.simulator import Simulator
from ondol.split import DRAWS

RATES = (10, 100, 300)
SEED_EVENTS = 20_000
MOST_GROWTH = 2
SWAP = ("gemini:gemini-3.8-flash", "openai:gpt-5.6-terra")

Call = Callable[[], int]
"""Renders, calls the provider and reports. Returns the version."""


def start_canary(server: Server, name: str, models: tuple[str, str]) -> None:
    from tests.support.library import LONG, spec_of

    path = f"/api/v1/templates/{name}"
    publish(server, name, spec_of(model=models[0]))
    server.call("POST", f"{path}/versions", {"spec": spec_of(f"{LONG}Be brief.\n{{{{ post }}}}", models[1])})
    server.call("PUT", f"{path}/labels/production/canary", {"version": 2, "percent": 10, "warm": False})


def answer(simulator: Simulator, path: str, request: Json) -> Json:
    from tests.support.usage import without_markers

    return dict(simulator.handle(path, without_markers(request)).json)


def post() -> Json:
    return {"post": f"{random.random()} " + "a lost cat " * random.randint(20, 80)}


@contextmanager
def over_rest(server: Server, name: str, simulator: Simulator) -> Iterator[Call]:
    """It reports once a second, as the clients do."""
    waiting: list[Json] = []
    reported_at = time.monotonic()

    def call() -> int:
        nonlocal reported_at
        render = server.call("POST", f"/api/v1/templates/{name}/render", {"variables": post()})
        usage = answer(simulator, render["path"], render["request"])
        waiting.append({"render_id": render["render_id"], "usage": usage})
        if time.monotonic() > reported_at + 1:
            server.call("POST", "/api/v1/usage", {"events": waiting})
            waiting.clear()
            reported_at = time.monotonic()
        return int(render["version"])

    yield call


@contextmanager
def in_the_client(server: Server, name: str, simulator: Simulator) -> Iterator[Call]:
    client = Client(server.url, server.headers["Authorization"].split()[1])

    def call() -> int:
        prompt = client.render(name, post())
        client.record(prompt, answer(simulator, prompt.path, prompt.request))
        return prompt.version

    with client:
        yield call


def until_it_ends(call: Call, rate: int) -> tuple[int, float, float]:
    """The canary's calls, the seconds until its last, and the rate that was reached."""
    started, calls, own, last = time.monotonic(), 0, 0, (0, 0.0)
    while calls - last[0] < 120:  # A running canary is passed over so often once in 300,000 times.
        time.sleep(max(0, started + calls / rate - time.monotonic()))
        calls += 1
        if call() == 2:
            own, last = own + 1, (calls, time.monotonic() - started)
    return own, last[1], last[0] / last[1]


def delays(server: Server) -> None:
    rows = []
    for rate in RATES:
        for way, make in (("REST", over_rest), ("Python client", in_the_client)):
            name = f"swap-{len(rows)}"
            start_canary(server, name, SWAP)
            with make(server, name, Simulator(implicit_hit_rate=0.9)) as call:
                own, seconds, reached = until_it_ends(call, rate)
            rows.append([f"{reached:.0f}", way, own, f"{seconds:.1f}"])
    print_table(["The label's calls a second", "Rendered by", "The canary's calls", "Seconds"], rows)


def look_ms() -> float:
    from templates_app.guard.judgement import Health, judge
    from templates_app.library.models import Canary

    canary, times = Canary.objects.get(template__name="big"), []
    for _ in range(3):
        started = time.process_time()
        if (judgement := judge(canary)).health is not Health.HEALTHY:
            raise SystemExit(judgement.summary)
        times.append(time.process_time() - started)
    return min(times) * 1000


def cost_of_a_look(server: Server, most_events: int) -> float:
    """Returns how much dearer it is with all the events than with a tenth of them."""
    from templates_app.library.models import Canary
    from templates_app.usage.models import Event, Series

    start_canary(server, "big", (events.MODEL, events.MODEL))
    since = datetime.now(UTC) - events.WEEK
    Canary.objects.filter(template__name="big").update(share_changed_at=since - timedelta(minutes=1))
    render = "/api/v1/templates/big/render"
    ids = [
        server.call("POST", render, {"variables": post(), "draw": draw})["render_id"].partition("~")[0]
        for draw in (0, DRAWS - 1)
    ]
    seed = [
        events.event(
            {"render_id": f"{ids[draw >= DRAWS / 10]}~{draw}"}, since + events.WEEK * n / SEED_EVENTS
        )
        for n, draw in enumerate(random.choices(range(DRAWS), k=SEED_EVENTS))
    ]
    events.store(server, seed)
    times = {}
    for count in (most_events // 10, most_events):
        events.fill(server, count)
        Series.objects.update(stored=count)
        # Copies would share their original's draw. Each gets another on the same side.
        Event.objects.update(draw=F("draw") / 1000 * 1000 + F("at_ms") % 997)
        times[count] = look_ms()
    print_table(["Events", "CPU ms of a look"], [[f"{count:,}", f"{ms:.0f}"] for count, ms in times.items()])
    return times[most_events] / times[most_events // 10]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    options = parser.parse_args()
    with events.server_with_django("") as server:
        growth = cost_of_a_look(server, options.events)
        print(f"\nTen times the events cost {growth:.2f} times as much (target: {MOST_GROWTH}).\n")
        delays(server)
    return growth > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
