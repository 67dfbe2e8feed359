"""Names what broke a prefix, by comparing a request with those that this process marked before.

Only digests are kept. A prefix that is new although its parts are not shows which part is to blame: the same
tools in another order, or the same tools and settings with other text in front of the render's. Likewise a
conversation whose previous turn ended in the same two messages as a known request, but began otherwise, has
had its history rewritten. A request that follows one from another process is blamed for nothing.
"""

import time
from collections.abc import Hashable, Mapping
from typing import Any

import orjson

from ondol.conversation import Part
from ondol.jsontext import Json
from ondol.rendering.pending import PendingRequest

GENERATION_SIZE = 20_000


class Recent:
    """A bounded mapping that threads share with no lock. A lost entry only leaves a cause unnamed."""

    def __init__(self) -> None:
        self._new: dict[int, Any] = {}
        self._old: dict[int, Any] = {}

    def get(self, *key: Hashable) -> Any:
        return self._new.get(digest := hash(key)) or self._old.get(digest)

    def put(self, value: object, *key: Hashable) -> None:
        if len(self._new) >= GENERATION_SIZE:
            self._old, self._new = self._new, {}
        self._new[hash(key)] = value


recent = Recent()


def is_new_prefix(scope: str, fixed: str) -> bool:
    """`fixed` is its fingerprint. From now on it is known."""
    is_known = recent.get(scope, fixed)
    recent.put(True, scope, fixed)
    return not is_known


def in_prefix(scope: str, settings: str, tools: list[Json], front: bytes) -> Part | None:
    """For a new prefix. `settings` is a fingerprint, and `front` is what stands before the render's text."""
    listed = tuple(map(orjson.dumps, tools))
    unordered = frozenset(orjson.dumps(tool, option=orjson.OPT_SORT_KEYS) for tool in tools)
    earlier_order, earlier_front = recent.get(scope, unordered), recent.get(scope, "front", settings)
    recent.put((hash(listed),), scope, unordered)
    recent.put((hash(front),), scope, "front", settings)
    if earlier_front:  # These very tools and settings were sent before.
        return Part.TEXT_IN_FRONT if earlier_front != (hash(front),) else None
    return Part.TOOL_ORDER if earlier_order not in (None, (hash(listed),)) else None


def previous_end(pending: PendingRequest) -> int | None:
    """How many cells the conversation's previous request had: all before the model's last reply."""
    at = pending.last_reply(len(pending.cells))
    if at is None or at < pending.history_start:  # An example in the template is no reply.
        return None
    while at > pending.history_start and pending.role(pending.cells[at - 1]) == "assistant":
        at -= 1
    return at


def in_history(
    scope: str, pending: PendingRequest, before: int | None, fingerprints: Mapping[int, str]
) -> tuple[Part | None, int | None]:
    """What changed since the conversation's previous request, which had `before` cells, or else the pause."""
    now, count = time.time(), len(pending.cells)
    changed, pause_s = None, None
    if before is not None:
        if sent_at := recent.get(fingerprints[before]):
            pause_s = max(0, round(now - sent_at))
        elif (ending := _ending(pending, before)) and (settings := recent.get(scope, ending)):
            changed = Part.HISTORY if settings == fingerprints[0] else Part.TOOLS
    recent.put(now, fingerprints[count])
    if ending := _ending(pending, count):
        recent.put(fingerprints[0], scope, ending)
    return changed, pause_s


def _ending(pending: PendingRequest, stop: int) -> bytes | None:
    return orjson.dumps(pending.cells[stop - 2 : stop]) if stop - 2 > pending.history_start else None
