"""Reads the values back out of a text that a pattern made.

A regular expression could do it, but would give only a loop's last item, and can take exponential time on a
text that does not fit. This is the same search, which never tries a step twice at one offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ondol.audit.logged import DOCUMENT, IMAGE, LoggedMessage
from ondol.audit.recovery.pattern import Branch, Hole, ItemNumber, Loop, Part, Pattern
from ondol.jsontext import Json


class _Do(Enum):
    TEXT, HOLE, FORK, NOTE, END = range(5)


@dataclass(eq=False, slots=True)
class _Step:
    do: _Do
    next: "_Step | None" = None
    other: "_Step | None" = None
    """A fork's second choice."""
    text: str = ""
    note: tuple[Any, Any] = (None, None)
    """The part that the step belongs to, and what passing it says of that part."""
    stops: tuple[str, ...] | None = None
    """The texts that can follow a hole."""


def _steps(pattern: Pattern, then: _Step) -> _Step:
    for part in reversed(pattern):
        then = _step(part, then)
    return then


def _step(part: Part, then: _Step) -> _Step:
    if isinstance(part, str):
        return _Step(_Do.TEXT, then, text=part)
    if isinstance(part, Hole) and part.file:
        mark = _Step(_Do.TEXT, then, text=IMAGE if part.file == "image" else DOCUMENT)
        return _Step(_Do.NOTE, mark, note=(part, None))
    if isinstance(part, Hole | ItemNumber):
        return _Step(_Do.HOLE, then, note=(part, None))
    if isinstance(part, Branch):
        taken = _Step(_Do.NOTE, _steps(part.then, then), note=(part, True))
        return _Step(_Do.FORK, taken, _Step(_Do.NOTE, _steps(part.otherwise, then), note=(part, False)))
    done = _Step(_Do.NOTE, then, note=(part, "done"))
    again = _Step(_Do.FORK, None, done)
    item = _Step(_Do.NOTE, _steps(part.body, again), note=(part, "item"))
    again.next = _Step(_Do.TEXT, item, text=part.separator) if part.separator else item
    return _Step(_Do.NOTE, _Step(_Do.FORK, item, done), note=(part, "start"))


def _first_texts(step: _Step | None, seen: set[_Step]) -> Iterator[str]:
    if step and step not in seen:
        seen.add(step)
        if step.do is _Do.TEXT:
            yield step.text
        else:
            yield from _first_texts(step.next, seen)
            yield from _first_texts(step.other, seen)


class Matcher:
    def __init__(self, pattern: Pattern) -> None:
        self._first = _steps(pattern, _Step(_Do.END))

    def fits(self, text: str) -> bool:
        return self._search(text) is not None

    def read(self, message: LoggedMessage, values: Json) -> bool:
        """Adds to `values`. False if no values would render the message, given those that are there."""
        notes = self._search(message.text)
        return notes is not None and _collect(notes, iter(message.files), values)

    def _search(self, text: str) -> list[tuple[Any, Any]] | None:
        """The notes along the first way through. A hole takes as little as it can."""
        notes: list[tuple[Any, Any]] = []
        tried: set[tuple[_Step, int]] = set()
        # Each choice left for later: the step, its offset, where its hole began, and the notes until then.
        choices: list[tuple[Any, int, int, int]] = [(self._first, 0, -1, 0)]
        while choices:
            step, at, start, kept = choices.pop()
            del notes[kept:]
            while True:
                do = step.do
                if do is _Do.TEXT:
                    if not text.startswith(step.text, at):
                        break
                    at += len(step.text)
                elif do is _Do.NOTE:
                    notes.append(step.note)
                elif do is _Do.END:
                    if at == len(text):
                        return notes
                    break
                else:
                    if do is _Do.HOLE:
                        start, at = at if start < 0 else start, _next_stop(step, text, at)
                    if (step, at) in tried:
                        break
                    tried.add((step, at))
                    if do is _Do.FORK:
                        choices.append((step.other, at, -1, len(notes)))
                    else:
                        if at < len(text):
                            choices.append((step, at + 1, start, len(notes)))
                        notes.append((step.note[0], text[start:at]))
                        start = -1
                step = step.next
        return None


def _next_stop(hole: _Step, text: str, start: int) -> int:
    if hole.stops is None:
        hole.stops = tuple(sorted(set(_first_texts(hole.next, set())), key=len))
    nearest = len(text)
    for stop in hole.stops:
        if (found := text.find(stop, start, nearest + len(stop))) >= 0:
            nearest = found
    return nearest


def _collect(notes: list[tuple[Part, Any]], files: Iterator[str], values: Json) -> bool:
    scope = values
    loops: list[tuple[Loop, Json, list[Json]]] = []
    conditions = []
    for part, note in notes:
        if isinstance(part, Hole):
            if part.file:
                note = next(files)
            elif IMAGE in note or DOCUMENT in note:
                return False
            if scope.setdefault(part.name, note) != note:
                return False
        elif isinstance(part, Branch):
            conditions.append((scope, part.name, note))
            if part.has_flag:
                scope.setdefault(part.name, note)
        elif isinstance(part, ItemNumber):
            if note != str(len(loops[-1][2]) - 1 + part.first):
                return False
        elif note == "item":
            loops[-1][2].append(scope := {})
        elif isinstance(part, Loop) and note == "start":
            loops.append((part, scope, []))
        else:
            loop, scope, items = loops.pop()
            scope[loop.name] = [each.popitem()[1] for each in items] if loop.has_plain_items else items
    return all(bool(scope.get(name)) == is_taken for scope, name, is_taken in conditions)
