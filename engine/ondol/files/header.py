"""Front matter: YAML that holds JSON data and nothing else.

PyYAML's own loader reads `no` as false, `1:30` as 90 and `1e3` as text, lets a repeated key win, and expands
aliases without bound. So values are built here, from its parser's events.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from ondol import limits
from ondol.files.text import FileError
from ondol.jsontext import Json

_FRONT_MATTER = re.compile(r"\s*+^---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_COMMENT = re.compile(r"(?:^|[ \t])(#.*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Header:
    fields: Json
    lines: dict[str, int]
    """The file's line of each field, by dotted path."""
    text: str
    first_line: int

    def line_of(self, attr: str) -> int:
        while attr and attr not in self.lines:
            attr = attr.rpartition(".")[0]
        return self.lines.get(attr, 1)


def split_header(text: str) -> tuple[Header | None, int]:
    """The front matter, if the text starts with any, and the offset of what follows."""
    if not text.lstrip().startswith("---"):
        return None, 0
    found = _FRONT_MATTER.match(text)
    if found is None:
        raise FileError("The settings at the top need a line of `---` alone before and after them.", 1)
    return _read(found[1], text.count("\n", 0, found.start(1)) + 1), found.end()


def read_yaml(text: str) -> Json:
    """A whole file, by the same rules."""
    return _read(text, 1).fields


def _read(text: str, first_line: int) -> Header:
    fields, lines = read_value(text, first_line)
    if not isinstance(fields, dict | None):
        raise FileError("The settings must be lines of `name: value`.", first_line)
    return Header(fields or {}, lines, text, first_line)


def read_value(text: str, first_line: int) -> tuple[Any, dict[str, int]]:
    """Any JSON value, and the line of each of its fields."""
    reader = _Reader(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), first_line)
    try:
        return reader.document(), reader.lines
    except yaml.MarkedYAMLError as error:
        line = first_line + error.problem_mark.line if error.problem_mark else first_line
        raise FileError(f"The settings are not valid YAML: {error.problem}.", line) from None
    except (yaml.YAMLError, UnicodeError):
        raise FileError("The settings hold a control character.", first_line) from None


class _Reader:
    def __init__(self, events: Iterator[Any], first_line: int) -> None:
        self.lines: dict[str, int] = {}
        self._events = events
        self._first_line = first_line

    def document(self) -> Any:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        values = [self._value(event, ()) for event in starts]
        if len(values) > 1:
            raise FileError("The settings hold more than one YAML document.", self._first_line)
        return values[0] if values else None

    def _value(self, event: Any, path: tuple[str, ...]) -> Any:
        line = self._first_line + event.start_mark.line
        self._note(path, line)
        if isinstance(event, yaml.AliasEvent) or event.tag:
            raise FileError(
                "YAML aliases and tags are not read. Write the value out, or quote text that starts with "
                "`*` or `!`.",
                line,
            )
        if event.anchor:
            raise FileError("YAML anchors are not read. Quote text that starts with `&`.", line)
        if isinstance(event, yaml.ScalarEvent):
            return event.value if event.style else _plain(event.value, line)
        if len(path) >= limits.NESTING:
            raise FileError(f"The settings nest deeper than the limit of {limits.NESTING} levels.", line)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._value(item, (*path, str(index))) for index, item in enumerate(self._children())]
        mapping: Json = {}
        for key in self._children():
            line = self._first_line + key.start_mark.line
            if not isinstance(key, yaml.ScalarEvent):
                raise FileError("A name must be text. Quote a value that starts with `{{`.", line)
            if key.value in mapping:
                raise FileError(f"`{key.value[:100]}` is set twice.", line)
            self._note((*path, key.value), line)
            mapping[key.value] = self._value(next(self._events), (*path, key.value))
        return mapping

    def _note(self, path: tuple[str, ...], line: int) -> None:
        if len(path) <= 3:
            self.lines.setdefault(".".join(path), line)

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _plain(text: str, line: int) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _NUMBER.fullmatch(text):
        return text
    if len(text) > 100 or math.isinf(float(text)):
        raise FileError("The number is too large. Quote it if it is text.", line)
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        # A block's closing line breaks would depend on the blank lines after it.
        if text.endswith("\n\n") or text.isspace() or not text.replace("\n", "").isprintable():
            style = '"'
        elif "\n" in text:
            style = "|"
        elif text.lower() in _WORDS or _NUMBER.fullmatch(text):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_header(fields: Json, like: Header | None = None) -> str:
    """With `like`, its comments stay, and so does the layout of each field that has not changed."""
    if like:
        text = _edited(like, fields)
        try:
            if _same(_read(text, 1).fields, fields):
                return f"---\n{text}---\n"
        except FileError:
            pass  # Fields that share a line, or are all indented, cannot be replaced one by one.
        return f"---\n{_comments(like.text, like.fields)}{write_value(fields)}---\n"
    return f"---\n{write_value(fields)}---\n"


def _edited(old: Header, fields: Json) -> str:
    lines = re.findall(r".*\n", old.text)
    starts = [old.lines[name] - old.first_line for name in old.fields] + [len(lines)]
    blocks = ["".join(lines[: starts[0]])]
    for (name, value), start, end in zip(old.fields.items(), starts, starts[1:], strict=False):
        block = "".join(lines[start:end])
        if name not in fields or repr(fields[name]) != repr(value):
            block = _comments(block, {name: value}) + (
                write_value({name: fields[name]}) if name in fields else ""
            )
        blocks.append(block)
    return "".join(blocks) + "".join(
        write_value({name: fields[name]}) for name in fields if name not in old.fields
    )


def _comments(text: str, fields: Json) -> str:
    data = write_value(fields)
    return "".join(f"{found}\n" for found in _COMMENT.findall(text) if found.rstrip("'\"") not in data)


def _same(one: Json, other: Json) -> bool:
    """Unlike `==`, this sees the order of keys below the top, and tells 1 from true."""
    return one.keys() == other.keys() and all(repr(one[name]) == repr(other[name]) for name in one)


def write_value(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
