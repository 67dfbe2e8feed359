"""OpenAI Responses, on OpenAI and on Azure."""

from itertools import pairwise

from ..answer import Answer, Question, answer, deltas, steps_taken
from ..diagnostics import Snapshot
from ..exchange import Call, Exchange
from ..wire import SSE_NAMED, Json, Refusal, Response, at_least, one_of, only, parts_of, required, words
from . import schemas
from .openai import SHARED_FIELDS, UNKNOWN, Conversation, callable_tools, parameters_by_name, service_tier

FIELDS = SHARED_FIELDS | words(
    "access_programs background background_options context_management conversation image include input"
    " instructions max_output_tokens max_tool_calls previous_response_id prompt reasoning storage_routing"
    " text truncation"
)
TTLS = ("30m", "12h")
INPUT_PARTS = ("input_text", "input_image", "input_file", "input_audio", "input_video")
OUTPUT_PARTS = ("output_text", "refusal")
# The SDK's response objects have more fields than these.
ITEM_FIELDS = {
    "message": words("type role content id status phase"),
    "reasoning": words("type id summary content encrypted_content"),
    "function_call": words("type id call_id name arguments status namespace caller async"),
    "function_call_output": words("type id call_id name output status namespace caller"),
}
MIN_OUTPUT_TOKENS = 16


def count(exchange: Exchange) -> Response:
    only(exchange.body, FIELDS - {"prompt_cache_options", "max_output_tokens"}, UNKNOWN)
    return Response({"object": "response.input_tokens", "input_tokens": _read(exchange).prompt.tokens})


def create(exchange: Exchange) -> Response:
    body, call = exchange.body, exchange.call
    _check(body)
    conversation = _read(exchange)
    call.warm = bool(conversation.options.get("prewarm"))
    said = Answer("", "end") if call.warm else answer(_question(body, conversation), exchange)
    conversation.use_cache()
    call.output_tokens = said.tokens
    cut = said.stop == "length"
    response = {
        "id": exchange.identify("resp_"),
        "object": "response",
        "created_at": int(exchange.now),
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "error": None,
        "model": call.model,
        "output": _output(exchange, said),
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "service_tier": service_tier(body),
        "usage": _usage(call, said),
    }
    if conversation.traits.explicit:
        response["prompt_cache_options"] = {"mode": conversation.mode, "ttl": conversation.ttl}
        response["prompt_cache_diagnostics"] = _diagnose(exchange, conversation)
    return Response(events=_events(response), framing=SSE_NAMED) if body.get("stream") else Response(response)


def _check(body: Json) -> None:
    only(body, FIELDS, UNKNOWN)
    only(
        body.get("prompt_cache_options") or {}, ("mode", "ttl", "prewarm", "comparison_response_id"), UNKNOWN
    )
    if body.get("prompt"):
        raise Refusal(
            "Saved prompts are no longer supported.", code="saved_prompts_deprecated", param="prompt"
        )
    for name in ("previous_response_id", "conversation"):
        if body.get(name):
            raise Refusal("The simulator stores no conversations: send the whole input.", param=name)
    if body.get("max_output_tokens") is not None:
        at_least(body, "max_output_tokens", MIN_OUTPUT_TOKENS)


def _items(body: Json) -> list[Json]:
    if not (items := required(body, "input", str, list)):
        raise Refusal("'input' must not be empty.", code="missing_required_parameter", param="input")
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)


def _check_items(items: list[Json], stored: bool) -> None:
    waiting: dict[str, bool] = {}  # by call id
    for at, (item, following) in enumerate(pairwise([*items, {"role": "user"}])):
        kind = item.get("type", "message")
        only(item, ITEM_FIELDS.get(kind, item), UNKNOWN.format(f"input[{at}].{{}}"))
        if kind == "reasoning":
            _check_reasoning(item, following, stored)
        elif kind == "function_call":
            required(item, "arguments", str)
            waiting[required(item, "call_id", str)] = True
        elif kind.endswith("_call"):
            waiting[item.get("call_id", "")] = False
        elif kind == "function_call_output":
            if (call_id := item.get("call_id")) not in waiting:
                raise Refusal(
                    f"No tool call found for function call output with call_id {call_id}.", param="input"
                )
            waiting[call_id] = False
    if unanswered := [call_id for call_id, waits in waiting.items() if waits]:
        raise Refusal(f"No tool output found for function call {unanswered[0]}.", param="input")


def _check_reasoning(item: Json, following: Json, stored: bool) -> None:
    required(item, "summary", list)
    if not stored and not item.get("encrypted_content"):
        raise Refusal(
            f"Item with id '{item.get('id')}' not found."
            " Items are not persisted when `store` is set to false.",
            404,
        )
    is_rewritten = stored and following.get("role") == "assistant" and not following.get("id")
    if is_rewritten or following.get("role", "assistant") != "assistant":
        raise Refusal(
            f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item.",
            param="input",
        )


def _read(exchange: Exchange) -> Conversation:
    body = exchange.body
    text, effort = body.get("text") or {}, (body.get("reasoning") or {}).get("effort")
    conversation = Conversation(
        exchange,
        TTLS,
        text.get("format"),
        reasoning_effort_changed=effort,
        verbosity_changed=text.get("verbosity"),
        context_compacted=body.get("context_management"),
    )
    conversation.check_effort(effort, "reasoning.effort")
    _check_items(_items(body), stored=body.get("store") is not False)
    if body.get("instructions"):
        conversation.add("developer", [], (), required(body, "instructions", str))
    for item in _items(body):
        kind = item.get("type", "message")
        if kind == "message":
            role = one_of(item.get("role"), "role", ("user", "assistant", "system", "developer"))
            part_types = OUTPUT_PARTS if role == "assistant" else INPUT_PARTS
            conversation.add(role, parts_of(required(item, "content", str, list), part_types[0]), part_types)
        elif kind == "function_call_output":
            conversation.add("tool", parts_of(item["output"], "input_text"), INPUT_PARTS, item.get("call_id"))
        else:
            conversation.add("assistant", [], (), item)
    return conversation


