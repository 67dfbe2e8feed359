"""Finds where optional parts and a list's items begin, by how their lines open."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise

from ondol.audit.recovery.alignment import Keyed, cut, lines_of, without_numbers
from ondol.audit.recovery.pattern import ENOUGH, Column

_NUMBER = re.compile("0+")
_LABEL = re.compile(
    r"[ \t]*(?:</?\w[\w-]*+|[^\w\n]{0,8}+0?[^\w\n]{0,4}+\w[\w /()'*\"-]{0,60}+[:：=]|\W{0,6}\w+ \W?0)"
)
_WORDS = re.compile(r"[^\w\n]*+(?:\w++[^\w\n]++){2}\w++")
_BULLET = re.compile(r"[ \t]*(?:[^\w\s\"'`{}]{1,6}+0?|0)[.):\]]? ")


def _label(line: str) -> str:
    return found[0] if (found := _LABEL.match(line)) else ""


def _opening(line: str) -> str:
    return _label(line) or (found[0] if (found := _WORDS.match(line)) else "")


def _bullet(line: str) -> str:
    return found[0] if (found := _BULLET.match(line)) else ""


def _plain_lines(text: str) -> list[str]:
    return lines_of(_NUMBER.sub("0", without_numbers(text)))


def by_opening(text: str) -> Keyed:
    return lines_of(text), [_opening(line) for line in _plain_lines(text)]


class Openings:
    """The ways in which the lines of a column's texts open, and where."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._weights = Counter(column.values())
        self._offsets: dict[str, dict[str, list[int]]] = defaultdict(dict)
        """By opening, then by text."""
        self._lines: dict[str, list[tuple[str, ...]]] = {}
        for text in self._weights:
            self._lines[text] = [
                (_opening(line), line.rstrip(), _bullet(line)) for line in _plain_lines(text)
            ]
            starts = accumulate(map(len, lines_of(text)), initial=0)
            for keys, start in zip(self._lines[text], starts, strict=False):
                for key in dict.fromkeys(filter(None, keys)):
                    self._offsets[key].setdefault(text, []).append(start)

    def _samples(self, key: str) -> int:
        return sum(map(self._weights.__getitem__, self._offsets.get(key, ())))

    def sections(self) -> list[Column]:
        """What comes before the first optional part, then each such part up to the next.

        Such a part opens with a line that some samples have once and the others lack. A line that comes only
        in samples with the part before it is taken to be inside that part.
        """
        once = {
            key: samples
            for key, offsets in self._offsets.items()
            if (samples := self._samples(key)) >= ENOUGH and all(len(at) == 1 for at in offsets.values())
        }
        rows = []
        for lines in self._lines.values():
            best = (max(keys[:2], key=lambda key: once.get(key, 0)) for keys in lines)
            rows.append([key for key in best if 0 < once.get(key, 0) < len(self._column)])
        rows = _complete(rows, self._offsets)
        firsts: list[dict[str, list[int]]] = []
        for key in _merged(rows, once):
            if not firsts or not self._offsets[key].keys() <= firsts[-1].keys():
                firsts.append(self._offsets[key])
        cuts: dict[str, list[int]] = {}
        for text in self._weights:
            starts = [len(text)]
            for offsets in reversed(firsts):
                starts.append(offsets[text][0] if text in offsets else starts[-1])
            cuts[text] = starts[:0:-1]
        return cut(self._column, cuts)

    def items(self) -> dict[str, list[int]]:
        """Where each item of the first list begins, in the texts that have any."""
        candidates = []
        for key, offsets in self._offsets.items():
            counts = [len(at) for at in offsets.values()]
            if len(offsets) < ENOUGH or sum(count > 1 for count in counts) < 2 or set(counts) == {2}:
                continue
            above = [text.count("\n", 0, at[0]) for text, at in offsets.items()]
            if key == _label(key) or (key == _bullet(key) and len(set(above)) == 1):
                candidates.append((-len(offsets), sum(above), -len(key), key))
        return self._offsets[min(candidates)[-1]] if candidates else {}


def _complete(rows: list[list[str]], offsets: dict[str, dict[str, list[int]]]) -> list[list[str]]:
    """Without an opening that some of its lines passed over for a commoner one."""
    chosen = Counter(key for row in rows for key in row)
    return [[key for key in row if chosen[key] == len(offsets[key])] for row in rows]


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
            continue
        order: list[str] = []
        ready: list[str] = []
        while sorter.is_active():
            ready += sorter.get_ready()
            order.append(ready.pop())  # Depth first, which keeps the lines of one part together.
            sorter.done(order[-1])
        return order
