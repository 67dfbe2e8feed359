"""Each format of log, in the shape that its tool writes."""

import gzip
import io
import json

import pytest

from ondol.audit.logged import DOCUMENT, IMAGE
from ondol.audit.logs import Log
from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.dialects import DIALECTS
from ondol.rendering import Renderer
from ondol.spec import Spec

MODELS = {
    "openai": "openai:gpt-6.2-sol",
    "openai-chat": "openai-chat:gpt-6.2-sol",
    "anthropic": "anthropic:claude-sonnet-5-5",
    "bedrock": "bedrock:us.anthropic.claude-sonnet-5-5",
    "gemini": "gemini:gemini-3.1-pro",
    "compatible": "compatible:deepseek-chat",
}
AT, TIME = 1_796_119_200, "2026-12-01T10:00:00Z"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"name": "lookup", "description": "Finds an order.", "parameters": SCHEMA}
CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"id": "7"}'}}
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is it?"}]
STEP = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Sent"},
]
SAID = [("system", "Be brief."), ("user", "Where is it?")]
CHAT = {"model": "gpt-6.2-sol", "messages": ASKED}
CLAUDE = {"system": "Be brief.", "messages": ASKED[1:], "max_tokens": 50}
CONVERSE = {
    "system": [{"text": "Be brief."}],
    "messages": [{"role": "user", "content": [{"text": "Where is it?"}]}],
}
GEMINI = {
    "system_instruction": {"parts": [{"text": "Be brief."}]},
    "contents": [{"parts": [{"text": "Where is it?"}]}],
}
USAGE = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}}
ANSWER = {"choices": [], "usage": USAGE}
PNG = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="
PDF = "data:application/pdf;base64,JVBERi0xLjQK"


def log_of(*records, **options):
    return Log([io.BytesIO("\n".join(map(json.dumps, records)).encode())], **options)


def only(*records, **options):
    log = log_of(*records, **options)
    requests = list(log)
    assert (len(requests), log.unread) == (1, [])
    return requests[0]


def reason(*records):
    log = log_of(*records)
    assert list(log) == []
    [unread] = log.unread
    return unread.reason


def said(request):
    return [(message.role, message.text) for message in request.messages]


def tokens(request):
    usage = request.answer()[1]
    return usage.input_tokens, usage.cache_read_tokens, usage.output_tokens


def rendered(spec, **variables):
    compiled = compile_spec(Spec.parse(spec))
    return Renderer(compiled, Catalog().model(spec["model"])).render(variables).request


@pytest.mark.parametrize("dialect", MODELS)
def test_a_body_gives_back_the_spec_that_made_it(dialect):
    fields = {"model": MODELS[dialect], "tools": [TOOL], "params": {"max_tokens": 50, "tool_choice": "auto"}}
    if dialect == "openai":
        fields["params"]["extra"] = {"store": False}
    content = "See {{ a | image }}" + ("" if dialect == "compatible" else " and {{ b | document }}")
    body = rendered(fields | {"messages": [ASKED[0], {"role": "user", "content": content}]}, a=PNG, b=PDF)
    request = only(body, model=MODELS[dialect])
    assert said(request) == [
        SAID[0],
        ("user", f"See {IMAGE} and {DOCUMENT}"[: 5 if "b |" not in content else 99]),
    ]
    assert request.messages[1].files == (PNG, PDF)[: content.count("|")]
    assert request.spec_fields([]) == fields


@pytest.mark.parametrize("dialect", ["bedrock", "gemini"])
def test_nested_settings_make_the_same_request_again(dialect):
    params = {"max_tokens": 50, "stop": ["END"], "effort": "low"}
    spec = {"model": MODELS[dialect], "messages": ASKED, "params": params, "response_schema": SCHEMA}
    body, notes = rendered(spec), []
    assert rendered(only(body, model=MODELS[dialect]).spec_fields(notes) | {"messages": ASKED}) == body
    assert not any("left out" in note for note in notes)


def test_geminis_own_schemas_and_tools_are_kept():
    function = TOOL | {"parameters": json.loads(json.dumps(SCHEMA).replace("string", "STRING"))}
    tools = [{"function_declarations": [function]}, {"googleSearch": {}}]
    fields = only(
        {"model": "models/gemini-3.1-pro", "contents": "Hi", "config": {"tools": tools}}
    ).spec_fields([])
    assert fields == {"model": MODELS["gemini"], "tools": [TOOL], "provider_tools": tools[1:]}
    assert only(GEMINI | {"tools": tools[0]}).spec_fields([])["tools"] == [TOOL]


