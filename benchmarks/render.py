"""Throughput of the authenticated render over HTTP, beside a bare DRF view that does the same work.

One worker on one core, wrk on another, 16 connections. The servers take turns and the median round counts.
"""

import argparse
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import count
from tempfile import TemporaryDirectory

from benchmarks import mlflow_peer, workload
from benchmarks.events import reporting
from benchmarks.harness import (
    HERE,
    Load,
    Server,
    every_second,
    load,
    ondol_server,
    print_table,
    publish,
    publish_all,
    running,
)
from ondol_site.processes import web
from tests.support.programs import free_port
from tests.support.services import postgres

FLOOR = "Bare DRF view (the floor)"
ON_SQLITE = "Ondol"
ON_POSTGRESQL = "Ondol on PostgreSQL"
MLFLOW = "MLflow, which only fetches"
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
    meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext
    tenfold_of: str | None = None

    def run(self, seconds: int) -> Load:
        with self.meanwhile():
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
    return Case(FLOOR, server, ["/render"], {"variables": workload.VARIABLES})


def render(
    title: str, server: Server, name: str, spec: object, variables: object = workload.VARIABLES
) -> Case:
    publish(server, name, spec)
    case = Case(title, server, [f"/api/v1/templates/{name}/render"], {"variables": variables})
    assert server.call("POST", case.paths[0], case.body)["cache"]["fingerprint"]
    return case


def with_usage(case: Case) -> Case:
    render_id = case.server.call("POST", case.paths[0], case.body)["render_id"]
    return replace(
        case, name="With 500 usage events a second", meanwhile=lambda: reporting(case.server, render_id)
    )


def dialects(server: Server) -> list[Case]:
    return [
        render(model, server, f"model-{n}", workload.spec(model=model))
        for n, model in enumerate(OTHER_MODELS)
    ]


def sizes(server: Server) -> list[Case]:
    def loop(size: int) -> Case:
        tail = "{% for post in posts %}<post id={{ post.id }}>{{ post.text }}</post>\n{% endfor %}"
        posts = [{"id": n, "text": workload.prose(80, n)} for n in range(size)]
        return render(
            f"A loop over {size:,} posts", server, f"loop-{size}", workload.spec(tail=tail), {"posts": posts}
        )

    def chat(size: int) -> Case:
        spec = workload.spec()
        spec["messages"].insert(1, {"placeholder": "history"})
        turns = [
            {"role": ("user", "assistant")[n % 2], "content": workload.prose(300, n)} for n in range(size)
        ]
        return render(
            f"{size:,} turns of history",
            server,
            f"chat-{size}",
            spec,
            {**workload.VARIABLES, "history": turns},
        )

    large = render("A 600 KB instruction", server, "large", workload.spec(workload.prose(600_000)))
    return [replace(large, tenfold_of=ON_SQLITE), *_and_tenfold(loop, 100), *_and_tenfold(chat, 200)]


def features(server: Server) -> list[Case]:
    def photo(kb: int) -> Case:
        spec = workload.spec(tail="{{ photo | image }}" + workload.TAIL)
        variables = workload.VARIABLES | {"photo": workload.photo(kb * 1000)}
        return render(f"A photo of {kb:,} KB", server, f"photo-{kb}", spec, variables)

    def tools(count: int) -> Case:
        spec = workload.with_tools(2 * count)
        case = render(f"{count} tools chosen by name, and a tool turn", server, f"tools-{count}", spec)
        chosen = [tool["name"] for tool in spec["tools"][:count]]
        return replace(case, body={"variables": workload.VARIABLES, "tools": chosen})

    def inherited(kb: int) -> Case:
        base = f"{{% block rules %}}{workload.prose(kb * 1000)}{{% endblock %}}"
        server.call("POST", "/api/v1/partials", {"name": f"base-{kb}", "content": base})
        child = f"{{% extends 'base-{kb}' %}}{{% block rules %}}{{{{ super() }}}}Be brief.{{% endblock %}}"
        spec = workload.spec(child, tail="{% from 'tags' import tagged %}{{ tagged(post) }}")
        return render(f"{kb} KB inherited, and an imported macro", server, f"inherited-{kb}", spec)

    macro = "{% macro tagged(text) %}<post>{{ text }}</post>{% endmacro %}"
    server.call("POST", "/api/v1/partials", {"name": "tags", "content": macro})
    return [*_and_tenfold(photo, 100), *_and_tenfold(tools, 10), *_and_tenfold(inherited, 60)]


