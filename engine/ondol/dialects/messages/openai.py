"""Input items of OpenAI's Responses API: messages, and items such as tool calls that have no role."""

from ondol.catalog.model import Model
from ondol.dialects.fields import MARKERS, without_markers
from ondol.dialects.messages.base import MessageFormat, is_blank, with_blocks, with_marker, without_sdk_fields
from ondol.dialects.messages.files import file_block
from ondol.dialects.turns import Turn
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

_NEEDS_A_LOOK = MARKERS | {"status", "caller", "parsed_arguments"}
_ROLES = {"system": "developer", "user": "user", "assistant": "assistant"}
_MARKABLE_OUTPUTS = ("function_call_output", "custom_tool_call_output")


class ResponsesItems(MessageFormat):
    text_type = "input_text"
    _foreign_types = frozenset(
        {"text", "image", "image_url", "document", "file", "tool_use", "tool_result", "thinking"}
    )

    def write(self, model: Model, turn: Turn) -> Json:
        if not (model.markers or turn.has_files) or turn.role == "assistant":
            return self.write_text(model, turn.role, turn.text)
        return {"role": _ROLES[turn.role], "content": content_parts(model, turn, "input_text")}

    def write_text(self, model: Model, role: Role, text: str) -> Json:
        has_parts = model.markers and role != "assistant"  # Assistant turns refuse `input_text` parts.
        content = [{"type": "input_text", "text": text}] if has_parts else text
        return {"role": _ROLES[role], "content": content}

    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        said: list[Json] = []
        results = []
        for call_id, call in calls.items():
            function = {"name": call.name, "arguments": call.arguments_text}
            said += [] if is_blank(call.text) else [{"role": "assistant", "content": call.text}]
            said.append({"type": "function_call", "call_id": call_id, **function})
            results.append({"type": "function_call_output", "call_id": call_id, "output": call.result_text})
        return said + results

    def adopt(self, message: Json) -> Json | None:
        if not _NEEDS_A_LOOK.isdisjoint(message):
            message = without_sdk_fields(without_markers(message)[0])
        kind = message.get("type", "message")
        if kind in _MARKABLE_OUTPUTS and type(message.get("output")) is list:
            return with_blocks(message, "output", self._blocks(message, "output")) or message | {"output": ""}
        if kind != "message" and type(kind) is str:
            return message
        if "tool_calls" in message:
            raise self.refusal("tool calls are items of type `function_call`")
        if message.get("role") not in ("user", "assistant", "system", "developer"):
            raise self.refusal("it needs a `role` of user, assistant or developer, or the `type` of an item")
        content = message.get("content")
        if isinstance(content, str):
            adopted = None if is_blank(content) else message
        else:
            adopted = with_blocks(message, "content", self._blocks(message))
        # A reasoning item is refused without the message that followed it, even if that was empty.
        return adopted or (message if message["role"] == "assistant" and "id" in message else None)

    def role(self, message: Json) -> Role:
        if "role" in message:
            return super().role(message)
        return "user" if message["type"].endswith(("_output", "_response")) else "assistant"

    def text(self, message: Json) -> str:
        return super().text(message) if message.get("type", "message") == "message" else ""

    def takes_marker(self, model: Model, message: Json) -> bool:
        field = _content_field(message)
        return bool(field and self.role(message) != "assistant" and _is_content(message.get(field)))

    def marked(self, model: Model, message: Json, ttl: str) -> Json:
        return with_marker(message, _content_field(message), "input_text", marker(model, ttl))


def _content_field(item: Json) -> str:
    kind = item.get("type", "message")
    return "output" if kind in _MARKABLE_OUTPUTS else "content" if kind == "message" else ""


def _is_content(value: object) -> bool:
    return isinstance(value, str | list) and not is_blank(value)


def marker(model: Model, ttl: str) -> Json:
    """The field that makes a part a breakpoint."""
    if model.claude_markers:
        return {"cache_control": {"type": "ephemeral"}}
    explicit = {"mode": "explicit", "ttl": ttl} if ttl == "12h" else {"mode": "explicit"}
    return {"prompt_cache_breakpoint": explicit}


def content_parts(model: Model, turn: Turn, text_type: str) -> list[Json]:
    parts = []
    for block in turn.blocks:
        file = block.attachment
        part = file_block(model, file) if file else {"type": text_type, "text": block.text}
        if block.ttl:
            part |= marker(model, block.ttl)
        parts.append(part)
    return parts