@pytest.mark.parametrize(
    "record",
    [
        {"request": CHAT, "response": ANSWER, "time": TIME},
        {"request_body": json.dumps(CHAT), "response_body": json.dumps(ANSWER), "timestamp": AT * 1000},
        {
            "request": {"url": "/v1/chat/completions?a=b", "body": CHAT},
            "response": {"body": ANSWER},
            "ts": AT,
        },
        {"body": CHAT, "response": ANSWER | {"created": AT}},
        {
            "kwargs": CHAT,
            "response": f"data: {json.dumps(ANSWER)}\n\ndata: [DONE]\n\n",
            "created_at": str(AT),
        },
        CHAT | {"response": "On its way.", "usage": USAGE, "@timestamp": "2026-12-01 11:00:00+01:00"},
        {"level": "info", "time": TIME, "message": json.dumps({"request": CHAT, "response": ANSWER})},
    ],
)
def test_the_response_and_the_time_are_found_under_their_usual_names(record):
    request = only(record)
    assert (request.model, said(request), request.settings) == (MODELS["openai-chat"], SAID, {})
    assert (request.at, tokens(request), request.is_batch) == (AT, (100, 60, 5), False)


def test_a_date_with_no_time_of_day_is_no_time():
    assert only({"date": "2026-12-01", "request": CHAT}).at is None


@pytest.mark.parametrize(
    ("record", "model"),
    [
        (GEMINI, "gemini:unknown"),
        ({"url": "/v1beta/models/gemini-3.1-pro:generateContent", "body": GEMINI}, MODELS["gemini"]),
        ({"request": GEMINI, "response": {"modelVersion": "gemini-3.1-pro"}}, MODELS["gemini"]),
        ({"path": "/model/us.anthropic.claude-sonnet-5-5/invoke", "body": CLAUDE}, MODELS["bedrock"]),
        (CHAT | {"model": "our-deployment", "response": {"model": "gpt-6.2-sol"}}, MODELS["openai-chat"]),
        (CHAT | {"model": "claude-sonnet-5-5"}, MODELS["anthropic"]),
        (CHAT | {"model": "claude-sonnet-5-5", "url": "/chat/completions"}, "compatible:claude-sonnet-5-5"),
        (CHAT | {"model": "not a name"}, "openai-chat:unknown"),
    ],
)
def test_the_model_is_taken_from_wherever_the_log_names_it(record, model):
    assert only(record).model == model


def test_the_given_model_is_only_for_requests_that_name_none_and_fit_it():
    log = log_of(CHAT, CLAUDE, GEMINI, model=MODELS["anthropic"])
    assert [each.model for each in log] == [MODELS["openai-chat"], MODELS["anthropic"], "gemini:unknown"]


def test_calls_that_cost_nothing_or_give_no_answer_are_set_aside():
    assert "failed" in reason(
        {"request": CHAT, "status": 429}, {"body": CHAT, "response": {"error": {"a": 1}}}
    )
    embedding = {"model": "text-embedding-3-small", "input": "Hi"}
    assert "not a call" in reason(embedding, {"url": "/v1/messages/count_tokens", "body": CLAUDE})


@pytest.mark.parametrize(
    ("line", "dialect"),
    [
        ({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": CHAT}, "openai-chat"),
        ({"requests": [{"custom_id": "a", "params": CLAUDE}]}, "anthropic"),
        ({"key": "a", "request": GEMINI}, "gemini"),
        ({"recordId": "a", "modelInput": CLAUDE | {"anthropic_version": "bedrock-2023-05-31"}}, "bedrock"),
    ],
)
def test_a_batchs_input(line, dialect):
    request = only(line, model=MODELS[dialect])
    assert (request.model, said(request), request.is_batch, request.at) == (MODELS[dialect], SAID, True, None)


def litellm(model="gpt-6.2-sol", provider="openai", **more):
    fields = {"call_type": "acompletion", "status": "success", "startTime": AT, "response": ANSWER}
    return fields | {"model": model, "custom_llm_provider": provider, "messages": ASKED} | more


@pytest.mark.parametrize(
    ("model", "provider", "dialect"),
    [
        ("gpt-6.2-sol", "azure", "openai-chat"),
        ("claude-sonnet-5-5", "anthropic", "anthropic"),
        ("converse/us.anthropic.claude-sonnet-5-5", "bedrock", "bedrock"),
        ("gemini-3.1-pro", "vertex_ai", "gemini"),
        ("deepseek-chat", "deepseek", "compatible"),
    ],
)
def test_litellms_messages_go_back_into_their_models_dialect(model, provider, dialect):
    photo = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG}}]}
    tools = {"tools": [{"type": "function", "function": TOOL}]}
    request = only(litellm(model, provider, messages=[*ASKED, *STEP, photo], model_parameters=tools))
    assert (request.model, request.at, tokens(request)) == (MODELS[dialect], AT, (100, 60, 5))
    assert [each.role for each in request.messages] == ["system", "user", "tool", "tool", "user"]
    assert request.messages[-1].files == (PNG,)
    spec = request.spec_fields([]) | {"messages": [{"placeholder": "history"}]}
    sent = json.dumps(rendered(spec, history=[each.native for each in request.messages[1:]]))
    assert (sent.count('"lookup"') >= 2, sent.count("Sent"), spec["tools"]) == (True, 1, [TOOL])


