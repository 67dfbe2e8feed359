"""When the next keep-alive is due. Times are in seconds."""

from ondol.economics.policy import PING_AT

TOO_LATE_AT = 0.99
"""The share of a lifetime after which a ping could land on an expired entry, and pay for a write."""


def next_ping_at(ttl_s: float, keep_alives: int, used_at: float, touched_at: float) -> float | None:
    """None once the idle gap has had its pings.

    `used_at` is the last live call, and `touched_at` the last call of any kind that renewed the entry. The
    cap is kept as a time, so that a warm call made for another reason takes the place of a ping.
    """
    interval_s = ttl_s * PING_AT
    return touched_at + interval_s if max(0.0, touched_at - used_at) < keep_alives * interval_s else None


def last_chance_at(ttl_s: float, touched_at: float) -> float:
    return touched_at + ttl_s * TOO_LATE_AT
