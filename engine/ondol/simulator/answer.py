"""What the simulated model says."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import cycle, groupby, islice
from typing import Any, Literal, NamedTuple

from .exchange import Exchange
from .prompt import BYTES_PER_TOKEN, count_tokens
from .wire import Json

TEXT = "Simulated answer: no model was called, and this text comes from Ondol's simulator."
THOUGHT = "Simulated thinking: no model was called."
MAX_VALUES = 1000


class ToolCall(NamedTuple):
    name: str
    arguments: str


@dataclass(slots=True)
class Question:
    """What decides the answer, in any dialect."""

    max_tokens: int | None
    schema: Json | None
    tools: dict[str, Any]  # names to schemas; empty when the request forbids their use
    forced: str | None  # the tool that must be called, or "" for any
    steps: int
    thinks: bool = False
    parallel: bool = True


@dataclass(slots=True)
class Answer:
    text: str
    stop: Literal["end", "length", "tool"]
    calls: list[ToolCall] = field(default_factory=list)
    thought: str = ""

    @property
    def thought_tokens(self) -> int:
        return count_tokens(self.thought)

    @property
    def tokens(self) -> int:
        arguments = sum(count_tokens(call.arguments) for call in self.calls)
        return self.thought_tokens + count_tokens(self.text) + arguments


def deltas(text: str) -> list[str]:
    return re.findall(r"(?s).{1,24}", text)


def steps_taken(messages: Iterable[tuple[bool, bool]]) -> int:
    """The model's turns since it last answered with no tool call.

    Each message is given as whether it is the model's, and whether it calls a tool.
    """
    steps = 0
    for is_models, turn in groupby(messages, key=lambda message: message[0]):
        if is_models:
            steps = steps + 1 if any(calls for _, calls in turn) else 0
    return steps


def answer(question: Question, exchange: Exchange) -> Answer:
    settings, tools, forced = exchange.settings, question.tools, question.forced
    is_step = question.steps < settings.tool_steps
    if tools and (is_step or forced is not None):
        count = settings.parallel_calls if is_step and question.parallel else 1
        names = islice(cycle([forced] if forced and forced in tools else tools), count)
        whole = Answer("", "tool", [ToolCall(name, _example(tools[name] or {})) for name in names])
    else:
        whole = Answer(
            _scripted(exchange) or (TEXT if question.schema is None else _example(question.schema)), "end"
        )
    if question.thinks and settings.thinking:
        whole.thought = THOUGHT
    if question.max_tokens is None or whole.tokens <= question.max_tokens:
        return whole
    text = whole.text or whole.calls[0].arguments
    return Answer(text[: question.max_tokens * BYTES_PER_TOKEN], "length")


def _scripted(exchange: Exchange) -> str | None:
    """The answer to the first cue that the request holds. Now and then it strays to another cue's."""
    answers, chance = exchange.settings.answers, exchange.state.random
    request = json.dumps(exchange.body, ensure_ascii=False) if answers else ""
    said = next(
        (text for cue, text in answers.items() if json.dumps(cue, ensure_ascii=False)[1:-1] in request), None
    )
    others = [text for text in answers.values() if text != said]
    return (
        chance.choice(others) if said and others and chance.random() < exchange.settings.stray_rate else said
    )


def _example(root: Json) -> str:
    """JSON with the types and required properties of a schema."""
    budget = iter(range(MAX_VALUES))  # schemas can be recursive

    def value(schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict) or depth > 20 or next(budget, None) is None:
            return None
        if "$ref" in schema:
            definitions = root.get("$defs") or root.get("definitions") or {}
            return value(definitions.get(schema["$ref"].rpartition("/")[2]), depth + 1)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return schema["enum"][0]
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return None if {"type": "null"} in choices else value(choices[0], depth + 1)
        kind = schema.get("type") or "object"
        match (kind[0] if isinstance(kind, list) else kind).lower():
            case "object":
                properties = schema.get("properties", {})
                names = schema.get("required") or properties
                return {name: value(properties.get(name), depth + 1) for name in names}
            case "array":
                count = min(int(schema.get("minItems", 0)), 20)
                return [value(schema.get("items"), depth + 1) for _ in range(count)]
            case "integer" | "number":
                return schema.get("minimum", 0)
            case other:
                return {"string": "simulated", "boolean": False}.get(other)

    return json.dumps(value(root, 0))
