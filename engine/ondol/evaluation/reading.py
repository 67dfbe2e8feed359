"""Reads a file of test cases: JSON Lines, a JSON list, or CSV."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ondol import limits
from ondol.evaluation.cases import MOST_CASES, Case
from ondol.evaluation.columns import ABSENT, Column
from ondol.evaluation.tables import find_header
from ondol.files.text import FileError, read_json, tidy
from ondol.jsontext import Json, nests_too_deep
from ondol.validation import first_problem

# What files and other tools call a case's own fields. A variable with such a name goes first.
_FIELDS = {
    **dict.fromkeys(("name", "case", "case_name", "id"), "name"),
    **dict.fromkeys(
        ("expected", "expected_answer", "expected_output", "expectedoutput", "ideal"), "expected"
    ),
    "checks": "checks",
}
_HOLDERS = ("variables", "vars", "inputs", "input")
_NAMES_SHOWN = 10
# As when it was copied from a chat.
_FENCE = re.compile(r"\A```\w*\n(?=(?s:.*)\n```\s*\Z)|\n```\s*\Z")
_COMMENT = re.compile(r"^(?:#|//).*", re.MULTILINE)
_JSON = re.compile(r'(?:\s|(?:#|//).*+)*+(?:\[\s*[{\]]|\{\s*")')

Record = tuple[str, Json]
"""Where it stands, and a case's fields."""


@dataclass(slots=True)
class CasesFile:
    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_cases(text: str, columns: Mapping[str, Column]) -> CasesFile:
    """Raises `FileError` at the first fault. `columns` are the template's variables."""
    text = _FENCE.sub("\n", tidy(text))
    is_json = _JSON.match(text)
    found: dict[str, tuple[str, Case]] = {}
    repeats, left_out = 0, set[str]()
    for place, fields in _from_json(text, columns, left_out) if is_json else _from_table(text, columns):
        case = _case(place, fields, columns)
        first_place, first = found.setdefault(case.key, (place, case))
        if first != case:
            raise FileError(f"{first_place} and {place.lower()} are both called `{case.key}`. Rename one.")
        repeats += first is not case
        if len(found) > MOST_CASES:
            raise FileError(f"The file has more than the limit of {MOST_CASES:,} cases.")
    if not found:
        raise FileError("The file holds no case.")
    file = CasesFile([case for _, case in found.values()])
    if repeats:
        file.notes.append(f"Repeats of an earlier case were left out: {repeats:,}.")
    needed = [name for name, each in columns.items() if each.required]
    if blank := [at for at, case in found.values() if any(case.variables[name] == "" for name in needed)]:
        file.notes.append(f"Cases with an empty value: {len(blank):,}. The first is {blank[0].lower()}.")
    if unused := sorted({name for case in file.cases for name in case.variables} - columns.keys()):
        file.notes.append(f"These are kept, but are no variables of the template: {_listed(unused)}.")
    if left_out:
        file.notes.append(f"These fields were left out: {_listed(sorted(left_out))}.")
    if (unused or left_out) and all(case.expected is None for case in file.cases):
        file.notes.append("No case has an expected answer. If one of those holds it, call it `expected`.")
    return file


def _case(place: str, fields: Json, columns: Mapping[str, Column]) -> Case:
    if nests_too_deep(fields):
        raise FileError(f"{place} nests deeper than the limit of {limits.NESTING} levels.")
    if type(fields.get("name")) is int:
        fields["name"] = str(fields["name"])
    if isinstance(expected := fields.get("expected"), str):
        fields["expected"] = expected.strip() or None
    try:
        case = Case.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise FileError(f"{place}: {first_problem(error)[1]}") from None
    # The start of a conversation is a case too.
    histories: Json = {name: [] for name, each in columns.items() if each.is_history and each.required}
    needed = (name for name, each in columns.items() if each.required and not each.is_history)
    if missing := [name for name in needed if name not in case.variables]:
        raise FileError(f"{place} has no value for {_listed(missing)}, which the template needs.")
    variables = histories | case.variables
    for name, value in variables.items():
        try:
            variables[name] = columns[name].typed(value) if name in columns else value
        except ValueError as error:
            raise FileError(f"{place}: `{name}` {error}.") from None
    return case.model_copy(update={"variables": variables})


