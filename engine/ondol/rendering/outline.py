"""A plan in the order that a provider reads it, cut wherever the text starts to change faster."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from ondol.compiler import CompiledMessage, Hole, Plan, Text
from ondol.dialects.base import Dialect
from ondol.spec import Placeholder, Role
from ondol.tiers import Tier


@dataclass
class Stretch:
    """Part of one message. Its `tier` is that of the fastest variable in it or anywhere before it."""

    index: int
    message: CompiledMessage | Placeholder
    tier: Tier
    pieces: list[Text | Hole] = field(default_factory=list)
    ends_prefix: bool = False

    @property
    def role(self) -> Role | None:
        return None if isinstance(self.message, Placeholder) else self.message.role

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


def in_wire_order(plan: Plan, dialect: Dialect) -> list[tuple[int, CompiledMessage | Placeholder]]:
    messages = list(enumerate(plan.messages))
    if dialect.system_first:
        messages.sort(key=lambda item: isinstance(item[1], Placeholder) or item[1].role != "system")
    return messages


def placeholder_tier(plan: Plan, placeholder: Placeholder) -> Tier:
    name = placeholder.placeholder
    return plan.inputs[name].tier if name in plan.inputs else Tier.FIXED


def outline(plan: Plan, dialect: Dialect) -> list[Stretch]:
    stretches: list[Stretch] = []
    tier = Tier.FIXED
    for index, message in in_wire_order(plan, dialect):
        if isinstance(message, Placeholder):
            tier = max(tier, placeholder_tier(plan, message))
            stretches.append(Stretch(index, message, tier))
            if tier == Tier.HISTORY:
                tier = Tier.REQUEST  # What follows a history stands at a new place in each request.
            continue
        for piece in message.pieces:
            if isinstance(piece, Hole):
                tier = max(tier, piece.tier)
            if not stretches or (stretches[-1].index, stretches[-1].tier) != (index, tier):
                stretches.append(Stretch(index, message, tier))
            stretches[-1].pieces.append(piece)
    last_of_tier = {stretch.tier: stretch for stretch in stretches}
    for stretch in last_of_tier.values():
        stretch.ends_prefix = stretch.tier < Tier.REQUEST
    return stretches
