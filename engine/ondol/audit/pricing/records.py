"""What is kept of each request. It holds no text, and its digests mean nothing outside this process."""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ondol.catalog import Rates

SLICE_REQUESTS = 20_000
_SLICE_BYTES = 16 * 2**20

LoggedBill = tuple[int, int | None, float | None, float | None, bool]
"""Input tokens, those read, the cost, the cost with no cache, and whether the counts are of one prompt."""

TurnEnd = tuple[int, int, bool, bool]
"""A key for the conversation up to it, the histories' bytes after it, whether it ends a reply, and whether
it lies in the first history."""

Dialogue = tuple[tuple[TurnEnd, ...], int, tuple[int, ...]]
"""The last few ends of turns, a key for the whole conversation, and the digests of its first message."""

SentPrefix = tuple[int, int, str | None]
"""As a `Prefix`, with bytes for tokens."""


class RequestRecord(NamedTuple):
    """Its fields are plain tuples, since `marshal` stores those several times faster than `pickle`."""

    at: float | None
    model: str
    tier: str | None
    session: int | None
    size: int
    """In bytes, as are all sizes. A file counts as text of as many tokens."""
    bill: LoggedBill | None
    sent: list[SentPrefix]
    tools: int
    """The same in any order."""
    digests: list[int] | None
    """Of each variable's value. None if the template does not reproduce the request."""
    sizes: list[int]
    """Of what each variable prints, and last, of the histories."""
    dialogue: Dialogue | None

    @property
    def keeps_its_cost(self) -> bool:
        """A bill that adds up a server tool's turns is of prompts that the log does not hold."""
        return self.digests is None or (self.bill is not None and not self.bill[4])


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
        row = template, record.at, marshal.dumps(tuple(record))
        self._database.execute("INSERT INTO records VALUES (?, ?, ?)", row)

    def slices(self, template: int) -> Iterator[list[RequestRecord]]:
        """A template's records by time, or else in the log's order, as many at once as memory should hold."""
        self._database.execute("CREATE INDEX IF NOT EXISTS by_time ON records (template, at)")
        query = "SELECT record FROM records WHERE template = ? ORDER BY at, rowid"
        records, size = [], 0
        for (stored,) in self._database.execute(query, [template]):
            records.append(RequestRecord._make(marshal.loads(stored)))
            size += len(stored)
            if len(records) == SLICE_REQUESTS or size > _SLICE_BYTES:
                yield records
                records, size = [], 0
        if records:
            yield records
