"""The text and the files of a message, in any dialect."""

from base64 import b64encode
from typing import Any

from ondol.attachments import EXTENSIONS
from ondol.audit.logged import DOCUMENT, IMAGE, LoggedMessage
from ondol.dialects.messages.base import TEXT_TYPES
from ondol.jsontext import Json

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
}
_MEDIA_TYPES = {extension: name for name, extension in EXTENSIONS.items()}


def logged_message(native: Json, blocks_field: str) -> LoggedMessage:
    content = native.get(blocks_field)
    # Gemini's message may have no role, and an item of the Responses API has a type in its place.
    kind = native.get("role") or ("user" if blocks_field == "parts" else native["type"])
    if type(kind) is not str:
        raise TypeError
    role = _ROLES.get(kind, "tool")
    if len(native) > 2 and (native.get("tool_calls") or native.get("function_call")):
        role = "tool"
    if type(content) is str:
        return LoggedMessage(role, content, native)
    if content is None:
        return LoggedMessage("tool", "", native)
    if type(content) is not list and role == "tool":  # An item of the Responses API has fields of its own.
        return LoggedMessage(role, "", native)
    texts, files = [], []
    for block in content:
        text = block.get("text")
        if type(text) is str and block.get("type", "text") in TEXT_TYPES and not block.get("thought"):
            texts.append(text)
        elif file := file_in(block):
            texts.append(file[0])
            files.append(file[1])
        elif "cachePoint" not in block:
            role = "tool"
    return LoggedMessage(role, "".join(texts), native, tuple(files))


def file_in(block: Json) -> tuple[str, str] | None:
    """The mark and the URL of an image or a document. One that only its provider can name has no URL."""
    match block:
        case {"image_url": {"url": str(url)} | str(url)}:
            return IMAGE, url
        case {"file_url": str(url)} | {"file_data": str(url)} | {"file": {"file_data": str(url)}}:
            return DOCUMENT, url
        case {"type": "image" | "document" as kind, "source": {"type": "url", "url": str(url)}}:
            return IMAGE if kind == "image" else DOCUMENT, url
        case {"source": {"type": "base64", "media_type": str(media_type), "data": str(data)}}:
            return _inline(media_type, data)
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return _inline("text/plain", b64encode(text.encode()).decode())
        case {"image": {"format": str(name), "source": source}} | {
            "document": {"format": str(name), "source": source}
        }:
            return _of_bedrock(_MEDIA_TYPES.get(name, "application/octet-stream"), source)
        case {"inlineData": dict(file)} | {"inline_data": dict(file)}:
            return _inline(file.get("mimeType") or file["mime_type"], file["data"])
        case {"fileData": dict(file)} | {"file_data": dict(file)}:
            mark = _mark(file.get("mimeType") or file.get("mime_type") or "")
            return (mark, file.get("fileUri") or file["file_uri"]) if mark else None
    return None


def _of_bedrock(media_type: str, source: Any) -> tuple[str, str] | None:
    match source:
        case {"bytes": str(data)}:
            return _inline(media_type, data)
        case {"s3Location": {"uri": str(url)}}:
            return _mark(media_type), url
    return None


def _inline(media_type: str, data: str) -> tuple[str, str] | None:
    return (mark, f"data:{media_type};base64,{data}") if (mark := _mark(media_type)) else None


def _mark(media_type: str) -> str:
    """Empty for sound and video, which no template holds."""
    kind = media_type.partition("/")[0]
    return IMAGE if kind == "image" else "" if kind in ("audio", "video") else DOCUMENT
