"""Names each variable after the label or the tag before it. No name comes from a value."""

import keyword
import re
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any

from ondol.audit.recovery.alignment import DATE, TIME
from ondol.audit.recovery.pattern import ENOUGH, Branch, Hole, Loop, Part, Pattern, fixed_text
from ondol.importers.translate import Variables
from ondol.jsontext import Json

HISTORY = "history"

_LABELS = [
    re.compile(r"(\w[\w -]*)[\"'`*)\]]*\s*[:=：][\s\"'`*(\[{<-]*\Z"),
    re.compile(r"<([^\W\d][\w-]*)[^<>]*>[\s\"'`]*\Z"),
    re.compile(r"(?m)^\W*(\w[\w -]{0,40})[^\w\n.!?]*\n\W*\Z"),  # A heading
]
_ASIDE = re.compile(r"```\w*| ?\([^()\n]*\)")
_ARTICLE = re.compile(r"\b(?:an?|the) \Z", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = re.compile(
    "an?|the|th(is|at|ese|ose)|is|are|was|were|be|been|t?here|of|for|to|in|on|at|by|with|from|as|and|or|s|"
    "your?|my|our|their|its?|i|we|please|follow(s|ing)|below|given|has|have|will|can|should|must|if|when|"
    "also|now|do|not|use"
)
_RESERVED = frozenset([HISTORY, "items", "keys", "values", "get", "update", "copy", "pop", "clear"])
_BY_ROLE = {"system": "instructions", "user": "input", "assistant": "answer"}
_SHAPES = {"date": re.compile(DATE), "time": re.compile(TIME)}
_MOST_WORDS = 3
_LONGEST = 40
_SHORT_TEXT = 200
"""Up to here, an optional part needs no flag. With more fixed text, a flag lets that be cached."""

_Values = dict[int, Any]
"""A variable's, by the sample that has it."""


def name_variables(messages: Iterable[tuple[str, Pattern]], rows: list[Json]) -> None:
    """`messages` has each message's role and pattern, and `rows` the samples' values under the old names."""
    scope = _Scope(rows)
    for role, pattern in messages:
        scope.name_all(pattern, "", _BY_ROLE[role])


def words_of(text: str) -> list[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [word for word in words if not _FILLER.fullmatch(word)]


def _label(before: str) -> str:
    before = _ASIDE.sub("", before)
    for pattern in _LABELS:
        if (found := pattern.search(before)) and (words := words_of(found[1])):
            return "_".join(words[-_MOST_WORDS:])
    return ""


def _shape(values: _Values) -> str:
    fitting = (
        name for name, shape in _SHAPES.items() if values and all(map(shape.fullmatch, values.values()))
    )
    return next(fitting, "")


def _nearest_word(before: str, after: Part) -> str:
    """As in `Their name is {{ name }}` or `on the {{ plan }} plan`."""
    if isinstance(after, str) and _ARTICLE.search(before) and (found := re.match(r" (\w+)", after)):
        return "".join(words_of(found[1])[:1])
    line = re.split(r"[.!?]\s|\n", before)[-1]
    return "".join(words_of(line)[-1:])


class _Scope:
    """The variables of a template, or the fields of a loop's item. Places that always agree share one."""

    def __init__(self, rows: list[Json]) -> None:
        self._rows = rows
        self._taken: set[str] = set()
        self._columns: dict[str, _Values] = {}
        """By new name."""

    def name_all(self, pattern: Pattern, before: str, fallback: str) -> None:
        for part, after in pairwise([*pattern, ""]):
            if isinstance(part, Hole | Loop | Branch):
                values = {at: row[part.name] for at, row in enumerate(self._rows) if part.name in row}
            if isinstance(part, Hole):
                wanted = _label(before) or part.file or _shape(values) or _nearest_word(before, after)
                part.name = self._name(wanted or fallback, values)
            elif isinstance(part, Loop):
                part.name = self._name(_label(before) or _plural(part), values)
                part.item = _singular(part.name)
                items = [item for each in values.values() for item in each if isinstance(item, dict)]
                _Scope(items).name_all(part.body, "", "text")
            elif isinstance(part, Branch):
                self.name_all(part.then, before, fallback)
                self.name_all(part.otherwise, before, fallback)
                self._name_branch(part, values)
            before = (before + part)[-200:] if isinstance(part, str) else ""

    def _name_branch(self, branch: Branch, taken: _Values) -> None:
        """A short part that is there for the sake of one value reads `{% if notes %}`."""
        inside = [part.name for part in branch.then if isinstance(part, Hole | Loop)]
        is_short = len(fixed_text(branch.then + branch.otherwise)) < _SHORT_TEXT
        for name in inside if is_short else ():
            values = self._columns.get(name, {})
            if values and values.keys() == {at for at in taken if taken[at]} and all(values.values()):
                branch.name, branch.has_flag = name, False
                del self._columns[name]  # Another place could print it where this part is left out.
                return
        words = words_of(fixed_text(branch.then)[:200])[:2]
        branch.name = self._name("_".join(["with", *(words or ["part"])]), taken)

    def _name(self, wanted: str, values: _Values) -> str:
        for name, other in self._columns.items():
            both = [at for at in values if at in other]
            if (
                len(both) >= max(ENOUGH, min(len(values), len(other)))
                and all(values[at] == other[at] for at in both)
                and any(values[at] != values[both[0]] for at in both)
            ):
                other.update(values)
                return name
        name = self._unique(wanted)
        self._columns[name] = values
        return name

    def _unique(self, wanted: str) -> str:
        wanted = Variables([]).name(wanted[:_LONGEST])
        if wanted in _RESERVED or keyword.iskeyword(wanted):
            wanted += "_text"
        name = next(each for each in _numbered(wanted) if each not in self._taken)
        self._taken.add(name)
        return name


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _plural(loop: Loop) -> str:
    first = loop.body[0]
    word = "".join(words_of(first)[:1]) if isinstance(first, str) else getattr(first, "file", None)
    return f"{word}s" if word else "entries"


def _singular(name: str) -> str:
    """Inside a loop only its item is read, so the item's name may hide another."""
    word = name.rpartition("_")[2]
    is_plural = re.fullmatch(r"[a-z]{2,}[^isu]s", word) and not word.endswith("ies")
    return Variables([]).name(word[:-1]) if is_plural else "item"
