"""A client's recent renders, found by their text.

Renders form a tree with one piece of text on each edge, so a thousand tenants of one version share the edge
of its fixed text and branch after it. The edges that leave a node are sorted, and bisection finds those that
a body's text starts with. The path that covers the most text wins.
"""

import os
import re
import threading
from bisect import bisect_left, bisect_right
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple
from weakref import WeakValueDictionary

from ondol import limits
from ondol.client.bundles import Choice, Held
from ondol.rendering.marking.borders import NEARBY_MESSAGES
from ondol.tiers import A_FILE, PrefixText, Tier

POOL_BYTES = 32 * limits.MB
ENTRY_BYTES = 1500
LASTING_PER_VERSION = 32
# A shorter text counts only at the start of a block, since anyone's prompt may hold it by chance.
OPENING_LENGTH = 16
MOST_SEARCHES = 64
MOST_NEEDLES = 4

# No JSON encoder escapes these.
_UNESCAPED = re.compile(r"[\w ,.:;!?()*#-]{8,200}", re.ASCII)
_LINE_START = re.compile(r"\n\s*")
_SPACE = re.compile(r"\s*")

Texts = list[tuple[int, str]]
"""A body's blocks of text, each with the number of its message."""

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_serials = count(1)
# Settles which version a call belongs to when two have the same text.
_last_rendered: ContextVar[int] = ContextVar("last_rendered", default=0)
_last_draw: ContextVar[int | None] = ContextVar("last_draw", default=None)
_stripped = lru_cache(maxsize=64)(str.strip)


@dataclass(eq=False)
class Source:
    """A version under one label and model."""

    choice: Choice
    held: Held
    lasting: int = 0
    unused_renders: int = 0


@dataclass(slots=True, eq=False)
class Entry:
    source: Source
    text: PrefixText
    path: list["_Node"]
    weight_bytes: int
    pool: "_Pool"
    serial: int = field(default_factory=_serials.__next__)
    rendered: int = 0
    """Higher for a later render."""
    latest_draw: int | None = None

    @property
    def draw(self) -> int | None:
        """What chose its side of a canary. Users share a text, so this context's render goes first."""
        return _last_draw.get() if _last_rendered.get() == self.serial else self.latest_draw

    def twins(self) -> list["Entry"]:
        """The entries that have the same text, and were asked for in the same way."""
        with _lock:
            same = self.path[-1].ending.values()
            return [each for each in same if each.source.choice == self.source.choice]


class Match(NamedTuple):
    length: int
    is_whole: bool
    is_from_this_context: bool
    rendered: int
    entry: Entry

    @property
    def rank(self) -> tuple[int, ...]:
        return self[:4]


@dataclass(slots=True, eq=False)
class _Node:
    text: str = ""
    children: dict[str, "_Node"] = field(default_factory=dict)
    edges: list[str] = field(default_factory=list)
    nests: bool = False
    """Whether one edge has ever been the start of another."""
    passing: dict[int, Entry] = field(default_factory=dict)
    """By serial, with the latest render last. So is `ending`."""
    ending: dict[int, Entry] = field(default_factory=dict)

    def add_child(self, text: str) -> None:
        self.children[text] = _Node(text)
        self.edges.insert(at := bisect_left(self.edges, text), text)
        # Where any two nest, two neighbours do.
        self.nests |= any(b.startswith(a) for a, b in pairwise(self.edges[max(at - 1, 0) : at + 2]))

    def children_at(self, text: str, start: int) -> Iterator["_Node"]:
        """Each child whose text stands at `start`, the longest first."""
        rest, stop = text[start:], len(self.edges)
        while stop := bisect_right(self.edges, rest, hi=stop):
            stop -= 1
            if rest.startswith(edge := self.edges[stop]):
                yield self.children[edge]
                # Any other would be the start of this one, and tenants' texts seldom are of one another.
                if not self.nests:
                    return
            elif stop:  # Any other must be within what these two share.
                rest = rest[: _shared_length(rest, edge)]


@dataclass(slots=True, eq=False)
class _Pool:
    entries: OrderedDict[Entry, None] = field(default_factory=OrderedDict)
    """The least recently used is first."""
    weight_bytes: int = 0


