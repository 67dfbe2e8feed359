"""A provider's streamed answer, as events."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import httpx2
import orjson

from ondol.jsontext import Json
from templates_app.connections.failures import ProviderError


@dataclass(frozen=True, slots=True)
class Event:
    name: str | None
    text: str

    @property
    def data(self) -> Json | None:
        """None for what is not a JSON object, such as `[DONE]`."""
        with suppress(orjson.JSONDecodeError):
            if isinstance(data := orjson.loads(self.text), dict):
                return data
        return None

    def sse(self) -> bytes:
        lines = [f"event: {self.name}"] if self.name else []
        lines += [f"data: {line}" for line in self.text.split("\n")]
        return "\n".join([*lines, "\n"]).encode()


def server_sent(chunks: Iterable[bytes]) -> Iterator[Event]:
    response = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=chunks, request=httpx2.Request("GET", "")
    )
    # OpenAI's last event repeats the whole response, so only the sender's cap applies.
    for event in httpx2.EventSource(response, max_event_size=None):
        yield Event(None if event.event == "message" else event.event, event.data)


def amazon(chunks: Iterable[bytes]) -> Iterator[Event]:
    """Bedrock's binary frames, each in the shape that its SDK gives: `{type: payload}`."""
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    for chunk in chunks:
        buffer.add_data(chunk)
        try:
            for frame in buffer:
                name = frame.headers.get(":event-type") or frame.headers.get(":exception-type") or "error"
                yield Event(name, orjson.dumps({name: orjson.loads(frame.payload or b"{}")}).decode())
        except (ParserError, orjson.JSONDecodeError):
            raise ProviderError("bad_response", "Bedrock's stream is damaged.", maybe_billed=True) from None
