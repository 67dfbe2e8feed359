"""Throughput of the authenticated render over HTTP, beside a bare DRF view that does the same work.

One worker on one core, wrk on another, 16 connections. The servers take turns and the median round counts.
"""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from benchmarks import mlflow_peer, workload
from benchmarks.harness import (
    HERE,
    Load,
    Server,
    load,
    ondol_server,
    print_table,
    publish,
    publish_all,
    running,
)
from benchmarks.usage import reporting
from ondol_site.processes import web
from tests.support.programs import free_port
from tests.support.services import postgres

TARGET = 0.75
ROTATION = 2000
OTHER_MODELS = (
    "openai:gpt-5.6-terra",
    "openai-chat:gpt-5.6-terra",
    "bedrock:anthropic.claude-sonnet-5-5",
    "gemini:gemini-3.8-flash",
    "compatible:local",
)


@dataclass
class Case:
    name: str
    server: Server
    paths: list[str]
    body: object = None
    with_usage: bool = False

    def run(self, seconds: int) -> Load:
        with ExitStack() as stack:
            if self.with_usage:
                stack.enter_context(
                    reporting(self.server, self.server.call("POST", self.paths[0], self.body)["render_id"])
                )
            return load(self.server, self.paths, self.body, seconds)


def floor(stack: ExitStack) -> Case:
    port = free_port()
    options = f"--interface wsgi --http 1 --blocking-threads {web.THREADS} --backpressure {web.CONNECTIONS}"
    command = [
        sys.executable,
        "-m",
        "granian",
        *options.split(),
        f"--port={port}",
        "benchmarks.floor:application",
    ]
    server = stack.enter_context(running(command, port, {"PYTHONPATH": str(HERE.parent)}))
    return Case("Bare DRF view (the floor)", server, ["/render"], {"variables": workload.VARIABLES})


def render(
    title: str, server: Server, name: str, spec: object, variables: object = workload.VARIABLES
) -> Case:
    publish(server, name, spec)
    case = Case(title, server, [f"/api/v1/templates/{name}/render"], {"variables": variables})
    assert server.call("POST", case.paths[0], case.body)["cache"]["fingerprint"]
    return case


def shapes(server: Server) -> list[Case]:
    loop = "{% for post in posts %}<post id={{ post.id }}>{{ post.text }}</post>\n{% endfor %}"
    posts = [{"id": n, "text": workload.prose(80, n)} for n in range(100)]
    chat = workload.spec()
    chat["messages"].insert(1, {"placeholder": "history"})
    turns = [{"role": ("user", "assistant")[n % 2], "content": workload.prose(300, n)} for n in range(200)]
    return [
        *(
            render(model, server, f"model-{n}", workload.spec(model=model))
            for n, model in enumerate(OTHER_MODELS)
        ),
        render("600 KB instruction", server, "large", workload.spec(workload.prose(600_000))),
        render("Loop over 100 posts", server, "loop", workload.spec(tail=loop), {"posts": posts}),
        render("200 turns of history", server, "chat", chat, {**workload.VARIABLES, "history": turns}),
    ]


def rotation(server: Server) -> Case:
    specs = {f"many.{n}": workload.spec(f"Desk {n}. {workload.INSTRUCTION}") for n in range(ROTATION)}
    publish_all(server, specs)
    paths = [f"/api/v1/templates/{name}/render" for name in specs]
    body = {"variables": workload.VARIABLES}
    for path in paths:
        server.call("POST", path, body)
    return Case(f"{ROTATION:,} templates in rotation", server, paths, body)


def mlflow(stack: ExitStack) -> Case:
    server = stack.enter_context(mlflow_peer.mlflow_server(stack.enter_context(TemporaryDirectory())))
    mlflow_peer.register_prompt(server)
    return Case("MLflow, fetch only", server, [mlflow_peer.FETCH])


def on_postgres(stack: ExitStack) -> Case:
    server = stack.enter_context(ondol_server(DATABASE_URL=stack.enter_context(postgres()).url))
    return render("Ondol on PostgreSQL", server, "big", workload.spec())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", nargs="+", choices=["mlflow", "postgres", "shapes", "rotation"], default=[])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()

    with ExitStack() as stack:
        ondol = stack.enter_context(ondol_server())
        cases = [floor(stack), render("Ondol", ondol, "big", workload.spec())]
        if "mlflow" not in options.skip:
            cases.append(mlflow(stack))
        if "postgres" not in options.skip:
            cases.append(on_postgres(stack))
        if "shapes" not in options.skip:
            cases += [
                replace(cases[1], name="With 500 usage events a second", with_usage=True),
                *shapes(ondol),
            ]
        if "rotation" not in options.skip:
            cases.append(rotation(stack.enter_context(ondol_server())))
        for case in cases:
            case.run(1)
        rounds = [[case.run(options.seconds) for case in cases] for _ in range(options.rounds)]
        memory = [case.server.resident_mb() for case in cases]

    results = [Load.median_of(runs) for runs in zip(*rounds, strict=True)]
    base, ours = results[:2]
    rows = [
        (
            case.name,
            f"{result.per_second:,.0f}",
            f"{result.per_second / base.per_second:.0%}",
            f"{result.p50_ms:.1f}",
            f"{result.p99_ms:.1f}",
            f"{result.cpu_us:,.0f}",
            f"{resident:,.0f}",
        )
        for case, result, resident in zip(cases, results, memory, strict=True)
    ]
    print_table(("", "Requests/s", "Of the floor", "p50 ms", "p99 ms", "CPU µs", "Resident MB"), rows)
    ratio = ours.per_second / base.per_second
    verdict = "met" if ratio >= TARGET else "missed"
    print(f"\nRender: {ratio:.0%} of the floor. The target of {TARGET:.0%} is {verdict}.")
    if "mlflow" not in options.skip:
        peer = results[2]
        print(f"{ours.per_second / peer.per_second:.1f} times MLflow's rate (target: 12),", end=" ")
        print(f"and {ours.p99_ms / peer.p99_ms:.2f} of its p99 (target: 0.10).")


if __name__ == "__main__":
    main()
