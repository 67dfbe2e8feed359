"""What goes wrong in the background is logged, since there is no caller to raise it to."""

import logging
import time

QUIET_S = 60.0
THREAD_NAME = "ondol-client"

logger = logging.getLogger("ondol")
# httpx2 logs each call at INFO, so our checks every few seconds would fill an application's log.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


class Notices:
    """Each kind of warning is logged at once, and then at most once a minute."""

    def __init__(self) -> None:
        self._next_at: dict[str, float] = {}

    def warn(self, message: str, *arguments: object) -> None:
        now = time.monotonic()
        if now >= self._next_at.get(message, now):
            self._next_at[message] = now + QUIET_S
            logger.warning(f"Ondol: {message}", *arguments)
