"""What calls with several prefixes each would read and write. `replay` follows one prefix, and is quicker."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from ondol.catalog.model import Model, ttl_seconds
from ondol.dialects.usage import Usage
from ondol.economics.policy import ASSUMED_IDLE_TTL, AUTOMATIC

MOST_ENTRIES = 100_000
OPENAI_OLDEST_S = 86_400
"""OpenAI keeps no entry for longer, however often it is read."""

Prefix = tuple[int, int, str | None]
"""A key for all its text, its tokens, and the TTL to write it for. With no TTL it is only looked up."""


@dataclass(slots=True)
class _Stored:
    until: float
    tokens: int
    renewal_s: float
    at_most_until: float


def follows_openai(model: Model) -> bool:
    return model.dialect.startswith("openai") or model.openai_markers


class PrefixCache:
    """One model's cache. Calls come in the order of their times.

    `kept_s` is the idle time for which pings keep each call's first prefix alive.
    """

    def __init__(self, model: Model, kept_s: float = 0) -> None:
        self._model, self._kept_s = model, kept_s
        self._min_tokens = model.min_tokens or 1
        self._stored: dict[int, _Stored] = {}
        self._seconds = {ttl: ttl_seconds(ttl) for ttl in model.ttls}
        self._seconds[AUTOMATIC] = ttl_seconds(model.idle_ttl or ASSUMED_IDLE_TTL)
        self._oldest_s = OPENAI_OLDEST_S if follows_openai(model) else inf
        self._renewed = {AUTOMATIC, *model.renewed_by_read}

    def send(self, at: float, tokens: int, prefixes: Iterable[Prefix]) -> Usage:
        """`prefixes` has the shortest first. The longest that is stored is read, and the rest written."""
        stored, kept_s, most = self._stored, self._kept_s, self._model.max_cached_tokens or tokens
        read, missed = 0, []
        for key, length, ttl in prefixes:
            entry = stored.get(key)
            if entry and entry.until > at < entry.at_most_until:
                read = entry.tokens
                entry.until = max(entry.until, at + entry.renewal_s)
            elif ttl and length >= self._min_tokens:
                missed.append((key, length, ttl, kept_s))
            kept_s = 0
        most = min(most, tokens)
        end = read = min(read, most)
        written: dict[str, int] = {}
        for key, length, ttl, kept_s in missed:
            lasts_s = max(self._seconds[ttl], kept_s)
            renews = ttl in self._renewed
            if length > read or renews:  # A TTL that no read restarts is had only by paying for it.
                stored[key] = _Stored(at + lasts_s, length, lasts_s if renews else 0, at + self._oldest_s)
            if ttl != AUTOMATIC and end < (length := min(length, most)):
                written[ttl] = written.get(ttl, 0) + length - end
                end = length
        if len(stored) > MOST_ENTRIES:
            self._stored = dict(sorted(stored.items(), key=lambda item: item[1].until)[MOST_ENTRIES // 2 :])
        return Usage(tokens, read, end - read, written)
