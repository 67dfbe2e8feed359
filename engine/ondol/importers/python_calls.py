"""The arguments of a call to OpenAI's or Anthropic's Python SDK, read from the syntax tree."""

import ast
import re
from collections import Counter
from typing import Any

from ondol import limits
from ondol.files.text import FileError
from ondol.importers.requests import PROMPT_FIELDS
from ondol.jsontext import Json, why_not_json

SDK_METHOD = r"\b(?:messages|completions|responses)(?:\.with_\w++)?\.(?:create|stream|parse)"

_ADVICE = "Give the JSON that it sends, a curl command, or a Python SDK's call with its text written out."
_TEXT_FIELDS = ("system", "instructions", "input", "content", "text")


class _Computed(Exception):
    """Only running the program would give this value."""


def body_of_call(code: str, notes: list[str]) -> Json:
    """Of the first call. A name that stands for unknown text becomes a variable."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
        calls = [node for node in nodes if isinstance(node, ast.Call) and _is_sdk_method(node.func)]
        if not calls:
            raise FileError(f"This code makes no call to an SDK. {_ADVICE}")
        return _body(min(calls, key=lambda call: call.lineno), _Values(nodes), notes)
    except SyntaxError as error:
        raise FileError(f"This code is not Python: {error.msg}. {_ADVICE}", error.lineno) from None
    except (ValueError, RecursionError, MemoryError):
        raise FileError(f"This code is too large or too deep to read. {_ADVICE}") from None


def _is_sdk_method(function: ast.expr) -> bool:
    names: list[str] = []
    while isinstance(function, ast.Attribute) and len(names) < 3:
        names.insert(0, function.attr)
        function = function.value
    return bool(re.search(rf"{SDK_METHOD}\Z", ".".join(names)))


def _body(call: ast.Call, values: "_Values", notes: list[str]) -> Json:
    body: Json = {}
    for argument in call.keywords:
        name = argument.arg or "**"
        try:
            value = values.of(argument.value, is_text=name in _TEXT_FIELDS)
            body |= value if name in ("**", "extra_body") and isinstance(value, dict) else {name: value}
        except _Computed:
            if name == "**" or name in PROMPT_FIELDS:
                raise FileError(f"The program computes `{name}`. {_ADVICE}", argument.lineno) from None
            notes.append(f"`{name[:40]}` is left out: the program computes it.")
    if body.keys().isdisjoint(PROMPT_FIELDS):
        raise FileError(f"The call has no messages. {_ADVICE}", call.lineno)
    if problem := why_not_json(body):
        raise FileError(f"The request {problem}.", call.lineno)
    return body


class _Values:
    """Literals, and the names that are set once and never touched again."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        touches, assigned = Counter[str](), {}
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    assigned[name] = value
                case (
                    ast.Name(name, ast.Store())
                    | ast.arg(name)
                    | ast.Attribute(ast.Name(name))
                    | ast.Subscript(ast.Name(name))
                ):
                    touches[name] += 1
        self._constants = {name: value for name, value in assigned.items() if touches[name] == 1}
        self._room = limits.SOURCE_BYTES

    def of(self, node: ast.expr | None, is_text: bool = False) -> Any:
        # Names that repeat each other can stand for far more than the code's own length.
        self._room -= 20 + len(str(node.value)) if isinstance(node, ast.Constant) else 20
        if self._room < 0:
            raise FileError(f"The request is over the limit of {limits.SOURCE_BYTES // limits.MB} MB.")
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List(items) | ast.Tuple(items):
                return [self.of(item) for item in items]
            case ast.Dict(keys, items):
                names = [str(self.of(key)) for key in keys]
                return {
                    name: self.of(item, name in _TEXT_FIELDS) for name, item in zip(names, items, strict=True)
                }
            case ast.JoinedStr(parts) if is_text:
                return self._joined(parts)
            case ast.BinOp(left, ast.Add(), right) if is_text:
                return self._joined([left, right])
            case ast.FormattedValue(value, -1, None):
                return self.of(value, is_text)
            case ast.Name(name):
                return self._named(name, is_text)
        raise _Computed

    def _named(self, name: str, is_text: bool) -> Any:
        try:
            return self.of(self._constants.get(name), is_text)
        except _Computed:
            if is_text and not isinstance(self._constants.get(name), ast.List):
                return f"{{{{{name}}}}}"
            raise

    def _joined(self, parts: list[ast.expr]) -> str:
        texts = [self.of(part, is_text=True) for part in parts]
        if not all(isinstance(text, str | int) for text in texts):
            raise _Computed
        return "".join(map(str, texts))