def _and_tenfold(make: Callable[[int], Case], size: int) -> list[Case]:
    usual = make(size)
    return [usual, replace(make(10 * size), tenfold_of=usual.name)]


def rotation(server: Server) -> list[Case]:
    specs = {f"many.{n}": workload.spec(f"Desk {n}. {workload.INSTRUCTION}") for n in range(ROTATION)}
    publish_all(server, specs)
    paths = [f"/api/v1/templates/{name}/render" for name in specs]
    case = Case(f"{ROTATION:,} templates in rotation", server, paths, {"variables": workload.VARIABLES})
    for path in paths:
        server.call("POST", path, case.body)
    labels = (f"/api/v1/templates/many.0/labels/try-{n}" for n in count())

    def move() -> None:
        server.call("PUT", next(labels), {"version": 1, "warm": False})

    return [
        case,
        replace(case, name="The same, with a label move a second", meanwhile=lambda: every_second(move)),
    ]


def mlflow(stack: ExitStack) -> Case:
    server = stack.enter_context(mlflow_peer.mlflow_server(stack.enter_context(TemporaryDirectory())))
    mlflow_peer.register_prompt(server)
    return Case(MLFLOW, server, [mlflow_peer.FETCH])


def on_postgres(stack: ExitStack) -> Case:
    server = stack.enter_context(ondol_server(DATABASE_URL=stack.enter_context(postgres()).url))
    return render(ON_POSTGRESQL, server, "big", workload.spec())


def one_round(cases: list[Case], seconds: int) -> list[Load]:
    loads, last = [], None
    for case in cases:
        if case.server is not last:
            case.run(1)  # An idle server has let its threads go.
        loads.append(case.run(seconds))
        last = case.server
    return loads


def report(cases: list[Case], results: dict[str, Load]) -> None:
    rows = [
        (
            name,
            f"{each.per_second:,.0f}",
            f"{each.per_second / results[FLOOR].per_second:.0%}",
            f"{each.p50_ms:.1f}",
            f"{each.p99_ms:.1f}",
            f"{each.cpu_us:,.0f}",
        )
        for name, each in results.items()
    ]
    print_table(("", "Requests/s", "Of the floor", "p50 ms", "p99 ms", "CPU µs"), rows)
    print("\nThe target for Ondol is 95% of the floor.")
    for name in (ON_SQLITE, ON_POSTGRESQL):
        if (ours := results.get(name)) and (peer := results.get(MLFLOW)):
            print(
                f"{name}: {ours.per_second / peer.per_second:.1f} times MLflow's rate (target: 12),", end=" "
            )
            print(f"and {ours.p99_ms / peer.p99_ms:.2f} of its p99 (target: 0.10).")
    for case in cases:
        if case.tenfold_of:
            ratio = results[case.name].cpu_us / results[case.tenfold_of].cpu_us
            print(f"{case.name}: {ratio:.1f} times the CPU time of a tenth the size (linear: up to 10).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--skip", nargs="+", choices=["mlflow", "postgres", "shapes", "features", "rotation"], default=[]
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()

    with ExitStack() as stack:
        ondol = stack.enter_context(ondol_server())
        cases = [floor(stack), render(ON_SQLITE, ondol, "big", workload.spec())]
        if "shapes" not in options.skip:
            cases += [with_usage(cases[1]), *dialects(ondol), *sizes(ondol)]
        if "features" not in options.skip:
            cases += features(ondol)
        if "postgres" not in options.skip:
            cases.append(on_postgres(stack))
        if "rotation" not in options.skip:
            cases += rotation(stack.enter_context(ondol_server()))
        if "mlflow" not in options.skip:
            cases.append(mlflow(stack))
        rounds = [one_round(cases, options.seconds) for _ in range(options.rounds)]
    report(cases, {case.name: Load.median_of(runs) for case, *runs in zip(cases, *rounds, strict=True)})


if __name__ == "__main__":
    main()
