"""Puts values into an outline's holes and placeholders."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import orjson

from ondol import limits
from ondol.attachments import Attachment
from ondol.compiler import CompiledMessage, CompiledSpec, Hole
from ondol.compiler.message import ONLY_USERS_ATTACH
from ondol.dialects.messages.base import is_blank
from ondol.dialects.messages.files import check_together
from ondol.dialects.turns import Block, Turn
from ondol.errors import Position, RenderError
from ondol.jsontext import Json
from ondol.rendering.outline import Segment
from ondol.rendering.pending import PendingRequest, SlowMessage, TextCell
from ondol.rendering.placeholders import messages_of, slow_messages, tool_messages
from ondol.rendering.variables import Warnings, encoded
from ondol.sandbox.budget import RenderBudget
from ondol.sandbox.printing import to_text
from ondol.sandbox.program import ProgramError
from ondol.spec import ToolTurn
from ondol.tiers import Tier

_TOO_LARGE = f"The rendered text is over the limit of {limits.RENDERED_CHARACTERS // limits.MB} MB."


def fill(
    pending: PendingRequest,
    compiled: CompiledSpec,
    segments: list[Segment],
    values: Mapping[str, Any],
    up_to: Tier,
    warnings: Warnings,
) -> None:
    """Adds `segments` to the pending request. None of them is faster than `up_to`."""
    computed: dict[int, Iterator[str]] = {}
    budget = None
    placed = set()
    for segment in segments:
        index, message = segment.index, segment.message
        if isinstance(message, CompiledMessage):
            if message.needs_program and up_to > Tier.FIXED and index not in computed:
                budget = budget or RenderBudget()
                computed[index] = _computed_holes(compiled, message, values, up_to, budget)
            texts = []
            for part in segment.parts:
                if isinstance(part, str):
                    text = part
                else:
                    text = to_text(values.get(part.variable)) if part.is_bare else next(computed[index])
                texts.append(text)
                pending.size += len(text)
                if pending.size > limits.RENDERED_CHARACTERS:
                    raise RenderError("limit_exceeded", _TOO_LARGE, attr="variables")
            if segment.has_fixed_files or (budget and budget.attached):
                _add_with_files(pending, segment, _with_files(segment, texts, budget))
            elif segment.follows_history or segment.is_late_system:
                pending.add_messages(segment, _as_messages(pending, message, "".join(texts)))
            else:
                pending.cells.append(TextCell(index, message.role, "".join(texts)))
        elif isinstance(message, ToolTurn):
            messages = tool_messages(pending.dialect, index, message)
            if segment.tier < Tier.HISTORY:
                pending.cells += [SlowMessage(each, orjson.dumps(each)) for each in messages]
            else:
                pending.add_messages(segment, messages)
        else:
            name = message.placeholder
            if name in placed:  # Once, it is no larger than it came. Repeated, it could fill the memory.
                pending.size += len(encoded(name, values.get(name)))
                if pending.size > limits.RENDERED_CHARACTERS:
                    raise RenderError("limit_exceeded", _TOO_LARGE, attr=f"variables.{name}")
            placed.add(name)
            if segment.tier < Tier.HISTORY:
                pending.cells += slow_messages(name, values.get(name), pending, warnings)
            else:
                pending.add_messages(segment, messages_of(name, values.get(name), pending, warnings))
        if segment.ends_prefix:
            pending.end_prefix(segment.tier)
    if pending.has_late_system and pending.dialect.system_first and up_to >= Tier.HISTORY:
        pending.place_late_system()


def _with_files(segment: Segment, texts: list[str], budget: RenderBudget | None) -> list[str | Attachment]:
    """`texts` has one entry for each of the segment's `parts`, which leave out its fixed files."""
    holes = (text for part, text in zip(segment.parts, texts, strict=True) if isinstance(part, Hole))
    found: list[str | Attachment] = []
    for piece in segment.pieces:
        if not isinstance(piece, Hole):
            found.append(piece.attachment or piece.text)
        else:
            found += budget.attached.split(next(holes)) if budget and not piece.is_bare else [next(holes)]
    joined: list[str | Attachment] = []
    for kind, run in groupby(found, type):
        alike = list(run)
        joined += alike if kind is Attachment else ["".join(map(str, alike))]
    return joined


def _add_with_files(pending: PendingRequest, segment: Segment, parts: list[str | Attachment]) -> None:
    role = segment.role or "user"
    files = [part for part in parts if isinstance(part, Attachment)]
    if role != "user" and files:
        detail = f"This is a {role} message, and {ONLY_USERS_ATTACH}."
        raise RenderError("unsupported_file", detail, attr="variables", position=Position(segment.index))
    check_together(pending.model, files)
    if segment.follows_history or segment.is_late_system:
        blocks = [Block(p) if isinstance(p, str) else Block("", None, p) for p in parts if not is_blank(p)]
        write = pending.dialect.messages.write
        pending.add_messages(segment, [write(pending.model, Turn(role, blocks))] if blocks else [])
        return
    for part in parts:
        if isinstance(part, str):
            pending.cells.append(TextCell(segment.index, role, part))
        else:
            pending.add_file(segment.index, part)


def _as_messages(pending: PendingRequest, message: CompiledMessage, text: str) -> list[Json]:
    """In the form in which a caller's history brings it back, so that the two compare equal."""
    return [] if is_blank(text) else [pending.dialect.messages.write_text(pending.model, message.role, text)]


def _computed_holes(
    compiled: CompiledSpec,
    message: CompiledMessage,
    values: Mapping[str, Any],
    up_to: Tier,
    budget: RenderBudget,
) -> Iterator[str]:
    try:
        return message.computed_holes(values, up_to, budget)
    except ProgramError as error:
        detail, position = compiled.describe(error, message.source)
        raise RenderError(error.code, detail, attr="variables", position=position) from None
