"""CSV downloads. An unknown figure is an empty cell, and users' text never becomes a formula."""

import csv
import dataclasses
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from templates_app.teams.models import Team
from templates_app.usage.reports.figures import Figures

Rows = Iterable[Sequence[object]]

FIGURES = [field.name for field in dataclasses.fields(Figures)]


def cells_of(figures: Figures) -> list[object]:
    return [getattr(figures, name) for name in FIGURES]


def download(team: Team, title: str, columns: Sequence[str], rows: Rows) -> HttpResponse:
    return HttpResponse(_lines(columns, rows), headers=_headers(team, title))


def streamed_download(team: Team, title: str, columns: Sequence[str], rows: Rows) -> StreamingHttpResponse:
    return StreamingHttpResponse(_lines(columns, rows), headers=_headers(team, title))


def _headers(team: Team, title: str) -> dict[str, str]:
    name = slugify(f"{title.replace('/', '-')}{'-simulated' if team.simulated else ''}")
    disposition = content_disposition_header(True, f"{name}.csv") or ""
    return {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": disposition}


def _lines(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    # Excel reads UTF-8 only after a byte order mark.
    yield "\ufeff"
    for row in chain([columns], rows):
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, row))
        yield line.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
    return ";".join(map(_inert_part, " ".join(cell.split()).split(";")))


def _inert_part(text: str) -> str:
    # Some spreadsheets take the full-width signs for the plain ones.
    start = unicodedata.normalize("NFKC", text).lstrip(' "')[:1]
    return f"'{text}" if start in ("=", "+", "-", "@") else text
