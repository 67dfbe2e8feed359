"""OpenTelemetry's spans and log records, in OTLP's JSON or as the SDK's console exporters print them.

A call's messages may be in its span, in log records that name the span, or in both, and the two kinds may
stand in different files. So the first record that raises that question has the log read once more, for an
index of the spans. It holds no message.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from ondol.audit.logs.entries import FAILED, MALFORMED, SHAPE_ERRORS, Entry, Unreadable, decoded, first
from ondol.audit.logs.formats import gen_ai
from ondol.audit.times import seconds
from ondol.dialects.usage import as_object, dig
from ondol.jsontext import Json

MOST_INDEXED = 300_000

_MOST_OPEN, _MOST_RECENT = 2_000, 10_000
_TOGETHER_S = 1
_OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_TIMES = ("startTimeUnixNano", "start_time", "timeUnixNano", "timestamp")
_OBSERVED_TIMES = ("observedTimeUnixNano", "observed_timestamp")
_KEPT = ("gen_ai.", "openai.response.", "session.id")


class _Signal(NamedTuple):
    """A span, or a log record."""

    span_id: str
    is_span: bool
    event_name: str
    attributes: Json
    body: Any
    events: list[tuple[str, Json]]
    """The messages among a span's own events."""
    time: Any
    has_failed: bool

    @property
    def has_messages(self) -> bool:
        return bool(self.events) or gen_ai.has_messages(self.attributes)


class _Index(NamedTuple):
    without_messages: dict[str, bytes]
    """By span id: the attributes, the time, and whether it failed."""
    with_messages: set[int]
    """For each span that has messages, the hash of its response's id, or else of its own."""
    logged: set[int]
    """Hashes of the span ids that log records with messages name."""


def is_telemetry(record: Json) -> bool:
    return (
        "resourceSpans" in record
        or "resourceLogs" in record
        or ("attributes" in record and any(name in record for name in ("context", "span_id", "spanId")))
    )


class Telemetry:
    def __init__(self, all_records: Callable[[], Iterable[object]]) -> None:
        self._all_records = all_records
        self._open: OrderedDict[str, tuple[Any, Json, list[tuple[str, Json]]]] = OrderedDict()
        """By span id, the time, the attributes and the message events of a call that has no answer yet."""
        self._recent: OrderedDict[str, float] = OrderedDict()
        """When the call with each response id began."""

    def start(self) -> None:
        """Before each pass."""
        self._open.clear()
        self._recent.clear()

    def entries_in(self, record: Json) -> Iterator[Entry | Unreadable]:
        """What is not about a call to a model is passed over."""
        for signal in _signals(record):
            if signal.event_name in gen_ai.MESSAGE_EVENTS:
                opened = self._open.setdefault(signal.span_id, (signal.time, signal.attributes, []))
                opened[2].append((signal.event_name, as_object(signal.body) or signal.attributes))
                if len(self._open) > _MOST_OPEN:
                    yield self._close(next(iter(self._open)))
            elif signal.event_name == "gen_ai.choice":
                if signal.span_id in self._open:
                    yield self._close(signal.span_id)
            elif gen_ai.is_call(signal.attributes) and not self._stands_elsewhere(signal):
                yield _entry(signal.attributes, signal.time, signal.has_failed, signal.events)

    def unanswered(self) -> Iterator[Entry | Unreadable]:
        """At the end of a pass: the calls whose answer never came."""
        return map(self._close, list(self._open))

    def _close(self, span_id: str) -> Entry | Unreadable:
        time, attributes, events = self._open.pop(span_id)
        has_failed = False
        if span := self._index.without_messages.get(span_id):
            attributes, time, has_failed = orjson.loads(span)
        return _entry(attributes, time, has_failed, events)

    def _stands_elsewhere(self, signal: _Signal) -> bool:
        """Whether another span or record has the same call, as when a framework and an SDK both trace it."""
        response_id = str(signal.attributes.get("gen_ai.response.id") or "")
        if not (signal.is_span and signal.has_messages):
            if hash(response_id or signal.span_id) in self._index.with_messages:
                return True
            if not signal.has_messages:
                return hash(signal.span_id) in self._index.logged
        if not response_id:
            return False
        # Some servers give many answers one id, so the spans must also have begun together.
        at, earlier_at = seconds(signal.time) or 0, self._recent.pop(response_id, None)
        self._recent[response_id] = at
        if len(self._recent) > _MOST_RECENT:
            self._recent.popitem(last=False)
        return earlier_at is not None and abs(at - earlier_at) < _TOGETHER_S

    @cached_property
    def _index(self) -> _Index:
        index = _Index({}, set(), set())
        for record in self._all_records():
            try:
                for signal in _signals(record) if isinstance(record, dict) and is_telemetry(record) else ():
                    if max(map(len, index)) >= MOST_INDEXED:
                        return index
                    _add(index, signal)
            except SHAPE_ERRORS:
                continue
        return index


