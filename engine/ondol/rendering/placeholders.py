"""Whole messages, which hold no template: those that a caller sends for a placeholder, and tool turns."""

from typing import Any

import orjson

from ondol.dialects.base import Dialect
from ondol.dialects.fields import without_markers
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.rendering.pending import PendingRequest, SlowMessage
from ondol.rendering.variables import Warnings, encoded
from ondol.spec import ToolTurn

_PLAIN_ROLES = ("user", "assistant")
_SYSTEM_ROLES = ("system", "developer")
_NO_LATE_SYSTEM = (
    "{} takes no system turn within a conversation. Put its text in the template's system message, "
    "or send it as a user turn."
)


def messages_of(name: str, value: object, pending: PendingRequest, warnings: Warnings) -> list[Json]:
    """In the dialect's own format, without what is blank. One that needs no change is not copied."""
    return _adopted(name, value, pending, warnings, [])


def slow_messages(name: str, value: Any, pending: PendingRequest, warnings: Warnings) -> list[SlowMessage]:
    """The same, for a placeholder that is constant or changes rarely, such as one for examples."""
    dropped: list[int] = []
    messages = _adopted(name, value, pending, warnings, dropped)
    skipped = set(dropped)
    given = [message for index, message in enumerate(value or ()) if index not in skipped]
    encoded(name, given)
    return [
        SlowMessage(
            message,
            orjson.dumps(own, option=orjson.OPT_SORT_KEYS) if _is_plain(own) else orjson.dumps(message),
        )
        for own, message in zip(given, messages, strict=True)
    ]


def tool_messages(dialect: Dialect, index: int, turn: ToolTurn) -> list[Json]:
    """`index` is the turn's among the messages. An id is nine letters and digits, as Mistral demands."""
    calls = {f"call{index:03}{number:02}": call for number, call in enumerate(turn.tool_calls)}
    return dialect.messages.write_tool_calls(calls)


def _is_plain(message: Json) -> bool:
    return len(message) == 2 and type(message.get("content")) is str and message.get("role") in _PLAIN_ROLES


def _adopted(
    name: str, value: object, pending: PendingRequest, warnings: Warnings, dropped: list[int]
) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list):
        raise RenderError("wrong_type", f"`{name}` must be a list of messages.", attr=f"variables.{name}")
    model, adopt, write_text = (
        pending.model,
        pending.dialect.messages.adopt,
        pending.dialect.messages.write_text,
    )
    messages: list[Json] = []
    marked = []
    try:
        for given in value:
            if type(given) is not dict:
                raise RenderError("invalid_message", "a message is an object with a `role` and a `content`.")
            role, text = given.get("role"), given.get("content")
            if role in _SYSTEM_ROLES:
                pending.has_late_system = True
                if not model.late_system:
                    raise RenderError("invalid_message", _NO_LATE_SYSTEM.format(model.id))
            if type(text) is str and len(given) == 2 and role in _PLAIN_ROLES:
                message = write_text(model, role, text) if text and not text.isspace() else None
            elif (message := adopt(given)) is not given and without_markers(given)[1]:
                marked.append(f"`{name}[{len(messages) + len(dropped)}]`")
            if message is None:
                dropped.append(len(messages) + len(dropped))
            else:
                messages.append(message)
    except RenderError as error:
        index = len(messages) + len(dropped)
        detail = f"`{name}[{index}]`: {error.detail}"
        raise RenderError(error.code, detail, attr=f"variables.{name}.{index}") from None
    if marked:
        detail = f"Ondol places the cache markers, so those in {', '.join(marked[:10])} were dropped."
        warnings.append({"code": "markers_dropped", "message": detail})
    return messages
