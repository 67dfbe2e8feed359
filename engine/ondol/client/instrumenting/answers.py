"""Reads the usage from an answer's bytes as they pass to the caller."""

import re
from base64 import b64decode
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any, Protocol

import orjson

from ondol.dialects.events import failure_in, lacks_cache_count
from ondol.dialects.streams import LONGEST_EVENT_BYTES, AwsEventStream, Decoder, ServerSentEvents, StreamEnds
from ondol.errors import UsageError
from ondol.jsontext import Json

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")


class Listener(Protocol):
    def began(self, event: Json) -> None: ...

    def finish(self, answer: object) -> None: ...

    def failed(self, error: Exception) -> None: ...


class UsageReader:
    """No method raises. The call is recorded at its last event, since a caller may never read past that."""

    def __init__(self, call: Listener, content_type: str, hides_usage: bool = False) -> None:
        """With `hides_usage`, the caller is not given the chunk of usage that we asked for."""
        self._call: Listener | None = call
        self._decoder: Decoder | None = None
        if "json" not in content_type:
            self._decoder = AwsEventStream() if "amazon" in content_type else ServerSentEvents()
        self.hides_usage = hides_usage and self._decoder is not None
        self._ends, self._has_begun = StreamEnds(), False
        self._held = bytearray()
        """All of an answer that is plain JSON. With `hides_usage`, the start of an event."""

    def feed(self, chunk: bytes) -> bytes:
        """Returns what the caller gets of it."""
        if not self.hides_usage:
            self._read(chunk)
            return chunk
        self._held += chunk
        if b"\n" not in chunk and len(self._held) <= LONGEST_EVENT_BYTES:
            return b""
        *events, rest = _EVENT_END.split(bytes(self._held))
        shown = [event for event in events if not any(map(_is_only_usage, self._read(event)))]
        self._held[:] = rest
        if len(rest) > LONGEST_EVENT_BYTES or not (self._call or rest):
            shown.append(self.rest())
        return b"".join(shown)

    def rest(self) -> bytes:
        """What was held back of an event that had not ended."""
        if not self.hides_usage:
            return b""
        rest, self.hides_usage = bytes(self._held), False
        self._read(rest)
        return rest

    def add(self, event: Json) -> None:
        if self._call is None:
            return
        try:
            if "chunk" in event:  # Bedrock's InvokeModel wraps the model's own events.
                data = event["chunk"]["bytes"]
                event = orjson.loads(b64decode(data) if isinstance(data, str) else data)
            if not self._has_begun:
                self._has_begun = True
                self._call.began(event)
            self._ends.add(event)
            if event.get("type") in _LAST_EVENTS or _is_only_usage(event) or _is_bedrocks_last(event):
                self.finish()
        except Exception as error:
            self._fail(error)

    def finish(self) -> None:
        call, self._call = self._call, None
        if call is None:
            return
        if self._decoder is None:
            call.finish(bytes(self._held))
            return
        try:
            last = self._decoder.close()
        except Exception:  # The caller left in mid-event.
            last = []
        events = [*self._ends.events, *last]
        try:
            if not any(map(failure_in, events[-2:])):  # An error counts nothing, in a stream too.
                call.finish([] if lacks_cache_count(events) else events)
        except Exception as error:
            call.failed(error)

    __del__ = finish

    def passing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                if shown := self.feed(chunk):
                    yield shown
            if rest := self.rest():
                yield rest
        finally:
            self.finish()

    async def passing_async(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                if shown := self.feed(chunk):
                    yield shown
            if rest := self.rest():
                yield rest
        finally:
            self.finish()

    def _read(self, chunk: bytes) -> list[Json]:
        events: list[Json] = []
        if self._call is None:
            return events
        try:
            if self._decoder is None:
                self._held += chunk
                if len(self._held) > 4 * LONGEST_EVENT_BYTES:
                    raise UsageError("invalid_usage", "The answer is too long to read.")
            else:
                events = self._decoder.feed(chunk)
        except Exception as error:
            self._fail(error)
        for event in events:
            self.add(event)
        if self._decoder and b"data: [DONE]\n" in chunk[-20:]:
            self.finish()
        return events

    def _fail(self, error: Exception) -> None:
        call, self._call = self._call, None
        if call:
            call.failed(error)


def answer_type(body: Json, path: str, headers: Mapping[str, str]) -> str:
    """The `content_type` to read a call's answer as."""
    is_stream = body.get("stream") or "stream" in path.rpartition("/")[2]
    return headers.get("content-type", "") if is_stream else "json"


def _is_only_usage(event: Json) -> bool:
    return event.get("choices") == [] and bool(event.get("usage"))


def _is_bedrocks_last(event: Any) -> bool:
    return len(event) == 1 and "usage" in event.get("metadata", ())
