"""What the engine needs to know of one model."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal, Self

from ondol.jsontext import Json

WarmCall = Literal["prewarm", "no_output", "short_call", "two_calls"]
Refused = Literal[
    "assistant_last",
    "forced_tool",
    "marked_tools",
    "sampling_with_effort",
    "tools_with_effort",
    "legacy_max_tokens",
]
AlsoRefused = Literal[
    "assistant_first",
    "sampling",
    "temperature_with_top_p",
    "penalties",
    "stop",
    "blank_stop",
    "reasoning_mode",
    "tools_with_default_effort",
    "thinking_limits",
    "manual_thinking",
    "adaptive_thinking",
    "disabled_thinking",
    "top_effort_without_thinking",
    "forced_tool_with_thinking",
    "response_schema",
    "schema_with_tools",
    "strict_tools",
    "large_schemas",
]

_SECONDS = {"s": 1, "m": 60, "h": 3600}
SHORTEST_EXPLICIT_CACHE_S = 60


@lru_cache(maxsize=64)
def ttl_seconds(ttl: str) -> int:
    return int(ttl[:-1]) * _SECONDS[ttl[-1]]


def nearest_ttl(wanted: str, offered: tuple[str, ...]) -> str:
    """The lifetime wanted, or the model's nearest, so that a retargeted version keeps caching."""
    if wanted in offered:
        return wanted
    return min(offered, key=lambda ttl: abs(ttl_seconds(ttl) - ttl_seconds(wanted)))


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
    max_cached_tokens: int | None = None
    warm: WarmCall = "short_call"
    renewed_by_read: tuple[str, ...] = ()
    """The TTLs that a hit is documented to restart. For any other that is unconfirmed."""
    renewed_by_warm: tuple[str, ...] = ()
    """The TTLs that a repeated warm call is known to restart at the read price."""
    idle_ttl: str | None = None
    """How long a cache that takes no TTL outlives its last use, at least, where that is documented."""
    cache_step_tokens: int = 128
    """A cache that takes no markers stores a prefix at about every so many tokens."""
    best_effort: bool = False
    """Whether the provider promises no hits."""
    explicit_cache: bool = False
    """Whether a prefix can be stored as a named resource, for any lifetime."""
    hosted: bool = True
    """Whether someone bills for calls, even where the price is unknown."""
    token_factor: float | None = None
    """Roughly how many of the model's tokens one o200k token makes."""
    refuses: tuple[Refused, ...] = ()
    """Never add to `Refused`: a client of version 0.1 cannot read a bundle with a value that it lacks."""
    also_refuses: tuple[str, ...] = ()
    """Values of `AlsoRefused`. Any text is read, so that this list can grow."""
    efforts: tuple[str, ...] | None = None
    """The efforts that a request can ask for. None where that is unknown."""
    default_effort: str | None = None
    """The effort of a request that names none, where a refusal depends on it."""
    max_output_tokens: int | None = None
    """The highest `max_tokens`, where a higher one is refused."""
    max_image_tokens: int | None = None
    """The most that one image is billed. Set only where its tokens follow a documented rule."""
    binds_thinking: bool = False
    """Whether a thinking block that is sent back is refused once anything before it has changed."""
    late_system: bool = False
    """Whether a system turn can stand in mid-conversation, in its place."""
    marks_tool_results: bool = True
    """Whether a breakpoint may follow a tool's result."""
    claude_markers: bool = False
    """Whether breakpoints are written as Claude's `cache_control`, which gateways pass on."""
    openai_markers: bool = False
    """Whether a compatible server is a gateway to OpenAI, which passes `prompt_cache_options` on."""
    routes_by_key: bool = False
    """Whether `prompt_cache_key` only picks the machine. From GPT-5.6 on, it splits the cache instead."""
    retires: date | None = None
    like: str | None = None
    """The stock model of its family, whose rules it takes for want of a row of its own."""
    unconfirmed: tuple[str, ...] = ()
    """The fields and refusals that are likely, but that the provider has not confirmed."""

    @property
    def name(self) -> str:
        return f"{self.dialect}:{self.id}"

    @property
    def is_claude(self) -> bool:
        return self.dialect == "anthropic" or self.claude_markers or "anthropic.claude" in self.id

    def offers(self, ttl: str) -> bool:
        return ttl in self.ttls or (self.explicit_cache and ttl_seconds(ttl) >= SHORTEST_EXPLICIT_CACHE_S)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """The reverse of `dataclasses.asdict`. Fields that a newer server added are left out."""
        fields: Json = {name: data[name] for name in cls.__match_args__ if name in data}
        lists: Json = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        return cls(**fields | lists)
