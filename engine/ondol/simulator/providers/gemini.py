"""Gemini generateContent, on the Gemini API and on Vertex."""

import base64
import json
from itertools import groupby

from .. import policies
from ..answer import Answer, Question, answer, deltas, steps_taken
from ..exchange import Call, Exchange
from ..models import GEMINI, Traits, traits_of
from ..prompt import Prompt
from ..storage import Stored
from ..wire import Json, Refusal, Response, at_least, only, required, words
from . import schemas
from .google import PREFIX_FIELDS, UNKNOWN, camel_case, declared_tools, find_stored, parts_in, read_prompt

SHARED_FIELDS = {*PREFIX_FIELDS} | words(
    "model contents cachedContent generationConfig safetySettings labels serviceTier continuationToken"
)
FIELDS = SHARED_FIELDS | {"store", "cacheControl"}
VERTEX_FIELDS = SHARED_FIELDS | {"modelArmorConfig", "outputConfig"}
# Google publishes neither.
IMPLICIT_TTL_S = 300
IMPLICIT_INTERVAL = 128


def models(exchange: Exchange) -> Response:
    return Response(
        {"models": [{"name": f"models/{name}", "displayName": f"{name} (simulated)"} for name in GEMINI]}
    )


def count(exchange: Exchange) -> Response:
    exchange.use_model(exchange.route["model"])
    body = exchange.body.get("generateContentRequest", exchange.body)
    return Response({"totalTokens": read_prompt(exchange, body).tokens})


def generate(exchange: Exchange) -> Response:
    body, call = exchange.body, exchange.call
    only(body, VERTEX_FIELDS if "vertex" in exchange.route else FIELDS, UNKNOWN)
    traits = traits_of("gemini", exchange.use_model(exchange.route["model"]))
    if not required(body, "contents", list):
        raise Refusal("contents is not specified")
    if body["contents"][-1].get("role") == "model" and not traits.prefill:
        raise Refusal("Requests ending with a model turn are not supported.")
    prompt = read_prompt(exchange, body)
    opens_with_call = any("functionCall" in part for part in parts_in(body["contents"][0]))
    if opens_with_call and not body.get("cachedContent"):
        raise Refusal(
            "Please ensure that function call turn comes immediately after a user turn"
            " or after a function response turn."
        )
    _check_calls(body["contents"], traits)
    level = _thinking_config(body).get("thinkingLevel")
    if level and traits.lacks(level.lower()):
        raise Refusal(f"Thinking level {level.upper()} is not supported for this model.")
    if body.get("cachedContent"):
        body = body | _read_stored(exchange, prompt).tool_fields
    else:
        _read_implicitly(exchange, prompt, traits)
    said = answer(_question(body), exchange)
    call.output_tokens = said.tokens
    head = {"responseId": exchange.identify(""), "modelVersion": traits.served_by or call.model}
    streamed = exchange.route["action"] != "generateContent"
    early_usage = {"promptTokenCount": call.input_tokens, "totalTokenCount": call.input_tokens}
    chunks: list[Json] = [
        {
            "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
            "usageMetadata": early_usage,
            **head,
        }
        for parts in _chunks(exchange, said, traits, streamed)
    ]
    chunks[-1]["candidates"][0]["finishReason"] = "MAX_TOKENS" if said.stop == "length" else "STOP"
    chunks[-1]["usageMetadata"] = _usage(call, said)
    if not streamed:
        return Response(chunks[0])
    return Response(events=chunks) if exchange.query.get("alt") == "sse" else Response(chunks)


def _thinking_config(body: Json) -> Json:
    return camel_case((body.get("generationConfig") or {}).get("thinkingConfig") or {})