def test_a_marker_survives_the_way_to_bedrock():
    system = ASKED[0] | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    request = only(litellm("us.anthropic.claude-sonnet-5-5", "bedrock", messages=[system, ASKED[1]]))
    assert request.messages[0].native["content"][1] == {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert said(request) == SAID


def test_litellms_spend_logs():
    row = litellm(request_id="a", startTime=TIME, messages={}, response={}, cache_hit="None", session_id="b")
    full = row | {"proxy_server_request": CHAT | {"model": "alias"}, "metadata": {"usage_object": USAGE}}
    request = only(full)
    assert (request.model, said(request), tokens(request)) == (MODELS["openai-chat"], SAID, (100, 60, 5))
    assert "store_prompts_in_spend_logs" in reason(row)
    assert "hid or shortened" in reason(
        litellm(messages=[{"role": "user", "content": "redacted-by-litellm"}])
    )
    assert "own cache" in reason(litellm(cache_hit=True))
    assert "failed" in reason(litellm(status="failure"))


def generation(**more):
    fields = {"type": "GENERATION", "traceId": "t", "startTime": TIME, "model": "gpt-6.2-sol", "input": ASKED}
    return fields | more


def test_langfuses_generations_from_the_table_and_from_blob_storage():
    unset = {
        "temperature": 1,
        "top_p": 1,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "max_tokens": "Infinity",
    }
    usage = {"input": 40, "input_cached_tokens": 60, "output": 2, "output_reasoning_tokens": 3, "total": 105}
    tools = [{"role": "tool", "content": {"type": "function", "function": TOOL}}]
    stored = {
        "type": "GENERATION",
        "trace_id": "t",
        "start_time": "2026-12-01 10:00:00.000000",
        "session_id": "s",
    }
    stored |= {
        "provided_model_name": "gpt-6.2-sol",
        "input": json.dumps(ASKED + tools),
        "usage_details": usage,
    }
    given = {"messages": ASKED, "tools": [tools[0]["content"]]}
    for record in (stored, generation(input=given, usageDetails=usage, modelParameters=unset, sessionId="s")):
        request = only(record)
        assert (said(request), request.at, request.session, tokens(request)) == (SAID, AT, "s", (100, 60, 5))
        assert request.spec_fields([]) == {"model": MODELS["openai-chat"], "tools": [TOOL]}
    assert "not a call" in reason(generation(type="SPAN"))
    assert said(only({"input": ASKED[:1], "observations": [generation()]})) == SAID
    assert "no input" in reason(generation(input=None))


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"input": 100, "input_cache_read": 60, "output": 5, "total": 105}, (100, 60, 5)),
        (
            {"input": 10, "cache_read_input_tokens": 60, "input_cache_creation_1h": 30, "output": 5},
            (100, 60, 5),
        ),
        ({"input": 100, "output": 5, "total": 105}, (100, None, 5)),
        (USAGE, (100, 60, 5)),
    ],
)
def test_langfuses_usage_counts_each_token_once(usage, expected):
    assert tokens(only(generation(model="claude-sonnet-5-5", usageDetails=usage))) == expected


def invocation(**given):
    counts = {"inputTokenCount": 40, "cacheReadInputTokenCount": 60}
    model = "us.anthropic.claude-sonnet-5-5"
    record = {"schemaType": "ModelInvocationLog", "timestamp": TIME, "modelId": model}
    return record | {"input": counts | given, "output": {"outputTokenCount": 5}}


@pytest.mark.parametrize("body", [CONVERSE, CLAUDE])
def test_bedrocks_invocations_from_s3_and_from_cloudwatch(body):
    record = invocation(inputBodyJson=body)
    for each in (record, {"events": [{"timestamp": 1, "message": json.dumps(record)}]}):
        request = only(each)
        assert (request.model, said(request), request.at) == (MODELS["bedrock"], SAID, AT)
        assert tokens(request) == (100, 60, 5)
        assert DIALECTS["bedrock"].messages.adopt(request.messages[1].native)
    assert "failed" in reason(record | {"errorCode": "ThrottlingException"})


