"""Conversations through the client and the official SDKs, across a promotion and across releases."""

import asyncio
import json
import re
from pathlib import Path

import orjson
import pytest

from ondol import AsyncClient, RenderError, formats
from ondol.dialects import DIALECTS
from templates_app.concurrency import background
from templates_app.library import partials
from tests.support.conversations import BARE, CHAT, STEPS, automatic, spec_of
from tests.support.engine import MODELS
from tests.support.library import call, prose, publish
from tests.support.programs import eventually
from tests.support.runs import ready
from tests.support.simulator import anthropic_client, bedrock_client, gemini_client, openai_client

PAGE = (Path(__file__).parents[3] / "docs/conversations.md").read_text()
CLAUDE = MODELS["anthropic"]
RESULT = prose(200, "result")


def claude_step(simulator, kwargs):
    reply = anthropic_client(simulator).messages.create(**kwargs)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": each.id, "content": RESULT} for each in calls]
    return reply, calls and [
        {"role": "assistant", "content": reply.content},
        {"role": "user", "content": results},
    ]


def responses_step(simulator, kwargs):
    reply = openai_client(simulator).responses.create(**kwargs)
    calls = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": each.call_id, "output": RESULT} for each in calls]
    return reply, calls and [*reply.output, *results]


def chat_step(simulator, kwargs):
    reply = openai_client(simulator).chat.completions.create(**kwargs)
    calls = (message := reply.choices[0].message).tool_calls
    return reply, calls and [
        message,
        *({"role": "tool", "tool_call_id": c.id, "content": RESULT} for c in calls),
    ]


def converse_step(simulator, kwargs):
    reply = bedrock_client(simulator).converse(**kwargs)
    calls = [block["toolUse"] for block in reply["output"]["message"]["content"] if "toolUse" in block]
    results = [
        {"toolResult": {"toolUseId": each["toolUseId"], "content": [{"text": RESULT}]}} for each in calls
    ]
    return reply, calls and [reply["output"]["message"], {"role": "user", "content": results}]


def gemini_step(simulator, kwargs):
    from google.genai import types

    client = gemini_client(simulator)
    reply = client.models.generate_content(**kwargs)
    calls = reply.function_calls or []
    parts = [types.Part.from_function_response(name=each.name, response={"text": RESULT}) for each in calls]
    return reply, calls and [reply.candidates[0].content, types.Content(role="tool", parts=parts)]


SDKS = {
    "anthropic": claude_step,
    "openai": responses_step,
    "openai-chat": chat_step,
    "bedrock": converse_step,
    "gemini": gemini_step,
}


def loop(ondol, admin, simulator, dialect, continues):
    """Four tool steps, with a promotion after the second call."""
    simulator.configure(tool_steps=4, parallel_calls=2, thinking=True, implicit_hit_rate=1)
    publish(admin, "agent", spec_of(MODELS[dialect], [BARE, STEPS]))
    steps, prompts = [], []
    while True:
        previous = prompts[-1] if prompts and continues else None
        prompts.append(ondol.render("agent", {"q": "Find it.", "steps": steps}, continues=previous))
        reply, step = SDKS[dialect](simulator, prompts[-1].kwargs)
        ondol.record(prompts[-1], reply)
        if not step:
            return prompts
        steps += step
        if len(prompts) == 2:
            publish(admin, "agent", spec_of(MODELS[dialect], [BARE, STEPS], prose(5000, "order")))
            eventually(lambda: ondol.render("agent", {"q": "x", "steps": []}).version == 2)


@pytest.mark.parametrize("dialect", SDKS)
def test_each_sdks_tool_loop_reads_every_earlier_step_across_a_promotion(connect, admin, simulator, dialect):
    ondol = connect(refresh_s=0.02)
    prompts = loop(ondol, admin, simulator, dialect, continues=True)
    ours = simulator.calls

    assert [(each.version, each.warnings) for each in prompts] == [(1, [])] * 5
    assert not any("extra_headers" in each.kwargs for each in prompts)
    simulator.reset()
    for prompt in prompts:
        assert simulator.handle(prompt.path, automatic(dialect, prompt.request)).status == 200
    assert [each.read_tokens for each in ours] == [each.read_tokens for each in simulator.calls]
    assert ondol.flush()
    (row,) = [each for each in call(admin, "GET", "templates/agent/stats")["versions"] if each["requests"]]
    assert (row["version"], row["cache_read_tokens"]) == (1, sum(each.read_tokens for each in ours))
    assert row["wasted_usd"] == 0 or dialect == "gemini"


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock"])
def test_a_loop_that_does_not_continue_meets_no_error_after_a_promotion(connect, admin, simulator, dialect):
    prompts = loop(connect(refresh_s=0.02), admin, simulator, dialect, continues=False)
    assert [each.version for each in prompts] == [1, 1, 2, 2, 2]
    refused = simulator.handle(prompts[2].path, prompts[2].request)
    assert ("bound to a different conversation" in str(refused.json)) == (dialect == "anthropic")


