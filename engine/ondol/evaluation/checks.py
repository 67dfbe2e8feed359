"""Whether an answer passes a check.

A check looks for its own `value`. Without one it looks for the case's expected answer, and without that for
the old version's answer. `judge` is the one check that takes a call, so its caller makes it.
"""

import re
from collections.abc import Iterable
from typing import Any, NoReturn

import jsonschema_rs

from ondol.evaluation.cases import Case, Check
from ondol.evaluation.outputs import Output, as_data, as_text, is_tool_call, plain, same
from ondol.jsontext import Json

DEFAULT_CHECKS = (Check(type="equals"),)

_MISSING = object()
_QUOTED_CHARACTERS = 80


def needs_reference(case: Case, checks: Iterable[Check]) -> bool:
    """Whether the old version's answer stands in for an expected one."""
    return case.expected is None and any(each.compares for each in checks)


def failure(check: Check, output: Output, expected: Any, old: Output, schema: Json | None) -> str | None:
    """Why the answer fails, or None if it passes."""
    if output.is_empty:
        return "The answer is empty."
    given = expected if check.value is None else check.value
    wanted = old.data if given is None else as_data(given)
    match check.type:
        case "equals":
            whose = "the old version's answer" if given is None else "the expected answer"
            return None if same(output.data, wanted) else f"It differs from {whose}."
        case "contains":
            return _lacks(output, old.shown if given is None else as_text(given))
        case "json_field":
            assert check.field
            # An expected answer is the whole JSON, or just this field's value.
            within = _MISSING if check.value is not None else _field(wanted, check.field)
            if within is _MISSING and given is None:
                return f"The old version's answer has no field `{check.field}`."
            return _other_field(output, check.field, wanted if within is _MISSING else within)
        case "calls_tool":
            return _other_tools(output, _names(old.tool_calls if given is None else wanted), given is None)
        case _:
            return _misfit(output, schema)


def _lacks(output: Output, text: str) -> str | None:
    """Whole words only, or "no" would be found in "I do not know"."""
    sought = plain(text)
    before = r"(?<![a-z0-9])" if re.match("[a-z0-9]", sought) else ""
    after = r"(?![a-z0-9])" if re.match("[a-z0-9]", sought[-1:]) else ""
    found = re.search(before + re.escape(sought) + after, plain(output.shown))
    return None if found else f"It does not contain {_quoted(text)}."


def _field(data: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(data, list) and re.fullmatch("[0-9]{1,9}", key) and int(key) < len(data):
            data = data[int(key)]
        elif isinstance(data, dict) and key in data:
            data = data[key]
        else:
            return _MISSING
    return data


def _other_field(output: Output, path: str, wanted: Any) -> str | None:
    found = _field(output.data, path)
    if found is _MISSING:
        return "It is not JSON." if isinstance(output.data, str) else f"It has no field `{path}`."
    return None if same(found, wanted) else f"`{path}` is {_quoted(found)}, and not {_quoted(wanted)}."


def _names(calls: Any) -> set[str]:
    listed = calls if isinstance(calls, list) else [calls]
    return {as_text(call["name"] if is_tool_call(call) else call).strip() for call in listed}


def _other_tools(output: Output, wanted: set[str], and_no_other: bool) -> str | None:
    called = _names(output.tool_calls)
    if called == wanted or (wanted and wanted < called and not and_no_other):
        return None
    made, due = (", ".join(map(_quoted, sorted(names))) or "no tool" for names in (called, wanted))
    return f"It calls {made}, and should call {due}."


def _misfit(output: Output, schema: Json | None) -> str | None:
    if schema is None:
        return "Neither version has a response schema."
    try:
        validator = jsonschema_rs.validator_for(schema, retriever=_fetch_nothing)
    except ValueError:
        return "The response schema is not valid, or refers to another document."
    if error := next(validator.iter_errors(output.data), None):
        if isinstance(output.data, str):
            return "It is not JSON that fits the response schema."
        place = ".".join(map(str, error.instance_path))
        return f"It does not fit the response schema{place and f' at `{place}`'}: {error.message[:200]}."
    return None


def _fetch_nothing(address: str) -> NoReturn:
    """By default the library would fetch the URL or read the file that a `$ref` names."""
    raise ValueError(address)


def _quoted(value: Any) -> str:
    text = " ".join(as_text(value).replace("`", "'").split())
    return f"`{text[:_QUOTED_CHARACTERS]}{'…' if len(text) > _QUOTED_CHARACTERS else ''}`"
