"""How often the guard ends a healthy canary, and how soon a harmful one. All calls are simulated.

Each is played through the real renders, intake, planner and guard: see `tests/support/canary_replay.py`.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, cycle, islice, pairwise
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import django
from django.core.management import call_command
from django.db import transaction

from benchmarks import arrivals as traffic
from benchmarks.harness import print_table

MOST_WRONG_IN_A_THOUSAND = 1
MOST_CALLS_OF_A_MODEL_SWAP = 60
PERCENTS = (10, 5, 25, 10, 50, 10, 90)
HARMFUL_RUNS = 10

Arrivals = Callable[[Random], list[float]]


def every(mean_gap_s: float) -> Arrivals:
    return lambda random: list(accumulate(random.expovariate(1 / mean_gap_s) for _ in range(20_000)))


def fan_outs(random: Random) -> list[float]:
    """Up to 300 calls at once, every few minutes to hours."""
    starts = accumulate(600 * random.lognormvariate(0, 1) for _ in range(200))
    return sorted(start + random.uniform(0, 0.5) for start in starts for _ in range(random.randint(5, 300)))


def from_file(path: Path) -> Arrivals:
    """A stretch that starts anywhere in the first half. A short trace is repeated."""
    times = traffic.read(path)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return lambda random: list(
        accumulate(
            islice(cycle(gaps), start := random.randrange(len(gaps)), start + min(len(gaps) * 4, 20_000))
        )
    )


def healthy_kinds(files: list[Path]) -> dict[str, tuple[Any, Any]]:
    from tests.support.canary_replay import GEMINI, GPT, Change, Workload

    same, dense, sparse = Change(), every(0.5), every(120)
    kinds = {
        "Outages, 100 tenants": (Workload(dense, tenants=100, outages=True), same),
        "Dense": (Workload(dense), same),
        "Dense, 9% dearer": (Workload(every(0.05), spread=0.1), Change(prompt=1.09, output=1.09)),
        "Sparse": (Workload(sparse), same),
        "Very sparse": (Workload(lambda random: every(2400)(random)[:600]), same),
        "Very sparse, on another model": (
            Workload(lambda random: every(1200)(random)[:900]),
            Change(model=GPT, settings={"extra_cost_percent": 30}),
        ),
        "Heavy-tailed lengths": (Workload(dense, tail_tokens=2000, output_tokens=400, spread=1.5), same),
        "200 sticky users": (Workload(dense, users=200, tail_tokens=2000, output_tokens=400, spread=1), same),
        "20 sticky users": (
            Workload(every(5), users=20, tail_tokens=2000, output_tokens=400, spread=1),
            same,
        ),
        "2,000 tenants": (Workload(every(1), tenants=2000), same),
        "Chats": (Workload(every(10), GPT, turns=6), same),
        "Agent loops": (Workload(every(60), turns=25, pause_s=4, tail_tokens=1500, spread=0.8), same),
        "Best effort, 60% hits": (Workload(every(3), GEMINI, hit_chance=0.6), same),
        "Best effort, 8 machines, tenants": (Workload(every(6), GEMINI, machines=8, tenants=20), same),
        "Fan-outs, late reports": (Workload(fan_outs, latency_s=8, report_every_s=120), same),
        "Outages, old clients": (Workload(every(2), GPT, outages=True, old_clients=0.4), same),
        "Nightly batch": (Workload(traffic.nightly_batch, report_every_s=600), same),
    }
    return kinds | {path.stem: (Workload(from_file(path), spread=1), same) for path in files}


def mixed_kind(random: Random) -> tuple[Any, Any]:
    """Each trait of the traffic is drawn by itself, which gives kinds that nobody chose."""
    from tests.support.canary_replay import CLAUDE, GEMINI, GPT, Change, Workload

    shapes = [every(10 ** random.uniform(-1.5, 2.8)), fan_outs, *traffic.GENERATED.values()]
    workload = Workload(
        random.choice(shapes),
        random.choice([CLAUDE, GPT, GEMINI]),
        users=random.choice([0, 0, 8, 60, 1000]),
        tenants=random.choice([0, 0, 5, 100, 5000]),
        turns=random.choice([1, 1, 3, 12]),
        pause_s=random.choice([3, 40, 400]),
        tail_tokens=random.choice([50, 500, 8000]),
        output_tokens=random.choice([5, 100, 1500]),
        spread=random.uniform(0.1, 1.6),
        hit_chance=random.uniform(0.4, 1),
        machines=random.choice([1, 4, 16]),
        latency_s=random.choice([0.5, 3, 20]),
        report_every_s=random.choice([1, 30, 900]),
        outages=random.random() < 0.3,
        old_clients=random.choice([0, 0, 0.5]),
    )
    return workload, Change(prompt=random.uniform(0.9, 1.05))


def harmful_kinds() -> dict[str, tuple[Any, Any]]:
    from tests.support.canary_replay import GEMINI, GPT, Change, Workload

    plain, swap = Workload(every(0.5)), Change(model=GPT, dropped=1)
    posts = Workload(every(0.5), GEMINI, hit_chance=0.9)
    return {
        "Model swap that loses its breakpoint": (posts, swap),
        "The same, a call every 2 minutes": (replace(posts, arrivals=every(120)), swap),
        "The same, 200 sticky users": (replace(posts, users=200), swap),
        "Every marker dropped": (plain, Change(dropped=1)),
        "Every marker dropped, in chats": (Workload(every(10), turns=6), Change(dropped=1)),
        "One marker in four dropped": (plain, Change(dropped=0.25)),
        "Caching turned off": (plain, Change(ttl="off")),
        "A clock first, named `now`": (plain, Change(clock="now")),
        "A clock first, under another name": (plain, Change(clock="context")),
        "Answers twice as long": (replace(plain, output_tokens=500), Change(output=2)),
        "A dearer model": (replace(plain, model=GEMINI), Change(model=GPT, output=1)),
    }


def play(person: Any, kind: tuple[Any, Any], seed: int, percent: float, growth: float, calls: int) -> Any:
    from templates_app.concurrency import caches
    from tests.support.canary_replay import Replay

    with transaction.atomic():
        played = Replay(person, "topics", *kind, seed, growth).play(percent, calls)
        transaction.set_rollback(True)
    caches.reset()
    return played


def healthy_rows(person: Any, files: list[Path], count: int, seed: int) -> Iterator[tuple[str, Counter[str]]]:
    """A third of the canaries are of mixed kinds."""
    kinds = healthy_kinds(files)
    each = count * 2 // 3 // len(kinds)
    for name in [*kinds, "Mixed at random"]:
        results: Counter[str] = Counter()
        for _ in range(each if name in kinds else count - each * len(kinds)):
            seed += 1
            kind = kinds.get(name) or mixed_kind(Random(seed))
            played = play(person, kind, seed, PERCENTS[seed % len(PERCENTS)], 0.15, 2000)
            results.update({played.health or "ended": 1, "calls": played.calls, "canaries": 1})
            if played.health is None:
                print(f"Ended wrongly, with seed {seed}: {played.canary.reason}", file=sys.stderr)
        print(f"{name}: {results['ended']} of {results['canaries']} ended", file=sys.stderr)
        yield name, results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="CSV with a `seconds` column")
    parser.add_argument("--canaries", type=int, default=1000, help="how many healthy ones")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    # The tests' settings have a throwaway data folder, which must be the only database in reach.
    os.environ.pop("DATABASE_URL", None)
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from templates_app.concurrency import team_cache
    from templates_app.teams.models import Team
    from tests.support.cast import join

    team_cache.LEASE_SECONDS = 0  # Or each change of a label would wait for a second.
    call_command("migrate", verbosity=0)
    person = join(Team.objects.create(name="Bench", slug="bench"), "admin")

    rows, slowest_swap = [], 0
    for name, kind in harmful_kinds().items():
        runs = [play(person, kind, options.seed + n, 10, 0.02, 8000) for n in range(HARMFUL_RUNS)]
        ended = [run for run in runs if run.health is None]
        calls = [run.calls for run in runs]
        slowest_swap = slowest_swap or max(calls)
        causes = ", ".join(sorted({run.canary.cause for run in ended}))
        rows.append([name, f"{len(ended)} of {len(runs)}", f"{median(calls):.0f}", max(calls), causes])
    print_table(["Harm, behind a 10% canary", "Ended", "Its calls, median", "Most", "Cause given"], rows)

    results = dict(healthy_rows(person, options.files, options.canaries, options.seed))
    results["All"] = sum(results.values(), Counter())
    print()
    print_table(
        ["Traffic", "Healthy canaries", "Calls of each", "Ended wrongly", "Found healthy"],
        [
            [name, own["canaries"], own["calls"] // own["canaries"], own["ended"], own["healthy"]]
            for name, own in results.items()
            if own
        ],
    )
    too_many = results["All"]["ended"] * 1000 > MOST_WRONG_IN_A_THOUSAND * max(options.canaries, 1000)
    return too_many or slowest_swap > MOST_CALLS_OF_A_MODEL_SWAP


if __name__ == "__main__":
    sys.exit(main())
