import base64
import json
import threading

import pytest

from ondol.simulator import API_KEY
from templates_app.alerts import watch
from templates_app.alerts.models import Alert
from templates_app.serving.render import render
from templates_app.usage.models import Event
from tests.support.conversations import reply_and_results
from tests.support.endpoint import Endpoint, running
from tests.support.engine import RARELY, SESSION, system, user
from tests.support.framework import aws_frame, built
from tests.support.library import prose, publish
from tests.support.runs import CLAUDE, LAST_CHUNK, MODELS, chat_spec, chunk, figures, streams

POST = {"post": "Lost cat"}
ANSWER = {"type": "message", "id": "msg_1", "content": [], "usage": {"input_tokens": 9, "output_tokens": 2}}
KEY = {"Authorization": f"Bearer {API_KEY}", "x-api-key": API_KEY, "x-goog-api-key": API_KEY}
HEADERS = KEY | {"anthropic-version": "2023-06-01", "Content-Type": "application/json"}
SEND = """
const response = await ondol.fetch(url, { method: "POST", headers, body });
return [response.status, response.url, await response.text()];
"""


@pytest.fixture
def provider():
    """One that answers as the test tells it to."""
    with running(Endpoint()) as server:
        server.answers(200, ANSWER)
        yield server


@pytest.fixture
def body(node, topics):
    """A framework's request to Claude, which holds the text of a render."""
    return for_claude(node("return (await ondol.render('topics', variables)).system", variables=POST))


def for_claude(text, asked="Hi"):
    body = {"model": "claude-sonnet-5-5", "max_tokens": 50, "system": text, "messages": [user(asked)]}
    return json.dumps(body, ensure_ascii=False, indent=1)


def send(node, url, body, **headers):
    return node(SEND, url=url, body=body, headers=HEADERS | headers)


def stored(node):
    assert node("return [await ondol.flush(), ondol.lostEvents]") == [True, 0]
    return sorted(Event.objects.values_list("input_tokens", "output_tokens"))


def test_every_dialect_s_usage_is_read_plain_and_streamed(node, simulator, gateway, admin):
    publish(admin, "topics", chat_spec(tokens=1500))
    for model in MODELS:
        prompt = node("return ondol.render('topics', variables, { model })", variables=POST, model=model)
        dialect, request = model.partition(":")[0], prompt["request"]
        url = simulator.base_url(dialect).removesuffix("/v1") + prompt["path"]
        streamed = url.replace(":generateContent", ":streamGenerateContent?alt=sse").replace(
            "/converse", "/converse-stream"
        )
        if streamed == url:
            asks = {"stream_options": {"include_usage": True}} if "chat" in url else {}
            request = request | {"stream": True} | asks
        assert send(node, url, json.dumps(prompt["request"]))[0] == 200
        assert send(node, streamed, json.dumps(request))[0] == 200

    assert stored(node) == sorted((each.input_tokens, each.output_tokens) for each in simulator.calls)
    assert figures(admin)["cache_read_tokens"] == sum(each.read_tokens for each in simulator.calls)
    assert not any(b"simulated" in each.body.lower() for each in gateway.calls("usage"))


def test_other_requests_pass_untouched(node, body, provider, gateway):
    other = for_claude("Be brief.")
    send(node, f"{provider.url}/v1/messages", other)
    assert gateway.calls("/render") == []
    for _ in range(2):
        send(node, f"{provider.url}/v1/messages/count_tokens", body)

    assert [each.body.decode() for each in provider.requests] == [other, body, body]
    assert len(gateway.calls("/render")) == 1
    assert stored(node) == node("return warnings") == []


def test_a_call_is_marked_for_its_own_tenant_and_version(node, provider, admin, app):
    spec = chat_spec() | {
        "messages": [system(prose(1500) + 'For "서울": {{ tenant }}')],
        "variables": {"tenant": RARELY},
    }
    publish(admin, "topics", spec)
    texts = [
        node("return (await ondol.render('topics', { tenant })).system", tenant=name)
        for name in ("Acme", "Acme Corp", "Globex Incorporated")
    ]
    publish(admin, "topics", chat_spec(tokens=100))
    request = "await (await ondol.fetch(new Request(url, { method: 'POST', headers, body }))).text()"
    for text in texts[:2]:
        body = for_claude(text, "Is Globex Incorporated open?")
        node(
            request,
            url=f"{provider.url}/v1/messages",
            headers=HEADERS | {"Content-Length": str(len(body.encode()))},
            body=body,
        )

    for sent, tenant in zip(provider.requests, ["Acme", "Acme Corp"], strict=True):
        assert (
            json.loads(sent.body)["system"]
            == render(app.actor, "topics", {"tenant": tenant}, version=1)["request"]["system"]
        )
        assert sent.headers["x-api-key"] == API_KEY


