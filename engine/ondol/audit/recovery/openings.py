"""Finds where optional parts and a list's items begin, by how their lines open."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import NamedTuple

from ondol.audit.recovery.alignment import Keyed, cut, lines_of, without_numbers
from ondol.audit.recovery.pattern import ENOUGH, Column

_NUMBER = re.compile("0+")
_LABEL = re.compile(
    r"""[ \t]*+(?:
        </?\w[\w-]*+                                  # A tag
      | [^\w\n]{0,8}+0?[^\w\n]{0,4}+\w[\w /()'*"-]{0,60}+[:：=]
      | \W{0,6}\w++\ \W?0(?![\w-])                   # "Example 1"
      | (?:\#{1,6}\ |[-=*]{3,}\ ?|\[)\w++             # A heading
      | (?:\W*+\w++){3}(?=.*+(?<=:)\s*$)              # The first words of "... are as follows:"
    )""",
    re.VERBOSE,
)
_WORDS = re.compile(r"[^\w\n]*+(?:\w++[^\w\n]++){2}\w++")
_BULLET = re.compile(r"[ \t]*(?:[^\w\s\"'`{}]{1,6}+0?|0)[.):\]]? ")
_MOST_OPENINGS, _MOST_PARTS = 500, 30
"""Between two anchors. With more, they are a document's or a table's."""
_LONGEST_HEAD = 10


class _Line(NamedTuple):
    opening: str
    """Its label, or else its first three words, or else all of it."""
    is_label: bool
    bullet: str

    @classmethod
    def of(cls, line: str) -> "_Line":
        label, bullet = _LABEL.match(line.rstrip()), _BULLET.match(line)
        opening = found[0] if (found := label or _WORDS.match(line)) else line.rstrip()
        return cls(opening, bool(label), bullet[0] if bullet else "")


def _lines(text: str) -> list[_Line]:
    return list(map(_Line.of, lines_of(_NUMBER.sub("0", without_numbers(text)))))


def by_opening(text: str) -> Keyed:
    """The anchor is the place before the line, since a value in it may run on into the next."""
    pieces = [piece for line in lines_of(text) for piece in ("", line)]
    return pieces, [key for line in _lines(text) for key in (line.opening, "")]


class Openings:
    """The ways in which the lines of a column's texts open, and where."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._weights = Counter(column.values())
        self._lines = {text: _lines(text) for text in self._weights}
        self._offsets: dict[str, dict[str, list[int]]] = defaultdict(dict)
        """By opening or bullet, then by text."""
        self._labels: set[str] = set()
        self._bullets: set[str] = set()
        for text, lines in self._lines.items():
            for line, start in zip(lines, accumulate(map(len, lines_of(text)), initial=0), strict=False):
                for key in {line.opening, line.bullet} - {""}:
                    self._offsets[key].setdefault(text, []).append(start)
            self._labels.update(line.opening for line in lines if line.is_label)
            self._bullets.update(line.bullet for line in lines)

    def sections(self, *, only_labels: bool) -> list[tuple[Column, bool]]:
        """What comes before the first optional part, then each such part up to the next.

        Such a part opens with a line that some samples have once and the others lack. Beside it stands
        whether that line is prose. A line that only comes with the part before it is taken to be inside it.
        """
        firsts = self._first_lines(only_labels=only_labels)
        # Where a text can be empty, the new lines that all others start with are how each part opens.
        leads = (text[: len(text) - len(text.lstrip("\n"))] for text in self._weights if text)
        lead = min(leads) if "" in self._weights else ""
        cuts: dict[str, list[int]] = {}
        for text in self._weights:
            starts = [len(text)]
            for key in reversed(firsts):
                at = self._offsets[key].get(text)
                starts.append(len(text[: at[0]].removesuffix(lead)) if at else starts[-1])
            cuts[text] = starts[:0:-1]
        is_prose = [False, *(key not in self._labels for key in firsts)]
        return list(zip(cut(self._column, cuts), is_prose, strict=True))

    def _first_lines(self, *, only_labels: bool) -> list[str]:
        samples = {
            key: count
            for key, offsets in self._offsets.items()
            if ENOUGH <= (count := sum(map(self._weights.__getitem__, offsets))) < len(self._column)
            and all(len(at) == 1 for at in offsets.values())
            and (key in self._labels or (not only_labels and self._is_authors(key, count)))
        }
        rows = [[line.opening for line in lines if line.opening in samples] for lines in self._lines.values()]
        order = _merged(rows, samples) if len(samples) <= _MOST_OPENINGS else []
        if not samples.keys() - self._labels <= set(order):  # Some prose has no fixed place, so trust none.
            order = [key for key in order if key in self._labels]
        firsts: list[str] = []
        for key in order:
            if not firsts or not self._offsets[key].keys() <= self._offsets[firsts[-1]].keys():
                firsts.append(key)
        return firsts if len(firsts) <= _MOST_PARTS else []

    def _is_authors(self, prose: str, samples: int) -> bool:
        """A value that recurs is rare, or short, or also found in the middle of a line."""
        words, others = prose.lstrip("-* \t"), self._weights.keys() - self._offsets[prose]
        floats = len(words) > 12 and any(words in text for text in others)
        return 8 * samples > len(self._column) and " " in words and not floats

    def items(self) -> dict[str, list[int]]:
        """Where each item of the first list begins, in the texts that have any."""
        candidates = []
        for key, offsets in self._offsets.items():
            counts = [len(at) for at in offsets.values()]
            if len(offsets) < ENOUGH or sum(count > 1 for count in counts) < 2 or set(counts) == {2}:
                continue
            above = [text.count("\n", 0, at[0]) for text, at in offsets.items()]
            starts_alike = len(set(above)) == 1 and (key in self._labels or key in self._bullets)
            if starts_alike or (key in self._labels and max(above) <= _LONGEST_HEAD):
                candidates.append((-len(offsets), sum(above), -len(key), key))
        return self._offsets[min(candidates)[-1]] if candidates else {}


def _merged(rows: Collection[Iterable[str]], samples: dict[str, int]) -> list[str]:
    """One order that agrees with every row. Lines that have none are values, and are left out."""
    left_out: set[str] = set()
    while True:
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for row in rows:
            kept = [key for key in row if key not in left_out]
            for key in kept[:1]:
                sorter.add(key)
            for before, key in pairwise(kept):
                sorter.add(key, before)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1]
            fewest = min(map(samples.__getitem__, cycle))
            left_out.update(key for key in cycle if samples[key] < 2 * fewest)
            if len(left_out) > _MOST_PARTS:
                return []
            continue
        order: list[str] = []
        ready: list[str] = []
        while sorter.is_active():
            ready += sorter.get_ready()
            order.append(ready.pop())  # Depth first, which keeps the lines of one part together.
            sorter.done(order[-1])
        return order