def _add(index: _Index, signal: _Signal) -> None:
    if not signal.span_id:
        return
    if not signal.is_span:
        if signal.has_messages or signal.event_name in gen_ai.MESSAGE_EVENTS:
            index.logged.add(hash(signal.span_id))
    elif signal.has_messages:
        index.with_messages.add(hash(signal.attributes.get("gen_ai.response.id") or signal.span_id))
    elif gen_ai.is_call(signal.attributes):
        kept = {name: value for name, value in signal.attributes.items() if name.startswith(_KEPT)}
        # A copy, since what orjson gives holds on to a larger buffer.
        index.without_messages[signal.span_id] = bytes(
            memoryview(orjson.dumps([kept, signal.time, signal.has_failed]))
        )


def _entry(
    attributes: Json, time: Any, has_failed: bool, events: list[tuple[str, Json]]
) -> Entry | Unreadable:
    if has_failed:
        return Unreadable(FAILED)
    if not (events or gen_ai.has_messages(attributes)):
        return Unreadable(gen_ai.NO_CONTENT)
    try:
        return gen_ai.entry_of(attributes, time, events)
    except Unreadable as error:
        return error
    except SHAPE_ERRORS:
        return Unreadable(MALFORMED)


def _signals(record: Json) -> Iterator[_Signal]:
    if "attributes" in record:
        yield _signal(record)
    for resources, scopes, items in _OTLP:
        for resource in record.get(resources) or ():
            for scope in resource.get(scopes) or ():
                yield from map(_signal, scope.get(items) or ())


def _signal(item: Json) -> _Signal:
    attributes, is_span = _attributes(item), "name" in item
    events = [(event.get("name"), _attributes(event)) for event in item.get("events") or ()]
    if isinstance(listed := decoded(attributes.get("events")), list):  # As Pydantic AI once had them.
        events += [(event.get("event.name"), event) for event in listed if isinstance(event, dict)]
    for _, fields in events:
        if gen_ai.has_messages(fields):
            attributes = fields | attributes
    body = item.get("body")
    status = first(item.get("status") or {}, "code", "status_code")
    return _Signal(
        str(first(item, "spanId", "span_id") or dig(item, "context", "span_id") or "").removeprefix("0x"),
        is_span,
        "" if is_span else first(item, "eventName", "event_name") or attributes.get("event.name") or "",
        attributes,
        decoded(
            _value(body) if isinstance(body, dict) and body.keys() & {"kvlistValue", "stringValue"} else body
        ),
        [(name, fields) for name, fields in events if name in gen_ai.MESSAGE_EVENTS],
        first(item, *_TIMES, *_OBSERVED_TIMES),
        status in (2, "ERROR", "STATUS_CODE_ERROR") or "error.type" in attributes,
    )


def _attributes(item: Json) -> Json:
    given = item.get("attributes") or {}
    return given if isinstance(given, dict) else _pairs(given)


def _pairs(pairs: list[Json]) -> Json:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs}


def _value(typed: Json | None) -> Any:
    """OTLP's `AnyValue`."""
    kind, value = next(iter(typed.items())) if typed else ("", None)
    if kind == "arrayValue":
        return [_value(each) for each in dig(value, "values") or ()]
    if kind == "kvlistValue":
        return _pairs(dig(value, "values") or [])
    return int(value or 0) if kind == "intValue" else value
