"""The paragraph or line that belongs with a variable, and can move with it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.dependence import literal_text
from ondol.compiler.sources import Sources

Bounds = tuple[int, int]

_TAG = "\0"
_LABEL_CHARACTERS = 60
_LEAD_IN_CHARACTERS = 200
_LABEL = re.compile(r'(?:[:：=>\]]|```\w*|"""|^#.*)[\s*"\'`]*\Z', re.MULTILINE)
_CLOSING_CUE = re.compile(r"^[^\n\0]{0,40}[:：]\s*\Z", re.MULTILINE)


class Blocks:
    def __init__(self, message: CompiledMessage, sources: Sources) -> None:
        source = message.source
        tags = [sources.statement_at(each.lineno) for each in message.body if literal_text(each) is None]
        characters = list(source.text.replace(_TAG, " "))
        for start, end in (*tags, *source.inert):
            characters[start - source.base : end - source.base] = _TAG * (end - start)
        self._prose = "".join(characters)
        """The text with all Jinja blanked out, so that no block starts or ends inside a tag."""
        self._tag_starts = [span.start - source.base for span in tags]
        self._paragraphs = self._borders(r"\n(?:[ \t]*\n)+")
        self._lines = self._borders(r"\n")

    def _borders(self, separator: str) -> list[int]:
        return [0, *(match.end() for match in re.finditer(separator, self._prose)), len(self._prose)]

    def _around(self, bounds: Bounds) -> Iterator[Bounds]:
        for borders in (self._paragraphs, self._lines):
            yield borders[bisect_right(borders, bounds[0]) - 1], borders[bisect_left(borders, bounds[1])]

    def labelled_block(self, bounds: Bounds, statement: nodes.Node, movable: set[int]) -> Bounds | None:
        """None for a variable in a sentence, or with no label. `movable` holds the starts of tags."""
        for start, end in self._around(bounds):
            first, last = bisect_left(self._tag_starts, start), bisect_left(self._tag_starts, end)
            if last - first > 32 or not movable.issuperset(self._tag_starts[first:last]):
                continue
            words = self._prose[start:end].replace(_TAG, "").strip()
            is_introduced = _LABEL.search(self._prose, max(start - _LABEL_CHARACTERS, 0), start)
            if (
                not words
                and isinstance(statement, nodes.If)
                and not (is_introduced and self._prose[start - 2] != "\n")
            ):
                return start, end
            lead_in = self._prose[start : self._tag_starts[first]]
            if len(words) <= _LABEL_CHARACTERS * (last - first) and _LABEL.search(lead_in):
                return start, end
        return None

    def place_for_variables(self, after: int, next_variable: Bounds | None) -> int:
        """Ahead of the variables that are at the end already, or of a closing cue such as `Answer:`."""
        if next_variable:
            (paragraph, _), (line, _) = self._around(next_variable)
            if paragraph > after and next_variable[0] - paragraph <= _LEAD_IN_CHARACTERS:
                return paragraph
            if line > after and 0 < next_variable[0] - line <= _LABEL_CHARACTERS:
                return line
        cue = _CLOSING_CUE.search(self._prose, max(after, len(self._prose) - _LEAD_IN_CHARACTERS))
        return cue.start() if cue and cue.start() > after else len(self._prose)
