"""The difference between two specs or two texts: unchanged lines folded, changed words marked."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

import orjson
from rapidfuzz.distance import Indel, Postfix, Prefix

from frontend.file_previews import FilePreview, without_files
from ondol.jsontext import Json

CONTEXT_LINES = 3
FOLD_END_LINES = 100
OPENING_LINES = 2000
_LONG_FOLD = 3 * FOLD_END_LINES
_MOST_PAIRS = 1_000_000_000
"""Aligning takes a bit of memory for each pair of items. Past this, the span counts as rewritten."""
_WORD = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
_SETTINGS = {
    "model": "Model",
    "variables": "Variables",
    "tools": "Tools",
    "provider_tools": "The provider's own tools",
    "response_schema": "Response schema",
    "response_schema_name": "Response schema's name",
    "response_schema_description": "Response schema's description",
    "params": "Parameters",
    "cache": "Cache",
    "jinja": "Jinja options",
    "config": "Config",
}

Words = list[tuple[str, bool]]
"""A line in pieces, each with whether it changed."""


class Replacement(NamedTuple):
    old: slice
    new: slice
    is_same: bool


class DiffLine(NamedTuple):
    kind: Literal["same", "removed", "added"]
    old_number: int | None
    new_number: int | None
    words: Words


class LineBlock(NamedTuple):
    """Of a long fold, `lines` are the first, and `last_lines` follow `left_out` others."""

    lines: list[DiffLine]
    is_folded: bool = False
    left_out: int = 0
    last_lines: Sequence[DiffLine] = ()

    @property
    def length(self) -> int:
        return len(self.lines) + self.left_out + len(self.last_lines)


@dataclass(frozen=True)
class DiffSection:
    title: str
    note: str = ""
    old: Sequence[str] = ()
    new: Sequence[str] = ()
    edits: Sequence[Replacement] = ()
    files: Sequence[tuple[str, FilePreview]] = ()
    """Each with whether it was removed or added."""

    @property
    def added(self) -> int:
        return sum(_length(edit.new) for edit in self.edits if not edit.is_same)

    @property
    def removed(self) -> int:
        return sum(_length(edit.old) for edit in self.edits if not edit.is_same)

    @property
    def blocks(self) -> Iterator[LineBlock]:
        for edit in self.edits:
            yield from _unchanged(self, edit) if edit.is_same else [_changed(self, edit)]

    @cached_property
    def opening(self) -> "DiffSection":
        """The part that a browser shows with ease."""
        edits, room = [], OPENING_LINES
        for edit in self.edits:
            if room <= 0:
                break
            if edit.is_same:
                room -= min(_length(edit.old), _LONG_FOLD)
            else:
                edit = Replacement(_first(edit.old, room), _first(edit.new, room), is_same=False)
                room -= max(_length(edit.old), _length(edit.new))
            edits.append(edit)
        return replace(self, edits=edits)

    @property
    def changes_after_opening(self) -> int:
        return self.added + self.removed - self.opening.added - self.opening.removed


def spec_diff(
    old: Json | None,
    new: Json,
    old_partials: Mapping[str, str] | None = None,
    new_partials: Mapping[str, str] | None = None,
) -> list[DiffSection]:
    """A section for each message, setting and partial that differs."""
    old, old_partials, new_partials = old or {}, old_partials or {}, new_partials or {}
    sections = list(_message_sections(old.get("messages", []), new["messages"]))
    for field, title in _SETTINGS.items():
        sections += _setting_diff(title, old.get(field), new.get(field))
    for name in {**new_partials, **old_partials}:
        sections += text_diff(f"Partial {name}", old_partials.get(name), new_partials.get(name))
    return sections


def text_diff(title: str, old: str | None, new: str | None, note: str = "") -> list[DiffSection]:
    """One section, or none if the texts are the same. None stands for a text that does not exist."""
    if old == new:
        return []
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    return [DiffSection(title, note, before, after, list(align(before, after)))]


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Replacement]:
    """Spans that cover both sequences, by turns the same and changed."""
    ids: dict[Hashable, int] = {}
    a, b = ([ids.setdefault(item, len(ids)) for item in items] for items in (old, new))
    head = Prefix.similarity(a, b)
    tail = Postfix.similarity(a[head:], b[head:])
    if (len(a) - head - tail) * (len(b) - head - tail) <= _MOST_PAIRS:
        matches = [(block.a, block.b, block.size) for block in Indel.opcodes(a, b).as_matching_blocks()]
    else:
        matches = [(0, 0, head), (len(a) - tail, len(b) - tail, tail)]
    old_at = new_at = 0
    for old_start, new_start, size in matches:
        if (old_at, new_at) != (old_start, new_start):
            yield Replacement(slice(old_at, old_start), slice(new_at, new_start), is_same=False)
        old_at, new_at = old_start + size, new_start + size
        if size:
            yield Replacement(slice(old_start, old_at), slice(new_start, new_at), is_same=True)


def _message_sections(old: list[Json], new: list[Json]) -> Iterator[DiffSection]:
    before, after = ([(_role(each), _text(each)) for each in messages] for messages in (old, new))
    for edit in align(before, after):
        if edit.is_same:
            continue
        unpaired = list(range(edit.old.start, edit.old.stop))
        for index in range(edit.new.start, edit.new.stop):
            role, text = after[index]
            title = f"Message {index + 1} · {role}"
            to_come = {role for role, _ in after[index + 1 : edit.new.stop]}
            matches = [at for at in unpaired if before[at][0] == role or before[at][1] == text]
            matches = matches or [at for at in unpaired[:1] if before[at][0] not in to_come]
            if not matches:
                yield from text_diff(title, None, text, "new")
                continue
            unpaired.remove(matches[0])
            old_role, old_text = before[matches[0]]
            note = f"was {old_role}" if old_role != role else ""
            yield from text_diff(title, old_text, text, note) or [DiffSection(title, note or "moved")]
        for index in unpaired:
            role, text = before[index]
            yield from text_diff(f"Message {index + 1} · {role}", text, None, "removed")


def _role(message: Json) -> str:
    return str(message.get("role", "tool calls" if "tool_calls" in message else "placeholder"))


def _text(message: Json) -> str:
    return str(_setting_text(message.get("content", message.get("placeholder") or message.get("tool_calls"))))


def _setting_diff(title: str, old: object, new: object) -> list[DiffSection]:
    before: list[FilePreview] = []
    after: list[FilePreview] = []
    texts = _setting_text(without_files(old, before)), _setting_text(without_files(new, after))
    files = [("Removed", each) for each in before if each not in after]
    files += [("Added", each) for each in after if each not in before]
    return [replace(section, files=files) for section in text_diff(title, *texts)]


def _setting_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def _length(span: slice) -> int:
    return int(span.stop - span.start)


def _first(span: slice, count: int) -> slice:
    return slice(span.start, min(span.stop, span.start + count))


def _unchanged(section: DiffSection, edit: Replacement) -> list[LineBlock]:
    """A long fold keeps only its ends, so that a page grows with the change and not with the text."""
    shift = edit.new.start - edit.old.start

    def lines(indexes: range) -> list[DiffLine]:
        return [DiffLine("same", at + 1, at + 1 + shift, [(section.old[at], False)]) for at in indexes]

    every = range(edit.old.start, edit.old.stop)
    is_last = edit.old.stop == len(section.old) and edit.new.stop == len(section.new)
    start = CONTEXT_LINES if edit.old.start or edit.new.start else 0
    end = len(every) - (0 if is_last else CONTEXT_LINES)
    if end - start < CONTEXT_LINES:
        return [LineBlock(lines(every))]
    folded = every[start:end]
    if len(folded) < _LONG_FOLD:
        fold = LineBlock(lines(folded), is_folded=True)
    else:
        first, last = folded[:FOLD_END_LINES], folded[-FOLD_END_LINES:]
        fold = LineBlock(lines(first), True, len(folded) - 2 * FOLD_END_LINES, lines(last))
    return [LineBlock(lines(every[:start])), fold, LineBlock(lines(every[end:]))]


def word_diff(old: str, new: str) -> tuple[Words, Words]:
    """Both texts, with the words that changed marked. If most did, none is."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    edits = list(align(before, after))
    kept = sum(len(word.strip()) for each in edits if each.is_same for word in before[each.old])
    is_rewritten = kept * 3 <= min(sum(len(word.strip()) for word in words) for words in (before, after))
    removed: Words = []
    added: Words = []
    for place, each in enumerate(edits):
        text = "".join(before[each.old])
        is_gap_in_a_change = text == " " and 0 < place < len(edits) - 1
        is_marked = not is_rewritten and (not each.is_same or is_gap_in_a_change)
        removed.append((text, is_marked))
        added.append(("".join(after[each.new]), is_marked))
    return removed, added


def _changed(section: DiffSection, edit: Replacement) -> LineBlock:
    """Words are compared across lines, so a paragraph that is only wrapped anew shows few changes."""
    removed, added = word_diff("\n".join(section.old[edit.old]), "\n".join(section.new[edit.new]))
    old_lines = zip(range(edit.old.start, edit.old.stop), _split_lines(removed), strict=False)
    new_lines = zip(range(edit.new.start, edit.new.stop), _split_lines(added), strict=False)
    return LineBlock(
        [DiffLine("removed", at + 1, None, words) for at, words in old_lines]
        + [DiffLine("added", None, at + 1, words) for at, words in new_lines]
    )


def _split_lines(words: Words) -> list[Words]:
    lines: list[Words] = [[]]
    for is_marked, run in groupby((word for word in words if word[0]), lambda word: word[1]):
        for number, text in enumerate("".join(text for text, _ in run).split("\n")):
            if number:
                lines.append([])
            if text:
                lines[-1].append((text, is_marked))
    return lines
