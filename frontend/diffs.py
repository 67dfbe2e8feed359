"""The difference between two specs or two texts: unchanged lines folded, changed words marked."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import orjson
from rapidfuzz.distance import Indel, Postfix, Prefix

from ondol.jsontext import Json

CONTEXT_LINES = 3
_MOST_PAIRS = 1_000_000_000
"""Aligning takes a bit of memory for each pair of items. Past this, the stretch counts as rewritten."""
_WORD = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
_SETTINGS = {
    "model": "Model",
    "variables": "Variables",
    "tools": "Tools",
    "response_schema": "Response schema",
    "params": "Parameters",
    "cache": "Cache",
    "jinja": "Jinja options",
}

Words = list[tuple[str, bool]]
"""A line in pieces, each with whether it changed."""


class Edit(NamedTuple):
    old: slice
    new: slice
    is_same: bool


class Line(NamedTuple):
    kind: Literal["same", "removed", "added"]
    old_number: int | None
    new_number: int | None
    words: Words


class Block(NamedTuple):
    lines: list[Line]
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    note: str = ""

    @property
    def added(self) -> int:
        return sum(line.kind == "added" for block in self.blocks for line in block.lines)

    @property
    def removed(self) -> int:
        return sum(line.kind == "removed" for block in self.blocks for line in block.lines)


def spec_diff(
    old: Json | None,
    new: Json,
    old_partials: Mapping[str, str] | None = None,
    new_partials: Mapping[str, str] | None = None,
) -> list[Section]:
    """A section for each message, setting and partial that differs."""
    old, old_partials, new_partials = old or {}, old_partials or {}, new_partials or {}
    sections = list(_message_sections(old.get("messages", []), new["messages"]))
    for field, title in _SETTINGS.items():
        sections += text_diff(title, _setting_text(old.get(field)), _setting_text(new.get(field)))
    for name in {**new_partials, **old_partials}:
        sections += text_diff(f"Partial {name}", old_partials.get(name), new_partials.get(name))
    return sections


def text_diff(title: str, old: str | None, new: str | None, note: str = "") -> list[Section]:
    """One section, or none if the texts are the same. None stands for a text that does not exist."""
    if old == new:
        return []
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    blocks = []
    for edit in align(before, after):
        blocks += _unchanged(before, edit, len(after)) if edit.is_same else [_changed(before, after, edit)]
    return [Section(title, blocks, note)]


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Edit]:
    """Stretches that cover both sequences, by turns the same and changed."""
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
            yield Edit(slice(old_at, old_start), slice(new_at, new_start), is_same=False)
        old_at, new_at = old_start + size, new_start + size
        if size:
            yield Edit(slice(old_start, old_at), slice(new_start, new_at), is_same=True)


def _message_sections(old: list[Json], new: list[Json]) -> Iterator[Section]:
    before, after = ([(_role(each), _text(each)) for each in messages] for messages in (old, new))
    for edit in align(before, after):
        if edit.is_same:
            continue
        unpaired = list(range(edit.old.start, edit.old.stop))
        for index in range(edit.new.start, edit.new.stop):
            role, text = after[index]
            title = f"Message {index + 1} · {role}"
            to_come = {role for role, _ in after[index + 1 : edit.new.stop]}
            twins = [at for at in unpaired if before[at][0] == role or before[at][1] == text]
            twins = twins or [at for at in unpaired[:1] if before[at][0] not in to_come]
            if not twins:
                yield from text_diff(title, None, text, "new")
                continue
            unpaired.remove(twins[0])
            old_role, old_text = before[twins[0]]
            note = f"was {old_role}" if old_role != role else ""
            yield from text_diff(title, old_text, text, note) or [Section(title, [], note or "moved")]
        for index in unpaired:
            role, text = before[index]
            yield from text_diff(f"Message {index + 1} · {role}", text, None, "removed")


def _role(message: Json) -> str:
    return str(message.get("role", "placeholder"))


def _text(message: Json) -> str:
    return str(message.get("content", message.get("placeholder")))


def _setting_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def _unchanged(old: list[str], edit: Edit, new_length: int) -> list[Block]:
    shift = edit.new.start - edit.old.start
    numbered = enumerate(old[edit.old], edit.old.start + 1)
    lines = [Line("same", number, number + shift, [(text, False)]) for number, text in numbered]
    start = CONTEXT_LINES if edit.old.start or edit.new.start else 0
    end = len(lines) - (CONTEXT_LINES if edit.old.stop < len(old) or edit.new.stop < new_length else 0)
    if end - start < CONTEXT_LINES:
        return [Block(lines)]
    return [Block(lines[:start]), Block(lines[start:end], is_folded=True), Block(lines[end:])]


def _changed(old: list[str], new: list[str], edit: Edit) -> Block:
    """Words are compared across lines, so a paragraph that is only wrapped anew shows few changes."""
    before, after = _WORD.findall("\n".join(old[edit.old])), _WORD.findall("\n".join(new[edit.new]))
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
    old_lines = zip(range(edit.old.start, edit.old.stop), _split_lines(removed), strict=False)
    new_lines = zip(range(edit.new.start, edit.new.stop), _split_lines(added), strict=False)
    return Block(
        [Line("removed", at + 1, None, words) for at, words in old_lines]
        + [Line("added", None, at + 1, words) for at, words in new_lines]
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
