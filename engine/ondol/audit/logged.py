"""A request from a log, in one shape for every dialect and log format."""

from dataclasses import dataclass
from typing import NamedTuple

from ondol.importers.settings import settings_for
from ondol.jsontext import Json

IMAGE, DOCUMENT = "\ufdd0", "\ufdd1"
"""Each stands for a file in a message's text. Unicode keeps these characters for a program's own use."""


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
    model: str
    """As in a spec: `dialect:id`."""
    messages: list[LoggedMessage]
    """In the order in which the provider reads them, with the system text first."""
    tools: list[Json]
    """As they were logged."""
    settings: Json
    """The rest of the body."""

    def spec_fields(self, notes: list[str]) -> Json:
        """A spec's `model`, `params`, tools and `response_schema`. What they leave out goes in `notes`."""

        dialect, _, model_id = self.model.partition(":")
        given = self.settings | ({"tools": self.tools} if self.tools else {})
        return settings_for(model_id, given, self.model, notes, dialect)