def _from_json(text: str, columns: Mapping[str, Column], left_out: set[str]) -> Iterator[Record]:
    """`left_out` gains what another tool has put beside the variables, such as dates or its own checks."""
    names = _Names(columns)
    for place, item in _json_items(_COMMENT.sub("", text)):
        if not isinstance(item, dict):
            raise FileError(f"{place} is not an object. A case is an object of its variables' values.")
        holder = next(
            (key for key in _HOLDERS if key not in columns and isinstance(item.get(key), dict)), None
        )
        if holder is None:
            yield place, _fields(names.of(list(item)), list(item.values()))
        else:
            own = _fields(_Names({}).of(list(item)), list(item.values()))
            left_out |= own["variables"].keys() - {holder}
            yield place, own | {"variables": item[holder]}


def _json_items(text: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        yield from ((f"Item {number}", item) for number, item in enumerate(read_json(text), 1))
        return
    # An object that is spread over lines has them indented, up to its closing brace.
    line = 1
    for item in re.split(r"\n(?=[^\s}\]])", text) if re.match(r"\s*\{\s*\n", text) else text.split("\n"):
        if item.strip():
            yield f"Line {line}", read_json(item, line - 1)
        line += item.count("\n") + 1


def _from_table(text: str, columns: Mapping[str, Column]) -> Iterator[Record]:
    names = _Names(columns)
    if not text.strip():
        return
    table = find_header(text, names.is_known)
    if table is None:
        wanted = _listed([*columns, "expected"])
        raise FileError(f"No row names the columns. Put the names in the first row: {wanted}.")
    separator, (header_line, header), rows = table
    named = names.of([cell.strip() for cell in header])
    if twice := next((name for index, name in enumerate(named) if name[1] and name in named[:index]), None):
        raise FileError(f"Two columns are called `{twice[1][:100]}`. Remove or rename one.", header_line)
    if missing := [
        n for n, c in columns.items() if c.required and not c.is_history and (True, n) not in named
    ]:
        raise FileError(f"There is no column for {_listed(missing)}, which the template needs.", header_line)
    for line, cells in rows:
        if cells == header:  # Two files were joined.
            continue
        if any(map(str.strip, cells[len(header) :])):
            reason = f"It has more cells than the header. Put quotes around text that holds `{separator}`."
            raise FileError(reason, line)
        cells += [""] * (len(header) - len(cells))
        values = []
        for (is_variable, name), cell in zip(named, cells, strict=False):
            column = columns.get(name, _TEXT) if is_variable else _LIST if name == "checks" else _TEXT
            try:
                values.append(column.read(cell, separator == ";") if name else ABSENT)
            except ValueError as error:
                raise FileError(f"`{name}` {error}.", line) from None
        yield f"Line {line}", _fields(named, values)


_TEXT, _LIST = Column("string", required=False), Column("array", required=False)


def _fields(named: list[tuple[bool, str]], values: list[Any]) -> Json:
    fields: Json = {"variables": {}}
    for (is_variable, name), value in zip(named, values, strict=True):
        if value is not ABSENT:
            (fields["variables"] if is_variable else fields)[name] = value
    return fields


class _Names:
    """Reads a heading such as `Customer Name` or `{{ customer_name }}` as the variable that it means."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns = columns
        self._loosely = {_loose(name): name for name in columns}

    def is_known(self, heading: str) -> bool:
        return len(heading) < 200 and (_loose(heading) in self._loosely or _loose(heading) in _FIELDS)

    def of(self, headings: list[str]) -> list[tuple[bool, str]]:
        """For each: whether it is a variable or one of the case's own fields, and its name."""
        named = [
            (True, each if each in self._columns else self._loosely.get(_loose(each), each))
            for each in headings
        ]
        free = {_loose(name): at for at, (_, name) in enumerate(named) if name not in self._columns}
        for alias, own in _FIELDS.items():
            if alias in free and (False, own) not in named:
                named[free[alias]] = (False, own)
        return named


def _loose(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(f"`{name[:100]}`" for name in names[:_NAMES_SHOWN]) + (f" and {more} more" * (more > 0))
