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
from collections import Counter as Tally
from collections.abc import Callable
from functools import cached_property
from itertools import islice

from ondol.audit.recovery import alignment
from ondol.audit.recovery.alignment import Keyed, common_end, common_start, cut_at_anchors
from ondol.audit.recovery.openings import Openings, by_opening
from ondol.audit.recovery.pattern import ENOUGH, Branch, Column, Counter, Hole, Loop, Pattern, fixed_text

_DEEPEST = 12
_LONGEST_STUDIED = 50_000
_MOST_ITEMS = 200
_SENTENCE = 25
"""Characters from which a text is more likely to be an author's than a value such as a language's name."""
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
        present = {key: text for key, text in column.items() if text}
        return _sections(column, Openings(column), depth) or _optional(
            infer(present, depth + 1, before), column
        )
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
        or _list(column, openings.items(), depth, before)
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
        or _list(column, Openings(column).items(), depth, before)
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


def joined(pattern: Pattern) -> Pattern:
    """Joins neighbouring text, and holes that have nothing between them that could be trusted."""
    result: Pattern = []
    for part in pattern:
        match result[-2:], part:
            case [*_, str(last)], str():
                result[-1] = last + part
            case [*_, Hole() as last], Hole():
                result[-1] = _concatenated(last, "", part)
            case [Hole() as last, str(between)], Hole() if _may_be_chance(last, between, part):
                result[-2:] = [_concatenated(last, between, part)]
            case _ if part:
                result.append(part)
    return result


def _concatenated(first: Hole, between: str, second: Hole) -> Hole:
    return Hole({key: text + between + second.column[key] for key, text in first.column.items()})


def _may_be_chance(first: Hole, between: str, second: Hole) -> bool:
    """A few long values have some words in common, and a value's own punctuation can be regular."""
    if not between.strip(" .,"):
        return True
    pairs = {(text, second.column[key]) for key, text in first.column.items()}
    change_together = len(pairs) <= min(len(set(side)) for side in zip(*pairs, strict=True)) + 1
    if not change_together or 2 * len(pairs) > len(first.column) or len(between) >= _SENTENCE:
        return False
    is_long = any(len(text) > 3 * _SENTENCE for pair in pairs for text in pair)
    return not between.strip(" .\n") or (is_long and len(pairs) < 2 * ENOUGH)


def _without_ends(column: Column, depth: int, before: str) -> Pattern:
    start = common_start(set(column.values()))
    end = common_end({text[len(start) :] for text in column.values()})
    if not start and not end:
        return []
    middle = {key: text[len(start) : len(text) - len(end)] for key, text in column.items()}
    return joined([start, *infer(middle, depth + 1, before + start), end])


def _optional(then: Pattern, column: Column) -> Pattern:
    """`then` is the pattern of the texts that are not empty."""
    if all(column.values()) or (len(then) == 1 and isinstance(then[0], Loop)):
        return then
    return [Branch(then, [])] if fixed_text(then).strip(" \n.,") else [Hole(column)]


def _either(column: Column, before: str) -> Pattern:
    """Two texts are an author's `if` and `else`, unless they are short or stand where a value would."""
    (first, _), (second, fewer) = Tally(column.values()).most_common()
    is_value = _TAG_AT_END.search(before) or ("\n" not in first + second and _LABEL_AT_END.search(before))
    if is_value or fewer < ENOUGH or max(len(first), len(second)) < _SENTENCE:
        return [Hole(column)]
    return [Branch([first], [second])]


def _sections(column: Column, openings: Openings, depth: int) -> Pattern:
    """A line of prose that some samples have may be an optional part, or a value that recurs."""
    for only_labels in (False, True):
        head, *others = openings.sections(only_labels=only_labels)
        if not others:
            break
        runs = _exclusive_runs([_Section(*each, depth) for each in (head, *others) if any(each[0].values())])
        if not _has_values(runs, head[0], column):
            return joined([part for run in runs for part in _alternatives(run, column)])
    return []


