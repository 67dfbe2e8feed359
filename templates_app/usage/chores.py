"""Long work on the tables, in steps that keep reporters from waiting."""

import time
from collections.abc import Callable

# SQLite's waiting writers look for the lock this often, and would never find it free without a pause.
PAUSE_SECONDS = 0.1


def work_until(deadline: float, step: Callable[[], bool]) -> None:
    """Repeats `step`, one short transaction that says if there is more, until `time.monotonic()` passes."""
    while time.monotonic() < deadline and step():
        time.sleep(PAUSE_SECONDS)
