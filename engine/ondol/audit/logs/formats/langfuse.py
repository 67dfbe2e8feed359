"""Langfuse's observations, as its tables, its API and its export to blob storage give them.

The last of those spells the fields with underscores, and holds their JSON as text, as a CSV file does.
"""

import re
from typing import Any

from ondol.audit.logs.entries import FAILED, OTHER_CALL, Entry, Unreadable, decoded, first
from ondol.audit.logs.formats import bodies
from ondol.audit.logs.formats.gen_ai import chat_messages
from ondol.dialects.answers.formats import INPUT_FIELDS
from ondol.dialects.usage import as_object, dig
from ondol.jsontext import Json

_OTHER_TYPES = ("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_NO_INPUT = "The generation has no input. Export it with the input and output fields."
_NO_MESSAGES = "The generation's input holds no messages."
# Langfuse's wrapper of OpenAI's SDK logs these for settings that the call did not have.
_UNSET = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
_UNSET_TOO = {"max_tokens": "Infinity", "service_tier": "default"}
_READ = re.compile(r"cache_read|cached")
_WRITTEN = re.compile(r"cache_creation|cache_write|ephemeral")


def is_observation(record: Json) -> bool:
    kind = record.get("type")
    if kind is None:
        return "input" in record and ("modelParameters" in record or "usageDetails" in record)
    return kind == "GENERATION" or (kind in _OTHER_TYPES and ("traceId" in record or "trace_id" in record))


def entry_of(record: Json) -> Entry:
    if record.get("type") in _OTHER_TYPES:
        raise Unreadable(OTHER_CALL)
    if record.get("level") == "ERROR":
        raise Unreadable(FAILED)
    entry = _entry(decoded(record.get("input")))
    entry.body = _settings(decoded(first(record, "modelParameters", "model_parameters"))) | entry.body
    entry.model = first(record, "model", "providedModelName", "provided_model_name")
    entry.time = first(record, "startTime", "start_time")
    entry.session = first(record, "sessionId", "session_id")
    entry.response = _usage(as_object(decoded(first(record, "usageDetails", "usage_details", "usage"))) or {})
    return entry


def _entry(given: Any) -> Entry:
    if not given:
        raise Unreadable(_NO_INPUT)
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if isinstance(given, dict) and not ("role" in given or isinstance(given.get("messages"), list)):
        if not (entry := bodies.entry_of(given)):
            raise Unreadable(_NO_MESSAGES)
        return entry
    body = (
        {"messages": given}
        if isinstance(given, list)
        else {"messages": [given]}
        if "role" in given
        else given
    )
    if any("role" not in each and "type" in each for each in body["messages"]) or any(
        dig(block, "type") == "input_text"
        for each in body["messages"]
        if isinstance(each.get("content"), list)
        for block in each["content"]
    ):
        return Entry({"input": body["messages"]})
    # Its handler for LangChain logs each tool as one more message.
    messages = [each for each in body["messages"] if not _is_tool(each)]
    tools = [each["content"] for each in body["messages"] if _is_tool(each)] or body.get("tools")
    return Entry(body | {"messages": chat_messages(messages), "tools": tools}, is_rewritten=True)


def _is_tool(message: Json) -> bool:
    return (
        message.get("role") == "tool"
        and "tool_call_id" not in message
        and type(message.get("content")) is dict
    )


def _settings(given: Any) -> Json:
    settings = {name: decoded(value) for name, value in (as_object(given) or {}).items()}
    unset = _UNSET | _UNSET_TOO if _UNSET.keys() <= settings.keys() else _UNSET_TOO
    return {
        name: value
        for name, value in settings.items()
        if value != unset.get(name) and value != "None" and name not in ("model", "system", "messages")
    }


def _usage(details: Json) -> Json | None:
    """In LangChain's format. Langfuse counts each token once, so `input` leaves out what has another name."""
    if not INPUT_FIELDS.isdisjoint(details):
        return details
    counts = {
        name: int(value)
        for name, value in details.items()
        if str(value).isdecimal() and name not in ("input_priority", "input_flex")  # These repeat the input.
    }
    read = {name: n for name, n in counts.items() if _READ.search(name)}
    written = {name: n for name, n in counts.items() if _WRITTEN.search(name)}
    cached = sum(read.values()) + sum(written.values())
    others = sum(n for name, n in counts.items() if name.startswith("input") and name not in read | written)
    output = sum(n for name, n in counts.items() if name.startswith("output"))
    # Earlier SDKs left the cached tokens in `input`, which their `total` gives away.
    holds_cached = cached <= others and counts.get("total") == others + output
    if not others + cached:
        return None
    hour = sum(n for name, n in written.items() if "1h" in name)
    return {
        "input_tokens": others if holds_cached else others + cached,
        "output_tokens": output,
        "input_token_details": {
            "cache_read": sum(read.values()) if read or written else None,
            "cache_creation": sum(written.values()) if written else None,
            "ephemeral_1h_input_tokens": hour,
        },
    }
