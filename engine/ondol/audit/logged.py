"""A request from a log, in one shape for every dialect and log format."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from ondol.audit.times import seconds
from ondol.dialects import DIALECTS, Reply, Usage
from ondol.dialects.streams import ServerSentEvents
from ondol.errors import OndolError
from ondol.importers.nested_settings import flattened
from ondol.importers.settings import settings_for
from ondol.jsontext import Json

IMAGE, DOCUMENT = "\ufdd0", "\ufdd1"
"""Each stands for a file in a message's text. Unicode keeps these characters for a program's own use."""
UNKNOWN = "unknown"

_OF_STORED_TEXT = ("previous_response_id", "conversation", "cachedContent", "cached_content")


class LoggedMessage(NamedTuple):
    role: str
    """`system`, `user` or `assistant`. With more than text and files, as in a tool step, it is `tool`."""
    text: str
    """The text blocks, joined as they stand, with a mark in the place of each file."""
    native: Json
    """The message in the request's dialect, with its cache markers."""
    files: tuple[str, ...] = ()
    """The URL for each mark in `text`. It may be a `data:` URL."""


@dataclass(slots=True)
class LoggedRequest:
    """Time and usage are read only when asked for, since the first pass needs neither."""

    model: str
    """As in a spec: `dialect:id`. The id is `UNKNOWN` if neither the log nor the user names it."""
    messages: list[LoggedMessage]
    """In the order in which the provider reads them, with the system text first."""
    tools: list[Json]
    """As they were logged, which may be in another dialect's form. So may the settings."""
    settings: Json
    """The rest of the body."""
    time: Any = None
    """As it was logged."""
    response: Any = None
    """As it was logged: a response, its usage, or a stream's events."""
    session: str | None = None
    """The conversation that the log files it under."""
    is_batch: bool = False
    """Whether it is a line of a Batch API's input."""

    @property
    def at(self) -> float | None:
        """When it was sent, in seconds since 1970."""
        if self.time is None and isinstance(response := _unwrapped(self.response), dict):
            return seconds(
                response.get("created") or response.get("created_at") or response.get("createTime")
            )
        return seconds(self.time)

    @property
    def names_stored_text(self) -> bool:
        """Whether its provider holds part of its prompt: earlier turns, or an explicit cache."""
        return any(map(self.settings.get, _OF_STORED_TEXT))

    def answer(self) -> tuple[Reply, Usage] | None:
        """None if the log has no usage for it, or none that can be read."""
        if not self.response:
            return None
        dialect, response = DIALECTS[self.model.partition(":")[0]], _unwrapped(self.response)
        try:
            if isinstance(response, str):
                decoder = ServerSentEvents()
                response = [*decoder.feed(response.encode()), *decoder.close()]
            return dialect.read(response)
        except OndolError:
            return None

    def spec_fields(self, notes: list[str]) -> Json:
        """A spec's `model`, `params`, tools and `response_schema`. What they leave out goes in `notes`."""
        dialect = self.model.partition(":")[0]
        given = self.settings | ({"tools": self.tools} if self.tools else {})
        return settings_for(self.model, flattened(given), self.model, notes, dialect)


def _unwrapped(response: Any) -> Any:
    """A log may hold it as text, and as the `body` of an HTTP response."""
    if isinstance(response, dict) and "body" in response:
        response = response["body"]
    if not isinstance(response, str):
        return response
    try:
        return orjson.loads(response)
    except orjson.JSONDecodeError:
        return response
