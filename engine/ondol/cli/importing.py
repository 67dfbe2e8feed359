"""`ondol import`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click
import orjson
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

from ondol import limits
from ondol.cli.terminal import harmless
from ondol.client.http import Api
from ondol.errors import OndolError
from ondol.files.folder import files_under
from ondol.importers import PROMPT_SUFFIXES
from ondol.importers.report import ImportReport
from ondol.jsontext import Json

_STATES = {"imported": "green", "unchanged": "dim", "partly": "yellow", "skipped": "red"}


def import_paths(paths: tuple[Path, ...], name: str | None, style: str, options: Json) -> bool:
    """Returns whether everything came in."""
    body = {"files": _uploads(paths, name), "stream": True, **options}
    if len(orjson.dumps(body)) > limits.IMPORT_BYTES:
        raise OndolError("body_too_large", f"An import is at most {limits.IMPORT_BYTES // limits.MB} MB.")
    with Api() as api, api.streamed("POST", "import", body) as response:
        report = _follow(response.iter_bytes())
    if style == "json":
        click.echo(report.model_dump_json(indent=2).encode())
    else:
        _print(report)
    return not any(outcome.problems for outcome in report.outcomes)


def _uploads(paths: tuple[Path, ...], name: str | None) -> list[Json]:
    found = [pair for path in paths for pair in _named_files(path)]
    if not found:
        raise OndolError("no_files", f"Found no file that ends in {', '.join(PROMPT_SUFFIXES)}. Name others.")
    if name and found[1:]:
        raise OndolError("invalid", "--name is for one file.")
    uploads = []
    for own_name, path in found:
        is_stdin = str(path) == "-"
        if is_stdin and not name:
            raise OndolError("invalid", "Give --name for what comes from stdin.")
        data = sys.stdin.buffer.read() if is_stdin else path.read_bytes()
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = None
        uploads.append({"name": harmless(name + (path.suffix or ".txt") if name else own_name), "text": text})
    return uploads


def _named_files(path: Path) -> list[tuple[str, Path]]:
    if not path.is_dir():
        return [(path.name, path)]
    return [(file.relative_to(path).as_posix(), file) for file in files_under(path, PROMPT_SUFFIXES)]


def _follow(chunks: Iterable[bytes]) -> ImportReport:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task, rest = progress.add_task("Importing", total=None), b""
        for chunk in chunks:
            # A reader of text lines would also split at U+2028, which JSON leaves as it is.
            *lines, rest = (rest + chunk).split(b"\n")
            for step in map(orjson.loads, lines):
                if "outcomes" in step:
                    return ImportReport.model_validate(step)
                progress.update(task, completed=step["done"], total=step["total"])
                if not console.is_terminal and step["done"] % 100 == 99:
                    click.echo(f"{step['done'] + 1:,} of {step['total']:,}", err=True)
    raise OndolError("broke_off", "The import broke off. What came in is kept: run it again for the rest.")


def _print(report: ImportReport) -> None:
    console = Console(width=None if sys.stdout.isatty() else 160, highlight=False)
    headers = (Column("Name", overflow="fold"), "Result", Column("New versions", justify="right"))
    table = Table(*headers, Column("Details", overflow="fold"), box=None, pad_edge=False)
    # The worst come last, where they stay on the screen.
    for each in sorted(report.outcomes, key=lambda outcome: list(_STATES).index(outcome.state)):
        labels = [f"Labels set: {', '.join(each.labels)}."] if each.labels else []
        details = [Text(harmless(line)) for line in each.problems + labels]
        details += [Text(harmless(note), "dim") for note in each.notes]
        name = Text(harmless(each.name) + (" (partial)" if each.kind == "partial" else ""))
        table.add_row(
            name,
            Text(each.state + (", needs a fix" if each.refused else ""), _STATES[each.state]),
            str(each.versions),
            Text("\n").join(details),
        )
    console.print(table)
    if report.most_wasteful:
        numbers = (
            Column(header, justify="right") for header in ("Stranded tokens a call", "Cacheable tokens")
        )
        waste = Table("Wastes the most", *numbers, box=None, pad_edge=False)
        for each in report.most_wasteful:
            waste.add_row(Text(each.name), f"{each.stranded_tokens:,}", f"{each.cacheable_tokens:,}")
        console.print("", waste)
    console.print("", Text(report.totals or "The files held nothing."), sep="\n")
