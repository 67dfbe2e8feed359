"""A request as one turn of a conversation: how it follows the last one, and what the next will repeat."""

import time
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from ondol.catalog.model import ttl_seconds
from ondol.compiler import CompiledSpec, Hole
from ondol.conversation import Checkpoint, Conversation, Part
from ondol.render_id import RenderFacts
from ondol.rendering.outline import Segment
from ondol.rendering.pending import PendingRequest
from ondol.spec import Placeholder
from ondol.tiers import Tier

DIGEST_LENGTH = 8
_SLOW_PARTS = {
    Tier.FIXED: Part.FIXED_TEXT,
    Tier.RARELY: Part.RARE_VARIABLES,
    Tier.SESSION: Part.SESSION_VARIABLES,
}
_TIERS = {part: tier for tier, part in _SLOW_PARTS.items()} | {Part.REQUEST_VARIABLES: Tier.REQUEST}
_ADVICE = {
    Part.MODEL: "the model changed. Leave out `model` to stay on the conversation's own",
    Part.TOOLS: "the tools or settings changed. Leave out `version` to stay on the conversation's own",
    Part.FIXED_TEXT: "the fixed text changed. Leave out `version` to stay on the conversation's own",
    Part.HISTORY: "earlier messages of the history were changed or removed. Only append to it",
    Part.NEW_TURNS: "the history lacks the last turn as it was sent. Append each render's `new_turns` to it",
    Part.DROPPED_STEPS: "the last question's tool steps were left out. Append them if the model needs them",
}


def repeated_cells(pending: PendingRequest) -> int:
    """How many of the cells the next request will begin with.

    That is all up to the last history's end. What the template adds after it comes back only if the caller
    replays its turns as they were sent, and not the bare question. The history shows which: with
    `<q>{{ q }}</q>`, the last question in it has the tags or it does not. The first turn shows nothing yet,
    and is marked as automatic caching would mark it.
    """
    history_end = pending.history_ends[-1]
    tail = [segment for segment, start, _ in pending.added if start >= history_end]
    if not all(segment.role for segment in tail):  # Not all of it is the template's text.
        return history_end
    if not tail or not count_replies(pending):
        return len(pending.cells)
    asked = _last_asked(pending)
    is_replayed = all(any(_could_print(segment.parts, text) for text in asked) for segment in tail)
    return len(pending.cells) if is_replayed else history_end


def is_under_way(pending: PendingRequest, previous: RenderFacts | None) -> bool:
    """Whether calls are following each other closely: this one brings a tool's result, or comes soon."""
    if previous and time.time() - previous.at_ms / 1000 < ttl_seconds(pending.model.ttls[0]):
        return True
    last = pending.cells[-1] if count_replies(pending) else None
    return isinstance(last, dict) and not pending.dialect.messages.text(last)


def count_replies(pending: PendingRequest) -> int:
    """As far as two. One reply can be several messages."""
    cells = (pending.cells[at] for at in reversed(range(pending.history_start, pending.history_ends[-1])))
    replies = (role for role, _ in groupby(map(pending.role, cells)) if role == "assistant")
    return len(list(islice(replies, 2)))


def _last_asked(pending: PendingRequest) -> list[str]:
    """The texts of the caller's last turn in the history that was more than a tool's result."""
    texts: list[str] = []
    for at in reversed(range(pending.history_start, pending.last_reply(pending.history_ends[-1]) or 0)):
        cell = pending.cells[at]
        if pending.role(cell) == "assistant":
            if texts:
                break
        elif isinstance(cell, dict) and (text := pending.dialect.messages.text(cell)):
            texts.append(text)
    return texts


def _could_print(parts: list[str | Hole], text: str) -> bool:
    at = 0
    for number, part in enumerate(parts):
        if isinstance(part, str):
            found = text.find(part, at)
            if found < 0 or (found and not number):
                return False
            at = found + len(part)
    return not isinstance(parts[-1], str) or text.endswith(parts[-1])


