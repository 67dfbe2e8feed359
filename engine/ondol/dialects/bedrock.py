"""Amazon Bedrock's Converse API."""

from base64 import b64decode
from typing import Any
from urllib.parse import quote

import orjson

from ondol.catalog.model import Model
from ondol.dialects import fields
from ondol.dialects.anthropic import BINDING_BETA, smallest_cap, unbound
from ondol.dialects.base import Dialect
from ondol.dialects.endpoints import Headers, Target, json_headers, url_part
from ondol.dialects.messages.bedrock import TOOL_BLOCKS, BedrockMessages, block_kinds, cache_point
from ondol.dialects.schemas import declaration, for_claude, provider_tools
from ondol.dialects.streams import AwsEventStream, Decoder
from ondol.dialects.turns import Turns, with_tail
from ondol.dialects.usage import dig
from ondol.errors import RenderError
from ondol.jsontext import Json, present
from ondol.spec import Spec

_TOOL_MODES = {"auto": "auto", "required": "any"}
_CALLERS_JSON = ("input", "json")
_BLOBS = ("bytes", "redactedContent")


class Bedrock(Dialect):
    name = "bedrock"
    listing_path = "/async-invoke"
    messages = BedrockMessages(name)
    system_first = True
    marks_assistant = True
    look_back_blocks = 20

    _keyed_settings = ("tools", "response_schema", "effort", "tool_choice")
    keyed_fields = (
        *("toolConfig", "outputConfig"),
        *("additionalModelRequestFields.thinking", "additionalModelRequestFields.output_config"),
    )
    _reserved = frozenset({"modelId", "system", "messages"})

    def path(self, model: Model) -> str:
        return f"/model/{quote(model.id, safe='')}/converse"

    def _settings(self, spec: Spec, model: Model) -> Json:
        params = spec.params
        body: Json = {}
        if inference := present(
            maxTokens=params.max_tokens,
            temperature=params.temperature,
            topP=params.top_p,
            stopSequences=list(params.stop) or None,
        ):
            body["inferenceConfig"] = inference
        choice = params.tool_choice
        if (spec.tools or spec.provider_tools) and choice != "none":
            tools = [declaration(tool, "inputSchema", for_claude) for tool in spec.tools]
            tools = [tool | {"inputSchema": {"json": tool["inputSchema"]}} for tool in tools]
            body["toolConfig"] = {"tools": [*({"toolSpec": tool} for tool in tools), *provider_tools(spec)]}
            if choice:
                mode = _TOOL_MODES.get(choice)
                body["toolConfig"]["toolChoice"] = {mode: {}} if mode else {"tool": {"name": choice}}
        if params.effort:
            body["outputConfig"] = {"effort": params.effort}
        if spec.response_schema is not None:
            text = orjson.dumps(for_claude(spec.response_schema)).decode()
            schema = {"name": "response", **spec.response_schema_labels, "schema": text}
            text_format = {"type": "json_schema", "structure": {"jsonSchema": schema}}
            body.setdefault("outputConfig", {})["textFormat"] = text_format
        return body

    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        return fields.system_and_messages(system, messages)

    def check_messages(self, body: Json) -> None:
        if "toolConfig" not in body and not TOOL_BLOCKS.isdisjoint(block_kinds(body["messages"])):
            detail = (
                "The messages hold tool calls or results, and Bedrock takes those only beside the tools "
                "themselves. Add the tools to the spec."
            )
            raise RenderError("invalid_message", detail, attr="variables")

    def dropping_stale_thinking(self, body: Json) -> tuple[Json, Headers]:
        own = body.get("additionalModelRequestFields", {})
        if not isinstance(own, dict) or not (thinking := unbound(own.get("thinking"))):
            return body, {}
        betas = own.get("anthropic_beta")
        betas = [*(betas if isinstance(betas, list) else ()), BINDING_BETA]
        return body | {
            "additionalModelRequestFields": own | {"thinking": thinking, "anthropic_beta": betas}
        }, {}

    def marks_tools(self, spec: Spec, model: Model) -> bool:
        return (
            model.markers
            and "marked_tools" not in model.refuses
            and "toolConfig" in self._settings(spec, model)
        )

    def mark_tools(self, body: Json, ttl: str) -> None:
        config = body["toolConfig"]
        body["toolConfig"] = config | {"tools": [*config["tools"], cache_point(ttl)]}

    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        body = self.body(spec, model, with_tail(model, turns))
        cap = smallest_cap(dig(body, "additionalModelRequestFields", "thinking"))
        return fields.merged({"inferenceConfig": {"maxTokens": cap}}, body)

    def output_cap(self, body: Json) -> int | None:
        cap: int | None = dig(body, "inferenceConfig", "maxTokens")
        return cap

    def sdk_kwargs(self, model: Model, body: Json) -> Json:
        try:
            return {"modelId": model.id, **body, "messages": _with_bytes(body["messages"])}
        except ValueError:
            raise self.messages.refusal("a file's `bytes` must be base64 text") from None

    def _endpoint(self, target: Target) -> tuple[str, Headers]:
        region = "" if target.base_url else url_part(target.options, "region")
        path = f"{target.path}-stream" if target.stream else target.path
        return target.url(f"https://bedrock-runtime.{region}.amazonaws.com", path), json_headers(
            target.api_key
        )

    def streaming(self, body: Json) -> Json:
        return body

    def decoder(self) -> Decoder:
        return AwsEventStream()


def _with_bytes(value: Any, key: str = "") -> Any:
    """boto3 takes files as bytes and encodes them, so base64 text would be encoded twice."""
    if isinstance(value, str):
        return b64decode(value) if key in _BLOBS else value
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    if isinstance(value, dict) and key not in _CALLERS_JSON:
        return {name: _with_bytes(child, name) for name, child in value.items()}
    return value
