"""One call as a log's format holds it, and the reasons that several formats give for holding none."""

from dataclasses import dataclass
from typing import Any

import orjson

from ondol.jsontext import Json

FAILED = "The call failed, so it was not billed."
NO_REQUEST = "It holds no request in a format that Ondol reads."
OTHER_CALL = "It is not a call that asks a model for an answer."
MALFORMED = "The request does not have the shape that its API takes."
SHAPE_ERRORS = (LookupError, TypeError, AttributeError, ValueError)
"""What reading raises for a field of the wrong type. Checking each field first would cost every line."""


class Unreadable(Exception):
    """Its text is the reason, which never quotes the log."""


@dataclass(slots=True)
class Entry:
    body: Json
    model: Any = None
    """Where it stands outside the body."""
    time: Any = None
    response: Any = None
    session: Any = None
    dialect: str | None = None
    """That of the model, where the log names its provider or its path."""
    is_rewritten: bool = False
    """Whether a tool has put the messages in about the form of Chat Completions, whatever the provider."""
    is_batch: bool = False


def decoded(value: Any) -> Any:
    """Many logs hold JSON as text. Other text stays as it is."""
    if type(value) is str and value[:16].lstrip()[:1] in ("{", "["):
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            pass
    return value


def first(record: Json, *names: str) -> Any:
    """The first of these fields that is filled."""
    for name in names:
        if value := record.get(name):
            return value
    return None
