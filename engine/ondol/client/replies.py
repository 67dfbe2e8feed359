"""From a provider's answer to a usage event. Nothing of the prompt or the output is in the event."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import orjson

from ondol.client.objects import answers_in
from ondol.client.reports import Reports
from ondol.dialects import DIALECTS, Reply, Usage
from ondol.errors import OndolError, UsageError
from ondol.jsontext import present

if TYPE_CHECKING:
    from ondol.client.instrumenting.observed import ObservedCalls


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
    tier: str | None = None
    region: str | None = None
    id: str | None = None
    stream_advice: str = (
        "Iterate over what `record` returns, to its end. "
        'Chat Completions also needs `stream_options={"include_usage": True}`.'
    )
    observed: "ObservedCalls | None" = None
    """For `record`: the calls that `instrument` has recorded already."""
    on_usage: Callable[[Reply, Usage], None] | None = None

    def finish(self, answer: object) -> None:
        """`answer` is anything that `record` takes, with a stream as the list of its events."""
        try:
            answers = answers_in(answer)
        except Exception as error:
            not_recorded(self.reports, error)
            return
        if len(answers) > 1:
            self.latency_ms = None  # It is the whole run's.
        for each in answers:
            try:
                if event := self._event(each):
                    self.reports.add(event)
            except Exception as error:
                not_recorded(self.reports, error)

    def _event(self, answer: Any) -> bytes | None:
        try:
            reply, usage = DIALECTS[self.model.partition(":")[0]].read(answer)
        except UsageError as error:
            if self.observed and self.observed.any_since(self.render_id):
                return None  # Its usage was read from the wire.
            if isinstance(answer, list):
                raise UsageError(error.code, f"{error.detail} {self.stream_advice}") from None
            raise
        if self.observed and self.observed.holds(self.render_id, reply.id or self.id, reply, usage):
            return None
        if self.on_usage:
            self.on_usage(reply, usage)
        event = present(
            render_id=self.render_id,
            id=reply.id or self.id or uuid.uuid4().hex,
            usage=reply.usage,
            served_model=reply.served_model,
            tier=self.tier or reply.tier,
            region=self.region,
            at=self.at and self.at.astimezone(UTC).isoformat(),
            latency_ms=self.latency_ms,
        )
        # A copy, since orjson's own bytes keep a buffer many times their length.
        return bytes(memoryview(orjson.dumps(event)))


def not_recorded(reports: Reports, error: Exception) -> None:
    # Another error's text could quote the response.
    reason = error.detail if isinstance(error, OndolError) else f"Reading it raised {type(error).__name__}."
    reports.lose(1, "a call's usage was not recorded (%d lost in all). %s", reason)