def test_a_body_that_bedrock_stored_apart_is_joined_to_its_record(tmp_path):
    name = "0b1c2d3e-0000-4000-8000-00000000000a_input.json.gz"
    record = invocation(inputBodyS3Path=f"s3://logs/data/{name}")
    assert "`data` folders" in reason(record)
    (tmp_path / name).write_bytes(gzip.compress(json.dumps(CONVERSE).encode()))
    (tmp_path / "records.json").write_text(json.dumps(record))
    [request] = Log([tmp_path])
    assert (said(request), tokens(request)) == (SAID, (100, 60, 5))


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def pairs(fields):
    return [{"key": name, "value": any_value(value)} for name, value in fields.items()]


FACTS = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.model": "claude-sonnet-5-5",
    "gen_ai.response.id": "msg_1",
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.cache_read.input_tokens": 60,
    "gen_ai.usage.output_tokens": 5,
}
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": "Where is it?"}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "lookup", "arguments": {"id": "7"}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Sent"}]},
]
CURRENT = {
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.input.messages": PARTS,
}
AS_TEXT = {name: json.dumps(value) for name, value in CURRENT.items()}
INDEXED = {
    f"gen_ai.prompt.{at}.{name}": value
    for at, message in enumerate([*ASKED, {"role": "assistant"}, STEP[1]])
    for name, value in message.items()
} | {
    f"gen_ai.prompt.2.tool_calls.0.{name}": value for name, value in ({"id": "c1"} | CALL["function"]).items()
}
EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"content": "Where is it?"}),
    ("gen_ai.assistant.message", {"tool_calls": [CALL]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "Sent"}),
    ("gen_ai.choice", {"index": 0}),
]


def span(attributes=None, span_id="a1", **more):
    fields = {"name": "chat", "spanId": span_id, "startTimeUnixNano": f"{AT}000000000"}
    spans = [fields | {"attributes": pairs(FACTS | (attributes or {}))} | more]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def logged(name, body, attributes=None):
    fields = {"eventName": name, "spanId": "a1", "timeUnixNano": f"{AT}000000000", "body": any_value(body)}
    return {
        "resourceLogs": [{"scopeLogs": [{"logRecords": [fields | {"attributes": pairs(attributes or {})}]}]}]
    }


DETAILS = logged("gen_ai.client.inference.operation.details", {}, FACTS | CURRENT)
TELEMETRY = {
    "attributes": [span(AS_TEXT)],
    "an event with the details": [span(), DETAILS],
    "both": [DETAILS, span(CURRENT)],
    "indexed attributes": [span(INDEXED)],
    "log records, then their span": [*(logged(*event) for event in EVENTS), span()],
    "a span, then log records with no answer": [span(), *(logged(*event) for event in EVENTS[:-1])],
    "a span's own events": [
        span(events=[{"name": name, "attributes": pairs(body)} for name, body in EVENTS])
    ],
    "the console": [{"name": "chat", "context": {}, "start_time": TIME, "attributes": FACTS | AS_TEXT}],
    "an agent, a framework and an SDK": [
        span(span_id="sdk"),
        span(AS_TEXT, "instrumented"),
        span(AS_TEXT, "framework"),
        span(AS_TEXT | {"gen_ai.operation.name": "invoke_agent", "gen_ai.response.id": ""}, "agent"),
    ],
}


@pytest.mark.parametrize("form", TELEMETRY)
def test_each_form_of_telemetry_gives_the_call_once(form):
    request = only(*TELEMETRY[form])
    assert (request.model, request.at, tokens(request)) == (MODELS["anthropic"], AT, (100, 60, 5))
    assert said(request)[:2] == SAID
    assert [each.native["content"] for each in request.messages[2:]] == [
        [{"type": "tool_use", "id": "c1", "name": "lookup", "input": {"id": "7"}}],
        [{"type": "tool_result", "tool_use_id": "c1", "content": "Sent"}],
    ]


def test_a_span_that_gives_no_request_says_why():
    assert "capture of message content" in reason(span())
    assert "cut off" in reason(span({"gen_ai.input.messages": json.dumps(PARTS)[:40]}))
    assert "failed" in reason(span(AS_TEXT, status={"code": 2}))
    assert "no request" in reason(span({"gen_ai.operation.name": "execute_tool"}))


def test_answers_that_share_an_id_are_still_two_calls():
    later = span(AS_TEXT, "a2", startTimeUnixNano=f"{AT + 5}000000000")
    assert [each.at for each in log_of(span(AS_TEXT), later)] == [AT, AT + 5]


def test_a_home_made_log_of_prompts():
    request = only({"model": "gpt-6.2-sol", "system": "Be brief.", "prompt": "Where is it?", "time": AT})
    assert (request.model, said(request), request.at) == (MODELS["openai-chat"], SAID, AT)
