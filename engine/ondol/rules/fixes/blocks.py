"""The lines that belong with a variable, and can move with it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.sources import Sources
from ondol.compiler.tree import literal_text

Bounds = tuple[int, int]

_JINJA = "\0"
_MOST_TAGS = 32
_LABEL_CHARACTERS = 60
_LEAD_IN_CHARACTERS = 200
_LABEL = re.compile(r'(?:[:：=>\]]|```\w*|"""|^#.*)[\s*"\'`]*\Z')
_LABEL_LINE = re.compile(r"[^\0]{1,60}[:：]\**")
_HEADING = re.compile(r"(#+) [^\0]{1,60}")
_UNFINISHED = re.compile(r"[:：]\**\Z|\A.{0,200}([^\W_]|\))\**\Z")  # A line that leads to the next.
_CONTINUATION = re.compile(r"[ \t]+\S|[-*•] |\d+[.)]\s|\|")  # An indented line, a list item, a table row.
# A numbered step, a JSON key, a table row.
_PART_OF_A_WHOLE = re.compile(r'\s*(?:\d+[.)]\s|[-*# ]{0,6}Step \d|"[^"\n]*":|\|)')
_POINTS_BACK = re.compile(r"\b(?:above|preceding)\b|上述|上面|以上|上記|위의", re.IGNORECASE)
_OPENER = re.compile(r"^[ \t]*<([\w-]+)(?: [^<>\n]*)?>[ \t]*$", re.MULTILINE)
_CLOSER = re.compile(r"</[\w-]+>[ \t]*$", re.MULTILINE)
_ANY_OPENER = re.compile(r"<([\w-]+)(?: [^<>\n]*)?>")
_CONTROL_TOKEN = re.compile(r"<\|[^|\n]*\|>|\[/?INST\]|<</?SYS>>")
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
# `Answer:`, or a code fence that is left open for the answer.
_CLOSING_CUE = re.compile(r"^[^\n\0]{0,100}([:：]\s*(<\|\w+\|>)?|\n+```\w+)\s*\Z", re.MULTILINE)


class _Neighbour(NamedTuple):
    """The nearest line with text above or below a block."""

    text: str
    far_edge: int
    is_adjacent: bool


