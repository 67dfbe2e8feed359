"""Decoders from a provider's stream of bytes to its events. Chunks may break anywhere."""

import struct
import zlib
from collections import deque
from typing import Any, Protocol

import orjson

from ondol import limits
from ondol.errors import UsageError
from ondol.jsontext import Json

LONGEST_EVENT_BYTES = 16 * limits.MB
KEPT_EVENTS = 16


class StreamEnds:
    """A stream's first and last few events, where every dialect has its usage."""

    def __init__(self) -> None:
        self._first: list[Any] = []
        self._last: deque[Any] = deque(maxlen=KEPT_EVENTS)

    def add(self, event: object) -> None:
        (self._first if len(self._first) < KEPT_EVENTS else self._last).append(event)

    @property
    def events(self) -> list[Any]:
        return [*self._first, *self._last]


class Decoder(Protocol):
    def feed(self, chunk: bytes) -> list[Json]:
        """The events that this chunk completes."""

    def close(self) -> list[Json]:
        """The event that the end of the stream completes, if any. One that was cut short is an error."""


def _broken(reason: str) -> UsageError:
    return UsageError("invalid_stream", f"The provider's stream {reason}.")


def _too_long() -> UsageError:
    return _broken(f"has an event longer than {LONGEST_EVENT_BYTES // limits.MB} MB")


def _parse(data: bytes | bytearray) -> Json:
    try:
        event = orjson.loads(data)
    except orjson.JSONDecodeError:
        raise _broken("has an event that is not JSON, or was cut short") from None
    if not isinstance(event, dict):
        raise _broken("has an event that is not a JSON object")
    return event


class ServerSentEvents:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[Json]:
        events = []
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._line += end
            if self._line.startswith(b"data:"):
                self._data += self._line[5:] + b"\n"
            elif not self._line.strip():
                if bytes(self._data.strip()) not in (b"", b"[DONE]"):
                    events.append(_parse(self._data))
                self._data.clear()
            self._line.clear()
        self._line += rest
        if len(self._line) + len(self._data) > LONGEST_EVENT_BYTES:
            raise _too_long()
        return events

    def close(self) -> list[Json]:
        return self.feed(b"\n\n")


class AwsEventStream:
    """Gives each event as boto3 does: `{"contentBlockDelta": {...}}`, or `{"throttlingException": {...}}`."""

    _PRELUDE = struct.Struct(">III")  # The frame's length, its headers' length, and a CRC of those two.
    _FIXED_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Json]:
        events = []
        self._buffer += chunk
        while len(self._buffer) >= self._PRELUDE.size:
            length, headers_length, checksum = self._PRELUDE.unpack_from(self._buffer)
            if checksum != zlib.crc32(self._buffer[:8]) or length < headers_length + 16:
                raise _broken("is not an AWS event stream")
            if length > LONGEST_EVENT_BYTES:
                raise _too_long()
            if len(self._buffer) < length:
                break
            events.append(self._event(bytes(self._buffer[:length]), self._PRELUDE.size + headers_length))
            del self._buffer[:length]
        return events

    def close(self) -> list[Json]:
        if self._buffer:
            raise _broken("was cut short")
        return []

    def _event(self, frame: bytes, payload_start: int) -> Json:
        if zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            raise _broken("has a damaged event")
        headers = self._headers(frame[self._PRELUDE.size : payload_start])
        if kind := headers.get(":event-type") or headers.get(":exception-type"):
            return {kind: _parse(frame[payload_start:-4])}
        return {"error": {"code": headers.get(":error-code"), "message": headers.get(":error-message")}}

    def _headers(self, data: bytes) -> dict[str, str]:
        headers, at = {}, 0
        while at < len(data):
            name_end = at + 1 + data[at]
            name, kind = data[at + 1 : name_end], int.from_bytes(data[name_end : name_end + 1])
            start = name_end + 1
            length = self._FIXED_VALUE_BYTES.get(kind)
            if length is None:
                length, start = int.from_bytes(data[start : start + 2]), start + 2
            at = start + length
            headers[name.decode(errors="replace")] = data[start:at].decode(errors="replace")
        return headers
