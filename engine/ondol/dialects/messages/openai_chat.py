"""Messages of Chat Completions, at OpenAI and on compatible servers."""

from ondol.catalog.model import Model
from ondol.dialects.fields import MARKERS, without_markers
from ondol.dialects.messages.base import MessageFormat, is_blank, with_marker
from ondol.dialects.messages.openai import content_parts, marker
from ondol.dialects.turns import Turn
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

_RESULTS = ("tool", "function")
_ROLES = ("assistant", *_RESULTS, "user", "system", "developer")
_BESIDE_CONTENT = ("tool_calls", "function_call", "audio", "refusal")


class CompatibleMessages(MessageFormat):
    """Compatible servers add types of their own, such as `thinking` and `video_url`."""

    _foreign_types = frozenset(
        {
            "input_text",
            "input_image",
            "input_file",
            "output_text",
            "image",
            "document",
            "tool_use",
            "tool_result",
        }
    )

    def write(self, model: Model, turn: Turn) -> Json:
        has_parts = model.markers or turn.has_files
        return {"role": turn.role, "content": content_parts(model, turn, "text") if has_parts else turn.text}

    def write_text(self, model: Model, role: Role, text: str) -> Json:
        return {"role": role, "content": [{"type": "text", "text": text}] if model.markers else text}

    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        made, results = [], []
        for call_id, call in calls.items():
            function = {"name": call.name, "arguments": call.arguments_text}
            made.append({"id": call_id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call_id, "content": call.result_text})
        text = "\n\n".join(call.text for call in calls.values() if not is_blank(call.text))
        return [{"role": "assistant", "content": text or None, "tool_calls": made}, *results]

    def adopt(self, message: Json) -> Json | None:
        role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
        if role not in _ROLES:
            raise self.refusal("its `role` must be user, assistant, tool or system")
        if not MARKERS.isdisjoint(message) or (calls and self._are_marked(calls)):
            message = without_markers(message)[0]
        if type(content) is not str and (content is not None or role != "assistant" or "parts" in message):
            content = self._blocks(message)
            if content is not message["content"] or not content:
                message = message | {"content": content or (None if role == "assistant" else "")}
        if calls == []:  # Some servers answer with it, and OpenAI refuses it.
            message = {key: value for key, value in message.items() if key != "tool_calls"}
        if calls or role in _RESULTS or not is_blank(content):
            return message
        return message if any(map(message.get, _BESIDE_CONTENT)) else None

    def _are_marked(self, calls: object) -> bool:
        if type(calls) is not list:
            raise self.refusal("its `tool_calls` must be a list")
        for call in calls:  # noqa: SIM110 (a generator costs three times as much)
            if type(call) is dict and not MARKERS.isdisjoint(call):
                return True
        return False

    def text(self, message: Json) -> str:
        return "" if message["role"] in _RESULTS else super().text(message)

    def takes_marker(self, model: Model, message: Json) -> bool:
        unmarkable = ("function",) if model.claude_markers else ("function", "assistant")
        return message["role"] not in unmarkable and not is_blank(message.get("content"))

    def marked(self, model: Model, message: Json, ttl: str) -> Json:
        return with_marker(message, "content", "text", marker(model, ttl))


class ChatMessages(CompatibleMessages):
    _foreign_types = CompatibleMessages._foreign_types | {"thinking", "redacted_thinking"}
