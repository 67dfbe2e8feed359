"""Work that repeats on a thread of its own, in whichever process the client finds itself."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod

from ondol.client.notices import THREAD_NAME, logger

_all: "weakref.WeakSet[Background]" = weakref.WeakSet()

no_fork = threading.Lock()
"""Held around work that takes other libraries' locks, which a child would inherit and never see released."""


class Background(ABC):
    def __init__(self, pause_s: float) -> None:
        self._pause_s = pause_s
        self._stopped = False
        self._reset()
        with no_fork:
            _all.add(self)

    def _reset(self) -> None:
        """Make all that a process cannot share with its parent."""
        self._started = False
        self._starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            if not self._started:
                self._started = True
                threading.Thread(target=self._repeat, name=THREAD_NAME, daemon=True).start()

    def stop(self) -> None:
        """The thread ends after one more pause. This takes no lock, so the garbage collector may call it."""
        self._stopped = True

    @abstractmethod
    def _step(self) -> None: ...

    def _after_fork(self) -> None:
        self._reset()

    def _repeat(self) -> None:
        while True:
            time.sleep(self._pause_s)
            is_last = self._stopped
            try:
                self._step()
            except Exception:
                logger.exception("Ondol: the background work failed, and will be tried again.")
            if is_last:
                return


def _in_child() -> None:
    no_fork.release()
    for each in list(_all):
        each._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_in_child)
