"""What calls with several prefixes each would read and write. `replay` follows one prefix, and is quicker."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest

from ondol.catalog.model import Model, ttl_seconds
from ondol.dialects.usage import Usage
from ondol.economics.policy import ASSUMED_IDLE_TTL, AUTOMATIC

MOST_ENTRIES = 100_000

Prefix = tuple[int, int, str | None]
"""A key for all its text, its tokens, and the TTL to write it for. With no TTL it is only looked up."""


@dataclass(slots=True)
class _Stored:
    until: float
    tokens: int
    renewal_s: float


class PrefixCache:
    """One model's cache. Calls come in the order of their times.

    `kept_s` is the idle time for which pings keep each call's first prefix alive.
    """

    def __init__(self, model: Model, kept_s: float = 0) -> None:
        self._model, self._kept_s = model, kept_s
        self._min_tokens = model.min_tokens or 1
        self._stored: dict[int, _Stored] = {}
        self._lifetimes: dict[str, tuple[float, float]] = {}

    def send(self, at: float, tokens: int, prefixes: Iterable[Prefix]) -> Usage:
        """`prefixes` has the shortest first. The longest that is stored is read, and the rest written."""
        stored, kept_s, most = self._stored, self._kept_s, self._model.max_cached_tokens or tokens
        read, missed = 0, []
        for key, length, ttl in prefixes:
            entry = stored.get(key)
            if entry and at < entry.until:
                read = entry.tokens
                entry.until = max(entry.until, at + entry.renewal_s)
            elif ttl and length >= self._min_tokens:
                lasts_s, renewal_s = self._lifetimes.get(ttl) or self._lifetime(ttl)
                stored[key] = _Stored(at + max(lasts_s, kept_s), length, max(renewal_s, kept_s))
                missed.append((length, ttl))
            kept_s = 0
        most = min(most, tokens)
        end = read = min(read, most)
        written: dict[str, int] = {}
        for length, ttl in missed:
            if ttl != AUTOMATIC and end < (length := min(length, most)):
                written[ttl] = written.get(ttl, 0) + length - end
                end = length
        if len(stored) > MOST_ENTRIES:
            self._stored = dict(nlargest(MOST_ENTRIES // 2, stored.items(), key=lambda item: item[1].until))
        return Usage(tokens, read, end - read, written)

    def _lifetime(self, ttl: str) -> tuple[float, float]:
        """After a write, and after a read. A read that does not restart a TTL is good for the default one."""
        model = self._model
        lasts_s = ttl_seconds((model.idle_ttl or ASSUMED_IDLE_TTL) if ttl == AUTOMATIC else ttl)
        restarts = ttl == AUTOMATIC or ttl in model.renewed_by_read
        self._lifetimes[ttl] = lasts_s, lasts_s if restarts else ttl_seconds(model.ttls[0])
        return self._lifetimes[ttl]
