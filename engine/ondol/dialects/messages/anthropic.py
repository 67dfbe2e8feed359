"""Messages of Anthropic's Messages API."""

from ondol.catalog.model import Model
from ondol.dialects.fields import without, without_markers
from ondol.dialects.messages.base import MessageFormat, is_blank, with_blocks, with_marker
from ondol.dialects.messages.files import file_block
from ondol.dialects.turns import Turn
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

_THINKING = frozenset({"thinking", "redacted_thinking"})


class AnthropicMessages(MessageFormat):
    _foreign_types = frozenset(
        {
            "input_text",
            "input_image",
            "input_file",
            "input_audio",
            "output_text",
            "image_url",
            "file",
            "refusal",
        }
    )

    def write(self, model: Model, turn: Turn) -> Json:
        if not (model.markers or turn.has_files):
            return self.write_text(model, turn.role, turn.text)
        content: list[Json] = []
        for block in turn.blocks:
            file = block.attachment
            content.append(file_block(model, file) if file else {"type": "text", "text": block.text})
            if block.ttl:
                content[-1]["cache_control"] = cache_control(block.ttl)
        return {"role": turn.role, "content": content}

    def write_text(self, model: Model, role: Role, text: str) -> Json:
        has_blocks = model.markers or role == "system"
        return {"role": role, "content": [{"type": "text", "text": text}] if has_blocks else text}

    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        said: list[Json] = []
        results = []
        for call_id, call in calls.items():
            said += [] if is_blank(call.text) else [{"type": "text", "text": call.text}]
            said.append({"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments})
            content = {} if is_blank(call.result_text) else {"content": call.result_text}
            results.append({"type": "tool_result", "tool_use_id": call_id, **content})
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]

    def adopt(self, message: Json) -> Json | None:
        content = message.get("content")
        if content and len(message) == 2 and message.get("role") in ("user", "assistant"):
            blocks = self._blocks(message)
            return message if blocks is content else with_blocks(message, "content", blocks)
        message = without_markers(message)[0]
        role, others = self.role(message), without(message, ("role", "content"))
        if role == "system":  # It can hold settings for the turns after it, with or without text.
            message = message | {"role": role}
        elif message.get("role") != role:
            raise self.refusal("its `role` must be user, assistant or system")
        elif others:
            raise self.refusal(f"it takes `role` and `content`, but not `{next(iter(others))!s:.40}`")
        if is_blank(content):
            return message if others else None
        return message if isinstance(content, str) else with_blocks(message, "content", self._blocks(message))

    def takes_marker(self, model: Model, message: Json) -> bool:
        content = message.get("content")
        return not is_blank(content) and (
            isinstance(content, str) or not self.is_thinking(message["content"][-1])
        )

    def marked(self, model: Model, message: Json, ttl: str) -> Json:
        return with_marker(message, "content", "text", {"cache_control": cache_control(ttl)})

    def is_thinking(self, block: Json) -> bool:
        return block["type"] in _THINKING

    def hold_thinking(self, messages: list[Json]) -> bool:
        replies = [each["content"] for each in messages if each["role"] == "assistant"]
        return not _THINKING.isdisjoint(
            [b["type"] for blocks in replies if type(blocks) is list for b in blocks]
        )


def cache_control(ttl: str) -> Json:
    return {"type": "ephemeral"} if ttl == "5m" else {"type": "ephemeral", "ttl": ttl}
