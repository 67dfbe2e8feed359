"""Anthropic Messages, on the Claude API and on Vertex."""

import json

from .. import policies
from ..answer import Answer, Question, answer, deltas, steps_taken
from ..diagnostics import Snapshot
from ..exchange import Call, Exchange
from ..models import CLAUDE, Traits, traits_of
from ..prompt import Point, Prompt
from ..wire import (
    SSE_NAMED,
    Json,
    Refusal,
    Response,
    at_least,
    one_of,
    only,
    parts_of,
    required,
    without,
    words,
)
from . import claude, schemas
from .thinking import Thinking, Turn

EXTRA = "{}: Extra inputs are not permitted"
FIELDS = words(
    "model max_tokens messages system tools tool_choice thinking output_config cache_control stream speed"
    " diagnostics stop_sequences metadata service_tier container inference_geo context_management"
    " mcp_servers"
)
FIELDS_BY_VERSION = {
    "2026-10-21": FIELDS,
    "2023-06-01": FIELDS | {"temperature", "top_p", "top_k"},
}
VERTEX_FIELDS = FIELDS_BY_VERSION["2023-06-01"] - {"model", "diagnostics"} | {
    "anthropic_version",
    "anthropic_beta",
}
# The SDK's response objects have more fields than these, and nulls where the API takes none.
BLOCK_FIELDS = {
    "text": words("type text cache_control citations"),
    "image": words("type source cache_control transformations"),
    "document": words("type source cache_control citations context title"),
    "thinking": words("type thinking signature"),
    "redacted_thinking": words("type data"),
    "tool_use": words("type id name input cache_control caller toolset_name"),
    "server_tool_use": words("type id name input cache_control caller"),
    "tool_result": words("type tool_use_id content is_error status cache_control toolset_name"),
}
OTHER_BLOCKS = words(
    "search_result mcp_tool_use mcp_tool_listing container_upload compaction tool_addition tool_removal"
    " tool_reference fallback"
)
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def error(refusal: Refusal, exchange: Exchange) -> Response:
    detail: Json = {"type": ERROR_TYPES.get(refusal.status, "api_error"), "message": refusal.message}
    if refusal.code == "insufficient_quota":
        detail["details"] = {"error_code": "enforced_spend_limit_reached"}
    return Response(
        {"type": "error", "error": detail, "request_id": exchange.state.new_id("req_")}, refusal.status
    )


