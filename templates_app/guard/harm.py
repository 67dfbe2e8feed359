"""Why a canary is worse, and what ending it saves. The statistics give the cause, as they do for alerts."""

from dataclasses import dataclass

from templates_app.alerts.models import CostCause
from templates_app.alerts.samples import COLD
from templates_app.guard.cold_starts import Reuse
from templates_app.guard.contrast import COST_TOLERANCE, Contrast, Standing
from templates_app.guard.sides import Sides
from templates_app.library.models import Canary
from templates_app.usage.reports.causes import UNAVOIDABLE, Cause
from templates_app.usage.reports.figures import figures_of, percent, usd
from templates_app.usage.reports.misses import misses_of
from templates_app.usage.times import DAY

TRAFFIC_DAYS = 7
# Misses that cost less of the hit rate than this do not explain a higher cost.
SIGNIFICANT_LOSS = 0.02

_MOVE_TO_END = "Declare what changes with each call as `request`, and move it to the end."
_ALLOW = "If that is as meant, start it again with `extra_cost_percent`."


@dataclass(frozen=True, slots=True)
class Harm:
    cause: str
    detail: str
    next_step: str
    saved_usd: float | None
    """In one day, against giving it all of the label's calls. None if unknown, or if it is not dearer."""


def harm_of(sides: Sides, found: Contrast) -> Harm:
    cause, detail, next_step = _miss(sides, found) or _other_cause(sides, found)
    return Harm(cause, f"{_headline(sides, found)} {detail}", next_step, _saved_usd(sides, found))


def _headline(sides: Sides, found: Contrast) -> str:
    own, stable, ratio = found.canary, found.stable, found.cost_ratio
    other = f"version {sides.canary.stable.number}"
    costs = f"{ratio:.1f} times as much" if ratio and ratio >= 2 else f"{(ratio or 1) - 1:.0%} more"
    if found.standing is Standing.WORSE_COST:
        allowed = sides.canary.extra_cost_percent
        where = f", where {allowed:g}% more is allowed" if allowed else ""
        than = "as" if ratio and ratio >= 2 else "than"
        dearer = f"cost {costs} {than} on {other}" if ratio else f"had a cost, and on {other} none"
        return f"Over {own.calls:,} calls, and with cold starts set aside, a request {dearer}{where}."
    rates = f"{percent(own.hit_rate or 0)}, against {other}'s {percent(stable.hit_rate or 0)}"
    dearer = f", and a request cost {costs}" if ratio and ratio > 1 + COST_TOLERANCE else ""
    return f"Over {own.calls:,} calls its hit rate was {rates}{dearer}."


def _miss(sides: Sides, found: Contrast) -> tuple[str, str, str] | None:
    """The largest avoidable miss that was not excused."""
    if found.hit_rate_lost < SIGNIFICANT_LOSS:
        return None
    groups = sides.own_groups
    if found.reuse is Reuse.NEVER and sides.new_variables:
        names = ", ".join(f"`{variable.name}`" for variable in sides.new_variables)
        detail = f"Its prefix now depends on {names}, and hardly any call came back to read one."
        return Cause.UNSTABLE_VARIABLE, detail, _MOVE_TO_END
    if found.reuse is not Reuse.NEVER:
        groups = [group._replace(cause=None) if group.outcome in COLD else group for group in groups]
    # The headline has both hit rates, which the statistics' words for a new model would repeat.
    on_any_model = [group._replace(new_model=False) for group in groups]
    misses = [miss for miss in misses_of(on_any_model, sides.lineage) if miss.cause not in UNAVOIDABLE]
    if not misses:
        return None
    miss = max(misses, key=lambda miss: miss.tokens)
    detail = miss.detail if miss.cause is Cause.UNKNOWN else f"{miss.title}. {miss.detail}"
    if any(group.new_model for group in groups):
        return Cause.MODEL_CHANGED, f"{_models(sides.canary)} {detail}", miss.next_step
    return miss.cause, detail, miss.next_step


def _models(canary: Canary) -> str:
    return f"Its calls go to `{canary.version.model}`, and the others to `{canary.stable.model}`."


def _other_cause(sides: Sides, found: Contrast) -> tuple[str, str, str]:
    canary = sides.canary
    if canary.version.model != canary.stable.model:
        return Cause.MODEL_CHANGED, _models(canary), f"Compare the two models in the forecast. {_ALLOW}"
    own, stable = figures_of(sides.own_groups), figures_of(sides.stable_groups)
    lengths = [
        (tokens / own.requests, before / stable.requests, cause, what)
        for tokens, before, cause, what in (
            (own.output_tokens, stable.output_tokens, CostCause.LONGER_ANSWERS, "An answer"),
            (own.input_tokens, stable.input_tokens, CostCause.LONGER_PROMPT, "A prompt"),
        )
    ]
    tokens, before, cause, what = max(lengths, key=lambda each: each[0] / max(each[1], 1))
    if found.standing is Standing.WORSE_COST and tokens > before * (1 + COST_TOLERANCE):
        detail = f"{what} had {tokens:,.0f} tokens on average, against {before:,.0f}."
        return cause, detail, f"Compare the two versions' text, effort and `max_tokens`. {_ALLOW}"
    return Cause.PREFIX_CHANGED, "It reads less of its prompt from the cache.", "Compare the two versions."


def _saved_usd(sides: Sides, found: Contrast) -> float | None:
    """The extra cost of a request, times the label's requests on a mean day of the last week.

    A label with less than a day's reports has them taken as a whole day's, so the estimate errs low.
    """
    ratio, each_usd = found.cost_ratio, figures_of(sides.stable_groups).cost_per_request_usd
    if not (ratio and each_usd) or ratio <= 1:
        return None
    called = [one for one in sides.labelled if one.first_ms and one.last_ms]
    last_ms = max(one.last_ms or 0 for one in called)
    since_ms = max(min(one.first_ms or 0 for one in called), last_ms - TRAFFIC_DAYS * DAY)
    requests = sum(group.sums.requests for group in sides.groups(called, since_ms))
    return usd((ratio - 1) * each_usd * requests / max((last_ms - since_ms) / DAY, 1))
