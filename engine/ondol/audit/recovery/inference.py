"""From the texts that many requests have at one place to the pattern that made them.

`infer` tries one way after another to take a column apart, from the surest to the least sure, and then does
the same with each piece. What nothing takes apart is a hole. With three samples, for brevity:

    Name: Ann        Name: Bo         Name: Cy
    - tea            Be brief.        Be brief.
    - jam            - egg
    Go.              Go.              Go.

`Name:` and `Go.` are anchors. Between them, `Be brief.` opens an optional part, and `- ` a list's items.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice, permutations

from ondol.audit.recovery import alignment
from ondol.audit.recovery.alignment import Keyed, common_end, common_start, cut_at_anchors
from ondol.audit.recovery.joining import joined
from ondol.audit.recovery.lists import cut_list
from ondol.audit.recovery.matching import Matcher
from ondol.audit.recovery.openings import Openings, by_opening
from ondol.audit.recovery.pattern import (
    ENOUGH,
    SENTENCE,
    Branch,
    Column,
    Hole,
    ItemNumber,
    Loop,
    Part,
    Pattern,
    fixed_text,
)

_DEEPEST = 12
_LONGEST_STUDIED = 50_000
_MOST_ITEMS = 200
_LABEL_AT_END = re.compile(r"[:=] ?[\"'`]?\Z")
_TAG_AT_END = re.compile(r"<\w[^<>\n]*>\s*\Z")


def infer(column: Column, depth: int = 0, before: str = "") -> Pattern:
    """`before` is the fixed text that the column follows."""
    texts = set(column.values())
    if texts == {""}:
        return []
    if len(column) < ENOUGH or depth > _DEEPEST:
        return [Hole(column)]
    if len(texts) == 1:
        return list(texts)
    if "" in texts:
        return _sections(column, Openings(column), depth) or _Section(column, depth, before).optional()
    if found := _between_anchors(column, alignment.by_line, depth, before):
        return found
    if len(texts) == 2:
        return _without_ends(column, depth, before) or _either(column, before)
    if sum(map(len, texts)) > _LONGEST_STUDIED * len(texts):
        return _long(column, depth, before)
    openings, is_varied = Openings(column), len(texts) >= ENOUGH
    return (
        _between_anchors(column, by_opening, depth, before)
        or _between_anchors(column, alignment.by_phrase, depth, before)
        or _sections(column, openings, depth)
        or _list(column, openings, depth, before)
        or _without_ends(column, depth, before)
        or (is_varied and _between_anchors(column, alignment.by_word, depth, before))
        or _lines(column, depth)
        or (is_varied and _between_anchors(column, alignment.by_nth_word, depth, before))
        or [Hole(column)]
    )


def _long(column: Column, depth: int, before: str) -> Pattern:
    """A value the size of a book holds every word and many a label, so only the surest ways are tried."""
    return (
        _between_anchors(column, by_opening, depth, before)
        or _list(column, Openings(column), depth, before)
        or _without_ends(column, depth, before)
        or [Hole(column)]
    )


def _between_anchors(column: Column, keyed: Callable[[str], Keyed], depth: int, before: str) -> Pattern:
    columns = cut_at_anchors(column, keyed)
    return _in_turn(columns, depth, before) if len(columns) > 1 else []


def _in_turn(columns: list[Column], depth: int, before: str) -> Pattern:
    pattern: Pattern = []
    for column in columns:
        text = "".join(part if isinstance(part, str) else "\0" for part in [before, *pattern[-3:]])
        pattern += infer(column, depth + 1, text[-200:])
    return joined(pattern)


def _without_ends(column: Column, depth: int, before: str) -> Pattern:
    start = common_start(set(column.values()))
    end = common_end({text[len(start) :] for text in column.values()})
    if not start and not end:
        return []
    middle = {key: text[len(start) : len(text) - len(end)] for key, text in column.items()}
    return joined([start, *infer(middle, depth + 1, before + start), end])


def _either(column: Column, before: str) -> Pattern:
    """Two texts are an author's `if` and `else`, unless they are short or stand where a value would."""
    (first, _), (second, fewer) = Counter(column.values()).most_common()
    is_value = _TAG_AT_END.search(before) or ("\n" not in first + second and _LABEL_AT_END.search(before))
    if is_value or fewer < ENOUGH or max(len(first), len(second)) < SENTENCE:
        return [Hole(column)]
    return [Branch([first], [second])]


def _sections(column: Column, openings: Openings, depth: int) -> Pattern:
    """A line of prose that some samples have may be an optional part, or a value that recurs."""
    for only_labels in (False, True):
        head, *others = openings.sections(only_labels=only_labels)
        if not others:
            break
        runs = _exclusive_runs(
            [
                _Section(each, depth, is_prose=is_prose)
                for each, is_prose in (head, *others)
                if any(each.values())
            ]
        )
        if not _has_values(runs, head[0], column):
            return joined([part for run in runs for part in _alternatives(run, column)])
    return []


