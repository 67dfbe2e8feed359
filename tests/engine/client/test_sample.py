"""`instrument(sample=...)`, which needs no server."""

import json
import stat

import httpx2
import pytest

from ondol import SettingsError, instrument
from ondol.audit.logs import Log
from ondol.simulator import API_KEY
from tests.support.simulator import anthropic_client, bedrock_client, gemini_client, openai_client

ASKED = [{"role": "user", "content": "Lost cat"}]
CHAT = {"model": "gpt-6.2-sol", "messages": ASKED}
CLAUDE = {"model": "claude-sonnet-5-5", "max_tokens": 50, "messages": ASKED}
CONVERSE = {
    "modelId": "us.anthropic.claude-sonnet-5-5",
    "messages": [{"role": "user", "content": [{"text": "Lost cat"}]}],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sample.jsonl"


def post(simulator, body=CHAT, route="/v1/chat/completions"):
    headers = {"Authorization": f"Bearer {API_KEY}"}
    return httpx2.post(f"{simulator.url}{route}?key={API_KEY}", json=body, headers=headers, trust_env=False)


def test_each_sdks_calls_make_a_log_that_the_audit_reads(simulator, path):
    openai, claude = openai_client(simulator), anthropic_client(simulator)
    bedrock, gemini = bedrock_client(simulator), gemini_client(simulator)
    with instrument(sample=path):
        openai.responses.create(model="gpt-6.2-sol", input="Lost cat")
        list(claude.messages.create(**CLAUDE, stream=True))
        list(bedrock.converse_stream(**CONVERSE)["stream"])
        gemini.models.generate_content(model="gemini-3.1-pro", contents="Lost cat")
        openai.chat.completions.create(**CHAT)
        list(openai.chat.completions.create(**CHAT, stream=True))
    openai.chat.completions.create(**CHAT)

    requests = list(Log([path]))
    dialects = ["openai", "anthropic", "bedrock", "gemini", "openai-chat", "openai-chat"]
    assert [each.model.partition(":")[0] for each in requests] == dialects
    assert all(each.at and each.messages[0].text == "Lost cat" for each in requests)
    assert all(each.answer()[1].output_tokens for each in requests[:-1])
    assert requests[-1].answer() is None  # That stream did not ask for its usage, and no call is changed.
    assert "Simulated answer" not in path.read_text()


def test_the_file_is_its_owners_alone_and_holds_no_credential(endpoint, path):
    path.touch(0o644)
    endpoint.answers(200, {"usage": {"input_tokens": 9}}, {"Content-Type": "application/json"})
    function = {
        "type": "function",
        "name": "a",
        "parameters": {"properties": {"api_key": {"type": "string"}}},
    }
    remote = {"type": "mcp", "authorization": API_KEY, "headers": {"a": API_KEY}, "server_url": API_KEY}
    body = {
        "model": "m",
        "input": "Hi",
        "tools": [function, remote],
        "api_key": API_KEY,
        "max_output_tokens": 9,
    }
    with instrument(sample=path):
        post(endpoint, body, "/v1/responses")
        post(endpoint, {"messages": ["Not for a model"]}, "/v1/messages")
    line = json.loads(path.read_text())
    assert API_KEY not in path.read_text()
    assert (line["request"]["tools"][0], line["request"]["max_output_tokens"]) == (function, 9)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_sample_is_unbroken_and_ends_at_its_size(simulator, path, caplog):
    with instrument(sample=path, sample_mb=0.002):
        assert post(simulator, CHAT | {"messages": 1}).is_error
        for text in ("a", "b", "c" * 2000, "d"):
            assert post(simulator, CHAT | {"messages": [{"role": "user", "content": text}]}).is_success
    assert [each.messages[0].text for each in Log([path])] == ["a", "b"]
    assert "is full" in caplog.text


def test_a_file_that_cannot_be_written_is_refused_at_once_and_later_breaks_no_call(simulator, path):
    with pytest.raises(SettingsError, match="cannot be written"):
        instrument(sample=path / "sample.jsonl")
    with instrument(sample=path):
        path.unlink()
        path.mkdir()
        assert post(simulator).is_success


def test_a_clients_sample_has_its_calls_as_they_were_marked(provider, ondol, simulator, path):
    with ondol.instrument(sample=path):
        system = ondol.render("topics", {"post": "Lost cat"}).system
        anthropic_client(simulator).messages.create(**CLAUDE, system=system)
        anthropic_client(simulator).messages.create(**CLAUDE)
    marked, other = Log([path])
    assert "cache_control" in marked.messages[0].native["content"][0]
    assert (bool(marked.answer()[1].cache_write_tokens), len(other.messages)) == (True, 1)
