"""The stored prefixes."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic, TypeVar

TTL_S = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
MAX_ENTRIES = 200_000

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """A mapping that forgets what was put longest ago."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._items: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K) -> V | None:
        return self._items.get(key)

    def put(self, key: K, value: V) -> None:
        self._items[key] = value
        self._items.move_to_end(key)
        if len(self._items) > self._size:
            self._items.popitem(last=False)


@dataclass(slots=True)
class Entry:
    written_at: float
    ready_at: float
    expires_at: float
    ttl_s: float


class Cache:
    def __init__(self) -> None:
        self._entries: Recent[int, Entry] = Recent(MAX_ENTRIES)

    def find(self, key: int, now: float) -> Entry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.ready_at <= now < entry.expires_at else None

    def renew(self, key: int, entry: Entry, until: float) -> None:
        entry.expires_at = max(entry.expires_at, until)
        self._entries.put(key, entry)

    def write(self, key: int, entry: Entry) -> None:
        earlier = self._entries.get(key)
        if earlier and earlier.expires_at > entry.written_at:  # parallel cold calls: the first to answer wins
            entry.ready_at = min(entry.ready_at, earlier.ready_at)
            entry.expires_at = max(entry.expires_at, earlier.expires_at)
        self._entries.put(key, entry)