def models(exchange: Exchange) -> Response:
    shared = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
    data = [{"id": name, "display_name": f"{name} (simulated)", **shared} for name in CLAUDE]
    return Response({"data": data, "has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]})


def count(exchange: Exchange) -> Response:
    only(exchange.body, FIELDS - {"max_tokens", "stream"}, EXTRA)
    return Response({"input_tokens": _read(exchange)[0].tokens})


def messages(exchange: Exchange) -> Response:
    body, call = exchange.body, exchange.call
    only(body, _fields(exchange), EXTRA)
    prompt, traits, thinking = _read(exchange)
    choice = body.get("tool_choice") or {}
    forced = choice.get("name", "") if choice.get("type") in ("any", "tool") else None
    schema = ((body.get("output_config") or {}).get("format") or {}).get("schema")
    claude.check_model(traits, body["messages"][-1]["role"], forced is not None)
    claude.check_sampling(
        traits, thinking, **{name: body.get(name) for name in ("temperature", "top_p", "top_k")}
    )
    schemas.check_for_claude(schema)
    _check_max_tokens(body, thinking, constrained=forced is not None or schema is not None)
    thinking.check_budget(body["max_tokens"], forced is not None)
    tools = {tool.get("name"): tool.get("input_schema") for tool in body.get("tools") or []}
    steps = steps_taken(
        (turn["role"] == "assistant", any(block["type"] == "tool_use" for block in parts_of(turn["content"])))
        for turn in body["messages"]
    )
    question = Question(
        body["max_tokens"],
        schema,
        {} if choice.get("type") == "none" else tools,
        forced,
        steps,
        thinks=thinking.is_on and forced is None,
        parallel=not choice.get("disable_parallel_tool_use"),
    )
    said = answer(question, exchange)

    policies.claude(exchange, prompt, traits.min_tokens)
    call.warm, call.output_tokens = body["max_tokens"] == 0, said.tokens
    message = {
        "id": exchange.identify("msg_"),
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": _content(exchange, said, thinking),
        "stop_reason": claude.STOP_REASONS[said.stop],
        "stop_sequence": None,
        "usage": _usage(call),
        "diagnostics": _diagnose(exchange, prompt) if body.get("diagnostics") is not None else None,
    }
    if thinking.reports:
        message["input_transformations"] = thinking.dropped
    return Response(events=_events(message), framing=SSE_NAMED) if body.get("stream") else Response(message)


def _fields(exchange: Exchange) -> frozenset[str]:
    if "vertex" in exchange.route:
        required(exchange.body, "anthropic_version", str)
        return VERTEX_FIELDS
    version = required(exchange.headers, "anthropic-version", str)
    return FIELDS_BY_VERSION[one_of(version, "anthropic-version", FIELDS_BY_VERSION)]


def _betas(exchange: Exchange) -> list[str]:
    in_header = [name.strip() for name in exchange.headers.get("anthropic-beta", "").split(",")]
    return [*in_header, *(exchange.body.get("anthropic_beta") or [])]


def _check_max_tokens(body: Json, thinking: Thinking, constrained: bool) -> None:
    max_tokens = at_least(body, "max_tokens", 0)
    if max_tokens == 0 and (constrained or thinking.type == "enabled" or body.get("stream")):
        raise Refusal(
            "max_tokens: 0 cannot be used with stream, enabled thinking, output_config.format"
            " or a forced tool_choice."
        )


def _turn(message: Json) -> Turn:
    role = one_of(message.get("role"), "role", claude.ROLES)
    only(message, ("role", "content", *(("clear_at", "output_config") if role == "system" else ())), EXTRA)
    blocks = parts_of(required(message, "content", str, list))
    if not blocks and not message.get("output_config"):
        raise Refusal("messages: all messages must have non-empty content")
    for block in blocks:
        _check_block(block)
    return Turn(role, blocks)


def _check_block(block: Json) -> None:
    kind = required(block, "type", str)
    if kind in BLOCK_FIELDS:
        only(block, BLOCK_FIELDS[kind], f"{kind}.{EXTRA}")
    elif kind not in OTHER_BLOCKS and not kind.endswith("_tool_result"):
        raise Refusal(f"Input tag '{kind}' found using 'type' does not match any of the expected tags")
    if block.get("caller", {}) is None:
        raise Refusal(f"{kind}.caller: Input should be an object")
    if kind == "text" and not required(block, "text", str).strip():
        raise Refusal("text content blocks must contain non-whitespace text")
    if kind == "thinking" and not required(block, "signature", str):
        raise Refusal("Invalid `signature` in `thinking` block")
    if kind == "tool_use":
        required(block, "input", dict)
    if kind == "tool_result":
        for part in parts_of(block.get("content") or None):
            _check_block(part)


def _check_tool(tool: Json) -> None:
    if tool.get("defer_loading") and tool.get("cache_control"):
        raise Refusal("A tool cannot have both defer_loading and cache_control.")
    if tool.get("type") in (None, "custom"):
        schema = required(tool, "input_schema", dict)
        one_of(schema.get("type"), "tools.custom.input_schema.type", ("object",))
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            raise Refusal("input_schema does not support oneOf, allOf, or anyOf at the top level")
        (schemas.check_for_claude if tool.get("strict") else schemas.check_types)(schema)


def _read(exchange: Exchange) -> tuple[Prompt, Traits, Thinking]:
    body = exchange.body
    model = exchange.route.get("model") or required(body, "model", str)
    traits = traits_of("anthropic", exchange.use_model(model))
    turns = [_turn(message) for message in required(body, "messages", list)]
    if not turns:
        raise Refusal("messages: at least one message is required")
    output, tools = body.get("output_config") or {}, body.get("tools") or []
    if tools and all(tool.get("defer_loading") for tool in tools):
        raise Refusal("At least one tool must not be deferred.")
    system = parts_of(body.get("system") or None)
    thinking = Thinking(body.get("thinking"), _betas(exchange), traits)
    claude.check_effort(traits, output.get("effort"))
    claude.check_turns(traits, turns)
    turns = thinking.check(system, tools, turns)
    blocks = [block for turn in turns for block in turn.blocks]
    searches = [tool for tool in tools if (tool.get("type") or "").startswith("web_search")]

    # On some models thinking and effort spare the tools and system text. Which is not published.
    settings = thinking.type, thinking.budget, output.get("effort"), output.get("format")
    prompt = Prompt("anthropic", exchange.account, "vertex" in exchange.route, model, settings)
    for tool in tools:
        _check_tool(tool)
        if (tool not in searches or tool.get("cache_control")) and not tool.get("defer_loading"):
            prompt.add(without(tool, "cache_control"))
            mark(prompt, tool)
    cites = any(block.get("citations") for block in blocks if block["type"] == "document")
    prompt.depend_on(body.get("speed") or "standard", searches, cites)
    if output.get("format"):
        prompt.add(output["format"])
    for block in system:
        one_of(block["type"], "system.type", ("text",))
        _check_block(block)
        _add(prompt, block)
    prompt.depend_on(body.get("tool_choice"), sum(block["type"] == "image" for block in blocks))
    for role, content in turns:
        prompt.turn(role, merge=True)
        for block in content:
            # That parallel calls take one position of the look-back is published for the Claude API only.
            _add(prompt, block, joins_runs="vertex" not in exchange.route)
    _mark_last_block(prompt, body, blocks[-1])
    claude.check_markers(prompt)
    return prompt, traits, thinking


def _add(prompt: Prompt, block: Json, *, joins_runs: bool = False) -> None:
    kind = block["type"]
    run = kind if joins_runs and kind in ("tool_use", "tool_result") else ""
    if kind == "text":
        prompt.add(block["text"])
    elif kind == "tool_result":
        results = [without(part, "cache_control") for part in parts_of(block.get("content"))]
        prompt.add([block["tool_use_id"], block.get("is_error"), results], run=run)
        if nested := [part for part in parts_of(block.get("content")) if part.get("cache_control")]:
            mark(prompt, nested[-1])
    else:
        media = kind in ("image", "document") and block["source"]["type"] not in ("text", "content")
        prompt.add(without(block, "cache_control"), media=media, run=run)
    mark(prompt, block)


def _ttl(holder: Json) -> str | None:
    if (marker := holder.get("cache_control")) is None:
        return None
    only(marker, ("type", "ttl"), EXTRA)
    one_of(marker.get("type"), "cache_control.type", ("ephemeral",))
    return one_of(marker.get("ttl", "5m"), "cache_control.ttl", claude.TTLS)


def mark(prompt: Prompt, holder: Json) -> None:
    if ttl := _ttl(holder):
        prompt.mark(ttl)


def _mark_last_block(prompt: Prompt, body: Json, last: Json) -> None:
    if _ttl(last) is None:
        mark(prompt, body)
    elif _ttl(body) not in (None, _ttl(last)):
        raise Refusal("The top-level cache_control and the last block's have different TTLs.")


def _content(exchange: Exchange, said: Answer, thinking: Thinking) -> list[Json]:
    blocks: list[Json] = []
    if said.thought:
        shown = said.thought if thinking.is_shown else ""
        blocks.append({"type": "thinking", "thinking": shown, "signature": thinking.signature})
    if said.text:
        blocks.append({"type": "text", "text": said.text})
    for name, arguments in said.calls:
        call_id = exchange.state.new_id("toolu_")
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)})
    return blocks


