"""A request in the making. This is the one place that decides where a breakpoint stands.

The request is a flat list of cells, each a whole message or the part of one that has one tier. A border is
the last cell of the fixed text, or of the text of a slow (`rarely` or `session`) variable. With a `rarely`
variable `shop`, the message "Rules. {{ shop }}{{ post }}" gives:

    cells    "Rules. "   "Acme"   "Lost cat"
    borders  0, fixed    1, rarely

`ends` lists the cells that get a breakpoint. Those are the borders, until a conversation adds its own.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import orjson

from ondol import limits
from ondol.attachments import Attachment
from ondol.catalog.model import Model, ttl_seconds
from ondol.dialects.base import Dialect
from ondol.dialects.messages.files import file_block
from ondol.dialects.turns import Block, Native, PackedTurns, Turn
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.rendering.outline import Segment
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


@dataclass(slots=True)
class FileCell(TextCell):
    """An image or a document among that text. It has no text, and is always a block of its own."""

    attachment: Attachment = field(kw_only=True)
    block: Json = field(kw_only=True)

    @property
    def digest(self) -> bytes:
        self._digest = self._digest or block_digest(self.role, self.block)
        return self._digest


def block_digest(role: object, block: Json) -> bytes:
    """Of a block as it is sent, so that it is the same in a request that a framework built."""
    return hashlib.sha256(orjson.dumps([role, block], option=orjson.OPT_SORT_KEYS)).digest()


@dataclass(slots=True)
class SlowMessage:
    """A whole message, such as a placeholder's, within the fixed text or a slow variable's prefix."""

    message: Json
    hashed_as: bytes
    """Stored fingerprints rest on the form in which the caller gave it."""


Cell = TextCell | SlowMessage | Json
"""From the first history on, every cell is a whole message in the dialect's own format."""


