"""One request on its way through a provider, and the state that outlives it."""

import itertools
import random
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .cache import Cache, Recent
from .diagnostics import Snapshot
from .storage import Storage
from .wire import Json, Refusal, Response


@dataclass(slots=True)
class Call:
    """A line of the log. `input_tokens` includes those read and written."""

    at: float
    dialect: str
    method: str
    path: str
    body: Any
    status: int = 200
    error: str | None = None
    id: str | None = None
    model: str | None = None
    warm: bool = False  # an official warm call, or the creation of a Gemini cache
    input_tokens: int = 0
    read_tokens: int = 0
    write_tokens: int = 0
    writes_by_ttl: dict[str, int] = field(default_factory=dict)
    output_tokens: int = 0

    @property
    def uncached_tokens(self) -> int:
        return self.input_tokens - self.read_tokens - self.write_tokens

    def bill(self, total: int, read: int, writes_by_ttl: dict[str, int] | None = None) -> None:
        self.input_tokens, self.read_tokens = total, read
        self.writes_by_ttl = {ttl: tokens for ttl, tokens in (writes_by_ttl or {}).items() if tokens}
        self.write_tokens = sum(self.writes_by_ttl.values())


@dataclass
class Settings:
    first_token_s: float = 0  # on the clock: the response returns at once, and its entries are readable later
    delay_s: float = 0  # in real time: the response waits
    implicit_hit_rate: float = 0.75  # the share of Gemini's possible implicit hits that happen
    report_cached_tokens: bool = True  # self-hosted servers report them only when told to
    tool_steps: int = 0  # how many times the model calls a request's tools before it answers
    parallel_calls: int = 1  # in each of those steps
    thinking: bool = False  # whether a model that would think sends its thinking
    answers: dict[str, str] = field(default_factory=dict)  # a cue in the request -> what the model says
    stray_rate: float = 0  # the share of those answers that are another cue's
    accounts: dict[str, str] = field(default_factory=dict)  # API key -> account; other keys share one
    deployments: dict[str, str] = field(default_factory=dict)  # a model or deployment -> what it behaves like
    revoked_keys: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (0 <= self.first_token_s <= 3600 and 0 <= self.delay_s <= 3600):
            raise ValueError("A time to first token is from 0 to 3600 seconds.")
        if not (0 <= self.implicit_hit_rate <= 1 and 0 <= self.stray_rate <= 1):
            raise ValueError("implicit_hit_rate and stray_rate are from 0 to 1.")
        if self.tool_steps < 0 or not 1 <= self.parallel_calls <= 1000:
            raise ValueError("tool_steps is 0 or more, and parallel_calls is from 1 to 1000.")


class State:
    def __init__(self, seed: int) -> None:
        self.cache = Cache()
        self.storage = Storage()
        self.snapshots: Recent[tuple[str, str], Snapshot] = Recent(10_000)
        self.random = random.Random(seed)
        # Usage is deduplicated by response id, so ids must not repeat after a restart.
        self._run = secrets.token_hex(6)
        self._serial = itertools.count(1)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}sim{self._run}{next(self._serial):08d}"


@dataclass(slots=True)
class Exchange:
    call: Call
    route: dict[str, str]  # the named parts of the path
    query: dict[str, str]
    headers: dict[str, str]
    account: str
    settings: Settings
    state: State
    writes: list[tuple[int, float]] = field(default_factory=list)  # key and TTL, stored as the answer starts

    @property
    def now(self) -> float:
        return self.call.at

    @property
    def body(self) -> Json:
        if not isinstance(self.call.body, dict):
            raise Refusal("The request body is not a valid JSON object.")
        return self.call.body

    def use_model(self, model: str) -> str:
        """Log the model, and name the one that it behaves like."""
        self.call.model = model
        return self.settings.deployments.get(model, model)

    def identify(self, prefix: str) -> str:
        self.call.id = self.state.new_id(prefix)
        return self.call.id


Handler = Callable[[Exchange], Response]
ErrorShape = Callable[[Refusal, Exchange], Response]
