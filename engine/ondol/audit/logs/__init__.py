"""Reads a log of requests.

`files.py` finds the files and `records.py` the JSON objects in each. `formats/` tells what an object is, and
takes out an `Entry` for each call. `requests.py` makes that a `LoggedRequest`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ondol.audit.logged import LoggedRequest
from ondol.audit.logs.entries import Unreadable
from ondol.audit.logs.files import LogFile, Source, files_in
from ondol.audit.logs.formats import Formats
from ondol.audit.logs.records import records_in
from ondol.audit.logs.requests import request_of

FIRST_LINES = 3

_PROGRESS_EVERY = 64
_MALFORMED = "The request does not have the shape that its API takes."


@dataclass(slots=True)
class Unread:
    reason: str
    """A sentence. It never quotes the log."""
    count: int = 0
    first_lines: list[str] = field(default_factory=list)
    """Each as `file:line`."""


class Log:
    """It can be iterated again and again, and holds no request."""

    def __init__(
        self,
        sources: Iterable[Source],
        model: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        """`model` is for requests that name none. Raises `FileError` for a source that cannot be opened."""
        self._files, self._model = files_in(sources), model
        self.size = sum(file.size for file in self._files)
        """In bytes, as the files are stored."""
        self.progress = progress
        """Is given the number of bytes read since its last call. In each pass, they add up to `size`."""
        self._unread: dict[str, Unread] = {}

    @property
    def unread(self) -> list[Unread]:
        """What the last pass could not read, with the commonest reason first."""
        return sorted(self._unread.values(), key=lambda each: -each.count)

    def __iter__(self) -> Iterator[LoggedRequest]:
        self._unread, formats = {}, Formats()
        for file in self._files:
            for line, record in self._records(file):
                try:
                    if isinstance(record, Unreadable):
                        raise record
                    for entry in formats.entries_in(record):
                        yield request_of(entry, self._model)
                except Unreadable as error:
                    self._count(str(error), file, line)
                except (LookupError, TypeError, AttributeError, ValueError):
                    self._count(_MALFORMED, file, line)

    def _records(self, file: LogFile) -> Iterator[tuple[int, object]]:
        done = 0
        with file.open() as stored:
            for number, numbered in enumerate(records_in(stored)):
                if self.progress and not number % _PROGRESS_EVERY:
                    done, before = min(stored.tell(), file.size), done
                    self.progress(done - before)
                yield numbered
        if self.progress:
            self.progress(file.size - done)

    def _count(self, reason: str, file: LogFile, line: int) -> None:
        unread = self._unread.setdefault(reason, Unread(reason))
        unread.count += 1
        if (
            len(unread.first_lines) < FIRST_LINES
            and (place := f"{file.name}:{line}") not in unread.first_lines
        ):
            unread.first_lines.append(place)