class PendingRequest:
    __slots__ = (
        *("added", "borders", "cells", "dialect", "ends", "has_late_system"),
        *("history_bytes", "history_ends", "history_start", "model", "size"),
    )

    def __init__(
        self, dialect: Dialect, model: Model, cells: list[Cell], ends: list[tuple[int, Tier]], size: int = 0
    ) -> None:
        self.dialect = dialect
        self.model = model
        self.cells = cells
        self.ends = self.borders = ends
        """The last cell of each prefix. The fixed one may end with the `TOOLS`, until fixed text follows.

        A conversation can take a slow prefix's place among the `ends`. Its text stays split at the border.
        """
        self.size = size
        """The characters rendered so far."""
        self.has_late_system = False
        self.history_start = self.history_bytes = 0
        self.history_ends: tuple[int, ...] = ()
        """How many cells there were after each history."""
        self.added: tuple[tuple[Segment, int, list[Json]], ...] = ()
        """What the template put after the first history, each with the cell at which it starts."""

    def copy(self) -> "PendingRequest":
        pending = PendingRequest(self.dialect, self.model, self.cells.copy(), self.ends.copy(), self.size)
        pending.has_late_system = self.has_late_system
        return pending

    def add_file(self, message: int, attachment: Attachment) -> None:
        """Blank text before it goes, since it would be a block of its own and providers refuse that."""
        cells = self.cells
        while cells and type(last := cells[-1]) is TextCell and last.message == message:
            if last.text.strip():
                break
            cells.pop()
        block = file_block(self.model, attachment)
        cells.append(FileCell(message, "user", "", attachment=attachment, block=block))

    def add_messages(self, segment: Segment, messages: list[Json]) -> None:
        start = len(self.cells)
        self.cells += messages
        self.has_late_system |= segment.is_late_system
        if segment.is_history:
            self.history_start = self.history_start if self.history_ends else start
            self.history_ends += (len(self.cells),)
        elif segment.follows_history and messages:
            self.added += ((segment, start, messages),)

    def role(self, cell: Cell) -> Role:
        return cell.role if isinstance(cell, TextCell) else self.dialect.messages.role(message_of(cell))

    def place_late_system(self) -> None:
        """Claude takes a late system turn only right after a user's turn, and before its own or last.

        One that stands elsewhere moves back to the next such place, where it governs the same reply.
        """
        start = self._after_slow_text()
        placed: list[Cell] = []
        waiting: list[Cell] = []
        role = self.role(self.cells[start - 1]) if start else None
        for cell in self.cells[start:]:
            if type(cell) is TextCell and not cell.text.strip():
                placed.append(cell)
            elif isinstance(cell, dict) and self.role(cell) == "system":
                waiting.append(cell)
            else:
                if (role, role := self.role(cell)) == ("user", "assistant"):
                    placed += waiting
                    waiting = []
                placed.append(cell)
        if waiting and role != "user":
            detail = f"{self.model.id} takes a system turn within a conversation only after a user's turn."
            raise RenderError("invalid_message", detail, attr="variables")
        self.cells[start:] = placed + waiting

    def end_prefix(self, tier: Tier) -> None:
        """End a prefix at the last place that can be marked, if one has come since the prefix before."""
        end = self._last(self._is_markable, len(self.cells))
        if end is None:
            return
        if tier == Tier.FIXED:
            self.ends.clear()
        self.ends.append((end, tier))

    def end_conversation(self, stop: int) -> None:
        """Mark what the next call will read, which is the first `stop` cells, and what this call can read.

        A provider finds an entry only at a marker or a few blocks before one, so the previous request's end
        may need a marker too. Those two go before a `session` breakpoint if that would make five. Markers
        left over go to the histories' own ends, which a caller may keep while it drops what came after.
        """
        needed = self._end_and_previous(stop)
        if not needed:
            return
        spare = [end for each in reversed(self.history_ends) for end in self._end_and_previous(each)]
        slow = self.ends[: limits.BREAKPOINTS - len(needed)]
        chosen = list(dict.fromkeys([*needed, *spare]))[: limits.BREAKPOINTS - len(slow)]
        self.ends = slow + [(end, Tier.HISTORY) for end in sorted(chosen if self.model.markers else needed)]

    def _end_and_previous(self, stop: int) -> list[int]:
        end = self._last(self._is_markable, stop)
        if end is None or not self.model.markers:
            return [] if end is None else [end]
        previous = self._last(self._is_markable, self.last_reply(end + 1) or 0)
        if previous is None:
            return [end]
        blocks = sum(map(self._count_blocks, self.cells[previous + 1 : end + 1]))
        return [end, previous] if blocks >= self.dialect.look_back_blocks else [end]

    def last_reply(self, stop: int) -> int | None:
        return self._last(lambda cell: self.role(cell) == "assistant", stop)

    def is_marked_to_end(self) -> bool:
        if not (self.model.markers and self.ends and self.ends[-1][0] == len(self.cells) - 1):
            return False
        last = self.cells[-1]
        return not isinstance(last, dict) or self.dialect.messages.takes_marker_at_end(self.model, last)

    def _after_slow_text(self) -> int:
        return self.borders[-1][0] + 1 if self.borders else 0

    def _last(self, fits: Callable[[Cell], bool], stop: int) -> int | None:
        for at in range(stop - 1, self._after_slow_text() - 1, -1):
            if fits(self.cells[at]):
                return at
        return None

    def _is_markable(self, cell: Cell) -> bool:
        if not isinstance(cell, TextCell):
            return not self.model.markers or self.dialect.messages.takes_marker(self.model, message_of(cell))
        if not cell.text or cell.text.isspace():
            return isinstance(cell, FileCell) and (
                not self.model.markers or self.dialect.messages.takes_marker_after(self.model, cell.block)
            )
        marks_assistant = self.dialect.marks_assistant or self.model.claude_markers
        return not self.model.markers or marks_assistant or cell.role != "assistant"

    def _count_blocks(self, cell: Cell) -> int:
        return 1 if isinstance(cell, TextCell) else self.dialect.messages.count_blocks(message_of(cell))

    def fingerprints(self, settings: hashlib.blake2b, also: Iterable[int] = ()) -> dict[int, str]:
        """Of each prefix, and of the first cells up to each count in `also`, by their number of cells.

        `settings` is a keyed hash that has taken in all that the cache keys on beside the messages.
        """
        found = {}
        prefix, start, message = hashlib.sha256(), 0, None
        for stop in sorted({*also, *[end + 1 for end, _ in self.ends]}):
            run: Any
            for kind, run in groupby(self.cells[start:stop], type):
                if kind is TextCell:
                    for cell in run:
                        prefix.update((b"+" if cell.message == message else b"|") + cell.digest)
                        message = cell.message
                elif kind is FileCell:
                    prefix.update(b"".join([b"," + cell.digest for cell in run]))
                    message = None
                elif kind is SlowMessage:
                    prefix.update(b"".join([b"," + cell.hashed_as for cell in run]))
                else:
                    # Sorted, since a history may come back from a store that reorders keys. With a comma
                    # before each message, it makes no difference where earlier prefixes end.
                    listed = orjson.dumps(list(run), option=orjson.OPT_SORT_KEYS)
                    prefix.update(b",")
                    prefix.update(memoryview(listed)[1:-1])
                    self.history_bytes += len(listed)
            start = stop
            keyed = settings.copy()
            keyed.update(prefix.digest())
            found[stop] = keyed.hexdigest()
        return found

    def breakpoints(
        self, fingerprints: Mapping[int, str], ttl_of: Callable[[Tier, str], str | None]
    ) -> tuple[Breakpoint, ...]:
        points, longest = [], None
        for end, tier in self.ends:
            fingerprint = fingerprints[end + 1]
            if ttl := ttl_of(tier, fingerprint):
                ttl = longest = min(longest, ttl, key=ttl_seconds) if longest else ttl
            points.append(Breakpoint(tier, fingerprint, ttl))
        return tuple(points)

    def leave_out_thinking(self, start: int, stop: int) -> None:
        """In that range of cells. A message of thinking alone goes, and none of those has a marker."""
        strip = self.dialect.messages.without_thinking
        stripped = [strip(cell) if isinstance(cell, dict) else cell for cell in self.cells[start:stop]]
        gone = [at for at, cell in enumerate(stripped, start) if cell is None]
        self.cells[start:stop] = filter(None, stripped)
        self.ends = [(end - bisect_left(gone, end), tier) for end, tier in self.ends]

    def turns(self, points: tuple[Breakpoint, ...]) -> PackedTurns:
        """A block ends at a border, a file or its message's end. Blank text joins what follows, if anything.

        Where the model takes markers, the blocks are the same with or without them. Claude would take two
        blocks that became one for another conversation.
        """
        ttls: dict[int, str | None] = {}
        if self.model.markers:
            for end, _ in self.borders:
                ttls[end] = None
            for number, point in enumerate(points):
                ttls[self.ends[number][0]] = point.ttl
        turns: list[Turn | Native | list[Json]] = []
        blocks: list[Block] = []
        cells, count, at, text = self.cells, len(self.cells), 0, ""
        while at < count:
            cell, ttl = cells[at], ttls.get(at)
            if isinstance(cell, TextCell):
                text += cell.text
                after = cells[at + 1] if at + 1 < count else None
                goes_on = isinstance(after, TextCell) and after.message == cell.message
                if type(cell) is FileCell:
                    blocks.append(Block("", ttl, cell.attachment))
                elif not goes_on or at in ttls or type(after) is FileCell:
                    if text and not text.isspace():
                        blocks.append(Block(text, ttl))
                    text = ""
                if blocks and not goes_on:
                    turns.append(Turn(cell.role, blocks))
                    blocks = []
            elif ttl:
                turns.append(Native(message_of(cell), self.role(cell), ttl))
            elif self.history_ends and at >= self.history_start and isinstance(cell, dict):
                run: list[Any] = cells[at : min([end for end in ttls if end > at], default=count)]
                turns.append(run)
                at += len(run) - 1
            else:
                turns.append([message_of(cell)])
            at += 1
        return turns

    def unpacked(self, packed: PackedTurns) -> list[Turn | Native]:
        """One for each message. A message of plain text is a `Turn`, whether or not a placeholder held it."""
        turns: list[Turn | Native] = []
        for turn in packed:
            turns += [Native(each, self.role(each)) for each in turn] if isinstance(turn, list) else [turn]
        return [self._as_turn(turn) if isinstance(turn, Native) else turn for turn in turns]

    def _as_turn(self, native: Native) -> Turn | Native:
        messages, text = self.dialect.messages, self.dialect.messages.text(native.message)
        is_plain = (
            native.role != "system" and messages.write_text(self.model, native.role, text) == native.message
        )
        return Turn(native.role, [Block(text, native.ttl)]) if is_plain else native


def message_of(cell: SlowMessage | Json) -> Json:
    return cell.message if isinstance(cell, SlowMessage) else cell
