import copy
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest

from ondol.simulator import Clock, Simulator, count_tokens
from tests.engine.simulator.bodies import EVERY_DIALECT, MESSAGES, RESPONSES, chat, claude, gpt, tokens_of
from tests.support.simulator import anthropic_client, openai_client

every_dialect = pytest.mark.parametrize("path", EVERY_DIALECT)


def with_key(key):
    return {"headers": {"Authorization": f"Bearer {key}", "anthropic-version": "2026-10-21"}}


@every_dialect
def test_an_entry_is_readable_only_once_the_first_response_starts(sim, path):
    sim.settings.first_token_s = 2
    reads = []
    for _ in range(3):
        reads.append(tokens_of(sim, path, EVERY_DIALECT[path])[0] > 0)
        sim.clock.advance(1)
    assert reads == [False, False, True]


def test_life_counts_from_the_start_of_the_request(sim):
    sim.settings.first_token_s = 100
    tokens_of(sim, MESSAGES, claude())
    sim.clock.advance(300)
    assert tokens_of(sim, MESSAGES, claude())[0] == 0


def test_parallel_cold_calls_all_pay_the_write(sim):
    sim.settings.delay_s = 1
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sim.handle, [MESSAGES] * 4, [claude()] * 4))
    sim.settings.delay_s = 0
    sim.handle(MESSAGES, claude())
    assert [call.write_tokens for call in sim.calls] == [2000, 2000, 2000, 2000, 0]


@every_dialect
def test_keys_share_a_cache_only_within_an_account(sim, path):
    sim.settings.accounts["theirs"] = "another"
    reads = [
        tokens_of(sim, path, EVERY_DIALECT[path], **with_key(key))[0] for key in ("one", "two", "theirs")
    ]
    assert reads[0] == reads[2] == 0 < reads[1]


def test_missing_and_revoked_keys_are_refused(sim):
    sim.settings.revoked_keys.append("old")
    assert sim.handle(RESPONSES, gpt(), headers={}).status == 401
    assert sim.handle(MESSAGES, claude(), **with_key("old")).status == 401


def mangled(value, chance):
    """The value with one of its parts replaced by something of the wrong kind."""
    if isinstance(value, dict | list) and value and chance.random() < 0.8:
        value = copy.copy(value)
        at = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[at] = mangled(value[at], chance)
        return value
    return chance.choice([None, True, -1, 10**30, 1.5, "", "\0\ud800", [], [None], {}, {"type": []}])


@every_dialect
def test_a_mangled_body_is_answered_or_refused_but_never_breaks_the_simulator(sim, path):
    chance = random.Random(0)
    responses = [sim.handle(path, mangled(EVERY_DIALECT[path], chance)) for _ in range(400)]
    assert {response.status for response in responses} == {200, 400}
    assert all(json.dumps(response.json) for response in responses)


def test_the_log_keeps_the_latest_calls_and_ids_never_repeat():
    sims = [Simulator(log_size=2), Simulator()]
    ids = [sim.handle(MESSAGES, claude()).json["id"] for sim in sims for _ in range(3)]
    assert [call.id for call in sims[0].calls] == ids[1:3]
    assert len(set(ids)) == 6


def test_a_large_body_is_counted_but_not_logged(simulator):
    anthropic_client(simulator).messages.create(**claude(tokens=100_000))
    assert (simulator.calls[0].write_tokens, simulator.calls[0].body) == (100_000, None)


def test_tokens_are_four_bytes():
    assert [count_tokens(text) for text in ("", "four", "five!", "온돌")] == [0, 1, 2, 2]


def test_a_running_clock_is_real_time_plus_an_offset():
    clock = Clock()
    clock.advance(1000)
    assert clock.now() == pytest.approx(time.time() + 1000, abs=5)
    clock.freeze()
    assert clock.now() == clock.now() > time.time() + 900


def test_faults_strike_as_often_as_asked_and_cache_nothing(simulator):
    client = anthropic_client(simulator)
    simulator.fail("rate_limit", retry_after_s=7)
    simulator.fail("spend_cap")
    simulator.fail("server_error", status=529)
    simulator.fail("hang")
    simulator.fail("spend_cap", dialect="openai", times=None)
    with pytest.raises(anthropic.RateLimitError) as limited:
        client.messages.create(**claude())
    assert limited.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.RateLimitError, match="enforced_spend_limit_reached") as capped:
        client.messages.create(**claude())
    assert "retry-after" not in capped.value.response.headers
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        client.messages.create(**claude())
    with pytest.raises(anthropic.APITimeoutError):
        client.messages.create(**claude(), timeout=0.3)
    assert client.messages.create(**claude()).usage.cache_creation_input_tokens == 2000
    for _ in range(2):
        with pytest.raises(openai.RateLimitError) as capped:
            openai_client(simulator).responses.create(**gpt())
        assert capped.value.code == "insufficient_quota"


def test_a_broken_stream_is_billed_but_loses_its_usage(simulator):
    simulator.fail("broken_stream")
    body = chat(stream=True, stream_options={"include_usage": True})
    chunks = []
    with pytest.raises((httpx2.RemoteProtocolError, openai.APIConnectionError)):
        chunks.extend(openai_client(simulator).chat.completions.create(**body))
    assert chunks
    assert not any(chunk.usage for chunk in chunks)
    assert simulator.calls[0].write_tokens == 2003


def test_a_stopped_simulator_drops_kept_alive_connections(simulator):
    client = openai_client(simulator)
    client.models.list()
    simulator.stop()
    with pytest.raises(openai.APIConnectionError):
        client.models.list()


def test_a_simulator_in_another_process_is_steered_over_http():
    command = [sys.executable, "-m", "ondol.simulator", "--frozen"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[3].rstrip(".")
            with httpx2.Client(base_url=url, trust_env=False, **with_key("any")) as http:
                for seconds in (0, 299, 300):
                    http.post("/_simulator/clock", json={"advance_s": seconds}).raise_for_status()
                    http.post(MESSAGES, json=claude()).raise_for_status()
                assert [call["read_tokens"] for call in http.get("/_simulator/calls").json()["calls"]] == [
                    0,
                    2000,
                    0,
                ]
                http.post("/_simulator/faults", json={"kind": "server_error", "status": 503})
                assert http.post(MESSAGES, json=claude()).status_code == 503
                assert http.post(MESSAGES, content=b"{not json").status_code == 400
                assert http.post("/v1/nothing", json={}).status_code == 404
                for name, change in (
                    ("clock", {"now": "noon"}),
                    ("faults", {"kind": "?"}),
                    ("settings", {"delay_s": -1}),
                ):
                    assert http.post(f"/_simulator/{name}", json=change).status_code == 400
                assert (
                    http.post("/_simulator/settings", json={"first_token_s": 2}).json()["first_token_s"] == 2
                )
                assert http.post("/_simulator/reset").json() == {"calls": []}
        finally:
            process.terminate()


def test_the_simulator_imports_nothing_else_from_the_engine():
    script = "import sys, ondol.simulator.server; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[1] for name in modules if name.startswith("ondol.")} == {"simulator"}


def test_the_example_in_the_docs_runs(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "simulator.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert len(names["sim"].calls) == 3
