"""Keeps a value in one piece where comparing texts would not: a file, a date, a sentence or a JSON object."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ondol.attachments import Kind
from ondol.audit.logged import DOCUMENT, IMAGE
from ondol.audit.recovery.alignment import DATE
from ondol.audit.recovery.pattern import Branch, Hole, Loop, Pattern

_FILES: dict[str, Kind] = {IMAGE: "image", DOCUMENT: "document"}
_LISTS = {IMAGE: "\ufdd2", DOCUMENT: "\ufdd3"}
"""Each stands for any number of such files."""
_MARK = f"[{''.join(_FILES)}{''.join(_LISTS.values())}]"
_MARK_OR_TODAY = re.compile(rf"({_MARK})|(?i:\b(?:today|current|now)\b)[^\n\d]{{0,30}}?({DATE})")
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
        for span, keys in reversed(objects[text]):
            if len(orders[frozenset(keys)]) > 1 and 4 * seen[text[span]] < len(texts):
                text = f"{text[: span.start]}object{number}x{span.start}{text[span.stop :]}"
        result.append(text)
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


def restored(pattern: Pattern) -> Pattern:
    """Takes from the fixed text what only the log's values had in common."""
    result: Pattern = []
    for part in pattern:
        if isinstance(part, str):
            ends_value = result and isinstance(result[-1], Hole) and _is_sentences(result[-1])
            result += _with_holes(part[1:] if ends_value and _FULL_STOP.match(part) else part)
            continue
        if isinstance(part, Branch):
            part.then, part.otherwise = restored(part.then), restored(part.otherwise)
        elif isinstance(part, Loop):
            part.body = restored(part.body)
        result.append(part)
    return [part for part in result if part]


def _is_sentences(hole: Hole) -> bool:
    return all(not text[:1].islower() and text.count(" ") > 2 for text in hole.column.values() or [""])


def _with_holes(text: str) -> Pattern:
    """A file is a logged value, even if every request has it. So is today's date, in the log of one day."""
    parts: Pattern = []
    at = 0
    for found in _MARK_OR_TODAY.finditer(text):
        parts += [text[at : found.start(1 if found[1] else 2)], _hole(found[1])]
        at = found.end()
    return [*parts, text[at:]]


def _hole(mark: str | None) -> Hole | Loop:
    for one, several in _LISTS.items():
        if mark == several:
            return Loop([_hole(one)])
    return Hole({}, _FILES.get(mark or ""))
