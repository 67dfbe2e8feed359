"""Responses, refusals and stream framing."""

import json
import struct
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """A failed request. Each provider words it in its own error shape."""

    def __init__(
        self, message: str, status: int = 400, *, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code
        self.param = param


@dataclass(frozen=True)
class Framing:
    content_type: str
    frame: Callable[[Json], bytes]
    ending: bytes = b""


def _data(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


def _named(event: Json) -> bytes:
    return f"event: {event['type']}\n".encode() + _data(event)


def _aws_message(event: Json) -> bytes:
    ((kind, payload),) = event.items()
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    string_type = 7
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", string_type, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + body)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


SSE = Framing("text/event-stream", _data)
SSE_NAMED = Framing("text/event-stream", _named)
SSE_WITH_DONE = Framing("text/event-stream", _data, b"data: [DONE]\n\n")
AWS_EVENTS = Framing("application/vnd.amazon.eventstream", _aws_message)


@dataclass(slots=True)
class Response:
    """`json` is the body of a plain response, and `events` are those of a streamed one."""

    json: Any = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    events: list[Json] | None = None
    framing: Framing = SSE
    hang_s: float = 0
    broken: bool = False


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def only(fields: Json, allowed: Collection[str], wording: str) -> None:
    """Refuse the first unknown field, in the provider's `wording`."""
    for name in fields:
        if name not in allowed:
            raise Refusal(wording.format(name), code="unknown_parameter", param=name)


def required(fields: Json, name: str, *kinds: type) -> Any:
    value = fields.get(name)
    if value is None:
        raise Refusal(f"{name}: Field required", code="missing_required_parameter", param=name)
    if type(value) not in kinds:
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise Refusal(f"{name}: Input should be a valid {expected}", code="invalid_type", param=name)
    return value


def at_least(fields: Json, name: str, minimum: int) -> int:
    value: int = required(fields, name, int)
    if value < minimum:
        message = f"Invalid '{name}': expected a value >= {minimum}, but got {value}."
        raise Refusal(message, code="integer_below_min_value", param=name)
    return value


def one_of(value: Any, name: str, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        message = f"Invalid value for {name}: {value!r}. Supported values are: {choices}."
        raise Refusal(message, code="invalid_value", param=name)
    return value


def without(fields: Json, name: str) -> Json:
    return {key: value for key, value in fields.items() if key != name}


def parts_of(content: Any, text_type: str = "text") -> list[Json]:
    """A string is shorthand for one text part."""
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content or []