def parts_of(pending: PendingRequest) -> dict[int, Part]:
    """Where each part of the request ends, as a number of cells. An empty part has no end of its own."""
    ends = [(0, Part.TOOLS), *((end + 1, _SLOW_PARTS[tier]) for end, tier in pending.borders)]
    ends += [(pending.history_start, Part.REQUEST_VARIABLES), (pending.history_ends[0], Part.HISTORY)]
    for _, start, messages in pending.added:
        ends += [(start, Part.HISTORY), (start + len(messages), Part.NEW_TURNS)]
    return dict(reversed([*ends, (len(pending.cells), Part.HISTORY)]))


def checked_cells(previous: RenderFacts | None) -> list[int]:
    return (
        [each.cells for each in previous.conversation.checkpoints]
        if previous and previous.conversation
        else []
    )


def conversation_of(
    pending: PendingRequest,
    parts: Mapping[int, Part],
    fingerprints: Mapping[int, str],
    previous: RenderFacts | None,
) -> Conversation:
    """`fingerprints` has an entry for each of the `parts` and of the previous render's `checked_cells`."""
    model, count = pending.model, len(pending.cells)
    before = previous and previous.conversation
    changed, intact, stale = None, 0, before.stale if before else None
    checkpoints = before.checkpoints if before else ()
    for number, (_, cells, digest) in enumerate(checkpoints):
        if cells > count or not fingerprints[cells].startswith(digest):
            is_same_model = previous and previous.model == model.name
            changed = _what_changed(pending, checkpoints[: number + 1]) if is_same_model else Part.MODEL
            stale = min(intact, stale[0] if stale else intact), count
            break
        intact = cells
    is_vouched_for = before is not None and (changed is not None or not before.has_unchecked_thinking)
    if changed and before and before.has_unchecked_thinking:
        stale = 0, count
    return Conversation(
        tuple(
            Checkpoint(parts[cells], cells, fingerprints[cells][:DIGEST_LENGTH]) for cells in sorted(parts)
        ),
        replies=count_replies(pending),
        is_marked_to_end=pending.is_marked_to_end(),
        pause_s=max(0, round(time.time() - previous.at_ms / 1000)) if previous else None,
        changed=changed,
        stale=stale if model.binds_thinking else None,
        has_unchecked_thinking=model.binds_thinking and not is_vouched_for and _holds_thinking(pending),
    )


def _what_changed(pending: PendingRequest, checkpoints: Sequence[Checkpoint]) -> Part:
    """The last of `checkpoints` is the first that this request does not meet."""
    part, cells, _ = checkpoints[-1]
    chat_end = pending.history_ends[0]
    if part is Part.NEW_TURNS and chat_end < cells < pending.history_ends[-1]:
        return Part.REQUEST_VARIABLES  # The template wrote this turn again, before its steps.
    if part is Part.HISTORY and checkpoints[-2].part is Part.NEW_TURNS:
        kept = pending.cells[checkpoints[-2].cells : chat_end]
        if {*map(pending.role, kept)} == {"assistant"}:
            return Part.DROPPED_STEPS
    return part


def _holds_thinking(pending: PendingRequest) -> bool:
    messages: list[Any] = pending.cells[pending.history_start :]
    return pending.dialect.messages.hold_thinking(messages)


def change_warning(compiled: CompiledSpec, outline: list[Segment], changed: Part) -> dict[str, str]:
    advice = _ADVICE.get(changed)
    if advice is None:
        last = max(number for number, segment in enumerate(outline) if segment.is_history)
        head = [each for each in outline[:last] if each.tier == _TIERS[changed] and not each.is_history]
        names = dict.fromkeys(name for each in head for name in _variables(each))
        listed = " or ".join(f"`{name}`" for name in names if name in compiled.inputs) or "a variable"
        advice = f"{listed} changed before a history. Keep that value for as long as that history grows"
    return {
        "code": "conversation_changed",
        "message": f"This request does not begin with the last one, so it loses cached text: {advice}.",
    }


def _variables(segment: Segment) -> list[str]:
    if isinstance(segment.message, Placeholder):
        return [segment.message.placeholder]
    return [part.variable for part in segment.parts if isinstance(part, Hole)]
