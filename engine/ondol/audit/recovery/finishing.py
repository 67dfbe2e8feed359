"""Moves the borders that a log gets wrong, because all of its values happen to be alike there."""

import re
from collections.abc import Callable

import orjson

from ondol.attachments import Kind
from ondol.audit.logged import DOCUMENT, IMAGE
from ondol.audit.recovery.alignment import DATE
from ondol.audit.recovery.pattern import Branch, Hole, Loop, Pattern

_FILES: dict[str, Kind] = {IMAGE: "image", DOCUMENT: "document"}
_FILE_OR_TODAY = re.compile(rf"([{IMAGE}{DOCUMENT}])|(?i:\b(?:today|current|now)\b)[^\n\d]{{0,30}}?({DATE})")
_FULL_STOP = re.compile(r"[.?!](?=\n|<|\Z)")
_OPENS_JSON = re.compile(r"[{\[][\s{\[]*\"?\Z")
_CLOSES_JSON = re.compile(r"\"?[\s}\]]*[}\]]")


def finished(pattern: Pattern) -> Pattern:
    result: Pattern = []
    for part in pattern:
        if isinstance(part, Branch):
            part.then, part.otherwise = finished(part.then), finished(part.otherwise)
        elif isinstance(part, Loop):
            part.body = finished(part.body)
        if not isinstance(part, str):
            result.append(part)
            continue
        match result:
            case [*_, str(before), Hole() as hole] if whole := _whole_json(before, hole, part):
                result[-2], part = before[: whole[0]], part[whole[1] :]
            case [*_, Hole() as hole] if _FULL_STOP.match(part) and _all(hole, _is_sentence):
                part = part[1:]
        result += _with_holes(part)
    return [part for part in result if part]


def _all(hole: Hole, test: Callable[[str], bool]) -> bool:
    return bool(hole.column) and all(map(test, hole.column.values()))


def _is_sentence(text: str) -> bool:
    return not text[:1].islower() and text.count(" ") > 2


def _whole_json(before: str, hole: Hole, after: str) -> tuple[int, int] | None:
    """Where the value starts in `before` and ends in `after`, if its brackets are there."""
    opening, closing = _OPENS_JSON.search(before[-40:]), _CLOSES_JSON.match(after)
    if not (opening and closing and _all(hole, lambda text: _is_json(opening[0] + text + closing[0]))):
        return None
    return len(before) - len(opening[0]), closing.end()


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def _with_holes(text: str) -> Pattern:
    """A file is a logged value, even if every request has it. So is today's date, in the log of one day."""
    parts: Pattern = []
    at = 0
    for found in _FILE_OR_TODAY.finditer(text):
        parts += [text[at : found.start(1 if found[1] else 2)], Hole({}, _FILES.get(found[1]))]
        at = found.end()
    return [*parts, text[at:]]
