"""What a model said, and when two answers are the same.

Text is the same but for case, spacing, a closing full stop, and quotes or emphasis around all of it. JSON is
the same as data, in any order of keys. Tool calls are the same by name and arguments, in any order, whatever
text stands beside them. Nothing is "nearly" the same: "is eligible" is very like "is not eligible".
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from ondol.dialects import Dialect
from ondol.dialects.usage import dig, objects
from ondol.jsontext import Json, loads, nests_too_deep

_FENCED = re.compile(r"```[\w-]*+[ \t]*+\n(.*)```", re.DOTALL)
_AROUND = "\"'`*_“”‘’ "


@dataclass(frozen=True, slots=True)
class Output:
    text: str = ""
    tool_calls: list[Json] = field(default_factory=list)
    """Each has a `name` and `arguments`."""

    @classmethod
    def read(cls, dialect: Dialect, response: Json) -> Self:
        calls = [
            {"name": str(name), "arguments": data_in(arguments) if isinstance(arguments, str) else arguments}
            for name, arguments in _tool_calls(response)
        ]
        return cls(dialect.reply(response).text, calls)

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.tool_calls)

    @property
    def data(self) -> Any:
        """Its tool calls, else the JSON that it is, else its text."""
        return _in_order(self.tool_calls or data_in(self.text))

    @property
    def shown(self) -> str:
        """For a person or a judge to read."""
        calls = (f"→ {call['name']} {as_text(call['arguments'])}" for call in self.tool_calls)
        return "\n".join(filter(None, [self.text, *calls]))


def _tool_calls(response: Json) -> Iterator[tuple[Any, Any]]:
    # Anthropic
    for block in objects(response.get("content")):
        if block.get("type") == "tool_use":
            yield block.get("name"), block.get("input")
    # Bedrock
    for block in objects(dig(response, "output", "message", "content")):
        if "toolUse" in block:
            yield dig(block, "toolUse", "name"), dig(block, "toolUse", "input")
    # Responses
    for item in objects(response.get("output")):
        if item.get("type") in ("function_call", "custom_tool_call"):
            yield item.get("name"), item.get("arguments", item.get("input"))
    # Chat Completions
    for choice in objects(response.get("choices"))[:1]:
        for call in objects(dig(choice, "message", "tool_calls")):
            yield dig(call, "function", "name"), dig(call, "function", "arguments") or {}
    # Gemini
    for candidate in objects(response.get("candidates"))[:1]:
        for call in objects(
            [part.get("functionCall") for part in objects(dig(candidate, "content", "parts"))]
        ):
            yield call.get("name"), call.get("args", {})


def data_in(text: str) -> Any:
    """The JSON that the text is, with or without a code fence around it. Else the text."""
    fenced = _FENCED.fullmatch(text.strip())
    text = fenced[1] if fenced else text
    with suppress(orjson.JSONDecodeError):
        if not nests_too_deep(data := loads(text)):
            return data
    return text


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def as_data(value: Any) -> Any:
    """An expected answer in the form of `Output.data`. A spreadsheet gives JSON as text."""
    return _in_order(data_in(value) if isinstance(value, str) else value)


def is_tool_call(data: Any) -> bool:
    return isinstance(data, dict) and data.keys() == {"name", "arguments"}


def _in_order(data: Any) -> Any:
    """Parallel tool calls have no order, and a single one needs no list."""
    if not (isinstance(data, list) and data and all(map(is_tool_call, data))):
        return data
    calls = sorted(data, key=lambda call: orjson.dumps(call, option=orjson.OPT_SORT_KEYS))
    return calls if len(calls) > 1 else calls[0]


def plain(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return folded.lstrip(_AROUND).rstrip(_AROUND + ".!。") or folded


def same(one: Any, other: Any) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return plain(as_text(one)) == plain(as_text(other))
    return _same_json(one, other)


def _same_json(one: Any, other: Any) -> bool:
    """As `==`, which would take true for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
