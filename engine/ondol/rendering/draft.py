"""A request in the making. This is the one place that decides where a breakpoint stands."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import orjson

from ondol import limits
from ondol.catalog.model import Model, ttl_seconds
from ondol.dialects.base import Dialect
from ondol.dialects.turns import Block, Native, PackedTurns, Plain, Turn
from ondol.jsontext import Json
from ondol.spec import Role
from ondol.tiers import Breakpoint, Tier

TOOLS = -1
"""The place before the first cell."""


@dataclass(slots=True)
class TextCell:
    """The template's text between two borders. Cells of one message share its number."""

    message: int
    role: Role
    text: str
    _digest: bytes = b""

    @property
    def digest(self) -> bytes:
        if not self._digest:
            self._digest = hashlib.sha256(self.text.encode()).digest() + self.role.encode()
        return self._digest


Cell = TextCell | Native | Json
"""A caller's message is `Native`, or as it came if it is a `role` and a `content` that is not blank."""


class Draft:
    __slots__ = ("cells", "dialect", "ends", "model", "size")

    def __init__(
        self, dialect: Dialect, model: Model, cells: list[Cell], ends: list[tuple[int, Tier]], size: int = 0
    ) -> None:
        self.dialect = dialect
        self.model = model
        self.cells = cells
        self.ends = ends
        """The last cell of each prefix. The fixed one may end with the `TOOLS`, until fixed text follows."""
        self.size = size
        """The characters rendered so far."""

    def copy(self) -> "Draft":
        return Draft(self.dialect, self.model, self.cells.copy(), self.ends.copy(), self.size)

    def end_prefix(self, tier: Tier) -> None:
        """End a prefix at the last place that can be marked, if one has come since the prefix before."""
        start = self.ends[-1][0] + 1 if self.ends else 0
        end = self._last(self._is_markable, start, len(self.cells))
        if end is None:
            return
        if tier == Tier.FIXED:
            self.ends.clear()
        if tier == Tier.HISTORY and self.model.markers:
            self._mark_previous_history(start, end)
        self.ends.append((end, tier))

    def _mark_previous_history(self, start: int, end: int) -> None:
        """Mark the last request's end too, unless the provider looks back that far from the new marker."""
        reply = self._last(_is_from_model, start, end + 1) or start
        previous = self._last(self._is_markable, start, reply)
        if previous is None:
            return
        if sum(map(_count_blocks, self.cells[previous + 1 : end + 1])) >= self.dialect.look_back_blocks:
            del self.ends[limits.BREAKPOINTS - 2 :]
            self.ends.append((previous, Tier.HISTORY))

    def _last(self, fits: Callable[[Cell], bool], start: int, stop: int) -> int | None:
        for at in range(stop - 1, start - 1, -1):
            if fits(self.cells[at]):
                return at
        return None

    def _is_markable(self, cell: Cell) -> bool:
        if isinstance(cell, TextCell) and (not cell.text or cell.text.isspace()):
            return False
        if not self.model.markers:
            return True
        if isinstance(cell, Native):
            return cell.markable
        return self.dialect.marks_assistant or not _is_from_model(cell)

    def breakpoints(
        self, settings: hashlib.blake2b, ttl_of: Callable[[Tier, str], str | None]
    ) -> tuple[Breakpoint, ...]:
        """`settings` is a keyed hash that has taken in all that the cache keys on beside the messages."""
        points = []
        prefix, start, message = hashlib.sha256(), 0, None
        longest = None
        for end, tier in self.ends:
            run: Any
            for kind, run in groupby(self.cells[start : end + 1], type):
                if kind is TextCell:
                    for cell in run:
                        prefix.update((b"+" if cell.message == message else b"|") + cell.digest)
                        message = cell.message
                    continue
                if kind is Native:
                    listed = orjson.dumps([cell.message for cell in run])
                else:
                    listed = orjson.dumps(list(run), option=orjson.OPT_SORT_KEYS)
                # A comma before each, so that it makes no difference where earlier prefixes end.
                prefix.update(b",")
                prefix.update(memoryview(listed)[1:-1])
            start = end + 1
            keyed = settings.copy()
            keyed.update(prefix.digest())
            fingerprint = keyed.hexdigest()
            if ttl := ttl_of(tier, fingerprint):
                ttl = longest = min(longest, ttl, key=ttl_seconds) if longest else ttl
            points.append(Breakpoint(tier, fingerprint, ttl))
        return tuple(points)

    def turns(self, points: tuple[Breakpoint, ...]) -> PackedTurns:
        """A block ends at a marker or at its message's end. Blank text joins what follows, if anything."""
        ttls = {}
        for number, point in enumerate(points):
            ttls[self.ends[number][0]] = point.ttl
        turns: list[Turn | Native | Plain] = []
        blocks: list[Block] = []
        cells, count, at, text = self.cells, len(self.cells), 0, ""
        while at < count:
            cell, ttl = cells[at], ttls.get(at)
            if isinstance(cell, TextCell):
                text += cell.text
                after = cells[at + 1] if at + 1 < count else None
                goes_on = isinstance(after, TextCell) and after.message == cell.message
                if ttl or not goes_on:
                    if text and not text.isspace():
                        blocks.append(Block(text, ttl))
                    text = ""
                if blocks and not goes_on:
                    turns.append(Turn(cell.role, blocks))
                    blocks = []
            elif isinstance(cell, Native):
                turns.append(replace(cell, ttl=ttl) if ttl else cell)
            elif ttl:
                turns.append(Turn(cell["role"], [Block(cell["content"], ttl)]))
            else:
                run = self._plain_run(at, min([end for end in ttls if end > at], default=count))
                turns.append(Plain(run))
                at += len(run) - 1
            at += 1
        return turns

    def _plain_run(self, start: int, stop: int) -> list[Json]:
        run: list[Any] = []
        for at in range(start, stop):
            if type(cell := self.cells[at]) is not dict:
                break
            run.append(cell)
        return run


def _count_blocks(cell: Cell) -> int:
    content = cell.message.get("content") if isinstance(cell, Native) else None
    return len(content) if isinstance(content, list) else 1


def _is_from_model(cell: Cell) -> bool:
    if isinstance(cell, Native):
        return cell.from_model
    return (cell.role if isinstance(cell, TextCell) else cell["role"]) == "assistant"