def _check_calls(contents: list[Json], traits: Traits) -> None:
    """Each call has its response in the next turn, and each step since the last question is signed."""
    calls: list[Json] = []
    unsigned: list[Json] = []
    for is_models, run in groupby(contents, key=lambda content: content.get("role") == "model"):
        parts = [part for content in run for part in parts_in(content)]
        if is_models:
            calls = [part for part in parts if "functionCall" in part]
            unsigned += [call for call in calls[:1] if not call.get("thoughtSignature")]
            continue
        responses = sum("functionResponse" in part for part in parts)
        if responses and not calls:
            raise Refusal(
                "Please ensure that function response turn comes immediately after a function call turn."
            )
        if responses != len(calls):
            raise Refusal(
                "Please ensure that the number of function response parts is equal to the number of function"
                " call parts of the function call turn."
            )
        if "text" in parts[-1]:
            unsigned = []
    if unsigned and traits.signs_calls:
        raise Refusal("Function call is missing a thought_signature in functionCall parts.")


def _read_stored(exchange: Exchange, prompt: Prompt) -> Stored:
    """What follows a stored cache is never cached implicitly."""
    if any(exchange.body.get(name) for name in PREFIX_FIELDS):
        raise Refusal(
            "CachedContent can not be used with a request setting system_instruction, tools or tool_config."
        )
    stored = find_stored(exchange, required(exchange.body, "cachedContent", str))
    if stored.model.rpartition("/")[2] != exchange.call.model:
        raise Refusal("The model of the request and that of the CachedContent have to be the same.")
    exchange.call.bill(stored.tokens + prompt.tokens, stored.tokens)
    return stored


def _read_implicitly(exchange: Exchange, prompt: Prompt, traits: Traits) -> None:
    vertex_minimum = traits.vertex_implicit_min_tokens if "vertex" in exchange.route else 0
    points = prompt.grid(IMPLICIT_INTERVAL, max(traits.min_tokens, vertex_minimum))
    write = (exchange.body.get("cacheControl") or {}).get("mode") != "OFF"
    read = policies.automatic(exchange, points, IMPLICIT_TTL_S, write=write)
    if read and exchange.state.random.random() >= exchange.settings.implicit_hit_rate:
        read = 0
    exchange.call.bill(prompt.tokens, read)


def _question(body: Json) -> Question:
    config = body.get("generationConfig") or {}
    calling = (body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    forced = (calling.get("allowedFunctionNames") or [""])[0] if calling.get("mode") == "ANY" else None
    tools = declared_tools(body)
    max_tokens = at_least(config, "maxOutputTokens", 1) if "maxOutputTokens" in config else None
    steps = steps_taken(
        (content.get("role") == "model", any("functionCall" in part for part in parts_in(content)))
        for content in body["contents"]
    )
    schema = config.get("responseJsonSchema") or config.get("responseSchema")
    schemas.check_types(config.get("responseJsonSchema"))
    thinks = _thinking_config(body).get("thinkingBudget") != 0
    return Question(max_tokens, schema, {} if calling.get("mode") == "NONE" else tools, forced, steps, thinks)


def _chunks(exchange: Exchange, said: Answer, traits: Traits, streamed: bool) -> list[list[Json]]:
    """The answer's parts, chunk by chunk. A signature is on the first call, or else on the last text."""
    calls: list[Json] = [
        {"functionCall": {"name": name, "args": json.loads(args)}} for name, args in said.calls
    ]
    chunks: list[list[Json]] = (
        [calls]
        if calls
        else [[{"text": piece}] for piece in (deltas(said.text) if streamed else [said.text])]
    )
    if traits.signs_calls and (calls or said.thought):
        chunks[-1][0]["thoughtSignature"] = base64.b64encode(exchange.state.new_id("").encode()).decode()
    if said.thought and _thinking_config(exchange.body).get("includeThoughts"):
        chunks.insert(0, [{"text": said.thought, "thought": True}])
    return chunks if streamed else [[part for parts in chunks for part in parts]]


def _usage(call: Call, said: Answer) -> Json:
    usage = {
        "promptTokenCount": call.input_tokens,
        "candidatesTokenCount": call.output_tokens - said.thought_tokens,
        "totalTokenCount": call.input_tokens + call.output_tokens,
    }
    if said.thought:
        usage["thoughtsTokenCount"] = said.thought_tokens
    if call.read_tokens:  # a miss leaves it out
        usage["cachedContentTokenCount"] = call.read_tokens
    return usage
