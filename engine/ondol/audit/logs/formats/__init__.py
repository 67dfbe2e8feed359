"""Tells a record's format from its fields, so one log may mix them."""

from collections.abc import Iterator
from typing import Any

from ondol.audit.logs.entries import Entry, Unreadable


class Formats:
    def entries_in(self, record: Any) -> Iterator[Entry]:
        body = record.get("request", record)
        if not ("messages" in body or "input" in body or "contents" in body):
            raise Unreadable("It holds no request.")
        time = record.get("time", record.get("timestamp"))
        yield Entry(body, None, record.get("model"), time, record.get("response"), record.get("session_id"))
