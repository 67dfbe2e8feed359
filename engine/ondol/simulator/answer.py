"""What the simulated model says."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from .prompt import BYTES_PER_TOKEN, count_tokens
from .wire import Json

TEXT = "Simulated answer: no model was called, and this text comes from Ondol's simulator."
MAX_VALUES = 1000


@dataclass(slots=True)
class Answer:
    text: str  # for a tool call, its arguments
    stop: Literal["end", "length", "tool"]
    tool: str = ""

    @property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @property
    def deltas(self) -> list[str]:
        return re.findall(r"(?s).{1,24}", self.text)


def answer(max_tokens: int | None, schema: Json | None, tools: dict[str, Any], forced: str | None) -> Answer:
    """`tools` maps names to schemas. `forced` is the tool that must be called, or "" for any."""
    if forced is not None and tools:
        name = forced if forced in tools else next(iter(tools))
        whole = Answer(_example(tools[name] or {"type": "object"}), "tool", name)
    else:
        whole = Answer(TEXT if schema is None else _example(schema), "end")
    if max_tokens is None or whole.tokens <= max_tokens:
        return whole
    return Answer(whole.text[: max_tokens * BYTES_PER_TOKEN], "length")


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
