"""Names each variable after the label or the tag before it. No name comes from a value."""

import keyword
import re
from collections.abc import Iterable, Iterator
from itertools import count

from ondol.audit.recovery.alignment import DATE
from ondol.audit.recovery.pattern import ENOUGH, Branch, Hole, Loop, Pattern, fixed_text
from ondol.importers.translate import Variables

HISTORY = "history"

_LABELS = [
    re.compile(pattern)
    for pattern in (
        r"(\w[\w -]*)[\"'`*)\]]*\s*[:=：][\s\"'`*(\[{<-]*(?:```\w*\s*)?\Z",
        r"<([^\W\d][\w-]*)[^<>]*>[\s\"'`]*\Z",
        r"(?m)^[#*=\[ -]+(\w[\w -]*?)[*=\] -]*\n\W*(?:```\w*\s*)?\Z",
    )
]
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = re.compile(
    "an?|the|th(is|at|ese|ose)|is|are|was|were|be|been|t?here|of|for|to|in|on|at|by|with|from|as|and|or|s|"
    "your?|my|our|their|its?|i|we|please|follow(s|ing)|below|given|has|have|will|can|should|must|if|when|"
    "also|now|do|not|use"
)
_RESERVED = frozenset([HISTORY, "items", "keys", "values", "get", "update", "copy", "pop", "clear"])
_DATE = re.compile(DATE)
_MOST_WORDS = 3
_LONGEST = 40
_SHORT_TEXT = 200
"""Up to here, an optional part needs no flag. With more fixed text, a flag lets that be cached."""


def name_variables(messages: Iterable[tuple[str, Pattern]]) -> None:
    """`messages` has each message's role and pattern."""
    scope = _Scope()
    for role, pattern in messages:
        scope.name_all(pattern, "", {"system": "instructions", "user": "input"}.get(role, "answer"))


def words_of(text: str) -> list[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [word for word in words if not _FILLER.fullmatch(word)]


def _label(before: str) -> str:
    for pattern in _LABELS:
        if (found := pattern.search(before)) and (words := words_of(found[1])):
            return "_".join(words[-_MOST_WORDS:])
    return ""


def _last_word(before: str) -> str:
    """As in `The customer's name is `."""
    line = re.split(r"[.!?]\s|\n", before)[-1]
    return "".join(words_of(line)[-1:])


class _Scope:
    """The variables of a template, or the fields of a loop's item."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._holes: list[Hole] = []
        self._flags: list[Branch] = []

    def name_all(self, pattern: Pattern, before: str, fallback: str) -> None:
        for part in pattern:
            if isinstance(part, Hole):
                self._name_hole(part, before, fallback)
            elif isinstance(part, Loop):
                self._name_loop(part, before)
            elif isinstance(part, Branch):
                self.name_all(part.then, before, fallback)
                self.name_all(part.otherwise, before, fallback)
                self._name_branch(part)
            before = (before + part)[-200:] if isinstance(part, str) else ""

    def _name_hole(self, hole: Hole, before: str, fallback: str) -> None:
        if same := next((other for other in self._holes if _is_same_value(other, hole)), None):
            hole.name = same.name
            return
        is_date = bool(hole.column) and all(map(_DATE.fullmatch, hole.column.values()))
        kind = hole.file or ("date" if is_date else "")
        hole.name = self._unique(_label(before) or kind or _last_word(before) or fallback)
        self._holes.append(hole)

    def _name_loop(self, loop: Loop, before: str) -> None:
        first = loop.body[0]
        own = "_".join(words_of(first)[:1]) if isinstance(first, str) else ""
        kind = first.file if isinstance(first, Hole) else None
        loop.name = self._unique(_label(before) or ((own or kind) and f"{own or kind}s") or "entries")
        _Scope().name_all(loop.body, "", "text")

    def _name_branch(self, branch: Branch) -> None:
        """`{% if notes %}`, where the part is there for the sake of one value."""
        inside = [part for part in branch.then if isinstance(part, Hole | Loop)]
        if inside and len(fixed_text(branch.then + branch.otherwise)) < _SHORT_TEXT:
            first = inside[0]
            is_own = isinstance(first, Hole) and first.column.keys() == branch.column.keys()
            is_shared = sum(hole.name == first.name for hole in self._holes) > 1 or any(
                first.name == hole.name and hole is not first for hole in self._holes
            )
            if (
                is_own
                and isinstance(first, Hole)
                and first in self._holes
                and not is_shared
                and all(first.column.values())
            ):
                self._holes.remove(first)  # Printed elsewhere too, it could not be empty only here.
                branch.name, branch.has_flag = first.name, False
                return
        if same := next((other for other in self._flags if _is_same_flag(other, branch)), None):
            branch.name = same.name
            return
        words = words_of(fixed_text(branch.then)[:200])[:2]
        branch.name = self._unique("_".join(["with", *(words or ["part"])]))
        self._flags.append(branch)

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


def _is_same_value(first: Hole, second: Hole) -> bool:
    shared = first.column.keys() & second.column.keys()
    return (
        len(shared) >= ENOUGH
        and all(first.column[key] == second.column[key] for key in shared)
        and len({first.column[key] for key in shared}) > 1
    )


def _is_same_flag(first: Branch, second: Branch) -> bool:
    return first.column.keys() == second.column.keys() and first.skipped == second.skipped
