"""What a test run will cost, worked out before it starts by rendering every case."""

from collections.abc import Iterable, Sequence
from math import ceil

from django.db.models import Avg
from django.utils import timezone
from pydantic import BaseModel, Field

from ondol.errors import RenderError
from ondol.evaluation.cases import Case, Check
from ondol.evaluation.checks import needs_reference
from ondol.evaluation.judge import judge_variables
from ondol.evaluation.outputs import Output
from ondol.jsontext import Json
from ondol.rendering import Renderer
from templates_app.calling import RenderedRequest
from templates_app.errors import Conflict, Invalid
from templates_app.evaluation.models import CaseAnswer, Side
from templates_app.evaluation.senders import SideSender, most_usd
from templates_app.evaluation.sides import ModelChoice, judge_side
from templates_app.evaluation.worker import CASES_AT_ONCE
from templates_app.library.models import Template
from templates_app.usage.models import Event, Purpose, Series
from templates_app.warming.sending import calls, sizes

# Until the template has had a call.
USUAL_OUTPUT_TOKENS = 300
JUDGE_OUTPUT_TOKENS = 100
LIVE_CALLS_READ = 100
CAP_MARGIN = 2
# A gateway may bill for a model of which the catalog knows nothing.
LEAST_CAP_WITHOUT_PRICE_USD = 5.0


class CostEstimate(BaseModel):
    old: str
    new: str
    same: bool = Field(description="Whether the two sides have the same text, model and connection.")
    cases: int = 0
    calls: int = 0
    cost_usd: float | None = Field(None, description="Null if a model has no known price.")
    cap_usd: float = Field(0, description="What the run gets if it is given none.")
    notes: list[str] = []


class Estimator:
    def __init__(self, old: Side, new: Side, judge: ModelChoice) -> None:
        self.sides = [old, new]
        """With the judge's, once a case has needed it."""
        self._judge_choice = judge
        self._senders = {side.role: SideSender(side) for side in self.sides}
        same = (old.digest, old.model, old.connection) == (new.digest, new.model, new.connection)
        self._estimate = CostEstimate(old=old.name, new=new.name, same=same)
        self._has_schema = any(each.renderer.compiled.spec.response_schema for each in self._senders.values())
        self._counted_usd = self._dearest_usd = 0.0
        self._longest: dict[Renderer, int] = {}
        self._unpriced: dict[str, bool] = {}
        self._unrendered: dict[str, list[str]] = {}
        self._output_tokens = _usual_output_tokens(old.version.template)

    def estimate(self, cases: Iterable[Case], checks: Sequence[Check]) -> CostEstimate:
        estimate = self._estimate
        for case in cases:
            estimate.cases += 1
            self._add_case(case, case.checks or checks)
        for name, reasons in self._unrendered.items():
            estimate.notes.append(f"Cases that {name} cannot render: {len(reasons):,}. {reasons[0]}")
        if not estimate.calls:
            detail = " ".join(estimate.notes) or "There is no test case. Add some first."
            raise Conflict("no_cases", detail, attr="cases")
        for sender in self._senders.values():
            for body in sender.warm_bodies:
                assert sender.warm_request
                self._add_calls(1, sender.warm_request, body, 0, 1)
        estimate.cost_usd = None if self._unpriced else self._counted_usd
        cap = CAP_MARGIN * self._counted_usd + CASES_AT_ONCE * self._dearest_usd
        estimate.cap_usd = max(ceil(cap * 100) / 100, LEAST_CAP_WITHOUT_PRICE_USD if self._unpriced else 0.01)
        estimate.notes += [_no_price(model, is_hosted) for model, is_hosted in self._unpriced.items()]
        return estimate

    def _add_case(self, case: Case, checks: Sequence[Check]) -> None:
        if not self._has_schema and any(check.type == "schema" for check in checks):
            raise Invalid(
                "no_schema", "Neither version has a response schema to check against.", attr="checks"
            )
        rendered = []
        for sender in (self._senders[Side.Role.OLD], self._senders[Side.Role.NEW]):
            try:
                rendered.append((sender, sender.prepare(case.variables).request))
            except RenderError as error:
                reasons = self._unrendered.setdefault(sender.side.name, [])
                reasons.append("" if reasons else f"The first is `{case.key}`: {error.detail}")
                return
        for sender, request in rendered:
            cached = sender.side.prefix_tokens if sender.warm_request else 0
            times = 2 if sender.side.role == Side.Role.OLD and needs_reference(case, checks) else 1
            self._add_calls(times, request, request.rendered.request, cached, self._output_tokens)
        for check in (each for each in checks if each.type == "judge"):
            answer = Output("x" * sizes.BYTES_PER_TOKEN * self._output_tokens)
            material = judge_variables(check.rubric, case.variables, answer.text, answer)
            request = self._judge().prepare(material).request
            self._add_calls(2, request, request.rendered.request, 0, JUDGE_OUTPUT_TOKENS)

    def _judge(self) -> SideSender:
        if Side.Role.JUDGE not in self._senders:
            self.sides.append(judge_side(self.sides[0], self._judge_choice))
            self._senders[Side.Role.JUDGE] = SideSender(self.sides[-1])
        return self._senders[Side.Role.JUDGE]

    def _add_calls(self, times: int, request: RenderedRequest, body: Json, cached: int, output: int) -> None:
        """`cached` and `output` are the tokens of each."""
        tokens = sizes.estimated_tokens(body, request.model)
        rates = calls.rates_of(request, timezone.now(), tokens)
        if rates is None:
            self._unpriced[request.model.name] = request.model.hosted
            rates = calls.highest_rates(request, tokens)
        cached, output = min(cached, tokens), min(output, request.renderer.dialect.output_cap(body) or output)
        self._counted_usd += times * (
            (tokens - cached) * rates.input + cached * rates.read + output * rates.output
        )
        self._estimate.calls += times
        if tokens > self._longest.get(request.renderer, 0):
            self._longest[request.renderer] = tokens
            self._dearest_usd = max(self._dearest_usd, most_usd(request, body))


def _usual_output_tokens(template: Template) -> int:
    """The mean of its last test run, or else of its latest live calls."""
    tested = CaseAnswer.objects.filter(result__run__in=template.test_runs.order_by("-pk")[:1])
    series = Series.objects.filter(template=template).exclude(last_ms=None).order_by("-last_ms").first()
    live = Event.objects.filter(series=series, purpose=Purpose.LIVE).order_by("-at_ms")[:LIVE_CALLS_READ]
    means = (rows.aggregate(mean=Avg("output_tokens"))["mean"] for rows in (tested, live))
    return round(next(filter(None, means), USUAL_OUTPUT_TOKENS))


def _no_price(model: str, is_hosted: bool) -> str:
    counted = (
        "at the dearest prices in the catalog" if is_hosted else "only if its server says what they cost"
    )
    return f"`{model}` has no known price, so the cap counts its calls {counted}. An admin can enter a price."
