"""What OpenAI's two APIs share: addresses, Azure and strict schemas."""

import re
from typing import ClassVar
from urllib.parse import quote

from ondol.catalog.model import Model
from ondol.dialects import schemas
from ondol.dialects.base import Dialect
from ondol.dialects.endpoints import Headers, Target, bad_connection, json_headers, url_part
from ondol.jsontext import Json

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


def _azure_url(target: Target, path: str) -> str:
    if not target.base_url:
        raise bad_connection("Azure needs the resource's endpoint as its base URL.", "base_url")
    root = re.sub(r"(/openai(/v1)?)?/*$", "/openai", target.base_url, count=1)
    if not target.options.get("api_version"):
        return f"{root}/v1{path}"
    if path == "/chat/completions":
        path = f"/deployments/{quote(target.model_id, safe='')}{path}"
    return f"{root}{path}?api-version={url_part(target.options, 'api_version')}"


def in_explicit_mode(body: Json, model: Model) -> Json:
    """Where OpenAI takes markers, even if there is none: its default bills the whole prompt as a write."""
    if not (model.markers and (model.dialect in ("openai", "openai-chat") or model.openai_markers)):
        return body
    return body | {"prompt_cache_options": (body.get("prompt_cache_options") or {}) | {"mode": "explicit"}}


def named_schema(schema: Json, labels: Json) -> Json:
    """Strict mode enforces a schema, but refuses any outside its subset: ask for it only inside."""
    return {"name": "response", **labels, "strict": schemas.fits_openai_strict(schema), "schema": schema}
