"""OpenAI Chat Completions, on OpenAI and on Azure."""

from ..answer import Answer, Question, answer, deltas, steps_taken
from ..exchange import Exchange
from ..wire import (
    SSE_WITH_DONE,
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
from . import schemas
from .openai import (
    MARKER,
    SHARED_FIELDS,
    UNKNOWN,
    Conversation,
    callable_tools,
    parameters_by_name,
    service_tier,
    unsupported,
)

FIELDS = SHARED_FIELDS | words(
    "messages audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens"
    " max_tokens modalities n prediction presence_penalty reasoning_effort response_format seed stop"
    " verbosity web_search_options"
)
ROLES = ("system", "developer", "user", "assistant", "tool")
PARTS = ("text", "image_url", "input_audio", "file", "refusal")
PARTS_BY_ROLE = {"user": PARTS, "assistant": ("text", "refusal")}
FINISH_REASONS = {"end": "stop", "length": "length", "tool": "tool_calls"}
MIN_TOKENS_TO_REASON = 16


def create(exchange: Exchange) -> Response:
    return serve(exchange, exchange.body)


def serve(exchange: Exchange, body: Json) -> Response:
    """`body` is the request as it reaches OpenAI, which a gateway may have translated."""
    call = exchange.call
    only(body, FIELDS, UNKNOWN)
    only(body.get("prompt_cache_options") or {}, ("mode", "ttl"), UNKNOWN)
    effort = body.get("reasoning_effort")
    conversation = Conversation(
        exchange, ("30m",), body.get("response_format"), effort=effort, verbosity=body.get("verbosity")
    )
    _check_reasoning(body, conversation)
    for at, message in enumerate(messages(body)):
        _check_content(message, f"messages[{at}]")
        parts = parts_of(message.get("content"))
        if message["role"] == "assistant":  # the types allow a marker here, but nothing says that it writes
            parts = [without(part, MARKER) for part in parts]
        conversation.add(
            message["role"], parts, PARTS_BY_ROLE.get(message["role"], ("text",)), *extras(message)
        )
    check_tool_results(body["messages"])
    said = answer_to(exchange, thinks=conversation.reasons(effort))
    conversation.use_cache()
    details = {"cached_tokens": call.read_tokens}
    if conversation.traits.explicit:
        details["cache_write_tokens"] = call.write_tokens
    return completion(exchange, said, {"prompt_tokens_details": details}, service_tier=service_tier(body))


def _check_reasoning(body: Json, conversation: Conversation) -> None:
    traits, effort = conversation.traits, body.get("reasoning_effort")
    conversation.check_effort(effort, "reasoning_effort")
    if effort == "max":
        raise unsupported("reasoning_effort", "at 'max' in /v1/chat/completions")
    if body.get("stop") and not traits.chat_stop:
        raise unsupported("stop")
    if traits.reasons and body.get("max_tokens") is not None:
        raise unsupported("max_tokens", "on this model. Use 'max_completion_tokens' instead.")
    # Before GPT-5.6, only an effort that the request names stands in the way of tools.
    reasons = conversation.reasons(effort) and (traits.explicit or effort is not None)
    if body.get("tools") and reasons and not traits.chat_tools_with_effort:
        raise Refusal(
            f"Function tools with reasoning_effort are not supported for {conversation.exchange.call.model}"
            " in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort"
            " to 'none'.",
            param="reasoning_effort",
        )
    cap = _cap(body)
    if conversation.reasons(effort) and cap is not None and cap < MIN_TOKENS_TO_REASON:
        raise Refusal("Could not finish the message because max_tokens or model output limit was reached.")


def messages(body: Json) -> list[Json]:
    found: list[Json] = required(body, "messages", list)
    if not found:
        raise Refusal("Invalid 'messages': empty array.", code="empty_array", param="messages")
    for message in found:
        if one_of(message.get("role"), "role", ROLES) != "assistant":
            required(message, "content", str, list)
    return found


def _check_content(message: Json, where: str) -> None:
    for name in ("content", "tool_calls"):
        if message.get(name) == []:
            raise Refusal(
                f"Invalid '{where}.{name}': empty array.", code="empty_array", param=f"{where}.{name}"
            )
    if message.get("content") is None and not any(
        map(message.get, ("tool_calls", "function_call", "refusal", "audio"))
    ):
        raise Refusal("Invalid value for 'content': expected a string, got null.", param=f"{where}.content")


def check_tool_results(turns: list[Json]) -> None:
    waiting: list[str] = []
    for message in [*turns, {"role": ""}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                raise Refusal(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceding message"
                    " with 'tool_calls'."
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each"
                f" 'tool_call_id'. The following tool_call_ids did not have response messages:"
                f" {', '.join(waiting)}"
            )
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or []]


def forced_tool(body: Json) -> str | None:
    if isinstance(choice := body.get("tool_choice"), dict):
        name: str | None = choice.get("function", {}).get("name")
        return name
    return "" if choice == "required" else None


def extras(message: Json) -> list[object]:
    return [message.get(name) for name in ("name", "tool_call_id", "tool_calls")]


def _cap(body: Json) -> int | None:
    for name in ("max_completion_tokens", "max_tokens"):
        if body.get(name) is not None:
            return at_least(body, name, 1)
    return None


def answer_to(exchange: Exchange, *, thinks: bool = False) -> Answer:
    body = exchange.body
    if body.get("stream_options") and not body.get("stream"):
        raise Refusal("'stream_options' is only allowed when 'stream' is enabled.", param="stream_options")
    functions = [
        required(tool, "function", dict) for tool in body.get("tools") or [] if tool["type"] == "function"
    ]
    tools, forced = callable_tools(parameters_by_name(functions), body.get("tool_choice"))
    schema = ((body.get("response_format") or {}).get("json_schema") or {}).get("schema")
    schemas.check_types(schema)
    steps = steps_taken(
        (turn["role"] == "assistant", bool(turn.get("tool_calls"))) for turn in body["messages"]
    )
    parallel = body.get("parallel_tool_calls") is not False
    question = Question(_cap(body), schema, tools, forced, steps, thinks, parallel)
    return answer(question, exchange)


def completion(
    exchange: Exchange, said: Answer, cache_usage: Json, *, shows_thought: bool = False, **fields: str
) -> Response:
    body, call = exchange.body, exchange.call
    call.output_tokens = said.tokens
    head: Json = {
        "id": exchange.identify("chatcmpl-"),
        "created": int(exchange.now),
        "model": call.model,
        **fields,
    }
    usage = {
        "prompt_tokens": call.input_tokens,
        "completion_tokens": call.output_tokens,
        "total_tokens": call.input_tokens + call.output_tokens,
        **cache_usage,
    }
    if said.thought:
        usage["completion_tokens_details"] = {"reasoning_tokens": said.thought_tokens}
    message: Json = {"role": "assistant", "content": said.text or None}
    if shows_thought:
        message["reasoning_content"] = said.thought
    if said.calls:
        message["tool_calls"] = [
            {"id": exchange.state.new_id("call_"), "type": "function", "function": call._asdict()}
            for call in said.calls
        ]
    if body.get("stream"):
        head["object"] = "chat.completion.chunk"
        events = [{**head, "choices": [choice]} for choice in _streamed_choices(message, said)]
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append({**head, "choices": [], "usage": usage})
        return Response(events=events, framing=SSE_WITH_DONE)
    choice = {"index": 0, "message": message, "finish_reason": FINISH_REASONS[said.stop], "logprobs": None}
    return Response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})


def _streamed_choices(message: Json, said: Answer) -> list[Json]:
    pieces: list[Json] = [{"role": "assistant", "content": None if said.calls else ""}]
    if "reasoning_content" in message:
        pieces.append({"reasoning_content": said.thought})
    pieces += [{"content": piece} for piece in deltas(said.text)]
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        steps = [{**call, "function": {**function, "arguments": ""}}]
        steps += [{"function": {"arguments": piece}} for piece in deltas(function["arguments"])]
        pieces += [{"tool_calls": [{"index": index, **step}]} for step in steps]
    return [
        *({"index": 0, "delta": piece, "finish_reason": None} for piece in pieces),
        {"index": 0, "delta": {}, "finish_reason": FINISH_REASONS[said.stop]},
    ]
