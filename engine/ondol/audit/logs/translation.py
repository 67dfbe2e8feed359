"""Puts messages back into their model's dialect, so that a history can be rendered and priced.

LiteLLM, Langfuse and OpenTelemetry log calls to every provider in about the form of Chat Completions, and
Bedrock logs Claude's own. Claude's form is the richest, so the way to the others leads through it. A block
that is not understood stays as it is, since it is often the provider's own already.
"""

import re
from typing import Any

from ondol.attachments import EXTENSIONS
from ondol.audit.logged import IMAGE
from ondol.audit.logs.entries import decoded
from ondol.audit.logs.messages import file_in
from ondol.dialects.fields import without
from ondol.dialects.messages.bedrock import cache_point
from ondol.jsontext import Json, present

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")


def translated(messages: list[Json], dialect: str) -> list[Json]:
    """`dialect` is `anthropic`, `bedrock` or `gemini`."""
    messages = _for_claude(messages)
    if dialect == "bedrock":
        return [{"role": each["role"], "content": _for_bedrock(each["content"])} for each in messages]
    if dialect == "gemini":
        names: dict[Any, str] = {}
        return [
            {
                "role": "model" if each["role"] == "assistant" else each["role"],
                "parts": [_for_gemini(block, names) for block in _blocks(each["content"])],
            }
            for each in messages
        ]
    return messages


def _for_claude(messages: list[Json]) -> list[Json]:
    result: list[Json] = []
    follows_result = False
    for message in messages:
        role, content = message["role"], message.get("content")
        is_result = role in ("tool", "function")
        if is_result:
            call_id = message.get("tool_call_id") or message.get("name") or "call"
            content = [{"type": "tool_result", "tool_use_id": call_id, "content": content or ""}]
        elif type(content) is not str:
            content = [_claude_block(block) for block in _blocks(content)]
        if message.get("tool_calls"):
            content = _blocks(content)
            if not any("toolUse" in block or block.get("type") == "tool_use" for block in content):
                content = [*content, *map(_tool_use, message["tool_calls"])]
        if message.get("cache_control") and content:  # LiteLLM takes a marker on the message itself.
            *earlier, last = _blocks(content)
            content = [*earlier, last | {"cache_control": message["cache_control"]}]
        if is_result and follows_result:  # The results of one turn's calls make one message.
            result[-1]["content"] += content
        else:
            role = "user" if is_result else "system" if role == "developer" else role
            others = (
                without(message, ("role", "content", "name", "cache_control")) if role == "system" else {}
            )
            result.append({"role": role, "content": content, **others})
        follows_result = is_result
    return result


def _blocks(content: Any) -> list[Json]:
    if type(content) is str:
        return [{"type": "text", "text": content}] if content else []
    return [{"type": "text", "text": each} if type(each) is str else each for each in content or ()]


def _tool_use(call: Json) -> Json:
    function = call.get("function") or call  # LangChain's has no such level.
    arguments = decoded(function.get("arguments") or function.get("args"))
    given = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": call.get("id") or "call", "name": function["name"], "input": given}


def _claude_block(block: Json) -> Json:
    if block.get("type") not in ("image_url", "file") or not (file := file_in(block)):
        return block
    mark, url = file
    source = {"type": "url", "url": url}
    if inline := _DATA_URL.match(url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    kind = "image" if mark == IMAGE else "document"
    return present(type=kind, source=source, cache_control=block.get("cache_control"))


def _for_bedrock(content: Any) -> list[Json]:
    blocks: list[Json] = []
    for block in _blocks(content):
        match block:
            case {"type": "text", "text": text}:
                blocks.append({"text": text})
            case {"type": "tool_use", "id": call_id, "name": name, "input": given}:
                blocks.append({"toolUse": {"toolUseId": call_id, "name": name, "input": given}})
            case {"type": "tool_result", "tool_use_id": call_id}:
                result = _for_bedrock(block.get("content"))
                blocks.append({"toolResult": {"toolUseId": call_id, "content": result}})
            case {"type": "thinking", "thinking": text, "signature": signature}:
                blocks.append({"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}})
            case {"type": "redacted_thinking", "data": data}:
                blocks.append({"reasoningContent": {"redactedContent": data}})
            case {"type": kind, "source": {"media_type": media_type, "type": "base64", "data": data}}:
                file = {"format": EXTENSIONS.get(media_type, "txt"), "source": {"bytes": data}}
                blocks.append({kind: file if kind == "image" else file | {"name": "document"}})
            case _:
                blocks.append(without(block, ("cache_control",)))
        if marker := block.get("cache_control"):
            blocks.append(cache_point(marker.get("ttl") or "5m"))
    return blocks


def _for_gemini(block: Json, names: dict[Any, str]) -> Json:
    """Gemini's results name their function, which `names` remembers by the call's id."""
    match block:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"type": "tool_use", "id": call_id, "name": name, "input": given}:
            names[call_id] = name
            return {"functionCall": {"name": name, "args": given}}
        case {"type": "tool_result", "tool_use_id": call_id}:
            result = {"output": block.get("content")}
            return {"functionResponse": {"name": names.get(call_id, call_id), "response": result}}
        case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
            return {"inlineData": {"mimeType": media_type, "data": data}}
        case {"type": kind, "source": {"type": "url", "url": url}}:
            media_type = "image/jpeg" if kind == "image" else "application/pdf"
            return {"fileData": {"mimeType": media_type, "fileUri": url}}
    return block
