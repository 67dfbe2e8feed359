"""`ondol audit`."""

import sys
from collections.abc import Iterator
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import click
from rich.console import Console
from rich.progress import Progress

from ondol.audit.auditing import audit
from ondol.audit.logs import Log
from ondol.audit.report import Group, Report
from ondol.cli import FOLDER
from ondol.cli.audit_report import print_report
from ondol.cli.terminal import counted, harmless
from ondol.errors import OndolError
from ondol.evaluation.cases import MOST_CASES, Case, case_lines, cases_path
from ondol.files.folder import PromptFolder
from ondol.files.formats import write_template
from ondol.files.text import write_text
from ondol.rules import RuleSettings

FIXED = "-fixed"

_LINE_EVERY_S = 10
_LOWEST_RATE = 0.001


class AuditOptions(NamedTuple):
    style: str
    folder: Path | None
    cases: int
    model: str | None
    calls_per_hour: float | None
    top: int


def audit_logs(paths: tuple[Path, ...], options: AuditOptions) -> bool:
    """Returns whether a request was read, and every file that was asked for is written."""
    if options.cases and not options.folder:
        raise OndolError("invalid", "--cases needs --write, which names the folder for them.")
    if options.cases > MOST_CASES:
        raise OndolError("invalid", f"A template takes at most {MOST_CASES:,} test cases.")
    if options.calls_per_hour is not None and not _LOWEST_RATE <= options.calls_per_hour < inf:
        raise OndolError("invalid", f"--calls-per-hour takes a number of at least {_LOWEST_RATE}.")
    folder = PromptFolder.holding(options.folder or FOLDER)
    log = Log([sys.stdin.buffer if str(path) == "-" else path for path in paths], options.model)
    report = _with_progress(log, folder, options)
    if options.style == "json":
        click.echo(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_report(report, options.top, suggest_writing=options.folder is None)
    is_written = _write(report, options.folder) if options.folder and report.groups else True
    return is_written and report.requests > 0


def _with_progress(log: Log, folder: PromptFolder, options: AuditOptions) -> Report:
    console, told_at = Console(stderr=True), monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Auditing", total=1)

        def show(share: float) -> None:
            nonlocal told_at
            progress.update(task, completed=share)
            if not console.is_terminal and monotonic() - told_at > _LINE_EVERY_S:
                told_at = monotonic()
                click.echo(f"Auditing: {share:.0%}", err=True)

        settings = RuleSettings(**folder.lock.rule)
        return audit(log, folder.catalog, settings, options.calls_per_hour, options.cases, show)


def _write(report: Report, path: Path) -> bool:
    """To stderr, so that stdout holds the report alone. A file that differs is never replaced."""
    written = kept = 0
    folder = PromptFolder.holding(path)
    for group in report.groups:
        files = dict(_files_of(group, folder, path))
        others = [
            file
            for file, text in files.items()
            if file.exists() and file.read_bytes().replace(b"\r\n", b"\n") != text.encode()
        ]
        if others:
            kept += 1
            click.echo(
                harmless(f"{others[0]} exists and differs, so `{group.name}` is not written."), err=True
            )
            continue
        for file, text in files.items():
            write_text(file, text)
        written += len(files)
    advice = " Name another folder for the rest." if kept else " `ondol push` saves them to your server."
    click.echo(harmless(f"\nWrote {counted(written, 'file')} to {path}.{advice}"), err=True)
    return not kept


def _files_of(group: Group, folder: PromptFolder, path: Path) -> Iterator[tuple[Path, str]]:
    def place_for(name: str) -> Path:
        return folder.find("templates", name) or path / folder.place_for("templates", name).name

    found = place_for(group.name)
    yield found, write_template(group.spec)
    if group.fixed_spec:
        yield place_for(group.name + FIXED), write_template(group.fixed_spec)
    if group.cases:
        yield cases_path(found), b"".join(case_lines(Case(variables=each) for each in group.cases)).decode()
