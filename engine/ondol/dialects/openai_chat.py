"""OpenAI's Chat Completions API."""

from typing import ClassVar

from ondol.catalog.model import Model
from ondol.dialects import fields
from ondol.dialects.messages.base import MessageFormat
from ondol.dialects.messages.openai_chat import ChatMessages
from ondol.dialects.openai_common import (
    SMALLEST_OUTPUT_CAP,
    OpenAiDialect,
    in_explicit_mode,
    named_schema,
)
from ondol.dialects.schemas import closed, declaration, provider_tools
from ondol.dialects.turns import Turns, with_tail
from ondol.jsontext import Json, present
from ondol.spec import TOOL_MODES, Spec

_OUTPUT_CAPS = ("max_completion_tokens", "max_tokens")


class OpenAiChat(OpenAiDialect):
    name = "openai-chat"
    messages: ClassVar[MessageFormat] = ChatMessages(name)
    unreported_cache_hint = "A gateway may be dropping `prompt_tokens_details` from the usage."

    _keyed_settings: ClassVar[tuple[str, ...]] = ("tools", "response_schema", "effort")
    keyed_fields: ClassVar[tuple[str, ...]] = (
        *("tools", "parallel_tool_calls", "response_format", "verbosity", "reasoning_effort"),
        *("service_tier", "prompt_cache_key"),
    )
    _reserved = frozenset({"messages", "stream", "stream_options", "prompt_cache_options"})
    _sdk_arguments = _reserved | {
        *("model", *_OUTPUT_CAPS, "temperature", "top_p", "stop", "reasoning_effort"),
        *("tools", "tool_choice", "response_format", "prompt_cache_key"),
    }
    _cap_field: ClassVar[str] = "max_completion_tokens"
    _takes_allowed_tools: ClassVar[bool] = True

    def path(self, model: Model) -> str:
        return "/v1/chat/completions"

    def _reaches_openai(self, model: Model) -> bool:
        return True

    def _settings(self, spec: Spec, model: Model) -> Json:
        params = spec.params
        body = present(model=model.id, temperature=params.temperature, top_p=params.top_p)
        if params.max_tokens:
            body[self._cap_field] = params.max_tokens
        if params.stop:
            body["stop"] = list(params.stop)
        if params.effort:
            body["reasoning_effort"] = params.effort
        body = in_explicit_mode(body, model)
        if spec.tools:
            enforceable = closed if self._enforces_strict_tools else dict
            functions = [declaration(tool, "parameters", enforceable) for tool in spec.tools]
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        if spec.provider_tools:
            body["tools"] = [*body.get("tools", ()), *provider_tools(spec)]
        if choice := params.tool_choice:
            named = {"type": "function", "function": {"name": choice}}
            body["tool_choice"] = choice if choice in TOOL_MODES else named
        if spec.response_schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": named_schema(spec.response_schema, spec.response_schema_labels),
            }
        return body

    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        return {"messages": messages}

    def allowing(self, spec: Spec, names: list[str]) -> Json | str | None:
        if spec.provider_tools or not self._takes_allowed_tools:
            return None
        allowed = [{"type": "function", "function": {"name": name}} for name in names]
        choice = {"mode": spec.params.tool_choice or "auto", "tools": allowed}
        return {"type": "allowed_tools", "allowed_tools": choice} if allowed else "none"

    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        body = self.body(spec, model, with_tail(model, turns))
        cap = SMALLEST_OUTPUT_CAP if self._reaches_openai(model) else 1
        return fields.without(body, (*_OUTPUT_CAPS, "n", "prediction")) | {self._cap_field: cap}

    def warm_calls(self, model: Model, warm_body: Json) -> list[Json]:
        *earlier, last = warm_body["messages"]
        if model.warm != "two_calls" or not isinstance(last.get("content"), str):
            return [warm_body]
        tails = (last | {"content": last["content"] + tail} for tail in (" 1", " 2"))
        return [warm_body | {"messages": [*earlier, tail]} for tail in tails]

    def output_cap(self, body: Json) -> int | None:
        return body.get("max_completion_tokens") or body.get("max_tokens")

    def streaming(self, body: Json) -> Json:
        return body | {"stream": True, "stream_options": {"include_usage": True}}
