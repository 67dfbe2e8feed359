"""Keeps the server's processes small."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_ARENA_MAX = -8


@contextmanager
def loading() -> Iterator[None]:
    """For imports, whose objects live for good.

    Looking for garbage among them slows the start. Later it would write to, and so copy, the memory that a
    forked process shares with its parent.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def use_one_heap() -> None:
    """glibc gives threads heaps of their own, and each grows to fit the largest call that it ever held."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