@pytest.mark.parametrize("fault", ["away", "slow", "stranger", "signed", "refused"])
def test_after_a_fault_the_original_goes_out_and_its_usage_arrives(node, topics, provider, gateway, fault):
    node("if (isSlow) ondol = connect({ markTimeoutMs: 200 })", isSlow=fault == "slow")
    body = for_claude(node("return (await ondol.render('topics', variables)).system", variables=POST))
    headers, released = {}, threading.Event()
    match fault:
        case "away":
            gateway.answers(503)
        case "slow":
            gateway.script = lambda request: released.wait(20)
        case "stranger":
            gateway.answers(200, {"welcome": "to the guest network"})
        case "signed":
            headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=simulated"}
        case "refused":
            provider.script = lambda request: request.answer(
                400 if b"cache_control" in request.body else 200, ANSWER
            )

    url = f"{provider.url}/v1/messages"
    assert send(node, url, body, **headers) == [200, url, json.dumps(ANSWER)]
    assert provider.requests[-1].body.decode() == body
    assert "without its cache markers" in node("return warnings")[0]
    if fault in ("away", "slow", "refused"):
        send(node, f"{provider.url}/v1/messages", body)
        assert len(gateway.calls("/render")) == 1
    gateway.mend()
    released.set()
    assert stored(node) == [(9, 2)]


def test_calls_that_went_unmarked_in_an_outage_are_no_dropped_markers(node, gateway, simulator, admin):
    publish(admin, "topics", chat_spec())
    body = for_claude(node("return (await ondol.render('topics', variables)).system", variables=POST))
    for number in range(50):
        if number == 44:
            gateway.answers(503)
        send(node, f"{simulator.url}/v1/messages", body)
    gateway.mend()
    stored(node)
    watch.check()
    causes = {miss["cause"]: miss["requests"] for miss in figures(admin)["misses"]}
    assert (causes["unmarked"], "marker_dropped" in causes, Alert.objects.exists()) == (6, False, False)


@pytest.mark.parametrize("role", [system, user])
def test_conversations_with_thinking_go_on_through_an_outage(node, simulator, gateway, admin, role):
    messages = [role(prose(1500) + "You answer for {{ tenant }}.")]
    publish(admin, "topics", chat_spec() | {"messages": messages, "variables": {"tenant": RARELY}})
    prompt = node("return ondol.render('topics', { tenant: 'Acme' })")
    simulator.configure(tool_steps=15, thinking=True)
    cut, whole, other = (
        built(CLAUDE, prompt["system"] or "Be brief.", [*prompt["messages"], f"Order {n}?"], ["find"])[1]
        for n in range(3)
    )

    def step(body):
        before = len(simulator.calls)
        answer = json.loads(send(node, f"{simulator.url}/v1/messages", json.dumps(body))[2])
        reply, results = reply_and_results("anthropic", answer, lambda: "Found.")
        body["messages"] += reply + results
        return [each.status for each in simulator.calls[before:]]

    # Only the system text can be cut as before. Otherwise the thinking is lost at each end of the outage.
    at_a_change = [200] if role is system else [400, 200]
    assert [step(cut), step(other)] == [[200], [200]]
    gateway.answers(503)
    assert [step(cut), step(cut), step(whole)] == [at_a_change, [200], [200]]
    gateway.mend()
    node("await ondol.render('topics', { tenant: 'Acme' }, { version: 1, model })", model=CLAUDE)
    assert [step(whole), step(whole), step(other)] == [[400, 200], [200], [200]]
    assert simulator.calls[-1].read_tokens
    assert step(cut) == at_a_change and simulator.calls[-1].read_tokens
    served = [each for each in simulator.calls if each.status == 200]
    assert stored(node) == sorted((each.input_tokens, each.output_tokens) for each in served)


