"""OpenAI's Responses API."""

from ondol.catalog.model import Model
from ondol.dialects import fields
from ondol.dialects.endpoints import Options
from ondol.dialects.messages.openai import ResponsesItems
from ondol.dialects.openai_common import (
    SMALLEST_OUTPUT_CAP,
    OpenAiDialect,
    in_explicit_mode,
    named_schema,
)
from ondol.dialects.schemas import closed, declaration, provider_tools
from ondol.dialects.turns import WARM_TAIL, Turns, with_tail
from ondol.dialects.usage import dig
from ondol.jsontext import Json, present
from ondol.spec import TOOL_MODES, Spec


class OpenAiResponses(OpenAiDialect):
    name = "openai"
    messages = ResponsesItems(name)
    defers_tools = True

    _keyed_settings = ("tools", "response_schema", "effort")
    keyed_fields = (
        *("tools", "parallel_tool_calls", "text.format", "text.verbosity", "reasoning.effort"),
        *("instructions", "context_management", "service_tier", "prompt_cache_key"),
        *("conversation", "previous_response_id"),
    )
    _reserved = frozenset({"input", "stream", "prompt_cache_options"})
    _defaults = {"store": False}
    _sdk_arguments = _reserved | {
        *("model", "max_output_tokens", "temperature", "top_p", "reasoning", "text"),
        *("tools", "tool_choice", "store", "prompt_cache_key"),
    }

    def path(self, model: Model) -> str:
        return "/v1/responses"

    def _settings(self, spec: Spec, model: Model) -> Json:
        params = spec.params
        body = present(
            model=model.id,
            max_output_tokens=params.max_tokens,
            temperature=params.temperature,
            top_p=params.top_p,
        )
        body = in_explicit_mode(body, model)
        if params.effort:
            body["reasoning"] = {"effort": params.effort}
        if spec.tools:
            body["tools"] = [
                {
                    "type": "function",
                    **declaration(tool, "parameters", closed, defers=True),
                    "strict": tool.strict,
                }
                for tool in spec.tools
            ]
        if spec.provider_tools:
            body["tools"] = [*body.get("tools", ()), *provider_tools(spec)]
        if choice := params.tool_choice:
            body["tool_choice"] = choice if choice in TOOL_MODES else {"type": "function", "name": choice}
        if spec.response_schema is not None:
            named = named_schema(spec.response_schema, spec.response_schema_labels)
            body["text"] = {"format": {"type": "json_schema", **named}}
        return body

    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        return {"input": messages}

    def allowing(self, spec: Spec, names: list[str]) -> Json | str | None:
        if any(tool.defer_loading for tool in spec.tools):
            return None  # A search would still find the others.
        allowed = [{"type": "function", "name": name} for name in names]
        for tool in spec.provider_tools:
            allowed.append({key: tool[key] for key in ("type", "name", "server_label") if key in tool})
        mode = spec.params.tool_choice or "auto"
        return {"type": "allowed_tools", "mode": mode, "tools": allowed} if allowed else "none"

    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        if model.warm == "prewarm" and model.markers:
            body = self.body(spec, model, turns)
            body["prompt_cache_options"]["prewarm"] = True
        else:
            body = self.body(spec, model, with_tail(model, turns))
            body["max_output_tokens"] = SMALLEST_OUTPUT_CAP
        return fields.without(body, ("background", "background_options"))

    def output_cap(self, body: Json) -> int | None:
        return 0 if dig(body, "prompt_cache_options", "prewarm") else body.get("max_output_tokens")

    def _for_cloud(self, body: Json, options: Options) -> Json:
        """Azure documents neither `prewarm` nor diagnostics, so a warm call is a short real one there."""
        body = dict(body)
        if cache := body.get("prompt_cache_options"):
            body["prompt_cache_options"] = fields.without(cache, ("prewarm", "comparison_response_id"))
            if cache.get("prewarm"):
                body["input"] = [*body["input"], {"role": "user", "content": WARM_TAIL}]
                body["max_output_tokens"] = SMALLEST_OUTPUT_CAP
        return body

    def with_diagnostics(self, model: Model, body: Json, previous_id: str | None) -> Json:
        if not (model.markers and previous_id):
            return body
        return fields.merged(body, {"prompt_cache_options": {"comparison_response_id": previous_id}})


def idle_searches(spec: Spec) -> list[Json]:
    """OpenAI's own tool search, if no tool is deferred. OpenAI refuses that."""
    grouped = [
        each for tool in spec.provider_tools if type(group := tool.get("tools")) is list for each in group
    ]
    if any(tool.defer_loading for tool in spec.tools) or any(
        dig(tool, "defer_loading") for tool in (*spec.provider_tools, *grouped)
    ):
        return []
    searches = (tool for tool in spec.provider_tools if tool.get("type") == "tool_search")
    return [tool for tool in searches if tool.get("execution") != "client"]
