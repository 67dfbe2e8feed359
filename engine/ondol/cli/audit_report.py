"""An audit's report, for a terminal."""

import sys
from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ondol.audit.logged import UNKNOWN
from ondol.audit.report import Group, Report
from ondol.cli.terminal import counted, harmless
from ondol.spec import split_model

_WIDEST = 110
_NARROW = 72
_MOST_IN_A_LIST = 8


def print_report(report: Report, top: int, suggest_writing: bool) -> None:
    """The details come first and the totals last, where they stay on the screen."""
    console = Console(highlight=False)
    console.width = min(console.width, _WIDEST) if sys.stdout.isatty() else _WIDEST
    shown = report.groups[:top]
    with console.capture() as captured:
        for number, group in enumerate(shown, 1):
            console.print(_text(f"{number}. {group.name}", "bold"))
            console.print(Padding(_details(group), (0, 0, 1, 2), expand=False))
        if shown:
            console.print(_ranking(report, top, console.width < _NARROW), "")
        for line in _summary(report):
            console.print(_text(line, "bold"))
        if lines := list(_left_out(report)):
            console.print("", *map(_text, lines), sep="\n")
        if report.notes:
            console.print("", _text(" ".join(report.notes), "dim"), sep="\n")
        if lines := list(_advice(report, suggest_writing)):
            console.print("", *map(_text, lines), sep="\n")
    console.file.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def _text(text: str, style: str = "") -> Text:
    return Text(harmless(text), style, overflow="fold")


def _usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size = round(abs(amount), 4)
    digits = 4 if 0 < size < 1 else 2 if size < 1000 else 0
    return f"{'-' if amount < 0 and size else ''}${size:,.{digits}f}"


def _details(group: Group) -> Table:
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    models = [name if len(group.models) == 1 else f"{name} ({n:,})" for name, n in group.models.items()]
    variables = [f"`{each.name}` changes {each.how_often}: {each.evidence}." for each in group.variables]
    rows = {
        "Requests": [f"{group.requests:,} to {', '.join(_first(models))}. {group.reproduction}"],
        "Variables": variables,
        "Shaken by": [each.message for each in group.shakes],
        "Fix": [f"{group.fix}."] if group.fix else [],
        "Lifetime": [group.lifetimes] if group.ttls else [],
        "Cost": [
            f"{_usd(price.cost_usd)} {label}, {price.token_hit_rate:.0%} hit rate"
            for label, price in group.prices.items()
        ],
        "Notes": group.notes,
    }
    styles = {"Shaken by": "yellow", "Fix": "green"}
    for label, lines in rows.items():
        if lines:
            table.add_row(label, _text("\n".join(_first(lines)), styles.get(label, "")))
    return table


def _first(items: list[str]) -> list[str]:
    rest = items[_MOST_IN_A_LIST:]
    return [*items[:_MOST_IN_A_LIST], f"and {len(rest):,} more"] if rest[1:] else items


def _ranking(report: Report, top: int, is_narrow: bool) -> Table:
    headers = ("Requests", "As it is", "Breakpoints", "Fix and planner", "Saving")
    columns = (1, 4) if is_narrow else range(len(headers))
    numbers = (Column(headers[at], justify="right", no_wrap=True) for at in columns)
    table = Table(Column("Template", overflow="fold"), *numbers, box=None, pad_edge=False)

    def add(name: str, requests: int, *amounts: float | None, style: str = "") -> None:
        cells = (f"{requests:,}", *map(_usd, amounts))
        table.add_row(_text(name), *(cells[at] for at in columns), style=style)

    for each in report.groups[:top]:
        add(each.name, each.requests, *(price.cost_usd for price in each.prices.values()), each.saving_usd)
    if rest := report.groups[top:]:
        table.add_row(f"{len(rest):,} more (see --top)", style="dim")
    if report.groups[1:]:
        amounts = (report.as_it_is_usd, report.with_breakpoints_usd, report.with_fix_usd, report.saving_usd)
        add("All", report.requests - report.ungrouped, *amounts, style="bold")
    return table


def _summary(report: Report) -> Iterator[str]:
    if not report.requests:
        yield "No request could be read."
        return
    span = f" over {report.span}" if report.span_s else ""
    yield f"Found {counted(len(report.groups), 'template')} in {counted(report.requests, 'request')}{span}."
    if (share := report.saved_share) is None:
        return
    if not share:
        yield "Ondol would save nothing on them."
        return
    saving = (
        f"Ondol would save about {_usd(report.saving_usd)} of {_usd(report.as_it_is_usd)}, or {share:.0%}."
    )
    monthly = report.saving_in_30_days_usd
    yield saving + (f" At this pace, that is {_usd(monthly)} in 30 days." if monthly else "")


def _advice(report: Report, suggest_writing: bool) -> Iterator[str]:
    if report.assumed_calls_per_hour:
        yield "Give the real rate with --calls-per-hour."
    if any(split_model(name)[1] == UNKNOWN for group in report.groups for name in group.models):
        yield "Name the model with --model."
    if report.groups and suggest_writing:
        yield "Add --write DIR to get the templates as files."


def _left_out(report: Report) -> Iterator[str]:
    if count := report.ungrouped:
        verb = "is" if count == 1 else "are"
        yield f"{counted(count, 'request')} {verb} in no template, and so in no cost."
    for each in report.unread:
        more = " and others" if each.count > len(each.first_lines) else ""
        yield f"Not read, {counted(each.count, 'line')}: {each.reason} ({', '.join(each.first_lines)}{more})"
