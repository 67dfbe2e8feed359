"""What a dialect is given: the conversation, with the renderer's breakpoints on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondol.catalog.model import Model
from ondol.jsontext import Json
from ondol.spec import Role

WARM_TAIL = "."


@dataclass(slots=True)
class Block:
    """Text that is never blank. With a `ttl`, a breakpoint stands at its end."""

    text: str
    ttl: str | None = None


@dataclass(slots=True)
class Turn:
    role: Role
    blocks: list[Block]

    @property
    def text(self) -> str:
        return "".join([block.text for block in self.blocks])


@dataclass(slots=True)
class Native:
    """A caller's message in the dialect's own format. With a `ttl`, a breakpoint stands at its end."""

    message: Json
    from_model: bool
    """Whether the model wrote it, as with tool calls and thinking."""
    markable: bool
    had_markers: bool
    """Whether the caller's own cache markers were taken out of `message`."""
    ttl: str | None = None

    @property
    def role(self) -> Role:
        return "assistant" if self.from_model else "user"


@dataclass(slots=True)
class Plain:
    """A caller's messages with no breakpoint among them, each a `role` and a `content` that is not blank.

    They stay one list because a history is long: a `Turn` for each would cost more than the rest of a render.
    """

    messages: list[Json]

    @property
    def role(self) -> Role:
        """The last one's."""
        role: Role = self.messages[-1]["role"]
        return role


Turns = Sequence[Turn | Native]
PackedTurns = Sequence[Turn | Native | Plain]


def unpacked(turns: PackedTurns) -> list[Turn | Native]:
    result: list[Turn | Native] = []
    for turn in turns:
        if isinstance(turn, Plain):
            result += [Turn(message["role"], [Block(message["content"])]) for message in turn.messages]
        else:
            result.append(turn)
    return result


def with_tail(model: Model, turns: Turns) -> Turns:
    """A prefix as a whole request: it ends in user text that is not cached."""
    last = turns[-1] if turns else None
    if isinstance(last, Native) and not last.from_model:
        return turns
    if isinstance(last, Turn) and last.role == "user":
        return [*turns[:-1], Turn("user", [*last.blocks, Block(WARM_TAIL)])] if model.markers else turns
    return [*turns, Turn("user", [Block(WARM_TAIL)])]
