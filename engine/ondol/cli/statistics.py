"""`ondol stats`. A figure that is unknown, or rests on too few calls, neither passes a check nor fails it."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import click
import orjson
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ondol.cli.choosing import name_and_version
from ondol.cli.remote import results
from ondol.cli.terminal import ExitCode, counted, say
from ondol.cli.waiting import Wait
from ondol.client.http import Api, route
from ondol.errors import OndolError
from ondol.jsontext import Json

_UNAVOIDABLE = ("tail", "first_write", "prefix_changed")
_COLOURS = {"passed": "green", "failed": "red", "unknown": "yellow"}


@dataclass(frozen=True, slots=True)
class Thresholds:
    min_hit_rate: float | None
    max_cost: float | None
    no_alerts: bool
    min_requests: int


class ThresholdResult(NamedTuple):
    subject: str
    check: str
    state: Literal["passed", "failed", "unknown"]
    detail: str


class _Reading(NamedTuple):
    answer: Json
    """The API's own."""
    shown: dict[str, Json]
    """The rows of the table, by name. So is `judged`, which the thresholds apply to."""
    judged: dict[str, Json]
    alerts: list[Json]


def print_stats(
    template: str | None,
    version: int | None,
    label: str | None,
    since: datetime | None,
    wait: timedelta | None,
    style: str,
    thresholds: Thresholds,
) -> ExitCode:
    if not template and (version or label):
        raise OndolError("invalid", "--version and --label need a template.")
    if (thresholds.min_hit_rate or 0) > 100:
        raise OndolError("invalid", "--min-hit-rate is at most 100%.")
    query = {"since": since.isoformat() if since else None}
    with Api() as api:
        name, version = name_and_version(api, template, version) if template else (None, None)
        if version and label:
            raise OndolError("invalid", "Give a version or a label, not both.")

        def read() -> _Reading:
            return (
                _of_template(api, name, version, label, query) if name else _of_team(api, query, thresholds)
            )

        def is_decided(reading: _Reading) -> bool:
            return _exit_code([*_checks(reading, thresholds)]) is not ExitCode.UNDECIDED

        reading = Wait(wait).until(is_decided, read(), read)
    checks = [*_checks(reading, thresholds)]
    if style == "json":
        more = {"alerts": reading.alerts, "checks": [each._asdict() for each in checks]}
        click.echo(orjson.dumps(reading.answer | more, option=orjson.OPT_INDENT_2))
    else:
        _print(reading, checks)
    return _exit_code(checks)


def _of_team(api: Api, query: Json, limits: Thresholds) -> _Reading:
    templates = list(results(api, "stats", **query))
    rows = {each["template"]: each for each in templates}
    # A template that is seldom called must not leave the whole team's check undecided.
    called = {name: row for name, row in rows.items() if row["requests"] >= limits.min_requests}
    alerts = list(results(api, "alerts", state="open"))
    return _Reading({"templates": templates}, rows, called or rows or {"the team": {}}, alerts)


def _of_template(api: Api, name: str, version: int | None, label: str | None, query: Json) -> _Reading:
    # A mistyped version or label would look like one with no calls.
    if version:
        api.call("GET", route("templates", name, "versions", version))
    elif label:
        api.call("GET", route("templates", name, "labels", label))
    answer = api.call("GET", route("templates", name, "stats"), query=query | {"group_by": label and "label"})
    alerts = [
        each
        for each in results(api, "alerts", state="open", template=name)
        if version in (None, each["version"])
    ]
    if label:
        rows = {f"{name} {each['label']}": each for each in answer["groups"]}
    else:
        rows = {f"{name} v{each['version']}": each for each in answer["versions"]}
    if not (version or label):
        total = {name: answer["total"]}
        return _Reading(answer, rows | total if len(rows) > 1 else rows, total, alerts)
    subject = f"{name} {label or f'v{version}'}"
    shown = {subject: rows[subject]} if subject in rows else {}
    return _Reading(answer, shown, shown or {subject: {}}, alerts)


