"""Throughput of the authenticated render over HTTP, beside a bare DRF view that does the same work.

One worker on one core, wrk on another, 16 connections. The servers take turns and the median round counts.
"""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks import workload
from benchmarks.harness import (
    HERE,
    Load,
    Server,
    free_port,
    load,
    ondol_server,
    print_table,
    publish,
    publish_all,
    running,
)
from ondol_site.processes import web

TARGET = 0.75
ROTATION = 2000
OTHER_MODELS = (
    "openai:gpt-5.6-terra",
    "openai-chat:gpt-5.6-terra",
    "bedrock:anthropic.claude-sonnet-5-5",
    "gemini:gemini-3.8-flash",
    "compatible:local",
)
MLFLOW_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


@dataclass
class Case:
    name: str
    server: Server
    paths: list[str]
    body: object = None

    def run(self, seconds: int) -> Load:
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


def mlflow(stack: ExitStack, program: str) -> Case:
    """A prompt in MLflow is a tagged version of a registered model. MLflow only fetches it."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    server = stack.enter_context(running([program, "server", *options.split()], port, MLFLOW_OFFLINE))
    api, is_prompt = "/api/2.0/mlflow", {"key": "mlflow.prompt.is_prompt", "value": "true"}
    text = {"key": "mlflow.prompt.text", "value": workload.INSTRUCTION + workload.TAIL}
    server.call("POST", f"{api}/registered-models/create", {"name": "big", "tags": [is_prompt]})
    version = {"name": "big", "source": "dummy-source", "tags": [is_prompt, text]}
    server.call("POST", f"{api}/model-versions/create", version)
    server.call(
        "POST", f"{api}/registered-models/alias", {"name": "big", "alias": "production", "version": "1"}
    )
    path = f"{api}/registered-models/alias?name=big&alias=production"
    assert text in server.call("GET", path)["model_version"]["tags"]
    return Case("MLflow, fetch only", server, [path])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", action="store_true", help="add each dialect, 600 KB, a loop and a history"
    )
    parser.add_argument("--rotation", action="store_true", help=f"add {ROTATION:,} templates; takes minutes")
    parser.add_argument("--postgres", metavar="URL", help="add Ondol on this empty, throwaway database")
    parser.add_argument("--mlflow", metavar="PROGRAM", help="add MLflow, from its own virtual environment")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()

    with ExitStack() as stack:
        ondol = stack.enter_context(ondol_server())
        cases = [floor(stack), render("Ondol", ondol, "big", workload.spec())]
        if options.postgres:
            other = stack.enter_context(ondol_server(DATABASE_URL=options.postgres))
            cases.append(render("Ondol on PostgreSQL", other, "big", workload.spec()))
        if options.mlflow:
            cases.append(mlflow(stack, options.mlflow))
        if options.shapes:
            cases += shapes(ondol)
        if options.rotation:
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


if __name__ == "__main__":
    main()