class _Section:
    """Text that only some samples may have. `is_prose` says that its first line is no label."""

    def __init__(self, column: Column, depth: int, before: str = "", *, is_prose: bool = False) -> None:
        self.is_prose = is_prose
        self.present = {key: text for key, text in column.items() if text}
        self._column, self._depth, self._before = column, depth, before

    @cached_property
    def pattern(self) -> Pattern:
        """Of the samples that have it."""
        return infer(self.present, self._depth + 1, self._before)

    def optional(self) -> Pattern:
        """Of all samples. A list or a hole may be empty with no branch around it."""
        pattern = self.pattern
        if len(self.present) == len(self._column) or (len(pattern) == 1 and isinstance(pattern[0], Loop)):
            return pattern
        return [Branch(pattern, [])] if fixed_text(pattern).strip(" \n.,") else [Hole(self._column)]


def _exclusive_runs(sections: list[_Section]) -> list[list[_Section]]:
    """Neighbours that no sample has more than one of."""
    runs: list[list[_Section]] = []
    for section in sections:
        if not runs or any(section.present.keys() & other.present.keys() for other in runs[-1]):
            runs.append([])
        runs[-1].append(section)
    return runs


def _has_values(runs: list[list[_Section]], head: Column, column: Column) -> bool:
    """An optional part is added to what the other samples have. A value takes the place of another."""
    if any(sum(section.is_prose for section in run) > 2 for run in runs):
        return True
    if any(len(run) > 2 and _differ_in_a_word(run) for run in runs):
        return True
    if any(_is_instance(one, other) for run in runs for one, other in permutations(run[:3], 2)):
        return True
    start = len(common_start(set(head.values())))
    heads = {key: text for key, text in head.items() if text[start:].strip()}
    always_has_a_value = len(set(heads.values())) > 1 and all(
        text[start:].strip() for text in column.values()
    )
    for section in (section for run in runs for section in run if section.is_prose):
        holes = [part for part in section.pattern if isinstance(part, Hole)]
        replaces_head = always_has_a_value and not holes and bool(section.present.keys() - heads.keys())
        if replaces_head or any(map(_is_ragged, holes)):
            return True
    return False


def _differ_in_a_word(run: list[_Section]) -> bool:
    """As `Translate to French:` and `Translate to German:` do."""
    words = [set(fixed_text(section.pattern).split()) for section in run]
    shared = set.intersection(*words)
    return all(len(each - shared) <= 1 for each in words)


def _is_instance(one: _Section, other: _Section) -> bool:
    """As `From: The {{ name }}` is of `From: {{ name }}`, where some values happen to start alike."""
    return bool(fixed_text(other.pattern).strip(" \n.")) and all(
        map(Matcher(other.pattern).fits, one.present.values())
    )


def _is_ragged(hole: Hole) -> bool:
    """As is what follows a sentence that may or may not be the last of a value."""
    return {bool(text.strip()) for text in hole.column.values()} == {True, False}


def _alternatives(run: list[_Section], column: Column) -> Pattern:
    if len(run) == 1:
        return run[0].optional()
    options = sorted((section.pattern for section in run), key=lambda option: len(fixed_text(option)))
    pattern = options.pop(0) if sum(len(section.present) for section in run) == len(column) else []
    for option in options:
        pattern = [Branch(option, pattern)]
    return pattern


def _list(column: Column, openings: Openings, depth: int, before: str) -> Pattern:
    if not (starts := openings.items()):
        return []
    head, items, separator, rest = cut_list(column, starts)
    return joined([*infer(head, depth + 1, before), _loop(items, separator, depth), *infer(rest, depth + 1)])


def _lines(column: Column, depth: int) -> Pattern:
    """A list whose items open with a value, such as `name: description`."""
    for separator in ("\n\n", "\n"):
        rows = {key: text.split(separator) for key, text in column.items()}
        if len({len(row) for row in rows.values()}) > 1:
            items: Column = {(*key, nth): item for key, row in rows.items() for nth, item in enumerate(row)}
            if all(items.values()) and len(cut_at_anchors(items, alignment.by_word)) > 1:
                loop = _loop(items, separator, depth)
                if fixed_text(loop.body).strip(" .,?!\n") and not isinstance(loop.body[0], Branch):
                    return [loop]
    return []


def _loop(items: Column, separator: str, depth: int) -> Loop:
    body = infer(dict(islice(items.items(), 0, None, len(items) // _MOST_ITEMS or 1)), depth + 1)
    return Loop(list(map(_numbered, body)), separator)


def _numbered(part: Part) -> Part:
    for first in (0, 1):
        if isinstance(part, Hole) and all(text == str(key[-1] + first) for key, text in part.column.items()):
            return ItemNumber(first)
    return part
