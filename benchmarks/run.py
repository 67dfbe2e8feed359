"""Renders while slow runs are in flight, beside the same renders on the same server with none.

The provider is the simulator, which holds each call for longer than a round lasts.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks import workload
from benchmarks.harness import Load, Server, load, ondol_server, print_table, publish
from ondol.simulator import API_KEY, Simulator

RUNS = 50
ROUNDS = 3
SECONDS = 3
TARGET = 0.8
PATH = "/api/v1/templates/topics"
BODY = {"variables": workload.VARIABLES}


def renders_beside_runs(server: Server, simulator: Simulator) -> Load:
    simulator.settings.delay_s = SECONDS + 4
    with ThreadPoolExecutor(RUNS) as pool:
        runs = [pool.submit(server.call, "POST", f"{PATH}/run", BODY) for _ in range(RUNS)]
        time.sleep(2)
        measured = load(server, [f"{PATH}/render"], BODY, SECONDS)
        if any(run.done() for run in runs):
            raise SystemExit("A run ended before the round did.")
    simulator.settings.delay_s = 0
    if not all(run.result()["recorded"] for run in runs):
        raise SystemExit("A run was not recorded.")
    return measured


def time_of_a_run(server: Server, calls: int = 200) -> tuple[float, float]:
    """Milliseconds from end to end, and of the server's CPU, with a provider that answers at once."""
    times, cpu_before = [], server.cpu_seconds()
    for _ in range(calls):
        started = time.perf_counter()
        server.call("POST", f"{PATH}/run", BODY)
        times.append(time.perf_counter() - started)
    return median(times) * 1000, (server.cpu_seconds() - cpu_before) / calls * 1000


def main() -> int:
    with Simulator() as simulator, ondol_server(ONDOL_ALLOWED_PRIVATE_HOSTS="127.0.0.1") as server:
        where = {"name": "simulator", "dialect": "anthropic", "base_url": simulator.base_url("anthropic")}
        server.call("POST", "/api/v1/connections", where | {"api_key": API_KEY, "allow_run": True})
        publish(server, "topics", workload.spec())
        wall_ms, cpu_ms = time_of_a_run(server)
        rounds = [
            (load(server, [f"{PATH}/render"], BODY, SECONDS), renders_beside_runs(server, simulator))
            for _ in range(ROUNDS)
        ]
    alone, beside = (Load.median_of(loads) for loads in zip(*rounds, strict=True))
    rows = [
        (name, f"{each.per_second:,.0f}", f"{each.p50_ms:.1f}", f"{each.p99_ms:.1f}", f"{each.cpu_us:.0f}")
        for name, each in (("None", alone), (str(RUNS), beside))
    ]
    print_table(("Runs in flight", "Renders a second", "p50 ms", "p99 ms", "CPU µs a render"), rows)
    ratio = beside.per_second / alone.per_second
    print(f"\nRenders keep {ratio:.2f} of their throughput (target: {TARGET}).")
    print(f"A run takes {wall_ms:.1f} ms with the simulator's own time, and {cpu_ms:.1f} ms of Ondol's CPU.")
    return ratio < TARGET


if __name__ == "__main__":
    sys.exit(main())
