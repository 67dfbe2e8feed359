"""The whole `Client.render` call on the 60 KB prompt, beside Langfuse and Banks, and its memory over time.

The libraries take turns on the same prompt and inputs, and the median round's CPU time counts.
"""

import argparse
import os
import subprocess
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks import peers, workload
from benchmarks.client_peers import Render, cpu_us
from benchmarks.harness import CORES, HERE, ondol_server, print_table, publish
from ondol import Client

PEERS = {"langfuse": "5.4.0", "banks": "2.5.1"}
TARGETS = {"langfuse": 2, "banks": 50}
INPUTS = 100_000
FLAT_MB = 2
SCHEMA = {"type": "object", "properties": {"topic": {"type": "string"}, "reason": {"type": "string"}}}
PHOTO = workload.photo(100_000)
TOOL = {"name": "find", "description": "Looks up a topic", "parameters": SCHEMA}
OWN_TOOLS = [TOOL | {"name": f"find_{number}"} for number in range(8)]


def timings(ours: dict[str, Render], python: Path, rounds: int) -> dict[str, float]:
    runs: dict[str, list[float]] = {name: [] for name in (*ours, *PEERS)}
    if CORES:  # The peers inherit the last core, and the server has the first.
        os.sched_setaffinity(0, CORES[-1:])
    with subprocess.Popen(
        [python, "-m", "benchmarks.client_peers"],
        cwd=HERE.parent,
        env=os.environ | peers.OFFLINE,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as others:
        assert others.stdin and others.stdout
        for _ in range(rounds):
            for name in PEERS:
                print(name, file=others.stdin, flush=True)
                runs[name].append(float(others.stdout.readline()))
            for name, render in ours.items():
                runs[name].append(cpu_us(render, 1000))
    return {name: median(times) for name, times in runs.items()}


def growth_mb(render: Render) -> float:
    before = psutil.Process().memory_info().rss
    for _ in range(INPUTS):
        render(workload.fresh_variables())
    return (psutil.Process().memory_info().rss - before) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    python = peers.installed("clients", *(f"{name}=={version}" for name, version in PEERS.items())) / "python"

    with ondol_server() as server:
        publish(server, "big", workload.spec())
        publish(server, "tools", workload.spec() | {"tools": [TOOL], "response_schema": SCHEMA})
        publish(server, "photo", workload.spec(tail="{{ photo | image }}" + workload.TAIL))
        with Client(server.url, server.headers["Authorization"].split()[1], cache_dir="") as ondol:
            render = partial(ondol.render, "big")
            served = server.call("POST", "/api/v1/templates/big/render", {"variables": workload.VARIABLES})
            assert render(workload.VARIABLES).request == served["request"]
            grown = growth_mb(render)  # First, while no freed memory is at hand to hide any growth.
            ours: dict[str, Render] = {
                "ondol": render,
                "ondol, with kwargs": lambda each: render(each).kwargs,
                "ondol, with a tool and a schema": partial(ondol.render, "tools"),
                "ondol, with eight tools of the caller's": partial(ondol.render, "big", tools=OWN_TOOLS),
                "ondol, with a photo of 100 KB": lambda each: ondol.render("photo", each | {"photo": PHOTO}),
            }
            times = timings(ours, python, options.rounds)

    rows = [(name, f"{us:,.1f}", f"{us / times['ondol']:.1f}") for name, us in times.items()]
    print_table(("", "CPU µs", "Times Ondol's"), rows)
    print()
    for name, target in TARGETS.items():
        ratio = times[name] / times["ondol"]
        print(f"Local render: {ratio:.1f} times as fast as {name}. {_verdict(target, ratio >= target)}")
    flat = _verdict(f"under {FLAT_MB} MB", grown < FLAT_MB)
    print(f"Memory over {INPUTS:,} inputs: {grown:+.1f} MB. {flat}")


def _verdict(target: object, is_met: bool) -> str:
    return f"The target of {target} is {'met' if is_met else 'missed'}."


if __name__ == "__main__":
    main()
