"""The settings of Converse and of Gemini, which stand in objects of their own, as other APIs spell them."""

import re
from typing import Any

import orjson

from ondol.dialects.usage import as_object, dig, objects
from ondol.jsontext import Json, present

_MODES = {"auto": "auto", "any": "required", "none": "none"}


def flattened(given: Json) -> Json:
    """What it does not know stays as it is, so settings in any other form pass through."""
    flat: Json = {}
    for original, value in given.items():
        name = snake_case(original)
        if name == "inference_config" and isinstance(value, dict):
            flat |= value
        elif name == "generation_config" and isinstance(value, dict):
            flat |= flattened(value)
        elif name in ("response_schema", "response_json_schema") and isinstance(value, dict):
            flat["response_format"] = {"type": "json_schema", "schema": _json_schema(value)}
        elif name == "thinking_config" and (level := _field(value, "thinking_level")):
            rest = {key: each for key, each in value.items() if snake_case(key) != "thinking_level"}
            flat |= present(reasoning_effort=str(level).lower(), thinking_config=rest or None)
        elif name == "tool_config":
            flat |= present(tool_choice=_tool_choice(value))
        elif original == "outputConfig" and isinstance(value, dict):
            flat |= present(reasoning_effort=value.get("effort"), response_format=_text_format(value))
        elif name in ("tools", "functions") and isinstance(value, list):
            flat["tools"] = [tool for each in value for tool in _tools(each)]
        else:
            flat[original] = value
    if "response_format" in flat:  # A schema implies it.
        flat = {name: value for name, value in flat.items() if snake_case(name) != "response_mime_type"}
    return flat


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _field(fields: Any, name: str) -> Any:
    """Google's API takes a field in either spelling."""
    return next((value for key, value in (as_object(fields) or {}).items() if snake_case(key) == name), None)


def _tools(given: Any) -> list[Any]:
    match given:
        case {"cachePoint": _}:
            return []
        case {"toolSpec": dict(tool)}:
            fields = {name: value for name, value in tool.items() if name != "inputSchema"}
            return [fields | {"parameters": dig(tool, "inputSchema", "json")}]
    if (functions := _field(given, "function_declarations")) is None:
        return [given]
    own = [{name: value} for name, value in given.items() if snake_case(name) != "function_declarations"]
    return [*map(_function, objects(functions)), *own]


def _function(given: Json) -> Json:
    schema = _field(given, "parameters_json_schema") or _json_schema(given.get("parameters"))
    return {name: value for name, value in given.items() if not name.startswith("parameters")} | {
        "parameters": schema
    }


def _json_schema(schema: Any) -> Any:
    """Gemini's own kind of schema has its types in capitals."""
    if isinstance(schema, list):
        return [_json_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _json_schema(value)
        for key, value in schema.items()
    }


def _tool_choice(config: Any) -> str | None:
    if choice := as_object(dig(config, "toolChoice")):
        name: str | None = dig(choice, "tool", "name")
        return name or _MODES.get(next(iter(choice)))
    calling = _field(config, "function_calling_config")
    mode, names = str(_field(calling, "mode")).lower(), _field(calling, "allowed_function_names")
    return names[0] if mode == "any" and isinstance(names, list) and len(names) == 1 else _MODES.get(mode)


def _text_format(config: Json) -> Json | None:
    try:
        schema = orjson.loads(dig(config, "textFormat", "structure", "jsonSchema", "schema") or "")
    except orjson.JSONDecodeError:
        return None
    return {"type": "json_schema", "schema": schema}
