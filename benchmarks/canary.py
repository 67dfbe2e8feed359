"""A label with a 10% canary beside one without: the render over REST, and in each client.

The two take turns in short rounds, and the median of the rounds' ratios of CPU time counts.
"""

import argparse
import json
import os
import subprocess
from collections.abc import Callable
from itertools import count
from statistics import median
from typing import NamedTuple

import orjson

from benchmarks import workload
from benchmarks.client_peers import cpu_us
from benchmarks.harness import HERE, Server, load, ondol_server, print_table, publish
from ondol import Client

TARGET = 1.05
LABELS = ("production", "tried")
"""They serve versions 1 and 2, and the second has a canary of version 3."""
USERS = [f"user-{number}" for number in range(100)]
HISTORY = [{"role": ("user", "assistant")[n % 2], "content": workload.prose(300, n)} for n in range(20)]

Timer = Callable[[str], float]
"""CPU microseconds of a render under this label."""


class Row(NamedTuple):
    name: str
    rounds: list[list[float]]
    """Each has a time for each of `LABELS`."""

    @property
    def ratio(self) -> float:
        return median(tried / plain for plain, tried in self.rounds)


def in_turns(name: str, timer: Timer, rounds: int) -> Row:
    """Each label goes first in every other round."""
    orders = (LABELS[::-1] if number % 2 else LABELS for number in range(rounds))
    times = [{label: timer(label) for label in order} for order in orders]
    return Row(name, [[each[label] for label in LABELS] for each in times])


def publish_both(server: Server, name: str, with_history: bool = False) -> None:
    # Of different lengths, as edits are. V8 hashes a long string by its length alone.
    specs = [workload.spec(f"Edition {'I' * number}. {workload.INSTRUCTION}") for number in (1, 2, 3)]
    for spec in specs if with_history else ():
        spec["messages"].insert(1, {"placeholder": "history"})
    publish(server, name, specs[0])
    path = f"/api/v1/templates/{name}"
    for spec in specs[1:]:
        server.call("POST", f"{path}/versions", {"spec": spec})
    server.call("PUT", f"{path}/labels/tried", {"version": 2, "warm": False})
    server.call("PUT", f"{path}/labels/tried/canary", {"version": 3, "percent": 10, "warm": False})


def over_rest(server: Server, rounds: int) -> Row:
    def timer(label: str) -> float:
        calls = ({"variables": workload.VARIABLES, "label": label, "sticky_key": user} for user in USERS)
        return load(server, ["/api/v1/templates/big/render"], b"\n".join(map(orjson.dumps, calls)), 1).cpu_us

    return in_turns("REST, with a sticky key", timer, rounds)


def in_python(ondol: Client, rounds: int) -> list[Row]:
    sides = {
        ondol.render("big", workload.VARIABLES, label="tried", sticky_key=user).version for user in USERS
    }
    assert sides == {2, 3}
    serials = count()

    def plain(label: str) -> float:
        return cpu_us(lambda each: ondol.render("big", each, label=label), 300)

    def sticky(label: str) -> float:
        return cpu_us(
            lambda each: ondol.render("big", each, label=label, sticky_key=USERS[next(serials) % 100]), 300
        )

    def chat(label: str) -> float:
        return cpu_us(lambda each: ondol.render("chat", each | {"history": HISTORY}, label=label), 100)

    timers = {"Python client": plain, "with a sticky key": sticky, "a chat, by its first question": chat}
    return [in_turns(name, timer, rounds) for name, timer in timers.items()]


def in_typescript(server: Server, key: str, rounds: int) -> list[Row]:
    subprocess.run(["npm", "run", "--silent", "prepack"], cwd=HERE.parent / "typescript", check=True)
    given = {"labels": LABELS, "users": USERS, "rounds": rounds, **workload.VARIABLES}
    printed = subprocess.check_output(
        ["node", HERE / "canary.js"],
        input=json.dumps(given).encode(),
        env=os.environ | {"ONDOL_URL": server.url, "ONDOL_API_KEY": key},
    )
    return [Row(name, times) for name, times in json.loads(printed).items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="over REST. The clients get ten times as many")
    rounds = parser.parse_args().rounds
    with ondol_server() as server:
        publish_both(server, "big")
        publish_both(server, "chat", with_history=True)
        key = server.headers["Authorization"].split()[1]
        with Client(server.url, key, cache_dir="") as ondol:
            rows = [over_rest(server, rounds), *in_python(ondol, 10 * rounds)]
        rows += in_typescript(server, key, 10 * rounds)
    print_table(
        ("", "CPU µs without", "With a canary", "Ratio", f"Target of {TARGET}"),
        [
            (
                row.name,
                *(f"{median(times):,.2f}" for times in zip(*row.rounds, strict=True)),
                f"{row.ratio:.3f}",
                "met" if row.ratio <= TARGET else "missed",
            )
            for row in rows
        ],
    )


if __name__ == "__main__":
    main()
