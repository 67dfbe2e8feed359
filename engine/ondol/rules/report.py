"""The answer of `lint`, as it is stored and sent."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from ondol.errors import Position
from ondol.jsontext import Json

FixKind = Literal["declare", "constant", "move", "reference", "partial"]
SpanKind = Literal["fixed", "slow", "variable", "stranded"]


@dataclass(frozen=True, slots=True)
class RuleSettings:
    stranded_tokens: int = 128
    """How much fixed text may follow the first per-request variable."""
    cacheable_tokens: int = 512
    """No hosted model caches less fixed text than this, so below it stranded text is no error."""

    @property
    def long_run(self) -> int:
        return self.stranded_tokens // 2


class Fix(BaseModel):
    kind: FixKind
    title: str
    safe: bool = Field(description="Whether it keeps the rendered text and needs no guess.")
    spec: Json = Field(description="The whole spec with the fix applied. It compiles.")
    cacheable_before: int
    cacheable_after: int = Field(description="It counts no gain that rests on `asks`.")
    asks: list[str] = Field([], description="Variables of which only the author knows how often they change.")
    partials: dict[str, str] = Field({}, description="The new text of each partial to save before the spec.")
    touches: list[str] = Field([], description="The templates that include one of those partials.")
    copies: list[str] = Field([], description="The partials whose text it copies into the spec.")

    @property
    def is_question(self) -> bool:
        """Whether it asks how often variables change. Its `spec` holds one answer, `rarely`."""
        return self.kind == "declare" and bool(self.asks)


class Finding(BaseModel):
    code: str
    severity: Literal["error", "warning"] = "warning"
    message: str
    tokens: int | None = Field(None, description="The tokens at stake on each call.")
    position: Position | None = None
    attr: str | None = Field(None, description="The field of the spec, where the finding is not about text.")
    variable: str | None = None
    fix: Fix | None = None
    other_fixes: list[Fix] = []


class LayoutSpan(BaseModel):
    kind: SpanKind
    position: Position
    tokens: int | None
    variable: str | None = None


class LayoutBreakpoint(BaseModel):
    tier: str
    position: Position = Field(description="The last text of the prefix. The breakpoint stands at its end.")
    tokens: int = Field(description="All that comes before it.")
    ttl: str | None = Field(description="Null where the request carries no marker.")


class Layout(BaseModel):
    """Token counts are estimates. Variables count by their examples."""

    prefix_tokens: int = Field(description="Before the first breakpoint, tools and response schema included.")
    cacheable_tokens: int = Field(description="The fixed text before the last breakpoint.")
    fixed_tokens: int
    slow_tokens: int
    variable_tokens: int
    stranded_tokens: int
    unsized: list[str] = Field(description="Variables with no example, which the counts leave out.")
    min_tokens: int | None
    spans: list[LayoutSpan]
    breakpoints: list[LayoutBreakpoint]


class Report(BaseModel):
    findings: list[Finding]
    layout: Layout
