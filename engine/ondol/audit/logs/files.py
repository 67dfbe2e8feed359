"""The files of a log, each of which can be read more than once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import SEEK_END, BufferedReader, BytesIO, RawIOBase
from pathlib import Path
from typing import IO, Any, NamedTuple

from ondol.files.text import FileError

Source = str | Path | IO[bytes]

MOST_PIPED_BYTES = 200_000_000

_BUFFER_BYTES = 65_536
_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".log", ".csv", ".gz"})


class LogFile(NamedTuple):
    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def files_in(sources: Iterable[Source]) -> list[LogFile]:
    """A file that is named twice counts once."""
    files: dict[object, LogFile] = {}
    for source in sources:
        if not isinstance(source, str | Path):
            files[id(source)] = _already_open(source)
            continue
        try:
            files |= {path.resolve(): _at(path) for path in _paths(Path(source))}
        except OSError as error:
            raise FileError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return list(files.values())


def _paths(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield source
        return
    found = [
        path
        for path in sorted(source.rglob("*"))
        if not _SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes)
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and path.is_file()
    ]
    if not found:
        raise FileError(f"{source} holds no file that ends in {', '.join(sorted(_SUFFIXES))}.")
    yield from found


def _at(path: Path) -> LogFile:
    with path.open("rb") as file:
        if not file.seekable():
            return _already_open(file)
        size = file.seek(0, SEEK_END)

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        try:
            with path.open("rb", buffering=0) as file:
                yield BufferedReader(_View(file, size), _BUFFER_BYTES)
        except OSError as error:
            raise FileError(f"{path} cannot be read: {error.strerror}.") from None

    return LogFile(str(path), size, opened)


def _already_open(file: IO[bytes]) -> LogFile:
    name = str(getattr(file, "name", "log"))
    if not file.seekable():  # A pipe can be read only once, and its values may not go to disk.
        file = BytesIO(file.read(MOST_PIPED_BYTES + 1))
        if file.seek(0, SEEK_END) > MOST_PIPED_BYTES:
            raise FileError(
                f"A piped log is held in memory, up to {MOST_PIPED_BYTES // 10**6} MB. "
                "Name its file instead, or pipe it through gzip."
            )
    size = file.seek(0, SEEK_END)
    return LogFile(name, size, lambda: BufferedReader(_View(file, size), _BUFFER_BYTES))


class _View(RawIOBase):
    """A file's first `size` bytes, with a position of its own, and never closing the file.

    So every pass reads the same, though an application is still writing the log.
    """

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._at = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._at)
        data = self._file.read(min(len(buffer), self._size - self._at))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
