"""One call as a log's format holds it."""

from dataclasses import dataclass
from typing import Any

from ondol.jsontext import Json

FAILED = "The call failed, so it was not billed."


class Unreadable(Exception):
    """Its text is the reason, which never quotes the log."""


@dataclass(slots=True)
class Entry:
    body: Json
    dialect: str | None = None
    """That of the model, where the log tells. The body may be in the form of Chat Completions."""
    model: Any = None
    """Where it stands outside the body."""
    time: Any = None
    response: Any = None
    session: Any = None
    is_batch: bool = False
