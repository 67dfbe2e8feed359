"""Puts an alert into words. Its cause is the largest avoidable one that the statistics find in its calls."""

from ondol.tiers import Tier
from templates_app.alerts.models import Alert, Kind, Measure
from templates_app.alerts.samples import COLD, Baseline, RecentCalls, Sample
from templates_app.usage.reports.causes import UNAVOIDABLE, CallGroup, Cause
from templates_app.usage.reports.figures import figures_of, percent
from templates_app.usage.reports.misses import NEXT_STEPS, misses_of, slow_names

# A miss in fewer calls than this share does not explain a drop or a jump.
SIGNIFICANT_SHARE = 0.1
_NO_CAUSE = UNAVOIDABLE | {Cause.STRANDED, Cause.CACHE_OFF}
_ACCEPT = "If that is as meant, close this alert."


def explain(
    alert: Alert, calls: RecentCalls, since_ms: int, baseline: Baseline | None
) -> tuple[str, str, str]:
    """The alert's cause, detail and next step."""
    groups = calls.groups(since_ms)
    headline = _headline(alert, calls, groups, baseline)
    if alert.measure not in (Measure.WARM_SHARE, Measure.READ_SHARE):
        groups = [group._replace(cause=None) if group.outcome in COLD else group for group in groups]
    for miss in misses_of(groups, calls.lineage):
        if miss.cause not in _NO_CAUSE and _explains(miss.request_share, alert, calls.window, baseline):
            states_the_drop = miss.cause is Cause.MODEL_CHANGED and alert.kind == Kind.DROP
            detail = miss.detail if states_the_drop else f"{headline} {miss.detail}"
            return miss.cause, detail, miss.next_step

    series, before = calls.series, baseline and baseline.predecessor
    if before and before.model != series.model:
        detail = f"{headline} These calls go to `{series.model}`, and those went to `{before.model}`."
        return Cause.MODEL_CHANGED, detail, f"Compare the two models in the forecast. {_ACCEPT}"
    if before and before.fingerprint != series.fingerprint:
        detail = f"{headline} Version {series.number} has another prefix than version {before.number}."
        return Cause.PREFIX_CHANGED, detail, f"Compare the two versions. {_ACCEPT}"
    detail = f"{headline} Cache misses do not account for it."
    return Cause.UNKNOWN, detail, f"Look at the size of the variables and the answers. {_ACCEPT}"


def explain_given_up(
    alert: Alert, calls: RecentCalls, baseline: Baseline, values: int
) -> tuple[str, str, str]:
    """Of slow variables that had so many `values` in the window that the planner no longer caches them."""
    headline = _headline(alert, calls, calls.groups(calls.window.calls[-1].at_ms), baseline)
    names = slow_names(calls.series, Tier.RARELY, Tier.SESSION)
    detail = (
        f"{headline} Its prefix depends on {', '.join(names)}, which had {values} values in those requests, "
        "so the planner has stopped caching it."
    )
    return Cause.UNSTABLE_VARIABLE, detail, NEXT_STEPS[Cause.UNSTABLE_VARIABLE]


def explain_relapse(earlier: Alert, window: Sample) -> tuple[str, str, str]:
    """Of a fault that is back as it was when its last alert closed."""
    seen = f"the hit rate is {percent(window.token_hit_rate)}"
    if earlier.measure == Measure.COST:
        seen = f"the cost is ${window.mean(Measure.COST) * 1000:,.2f} per 1,000"
    detail = f"Its calls are back, and so is the fault: over the last {len(window.calls)} requests {seen}."
    return earlier.cause, detail, earlier.next_step


def _explains(request_share: float, alert: Alert, window: Sample, baseline: Baseline | None) -> bool:
    if baseline is None:
        return True
    # Misses that were just as common before did not raise the cost.
    hit_rate_held = window.token_hit_rate >= baseline.sample.token_hit_rate - SIGNIFICANT_SHARE
    return request_share >= SIGNIFICANT_SHARE and not (alert.kind == Kind.COST_JUMP and hit_rate_held)


def _headline(alert: Alert, calls: RecentCalls, groups: list[CallGroup], baseline: Baseline | None) -> str:
    figures = figures_of(groups)
    lately = f"Over the last {figures.requests:,} requests"
    if baseline:
        then = "its earlier"
        if before := baseline.predecessor:
            then = f"`{before.model}`'s" if before.number == alert.number else f"version {before.number}'s"
        if alert.kind == Kind.DROP:
            rate, earlier = calls.window.token_hit_rate, baseline.sample.token_hit_rate
            return f"{lately} the hit rate is {percent(rate)}, down from {then} {percent(earlier)}."
        cost, earlier = alert.observed * 1000, alert.expected * 1000
        return f"{lately} the cost is ${cost:,.2f} per 1,000, up from {then} ${earlier:,.2f}."
    seen = f"{lately} the hit rate is {percent(figures.token_hit_rate or 0)}"
    if alert.kind == Kind.BELOW_BREAK_EVEN and figures.cost_usd and figures.uncached_cost_usd:
        extra = figures.cost_usd / figures.uncached_cost_usd - 1
        return f"{seen}, and they cost {extra:.0%} more than with no cache."
    return f"{seen}, where {percent(figures.ceiling or 0)} is possible."
