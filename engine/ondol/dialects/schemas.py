"""JSON schemas, as providers that enforce one take them. Each refuses a schema outside its own subset.

Keys keep the author's order, which is the order in which the model writes.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeVar

import orjson

from ondol.dialects.fields import merged, without_markers
from ondol.jsontext import Json, present
from ondol.spec import Spec, Tool

Result = TypeVar("Result")

_LONGEST_REMEMBERED = 32_000
_BY_NAME = ("properties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf")
SAYS_WHAT_IT_IS = frozenset({"type", "enum", "const", "$ref", *_LISTED})
_CLAUDE_KEYWORDS = SAYS_WHAT_IT_IS | {
    *(*_BY_NAME, "required", "additionalProperties", "items", "title", "description"),
}
_CLAUDE_VALUES = {
    "format": ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
    "minItems": (0, 1),
}
_FOR_VALIDATORS = ("$schema", "$id", "$comment")
_OPENAI_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$defs", "$ref", "title", "description", "pattern", "minimum", "maximum", "minItems", "maxItems"}
)


def _remembered(work: Callable[[Json], Result]) -> Callable[[Json], Result]:
    """These run at every render. Callers share a result, so none may change it."""
    by_text = lru_cache(maxsize=2048)(lambda text: work(orjson.loads(text)))

    def remembered(schema: Json) -> Result:
        text = orjson.dumps(schema)
        return by_text(text) if len(text) <= _LONGEST_REMEMBERED else work(orjson.loads(text))

    return remembered


def declaration(
    tool: Tool, schema_field: str, enforceable: Callable[[Json], Json] | None = None, defers: bool = False
) -> Json:
    """A tool as every dialect writes it. With `enforceable`, the provider has strict tools."""
    declared: Json = {"name": tool.name}
    if description := tool.description:
        declared["description"] = description
    if enforceable and tool.strict:
        declared |= {schema_field: enforceable(tool.parameters), "strict": True}
    else:
        declared[schema_field] = tool.parameters
    if defers and tool.defer_loading:
        declared["defer_loading"] = True
    return merged(declared, without_markers(tool.extra)[0]) if tool.extra else declared


def provider_tools(spec: Spec) -> list[Json]:
    """As the author wrote them, but for cache markers, which Ondol places itself."""
    return [bare for tool in spec.provider_tools if (bare := without_markers(tool)[0])]


def with_labels(schema: Json, labels: Json) -> Json:
    """Puts a schema's name and description inside it, for a provider that has no fields for them."""
    if not labels:
        return schema
    name, title = labels.get("name"), schema.get("title")
    texts = [name if title else None, labels.get("description"), schema.get("description")]
    description = "\n".join(dict.fromkeys(str(text) for text in texts if text and text != title))
    return schema | present(title=title or name, description=description or None)


@_remembered
def closed(schema: Json) -> Json:
    """With no room in any object for properties that it does not list."""
    for _, part in parts(schema, ""):
        if "object" in types(part):
            part.setdefault("properties", {})
            part["additionalProperties"] = False
    return schema


@_remembered
def for_claude(schema: Json) -> Json:
    """Closed, and with the limits that Claude cannot enforce, such as `maximum`, told to it as text."""
    schema = deepcopy(closed(schema))
    for _, part in parts(schema, ""):
        for key in _FOR_VALIDATORS:
            part.pop(key, None)
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
        if part.keys() & {"enum", "const"} and isinstance(part.get("type"), list):
            del part["type"]
        if told := {key: part.pop(key) for key in list(part) if not _claude_takes(key, part[key])}:
            text = f"{part.get('description', '')}\n\nSchema: {orjson.dumps(told).decode()}"
            part["description"] = text.lstrip()
    return schema


@_remembered
def fits_openai_strict(schema: Json) -> bool:
    return schema.get("type") == "object" and "anyOf" not in schema and _is_strict(schema)


def parts(schema: Any, path: str, definitions: bool = True) -> Iterator[tuple[str, Json]]:
    """The schema and each one inside it, with its dotted path."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    by_name = _BY_NAME if definitions else ("properties",)
    for key, value in schema.items():
        if key == "items":
            yield from parts(value, f"{path}.items", definitions)
        elif (key in by_name and isinstance(value, dict)) or (key in _LISTED and isinstance(value, list)):
            for name, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from parts(child, f"{path}.{key}.{name}", definitions)


def types(schema: Json) -> list[Any]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind]


def _claude_takes(key: str, value: Any) -> bool:
    return key in _CLAUDE_KEYWORDS or value in _CLAUDE_VALUES.get(key, ())


def requires_all(schema: Json) -> bool:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    are_well_formed = isinstance(properties, dict) and isinstance(required, list)
    return are_well_formed and set(map(str, required)) == properties.keys()


def _is_strict(schema: Any) -> bool:
    if not (isinstance(schema, dict) and schema.keys() <= _OPENAI_KEYWORDS):
        return False
    if "$ref" in schema:
        return len(schema) == 1
    properties, definitions = schema.get("properties", {}), schema.get("$defs", {})
    choices = schema.get("anyOf", [])
    if not (isinstance(properties, dict) and isinstance(definitions, dict) and isinstance(choices, list)):
        return False
    if "object" in types(schema) and not (
        schema.get("additionalProperties") is False and requires_all(schema)
    ):
        return False
    items = [schema.get("items")] if "array" in types(schema) else []
    children = [*properties.values(), *definitions.values(), *choices, *items]
    return bool(schema.get("type") or choices) and all(map(_is_strict, children))