def _question(body: Json, conversation: Conversation) -> Question:
    listed = body.get("tools") or []
    functions = [tool for tool in listed if tool["type"] == "function"]
    if any(tool.get("defer_loading") for tool in functions) and all(
        t["type"] != "tool_search" for t in listed
    ):
        raise Refusal("A deferred tool needs a tool_search tool.", param="tools.defer_loading")
    has_search = {"type": "tool_search"} in listed
    if has_search and not any(each.get("defer_loading") for t in listed for each in (t, *t.get("tools", ()))):
        raise Refusal("A tool_search tool needs a deferred tool.", param="tools.tool_search")
    tools, forced = callable_tools(parameters_by_name(functions), body.get("tool_choice"))
    schema = ((body.get("text") or {}).get("format") or {}).get("schema")
    schemas.check_types(schema)
    steps = steps_taken(
        (
            item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call"),
            item.get("type") == "function_call",
        )
        for item in _items(body)
    )
    return Question(
        body.get("max_output_tokens"),
        schema,
        tools,
        forced,
        steps,
        thinks=conversation.reasons((body.get("reasoning") or {}).get("effort")),
        parallel=body.get("parallel_tool_calls") is not False,
    )


def _output(exchange: Exchange, said: Answer) -> list[Json]:
    new_id = exchange.state.new_id
    items: list[Json] = []
    if said.thought:
        items.append(
            {"id": new_id("rs_"), "type": "reasoning", "summary": [], "encrypted_content": new_id("")}
        )
    if said.text:
        items.append(
            {
                "id": new_id("msg_"),
                "type": "message",
                "role": "assistant",
                "status": "incomplete" if said.stop == "length" else "completed",
                "content": [{"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}],
            }
        )
    for name, arguments in said.calls:
        call = {"call_id": new_id("call_"), "name": name, "arguments": arguments}
        items.append({"id": new_id("fc_"), "type": "function_call", "status": "completed", **call})
    return items


def _usage(call: Call, said: Answer) -> Json:
    details: Json = {"cached_tokens": call.read_tokens, "cache_write_tokens": call.write_tokens}
    if call.write_tokens:
        details["cache_write_tokens_details"] = {
            f"ttl_{ttl}_tokens": call.writes_by_ttl.get(ttl, 0) for ttl in TTLS
        }
    return {
        "input_tokens": call.input_tokens,
        "input_tokens_details": details,
        "output_tokens": call.output_tokens,
        "output_tokens_details": {"reasoning_tokens": said.thought_tokens},
        "total_tokens": call.input_tokens + call.output_tokens,
    }


def _diagnose(exchange: Exchange, conversation: Conversation) -> Json | None:
    prompt, snapshots = conversation.prompt, exchange.state.snapshots
    prefix = prompt.points[max((marker.block for marker in conversation.writes), default=-1)]
    snapshot = Snapshot.of(exchange.now, prefix, **conversation.facets)
    snapshots.put((exchange.account, str(exchange.call.id)), snapshot)
    if (previous_id := conversation.options.get("comparison_response_id")) is None:
        return None
    previous = snapshots.get((exchange.account, previous_id))
    if previous is None or previous.is_forgotten(exchange.now):
        return {"type": "comparison_response_not_found"}
    if (reason := previous.difference(snapshot, prompt, "input_changed")) is None:
        return {"type": "cache_hit"}
    return {
        "type": "cache_miss",
        "reason": reason,
        "cache_missed_tokens": max(0, previous.prefix.tokens - exchange.call.read_tokens),
        "comparison_reusable_tokens": previous.prefix.tokens,
    }


def _events(response: Json) -> list[Json]:
    opening: Json = {
        **response,
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    events = [
        ("created", {"response": opening}),
        ("in_progress", {"response": opening}),
        *(event for index, item in enumerate(response["output"]) for event in _item_events(index, item)),
        (response["status"], {"response": response}),
    ]
    return [
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    ]


def _item_events(index: int, item: Json) -> list[tuple[str, Json]]:
    where = {"item_id": item["id"], "output_index": index}
    empty: Json = {}
    inner: list[tuple[str, Json]] = []
    if item["type"] == "function_call":
        empty = {"arguments": "", "status": "in_progress"}
        inner = [
            *(
                ("function_call_arguments.delta", {**where, "delta": piece})
                for piece in deltas(item["arguments"])
            ),
            ("function_call_arguments.done", {**where, "arguments": item["arguments"]}),
        ]
    elif item["type"] == "message":
        empty = {"content": [], "status": "in_progress"}
        part, where["content_index"] = item["content"][0], 0
        inner = [
            ("content_part.added", {**where, "part": {**part, "text": ""}}),
            *(
                ("output_text.delta", {**where, "delta": piece, "logprobs": []})
                for piece in deltas(part["text"])
            ),
            ("output_text.done", {**where, "text": part["text"], "logprobs": []}),
            ("content_part.done", {**where, "part": part}),
        ]
    return [
        ("output_item.added", {"output_index": index, "item": item | empty}),
        *inner,
        ("output_item.done", {"output_index": index, "item": item}),
    ]
