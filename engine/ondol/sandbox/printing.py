"""How values become text. Prompts are not HTML, and not Python either: data prints as JSON."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from jinja2 import Undefined

from ondol import limits
from ondol.sandbox.budget import current_budget

_DIGITS = re.compile(r"\d+")
_PERCENT_FIELD = re.compile(r"%(?:\(.*?\))?([-#+ *.\d]*)", re.DOTALL)


def to_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if value is None or isinstance(value, Undefined):
        return ""
    return to_json(value)


def to_json(value: object, indent: int | str | None = None) -> str:
    encoder = json.JSONEncoder(ensure_ascii=False, sort_keys=True, indent=indent, default=_not_data)
    if indent is None:
        return encoder.encode(value)
    budget = current_budget.get()
    budget.afford(limits.NESTING * (indent if isinstance(indent, int) else len(indent)))
    chunks, size = [], 0
    for chunk in encoder.iterencode(value):
        size += len(chunk) + 8
        budget.afford(size)
        chunks.append(chunk)
    return "".join(chunks)


def join(items: Iterable[object], separator: str = "") -> str:
    budget = current_budget.get()
    texts = [to_text(item) for item in items]
    budget.afford(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def formattable(value: object) -> object:
    """Numbers keep their type for `%d` and `{:.2f}`; the rest is printed as anywhere else."""
    return value if type(value) in (int, float) else to_text(value)


def padding_of(format_spec: str) -> int:
    return sum(map(int, _DIGITS.findall(format_spec)))


def percent_format(pattern: str, arguments: Any) -> str:
    budget = current_budget.get()
    fields = pattern.count("%")
    budget.afford(fields * 64 + pattern.count("%(") * (budget.weigh(arguments) + len(pattern)))
    specs = _PERCENT_FIELD.findall(pattern)
    if any("*" in spec for spec in specs):
        raise ValueError("write the width in the format itself, not as `*`")
    budget.afford(len(pattern) + budget.weigh(arguments) + sum(map(padding_of, specs)))
    if isinstance(arguments, tuple):
        return pattern % tuple(map(formattable, arguments))
    if isinstance(arguments, Mapping) and "%(" in pattern:
        return pattern % {key: formattable(value) for key, value in arguments.items()}
    return pattern % (formattable(arguments),)


def _not_data(value: object) -> NoReturn:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if callable(value):
        raise TypeError("a method or macro cannot be printed; call it, with `()`")
    raise TypeError(f"a {type(value).__name__.lower()} cannot be printed")
