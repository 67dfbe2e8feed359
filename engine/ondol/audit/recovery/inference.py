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
from collections.abc import Callable, Hashable

from ondol.audit.logged import DOCUMENT, IMAGE
from ondol.audit.recovery import alignment
from ondol.audit.recovery.alignment import Keyed, common_end, common_start, cut_at_anchors
from ondol.audit.recovery.openings import Openings, by_opening
from ondol.audit.recovery.pattern import ENOUGH, Branch, Column, Counter, Hole, Loop, Pattern, fixed_text

_DEEPEST = 12
_SENTENCE = 25
"""Characters from which a text is more likely to be an author's than a value such as a language's name."""
_LABEL_AT_END = re.compile(r"(?:[:=] ?[\"'`]?|<\w[^<>\n]*>\s*)\Z")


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
        return _sections(column, Openings(column), depth) or _optional(column, depth, before)
    if found := _between_anchors(column, alignment.by_line, depth, before):
        return found
    if len(texts) == 2:
        return _without_ends(column, depth, before) or _either(column, before)
    openings = Openings(column)
    return (
        _between_anchors(column, by_opening, depth, before)
        or _between_anchors(column, alignment.by_phrase, depth, before)
        or _sections(column, openings, depth)
        or _list(column, openings.items(), depth, before)
        or _between_anchors(column, alignment.by_word, depth, before)
        or _without_ends(column, depth, before)
        or _lines(column, depth)
        or _between_anchors(column, alignment.by_nth_word, depth, before)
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
    sides = [set(hole.column.values()) for hole in (first, second)]
    together = len(set(zip(first.column.values(), map(second.column.get, first.column), strict=True)))
    is_long = any(len(text) > 3 * _SENTENCE for side in sides for text in side)
    return (
        together < 2 * ENOUGH
        and together <= min(map(len, sides)) + 1
        and is_long
        and len(between) < _SENTENCE
    )


def _without_ends(column: Column, depth: int, before: str) -> Pattern:
    start = common_start(set(column.values()))
    end = common_end({text[len(start) :] for text in column.values()})
    if not start and not end:
        return []
    middle = {key: text[len(start) : len(text) - len(end)] for key, text in column.items()}
    return joined([start, *infer(middle, depth + 1, before + start), end])


def _optional(column: Column, depth: int, before: str) -> Pattern:
    present = {key: text for key, text in column.items() if text}
    then = infer(present, depth + 1, before)
    if len(then) == 1 and isinstance(then[0], Loop):
        return then
    if not fixed_text(then).strip() and any(not isinstance(part, str) for part in then):
        return [Hole(column)]
    return [Branch(then, [], present, frozenset(column.keys() - present.keys()))]


def _either(column: Column, before: str) -> Pattern:
    """Two texts are an author's `if` and `else`, unless they are short or stand where a value would."""
    (first, _), (second, fewer) = Tally(column.values()).most_common()
    if fewer < ENOUGH or max(len(first), len(second)) < _SENTENCE or _LABEL_AT_END.search(before):
        return [Hole(column)]
    taken = {key: text for key, text in column.items() if text == first}
    return [Branch([first], [second], taken, frozenset(column.keys() - taken.keys()))]


def _sections(column: Column, openings: Openings, depth: int) -> Pattern:
    columns = [each for each in openings.sections() if any(each.values())]
    if len(columns) < 2:
        return []
    pattern: Pattern = []
    for run in _exclusive_runs(columns):
        pattern += _alternatives(run, depth)
    return joined(pattern)


def _exclusive_runs(columns: list[Column]) -> list[list[Column]]:
    """Neighbours that no sample has more than one of."""
    runs: list[list[Column]] = []
    taken: set[Hashable] = set()
    for column in columns:
        present = {key for key, text in column.items() if text}
        if not runs or present & taken:
            runs.append([])
            taken = set()
        runs[-1].append(column)
        taken |= present
    return runs


def _alternatives(columns: list[Column], depth: int) -> Pattern:
    """Texts that take each other's place are a variable's values, if they are many or some are rare."""
    if len(columns) == 1:
        return infer(columns[0], depth + 1) if all(columns[0].values()) else _optional(columns[0], depth, "")
    whole = {key: "".join(column[key] for column in columns) for key in columns[0]}
    present = [{key: text for key, text in column.items() if text} for column in columns]
    options = [infer(each, depth + 1) for each in present]
    plain = [option for option in options if len(option) == 1]
    if len(plain) > 2 or (len(plain) == len(options) and not all(map(fixed_text, options))):
        return _without_ends(whole, _DEEPEST, "") or [Hole(whole)]
    pattern: Pattern = []
    skipped = frozenset(key for key, text in whole.items() if not text)
    for option, column in sorted(
        zip(options, present, strict=True), key=lambda each: len(fixed_text(each[0]))
    ):
        pattern = [Branch(option, pattern, column, skipped)] if skipped else option
        skipped = skipped.union(column)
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
    if all(not text.strip(IMAGE) for text in column.values()):
        return [Loop([IMAGE])]
    if all(not text.strip(DOCUMENT) for text in column.values()):
        return [Loop([DOCUMENT])]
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
    body = infer(items, depth + 1)
    return Loop([_counter(part) or part if isinstance(part, Hole) else part for part in body], separator)


def _counter(hole: Hole) -> Counter | None:
    for first in (0, 1):
        if all(text == str(key[-1] + first) for key, text in hole.column.items()):  # type: ignore[index]
            return Counter(first)
    return None
