"""A request's body: bare, beside its response and time, or as a line of a Batch API's input."""

import re
from typing import Any

from ondol.audit.logs.entries import FAILED, OTHER_CALL, Entry, Unreadable, decoded, first
from ondol.dialects.bodies import destination
from ondol.dialects.fields import without
from ondol.dialects.usage import dig
from ondol.jsontext import Json

_HOLDERS = (
    *("request", "body", "request_body", "requestBody", "params", "modelInput", "req", "payload", "kwargs"),
    *("input", "inputs", "json", "data", "message", "@message", "msg", "log", "jsonPayload", "textPayload"),
)
_TIMES = (
    *("start_time", "startTime", "started_at", "request_time", "request_created_at", "time", "timestamp"),
    *("@timestamp", "ts", "at", "created_at", "createdAt", "created", "datetime", "date", "asctime"),
)
_RESPONSES = (
    *("response", "response_body", "responseBody", "modelOutput", "resp", "res"),
    *("usage", "usageMetadata", "completion", "result", "output", "outputs"),
)
_SESSIONS = (
    "session_id",
    "sessionId",
    "session",
    "conversation_id",
    "conversationId",
    "thread_id",
    "threadId",
)
_URLS = ("url", "path", "endpoint", "uri")
_STATUSES = ("status", "status_code", "statusCode", "response_status", "error")
_FACTS = frozenset({*_TIMES, *_RESPONSES, *_SESSIONS, *_URLS, *_STATUSES})
_OTHER_PATHS = re.compile(
    r"embed|count[_-]?tokens|input_tokens|moderations|/images/|/audio/|cachedContents", re.IGNORECASE
)


def entry_of(record: Json) -> Entry | None:
    """None if the record is not itself a body."""
    if type(record.get("messages")) is str:
        record = record | {"messages": decoded(record["messages"])}
    is_native = type(record.get("messages")) is list or record.get("contents") or _is_for_responses(record)
    if not is_native:
        if type(record.get("prompt")) is not str or inside(record):
            return None
        record = without(record, ("prompt",)) | {"messages": [{"role": "user", "content": record["prompt"]}]}
    if _FACTS.isdisjoint(record):
        return Entry(record, session=session_in(record.get("metadata")), is_rewritten=not is_native)
    entry = with_facts(Entry(without(record, _FACTS), is_rewritten=not is_native), record)
    if isinstance(entry, Unreadable):
        raise entry
    return entry


def _is_for_responses(record: Json) -> bool:
    given = record.get("input")
    if type(given) is str:
        return ("model" in record or "instructions" in record) and not inside(record)
    return type(given) is list


def inside(record: Json) -> Json | None:
    """The object in it that is a body, or may hold one."""
    for name in _HOLDERS:
        if name in record and type(inner := decoded(record[name])) is dict:
            is_prompt = type(record[name]) is str and name == "input" and "messages" not in inner
            if not is_prompt:
                return inner
    return None


def with_facts(entry: Entry, record: Json) -> Entry | Unreadable:
    """Fills in what the entry lacks from a record around it."""
    if type(url := first(record, *_URLS)) is str:
        path = url.partition("?")[0]
        if target := destination(path):
            entry.model = entry.model or target.model_id
            entry.dialect = entry.dialect or (None if target.dialect == "anthropic" else target.dialect)
        elif _OTHER_PATHS.search(path):
            return Unreadable(OTHER_CALL)
    response = first(record, *_RESPONSES)
    if "usage" in record and not (type(response) is dict and "usage" in response):
        response = record["usage"] or response  # Then `response` is only the answer's text.
    if _failed(record) or (type(response) is dict and _failed(response)):
        return Unreadable(FAILED)
    entry.response = entry.response or response
    entry.time = entry.time or first(record, *_TIMES)
    entry.model = entry.model or first(record, "model", "modelId", "model_id", "model_name")
    entry.session = entry.session or session_in(record) or session_in(record.get("metadata"))
    if "recordId" in record:
        entry.dialect = "bedrock"
    is_geminis = "key" in record and "contents" in entry.body
    entry.is_batch |= is_geminis or "custom_id" in record or "recordId" in record
    return entry


def _failed(record: Json) -> bool:
    if record.get("error"):
        return True
    status = first(record, *_STATUSES)
    status = dig(status, "code") or status
    return type(status) in (int, str) and str(status).isdecimal() and 400 <= int(status) < 600


def session_in(fields: Any) -> Any:
    session = first(fields, *_SESSIONS) if type(fields) is dict else None
    return session if type(session) in (str, int) else None