def _checks(reading: _Reading, limits: Thresholds) -> Iterator[ThresholdResult]:
    for subject, row in reading.judged.items():
        requests = row.get("requests", 0)
        if (least := limits.min_hit_rate) is not None:
            rate, calls = row.get("token_hit_rate"), requests - row.get("unreported_requests", 0)
            if calls < limits.min_requests or rate is None:
                yield ThresholdResult(
                    subject, "min_hit_rate", "unknown", _too_few(calls, "cache counts", limits)
                )
            else:
                holds = round(rate * 100, 9) >= least
                detail = f"The hit rate is {_percent(rate)}, {'not ' * holds}below {least:g}%."
                yield ThresholdResult(subject, "min_hit_rate", "passed" if holds else "failed", detail)
        if (most := limits.max_cost) is not None:
            cost, calls = row.get("cost_per_request_usd"), requests - row.get("unpriced_requests", 0)
            if calls < limits.min_requests or cost is None:
                yield ThresholdResult(subject, "max_cost", "unknown", _too_few(calls, "a price", limits))
            else:
                detail = f"A request costs {_cost(row, cost)}, {'not ' * (cost <= most)}above ${most:g}."
                yield ThresholdResult(subject, "max_cost", "passed" if cost <= most else "failed", detail)
    if limits.no_alerts:
        count = len(reading.alerts)
        yield ThresholdResult(
            "alerts", "no_alerts", "failed" if count else "passed", f"{count or 'None'} open."
        )


def _too_few(calls: int, what: str, limits: Thresholds) -> str:
    return f"{counted(calls, 'request')} with {what} so far, and it takes {limits.min_requests:,}."


def _exit_code(checks: list[ThresholdResult]) -> ExitCode:
    states = {each.state for each in checks}
    return (
        ExitCode.FAILED
        if "failed" in states
        else ExitCode.UNDECIDED
        if "unknown" in states
        else ExitCode.DONE
    )


def _print(reading: _Reading, checks: list[ThresholdResult]) -> None:
    figures = ("Requests", "Hit rate", "Ceiling", "Per request", "Cost", "Net saving")
    columns = (Column(header, justify="right", no_wrap=True) for header in figures)
    table = Table(Column("", overflow="fold"), *columns, box=None, pad_edge=False)
    for name, row in reading.shown.items():
        table.add_row(
            Text(name),
            f"{row['requests']:,}",
            _percent(row["token_hit_rate"]),
            _percent(row["ceiling"]) + " est." * bool(row["ceiling"] and row["ceiling_estimated"]),
            _cost(row, row["cost_per_request_usd"]),
            _cost(row, row["cost_usd"]),
            _saving(row),
        )
    if reading.shown:
        Console(width=None if sys.stdout.isatty() else 160, highlight=False).print(table, "")
    else:
        click.echo("No calls were reported in this time.")
    for subject, row in reading.judged.items():
        for miss in row.get("misses", ()):
            if miss["cause"] not in _UNAVOIDABLE:
                say("missed", subject, f"{miss['title']}. {miss['detail']} {miss['next_step']}")
        if row.get("note"):
            say("note", subject, row["note"])
    for alert in reading.alerts:
        say("alert", f"{alert['template']} v{alert['version']}", alert["detail"], "red")
    for each in checks:
        say(each.state, each.subject, each.detail, _COLOURS[each.state])


def _percent(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.1%}"


def _dollars(amount: float) -> str:
    return f"{'-' * (amount < 0)}${abs(amount):,.{2 if abs(amount) >= 1 or not amount else 4}f}"


def _cost(row: Json, amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if row["unreported_requests"]:
        return f"{_dollars(amount)} est."
    return f"at least {_dollars(amount)}" if row["cost_at_least"] else _dollars(amount)


def _saving(row: Json) -> str:
    if row["net_saving_usd"] is None:
        return "unknown"
    is_estimate = row["unreported_requests"] or row["cost_at_least"] or row["warm_cost_at_least"]
    return _dollars(row["net_saving_usd"]) + " est." * bool(is_estimate)
