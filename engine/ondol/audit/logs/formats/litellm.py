"""LiteLLM's `StandardLoggingPayload`, which its callbacks write, and the rows of its proxy's spend logs."""

import re
from typing import Any

import orjson

from ondol.audit.logs.entries import FAILED, OTHER_CALL, Entry, Unreadable, decoded
from ondol.audit.logs.formats import bodies
from ondol.audit.logs.formats.providers import dialect_of
from ondol.dialects.usage import as_object, dig
from ondol.jsontext import Json

_ASKS_FOR_AN_ANSWER = re.compile(r"completion|responses|messages|generate_content|pass_?through|^$")
_LEFT_OUT = re.compile(rb"redacted-by-litellm|litellm_truncated|truncated by litellm")
_NO_MESSAGES = "LiteLLM logged no messages. For spend logs, turn on `store_prompts_in_spend_logs`."
_CUT = "LiteLLM hid or shortened its messages. For spend logs, raise `MAX_STRING_LENGTH_PROMPT_IN_DB`."


def is_payload(record: Json) -> bool:
    return "call_type" in record and "startTime" in record


def entry_of(record: Json) -> Entry:
    if record.get("status") == "failure":
        raise Unreadable(FAILED)
    if record.get("cache_hit") in (True, "True"):
        raise Unreadable("LiteLLM answered it from its own cache, so it was not billed.")
    if not _ASKS_FOR_AN_ANSWER.search(record["call_type"] or ""):
        raise Unreadable(OTHER_CALL)
    entry = _entry(record)
    if _LEFT_OUT.search(orjson.dumps(entry.body)):
        raise Unreadable(_CUT)
    # The body may name the proxy's alias. The record names the model, at times after the route to it.
    model = record.get("model") or entry.body.get("model") or ""
    entry.body = entry.body | {"model": re.sub(r"^(bedrock/)?(converse|invoke)/|^bedrock/", "", model)}
    entry.dialect = dialect_of(record.get("custom_llm_provider") or "")
    entry.time, entry.response = record["startTime"], _response(record)
    # The proxy gives each request that has no session one of its own, which would then tell nothing.
    is_own = "request_id" in record or record.get("session_id") == record.get("trace_id")
    entry.session = None if is_own else record.get("session_id")
    return entry


def _entry(record: Json) -> Entry:
    messages, settings = (
        decoded(record.get("messages")),
        as_object(decoded(record.get("model_parameters"))) or {},
    )
    if isinstance(messages, str) and messages:
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, list) and messages:
        if "responses" in record["call_type"]:
            return Entry(settings | {"input": messages})
        if "generate_content" in record["call_type"] and "parts" in messages[0]:
            return Entry(settings | {"contents": messages})
        return Entry(settings | {"messages": messages, "system": None}, is_rewritten=True)
    request = as_object(decoded(record.get("proxy_server_request"))) or {}
    if not (entry := bodies.entry_of(as_object(request.get("body")) or request)):
        raise Unreadable(_NO_MESSAGES)
    return entry


def _response(record: Json) -> Any:
    response = decoded(record.get("response"))
    return response if dig(response, "usage") else dig(decoded(record.get("metadata")), "usage_object")
