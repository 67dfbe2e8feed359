"""OpenTelemetry's `gen_ai` attributes, alone or in their span. The others can hold the prompt."""

from typing import Any

from ondol.dialects import usage as read
from ondol.dialects.answers.base import AnswerFormat, either
from ondol.dialects.usage import Reply, Usage, any_count, objects, string
from ondol.jsontext import Json

PREFIX = "gen_ai.usage."


def _paths(*names: str) -> tuple[tuple[str], ...]:
    return tuple((PREFIX + name,) for name in names)


# The convention's name comes first, then its earlier ones and those of common instrumentations.
_INPUTS = _paths("input_tokens", "prompt_tokens")
_OUTPUTS = _paths("output_tokens", "completion_tokens")
_READS = _paths(
    "cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens", "input_tokens.cached"
)
_WRITES = _paths(
    *("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens"),
    *("details.cache_write_tokens", "input_tokens.cache_write"),
)
_TIERS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")


class OpenTelemetryFormat(AnswerFormat):
    name = "OpenTelemetry"
    input_fields = frozenset()  # So that the attributes are never taken whole, as a usage object is.
    usage_fields = frozenset(name for (name,) in _INPUTS)
    read_fields = frozenset({"attributes", "gen_ai.response.id", "gen_ai.response.model", *_TIERS})

    def is_response(self, raw: Json) -> bool:
        return not self.usage_fields.isdisjoint(_attributes(raw))

    def is_event(self, event: Json) -> bool:
        """OTLP's list of attributes, given alone, arrives as a stream's list of events does."""
        return isinstance(event.get("key"), str) and "value" in event

    def fold(self, events: list[Json]) -> Json:
        return {"attributes": events}

    def reply(self, response: Json) -> Reply:
        attributes = _attributes(response)
        return Reply(
            id=string(attributes.get("gen_ai.response.id")),
            served_model=string(attributes.get("gen_ai.response.model")),
            tier=string(either(attributes, *_TIERS)),
            usage={name: value for name, value in attributes.items() if str(name).startswith(PREFIX)},
        )

    def usage(self, usage: Json, dialect: str) -> Usage:
        prompt, output = any_count(usage, *_INPUTS), any_count(usage, *_OUTPUTS)
        if prompt is None:
            raise read.invalid(f"The usage has no `{PREFIX}input_tokens`.")
        cached, written = any_count(usage, *_READS), any_count(usage, *_WRITES)
        # The input should include cached tokens, but some instrumentations pass Claude's own count on.
        if (cached or 0) + (written or 0) > prompt:
            return read.cache_excluded(prompt, cached, written, {}, output)
        return read.cache_included(prompt, cached or 0 if written else cached, written, {}, output)


def _attributes(span: Json) -> Json:
    """An SDK has them by name. OTLP's JSON lists them, as in `{"key": "a", "value": {"intValue": "5"}}`."""
    given = span.get("attributes")
    if not isinstance(given, list):
        return read.as_object(given) or span
    return {each["key"]: _value(each.get("value")) for each in objects(given) if string(each.get("key"))}


def _value(typed: Any) -> Any:
    """Protobuf's JSON writes a 64-bit integer as text, and allows each field under two names."""
    match typed:
        case {"intValue": str(digits)} | {"int_value": str(digits)} if _is_integer(digits):
            return int(digits)
        case dict():
            return next((value for value in typed.values() if value is not None), None)
    return typed


def _is_integer(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
