"""A compiled spec in the order that a provider reads it, cut wherever the text starts to change faster."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from ondol.catalog.model import Model
from ondol.compiler import CompiledMessage, CompiledSpec, Hole, Text
from ondol.compiler.stages import AnyMessage
from ondol.dialects import DIALECTS
from ondol.spec import Placeholder, Role, ToolTurn
from ondol.tiers import Tier

_LONG_CHARACTERS = 500
"""About the 128 fixed tokens that may follow a variable."""


@dataclass
class Segment:
    """Part of one message. Its `tier` is that of the fastest variable in it or anywhere before it."""

    index: int
    message: AnyMessage
    tier: Tier
    pieces: list[Text | Hole] = field(default_factory=list)
    ends_prefix: bool = False
    """For the fixed text and the slow variables. A conversation's breakpoints depend on its turns."""
    is_history: bool = False
    follows_history: bool = False
    is_late_system: bool = False
    """System text that stays in its place, in a dialect that sends the rest apart."""

    @property
    def role(self) -> Role | None:
        return self.message.role if isinstance(self.message, CompiledMessage) else None

    @cached_property
    def has_fixed_files(self) -> bool:
        return any(isinstance(piece, Text) and piece.attachment for piece in self.pieces)

    @cached_property
    def parts(self) -> list[str | Hole]:
        """The pieces, with neighbouring texts joined."""
        parts: list[str | Hole] = []
        for is_text, run in groupby(self.pieces, lambda piece: isinstance(piece, Text)):
            pieces = list(run)
            if is_text:
                parts.append("".join(piece.text for piece in pieces if isinstance(piece, Text)))
            else:
                parts.extend(piece for piece in pieces if isinstance(piece, Hole))
        return parts


def in_wire_order(compiled: CompiledSpec, model: Model) -> list[tuple[int, AnyMessage]]:
    messages = list(enumerate(compiled.messages))
    if DIALECTS[model.dialect].system_first:
        late = _late_system(compiled, model)
        messages.sort(key=lambda item: not _is_system(item[1]) or item[0] in late)
    return messages


def _late_system(compiled: CompiledSpec, model: Model) -> set[int]:
    """The system messages that stay behind a history or a per-request turn, where the model takes that.

    Sent first, one that changes would cost the history its cache. Without a history only one that changes
    with each request stays, since any other is cached better at the front. So is a long one that
    holds for a whole conversation: in its place it would be paid for again on every turn.
    """
    if not (model.late_system and DIALECTS[model.dialect].system_first):
        return set()
    tiers = [_fastest(compiled, message) for message in compiled.messages]
    spoken = [index for index, message in enumerate(compiled.messages) if not _is_system(message)]
    first = next((index for index in spoken if tiers[index] >= Tier.HISTORY), len(tiers))
    return {
        index
        for index, message in enumerate(compiled.messages[first:], first)
        if _is_system(message)
        and (tiers[index] == Tier.REQUEST or (Tier.HISTORY in tiers and not _is_long(message)))
    }


def _is_long(message: AnyMessage) -> bool:
    pieces = message.pieces if isinstance(message, CompiledMessage) else ()
    return sum(len(piece.text) for piece in pieces if isinstance(piece, Text)) > _LONG_CHARACTERS


def _is_system(message: AnyMessage) -> bool:
    return isinstance(message, CompiledMessage) and message.role == "system"


def _fastest(compiled: CompiledSpec, message: AnyMessage) -> Tier:
    if not isinstance(message, CompiledMessage):
        return own_tier(compiled, message)
    return max((piece.tier for piece in message.pieces if isinstance(piece, Hole)), default=Tier.FIXED)


def own_tier(compiled: CompiledSpec, message: Placeholder | ToolTurn) -> Tier:
    variable = compiled.inputs.get(message.placeholder) if isinstance(message, Placeholder) else None
    return variable.tier if variable else Tier.FIXED


def outline(compiled: CompiledSpec, model: Model) -> list[Segment]:
    segments: list[Segment] = []
    tier, follows_history, late = Tier.FIXED, False, _late_system(compiled, model)
    for index, message in in_wire_order(compiled, model):
        if not isinstance(message, CompiledMessage):
            own = own_tier(compiled, message)
            tier, is_history = max(tier, own), own == Tier.HISTORY
            segments.append(
                Segment(index, message, tier, is_history=is_history, follows_history=follows_history)
            )
            if is_history:
                # What follows a history stands at a new place in each request.
                tier, follows_history = Tier.REQUEST, True
            continue
        for piece in message.pieces:
            if isinstance(piece, Hole):
                tier = max(tier, piece.tier)
            if not segments or (segments[-1].index, segments[-1].tier) != (index, tier):
                segments.append(
                    Segment(
                        index, message, tier, follows_history=follows_history, is_late_system=index in late
                    )
                )
            segments[-1].pieces.append(piece)
    last_of_tier = {segment.tier: segment for segment in segments}
    for segment in last_of_tier.values():
        segment.ends_prefix = segment.tier < Tier.HISTORY
    return segments
