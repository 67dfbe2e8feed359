"""Messages of Bedrock's Converse API. A block has no `type`: its one key says what it is."""

from collections import Counter
from typing import Any

from ondol.catalog.model import Model
from ondol.dialects.fields import without
from ondol.dialects.messages.base import MessageFormat, is_blank, with_blocks
from ondol.dialects.messages.files import file_block, refusal
from ondol.dialects.turns import Turn
from ondol.dialects.usage import dig
from ondol.jsontext import Json
from ondol.spec import Role, ToolCall

TOOL_BLOCKS = frozenset({"toolUse", "toolResult"})


class BedrockMessages(MessageFormat):
    def write(self, model: Model, turn: Turn) -> Json:
        content: list[Json] = []
        for block in turn.blocks:
            content.append(file_block(model, block.attachment) if block.attachment else {"text": block.text})
            if block.ttl:
                content.append(cache_point(block.ttl))
        if turn.has_files:
            documents = [block["document"] for block in content if "document" in block]
            if documents and not turn.text:
                raise refusal(model, "takes a document only in a message that has text too")
            seen = Counter[str]()
            for document in documents:  # Bedrock refuses two of one name.
                seen[name := document["name"]] += 1
                document["name"] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return {"role": turn.role, "content": content}

    def write_text(self, model: Model, role: Role, text: str) -> Json:
        return {"role": role, "content": [{"text": text}]}

    def write_tool_calls(self, calls: dict[str, ToolCall]) -> list[Json]:
        said: list[Json] = []
        results = []
        for call_id, call in calls.items():
            use = {"toolUseId": call_id, "name": call.name, "input": call.arguments}
            said += [{"text": call.text}, {"toolUse": use}]
            results.append({"toolResult": {"toolUseId": call_id, "content": [{"text": call.result_text}]}})
        return [
            {"role": "assistant", "content": _cleaned(said)},
            {"role": "user", "content": _cleaned(results)},
        ]

    def adopt(self, message: Json) -> Json | None:
        if message.get("role") not in ("user", "assistant", "system"):
            raise self.refusal("its `role` must be user or assistant")
        blocks = message.get("content")
        if len(message) != 2 and (other := next(iter(without(message, ("role", "content"))), None)):
            raise self.refusal(f"it takes `role` and `content`, but not `{other!s:.40}`")
        if type(blocks) is not list:
            raise self.refusal("its `content` must be text or a list of blocks")
        if self._are_clean(blocks) and blocks:
            return message
        return with_blocks(message, "content", _cleaned(blocks))

    def _are_clean(self, blocks: list[Any]) -> bool:
        are_clean = True
        for block in blocks:
            if type(block) is not dict or len(block) != 1:
                raise self.refusal("each block has one key, such as `text`, and no `type`")
            if "toolResult" in block:
                result = block["toolResult"]
                if type(result) is not dict or type(inner := result.get("content")) is not list:
                    raise self.refusal("a `toolResult` holds a list of blocks as its `content`")
                are_clean &= self._are_clean(inner)
            elif "toolUse" not in block and _is_left_out(block):
                are_clean = False
        return are_clean

    def takes_marker(self, model: Model, message: Json) -> bool:
        return self._blocks_before_marker(model, message) > 0

    def takes_marker_at_end(self, model: Model, message: Json) -> bool:
        return self._blocks_before_marker(model, message) == len(message["content"])

    def takes_marker_after(self, model: Model, block: Json) -> bool:
        return not self._refuses_marker_after(model, block)

    def marked(self, model: Model, message: Json, ttl: str) -> Json:
        blocks, at = message["content"], self._blocks_before_marker(model, message)
        return message | {"content": [*blocks[:at], cache_point(ttl), *blocks[at:]]}

    def _blocks_before_marker(self, model: Model, message: Json) -> int:
        blocks, count = message["content"], len(message["content"])
        while count and self._refuses_marker_after(model, blocks[count - 1]):
            count -= 1
        return count

    def _refuses_marker_after(self, model: Model, block: Json) -> bool:
        if "document" in block:
            is_pdf = dig(block, "document", "format") == "pdf"
            return not (is_pdf or dig(block, "document", "citations", "enabled"))
        if not TOOL_BLOCKS.isdisjoint(block):
            return not model.marks_tool_results
        return "video" in block or self.is_thinking(block)

    def is_thinking(self, block: Json) -> bool:
        return "reasoningContent" in block

    def hold_thinking(self, messages: list[Json]) -> bool:
        return "reasoningContent" in block_kinds(messages)


def _is_left_out(block: Json) -> bool:
    return is_blank(block["text"]) if "text" in block else "cachePoint" in block


def _cleaned(blocks: list[Json]) -> list[Json]:
    return [
        {"toolResult": result | {"content": _cleaned(result["content"])}}
        if (result := block.get("toolResult"))
        else block
        for block in blocks
        if not _is_left_out(block)
    ]


def block_kinds(messages: list[Json]) -> set[str]:
    return {kind for message in messages for block in message["content"] for kind in block}


def cache_point(ttl: str) -> Json:
    """A model that offers only five minutes can refuse the `ttl` field itself."""
    return {"cachePoint": {"type": "default"} if ttl == "5m" else {"type": "default", "ttl": ttl}}