class _Section:
    def __init__(self, column: Column, is_prose: bool, depth: int) -> None:
        self.column, self.is_prose = column, is_prose
        self.present = {key: text for key, text in column.items() if text}
        self._depth = depth

    @cached_property
    def pattern(self) -> Pattern:
        return infer(self.present, self._depth + 1)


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
    prose = [section for run in runs for section in run if section.is_prose]
    if any(sum(section.is_prose for section in run) > 2 for run in runs):
        return True
    start = len(common_start(set(head.values())))
    with_head = {key for key, text in head.items() if text[start:].strip()}
    is_never_empty = all(text[start:].strip() for text in column.values())
    for section in prose:
        holes = [part for part in section.pattern if isinstance(part, Hole)]
        if any(_is_ragged(hole) for hole in holes):
            return True
        is_first = bool(section.present.keys() - with_head)
        if is_first and is_never_empty and not holes and len({head[key] for key in with_head}) > 1:
            return True
    return False


def _is_ragged(hole: Hole) -> bool:
    return {bool(text.strip()) for text in hole.column.values()} == {True, False}


def _alternatives(run: list[_Section], column: Column) -> Pattern:
    if len(run) == 1:
        return _optional(run[0].pattern, run[0].column)
    options = sorted((section.pattern for section in run), key=lambda option: len(fixed_text(option)))
    pattern = options.pop(0) if sum(len(section.present) for section in run) == len(column) else []
    for option in options:
        pattern = [Branch(option, pattern)]
    return pattern


def _list(column: Column, starts: dict[str, list[int]], depth: int, before: str) -> Pattern:
    """`starts` has the offsets of the items in each text. What follows the last item is cut from it here."""
    if not starts:
        return []
    items: Column = {}
    lasts: Column = {}
    for key, text in column.items():
        at = starts.get(text, [])
        items |= {(key, nth): text[start : at[nth + 1]] for nth, start in enumerate(at[:-1])}
        lasts |= {key: text[at[-1] :]} if at else {}
    closing = common_end(set(items.values()))
    end = closing.rstrip(", \n")
    if end and all(end in text for text in lasts.values()):
        ends = {key: text.rindex(end) + len(end) for key, text in lasts.items()}
    elif all(text[: -len(closing)].count("\n") == 0 for text in items.values()):
        end, ends = "", {key: len(text.partition("\n")[0]) for key, text in lasts.items()}
    else:
        after = common_end(set(lasts.values()))
        end, ends = "", {key: len(text) - len(after) for key, text in lasts.items()}
    separator = closing[len(end) :]
    shared = common_start({separator, *(text[ends[key] :] for key, text in lasts.items())})
    separator = separator[len(shared) :]
    items = {key: text[: len(text) - len(separator)] for key, text in items.items()}
    head, rest = dict(column), dict.fromkeys(column, "")
    for key, text in lasts.items():
        items[key, len(starts[column[key]]) - 1] = text[: ends[key] + len(shared)]
        head[key], rest[key] = (
            column[key][: -len(text)][: starts[column[key]][0]],
            text[ends[key] + len(shared) :],
        )
    if len(lasts) < len(column) and len(after_list := {rest[key] for key in lasts}) == 1:
        (after,) = after_list
        if all(text.endswith(after) for text in column.values()):
            head |= {key: text.removesuffix(after) for key, text in column.items() if key not in lasts}
            rest = dict.fromkeys(column, after)
    loop = _loop(items, separator, depth)
    return joined([*infer(head, depth + 1, before), loop, *infer(rest, depth + 1)])


def _lines(column: Column, depth: int) -> Pattern:
    """A list whose items open with a value, such as `name: description`."""
    for separator in ("\n\n", "\n"):
        rows = {key: text.split(separator) for key, text in column.items()}
        if len({len(row) for row in rows.values()}) > 1:
            items: Column = {(key, nth): item for key, row in rows.items() for nth, item in enumerate(row)}
            if all(items.values()) and len(cut_at_anchors(items, alignment.by_word)) > 1:
                loop = _loop(items, separator, depth)
                if fixed_text(loop.body).strip(" .,?!\n") and not isinstance(loop.body[0], Branch):
                    return [loop]
    return []


def _loop(items: Column, separator: str, depth: int) -> Loop:
    body = infer(dict(islice(items.items(), 0, None, len(items) // _MOST_ITEMS or 1)), depth + 1)
    return Loop([_counter(part) or part if isinstance(part, Hole) else part for part in body], separator)


def _counter(hole: Hole) -> Counter | None:
    for first in (0, 1):
        if all(text == str(key[-1] + first) for key, text in hole.column.items()):  # type: ignore[index]
            return Counter(first)
    return None
