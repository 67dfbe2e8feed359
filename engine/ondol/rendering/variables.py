"""A caller's variables, checked against what a compiled spec takes."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from os import PathLike
from typing import Any

import orjson

from ondol import limits
from ondol.attachments import File, from_python, with_files
from ondol.compiler import CompiledSpec, Input
from ondol.errors import RenderError
from ondol.jsontext import Decoded, from_sdk, is_json_data, nests_too_deep
from ondol.validation import json_reason

Warnings = list[dict[str, str]]

_MOST_NAMES_SHOWN = 20


def bind(
    compiled: CompiledSpec, inputs: Mapping[str, Input], variables: Mapping[str, Any], warnings: Warnings
) -> dict[str, Any]:
    """The values of `inputs` as plain JSON data, with defaults and constants filled in."""
    values = dict(compiled.constants)
    missing = []
    given = 0
    for name, expected in inputs.items():
        if name in variables:
            values[name] = _checked(compiled, expected, variables[name], type(variables) is Decoded)
            given += 1
        elif expected.required:
            missing.append(name)
        elif expected.declared.has_default:
            values[name] = expected.declared.default
    if missing or given < len(variables):
        unknown = (name for name in variables if name not in compiled.inputs)
        strangers = [str(name)[:100] for name in islice(unknown, _MOST_NAMES_SHOWN)]
        if missing:
            raise _missing(missing, strangers)
        warnings.extend(_unknown(compiled, name) for name in strangers)
    return values


def _checked(compiled: CompiledSpec, expected: Input, value: Any, is_decoded: bool) -> Any:
    takes_files = False
    if expected.is_placeholder:
        if not (is_decoded or is_json_data(value)):
            value = _as_json_data(expected.name, value, from_sdk)
    elif not (is_decoded or (type(value) is str and value.isascii())):
        takes_files = type(value) is not str and expected.name in compiled.file_inputs
        value = _as_json_data(expected.name, value, from_python if takes_files else None)
    if expected.declared.accepts(value) or (value is None and not expected.required):
        return with_files(value) if takes_files else value
    raise RenderError(
        "wrong_type",
        f"`{expected.name}` is declared as {expected.declared.type}, but its value is not one.",
        attr=f"variables.{expected.name}",
    )


def encoded(name: str, value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    try:
        return orjson.dumps(value, default)
    except orjson.JSONEncodeError as error:
        detail = f"`{name}` is not JSON data: {json_reason(error)}."
        if isinstance(error.__cause__, OSError):
            detail = f"`{name}` names a file that cannot be read: {error.__cause__}."
        elif default is not from_python and _holds_a_path(value):
            detail = (
                f"`{name}` holds a path, but this version takes no file there. Pass its name as a string."
            )
        raise RenderError("invalid_value", detail, attr=f"variables.{name}") from None


def _holds_a_path(value: Any) -> bool:
    strangers: list[object] = []
    with suppress(orjson.JSONEncodeError):
        orjson.dumps(value, strangers.append)
    return bool(strangers) and isinstance(strangers[0], PathLike | File)


def _as_json_data(name: str, value: Any, default: Callable[[Any], Any] | None = None) -> Any:
    """What the server would receive, so that a local render sees the same data and no Python object."""
    text = encoded(name, value, default)
    if type(value) is str:
        return value
    data = orjson.loads(text)
    if nests_too_deep(data):
        detail = f"`{name}` nests deeper than the limit of {limits.NESTING} levels."
        raise RenderError("limit_exceeded", detail, attr=f"variables.{name}")
    if data != value and _holds_nan(value):
        detail = f"`{name}` is not JSON data: it holds NaN or an infinity."
        raise RenderError("invalid_value", detail, attr=f"variables.{name}")
    return data


def _holds_nan(value: Any) -> bool:
    """orjson writes it as null, which would print as nothing."""
    try:
        json.dumps(value, allow_nan=False, default=id)  # `str` would spell out a file's bytes.
    except ValueError:
        return True
    return False


def _missing(missing: list[str], strangers: list[str]) -> RenderError:
    def described(name: str) -> str:
        return f"`{name}`" + "".join(
            f" (you sent `{near}`)" for near in get_close_matches(name, strangers, n=1)
        )

    noun = "variable" if len(missing) == 1 else "variables"
    attr = f"variables.{missing[0]}" if len(missing) == 1 else "variables"
    return RenderError(
        "missing_variable", f"Missing {noun}: {', '.join(map(described, missing))}.", attr=attr
    )


def _unknown(compiled: CompiledSpec, name: str) -> dict[str, str]:
    reason = "is a constant in this version" if name in compiled.constants else "is not used by this version"
    return {"code": "unknown_variable", "message": f"`{name}` {reason}, so its value was ignored."}
