"""What every format does with one message. No method alters its argument."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ondol.catalog.model import Model
from ondol.dialects.fields import MARKERS, without_markers
from ondol.dialects.turns import Turn
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

TEXT_TYPES = ("text", "input_text", "output_text")
_NEEDS_A_LOOK = MARKERS | {"source", "output", "tool_references", "caller", "parsed_output"}


class MessageFormat(ABC):
    blocks_field: ClassVar[str] = "content"
    text_type: ClassVar[str] = "text"
    _foreign_types: ClassVar[frozenset[str]] = frozenset()
    """The types of block that give away another dialect's message."""

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect

    @abstractmethod
    def write(self, model: Model, turn: Turn) -> Json:
        """Its blocks carry a `ttl` only if `model.markers`."""

    @abstractmethod
    def write_text(self, model: Model, role: Role, text: str) -> Json:
        """What `write` makes of one unmarked block. A long history calls this for each of its turns."""

    @abstractmethod
    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        """The messages in which the assistant makes these calls and gets their results. The keys are ids."""

    @abstractmethod
    def adopt(self, message: Json) -> Json | None:
        """A caller's message as the provider takes it: without cache markers and blank text.

        That is `message` itself if it has neither, and None if nothing is left, as of an empty reply.
        Raises `RenderError` for what cannot be one of this format's messages.
        """

    def role(self, message: Json) -> Role:
        """A tool's result counts as the user's, and thinking and tool calls as the assistant's."""
        role = message.get("role")
        if role in ("system", "developer"):
            return "system"
        return "assistant" if role in ("assistant", "model") else "user"

    def text(self, message: Json) -> str:
        """Its text blocks, joined. What a tool returned is not among them."""
        blocks = message.get(self.blocks_field)
        if not isinstance(blocks, list):
            return blocks if isinstance(blocks, str) else ""
        return "".join([text for block in blocks if isinstance(text := block.get("text"), str)])

    def blocks(self, message: Json) -> list[Json]:
        """Its content as blocks, though it be a string."""
        blocks = message.get(self.blocks_field)
        return [{"type": self.text_type, "text": blocks}] if isinstance(blocks, str) else blocks or []

    def count_blocks(self, message: Json) -> int:
        blocks = message.get(self.blocks_field)
        return len(blocks) if isinstance(blocks, list) else 1

    def takes_marker(self, model: Model, message: Json) -> bool:
        return False

    def takes_marker_at_end(self, model: Model, message: Json) -> bool:
        return self.takes_marker(model, message)

    def takes_marker_after(self, model: Model, block: Json) -> bool:
        """For the block of an image or a document."""
        return True

    def marked(self, model: Model, message: Json, ttl: str) -> Json:
        """A copy with a breakpoint as near to its end as the model allows."""
        raise NotImplementedError

    def is_thinking(self, block: Json) -> bool:
        """Whether Claude binds this block to all that came before it."""
        return False

    def hold_thinking(self, messages: list[Json]) -> bool:
        return False

    def without_thinking(self, message: Json) -> Json | None:
        blocks = message.get(self.blocks_field)
        if not isinstance(blocks, list) or not any(map(self.is_thinking, blocks)):
            return message
        return with_blocks(
            message, self.blocks_field, [each for each in blocks if not self.is_thinking(each)]
        )

    def refusal(self, reason: str) -> RenderError:
        detail = f"This is not a message of the {self._dialect} dialect: {reason}."
        return RenderError("invalid_message", detail)

    def _blocks(self, message: Json, field: str = "content") -> list[Json]:
        """Blocks that each have a `type`, checked and cleaned. They are the message's own list if clean."""
        blocks = message.get(field)
        if type(blocks) is not list:
            raise self.refusal(f"its `{field}` must be text or a list of blocks")
        is_clean = True
        for block in blocks:
            if type(block) is not dict or type(kind := block.get("type")) is not str:
                raise self.refusal("each block needs a `type`")
            if kind in self._foreign_types:
                raise self.refusal(f"a block of type `{kind}` belongs to another dialect")
            if not _NEEDS_A_LOOK.isdisjoint(block):
                is_clean = False
            elif "content" in block:
                is_clean = is_clean and type(block["content"]) is str
            elif kind in TEXT_TYPES:
                is_clean = is_clean and not is_blank(block.get("text"))
        return blocks if is_clean else _cleaned(without_markers({"content": blocks})[0]["content"])


def is_blank(text: object) -> bool:
    return not text or (type(text) is str and text.isspace())


def with_blocks(message: Json, field: str, blocks: list[Json]) -> Json | None:
    if not blocks:
        return None
    return message if blocks is message[field] else message | {field: blocks}


def with_marker(message: Json, field: str, text_type: str, marker: Json) -> Json:
    """A copy with `marker` on its last block. A string becomes one text block, since only blocks take it."""
    content = message[field]
    *earlier, last = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    return message | {field: [*earlier, last | marker]}


def without_sdk_fields(item: Json) -> Json:
    """Without what `model_dump` leaves in a reply, and the provider refuses to take back."""
    return {
        key: value
        for key, value in item.items()
        if key not in ("parsed_output", "parsed_arguments")
        and not (value is None and key in ("caller", "status"))
    }


def _cleaned(blocks: list[Any]) -> list[Any]:
    cleaned = []
    for block in blocks:
        if type(block) is dict:
            if block.get("type") in TEXT_TYPES and is_blank(block.get("text")):
                continue
            block = without_sdk_fields(block)
            if type(block.get("content")) is list:  # A tool's result holds blocks of its own.
                block["content"] = _cleaned(block["content"])
        cleaned.append(block)
    return cleaned
