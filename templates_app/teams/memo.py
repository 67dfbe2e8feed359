"""What a process has loaded of one team under one revision.

A change ends all of it, unless the change names a topic, such as a template. Then what is known to be about
other topics stays, so that one promotion does not have thousands of templates loaded again.
"""

import threading
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

ENTRIES_PER_TEAM = 20_000
EVERYTHING = "*"

T = TypeVar("T")


@dataclass(slots=True)
class Memo:
    revision: int | None = None
    values: dict[Hashable, Any] = field(default_factory=dict)
    topics: dict[Hashable, Collection[str]] = field(default_factory=dict)
    standing: dict[Hashable, Callable[[], Any]] = field(default_factory=dict)
    loading: dict[Hashable, threading.Lock] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def load_once(self, key: Hashable, load: Callable[[], T], topics_of: Callable[[T], Collection[str]]) -> T:
        with self.loading.setdefault(key, threading.Lock()):
            try:
                value: T | None = self.values.get(key)
                if value is None:
                    value = load()
                    if value is not None:
                        self._keep(key, value, topics_of(value))
                return value
            finally:
                self.loading.pop(key, None)

    def successor(self, revision: int | None, recent_topics: str) -> "Memo":
        changed = _last_topics((revision or 0) - (self.revision or 0), recent_topics)
        with self.lock:
            candidates = {} if EVERYTHING in changed else self.topics
            topics = {key: own for key, own in candidates.items() if changed.isdisjoint(own)}
            values = {key: self.values[key] for key in topics}
        standing = self.standing.copy()
        return Memo(revision, values | {key: load() for key, load in standing.items()}, topics, standing)

    def _keep(self, key: Hashable, value: object, topics: Collection[str]) -> None:
        with self.lock:
            if len(self.values) >= ENTRIES_PER_TEAM:
                oldest = next(iter(self.values))
                del self.values[oldest]
                self.topics.pop(oldest, None)
            self.values[key] = value
            if topics:
                self.topics[key] = topics


def _last_topics(changes: int, recent_topics: str) -> set[str]:
    topics = recent_topics.split(" ")[1:]  # The first may be cut short.
    return set(topics[-changes:]) if 0 < changes <= len(topics) else {EVERYTHING}