def _usage(call: Call) -> Json:
    return {
        "input_tokens": call.uncached_tokens,
        "cache_read_input_tokens": call.read_tokens,
        "cache_creation_input_tokens": call.write_tokens,
        "cache_creation": {
            f"ephemeral_{ttl}_input_tokens": call.writes_by_ttl.get(ttl, 0) for ttl in claude.TTLS
        },
        "output_tokens": call.output_tokens,
        "service_tier": "standard",
    }


def _diagnose(exchange: Exchange, prompt: Prompt) -> Json | None:
    body, call, snapshots = exchange.body, exchange.call, exchange.state.snapshots
    prefix: Point = prompt.points[prompt.markers[-1].block if prompt.markers else -1]
    snapshot = Snapshot.of(
        exchange.now,
        prefix,
        model_changed=(call.model, body.get("speed")),
        tools_changed=[without(tool, "cache_control") for tool in body.get("tools") or []],
        system_changed=[block["text"] for block in parts_of(body.get("system"))],
        unavailable=[body.get(name) for name in ("thinking", "tool_choice", "output_config")],
    )
    snapshots.put((exchange.account, str(call.id)), snapshot)
    if (previous_id := body["diagnostics"].get("previous_message_id")) is None:
        return None
    previous = snapshots.get((exchange.account, previous_id))
    if previous is None or previous.is_forgotten(exchange.now):
        return {"cache_miss_reason": {"type": "previous_message_not_found"}}
    if (reason := previous.difference(snapshot, prompt, "messages_changed")) is None:
        return None
    missed = {"cache_missed_input_tokens": max(0, previous.prefix.tokens - call.read_tokens)}
    return {"cache_miss_reason": {"type": reason, **({} if reason == "unavailable" else missed)}}


def _block_events(index: int, block: Json) -> list[Json]:
    empty: Json
    if block["type"] == "tool_use":
        empty = {"input": {}}
        pieces = [
            {"type": "input_json_delta", "partial_json": piece}
            for piece in deltas(json.dumps(block["input"]))
        ]
    else:
        kind = block["type"]
        empty = {kind: ""}
        pieces = [{"type": f"{kind}_delta", kind: piece} for piece in deltas(block[kind])]
    if "signature" in block:
        empty["signature"] = ""
        pieces.append({"type": "signature_delta", "signature": block["signature"]})
    return [
        {"type": "content_block_start", "index": index, "content_block": block | empty},
        *({"type": "content_block_delta", "index": index, "delta": piece} for piece in pieces),
        {"type": "content_block_stop", "index": index},
    ]


def _events(message: Json) -> list[Json]:
    usage = message["usage"]
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    return [
        {"type": "message_start", "message": opening},
        *(event for index, block in enumerate(message["content"]) for event in _block_events(index, block)),
        {
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
            "usage": without(without(usage, "cache_creation"), "service_tier"),
        },
        {"type": "message_stop"},
    ]
