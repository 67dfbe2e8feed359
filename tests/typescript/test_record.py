import json
import subprocess

from ondol.dialects import DIALECTS
from templates_app.usage.models import Event
from tests.support.library import publish
from tests.support.runs import GEMINI, GPT, chat_spec, figures

RENDER = "globalThis.prompt = await ondol.render('topics', { post: 'Lost cat' }, { model });"
USAGE = {"input_tokens": 9, "cache_read_input_tokens": 1500, "output_tokens": 2}
FLUSH = "return [await ondol.flush(ms), ondol.lostEvents]"


def test_events_go_in_batches_wait_out_an_outage_and_count_once(node, topics, gateway, admin):
    def stored_but_unanswered(request):
        request.answer = lambda *_: None
        gateway.pass_on(request)
        gateway.mend()

    node(
        RENDER + "for (let n = 0; n < 600; n++) ondol.record(prompt.render_id, usage)",
        model=None,
        usage=USAGE,
    )
    gateway.answers(503)
    assert node(FLUSH, ms=100) == [False, 0]
    gateway.script = stored_but_unanswered
    assert node(FLUSH, ms=20_000) == [True, 0]

    assert figures(admin).items() >= {"requests": 600, "cache_read_tokens": 600 * 1500}.items()
    assert len(gateway.calls("usage")) < 8


def test_usage_left_in_the_cache_folder_is_sent_by_the_next_client(node, topics, gateway, admin, tmp_path):
    start = "ondol = connect({ cacheDir });" + RENDER
    node(start, cacheDir=str(tmp_path), model=None)
    gateway.answers(503)
    # The clock runs fast, so that `close` gives up at once.
    end = """
    for (let n = 0; n < 600; n++) ondol.record(prompt, usage);
    const now = Date.now;
    let ahead = 0;
    Date.now = () => now() + (ahead += 3000);
    await ondol.close();
    Date.now = now;
    return ondol.lostEvents;
    """
    assert node(end, usage=USAGE) == 0
    gateway.mend()
    assert node(start + FLUSH, cacheDir=str(tmp_path), model=None, ms=20_000) == [True, 0]
    assert (figures(admin)["requests"], list(tmp_path.glob("*/*.usage"))) == (600, [])


def test_what_cannot_be_recorded_is_counted_and_never_thrown(node, topics):
    node("ondol = connect({ maxQueuedEvents: 3 });" + RENDER, model=None)
    node(
        """
        const loop = { usage: {} };
        loop.message = loop.usage.self = loop;
        for (const answer of [null, "text", [], new ReadableStream(), loop, usage, usage, usage]) {
          ondol.record(prompt, answer);
        }
        ondol.record(undefined, usage);
        """,
        usage=USAGE,
    )
    assert node(FLUSH, ms=20_000) == [True, 7]
    assert Event.objects.count() == 2


def test_no_output_is_reported_but_billed_tool_calls_are(node, gateway, admin):
    publish(admin, "topics", chat_spec(GPT, 1500))
    output = [
        {"type": "web_search_call", "id": "SECRET", "action": {"type": "search", "query": "SECRET"}},
        {"type": "function_call", "name": "SECRET", "arguments": "SECRET"},
        {"type": "message", "content": [{"type": "output_text", "text": "SECRET"}]},
    ]
    candidate = {
        "content": {"parts": [{"text": "SECRET"}]},
        "groundingMetadata": {"webSearchQueries": ["SECRET", "SECRET 2"]},
    }
    answers = {
        GPT: {
            "id": "resp_a",
            "output": output,
            "usage": {"input_tokens": 9, "output_tokens": 2, "note": "SECRET"},
        },
        GEMINI: {"responseId": "a", "candidates": [candidate], "usageMetadata": {"promptTokenCount": 9}},
    }
    for model, answer in answers.items():
        node(RENDER + "ondol.record(prompt, answer)", model=model, answer=answer)
    assert node(FLUSH, ms=20_000) == [True, 0]

    events = [event for each in gateway.calls("usage") for event in json.loads(each.body)["events"]]
    assert "SECRET" not in str(events)
    for event, (model, answer) in zip(events, answers.items(), strict=True):
        dialect = DIALECTS[model.partition(":")[0]]
        assert dialect.usage(event["usage"]) == dialect.usage(answer)


def test_a_result_of_the_ai_sdk_counts_each_step_and_a_program_s_end_sends_it(
    project, environment, topics, simulator
):
    simulator.configure(tool_steps=2)
    program = """
    import { anthropic } from "@ai-sdk/anthropic";
    import { generateText, jsonSchema, stepCountIs, streamText } from "ai";
    import { Client } from "ondol";

    const ondol = new Client();
    const prompt = await ondol.render("topics", { post: "Lost cat" });
    const inputSchema = jsonSchema({ type: "object", properties: {} });
    const tools = { find: { inputSchema, execute: () => "Found" } };
    const { system, messages } = prompt;
    const call = { model: anthropic("claude-sonnet-5-5"), system, messages, tools, stopWhen: stepCountIs(5) };
    ondol.record(prompt, await generateText(call));
    await ondol.record(prompt, streamText(call)).text;
    """
    subprocess.run(
        ["node", "--input-type=module", "-e", program], cwd=project, env=environment, check=True, timeout=60
    )

    assert len(simulator.calls) == 6
    stored = Event.objects.values_list("input_tokens", "output_tokens")
    assert sorted(stored) == sorted((each.input_tokens, each.output_tokens) for each in simulator.calls)
