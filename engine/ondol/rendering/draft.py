"""A request in the making. This is the one place that decides where a breakpoint stands."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from ondol import limits
from ondol.catalog.model import Model, ttl_seconds
from ondol.dialects.base import Dialect
from ondol.dialects.turns import Block, Native, Turn
from ondol.spec import Role
from ondol.tiers import Breakpoint, Tier

TOOLS = -1
"""The place before the first cell."""


@dataclass(slots=True)
class Cell:
    """Text between two borders, or one of a caller's messages. Cells of one message share its number."""

    message: int
    role: Role
    content: str | Native
    is_blank: bool = False
    _digest: bytes = b""

    @property
    def digest(self) -> bytes:
        if not self._digest:
            content = self.content
            data = content.encode() if isinstance(content, str) else orjson.dumps(content.message)
            self._digest = hashlib.sha256(data).digest() + self.role.encode()
        return self._digest


def text_cell(message: int, role: Role, text: str) -> Cell:
    return Cell(message, role, text, not text or text.isspace())


class Draft:
    def __init__(self, dialect: Dialect, model: Model, marks_tools: bool = False) -> None:
        self.cells: list[Cell] = []
        self.ends: list[tuple[int, Tier]] = [(TOOLS, Tier.FIXED)] if marks_tools else []
        """The last cell of each prefix. The fixed one ends with the tools until fixed text follows."""
        self._dialect = dialect
        self._model = model

    def copy(self) -> "Draft":
        other = Draft(self._dialect, self._model)
        other.cells, other.ends = self.cells.copy(), self.ends.copy()
        return other

    def end_prefix(self, tier: Tier) -> None:
        """End a prefix at the last place that can be marked, if one has come since the prefix before."""
        start = self.ends[-1][0] + 1 if self.ends else 0
        end = self._last_markable(start, len(self.cells))
        if end is None:
            return
        if tier == Tier.FIXED:
            self.ends.clear()
        if tier == Tier.HISTORY and self._model.markers and not self._dialect.looks_back:
            self._mark_previous_history(start, end)
        self.ends.append((end, tier))

    def _mark_previous_history(self, start: int, end: int) -> None:
        """For a provider that reads only at a request's own markers: mark the last request's end too."""
        reply = next((at for at in range(end, start - 1, -1) if self.cells[at].role == "assistant"), start)
        previous = self._last_markable(start, reply)
        if previous is not None:
            del self.ends[limits.BREAKPOINTS - 2 :]
            self.ends.append((previous, Tier.HISTORY))

    def _last_markable(self, start: int, stop: int) -> int | None:
        for at in range(stop - 1, start - 1, -1):
            cell = self.cells[at]
            if cell.is_blank:
                continue
            if not self._model.markers:
                return at
            if isinstance(cell.content, Native):
                if cell.content.markable:
                    return at
            elif cell.role != "assistant" or self._dialect.marks_assistant:
                return at
        return None

    def breakpoints(
        self, settings: hashlib.blake2b, ttl_of: Callable[[Tier, str], str | None]
    ) -> tuple[Breakpoint, ...]:
        """`settings` is a hash that has taken in all that the cache keys on beside the messages."""
        points = []
        prefix, hashed, message = settings.copy(), 0, None
        longest = None
        for end, tier in self.ends:
            for cell in self.cells[hashed : end + 1]:
                prefix.update((b"+" if cell.message == message else b"|") + cell.digest)
                message = cell.message
            hashed = end + 1
            fingerprint = prefix.hexdigest()
            if ttl := ttl_of(tier, fingerprint):
                ttl = longest = min(longest, ttl, key=ttl_seconds) if longest else ttl
            points.append(Breakpoint(tier, fingerprint, ttl))
        return tuple(points)

    def turns(self, points: tuple[Breakpoint, ...]) -> list[Turn | Native]:
        """A block ends at a marker or at its message's end. Blank text joins what follows, if anything."""
        ttls = {end: points[at].ttl for at, (end, _) in enumerate(self.ends)}
        turns: list[Turn | Native] = []
        cells, last = self.cells, len(self.cells) - 1
        blocks: list[Block] = []
        text, is_blank = "", True
        for at, cell in enumerate(cells):
            content, ttl = cell.content, ttls.get(at)
            if isinstance(content, Native):
                turns.append(
                    Native(content.message, content.from_model, content.markable, content.had_markers, ttl)
                )
                continue
            text += content
            is_blank &= cell.is_blank
            ends_message = at == last or cells[at + 1].message != cell.message
            if ttl or ends_message:
                if not is_blank:
                    blocks.append(Block(text, ttl))
                text, is_blank = "", True
            if ends_message and blocks:
                turns.append(Turn(cell.role, blocks))
                blocks = []
        return turns