@pytest.mark.parametrize("asks", [True, False])
def test_a_stream_passes_as_it_arrives_with_its_usage_only_if_that_was_asked_for(node, body, provider, asks):
    first_was_read = threading.Event()
    streams(provider, chunk("Hel"), lambda: first_was_read.wait(20), chunk("lo"), LAST_CHUNK)
    chat = {
        "model": "gpt-6.2-sol",
        "messages": [system(json.loads(body)["system"]), user("Hi")],
        "stream": True,
    }
    start = """
    const response = await ondol.fetch(url, { method: "POST", body });
    globalThis.reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    return (await reader.read()).value;
    """
    chat["stream_options"] = {"include_usage": asks}
    first = node(start, url=f"{provider.url}/v1/chat/completions", body=json.dumps(chat))
    assert "Hel" in first and "lo" not in first
    first_was_read.set()
    rest = node(
        "let rest = '', read; while (!(read = await reader.read()).done) rest += read.value; return rest"
    )
    assert '"lo"' in rest and ("prompt_tokens" in rest) == asks
    assert json.loads(provider.requests[0].body)["stream_options"] == {"include_usage": True}
    assert stored(node) == [(6000, 77)]


def test_a_stream_that_fails_or_is_cut_before_its_cache_count_is_no_miss(node, body, provider):
    streams(provider, {"type": "message_start", "message": ANSWER}, {"type": "error", "error": {}})
    send(node, f"{provider.url}/v1/messages", body)
    assert stored(node) == []

    streams(provider, {"candidates": [{}], "usageMetadata": {"promptTokenCount": 1500}})
    path, asked = built("gemini:gemini-3.8-flash", json.loads(body)["system"], ["Hi"])
    send(node, provider.url + path.replace(":g", ":streamG"), json.dumps(asked))
    assert node("return [await ondol.flush(), ondol.lostEvents]") == [True, 1]
    assert not Event.objects.exists()


def test_a_stream_counts_though_the_caller_stops_at_its_last_event(node, body, provider):
    streams(provider, {"type": "message_start", "message": ANSWER}, {"type": "message_stop"})
    read = """
    const reader = (await ondol.fetch(url, { method: "POST", body })).body.getReader();
    for (let text = ""; !/message_stop.*\\n/.test(text); ) text += Buffer.from((await reader.read()).value);
    """
    node(read, url=f"{provider.url}/v1/messages", body=body)
    assert stored(node) == [(9, 2)]


def test_claude_s_stream_through_invoke_model_counts_in_its_region(node, body, provider, gateway):
    said = [{"type": "message_start", "message": ANSWER}, {"type": "message_stop"}]
    frames = [aws_frame({"bytes": base64.b64encode(json.dumps(each).encode()).decode()}) for each in said]
    provider.answers(200, b"".join(frames), {"Content-Type": "application/vnd.amazon.eventstream"})
    send(node, f"{provider.url}/model/us.anthropic.claude-sonnet-5-5/invoke-with-response-stream", body)
    assert stored(node) == [(9, 2)]
    assert json.loads(gateway.calls("usage")[0].body)["events"][0]["region"] == "us"


def test_a_call_counts_once_when_it_is_recorded_too(node, body, provider):
    send(node, f"{provider.url}/v1/messages", body)
    record = "ondol.record(await ondol.render('topics', variables), answer)"
    for answer in (ANSWER, ANSWER["usage"], ANSWER | {"id": "msg_2"}):
        node(record, variables=POST, answer=answer)
    by_id = "ondol.record((await ondol.render('topics', variables)).render_id, answer)"
    node(by_id, variables=POST, answer=ANSWER["usage"])
    assert stored(node) == [(9, 2), (9, 2)]


def test_many_sessions_do_not_push_out_a_prompt_from_start_up(node, body, provider, gateway, admin):
    messages = [system(prose(100, "thread") + "{{ doc }}")]
    publish(admin, "sessions", chat_spec() | {"messages": messages, "variables": {"doc": SESSION}})
    node("await ondol.render('sessions', { doc: 'First' })")
    gateway.answers(503)
    node("for (let n = 0; n < 5000; n++) await ondol.render('sessions', { doc: `Number ${n}` })")
    gateway.mend()
    assert node("return ondol.flush()")

    send(node, f"{provider.url}/v1/messages", body)
    assert b"cache_control" in provider.requests[0].body
