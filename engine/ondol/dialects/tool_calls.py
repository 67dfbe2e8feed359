"""A stream's tool calls as text for a person to read. No two dialects share a field, so none is named."""

from collections.abc import Iterator
from typing import Any

import orjson

from ondol.dialects.usage import dig, objects, string
from ondol.jsontext import Json


def tool_call_text(event: Json) -> str:
    """What this event adds: a line with the tool's name where a call starts, then its arguments."""
    text = ""
    for name, arguments in _pieces(event):
        if string(name):
            text += f"\n→ {name} "
        text += string(arguments) or ""
    return text


def _pieces(event: Json) -> Iterator[tuple[Any, Any]]:
    # Anthropic
    yield dig(event, "content_block", "name"), dig(event, "delta", "partial_json")
    # Bedrock
    yield dig(event, "contentBlockStart", "start", "toolUse", "name"), None
    yield None, dig(event, "contentBlockDelta", "delta", "toolUse", "input")
    # Responses
    if event.get("type") == "response.output_item.added":
        yield dig(event, "item", "name"), None
    if event.get("type") == "response.function_call_arguments.delta":
        yield None, event.get("delta")
    # Chat Completions
    for choice in objects(event.get("choices"))[:1]:
        for call in objects(dig(choice, "delta", "tool_calls")):
            yield dig(call, "function", "name"), dig(call, "function", "arguments")
    # Gemini
    for candidate in objects(event.get("candidates"))[:1]:
        for call in objects(
            [part.get("functionCall") for part in objects(dig(candidate, "content", "parts"))]
        ):
            yield call.get("name"), orjson.dumps(call.get("args", {})).decode()
