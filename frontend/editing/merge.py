"""Brings a teammate's changes into a draft that started from the same version."""

from typing import Any

import orjson

from frontend.diffs import align

_MISSING = object()


class Merge:
    """Where both changed the same line or value, `result` has mine, and `clashes` counts the place."""

    def __init__(self, base: Any, mine: Any, theirs: Any) -> None:
        self.clashes = 0
        self.result = self._value(base, mine, theirs)

    def _value(self, base: Any, mine: Any, theirs: Any) -> Any:
        if _key(mine) == _key(base):
            return theirs
        if _key(theirs) in (_key(base), _key(mine)):
            return mine
        match {} if base is _MISSING else base, mine, theirs:
            case dict() as old, dict(), dict():
                sides = (old, mine, theirs)
                merged = {key: self._value(*(s.get(key, _MISSING) for s in sides)) for key in mine | theirs}
                return {key: value for key, value in merged.items() if value is not _MISSING}
            case list(), list(), list():
                return self._list(base, mine, theirs)
            case str(), str(), str() if "\n" in base + mine + theirs:
                return "\n".join(self._list(base.split("\n"), mine.split("\n"), theirs.split("\n")))
        self.clashes += 1
        return mine

    def _list(self, base: list[Any], mine: list[Any], theirs: list[Any]) -> list[Any]:
        in_mine, in_theirs = _places(base, mine), _places(base, theirs)
        anchors = [(at, in_mine[at], in_theirs[at]) for at in in_mine if at in in_theirs]
        merged: list[Any] = []
        b = m = t = 0
        for b_end, m_end, t_end in [*anchors, (len(base), len(mine), len(theirs))]:
            old, own, other = base[b:b_end], mine[m:m_end], theirs[t:t_end]
            if len(old) == len(own) == len(other):
                merged += map(self._value, old, own, other)
            else:  # As tuples, which are taken whole.
                merged += self._value(tuple(old), tuple(own), tuple(other))
            merged += base[b_end : b_end + 1]
            b, m, t = b_end + 1, m_end + 1, t_end + 1
        return merged


def _places(base: list[Any], changed: list[Any]) -> dict[int, int]:
    """The new index of each item of `base` that is still there."""
    return {
        at: at - edit.old.start + edit.new.start
        for edit in align(list(map(_key, base)), list(map(_key, changed)))
        if edit.is_same
        for at in range(edit.old.start, edit.old.stop)
    }


def _key(value: object) -> bytes:
    """Equal only if the order of keys is, too."""
    return b"" if value is _MISSING else orjson.dumps(value)
