"""Runs long computation in a process of its own, since a thread would slow the web process's renders."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from templates_app.concurrency.fair_share import FairShare
from templates_app.errors import Busy

MOST_PROCESSES = 2
"""For each web process. A team gets one of them."""

_share = FairShare()


@contextmanager
def own_process(team_id: int, module: str, what: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs `python -m module` with pipes, until the block ends. Raises `Busy`, naming `what`, at once."""
    with _share.lock:
        if _share.total >= MOST_PROCESSES or not _share.take(team_id, MOST_PROCESSES):
            who = "The team has" if _share.held[team_id] else "Other teams have"
            raise Busy("too_many_calls", f"{who} {what} under way. Try again in a minute.")
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A traceback could quote the input.
        )
        with suppress(BrokenPipeError), process:
            try:
                yield process
            finally:
                process.kill()
    finally:
        _share.give_back(team_id)
