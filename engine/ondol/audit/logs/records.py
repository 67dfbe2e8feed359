"""The records in a file: JSON Lines, JSON that spans lines or stands in an array, or rows of CSV."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from io import TextIOWrapper
from typing import IO, Any, TextIO

import orjson

from ondol.audit.logs.entries import Unreadable, decoded
from ondol.audit.times import seconds

Numbered = tuple[int, object]
"""A record after the number of its first line. It is None for a blank line, and may be an `Unreadable`."""

LONGEST_RECORD = 64_000_000

_HEAD, _CHUNK = 65_536, 1_000_000
_CUT_OFF = "It is cut off."
_NOT_JSON = "It is not valid JSON."
_NOT_UTF8 = "It is not UTF-8 text."
_TOO_LONG = f"It is longer than the limit of {LONGEST_RECORD // 10**6} MB for one record."
_BY_FIRST_BYTES = {
    b"": "The file is empty.",
    b"PK\x03\x04": "The file is a zip archive. Unpack it first.",
    b"PAR1": "The file is in Parquet. Export it as JSON Lines.",
    b"\x28\xb5\x2f\xfd": "The file is packed with Zstandard. Unpack it first.",
}
_SPANS_LINES = re.compile(r"\A\s*+\[\s*+(?:\{|\]\s*+\Z)|^[{\[][ \t]*+$", re.MULTILINE)
_CSV_COLUMN = re.compile(r'(?:^|([,;\t]))"?(?:input|request|request_body|messages|@?message)"?(?:([,;\t])|$)')
_UNDECODED = re.compile("[\udc80-\udcff]")
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*+")
_LEADING_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")


def unpacked(stored: IO[bytes]) -> Any:
    is_gzip = stored.read(2) == b"\x1f\x8b"
    stored.seek(0)
    return gzip.GzipFile(fileobj=stored, mode="rb") if is_gzip else stored


def records_in(stored: IO[bytes]) -> Iterator[Numbered]:
    line = 0
    try:
        for line, record in _records(unpacked(stored)):
            yield line, record
    except (EOFError, UnicodeError):
        yield line + 1, Unreadable(_CUT_OFF)
    except (gzip.BadGzipFile, zlib.error, csv.Error):
        yield line + 1, Unreadable("The file is damaged from here on.")


def _records(file: IO[bytes]) -> Iterator[Numbered]:
    start = file.read(4)
    if start in _BY_FIRST_BYTES:
        yield 1, Unreadable(_BY_FIRST_BYTES[start])
        return
    file.seek(0)
    text = TextIOWrapper(file, json.detect_encoding(start), errors="surrogateescape")
    try:
        yield from _by_layout(text)
    finally:
        text.detach()  # Or it would close the file, whose position is still asked for.


def _by_layout(text: TextIOWrapper) -> Iterator[Numbered]:
    head = ""
    try:
        while len(head) < _HEAD and (line := text.readline(_HEAD)):
            head += line
    except (EOFError, UnicodeError):  # What stands before the cut is still read.
        pass
    text.seek(0)
    header = head.partition("\n")[0]
    if _SPANS_LINES.search(head):
        return _objects(text)
    if "{" not in header and (column := _CSV_COLUMN.search(header)):
        text.reconfigure(newline="")
        return _rows(text, column[1] or column[2] or ",")
    return _lines(text)


def _lines(text: TextIO) -> Iterator[Numbered]:
    number = 0
    while line := text.readline(LONGEST_RECORD):
        number += 1
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            if len(line) < LONGEST_RECORD:
                record = _after_prefix(line)
            else:
                record = Unreadable(_TOO_LONG)
                while line and not line.endswith("\n"):
                    line = text.readline(_CHUNK)
        yield number, record


def _after_prefix(line: str) -> object:
    """A logger, or CloudWatch's export, writes the time and more before the JSON."""
    if line.isspace():
        return None
    prefix, brace, rest = line.partition("{")
    try:
        record = orjson.loads(brace + rest)
    except orjson.JSONDecodeError:
        return _why_not(line, is_last=bool(brace) and not line.endswith("\n"))
    time = _LEADING_TIME.search(prefix)
    return {"time": seconds(time[0]), "message": record} if time else record


def _why_not(text: str, is_last: bool) -> Unreadable:
    if is_last and not text.rstrip().endswith("}"):
        return Unreadable(_CUT_OFF)
    if _UNDECODED.search(text):
        return Unreadable(_NOT_UTF8)
    if text.partition("{")[2].startswith("'"):
        return Unreadable("It is a dict as Python prints it. Log it with `json.dumps`.")
    return Unreadable(_NOT_JSON)


def _rows(text: TextIO, delimiter: str) -> Iterator[Numbered]:
    csv.field_size_limit(LONGEST_RECORD)
    rows = csv.reader(text, delimiter=delimiter)
    names, number = next(rows), 2
    for row in rows:
        if not any(map(str.strip, row)):
            yield number, None
        elif len(row) < len(names):
            yield number, Unreadable("The row has fewer cells than the header.")
        elif any(not cell.isascii() and _UNDECODED.search(cell) for cell in row):
            yield number, Unreadable(_NOT_UTF8)
        else:
            yield number, dict(zip(names, map(decoded, row), strict=False))
        number = rows.line_num + 1


def _objects(text: TextIO) -> Iterator[Numbered]:
    """Each outermost object. An array is never held whole, so its brackets count as white space."""
    held, at, number, indent, has_more = "", 0, 1, 0, True
    while True:
        between = _BETWEEN.match(held, at)
        assert between
        end = _end_of_object(held, between.end())
        if end is None and has_more and len(held) - at < LONGEST_RECORD:
            more = text.read(max(_CHUNK, len(held) - at))
            held, at, has_more = held[at:] + more, 0, bool(more)
            yield number, None
            continue
        if "\n" in between[0]:
            number, indent = number + between[0].count("\n"), len(between[0].rpartition("\n")[2])
        if (at := between.end()) == len(held) and not has_more:
            return
        record: object
        if end:
            try:  # The standard library only finds the end. It would take more than JSON allows.
                record = orjson.loads(held[at:end])
            except orjson.JSONDecodeError:
                record = _why_not(held[at:end], is_last=False)
            yield number, record
        else:
            reason = _NOT_JSON if end == 0 else _TOO_LONG if has_more else _CUT_OFF
            yield number, Unreadable(reason)
            next_object = re.compile(rf"\n[ \t]{{0,{indent}}}[{{\[]")
            while not (found := next_object.search(held, at)):
                kept = max(at, len(held) - indent - 1)
                number += held.count("\n", at, kept)
                if not (more := text.read(_CHUNK)):
                    return
                held, at = held[kept:] + more, 0
            end = found.start()
        number, at = number + held.count("\n", at, end), end


def _end_of_object(held: str, at: int) -> int | None:
    """Zero if what starts here is no object, and None if more text could complete it."""
    if held[at : at + 1] not in ("{", ""):
        return 0
    try:
        return json.JSONDecoder().raw_decode(held, at)[1]
    except json.JSONDecodeError as error:
        is_near_end = error.pos > len(held) - len("\\ud83d\\ude00")
        return None if is_near_end or error.msg.startswith("Unterminated") else 0
    except (RecursionError, ValueError):
        return 0
