"""What a command prints, which may be text that others wrote, and how it ends."""

import re
from enum import IntEnum
from typing import Any

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    # A command that could not run ends with 2.
    UNDECIDED = 3


def harmless(text: str) -> str:
    """With nothing that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def styled(text: str, **style: Any) -> str:
    return click.style(harmless(text), **style)


def say(state: str, subject: object, detail: str = "", colour: str | None = None, err: bool = False) -> None:
    line = harmless(f"{subject}  {detail}".rstrip())
    click.echo(f"{styled(f'{state:>10}', fg=colour, bold=True)}  {line}", err=err)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
