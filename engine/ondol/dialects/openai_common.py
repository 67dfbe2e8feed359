"""What OpenAI's two APIs share: addresses, Azure, sampling rules and strict schemas."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import orjson

from ondol.catalog.model import Model
from ondol.dialects.base import Dialect, Refusal, Turn
from ondol.dialects.endpoints import Headers, Options, bad_connection, json_headers, url_part
from ondol.jsontext import Json
from ondol.spec import Spec

SMALLEST_OUTPUT_CAP = 16

_STRICT_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$defs", "$ref", "title", "description", "pattern", "minimum", "maximum", "minItems", "maxItems"}
)


class OpenAiDialect(Dialect):
    system_first = False
    marks_assistant = False
    looks_back = False
    cloud_option = "azure"

    def endpoint(
        self,
        base_url: str | None,
        path: str,
        api_key: str | None,
        options: Options,
        stream: bool = False,
        model_id: str = "",
    ) -> tuple[str, Headers]:
        path = path.removeprefix("/v1")
        if options.get(self.cloud_option):
            return _azure_url(base_url, path, options, model_id), json_headers(api_key, "api-key")
        return (base_url or "https://api.openai.com/v1").rstrip("/") + path, json_headers(api_key)

    def _refusals(self, spec: Spec, model: Model) -> Iterator[Refusal]:
        if "sampling_with_effort" in model.refuses and reasons(spec):
            advice = "while it reasons. Leave it out, or set `effort` to `none`."
            if spec.params.temperature not in (None, 1):
                yield Refusal("params.temperature", f"{model.id} refuses `temperature` {advice}")
            if spec.params.top_p not in (None, 1):
                yield Refusal("params.top_p", f"{model.id} refuses `top_p` {advice}")


def _azure_url(base_url: str | None, path: str, options: Options, model_id: str) -> str:
    if not base_url:
        raise bad_connection("Azure needs the resource's endpoint as its base URL.", "base_url")
    root = re.sub(r"(/openai(/v1)?)?/*$", "/openai", base_url, count=1)
    if not options.get("api_version"):
        return f"{root}/v1{path}"
    if path == "/chat/completions":
        path = f"/deployments/{quote(model_id, safe='')}{path}"
    return f"{root}{path}?api-version={url_part(options, 'api_version')}"


def reasons(spec: Spec) -> bool:
    return spec.params.effort not in (None, "", "none")


def breakpoint_marker(ttl: str) -> Json:
    return {"mode": "explicit", "ttl": ttl} if ttl == "12h" else {"mode": "explicit"}


def text_parts(turn: Turn, kind: str) -> list[Json]:
    return [
        {"type": kind, "text": block.text, "prompt_cache_breakpoint": breakpoint_marker(block.ttl)}
        if block.ttl
        else {"type": kind, "text": block.text}
        for block in turn.blocks
    ]


def named_schema(schema: Json) -> Json:
    """Strict mode enforces a schema, but refuses any outside its subset: ask for it only inside."""
    return {"name": "response", "strict": _fits_strict_mode(orjson.dumps(schema)), "schema": schema}


@lru_cache(maxsize=256)
def _fits_strict_mode(schema_json: bytes) -> bool:
    schema = orjson.loads(schema_json)
    return schema.get("type") == "object" and "anyOf" not in schema and _is_closed(schema)


def _is_closed(schema: Any) -> bool:
    if not (isinstance(schema, dict) and schema.keys() <= _STRICT_KEYWORDS):
        return False
    if "$ref" in schema:
        return len(schema) == 1
    properties, definitions = schema.get("properties", {}), schema.get("$defs", {})
    choices, kind = schema.get("anyOf", []), str(schema.get("type", ""))
    if not (isinstance(properties, dict) and isinstance(definitions, dict) and isinstance(choices, list)):
        return False
    children = [*properties.values(), *definitions.values(), *choices]
    if "array" in kind:
        children.append(schema.get("items"))
    if "object" in kind:
        required = schema.get("required", [])
        all_required = isinstance(required, list) and set(map(str, required)) == properties.keys()
        if schema.get("additionalProperties") is not False or not all_required:
            return False
    return bool(kind or choices) and all(map(_is_closed, children))
