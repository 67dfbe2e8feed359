"""The JSON objects in a file, each with the number of its first line."""

from collections.abc import Iterator
from typing import IO

import orjson

from ondol.audit.logs.entries import Unreadable


def records_in(stored: IO[bytes]) -> Iterator[tuple[int, object]]:
    for number, line in enumerate(stored, 1):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError:
            if line.strip():
                yield number, Unreadable("It is not valid JSON.")
