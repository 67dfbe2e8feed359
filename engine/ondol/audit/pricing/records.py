"""What is kept of each request. It holds no text, and its digests mean nothing outside this process."""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ondol.catalog import Rates

SLICE_REQUESTS = 20_000
_SLICE_BYTES = 16 * 2**20

SentPrefix = tuple[int, int, str | None]
"""As a `Prefix`, with bytes for tokens."""


class LoggedBill(NamedTuple):
    input_tokens: int
    read_tokens: int | None
    cost_usd: float | None
    uncached_usd: float | None


class TurnEnd(NamedTuple):
    key: int
    """Of the conversation up to it."""
    history_after: int
    """The size of the histories' messages that follow it."""
    is_reply: bool
    in_first_history: bool


class Dialogue(NamedTuple):
    ends: tuple[TurnEnd, ...]
    """The last few."""
    key: int
    """Of the whole conversation."""
    opening: tuple[int, ...]
    """Its first message's key, and the digest of that message's text."""
    last_exchange: int | None
    """The digest of its last reply together with the message after that."""
    exchange_before: int | None

    @property
    def replies(self) -> int:
        return sum([end.is_reply for end in self.ends])


class RequestRecord(NamedTuple):
    at: float | None
    model: str
    tier: str | None
    session: int | None
    size: int
    """In bytes, as are all sizes. A file counts as text of as many tokens."""
    sent: list[SentPrefix]
    tools: int
    """The same in any order."""
    extra_tool_tokens: int
    """Beyond those of the template's tools, or short of them."""
    digests: list[int] | None
    """Of each variable's value. None if the template does not reproduce the request."""
    sizes: list[int]
    """Of what each variable prints, and last, of the histories."""
    keeps_its_cost: bool
    """A replay cannot follow a request that is not reproduced, or whose prompt the log holds only in part."""
    bill: LoggedBill | None
    dialogue: Dialogue | None

    def packed(self) -> bytes:
        """`marshal` is several times faster than `pickle`, but takes only plain tuples."""
        *plain, bill, dialogue = self
        turns = dialogue and (list(map(tuple, dialogue.ends)), *dialogue[1:])
        return marshal.dumps((plain, bill and tuple(bill), turns))

    @classmethod
    def unpacked(cls, packed: bytes) -> "RequestRecord":
        plain, bill, turns = marshal.loads(packed)
        dialogue = turns and Dialogue(tuple(map(TurnEnd._make, turns[0])), *turns[1:])
        return cls._make((*plain, bill and LoggedBill._make(bill), dialogue))


class TimedRecord(NamedTuple):
    at: float
    """As it was logged, or else as it is assumed."""
    tokens: int
    rates: Rates | None
    record: RequestRecord


class RecordStore:
    """A temporary database, so that memory does not grow with the log. SQLite deletes it when it closes."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE records (template INTEGER, at REAL, record BLOB)")

    def close(self) -> None:
        self._database.close()

    def add(self, template: int, record: RequestRecord) -> None:
        row = template, record.at, record.packed()
        self._database.execute("INSERT INTO records VALUES (?, ?, ?)", row)

    def slices(self, template: int) -> Iterator[list[RequestRecord]]:
        """A template's records by time, or else in the log's order, as many at once as memory should hold."""
        self._database.execute("CREATE INDEX IF NOT EXISTS by_time ON records (template, at)")
        query = "SELECT record FROM records WHERE template = ? ORDER BY at, rowid"
        records, size = [], 0
        for (stored,) in self._database.execute(query, [template]):
            records.append(RequestRecord.unpacked(stored))
            size += len(stored)
            if len(records) == SLICE_REQUESTS or size > _SLICE_BYTES:
                yield records
                records, size = [], 0
        if records:
            yield records
