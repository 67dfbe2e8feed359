"""Which side of a canary a render takes. The server and the clients each work it out, and agree.

A render gets a *draw* from 0 to 9999, and a 25% canary takes the draws below 2500. So a larger share only
adds to those who are on the canary. The draw is a hash of the first of these that the render has:

1. Its `sticky_key`.
2. What stays the same through its conversation: the `session` variables, an agent's task, a chat's first
   question.

With neither, it is random. A render that `continues` another needs none: it keeps that one's version.

The first question is a variable on the first turn. From then on it is in the history, inside the template's
own words, which may differ between the sides. `<q>{{ question }}</q>` gives `<q>Hello</q>`, so whatever
stands before `<q>` or after `</q>` is cut away, and `Hello` is hashed on every turn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Annotated, Any
from uuid import UUID
from zlib import crc32

from pydantic import Field

from ondol.compiler import Hole
from ondol.errors import RenderError
from ondol.jsontext import from_sdk, is_json_data
from ondol.render_id import random_bits
from ondol.rendering import Renderer
from ondol.rendering.outline import Segment
from ondol.sandbox.printing import to_text
from ondol.spec import Placeholder
from ondol.tiers import Tier

DRAWS = 10_000

StickyKey = str | int | UUID
Surroundings = list[tuple[str, str]]
"""The template's words before and after a variable, once for each side that has any."""


@dataclass(frozen=True, slots=True)
class Split:
    """How a label's renders are shared between its stable version and its canary."""

    canary_draws: Annotated[int, Field(description="A render whose draw is below this takes the canary.")]
    seed: int
    lasting: Annotated[list[str], Field(description="The variables that last through a conversation.")]
    history: Annotated[str | None, Field(description="The placeholder that holds the first question.")]
    question: Annotated[dict[str, Surroundings], Field(description="The variables that make up a question.")]

    @classmethod
    def between(cls, stable: Renderer, canary: Renderer, share: float, name: str) -> "Split":
        """`share` is from 0 to 1. Canaries with different `name`s fall to different users."""
        inputs = stable.compiled.inputs
        lasting = [variable for variable, each in inputs.items() if each.tier == Tier.SESSION]
        history, question = None, {}
        if talking := next((side for side in (stable, canary) if side.has_history), None):
            asking = [_surroundings(_asking(side)) for side in (stable, canary)]
            question = {
                variable: sorted({side[variable] for side in asking}, key=_longest_first)
                for variable in sorted(asking[0].keys() & asking[1].keys())
            }
            before = _surroundings(list(takewhile(lambda each: not each.is_history, talking.outline)))
            task = [variable for variable in before if variable not in lasting]
            if task and not _holes(_after_history(talking)):
                lasting, question = lasting + task, {}
            else:
                history = _history_of(talking)
        return cls(
            canary_draws=round(share * DRAWS),
            seed=crc32(name.encode()),
            lasting=sorted(lasting),
            history=history,
            question=question,
        )

    def draw(self, sticky_key: str | None, variables: Mapping[str, Any]) -> int:
        key = sticky_key or ((self.lasting or self.history) and self._conversation_key(variables))
        return (crc32(key.encode("utf-8", "replace"), self.seed) if key else random_bits(30)) % DRAWS

    def _conversation_key(self, variables: Mapping[str, Any]) -> str:
        key = ""
        for name in self.lasting:
            key += _text(variables.get(name))
        asked = _first_question(variables.get(self.history)) if self.history else None
        for name, surroundings in self.question.items():
            key += _cut(_text(variables.get(name)) if asked is None else asked, surroundings)
        return key if self.question or not asked else key + asked


def key_text(sticky_key: object) -> str:
    """Checked even where no canary runs, so that starting one breaks no caller."""
    if type(sticky_key) is bool or not isinstance(sticky_key, StickyKey):
        detail = "`sticky_key` must be a string or an integer, such as a user's id."
        raise RenderError("invalid", detail, attr="sticky_key")
    return str(sticky_key)


def _history_of(side: Renderer) -> str | None:
    histories = (each.message for each in side.outline if each.is_history)
    return next((each.placeholder for each in histories if isinstance(each, Placeholder)), None)


def _after_history(side: Renderer) -> list[Segment]:
    """What stands between the first history and the next, or the end."""
    rest = list(dropwhile(lambda each: not each.is_history, side.outline))[1:]
    return list(takewhile(lambda each: not each.is_history, rest))


def _asking(side: Renderer) -> list[Segment]:
    """The pieces of the user turn that a render adds to the history."""
    spoken = [
        each for each in (_after_history(side) if side.has_history else side.outline) if each.role == "user"
    ]
    return [each for each in spoken if each.index == spoken[0].index]


def _holes(segments: list[Segment]) -> list[Hole]:
    return [part for each in segments for part in each.parts if isinstance(part, Hole)]


def _surroundings(segments: list[Segment]) -> dict[str, tuple[str, str]]:
    """Of each variable in the user's turns that changes with the request or the session."""
    parts = ["", *(part for each in segments if each.role == "user" for part in each.parts), ""]
    found: dict[str, tuple[str, str]] = {}
    for before, part, after in zip(parts, parts[1:], parts[2:], strict=False):
        if isinstance(part, Hole) and part.tier >= Tier.SESSION:
            words = (before if isinstance(before, str) else "", after if isinstance(after, str) else "")
            found.setdefault(part.variable, words)
    return found


def _longest_first(words: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    return -len("".join(words)), words


def _cut(text: str, surroundings: Surroundings) -> str:
    for before, after in surroundings:
        if before:
            text = text.rpartition(before)[2]
        if after:
            text = text.partition(after)[0]
    return text.strip()


def _first_question(history: Any) -> str | None:
    """The text of its first user turn, in any dialect. The render refuses a malformed history."""
    try:
        for given in history or ():
            message = given if isinstance(given, dict) else from_sdk(given)
            if message.get("role") == "user":
                content = message.get("content") or message.get("parts") or ""
                if isinstance(content, str):
                    return content
                blocks = (block if isinstance(block, dict) else from_sdk(block) for block in content)
                return "".join([block.get("text") or "" for block in blocks])
    except (TypeError, AttributeError):
        pass
    return None


def _text(value: object) -> str:
    """A file, or any other object of Python's, counts for nothing."""
    return value if type(value) is str else to_text(value) if is_json_data(value) else ""
