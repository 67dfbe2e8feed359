"""Reads a log of requests.

`files.py` finds the files and `records.py` the JSON objects in each. `formats/` tells what an object is, and
takes out an `Entry` for each call. `requests.py` makes that a `LoggedRequest`.
"""

from collections.abc import Callable, Iterable, Iterator

from ondol.audit.logged import LoggedRequest
from ondol.audit.logs.entries import MALFORMED, NO_REQUEST, SHAPE_ERRORS, Entry, Unreadable
from ondol.audit.logs.files import LogFile, Source, files_in
from ondol.audit.logs.formats import Formats
from ondol.audit.logs.formats.bedrock import BODY_FILE
from ondol.audit.logs.records import Numbered, records_in
from ondol.audit.logs.requests import request_of
from ondol.audit.report import UnreadLines

FIRST_LINES = 3

_PROGRESS_EVERY, _PROGRESS_BYTES = 64, 500_000


class Log:
    """It can be iterated again and again, and holds no request."""

    def __init__(
        self,
        sources: Iterable[Source],
        model: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        """`model` is for requests that name none. Raises `FileError` for a source that cannot be opened."""
        files, self._model = files_in(sources), model
        self._files = [file for file in files if not BODY_FILE.search(file.name)] or files
        self._bodies = {
            found[0].removesuffix(".gz"): file for file in files if (found := BODY_FILE.search(file.name))
        }
        self.size = sum(file.size for file in self._files)
        """In bytes, as the files are stored."""
        self.progress = progress
        """Is given the number of bytes read since its last call. In each pass, they add up to `size`."""
        self._unread: dict[str, UnreadLines] = {}
        self._formats = Formats(self._all_records, self._body_at)

    @property
    def unread(self) -> list[UnreadLines]:
        """What the last pass could not read, with the commonest reason first."""
        return sorted(self._unread.values(), key=lambda each: -each.count)

    def __iter__(self) -> Iterator[LoggedRequest]:
        self._unread = {}
        for entry, place in self._entries():
            if request := self._request(entry, place):
                yield request

    def _entries(self) -> Iterator[tuple[Entry | Unreadable, str]]:
        telemetry, holds_any, name = self._formats.telemetry, False, ""
        telemetry.start()
        for file in self._files:
            name = file.name
            for line, record in self._records(file, self.progress):
                for entry in self._formats.entries_in(record):
                    holds_any = True
                    yield entry, f"{name}:{line}"
        last = list(telemetry.unanswered())
        yield from ((entry, name) for entry in (last if last or holds_any else [Unreadable(NO_REQUEST)]))

    def _request(self, entry: Entry | Unreadable, place: str) -> LoggedRequest | None:
        try:
            if isinstance(entry, Entry):
                return request_of(entry, self._model)
            reason = str(entry)
        except Unreadable as error:
            reason = str(error)
        except SHAPE_ERRORS:
            reason = MALFORMED
        if reason not in self._unread:
            self._unread[reason] = UnreadLines(reason=reason)
        unread = self._unread[reason]
        unread.count += 1
        if len(unread.first_lines) < FIRST_LINES and place not in unread.first_lines:
            unread.first_lines.append(place)
        return None

    def _all_records(self) -> Iterator[object]:
        """In the middle of a pass, to whose progress it adds nothing."""
        for file in self._files:
            yield from (record for _, record in self._records(file, self._no_progress))

    def _body_at(self, path: str) -> object:
        file = self._bodies.get(path.rpartition("/")[2].removesuffix(".gz"))
        body = file and next((record for _, record in self._records(file, self._no_progress)), None)
        if isinstance(body, Unreadable):
            raise body
        return body

    def _no_progress(self, _: int) -> None:
        if self.progress:
            self.progress(0)

    @staticmethod
    def _records(file: LogFile, progress: Callable[[int], None] | None) -> Iterator[Numbered]:
        done = 0
        with file.open() as stored:
            for number, (line, record) in enumerate(records_in(stored)):
                if progress and (not number % _PROGRESS_EVERY or stored.tell() - done > _PROGRESS_BYTES):
                    done, before = stored.tell(), done
                    progress(done - before)
                if record is not None:
                    yield line, record
        if progress:
            progress(file.size - done)
