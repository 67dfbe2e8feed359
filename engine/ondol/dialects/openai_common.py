"""What OpenAI's two APIs share: addresses, Azure, sampling rules and strict schemas."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar
from urllib.parse import quote

from ondol.catalog.model import Model
from ondol.dialects import schemas
from ondol.dialects.base import Dialect, Refusal
from ondol.dialects.endpoints import Headers, Target, bad_connection, json_headers, url_part
from ondol.dialects.turns import Turn
from ondol.jsontext import Json
from ondol.spec import Spec

SMALLEST_OUTPUT_CAP = 16


class OpenAiDialect(Dialect):
    system_first = False
    marks_assistant = False
    cloud_option = "azure"
    _enforces_strict_tools: ClassVar[bool] = True

    def _endpoint(self, target: Target) -> tuple[str, Headers]:
        path = target.path.removeprefix("/v1")
        if target.options.get(self.cloud_option):
            return _azure_url(target, path), json_headers(target.api_key, "api-key")
        return target.url("https://api.openai.com/v1", path), json_headers(target.api_key)

    def _refusals(self, spec: Spec, model: Model) -> Iterator[Refusal]:
        if self._enforces_strict_tools:
            for attr, schema in schemas.strict_tools(spec).items():
                for path in islice(schemas.open_ended(schema, attr), 1):
                    yield Refusal(path, "A strict tool needs a `type` here, and an object its `properties`.")
                for path in islice(schemas.with_optional_properties(schema, attr), 1):
                    yield Refusal(path, "OpenAI's strict tools need every property listed in `required`.")
        if "sampling_with_effort" in model.refuses and reasons(spec):
            advice = "while it reasons. Leave it out, or set `effort` to `none`."
            if spec.params.temperature not in (None, 1):
                yield Refusal("params.temperature", f"{model.id} refuses `temperature` {advice}")
            if spec.params.top_p not in (None, 1):
                yield Refusal("params.top_p", f"{model.id} refuses `top_p` {advice}")


def _azure_url(target: Target, path: str) -> str:
    if not target.base_url:
        raise bad_connection("Azure needs the resource's endpoint as its base URL.", "base_url")
    root = re.sub(r"(/openai(/v1)?)?/*$", "/openai", target.base_url, count=1)
    if not target.options.get("api_version"):
        return f"{root}/v1{path}"
    if path == "/chat/completions":
        path = f"/deployments/{quote(target.model_id, safe='')}{path}"
    return f"{root}{path}?api-version={url_part(target.options, 'api_version')}"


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
    return {"name": "response", "strict": schemas.fits_openai_strict(schema), "schema": schema}
