"""From a table's cell, which is text, to a variable's value."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from ondol.compiler import CompiledSpec, Input
from ondol.compiler.message import CompiledMessage, Hole
from ondol.jsontext import loads
from ondol.spec import JsonType, Variable
from ondol.validation import json_reason

ABSENT = object()

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TYPES: tuple[JsonType, ...] = ("string", "boolean", "number", "array", "object")


@dataclass(frozen=True, slots=True)
class Column:
    type: JsonType
    required: bool
    is_history: bool = False

    def read(self, cell: str, decimal_comma: bool) -> Any:
        """`ABSENT` leaves the variable to its default. Raises `ValueError` with the rest of a sentence."""
        text = cell.strip()
        if not text:
            return self._empty()
        match self.type:
            case "string":
                return cell
            case "any":
                return _as_it_looks(cell)
            case "boolean":
                if text.lower() not in _TRUTHS:
                    raise ValueError("must be true or false")
                return _TRUTHS[text.lower()]
            case "integer" | "number":
                return _number(text, self.type == "integer", decimal_comma)
        wanted = "a list" if self.type == "array" else "an object"
        try:
            value = loads(text)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"must be {wanted} in JSON, but {json_reason(error)}") from None
        if not Variable(type=self.type).accepts(value):
            raise ValueError(f"must be {wanted} in JSON")
        return value

    def typed(self, value: Any) -> Any:
        """For a value in JSON, which a script may have written as "12" or 12.0."""
        if value is None or self.type in ("any", "string") or Variable(type=self.type).accepts(value):
            return value
        read = self.read(value if isinstance(value, str) else orjson.dumps(value).decode(), False)
        return None if read is ABSENT else read

    def _empty(self) -> Any:
        if not self.required:
            return ABSENT
        if self.type in ("string", "any", "array"):
            return [] if self.type == "array" else ""
        raise ValueError("needs a value")


def columns_of(specs: Iterable[CompiledSpec]) -> dict[str, Column]:
    """The variables of these versions. The first decides a type, and which ones a table must have."""
    columns: dict[str, Column] = {}
    for place, compiled in enumerate(specs):
        pieces = (p for each in compiled.messages if isinstance(each, CompiledMessage) for p in each.pieces)
        printed = {piece.variable for piece in pieces if isinstance(piece, Hole) and piece.is_bare}
        for name, each in compiled.inputs.items():
            column = Column(_type_of(each, name in printed), each.required and not place, each.is_placeholder)
            columns.setdefault(name, column)
    return columns


def _type_of(variable: Input, is_printed: bool) -> JsonType:
    declared = variable.declared
    if variable.is_placeholder:
        return "array"
    if declared.type != "any":
        return declared.type
    if is_printed:
        return "string"
    shown = declared.default if declared.example is None else declared.example
    is_like = (kind for kind in _TYPES if Variable(type=kind).accepts(shown))
    return next(is_like, "any")


def _as_it_looks(cell: str) -> Any:
    """For logic with no declared type. As text, FALSE would pass an `if`, and a list would be letters."""
    text = cell.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(orjson.JSONDecodeError):
        value = loads(text)
        if isinstance(value, list | dict) or (isinstance(value, int | float) and str(value) == text):
            return value
    return cell


def _number(text: str, is_whole: bool, decimal_comma: bool) -> int | float:
    if _MAY_BE_THOUSANDS.fullmatch(text) and (is_whole or ("." in text) == decimal_comma):
        raise ValueError(f"is `{text}`, which can be read in two ways. Write it with no thousands separator")
    digits = text.replace(",", ".") if decimal_comma else text
    if not _NUMBER.fullmatch(digits):
        raise ValueError(f"is `{text[:40]}`, but must be a plain number, such as 1250 or 0.5")
    if re.fullmatch(r"[-+]?[0-9]+", digits):
        return int(digits)
    if not is_whole:
        return float(digits)
    # A spreadsheet shortens a long id to 1.23457E+11, and its last digits are then gone.
    if whole := re.fullmatch(r"([-+]?[0-9]+)\.0*", digits):
        return int(whole[1])
    raise ValueError(f"is `{text}`, but must be a whole number, with all its digits")
