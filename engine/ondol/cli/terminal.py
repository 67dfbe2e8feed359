"""Printing text that others wrote."""

import re
from typing import Any

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def harmless(text: str) -> str:
    """With nothing that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def styled(text: str, **style: Any) -> str:
    return click.style(harmless(text), **style)


def say(state: str, subject: object, detail: str = "", colour: str | None = None) -> None:
    click.echo(f"{styled(f'{state:>10}', fg=colour, bold=True)}  {harmless(f'{subject}  {detail}'.rstrip())}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
