"""The files of a log, each of which can be read more than once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from ondol.files.text import FileError

Source = str | Path | IO[bytes]

MOST_PIPED_BYTES = 200_000_000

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
        return LogFile(str(path), file.seek(0, SEEK_END), lambda: path.open("rb"))


def _already_open(file: IO[bytes]) -> LogFile:
    name = str(getattr(file, "name", "log"))
    if not file.seekable():  # A pipe can be read only once, and its values may not go to disk.
        file = BytesIO(file.read(MOST_PIPED_BYTES + 1))
        if file.seek(0, SEEK_END) > MOST_PIPED_BYTES:
            raise FileError(
                f"A piped log is held in memory, up to {MOST_PIPED_BYTES // 10**6} MB. "
                "Name its file instead, or pipe it through gzip."
            )

    def rewound() -> AbstractContextManager[IO[bytes]]:
        file.seek(0)
        return nullcontext(file)

    return LogFile(name, file.seek(0, SEEK_END), rewound)
