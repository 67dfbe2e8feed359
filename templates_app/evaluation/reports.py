"""What a test run found. Its summary holds only counts and costs, so it outlives the cases."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Avg, Count
from pydantic import BaseModel, ConfigDict, Field

from ondol.evaluation.conclusion import Conclusion, Pairs, conclude
from templates_app.evaluation.models import CaseAnswer, CaseResult, Side, TestRun

Outcome = CaseResult.Outcome
COMPARED = (Outcome.BOTH, Outcome.LOST, Outcome.GAINED, Outcome.NEITHER)


@dataclass(frozen=True, slots=True)
class SideFigures:
    """The means of one call. What a provider did not report, or has no price for, is null."""

    name: str
    version: int | None
    label: str | None
    model: str
    input_tokens: float | None
    output_tokens: float | None
    token_hit_rate: float | None
    input_cost_usd: float | None
    cost_usd: float | None
    latency_ms: float | None


class RunSummary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    verdict: Conclusion
    cases: int
    waiting: int
    errors: int = Field(description="Cases with no result. They count for neither side.")
    agreeing: Pairs = Field(description="The cases whose reference is the old version's answer.")
    passing: Pairs = Field(description="The cases with something expected.")
    old: SideFigures
    new: SideFigures
    judge: str | None = Field(description="The model that judged, if any did.")

    @property
    def finished(self) -> int:
        return self.cases - self.waiting

    @property
    def sides(self) -> tuple[SideFigures, SideFigures]:
        return self.old, self.new


def summary_of(run: TestRun) -> RunSummary:
    return RunSummary.model_validate_json(run.summary_text) if run.summary_text else _summarize(run)


def store_summary(run_id: int) -> None:
    ended = TestRun.objects.filter(pk=run_id).exclude(state=TestRun.State.RUNNING)
    if run := ended.first():
        ended.update(summary_text=_summarize(run).model_dump_json())


def _summarize(run: TestRun) -> RunSummary:
    rows = run.results.values_list("by_agreement", "outcome").annotate(Count("pk"))
    counts = Counter({(by_agreement, outcome): count for by_agreement, outcome, count in rows})
    agreeing, passing = (Pairs(*(counts[kind, each] for each in COMPARED)) for kind in (True, False))
    errors, waiting = (counts[True, each] + counts[False, each] for each in (Outcome.ERROR, Outcome.WAITING))
    light = ("role", "run", "name", "label", "model", "is_draft", "version__number")
    sides = {side.role: side for side in run.sides.select_related("version").only(*light)}
    old, new = _figures(sides[Side.Role.OLD]), _figures(sides[Side.Role.NEW])
    change = None
    if old.input_cost_usd and new.input_cost_usd is not None:
        change = new.input_cost_usd / old.input_cost_usd - 1
    return RunSummary(
        verdict=conclude(agreeing, passing, errors, old.name, new.name, change),
        cases=counts.total(),
        waiting=waiting,
        errors=errors,
        agreeing=agreeing,
        passing=passing,
        old=old,
        new=new,
        judge=sides[Side.Role.JUDGE].model if Side.Role.JUDGE in sides else None,
    )


def _figures(side: Side) -> SideFigures:
    """Over the cases that were compared, so that both sides have the same ones."""
    answers = CaseAnswer.objects.filter(result__run=side.run_id, result__outcome__in=COMPARED, role=side.role)
    fields = ("input_tokens", "output_tokens", "read_tokens", "input_usd", "cost_usd", "latency_ms")
    means = answers.aggregate(**{f"mean_{name}": Avg(name) for name in fields})
    tokens, output_tokens, read_tokens, *rest = (means[f"mean_{name}"] for name in fields)
    hit_rate = read_tokens / tokens if tokens and read_tokens is not None else None
    number = None if side.is_draft else side.version.number
    return SideFigures(
        side.name, number, side.label or None, side.model, tokens, output_tokens, hit_rate, *rest
    )
