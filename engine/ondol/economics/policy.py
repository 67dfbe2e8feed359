"""What can be decided about one cached prefix, and what each event in its life costs."""

from dataclasses import dataclass
from typing import NamedTuple

OFF = "off"
AUTOMATIC = "automatic"
"""Stands for the TTL of a cache that a request cannot control."""
PING_AT = 0.9
"""The share of a lifetime after which a ping goes out. The rest is for the queue and the network."""
MOST_KEEP_ALIVES = 100


class Policy(NamedTuple):
    ttl: str
    keep_alives: int = 0
    """The most pings in one idle gap."""

    def __str__(self) -> str:
        if self.ttl == OFF:
            return "no cache"
        if self.ttl == AUTOMATIC:
            return "the provider's automatic cache"
        pings = f"up to {self.keep_alives} keep-alive{'s' * (self.keep_alives > 1)} per idle gap"
        return f"a {self.ttl} cache with {pings if self.keep_alives else 'no keep-alive'}"


@dataclass(frozen=True, slots=True)
class Lifetime:
    """One TTL that a model offers, priced for one prefix."""

    ttl: str
    seconds: float
    miss_usd: float
    """What the prefix costs in a call that finds no entry and leaves one."""
    ping_usd: float | None = None
    """None where pings cannot be sent, or are not known to renew the entry."""
    renews: bool = True
    """Whether a read starts the lifetime again."""
    storage_usd_per_s: float = 0.0

    @property
    def ping_interval_s(self) -> float:
        return self.seconds * PING_AT

    def reach_s(self, keep_alives: int) -> float:
        """The idle time that an entry survives with this many pings."""
        return keep_alives * self.ping_interval_s + self.seconds


@dataclass(frozen=True, slots=True)
class Tariff:
    """The prices of one prefix on one model."""

    uncached_usd: float
    read_usd: float
    lifetimes: tuple[Lifetime, ...]
    """The provider's default first."""
    optional: bool = True
    """Whether a request can go without the cache."""

    @property
    def default(self) -> Policy:
        return Policy(self.lifetimes[0].ttl if self.lifetimes else OFF)

    def lifetime(self, ttl: str) -> Lifetime:
        return next(lifetime for lifetime in self.lifetimes if lifetime.ttl == ttl)

    def policies(self) -> list[Policy]:
        """Every policy that can be the cheapest, the default first."""
        policies = [
            Policy(lifetime.ttl, keep_alives)
            for lifetime in self.lifetimes
            for keep_alives in range(self._most_pings_that_pay(lifetime) + 1)
        ]
        if self.optional or not policies:
            policies.append(Policy(OFF))
        return policies

    def _most_pings_that_pay(self, lifetime: Lifetime) -> int:
        """Past this many, the pings of one gap cost more than the miss that they prevent."""
        if not lifetime.ping_usd or not lifetime.renews:
            return 0
        return max(0, min(MOST_KEEP_ALIVES, int((lifetime.miss_usd - self.read_usd) / lifetime.ping_usd)))
