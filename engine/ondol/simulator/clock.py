"""The simulator's time."""

import time
from datetime import UTC, datetime


class Clock:
    """Seconds since the epoch: real time plus an offset or, when frozen, the offset alone."""

    def __init__(self, start: float | None = None, *, frozen: bool = False) -> None:
        self.frozen = frozen
        self.set(time.time() if start is None else start)

    def now(self) -> float:
        return self._base() + self._offset

    def set(self, moment: float) -> None:
        self._offset = moment - self._base()

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    def freeze(self, frozen: bool = True) -> None:
        moment = self.now()
        self.frozen = frozen
        self.set(moment)

    def _base(self) -> float:
        return 0.0 if self.frozen else time.time()


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
