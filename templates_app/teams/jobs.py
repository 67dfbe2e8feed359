"""Keeps a team whose provider or webhook hangs from taking every thread of a worker."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable

from django.conf import settings

Work = Callable[[int], None]

_lock = threading.Lock()
_threads: Counter[int] = Counter()
# In order and without repeats. Work that is stranded here is still due, so beat hands it out again.
_backlogs: defaultdict[int, dict[tuple[Work, int], None]] = defaultdict(dict)


def within_share(team_id: int | None, work: Work, row_id: int) -> None:
    """A team gets no more threads than it leaves free. Past that, one of those it has does the work later."""
    if team_id is None:  # The row is gone.
        return
    with _lock:
        _backlogs[team_id][work, row_id] = None
        if _threads[team_id] >= max(1, settings.CELERY_WORKER_CONCURRENCY - _threads.total()):
            return
        _threads[team_id] += 1
    while job := _next_or_leave(team_id):
        work, row_id = job
        try:
            work(row_id)
        except BaseException:
            with _lock:
                _threads[team_id] -= 1
            raise


def _next_or_leave(team_id: int) -> tuple[Work, int] | None:
    with _lock:
        job = next(iter(_backlogs[team_id]), None)
        if job:
            del _backlogs[team_id][job]
        else:
            _threads[team_id] -= 1
        return job
