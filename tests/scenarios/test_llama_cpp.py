"""Against a real prefix cache. Optional: docs/benchmarks.md says how to run it."""

import os
import subprocess
import time
import uuid
from contextlib import suppress
from statistics import median
from urllib.parse import urlsplit

import httpx2
import pytest

from ondol.dialects import DIALECTS
from tests.support.library import prose
from tests.support.programs import eventually, free_port

URL, PROGRAM, MODEL = (os.environ.get(f"LLAMA_{name}") for name in ("URL", "SERVER", "MODEL"))
ROUNDS = int(os.environ.get("LLAMA_ROUNDS", "3"))
PATH = "/templates/local"
DIALECT = DIALECTS["compatible"]

pytestmark = pytest.mark.skipif(
    not (URL or (PROGRAM and MODEL)), reason="Set LLAMA_SERVER and LLAMA_MODEL, or LLAMA_URL."
)


@pytest.fixture
def llama_url(tmp_path):
    if URL:
        assert urlsplit(URL).hostname == "127.0.0.1", "LLAMA_URL must be on 127.0.0.1."
        yield URL.rstrip("/").removesuffix("/v1")
        return
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [PROGRAM, "-m", MODEL, "--host", "127.0.0.1", "--port", str(port), "-c", "8192", "-np", "1"]
    command += [
        "--threads",
        "1",
    ]  # On a busy machine, several threads mostly wait for each other.

    def is_ready():
        assert process.poll() is None, (tmp_path / "log").read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health", trust_env=False).is_success

    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(is_ready, 120)
            yield url
        finally:
            process.terminate()


def promote_a_new_prefix(admin, warm):
    system = {"role": "system", "content": f"{uuid.uuid4().hex}\n{prose(1500)}"}
    messages = [system, {"role": "user", "content": "{{ post }}"}]
    spec = {"model": "compatible:local", "messages": messages, "params": {"max_tokens": 8, "temperature": 0}}
    number = admin.post(f"{PATH}/versions", json={"spec": spec}).raise_for_status().json()["number"]
    moved = admin.put(f"{PATH}/labels/production", json={"version": number, "warm": warm})
    result = moved.raise_for_status().json()["warm"]
    if warm and result["state"] == "timed_out":  # On a slow CPU the label moves first.
        eventually(lambda: admin.get(f"/warming/warm-ups/{result['id']}").json()["state"] != "queued", 120)
    return number


def first_request(app):
    """Its usage, and the seconds from asking Ondol to the first text."""
    events, first_token_s, started = [], None, time.perf_counter()
    body = {"variables": {"post": "Lost cat near the park."}, "stream": True}
    with app.stream("POST", f"{PATH}/run", json=body, timeout=600) as answer:
        for event in DIALECT.events(answer.raise_for_status().iter_bytes()):
            events.append(event)
            if first_token_s is None and DIALECT.reply([event]).text:
                first_token_s = time.perf_counter() - started
    return DIALECT.usage(events), first_token_s


def test_the_first_request_after_a_promotion_reads_the_cache(llama_url, live_team, capsys):
    admin, app = live_team.admin.api, live_team.app.api
    connection = {"name": "llama", "dialect": "compatible", "base_url": f"{llama_url}/v1", "allow_run": True}
    admin.post("/connections", json=connection | {"api_key": ""}).raise_for_status()
    admin.post("/templates", json={"name": "local"}).raise_for_status()

    lines = {False: [], True: []}
    for warm in [False, True] * ROUNDS:
        number = promote_a_new_prefix(admin, warm)
        usage, seconds = first_request(app)
        share = usage.cache_read_tokens / usage.input_tokens
        assert share > 0.95 if warm else share < 0.05
        rows = admin.get(f"{PATH}/stats").json()["versions"]
        (row,) = [row for row in rows if row["version"] == number]
        assert (row["requests"], row["cache_read_tokens"]) == (1, usage.cache_read_tokens)
        lines[warm].append((seconds, usage))
    assert admin.post(f"{PATH}/versions/{number}/probe").raise_for_status().json()["caches"]

    with capsys.disabled():
        for warm, measured in lines.items():
            times, usage = sorted(seconds * 1000 for seconds, _ in measured), measured[-1][1]
            print(
                f"\n{'Warm' if warm else 'Cold'}: first token after {median(times):,.0f} ms "
                f"({times[0]:,.0f} to {times[-1]:,.0f}, {ROUNDS} rounds), "
                f"{usage.cache_read_tokens:,} of {usage.input_tokens:,} tokens read"
            )


def test_a_test_run_compares_a_fix_with_the_text_before_it(llama_url, server, capsys):
    admin, rules = server.new_team().admin.api, "Say whether the word names an animal or a food.\n" * 12
    connection = {"name": "llama", "dialect": "compatible", "base_url": f"{llama_url}/v1", "allow_run": True}
    admin.post("/connections", json=connection | {"api_key": ""}).raise_for_status()
    admin.post("/templates", json={"name": "local"}).raise_for_status()
    schema = {"type": "object", "properties": {"kind": {"enum": ["animal", "food"]}}, "required": ["kind"]}
    for text in ("Word: {{ word }}\n" + rules, rules + "Word: {{ word }}"):
        spec = {"model": "compatible:local", "messages": [{"role": "user", "content": text}]}
        spec |= {"params": {"max_tokens": 20, "temperature": 0}, "response_schema": schema}
        admin.post(f"{PATH}/versions", json={"spec": spec}).raise_for_status()
    admin.post(f"{PATH}/cases", json={"text": "word\ncat\nbread\nhorse\nrice"}).raise_for_status()

    checks = [{"type": "schema"}, {"type": "json_field", "field": "kind"}]
    started = admin.post(f"{PATH}/test-runs", json={"checks": checks}).raise_for_status().json()
    path = f"{PATH}/test-runs/{started['id']}"
    summary = eventually(lambda: (run := admin.get(path).json())["state"] != "running" and run, 900)[
        "summary"
    ]
    assert (summary["errors"], summary["agreeing"]["both"] + summary["agreeing"]["lost"]) == (0, 4)
    assert summary["new"]["token_hit_rate"] > 0.8 > summary["old"]["token_hit_rate"]
    assert admin.get(f"{PATH}/stats").json()["total"]["requests"] == 0
    with capsys.disabled():
        print(f"\n{summary['verdict']['figures']}. {summary['old']} {summary['new']}")
