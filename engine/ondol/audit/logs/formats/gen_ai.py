"""One call in OpenTelemetry's `gen_ai` attributes, in each of the forms that the convention has had."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from ondol.audit.logs.entries import Entry, Unreadable, decoded, first
from ondol.audit.logs.formats.providers import dialect_of
from ondol.dialects.usage import objects
from ondol.jsontext import Json, present

MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
NO_CONTENT = "The span has no messages. Turn on the instrumentation's capture of message content."

_HOLDS_MESSAGES = frozenset({"gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.content"})
_CALLS = ("chat", "generate_content", "text_completion", "completion", None)
_INDEXED = re.compile(r"(gen_ai\.prompt|llm\.request\.functions)\.(\d+)\.(.+)")
_BLOCK = re.compile(
    r"text|image(_url)?|document|file|(redacted_)?thinking|tool_?(use|result)|cachePoint|reasoningContent",
    re.IGNORECASE,
)
_SETTINGS = (
    *("max_tokens", "temperature", "top_p", "top_k", "stop_sequences"),
    *("seed", "frequency_penalty", "presence_penalty"),
)


def is_call(attributes: Json) -> bool:
    """An agent's span repeats the messages and the usage of the calls under it."""
    kind = first(attributes, "gen_ai.operation.name", "llm.request.type")
    return kind in _CALLS and ("gen_ai.request.model" in attributes or has_messages(attributes))


def has_messages(attributes: Json) -> bool:
    return not _HOLDS_MESSAGES.isdisjoint(attributes)


def entry_of(attributes: Json, time: Any, events: Iterable[tuple[str, Json]] = ()) -> Entry:
    """`events` are those of the messages, by name, where the attributes hold none."""
    indexed = _indexed(attributes) if "gen_ai.prompt.0.content" in attributes else {}
    given = decoded(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"))
    if isinstance(given, str):
        if "gen_ai.prompt" not in attributes or given.startswith("[{"):
            raise Unreadable(
                "Its messages are cut off. Raise OpenTelemetry's limit on an attribute's length."
            )
        given = [{"role": "user", "content": given}]
    if given:
        messages = chat_messages(given)
    elif indexed:
        messages = [_indexed_message(fields) for fields in indexed["gen_ai.prompt"]]
    else:
        messages = [_event_message(MESSAGE_EVENTS[name], body) for name, body in events]
        if any(map(_holds_results, messages)):  # The instrumentation of boto3 logs each result twice.
            messages = [each for each in messages if each["role"] != "tool"]
    if system := decoded(attributes.get("gen_ai.system_instructions")):
        parts = system if isinstance(system, list) else [{"type": "text", "content": _as_text(system)}]
        messages = [*chat_messages([{"role": "system", "parts": parts}]), *messages]
    tools = decoded(attributes.get("gen_ai.tool.definitions")) or [
        {name: decoded(value) if name != "description" else value for name, value in fields.items()}
        for fields in indexed.get("llm.request.functions", ())
    ]
    settings = {
        name: attributes[key] for name in _SETTINGS if (key := f"gen_ai.request.{name}") in attributes
    }
    return Entry(
        settings | {"messages": messages, "tools": tools},
        model=attributes.get("gen_ai.request.model"),
        time=time,
        response=attributes | {"model": attributes.get("gen_ai.response.model")},
        session=first(attributes, "gen_ai.conversation.id", "session.id"),
        dialect=dialect_of(first(attributes, "gen_ai.provider.name", "gen_ai.system") or ""),
        is_rewritten=True,
    )


def chat_messages(messages: list[Json]) -> list[Json]:
    """Messages of `parts` in the form of Chat Completions. Others stay as they are."""
    result = []
    for message in messages:
        if "parts" not in message:
            result.append(message)
            continue
        blocks, calls = [], []
        for part in message["parts"]:
            if part.get("type") == "tool_call":
                calls.append(_call(part.get("id"), part["name"], part.get("arguments")))
            elif part.get("type") == "tool_call_response":
                text = _as_text(part.get("response", part.get("result")))
                result.append({"role": "tool", "tool_call_id": part.get("id") or "call", "content": text})
            elif part.get("type") not in ("reasoning", "thinking"):  # With no signature, none can be sent.
                blocks.append(_block(part))
        if blocks or calls:
            content = blocks[0]["text"] if len(blocks) == 1 and "text" in blocks[0] else blocks or None
            role = "assistant" if message["role"] == "model" else message["role"]
            result.append({"role": role, "content": content} | present(tool_calls=calls or None))
    return result


def _block(part: Json) -> Json:
    match part:
        case {"type": "text", "content": str(text)} | {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "uri", "modality": "image", "uri": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "blob", "mime_type": str(media_type), "content": str(data)}:
            url = f"data:{media_type};base64,{data}"
            if media_type.startswith("image"):
                return {"type": "image_url", "image_url": {"url": url}}
            if not media_type.startswith(("audio", "video")):
                return {"type": "file", "file": {"file_data": url}}
    return part


def _call(call_id: Any, name: str, arguments: Any) -> Json:
    function = {"name": name, "arguments": _as_text(arguments or {})}
    return {"id": call_id or "call", "type": "function", "function": function}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _event_message(role: str, body: Json) -> Json:
    message = {"role": body.get("role") or role, "content": _content(body.get("content"))}
    if role == "tool":
        return message | {"tool_call_id": body.get("id") or "call"}
    if not (message["content"] or body.get("tool_calls")) and role != "assistant":
        raise Unreadable(NO_CONTENT)
    return message | present(tool_calls=decoded(body.get("tool_calls")) or None)


def _holds_results(message: Json) -> bool:
    blocks = objects(message["content"])
    return any("toolResult" in block or block.get("type") == "tool_result" for block in blocks)


def _indexed(attributes: Json) -> dict[str, list[Json]]:
    """`gen_ai.prompt.0.role` and its like, as lists."""
    lists: dict[str, dict[int, Json]] = {}
    for key, value in attributes.items():
        if found := _INDEXED.fullmatch(key):
            lists.setdefault(found[1], {}).setdefault(int(found[2]), {})[found[3]] = value
    return {name: [items[at] for at in sorted(items)] for name, items in lists.items()}


def _indexed_message(fields: Json) -> Json:
    calls: list[Json] = []
    while f"{(key := f'tool_calls.{len(calls)}')}.name" in fields:
        calls.append(_call(fields.get(f"{key}.id"), fields[f"{key}.name"], fields.get(f"{key}.arguments")))
    message = {"role": fields.get("role") or "user", "content": _content(fields.get("content"))}
    return message | present(tool_calls=calls or None, tool_call_id=fields.get("tool_call_id"))


def _content(given: Any) -> Any:
    """An attribute holds a list of blocks as text. Any other JSON in it is what the message said."""
    blocks = decoded(given) if isinstance(given, str) and given.startswith("[{") else given
    are_blocks = isinstance(blocks, list) and all(
        isinstance(block, dict) and _BLOCK.fullmatch(str(block.get("type") or next(iter(block), "")))
        for block in blocks
    )
    return blocks if are_blocks else given if given is None or isinstance(given, str) else _as_text(given)
