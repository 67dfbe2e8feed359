"""A request from a log, in one shape for every dialect and log format."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ondol.audit.times import seconds
from ondol.dialects import DIALECTS, Reply, Usage
from ondol.errors import UsageError
from ondol.importers.settings import settings_for
from ondol.jsontext import Json

IMAGE, DOCUMENT = "\ufdd0", "\ufdd1"
"""Each stands for a file in a message's text. Unicode keeps these characters for a program's own use."""
UNKNOWN = "unknown"


class LoggedMessage(NamedTuple):
    role: str
    """`system`, `user` or `assistant`. With more than text and files, as in a tool step, it is `tool`."""
    text: str
    """The text blocks, joined as they stand, with a mark in the place of each file."""
    native: Json
    """The message as it was logged, in the request's dialect."""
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
    """As they were logged."""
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
        return seconds(self.time)

    def answer(self) -> tuple[Reply, Usage] | None:
        """None if the log has no usage for it, or none that can be read."""
        if not self.response:
            return None
        try:
            return DIALECTS[self.model.partition(":")[0]].read(self.response)
        except UsageError:
            return None

    def spec_fields(self, notes: list[str]) -> Json:
        """A spec's `model`, `params`, tools and `response_schema`. What they leave out goes in `notes`."""
        dialect = self.model.partition(":")[0]
        given = self.settings | ({"tools": self.tools} if self.tools else {})
        return settings_for(self.model, given, self.model, notes, dialect)