class RenderIndex:
    """A version's first renders have a pool of their own, so that sessions spare one from start-up."""

    def __init__(self) -> None:
        self.most_pieces = 0
        self._root = _Node()
        self._entries: dict[tuple[Source, PrefixText], Entry] = {}
        self._sources: WeakValueDictionary[tuple[object, ...], Source] = WeakValueDictionary()
        self._lasting, self._recent = _Pool(), _Pool()
        self._openings: Counter[str] = Counter()
        self._needles: tuple[bytes, ...] | None = ()

    def add(self, choice: Choice, held: Held, text: PrefixText, draw: int | None = None) -> None:
        if not (text and held.local):
            return
        bundle = held.local.bundle
        key = bundle.template, bundle.version, bundle.label, bundle.model.name
        with _lock:
            if (source := self._sources.get(key)) is None:
                source = self._sources[key] = Source(choice, held)
            source.held = held
            source.unused_renders += 1
            if entry := self._entries.get((source, text)):
                entry.pool.entries.move_to_end(entry)
            else:
                entry = self._insert(source, text)
            entry.rendered, entry.latest_draw = next(_serials), draw
            for entries in (*(node.passing for node in entry.path), entry.path[-1].ending):
                entries.pop(entry.serial, None)
                entries[entry.serial] = entry
            while entry.pool.weight_bytes > POOL_BYTES and len(entry.pool.entries) > 1:
                self._remove(next(iter(entry.pool.entries)))
        _last_rendered.set(entry.serial)
        _last_draw.set(draw)

    def may_be_in(self, body: bytes) -> bool:
        """Spares most bodies that hold no render from being parsed."""
        if (needles := self._needles) is None:
            return True
        return any(map(body.__contains__, needles))

    def find(self, texts: Texts, leading: int) -> Match | None:
        """The best render in the first block that holds one, among the `leading` blocks."""
        with _lock:
            for block in range(leading):
                text = texts[block][1]
                matches = self._matches(texts, block, [_skip_space(text, 0)])
                if not any(2 * match.length > len(text) for match in matches):
                    matches += self._matches(texts, block, self._later_starts(text))
                if matches:
                    best = max(matches, key=lambda match: match.rank)
                    best.entry.pool.entries.move_to_end(best.entry)
                    return best
        return None

    def _matches(self, texts: Texts, block: int, starts: Iterable[int]) -> list[Match]:
        return [
            match
            for start in starts
            for node in self._root.children_at(texts[block][1], start)
            for match in _follow(node, texts, block, start + len(node.text), len(node.text))
        ]

    def _later_starts(self, text: str) -> set[int]:
        """Where a render may begin behind a framework's own text. With very many, only where a line does."""
        starts: set[int] = set()
        if len(self._openings) <= MOST_SEARCHES:
            for opening in self._openings:
                at = 0
                while len(starts) < 2 * MOST_SEARCHES and (at := text.find(opening, at + 1)) >= 0:
                    starts.add(at)
        else:
            lines = (found.end() for found in _LINE_START.finditer(text))
            starts.update(at for at in lines if text[at : at + OPENING_LENGTH] in self._openings)
        return starts

    def _insert(self, source: Source, text: PrefixText) -> Entry:
        node, path, weight_bytes = self._root, [], ENTRY_BYTES
        for piece, tier in text:
            if piece == A_FILE:
                continue
            core = _stripped(piece) if tier == Tier.FIXED else piece.strip()
            if core not in node.children:
                node.add_child(core)
                if node is self._root:
                    self._count_opening(core, 1)
            path.append(node := node.children[core])
            if tier != Tier.FIXED:
                weight_bytes += 2 * piece.__sizeof__()
        self.most_pieces = max(self.most_pieces, len(path))
        pool = self._recent
        # No one version may take much of that pool.
        if source.lasting < LASTING_PER_VERSION and (source.lasting + 1) * weight_bytes < POOL_BYTES // 16:
            pool = self._lasting
            weight_bytes += 0 if source.lasting else source.held.weight_bytes
            source.lasting += 1
        entry = self._entries[source, text] = Entry(source, text, path, weight_bytes, pool)
        pool.entries[entry] = None
        pool.weight_bytes += weight_bytes
        return entry

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry.source, entry.text], entry.pool.entries[entry]
        del entry.path[-1].ending[entry.serial]
        entry.pool.weight_bytes -= entry.weight_bytes
        entry.source.lasting -= entry.pool is self._lasting
        for parent, node in zip([self._root, *entry.path], entry.path, strict=False):
            del node.passing[entry.serial]
            if not node.passing:
                del parent.children[node.text], parent.edges[bisect_left(parent.edges, node.text)]
                if parent is self._root:
                    self._count_opening(node.text, -1)

    def _count_opening(self, text: str, change: int) -> None:
        if len(opening := text[:OPENING_LENGTH]) == OPENING_LENGTH:
            self._openings[opening] += change
            if not self._openings[opening]:
                del self._openings[opening]
        edges = self._root.edges
        self._needles = tuple(map(_needle, edges)) if len(edges) <= MOST_NEEDLES else None


def _follow(node: _Node, texts: Texts, block: int, end: int, length: int) -> Iterator[Match]:
    """The match that ends at this node, and those that go on as `borders.find` would let them."""
    entries = node.ending or node.passing
    own = node.passing.get(_last_rendered.get())
    entry = own if own and own.serial in entries else entries[next(reversed(entries))]
    yield Match(length, bool(node.ending), entry is own, entry.rendered, entry)
    for at in range(block, len(texts) if node.edges else 0):
        message, text = texts[at]
        if message >= texts[block][0] + NEARBY_MESSAGES:
            break
        start = _skip_space(text, end if at == block else 0)
        for child in node.children_at(text, start):
            yield from _follow(child, texts, at, start + len(child.text), length + len(child.text))


def _skip_space(text: str, start: int) -> int:
    return _SPACE.match(text, start).end()  # type: ignore[union-attr]


def _shared_length(one: str, other: str) -> int:
    return bisect_left(range(len(other)), True, key=lambda n: not one.startswith(other[: n + 1]))


def _needle(text: str) -> bytes:
    """Bytes that any JSON of this text holds."""
    runs: list[str] = _UNESCAPED.findall(text, 0, 4000)
    return max(runs, key=len, default="").encode()