class Blocks:
    def __init__(self, message: CompiledMessage, sources: Sources) -> None:
        source = message.source
        tags = [sources.statement_at(each.lineno) for each in message.body if literal_text(each) is None]
        characters = list(source.text.replace(_JINJA, " "))
        for start, end in (*tags, *source.inert):
            characters[start - source.base : end - source.base] = _JINJA * (end - start)
        self._prose = "".join(characters)
        """The text with all Jinja blanked out, so that no block starts or ends inside a tag."""
        self._tag_starts = [span.start - source.base for span in tags]
        self._fences = [match.start() for match in _FENCE.finditer(self._prose)]
        self._elements = set(re.findall(r"</([\w-]+)>", self._prose))
        self._paragraphs = self._borders(r"\n(?:[ \t]*\n)+")
        self._lines = self._borders(r"\n")

    def labelled_block(self, bounds: Bounds, statement: nodes.Node, movable: set[int]) -> Bounds | None:
        """The lines that can move with a variable, or None if it is in a sentence or has no label.

        `movable` holds the offsets of the tags that may move. A block with any other tag must stay.
        """
        line, is_branch = _widened(bounds, self._lines), isinstance(statement, nodes.If)
        for core in dict.fromkeys([_widened(bounds, self._paragraphs), self._with_fellow_fields(line), line]):
            if len(self._tags_in(core)) > _MOST_TAGS or _PART_OF_A_WHOLE.match(self._prose, *core):
                continue
            framed = self._with_frame(core)
            for block in dict.fromkeys([self._with_label(framed), framed]):
                is_marked_off = self._is_labelled(block) or (is_branch and self._stands_alone(block))
                if is_marked_off and self._can_leave(block, movable):
                    # An element or a section that held nothing else goes too.
                    outer = self._with_heading(self._with_frame(block))
                    return self._with_blank_lines(outer if self._can_leave(outer, movable) else block)
        return None

    def own_lines(self, bounds: Bounds) -> Bounds | None:
        """The lines of a statement that shares them with nothing, and that no text announces or cites."""
        lines = _widened(bounds, self._lines)
        is_alone = len(self._tags_in(lines)) == 1 and self._stands_alone(lines) and self._is_whole(lines)
        is_mentioned = self._is_announced(lines) or self._is_cited(lines)
        return self._with_blank_lines(lines) if is_alone and not is_mentioned else None

    def stand_in(self, block: Bounds) -> str:
        """What a moved block leaves: `<name/>` if it is an element that a sentence announces, or nothing."""
        text = self._prose[slice(*block)]
        element = _OPENER.match(text)
        if not (element and self._is_announced(block)):
            return ""
        return f"<{element[1]}/>{text[len(text.rstrip()) :]}"

    def place_for_variables(self, after: int, next_variable: Bounds | None) -> int:
        """Where moved text goes: before variables already at the end, or a closing cue such as `Answer:`."""
        end = len(self._prose)
        for start in self._starts_of_lead_in(next_variable) if next_variable else ():
            if start > after and self._is_whole((start, end)) and not _CONTINUATION.match(self._prose, start):
                return start
        cue = _CLOSING_CUE.search(self._prose, max(after, end - _LEAD_IN_CHARACTERS))
        return cue.start() if cue and cue.start() > after else end

    def _starts_of_lead_in(self, variable: Bounds) -> Iterator[int]:
        for borders, most in ((self._paragraphs, _LEAD_IN_CHARACTERS), (self._lines, _LABEL_CHARACTERS)):
            start, _ = block = self._with_label(self._with_frame(_widened(variable, borders)))
            above = self._above(block)
            if not self._first_line(start, variable[0]) and _UNFINISHED.search(above.text):
                (start, _), most = _widened((above.far_edge, start), borders), _LEAD_IN_CHARACTERS
            if variable[0] - start <= most and (start < variable[0] or borders is self._paragraphs):
                yield start

    def _with_fellow_fields(self, lines: Bounds) -> Bounds:
        """Adds the lines right below that hold a tag too, as `Age: …` below `Name: …`."""
        for _ in range(_MOST_TAGS):
            below = self._below(lines)
            if not (below.is_adjacent and _JINJA in below.text):
                break
            lines = lines[0], below.far_edge
        return lines

    def _with_frame(self, block: Bounds) -> Bounds:
        """Adds the XML elements or the code fence around the block."""
        for _ in range(_MOST_TAGS):
            above = self._above(block)
            if not above.text.startswith(("<", "```")):
                break
            below = self._below(block)
            opener = _OPENER.fullmatch(above.text)
            is_fenced = self._is_in_fence(block[0]) and above.text.startswith("```") and below.text == "```"
            if not (is_fenced or (opener and below.text == f"</{opener[1]}>")):
                break
            block = above.far_edge, below.far_edge
        return block

    def _with_label(self, block: Bounds) -> Bounds:
        """Adds the line that introduces the block."""
        above = self._above(block)
        # Past a blank line, more than a few words are a sentence of the text around it.
        is_label = _LABEL_LINE.fullmatch(above.text) and (above.is_adjacent or above.text.count(" ") < 4)
        needs_label = self._prose[slice(*block)].lstrip().startswith(("```", "<")) or not self._words(block)
        return (above.far_edge, block[1]) if needs_label and is_label else self._with_heading(block)

    def _with_heading(self, block: Bounds) -> Bounds:
        """Adds the heading above, if the block is all of its section."""
        above, below = self._above(block), self._below(block).text
        heading = _HEADING.fullmatch(above.text)
        if heading and below[:1] in ("", "#") and not below.startswith(f"{heading[1]}#"):
            return above.far_edge, block[1]
        return block

    def _with_blank_lines(self, block: Bounds) -> Bounds:
        """Adds the blank lines below, if the block is whole paragraphs."""
        start, end = _widened(block, self._paragraphs)
        return (start, end) if start == block[0] and not self._prose[block[1] : end].strip() else block

    def _can_leave(self, block: Bounds, movable: set[int]) -> bool:
        """Whether it takes along nothing that the text around it needs, such as `<|im_start|>`."""
        text = self._prose[slice(*block)]
        opened = self._elements.intersection(_ANY_OPENER.findall(text))
        return (
            movable.issuperset(self._tags_in(block))
            and self._is_whole(block)
            and all(f"</{name}>" in text for name in opened)
            and not (_CONTROL_TOKEN.search(text) or self._introduces_more(block) or self._is_cited(block))
        )

    def _is_cited(self, block: Bounds) -> bool:
        """Whether the text after it speaks of something "above". A reference keeps that true."""
        return bool(_POINTS_BACK.search(self._prose, block[1], block[1] + _LEAD_IN_CHARACTERS))

    def _introduces_more(self, block: Bounds) -> bool:
        """Whether its label also stands for the lines below, as the first line of a list does."""
        text = self._prose[slice(*block)]
        is_followed = self._prose.startswith(_JINJA, block[1]) or _CONTINUATION.match(self._prose, block[1])
        ends_paragraph = _widened(block, self._paragraphs)[1] == block[1]
        return bool(is_followed and not ends_paragraph and _LABEL_LINE.fullmatch(text.split("\n")[0].strip()))

    def _is_whole(self, block: Bounds) -> bool:
        """Whether it can move without splitting an element or code, or leaving a dangling colon."""
        text = self._prose[slice(*block)]
        if any(map(self._is_in_fence, block)):
            return False
        if _FENCE.match(text) and self._is_announced(block):
            return False
        return all(f"</{name}>" in text for name in _OPENER.findall(text)) and all(
            f"<{closer.strip()[2:-1]}" in text for closer in _CLOSER.findall(text)
        )

    def _is_announced(self, block: Bounds) -> bool:
        return self._above(block).text.endswith((":", "："))

    def _is_labelled(self, block: Bounds) -> bool:
        tags = self._tags_in(block)
        is_short = len(self._words(block)) <= _LABEL_CHARACTERS * len(tags)
        return is_short and bool(_LABEL.search(self._first_line(block[0], tags[0])))

    def _first_line(self, start: int, end: int) -> str:
        """Empty if it names nothing, as a bare code fence or a rule of `===` does."""
        line = self._prose[start:end].lstrip().partition("\n")[0]
        return line if re.search(r"\w", line) and not line.startswith("```") else ""

    def _stands_alone(self, block: Bounds) -> bool:
        above = self._above(block)
        is_introduced = above.is_adjacent and _LABEL.search(above.text[-_LABEL_CHARACTERS:])
        return not self._words(block) and not is_introduced

    def _above(self, block: Bounds) -> _Neighbour:
        line = bisect_left(self._lines, block[0])
        for at in range(line - 1, max(line - 4, -1), -1):
            if text := self._line(at):
                return _Neighbour(text, self._lines[at], at == line - 1)
        return _Neighbour("", block[0], False)

    def _below(self, block: Bounds) -> _Neighbour:
        line = bisect_left(self._lines, block[1])
        for at in range(line, min(line + 3, len(self._lines) - 1)):
            if text := self._line(at):
                return _Neighbour(text, self._lines[at + 1], at == line)
        return _Neighbour("", block[1], False)

    def _line(self, number: int) -> str:
        return self._prose[self._lines[number] : self._lines[number + 1]].strip()

    def _words(self, block: Bounds) -> str:
        return self._prose[slice(*block)].replace(_JINJA, "").strip()

    def _tags_in(self, block: Bounds) -> list[int]:
        """The offsets of the block's tags. It stops once there are more than `_MOST_TAGS`."""
        first, last = (bisect_left(self._tag_starts, edge) for edge in block)
        return self._tag_starts[first : min(last, first + _MOST_TAGS + 1)]

    def _is_in_fence(self, offset: int) -> bool:
        return bisect_left(self._fences, offset) % 2 == 1

    def _borders(self, separator: str) -> list[int]:
        return [0, *(match.end() for match in re.finditer(separator, self._prose)), len(self._prose)]


def _widened(bounds: Bounds, borders: list[int]) -> Bounds:
    return borders[bisect_right(borders, bounds[0]) - 1], borders[bisect_left(borders, bounds[1])]
