"""Tells a record's format from its fields, so one log may mix them.

Records also come inside one another, as Bedrock's do in CloudWatch's events, and an API's rows in its `data`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ondol.audit.logs.entries import MALFORMED, NO_REQUEST, SHAPE_ERRORS, Entry, Unreadable, decoded
from ondol.audit.logs.formats import bedrock, bodies, langfuse, litellm
from ondol.audit.logs.formats.opentelemetry import Telemetry, is_telemetry

_DEEPEST = 5
_LISTS = ("data", "requests", "events", "logEvents")


class Formats:
    """It holds what two formats need beyond one record."""

    def __init__(self, all_records: Callable[[], Iterable[object]], body_at: Callable[[str], Any]) -> None:
        self.telemetry, self._body_at = Telemetry(all_records), body_at

    def entries_in(self, record: Any, depth: int = 0) -> Iterator[Entry | Unreadable]:
        try:
            if type(record) is list and depth < _DEEPEST:
                for each in record:
                    yield from self.entries_in(each, depth + 1)
            elif type(record) is not dict or depth >= _DEEPEST:
                yield record if isinstance(record, Unreadable) else Unreadable(NO_REQUEST)
            elif litellm.is_payload(record):
                yield litellm.entry_of(record)
            elif langfuse.is_observation(record):
                yield langfuse.entry_of(record)
            elif bedrock.is_invocation(record):
                yield bedrock.entry_of(record, self._body_at)
            elif is_telemetry(record):
                yield from self.telemetry.entries_in(record)
            elif type(record.get("observations")) is list:  # Langfuse's trace, whose own input is no request.
                yield from self.entries_in(record["observations"], depth + 1)
            elif entry := bodies.entry_of(record):
                yield entry
            elif inner := bodies.inside(record):
                for each in self.entries_in(inner, depth + 1):
                    yield bodies.with_facts(each, record) if isinstance(each, Entry) else each
            else:
                lists = (value for name in _LISTS if type(value := decoded(record.get(name))) is list)
                yield from self.entries_in(next(lists, None), depth + 1)
        except Unreadable as error:
            yield error
        except SHAPE_ERRORS:
            yield Unreadable(MALFORMED)
