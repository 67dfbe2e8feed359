"""Gemini's `Content`. Its parts have no `type`, and none takes a marker."""

from ondol.catalog.model import Model
from ondol.dialects.messages.base import MessageFormat, is_blank, with_blocks
from ondol.dialects.messages.files import file_block
from ondol.dialects.turns import Turn
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

_ROLES = ("user", "model", None, "system")
_NOT_THE_MODELS_OWN = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
"""Gemini wants a signature on a turn's first call, and takes `skip_thought_signature_validator` for one."""


class GeminiMessages(MessageFormat):
    blocks_field = "parts"

    def write(self, model: Model, turn: Turn) -> Json:
        if not turn.has_files:
            return self.write_text(model, turn.role, turn.text)
        parts = [file_block(model, b.attachment) if b.attachment else {"text": b.text} for b in turn.blocks]
        return {"role": turn.role, "parts": parts}

    def write_text(self, model: Model, role: Role, text: str) -> Json:
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}

    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        """Without ids, which Vertex can refuse. Results are matched by their order."""
        said: list[Json] = []
        results: list[Json] = []
        for call in calls.values():
            signature = {} if results else {"thoughtSignature": _NOT_THE_MODELS_OWN}
            said += [] if is_blank(call.text) else [{"text": call.text}]
            said.append({"functionCall": {"name": call.name, "args": call.arguments}, **signature})
            results.append({"functionResponse": {"name": call.name, "response": {"output": call.result}}})
        return [{"role": "model", "parts": said}, {"role": "user", "parts": results}]

    def adopt(self, message: Json) -> Json | None:
        if (role := message.get("role")) not in _ROLES:
            if role not in ("tool", "function"):  # As some of the SDK's examples send a function's result.
                raise self.refusal("its `role` must be user or model")
            message = message | {"role": "user"}
        parts = message.get("parts")
        if parts is None and message.keys() <= {"role", "parts"}:
            return None
        if type(parts) is not list:
            raise self.refusal("its `parts` must be a list of objects")
        is_clean = True
        for part in parts:
            if type(part) is not dict or "type" in part:
                raise self.refusal("each part is an object with no `type`")
            if len(part) < 2 and _is_empty(part):
                is_clean = False
        if is_clean and parts:
            return message
        # Gemini needs a turn of the user's, and takes a blank one.
        is_blank_question = message.get("role") == "user" and len(parts) == 1 and "text" in parts[0]
        kept = parts if is_blank_question else [part for part in parts if not _is_empty(part)]
        return with_blocks(message, "parts", kept)


def _is_empty(part: Json) -> bool:
    """Blank text beside a `thoughtSignature` is not, since the signature must go back."""
    return not part or (len(part) == 1 and "text" in part and is_blank(part["text"]))
