"""Keeps a value in one piece where comparing texts would not: a file, a date, a sentence or a JSON object."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import date
from typing import Any

from ondol.attachments import Kind
from ondol.audit.logged import DOCUMENT, IMAGE
from ondol.audit.recovery.alignment import DATE, MONTHS
from ondol.audit.recovery.pattern import Branch, Hole, Loop, Pattern

_FILES: dict[str, Kind] = {IMAGE: "image", DOCUMENT: "document"}
_LISTS = {IMAGE: "\ufdd2", DOCUMENT: "\ufdd3"}
"""Each stands for any number of such files."""
_MARK = f"[{''.join(_FILES)}{''.join(_LISTS.values())}]"
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MARK_OR_DATE = re.compile(rf"({_MARK})|{DATE}|\b({'|'.join(_WEEKDAYS)})\b")
_TODAY = re.compile(r"\b(?:today|current|now)\b[^\n\d]{0,30}\Z", re.IGNORECASE)
_FULL_STOP = re.compile(r"[.?!](?=\n|<|\Z)")
_OBJECT = re.compile(r'(?:\[\s*+)?\{\s*+"')


def masked(texts: list[str]) -> list[str]:
    """With one mark for a list of files, and one word for JSON whose keys change in order or number."""
    for mark, several in _LISTS.items():
        if any(2 * mark in text for text in texts) and len({text.count(mark) for text in texts}) > 1:
            texts = [re.sub(f"{mark}+", several, text) for text in texts]
    objects = {text: list(_objects(text)) for text in set(texts)}
    seen = Counter(each for text in texts for each in {text[span] for span, _ in objects[text]})
    orders = defaultdict(set)
    for _, keys in (each for found in objects.values() for each in found):
        orders[frozenset(keys)].add(keys)
    result = []
    for number, text in enumerate(texts):
        kinds = Counter(frozenset(keys) for _, keys in objects[text])
        pieces, at = [], 0
        for span, keys in objects[text]:
            is_example = kinds[frozenset(keys)] > 1 and 4 * seen[text[span]] >= len(texts)
            if len(orders[frozenset(keys)]) > 1 and not is_example:
                pieces += [text[at : span.start], f"object{number}x{span.start}"]
                at = span.stop
        result.append("".join([*pieces, text[at:]]))
    return result


def _objects(text: str) -> Iterator[tuple[slice, tuple[str, ...]]]:
    """Each outermost one's place, and all the keys in it."""
    keys: list[str] = []

    def note(pairs: list[tuple[str, Any]]) -> None:
        keys.extend(key for key, _ in pairs)

    decoder, at = json.JSONDecoder(object_pairs_hook=note), 0
    while found := _OBJECT.search(text, at):
        keys.clear()
        try:
            at = decoder.raw_decode(text, found.start())[1]
        except json.JSONDecodeError as error:
            at = max(error.pos, found.end())
        except (RecursionError, ValueError):
            return
        else:
            yield slice(found.start(), at), tuple(keys)


def restored(pattern: Pattern, days: Collection[date]) -> Pattern:
    """Takes from the fixed text what only the log's values had in common. The log has these `days`."""
    result: Pattern = []
    for part in pattern:
        if isinstance(part, str):
            ends_value = result and isinstance(result[-1], Hole) and _is_sentences(result[-1])
            result += _with_holes(part[1:] if ends_value and _FULL_STOP.match(part) else part, days)
            continue
        if isinstance(part, Hole) and result and isinstance(result[-1], str):
            result[-1] = _without_bullet(result[-1], part)
        elif isinstance(part, Branch):
            part.then, part.otherwise = restored(part.then, days), restored(part.otherwise, days)
        elif isinstance(part, Loop):
            part.body = restored(part.body, days)
        result.append(part)
    return [part for part in result if part]


def _is_sentences(hole: Hole) -> bool:
    texts = hole.column.values() or [""]
    return all(text.count(" ") > 2 and not (text[0].islower() or re.fullmatch(DATE, text)) for text in texts)


def _without_bullet(text: str, hole: Hole) -> str:
    """If the values go on with a second item, the first item's bullet is theirs too."""
    for first, second in (("1. ", "\n2. "), ("- ", "\n- ")):
        if text.endswith("\n" + first) and any(second in value for value in hole.column.values()):
            return text.removesuffix(first)
    return text


def _with_holes(text: str, days: Collection[date]) -> Pattern:
    """A file is a logged value, even if every request has it. So is today's date, in the log of one day."""
    parts: Pattern = []
    at = 0
    for found in _MARK_OR_DATE.finditer(text):
        is_called_today = _TODAY.search(text, max(0, found.start() - 50), found.start())
        if found[2]:  # Rules name weekdays too, so it must also stand beside a clock or be called today.
            is_today = found[2] in {_WEEKDAYS[day.weekday()] for day in days}
            is_today &= bool(is_called_today) or text[: found.start()] in (" on ", ", ", " (")
        else:
            is_today = bool(is_called_today) or any(_says(found[0], day) for day in days)
        if found[1] or is_today:
            parts += [text[at : found.start()], _hole(found[1])]
            at = found.end()
    return [*parts, text[at:]]


def _says(text: str, day: date) -> bool:
    numbers = Counter(map(int, re.findall(r"\d+", text)))
    month = [] if MONTHS[day.month - 1] in text else [day.month]
    return Counter([day.year, day.day, *month]) <= numbers


def _hole(mark: str | None) -> Hole | Loop:
    for one, several in _LISTS.items():
        if mark == several:
            return Loop([_hole(one)])
    return Hole({}, _FILES.get(mark or ""))