def test_run_keeps_a_conversations_version_and_connection_or_drops_its_stale_thinking(
    ondol, admin, simulator
):
    simulator.configure(thinking=True)
    ready(admin, simulator)
    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE]))
    first = ondol.run("chat", {"chat": [], "q": "One"})
    chat = [*first["new_turns"], {"role": "assistant", "content": first["response"]["content"]}]
    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE], prose(5000, "order")))

    kept = ondol.run("chat", {"chat": chat, "q": "Two"}, continues=first["render_id"])
    moved = ondol.run("chat", {"chat": chat, "q": "Two"})

    assert (kept["version"], moved["version"]) == (1, 2)
    assert DIALECTS["anthropic"].usage(kept["response"]).cache_read_tokens > 4000
    assert moved["response"]["input_transformations"][0]["reason"] == "prefix_binding_mismatch"


def test_a_conversation_goes_on_through_an_outage_right_after_a_promotion(connect, admin, gateway, tmp_path):
    ondol, values = connect(refresh_s=0.02, cache_dir=tmp_path), {"chat": [], "q": "One"}
    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE]))
    first = ondol.render("chat", values)
    publish(admin, "chat", spec_of(MODELS["openai"], [CHAT, BARE]))
    eventually(lambda: ondol.render("chat", values).version == 2)
    gateway.answers(502, b"Bad Gateway")

    for client in (ondol, connect(cache_dir=tmp_path)):
        assert client.render("chat", values, continues=first.render_id).request == first.request
    for bad in ("not an id", 7):
        with pytest.raises(RenderError, match="`continues`"):
            ondol.render("chat", values, continues=bad)


@pytest.mark.parametrize("change", [{"format": formats.NEWEST + 1}, {"spec": {"a_new_field": 1}}])
def test_a_bundle_that_is_too_new_is_rendered_through_the_server(connect, admin, app, gateway, change):
    from anthropic.types import TextBlock

    def newer(request):
        if "bundle" not in request.path:
            return gateway.pass_on(request)
        return request.answer(200, orjson.dumps(bundle | change), {})

    async def render_async():
        async with AsyncClient(gateway.url, app.key) as client:
            return await client.render("chat", values)

    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE]))
    reply = {"role": "assistant", "content": [TextBlock(type="text", text="Two")]}
    values = {"chat": [{"role": "user", "content": "One"}, reply], "q": "Three"}
    local, bundle = connect().render("chat", values), call(admin, "GET", "templates/chat/bundle")
    gateway.script = newer

    remote = connect().render("chat", values, continues=local)

    assert (remote.kwargs, remote.new_turns) == (local.kwargs, local.new_turns)
    assert asyncio.run(render_async()).request == local.request
    assert len(gateway.calls("render")) == 2


def test_the_promote_page_speaks_of_running_conversations_and_of_clients_that_are_too_old(ondol, admin):
    def page(number):
        background.submit("Nothing", int).result()
        return admin.pages.get(f"/t/{admin.team.slug}/templates/chat/versions/{number}/promote/").text

    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE]))
    publish(admin, "chat", spec_of(CLAUDE, [CHAT, BARE], prose(5000, "order")), label=None)
    publish(admin, "chat", spec_of(CLAUDE, [BARE]), label=None)
    formats_needed = [call(admin, "GET", f"templates/chat/bundle?version={n}")["format"] for n in (1, 3)]
    assert formats_needed == [formats.CONVERSATIONS, formats.FIRST]
    ondol.render("chat", {"chat": [], "q": "x"})
    assert "stay on version 1" in page(2)
    assert "gets a 400" in page(2)
    assert "too old" not in page(2)

    call(admin, "GET", "templates/chat/bundle")  # As a client of the first format asks.

    assert "too old for this version" in page(2)
    assert "too old" not in page(3)


def test_a_client_of_the_first_format_gets_a_spec_that_it_can_read_or_a_promotion_warns(ondol, admin):
    plain = spec_of(CLAUDE, [BARE]) | {"tools": [{"name": "find"}]}
    idle = {"config": {"top_k": 3}, "provider_tools": [], "tools": [{"name": "find", "defer_loading": False}]}
    publish(admin, "chat", plain | idle)
    publish(
        admin, "chat", plain | {"tools": [{"name": "find", "extra": {"input_examples": [{}]}}]}, label=None
    )

    assert call(admin, "GET", "templates/chat/bundle")["spec"] == plain
    assert ondol.render("chat", {"q": "x"}).config == {"top_k": 3}
    background.submit("Nothing", int).result()
    assert "cannot read this version" in admin.pages.get("/t/acme/templates/chat/versions/2/promote/").text
    for number, warns in ((2, True), (1, False)):
        moved = call(admin, "PUT", "templates/chat/labels/production", {"version": number})
        assert any(each["code"] == "old_client" for each in moved["warnings"]) == warns


def test_the_examples_in_the_docs_run(provider, admin):
    provider.configure(thinking=True, tool_steps=3)
    partials.create_partial(admin.actor, "house-rules", prose(2000))
    for name, spec in re.findall(r"template `(\w+)`[^`]*```json\n(.*?)```", PAGE, re.DOTALL):
        publish(admin, name, json.loads(spec))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    names["ondol"].close()

    calls = [each for each in provider.calls if not each.warm]
    assert [each.read_tokens for each in calls] == [0, *(c.input_tokens for c in calls[:2]), 0] + [
        each.input_tokens for each in calls[3:6]
    ]
    assert [
        call(admin, "GET", f"templates/{name}/stats")["total"]["requests"] for name in ("chat", "agent")
    ] == [3, 4]
