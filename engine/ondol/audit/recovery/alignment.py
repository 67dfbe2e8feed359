"""Lines up many texts, by what they have in common.

An *anchor* is a piece that stands exactly once in every text. Values seldom do that by chance, even common
words in them. So all texts can be cut at their anchors, and the pieces between compared among themselves.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import accumulate, pairwise

from rapidfuzz.distance import LCSseq, Postfix, Prefix

from ondol.audit.recovery.pattern import Column

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? "
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d|(?:\d\d?/\d\d?/|{_MONTH} {_DAY},? |{_DAY} {_MONTH},? )\d{{4}}"
TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d| UTC)?"
DATE = rf"(?:{_WEEKDAY})?(?:(?:{_DATE})(?:(?:T|,? (?:at )?){TIME})?|{_MONTH} +{_DAY} {TIME} \d{{4}})"
# Scripts with no spaces, or with particles joined to the value, are compared by the character.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
_WORD = re.compile(rf" |(?=[\dA-Z])(?:{DATE}|{TIME})|{_LETTER}++(?:[-.@']{_LETTER}++)*+|\s|\S")
"""A hole never starts or ends inside one, so that a clock or an id stays a whole value."""
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PAST_A_WORD = 80
_NO_DIGITS = str.maketrans("123456789", "000000000")

Keyed = tuple[list[str], list[str]]
"""A text in pieces, and for each piece the key by which it is compared. An empty key is no anchor."""


def without_numbers(text: str) -> str:
    """So that the first of several numbered items does not pass for an anchor."""
    return text.translate(_NO_DIGITS)


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def by_line(text: str) -> Keyed:
    """A line that comes twice, such as a code fence, counts as a first and a second."""
    lines = [line.rstrip() for line in lines_of(without_numbers(text))]
    return lines_of(text), _numbered(lines, lambda line, count: count < 3 or not line.strip("`~=-\"' "))


def by_word(text: str) -> Keyed:
    words = _WORD.findall(text)
    return words, [word if word != " " and not word.isdigit() else "" for word in words]


def by_phrase(text: str) -> Keyed:
    """Each word with the two that follow it."""
    words = _WORD.findall(text)
    keys = zip(words, words[1:], words[2:], words[3:], words[4:], strict=False)
    return words, [without_numbers("".join(key)) if key[0].isalpha() else "" for key in keys]


def by_nth_word(text: str) -> Keyed:
    """For punctuation that every text has equally often, as in `a | b | c`."""
    words = _WORD.findall(text)
    return words, _numbered(words, lambda word, count: count < 8 and word != " " and not word.isalnum())


def _numbered(pieces: list[str], may_be_anchor: Callable[[str, int], bool]) -> list[str]:
    counts, seen = Counter(pieces), Counter[str]()
    keys = []
    for piece in pieces:
        seen[piece] += 1
        is_anchor = piece and may_be_anchor(piece, counts[piece])
        keys.append(f"{piece} {seen[piece]}/{counts[piece]}" if is_anchor else "")
    return keys


def cut_at_anchors(column: Column, keyed: Callable[[str], Keyed]) -> list[Column]:
    """One column for each run of anchors and each stretch between, but for those that are always empty."""
    pieces: dict[str, list[str]] = {}
    indexes: list[dict[str, int]] = []
    anchors: list[str] = []
    for text in sorted(set(column.values()), key=lambda each: (len(each), each)):
        pieces[text], keys = keyed(text)
        counts = Counter(keys)
        anchors = [key for key in anchors or keys if key and counts[key] == 1]
        if not anchors:
            return [column]
        indexes.append(dict(zip(keys, range(len(keys)), strict=True)))
    anchors = _in_one_order(anchors, indexes)
    cuts = _cuts(pieces, [[index[key] for key in anchors] for index in indexes])
    if any(at and at[-1] == len(text) and text[-1] != "\n" for text, at in cuts.items()):
        for text, at in cuts.items():  # The new line belongs to what only some texts go on with.
            at[-1] = len(text[: at[-1]].removesuffix("\n"))
    return [each for each in cut(column, cuts) if any(each.values())]


def _cuts(pieces: dict[str, list[str]], rows: list[list[int]]) -> dict[str, list[int]]:
    """A row says which of a text's pieces are the anchors. Neighbours that never vary need no cut between."""
    texts = ([own[at] for at in row] for row, own in zip(rows, pieces.values(), strict=True))
    same = {nth for nth, seen in enumerate(zip(*texts, strict=True)) if len(set(seen)) == 1}
    follows = {nth for nth in same if nth - 1 in same and all(row[nth] == row[nth - 1] + 1 for row in rows)}
    cuts = {}
    for row, (text, own) in zip(rows, pieces.items(), strict=True):
        offsets = list(accumulate(map(len, own), initial=0))
        starts = [offsets[at] for nth, at in enumerate(row) if nth not in follows]
        cuts[text] = sorted(
            starts + [offsets[at + 1] for nth, at in enumerate(row) if nth + 1 not in follows]
        )
    return cuts


def _in_one_order(candidates: list[str], indexes: Iterable[dict[str, int]]) -> list[str]:
    """One that stays only among others that moved is left out too: it is part of something shuffled."""
    kept = candidates
    for index in indexes:
        order = sorted(kept, key=index.__getitem__)
        if order != kept:
            blocks = LCSseq.editops(kept, order).as_matching_blocks()
            kept = [key for block in blocks for key in kept[block.a : block.a + block.size]]
    stays = [False, *map(set(kept).__contains__, candidates), False]
    alone = len(kept) < len(candidates)
    return [
        key
        for at, key in enumerate(candidates, 1)
        if stays[at] and (stays[at - 1] or stays[at + 1] or not alone)
    ]


def cut(column: Column, cuts: dict[str, list[int]]) -> list[Column]:
    """`cuts` has equally many offsets for each text."""
    rows = {text: [text[a:b] for a, b in pairwise([0, *at, len(text)])] for text, at in cuts.items()}
    pieces = zip(*(rows[text] for text in column.values()), strict=True)
    return [dict(zip(column, each, strict=True)) for each in pieces]


def common_start(texts: Collection[str]) -> str:
    first = min(texts)
    length = Prefix.similarity(first, max(texts))
    while (inside := _word_around(texts, length, 1)) is not None:
        length = inside[0]
    return first[:length]


def common_end(texts: Collection[str]) -> str:
    first = min(texts)
    length = min(Postfix.similarity(first, text) for text in texts)
    while (inside := _word_around(texts, length, -1)) is not None:
        length = inside[1]
    return first[len(first) - length :]


def _word_around(texts: Collection[str], length: int, side: int) -> tuple[int, int] | None:
    """If `length` characters from one side end inside a word, how far that word is from each side."""
    for text in texts if length else ():
        at = length if side > 0 else len(text) - length
        if "\n" in text[at - 1 : at + 1]:
            continue
        start = max(text.rfind("\n", 0, at), at - _PAST_A_WORD, 0)
        for word in _WORD.finditer(text, start, at + _PAST_A_WORD):
            if word.end() > at:
                if word.start() < at:
                    return word.start(), len(text) - word.end()
                break
    return None
