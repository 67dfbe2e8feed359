"""A model's settings, as providers and other tools spell them."""

import re
from typing import Any

from ondol.catalog import Catalog
from ondol.errors import SpecError
from ondol.importers.models import model_for
from ondol.importers.nested_settings import snake_case
from ondol.importers.translate import PROVIDER_KEY, left_out, listed, mapping_in
from ondol.jsontext import Json
from ondol.rules.refusals import refusals
from ondol.rules.refusals.dropping import without_refused
from ondol.spec import Spec

_PARAMS = {
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "stop": "stop",
    "stop_sequences": "stop",
    "reasoning_effort": "effort",
}
_CHAT_EXTRAS = {"seed", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"}
_OPENAI_EXTRAS = {
    "parallel_tool_calls",
    "service_tier",
    "store",
    "prompt_cache_key",
    "prompt_cache_retention",
}
# Only what is known to be a setting is kept, so that no key or header can come along.
_EXTRAS = {
    "openai-chat": _CHAT_EXTRAS | _OPENAI_EXTRAS | {"response_format", "verbosity"},
    "compatible": _CHAT_EXTRAS
    | {"response_format", "top_k", "min_p", "repetition_penalty", "prompt_cache_key"},
    "openai": _OPENAI_EXTRAS | {"reasoning", "text", "include", "truncation"},
    "anthropic": {"top_k", "thinking", "service_tier", "output_config"},
}
_GEMINI_GENERATION = {
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "thinking_config": "thinkingConfig",
    "response_modalities": "responseModalities",
    "response_mime_type": "responseMimeType",
}
_CONVERSE_EXTRAS = ("additionalModelRequestFields", "guardrailConfig", "performanceConfig", "serviceTier")
_TOOL_FIELDS = ("name", "description", "parameters", "strict", "defer_loading")
_TOOL_EXTRAS = ("input_examples", "allowed_callers", "eager_input_streaming")
_MAY_BE_SECRET = re.compile(
    r"key\b|secret|token\b|passw|auth(?!or\b)|bearer|header|cookie|credential|connection|://[^/\s]*@|[\w+/-]{32}",
    re.IGNORECASE,
)
_ONDOLS_OWN = {"stream", "stream_options", "cache_control", "prompt_cache_options"}


def settings_for(
    model_id: object,
    given: Json,
    fallback: str,
    notes: list[str],
    dialect: str | None = None,
    *,
    has_config: bool = False,
) -> Json:
    """A spec's `model`, `params`, tools and `response_schema`. `Spec.parse` judges the values.

    With `has_config`, what is no setting of a model is the application's own, and becomes `config`.
    """
    is_named = isinstance(model_id, str) and bool(re.fullmatch(r"[\w@][\w@.:/-]{0,199}", model_id, re.ASCII))
    if not is_named:
        notes.append(f"It names no model, so it has `{fallback}`.")
    model = model_for(str(model_id), dialect, notes) if is_named else fallback
    spec, others = _settings(model, given, notes)
    if config := {
        name: value for name, value in others.items() if has_config and _is_harmless({name: value})
    }:
        spec["config"] = config
        notes.append(f"Kept in `config`, and not sent to the model: {listed(config)}.")
    notes += left_out("Settings", [name for name in others if name not in config])
    return _accepted(spec, is_named, notes) if "params" in spec else spec


def _is_harmless(value: object) -> bool:
    """Errs towards dropping: a name or a value that could be a key's keeps the whole setting out."""
    text = repr(value)
    return not (_MAY_BE_SECRET.search(text) or PROVIDER_KEY.search(text))


def _accepted(spec: Json, is_named: bool, notes: list[str]) -> Json:
    """Without the settings that the model refuses. A model that the file names gets the benefit of doubt."""
    try:
        trial = Spec.parse(spec | {"messages": [{"role": "user", "content": "?"}]})
    except SpecError:
        return spec
    model = Catalog().model(trial.model)
    trial, dropped = without_refused(trial, model, even_unsure=not is_named)
    notes += [
        f"`{each.attr.rpartition('.')[2]}` is left out, since that model refuses it." for each in dropped
    ]
    notes += [each.reason for each in refusals(trial, model) if each.attr.startswith("params.")]
    params = trial.params.model_dump(exclude_unset=True)
    return spec | {"params": params} if params else {name: spec[name] for name in spec if name != "params"}


def _settings(model: str, given: Json, notes: list[str]) -> tuple[Json, Json]:
    """The spec's fields, and what they have no place for."""
    spec: Json = {}
    params: Json = {}
    extra: Json = {}
    others: Json = {}
    dialect = model.partition(":")[0]
    for original, value in given.items():
        name = snake_case(original)
        if value is None:
            continue
        if name in _PARAMS:
            params[_PARAMS[name]] = _from_text(_PARAMS[name], value) if isinstance(value, str) else value
        elif name == "tools" and isinstance(value, list):
            spec |= _tools(value, notes)
        elif name == "tool_choice" and (choice := _tool_choice(value)):
            params["tool_choice"] = choice
            if isinstance(value, dict):
                notes += left_out(
                    "Settings", [key for key in value if key not in ("type", "name", "function")]
                )
        elif name == "response_format" and (schema := _schema(value, notes)):
            spec |= schema
        elif name in ("reasoning", "text", "output_config") and isinstance(value, dict):
            rest = dict(value)
            if "effort" in rest:
                params["effort"] = rest.pop("effort")
            if schema := _schema(rest.get("format"), notes):
                spec |= schema
                del rest["format"]
            (extra if name in _EXTRAS.get(dialect, ()) else others).update({name: rest} if rest else {})
        elif name in _ONDOLS_OWN:
            notes.append(f"`{name}` is left out: each call decides on streaming, and Ondol on caching.")
        elif dialect == "gemini" and name in _GEMINI_GENERATION:
            extra.setdefault("generationConfig", {})[_GEMINI_GENERATION[name]] = value
        elif dialect == "gemini" and name == "safety_settings":
            extra["safetySettings"] = value
        elif dialect == "bedrock" and original in _CONVERSE_EXTRAS:
            extra |= {original: value} if value else {}
        elif dialect == "bedrock" and name in ("thinking", "top_k"):  # Claude's own, as InvokeModel has them.
            extra["additionalModelRequestFields"] = mapping_in(extra, _CONVERSE_EXTRAS[0]) | {name: value}
        elif name in _EXTRAS.get(dialect, ()):
            extra[name] = value
        else:
            others[original] = value
    if isinstance(most := params.get("max_tokens"), float) and most.is_integer():  # As protobuf writes it.
        params["max_tokens"] = int(most)
    if "tools" not in spec and params.pop("tool_choice", None):
        notes += left_out("Settings", ["tool_choice"])
    params |= {"extra": extra} if extra else {}
    return {"model": model, **spec, **({"params": params} if params else {})}, others


def _from_text(param: str, text: str) -> object:
    """Langfuse's `config` is free-form, so numbers come in quotes too."""
    if param == "stop":
        return [text]
    if param == "effort" or not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", text):
        return text
    return float(text) if "." in text else int(text)


def _tools(given: list[Any], notes: list[str]) -> Json:
    tools, provider_tools = [], []
    for each in given:
        kind = each.get("type") if isinstance(each, dict) else "unknown"
        is_own = (
            kind is None and len(each) == 1 and isinstance(next(iter(each.values())), dict)
        )  # As Gemini's.
        is_function = kind in (None, "function", "custom") and (not is_own or "function" in each)
        if is_function and "format" not in each and "custom" not in each:
            tools.append(_function(each | mapping_in(each, "function"), notes))
        elif isinstance(each, dict) and kind != "mcp" and _is_harmless({**each, "type": "", "name": ""}):
            provider_tools.append({name: value for name, value in each.items() if name not in _ONDOLS_OWN})
        else:
            notes.append(f"A tool of type `{kind!s:.40}` is left out: it is no function, or may hold a key.")
    return {name: kept for name, kept in {"tools": tools, "provider_tools": provider_tools}.items() if kept}


def _function(given: Json, notes: list[str]) -> Json:
    fields = {**given, "parameters": given.get("parameters") or given.get("input_schema")}
    read = (*_TOOL_FIELDS, *_TOOL_EXTRAS, "type", "function", "input_schema")
    notes += left_out("Fields of tools", [name for name in fields if name not in read])
    tool = {name: fields[name] for name in _TOOL_FIELDS if fields.get(name)}
    extra = {name: fields[name] for name in _TOOL_EXTRAS if name in fields}
    return tool | ({"extra": extra} if extra else {})


def _tool_choice(given: Any) -> str | None:
    match given:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
        case {"type": "auto" | "any" | "none" as mode} | str(mode):
            return "required" if mode == "any" else str(mode)
    return None


def _schema(given: Any, notes: list[str]) -> Json | None:
    """The spec's `response_schema`, with its name and description."""
    match given:
        case {"json_schema": {"schema": dict(schema)} as around} | (
            {"type": "json_schema", "schema": dict(schema)} as around
        ):
            if around.get("strict") is False:
                notes.append("The response schema's `strict` is left out: it is strict wherever it can be.")
            labels = {name: around[name] for name in ("name", "description") if around.get(name)}
            return {"response_schema": schema} | {f"response_schema_{k}": v for k, v in labels.items()}
    return None
