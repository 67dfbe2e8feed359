"""From a provider's answer to a usage event. Nothing of the prompt or the output is in the event."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from pydantic import BaseModel

from ondol.client.reports import Reports
from ondol.dialects import DIALECTS
from ondol.errors import OndolError, UsageError
from ondol.jsontext import present
from ondol.spec import split_model

# Left out for speed alone: the dialect picks what is sent.
_BULKY = frozenset(
    {"content", "output", "choices", "candidates", "delta", "snapshot", "tools", "text", "parsed"}
)


@dataclass(slots=True)
class Recording:
    """One call to a provider, whose answer may be still to come."""

    reports: Reports
    render_id: str
    model: str
    at: datetime | None
    latency_ms: float | None
    client: object
    """A client that is collected stops sending, so an open stream keeps it."""
    id: str | None = None

    def finish(self, answer: object) -> None:
        """`answer` is a response, a usage object or a list of a stream's events."""
        try:
            self.reports.add(self._event(_plain(answer)))
        except Exception as error:
            not_recorded(self.reports, error)

    def _event(self, answer: Any) -> bytes:
        dialect = DIALECTS[split_model(self.model)[0]]
        try:
            dialect.usage(answer)  # Or what has no usage in it would be sent whole, as if it were one.
        except UsageError as error:
            if isinstance(answer, list):
                raise UsageError(error.code, f"{error.detail} {_STREAM_ADVICE}") from None
            raise
        reply = dialect.reply(answer)
        event = present(
            render_id=self.render_id,
            id=reply.id or self.id or uuid.uuid4().hex,
            usage=reply.usage or answer,
            served_model=reply.served_model,
            tier=reply.tier,
            at=self.at and self.at.astimezone(UTC).isoformat(),
            latency_ms=self.latency_ms,
        )
        # A copy, since orjson's own bytes keep a buffer many times their length.
        return bytes(memoryview(orjson.dumps(event)))


_STREAM_ADVICE = (
    "Iterate over what `record` returns, to its end. "
    'Chat Completions also needs `stream_options={"include_usage": True}`.'
)


def not_recorded(reports: Reports, error: Exception) -> None:
    # Another error's text could quote the response.
    reason = error.detail if isinstance(error, OndolError) else f"Reading it raised {type(error).__name__}."
    reports.lose(1, "a call's usage was not recorded (%d lost in all). %s", reason)


def _plain(value: Any, skipped: frozenset[str] = _BULKY) -> Any:
    """Not `model_dump`, which builds its serializer on first use and copies the whole output."""
    if isinstance(value, list | tuple):
        return [_plain(item, skipped) for item in value]
    if isinstance(value, BaseModel):
        value = {name: child for name, child in value if child is not None}
    elif not isinstance(value, Mapping):
        return value
    return {
        name: _plain(child, frozenset() if name == "usage" else skipped)
        for name, child in value.items()
        if name not in skipped
    }
