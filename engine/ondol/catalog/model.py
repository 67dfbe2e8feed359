"""What the engine needs to know of one model."""

from dataclasses import dataclass

_SECONDS = {"s": 1, "m": 60, "h": 3600}


def ttl_seconds(ttl: str) -> int:
    return int(ttl[:-1]) * _SECONDS[ttl[-1]]


@dataclass(frozen=True, slots=True)
class Model:
    """Plain data, so that the server can send it to a client."""

    dialect: str
    id: str
    known: bool
    markers: bool
    """Whether requests take explicit breakpoints."""
    ttls: tuple[str, ...]
    """The lifetimes that a request can ask for, the provider's default first."""
    min_tokens: int | None
    """The shortest prefix that is cached."""

    @property
    def name(self) -> str:
        return f"{self.dialect}:{self.id}"
