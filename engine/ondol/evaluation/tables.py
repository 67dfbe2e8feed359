"""The rows of a CSV file as a spreadsheet saves it: with any separator, and titles or empty rows around."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from ondol import limits
from ondol.files.text import FileError

Row = tuple[int, list[str]]
"""The line where it starts, and its cells."""

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"
_ROWS_ABOVE_THE_HEADER = 30


def find_header(text: str, is_known: Callable[[str], bool]) -> tuple[str, Row, Iterator[Row]] | None:
    """The separator, the header and the rows below it. The header is the row with the most known names."""
    # A cell can hold a file. The limit is the process's own, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RENDERED_CHARACTERS))
    told = re.match(r'"?sep=(.)"?\n', text)  # Excel's hint.
    best, most = None, 0
    for separator in told[1] if told else _SEPARATORS:
        with suppress(FileError):
            for index, (_, cells) in enumerate(islice(_rows(text, separator), _ROWS_ABOVE_THE_HEADER)):
                if (known := len({cell for cell in cells if is_known(cell)})) > most:
                    best, most = (separator, index), known
    if best is None:
        return None
    separator, index = best
    if len(next(islice(_rows(text, separator), index, None))[1]) == 1:
        separator = _NO_SEPARATOR  # One column shows none, and its commas are then text.
    rows = islice(_rows(text, separator), index, None)
    return separator, next(rows), rows


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Those that hold anything."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        reason = 'A quote is not closed, or text follows it. Inside a quoted cell, write a quote as "".'
        raise FileError(reason, line) from None
