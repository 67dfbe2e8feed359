"""What a dialect is given, and what it must do.

The renderer decides where prefixes end. A dialect only writes those decisions in a provider's wire format.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ondol.catalog.model import Model
from ondol.jsontext import Json
from ondol.spec import Role, Spec


@dataclass(slots=True)
class Block:
    """Text that is never blank. With a `ttl`, a breakpoint stands at its end."""

    text: str
    ttl: str | None = None


@dataclass(slots=True)
class Turn:
    role: Role
    blocks: list[Block]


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


@dataclass(frozen=True, slots=True)
class Refusal:
    """A part of the spec that the model answers with an error."""

    attr: str
    reason: str


class Dialect(ABC):
    name: ClassVar[str]
    system_first: ClassVar[bool]
    """Whether system text travels in a field of its own, ahead of every other message."""
    marks_assistant: ClassVar[bool]
    """Whether a breakpoint may stand on assistant text."""
    looks_back: ClassVar[bool]
    """Whether a breakpoint also finds entries that earlier requests wrote a few blocks before it."""

    @abstractmethod
    def path(self, model: Model) -> str: ...

    @abstractmethod
    def adopt(self, message: Json) -> Native:
        """Take a placeholder's message that is more than a role and a string. Never alters the argument.

        Raises `RenderError` for a system turn, or for what cannot be one of this dialect's messages.
        """

    @abstractmethod
    def body(self, spec: Spec, model: Model, turns: Sequence[Turn | Native]) -> Json:
        """The live request. Blocks carry a `ttl` only if `model.markers`; a turn without one is one block."""

    @abstractmethod
    def warm_body(self, spec: Spec, model: Model, turns: Sequence[Turn | Native]) -> Json:
        """The cheapest request that caches `turns`, which end where the last prefix to warm ends."""

    @abstractmethod
    def cache_keys(self, spec: Spec, model: Model) -> Json:
        """Every setting beside model and messages that the provider's cache keys on, by its name in the spec."""

    @abstractmethod
    def refusals(self, spec: Spec, model: Model) -> list[Refusal]: ...
