"""A spec as the browser holds it.

JavaScript reorders keys such as "2" and "1", and rounds numbers. So each JSON value travels as text, and the
variables as a list of pairs. All else keeps the spec's own shape, and what is untouched comes back equal.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import orjson

from ondol import limits
from ondol.errors import SpecError
from ondol.jsontext import Json, loads, nests_too_deep
from ondol.validation import json_problem

_NUMBERS = ("params.max_tokens", "params.temperature", "params.top_p")
_JSON_FIELDS = (
    *_NUMBERS,
    "params.stop",
    "params.extra",
    "messages.*.tool_calls",
    "variables.*.value",
    "variables.*.default",
    "variables.*.example",
    "tools.*.parameters",
    "tools.*.extra",
    "provider_tools",
    "config",
    "response_schema",
    "cache.warm_values",
)
_ONE_LINE = 48

Convert = Callable[[Any, str], Any]


def to_form(spec: Json) -> Json:
    form = _convert(spec, lambda value, attr: json_text(value))
    return form | {"variables": list(form["variables"].items())} if "variables" in form else form


def from_form(form: Json) -> Json:
    """Raises `SpecError`, with the field as `attr`, for text that is not JSON."""
    if "variables" in form:
        try:
            form = form | {"variables": dict(form["variables"])}
        except (TypeError, ValueError):
            raise SpecError("invalid_spec", "The variables are not a list of pairs.") from None
    return _convert(form, read_json)


def json_text(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _ONE_LINE else json.dumps(value, ensure_ascii=False, indent=2)


def read_json(text: str, attr: str) -> Any:
    try:
        value = loads(text)
    except orjson.JSONDecodeError as error:
        if (number := _typed_number(error.doc, attr)) is not None:
            return number
        fault = "a number such as 0.5 or 1024" if attr in _NUMBERS else f"valid JSON: {json_problem(error)}"
        raise SpecError("invalid_json", f"`{attr}` is not {fault}.", attr=attr) from None
    if nests_too_deep(value):
        raise SpecError("invalid_json", f"`{attr}` nests deeper than {limits.NESTING} levels.", attr=attr)
    return value


def _typed_number(text: str, attr: str) -> float | None:
    """Reads `.7`, `+1` and full-width digits. A comma counts only where the field settles what it means."""
    text = text.strip().replace("\N{FULLWIDTH FULL STOP}", ".")
    if attr == "params.max_tokens":
        text = re.sub(r"(?<=\d)[, _](?=\d{3}(?!\d))", "", text)
    elif attr in _NUMBERS:
        text = text.replace(",", ".")
    # Elsewhere, `007` may be an id that lacks its quotes.
    is_padded = attr not in _NUMBERS and re.match(r"0\d", text)
    if is_padded or not re.fullmatch(r"[+-]?(\d{1,15}\.?|\d{0,15}\.\d+)", text):
        return None
    return float(text) if "." in text else int(text)


def _convert(spec: Json, convert: Convert) -> Json:
    for field in _JSON_FIELDS:
        spec = _convert_at(spec, field.split("."), [], convert)
    return spec


def _convert_at(node: Any, path: list[str], passed: list[str], convert: Convert) -> Any:
    """A copy with `convert` applied at `path`. A part of the wrong shape is left for `Spec` to refuse."""
    if not path:
        return convert(node, ".".join(passed))
    step, *rest = path
    if isinstance(node, list) and step == "*":
        return [_convert_at(item, rest, [*passed, str(index)], convert) for index, item in enumerate(node)]
    if isinstance(node, dict):
        return {
            key: _convert_at(item, rest, [*passed, str(key)], convert) if step in ("*", key) else item
            for key, item in node.items()
        }
    return node
