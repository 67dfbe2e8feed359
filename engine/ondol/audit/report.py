"""The answer of `audit`, as `--format json` prints it. An unknown cost is None."""

from typing import Literal

from pydantic import BaseModel, Field

from ondol.economics.policy import OFF
from ondol.jsontext import Json

Changes = Literal["rarely", "session", "request"]
ShakeKind = Literal["clock", "id", "key_order", "item_order", "tool_order", "tool_text"]

_LEAST_SAVED_SHARE = 0.005
_SOURCES = {"usage": "logged", "replay": "replayed", "both": "partly replayed"}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


class Price(BaseModel):
    """Of all a group's requests that have a known price."""

    cost_usd: float | None = Field(description="With the output where that is logged, pings and storage.")
    token_hit_rate: float


class MeasuredVariable(BaseModel):
    name: str
    changes: Changes
    evidence: str = Field(description="A phrase, such as `3 values in 240 requests`.")

    @property
    def how_often(self) -> str:
        return self.changes if self.changes == "rarely" else f"per {self.changes}"


class Shake(BaseModel):
    """What makes requests differ early, though they could begin alike."""

    kind: ShakeKind
    message: str = Field(description="A sentence. It names the place, and holds no logged value.")
    variable: str | None = None
    index: int | None = Field(None, description="Of the spec's message.")
    line: int | None = None


class Group(BaseModel):
    """The requests that one template made."""

    name: str
    requests: int
    not_reproduced: int = Field(description="Of those. They keep their cost in every price.")
    models: dict[str, int] = Field(description="The number of requests to each.")
    spec: Json = Field(description="The template as found, with each variable's measured `changes`.")
    variables: list[MeasuredVariable] = []
    shakes: list[Shake] = []
    fix: str | None = Field(None, description="What the fix does, if there is one that pays.")
    fixed_spec: Json | None = None
    refused: bool = Field(False, description="Whether `spec` has an error, which keeps it from labels.")
    input_tokens: int
    uncached_usd: float | None
    as_it_is: Price
    as_it_is_from: Literal["usage", "replay", "both"]
    with_breakpoints: Price = Field(description="The template as found, at the provider's default lifetime.")
    with_fix: Price = Field(description="With the fix, if there is one, and the planner's lifetimes.")
    saving_usd: float | None = Field(description="`as_it_is` less `with_fix`. A loss is negative.")
    ttls: dict[str, str] = Field({}, description="The planner's lifetimes on the spec's model, by tier.")
    keep_alives: int = Field(0, description="The most pings of the fixed text in one idle gap.")
    notes: list[str] = []
    cases: list[Json] = Field([], exclude=True, description="Logged values, only if they were asked for.")

    @property
    def reproduction(self) -> str:
        """`not_reproduced`, as a sentence."""
        if self.not_reproduced:
            return f"It does not reproduce {self.not_reproduced:,} of them, which keep their cost."
        return "It reproduces all their messages."

    @property
    def prices(self) -> dict[str, Price]:
        """The three, by their labels."""
        return {
            f"as it is ({_SOURCES[self.as_it_is_from]})": self.as_it_is,
            "with breakpoints": self.with_breakpoints,
            f"with the {'fix and the ' if self.fix else ''}planner": self.with_fix,
        }

    @property
    def lifetimes(self) -> str:
        """`ttls` and `keep_alives`, as a sentence."""
        if len(ttls := set(self.ttls.values())) == 1:
            told = "None, since no cache would pay" if ttls == {OFF} else ttls.pop()
        else:
            told = ", ".join(f"{ttl} for {tier}" for tier, ttl in self.ttls.items())
        pings = f", with up to {self.keep_alives:,} keep-alive{'s' * (self.keep_alives > 1)} in an idle gap"
        return f"{told}{pings if self.keep_alives else ''}."


class UnreadLines(BaseModel):
    reason: str = Field(description="A sentence. It never quotes the log.")
    count: int = 0
    first_lines: list[str] = Field([], description="Each as `file:line`.")


class Report(BaseModel):
    groups: list[Group] = Field(description="The largest saving first.")
    requests: int
    ungrouped: int = Field(description="Requests that belong to no group. No price counts them.")
    unread: list[UnreadLines]
    span_s: float | None = Field(description="From the first request to the last. None if nobody gave times.")
    assumed_calls_per_hour: float | None = Field(
        None, description="For requests with no time, if none was given."
    )
    as_it_is_usd: float | None
    with_breakpoints_usd: float | None
    with_fix_usd: float | None
    saving_usd: float | None
    saving_in_30_days_usd: float | None = Field(description="At the log's pace, if it spans an hour or more.")
    notes: list[str] = Field(description="What is estimated or assumed, and what was sampled.")

    @property
    def saved_share(self) -> float | None:
        """Of the cost as it is. A loss, or less than the replay can tell, is zero."""
        if self.saving_usd is None or not self.as_it_is_usd:
            return None
        share = self.saving_usd / self.as_it_is_usd
        return share if share >= _LEAST_SAVED_SHARE else 0

    @property
    def span(self) -> str:
        """`span_s` in words, such as `3 hours`."""
        seconds = self.span_s or 0
        unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
        count = round(seconds / size) or 1
        return f"{count:,} {unit}{'s' * (count > 1)}"
