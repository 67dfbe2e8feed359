"""Anthropic's Messages API, direct and on Vertex."""

from typing import Any
from urllib.parse import quote

from ondol.catalog.model import Model
from ondol.dialects import fields
from ondol.dialects.base import DEFAULT_MAX_TOKENS, Dialect
from ondol.dialects.endpoints import Headers, Options, Target, json_headers, vertex_origin, vertex_parent
from ondol.dialects.messages.anthropic import AnthropicMessages, cache_control
from ondol.dialects.schemas import declaration, for_claude, provider_tools, with_labels
from ondol.dialects.turns import Turns, with_tail
from ondol.dialects.usage import dig
from ondol.jsontext import Json
from ondol.spec import Spec

API_VERSION = "2026-10-21"
BINDING_BETA = "thinking-binding-controls-2026-08-01"

_TOOL_MODES = {"auto": "auto", "required": "any", "none": "none"}


class Anthropic(Dialect):
    name = "anthropic"
    messages = AnthropicMessages(name)
    system_first = True
    marks_assistant = True
    look_back_blocks = 20
    defers_tools = True
    cloud_option = "project"

    _keyed_settings = ("tools", "response_schema", "effort", "tool_choice")
    keyed_fields = (
        "tools",
        "tool_choice",
        "thinking",
        "speed",
        "output_config.effort",
        "output_config.format",
    )
    _reserved = frozenset({"system", "messages", "stream"})
    _sdk_arguments = _reserved | {
        "model",
        "max_tokens",
        "stop_sequences",
        "tools",
        "tool_choice",
        "output_config",
    }

    def path(self, model: Model) -> str:
        return "/v1/messages"

    def _settings(self, spec: Spec, model: Model) -> Json:
        params = spec.params
        body: Json = {"model": model.id, "max_tokens": params.max_tokens or DEFAULT_MAX_TOKENS}
        if params.stop:
            body["stop_sequences"] = list(params.stop)
        if spec.tools:
            body["tools"] = [
                declaration(tool, "input_schema", for_claude, defers=True) for tool in spec.tools
            ]
        if spec.provider_tools:
            body["tools"] = [*body.get("tools", ()), *provider_tools(spec)]
        if choice := params.tool_choice:
            mode = _TOOL_MODES.get(choice)
            body["tool_choice"] = {"type": mode} if mode else {"type": "tool", "name": choice}
        if params.effort:
            body["output_config"] = {"effort": params.effort}
        if spec.response_schema is not None:
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": for_claude(with_labels(spec.response_schema, spec.response_schema_labels)),
            }
        return body

    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        return fields.system_and_messages(system, messages)

    def dropping_stale_thinking(self, body: Json) -> tuple[Json, Headers]:
        thinking = unbound(body.get("thinking"))
        return (body | {"thinking": thinking}, {"anthropic-beta": BINDING_BETA}) if thinking else (body, {})

    def _keyed_tools(self, spec: Spec) -> list[Json]:
        """Claude's cache leaves deferred tools out. To be safe, it counts whether there are any."""
        tools = super()._keyed_tools(spec)
        loaded = [tool for tool in tools if not tool.get("defer_loading")]
        return tools if len(loaded) == len(tools) else [*loaded, {"defer_loading": True}]

    def marks_tools(self, spec: Spec, model: Model) -> bool:
        return bool(model.markers and (spec.tools or spec.provider_tools)) and any(
            not tool.get("defer_loading") for tool in self._settings(spec, model)["tools"]
        )

    def mark_tools(self, body: Json, ttl: str) -> None:
        # A deferred tool is no part of the prefix, and takes no marker.
        tools = body["tools"]
        last = max(at for at, tool in enumerate(tools) if not tool.get("defer_loading"))
        body["tools"] = [
            *tools[:last],
            tools[last] | {"cache_control": cache_control(ttl)},
            *tools[last + 1 :],
        ]

    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        body = self.body(spec, model, with_tail(model, turns))
        # These settings refuse a cap of 0, and dropping them would warm another prefix.
        needs_output = (
            model.warm != "no_output"
            or dig(body, "output_config", "format")
            or dig(body, "tool_choice", "type") in ("any", "tool")
            or dig(body, "thinking", "type") == "enabled"
        )
        body["max_tokens"] = smallest_cap(body.get("thinking")) if needs_output else 0
        return body

    def output_cap(self, body: Json) -> int | None:
        return body.get("max_tokens")

    def _endpoint(self, target: Target) -> tuple[str, Headers]:
        headers = json_headers(target.api_key)
        if target.options.get(self.cloud_option):
            return _vertex_url(target), headers
        return target.url("https://api.anthropic.com", target.path), headers | {
            "anthropic-version": API_VERSION
        }

    def _for_cloud(self, body: Json, options: Options) -> Json:
        return fields.without(body, ("model", "diagnostics")) | {"anthropic_version": API_VERSION}

    def with_diagnostics(self, model: Model, body: Json, previous_id: str | None) -> Json:
        return body | {"diagnostics": {"previous_message_id": previous_id}}


def unbound(thinking: Any) -> Json | None:
    """The `thinking` setting that drops stale blocks. Only adaptive thinking, the default, has one."""
    if thinking is not None and (dig(thinking, "type") != "adaptive" or "block_binding" in thinking):
        return None
    return {
        "type": "adaptive",
        **(thinking or {}),
        "block_binding": {"prefix_mismatch_behavior": "drop_block"},
    }


def smallest_cap(thinking: Any) -> int:
    """The lowest output cap above zero that Claude takes: it must exceed a manual thinking budget."""
    budget = dig(thinking, "budget_tokens") if dig(thinking, "type") == "enabled" else None
    return budget + 1 if isinstance(budget, int) else 1


def _vertex_url(target: Target) -> str:
    path = f"/{vertex_parent(target.options)}"
    if target.model_id:
        action = "streamRawPredict" if target.stream else "rawPredict"
        path += f"/publishers/anthropic/models/{quote(target.model_id, safe='@')}:{action}"
    return target.url(f"{vertex_origin(target.options)}/v1", path)
