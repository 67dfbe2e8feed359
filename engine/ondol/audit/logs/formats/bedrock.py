"""Amazon Bedrock's model invocation logs."""

import re
from collections.abc import Callable
from typing import Any

from ondol.audit.logs.entries import FAILED, OTHER_CALL, Entry, Unreadable, decoded
from ondol.audit.logs.formats import bodies
from ondol.dialects.usage import as_object, dig
from ondol.jsontext import Json, present

BODY_FILE = re.compile(r"[0-9a-f-]{36}_(input|output)\.json(\.gz)?$")
"""The name of a body that is too large for its record, which Bedrock stores apart under the request's id."""

_IN_S3 = "Bedrock stored its body apart, as it does past 100 KB. Add the bucket's `data` folders to the log."
_NO_BODY = "Bedrock logged no body. Turn on the delivery of text data."


def is_invocation(record: Json) -> bool:
    return record.get("schemaType") == "ModelInvocationLog" or bool(dig(record, "input", "inputBodyJson"))


def entry_of(record: Json, body_at: Callable[[str], Any]) -> Entry:
    if record.get("errorCode"):
        raise Unreadable(FAILED)
    given, output = record.get("input") or {}, record.get("output") or {}
    path = given.get("inputBodyS3Path")
    if not (body := decoded(given.get("inputBodyJson")) or (path and body_at(path))):
        raise Unreadable(_IN_S3 if path else _NO_BODY)
    if not (entry := bodies.entry_of(body)):
        raise Unreadable(OTHER_CALL)
    entry.model, entry.dialect, entry.time = record.get("modelId"), "bedrock", record.get("timestamp")
    entry.session = bodies.session_in(record.get("requestMetadata"))
    entry.response = _response(given, output)
    return entry


def _response(given: Json, output: Json) -> object:
    """The answer's own usage tells the writes by TTL. The record has counts even with no answer."""
    answer = output.get("outputBodyJson")
    first_event = answer[0] if isinstance(answer, list) and answer else None
    if as_object(dig(answer, "usage")) or dig(first_event, "type") == "message_start":
        return answer
    return present(
        inputTokens=given.get("inputTokenCount"),
        cacheReadInputTokenCount=given.get("cacheReadInputTokenCount"),
        cacheWriteInputTokenCount=given.get("cacheWriteInputTokenCount"),
        outputTokens=output.get("outputTokenCount"),
    )
