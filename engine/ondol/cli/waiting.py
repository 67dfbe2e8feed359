"""`--wait`: asking the server again until something is decided."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

import click

from ondol.cli.terminal import harmless
from ondol.client.errors import ApiError, Unreachable, is_outage

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 10.0

Answer = TypeVar("Answer")


class Wait:
    """One allowance of time, for all that a command waits for."""

    def __init__(self, allowed: timedelta | None) -> None:
        self._ends_at = time.monotonic() + (allowed.total_seconds() if allowed else 0)

    def until(
        self, is_decided: Callable[[Answer], bool], answer: Answer, ask: Callable[[], Answer]
    ) -> Answer:
        """The first answer that is decided, or else the last. A restart of the server does not end it."""
        pause_s, was_away = FIRST_PAUSE_S, False
        while not is_decided(answer) and (left_s := self._ends_at - time.monotonic()) > 0:
            time.sleep(min(pause_s, left_s))
            pause_s = min(pause_s * 1.5, LONGEST_PAUSE_S)
            try:
                answer, was_away = ask(), False
            except (ApiError, Unreachable) as error:
                if not is_outage(error) or time.monotonic() >= self._ends_at:
                    raise
                if not was_away:
                    click.echo(harmless(f"{error.detail} Trying again."), err=True)
                was_away = True
        return answer
