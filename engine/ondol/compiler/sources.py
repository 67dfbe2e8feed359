"""Where in the author's text a piece of the syntax tree came from.

Jinja's nodes know a line but no column. So every text of a spec, each inclusion of a partial too, gets a
range of offsets of its own, and the parser stores an offset in each node's `lineno`.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ondol import limits
from ondol.errors import Position, SpecError


class Span(NamedTuple):
    start: int
    end: int


@dataclass
class Source:
    text: str
    base: int
    message: int
    partial: str | None = None
    included_at: Span | None = None
    """The `include`, `extends` or `import` tag in the message itself, however deep the partial lies."""
    inert: list[Span] = field(default_factory=list)
    """Comments and raw blocks."""
    extends: bool = False
    """If so, its text is printed only where a parent has a block for it."""
    attaches: bool = False
    """Whether a message, with its partials, can put an image or a document into a request."""

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset - self.base)
        return line, offset - self.base - self._line_starts[line - 1] + 1

    def cut(self, span: Span) -> str:
        return self.text[span.start - self.base : span.end - self.base]


class Sources:
    def __init__(self, as_partial: bool) -> None:
        self._as_partial = as_partial
        self._sources: list[Source] = []
        self._bases: list[int] = []
        self._next_base = 1
        self._bytes = 0
        self.ends: dict[int, int] = {}
        """The end of the statement that starts at each offset."""
        self.has_newer_jinja = False
        """Whether they inherit, import or change a list, which clients of the first format cannot."""

    def add(
        self, text: str, message: int, partial: str | None = None, included_at: Span | None = None
    ) -> Source:
        self._bytes += len(text.encode())
        if self._bytes > limits.SOURCE_BYTES:
            raise SpecError(
                "limit_exceeded",
                f"Messages and partials are over the limit of {limits.SOURCE_BYTES // limits.MB} MB.",
                attr="messages",
            )
        # As Jinja does, so that a file saved on Windows makes the same prompt.
        source = Source(
            text.replace("\r\n", "\n").replace("\r", "\n"), self._next_base, message, partial, included_at
        )
        self._sources.append(source)
        self._bases.append(source.base)
        self._next_base += len(source.text) + 1
        return source

    def at(self, offset: int) -> Source:
        return self._sources[bisect_right(self._bases, offset) - 1]

    def is_in_partial(self, offset: int) -> bool:
        """If so, a template may supply what the text lacks: a macro, a list, or a required block."""
        return self._as_partial or bool(self.at(offset).partial)

    def statement_at(self, offset: int) -> Span:
        return Span(offset, self.ends.get(offset, offset))

    def in_message(self, span: Span, origin: int | None = None) -> Span:
        """Where the message's own text shows it. All of a partial lies at its tag.

        `origin` is the offset of the top-level statement that prints it. An imported macro lies at that call.
        """
        tag = self.at(span.start).included_at
        if tag and origin and not self.at(origin).partial:
            statement = self.statement_at(origin)
            return tag if statement.start <= tag.start < statement.end else statement
        return tag or span

    def position(self, span: Span, origin: int | None = None) -> Position:
        source = self.at(span.start)
        partial_line = source.line_and_column(span.start)[0] if source.partial else None
        start, end = self.in_message(span, origin) if source.partial else span
        message = self.at(start)
        return Position(
            source.message,
            *message.line_and_column(start),
            *message.line_and_column(end),
            source.partial,
            partial_line,
        )
