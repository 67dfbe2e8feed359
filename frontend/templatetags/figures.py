"""Tags for the hit-rate pages."""

from django import template

from frontend.templatetags.formats import usd
from templates_app.usage.reports.causes import UNAVOIDABLE
from templates_app.usage.reports.figures import Figures
from templates_app.usage.reports.misses import TITLES

NEAR_CEILING = 0.9
NEAR_ESTIMATE = 0.75
_VERDICTS = {"success": "Near its ceiling", "warning": "Below its ceiling", "danger": "Loses money"}

register = template.Library()


@register.filter
def health(figures: Figures) -> str:
    """The tone of a hit rate. A ceiling that is only an estimate is given more room."""
    rate, ceiling = figures.token_hit_rate, figures.ceiling
    if rate is None or not ceiling:
        return ""
    if figures.break_even and rate < figures.break_even:
        return "danger"
    if rate >= ceiling * NEAR_CEILING:
        return "success"
    return "" if figures.ceiling_estimated and rate >= ceiling * NEAR_ESTIMATE else "warning"


@register.filter
def verdict(figures: Figures) -> str:
    """The tone, in words."""
    return _VERDICTS.get(health(figures), "")


@register.filter
def is_cost_estimated(figures: Figures) -> bool:
    """A call with no cache counts is priced as uncached, and may have cost less."""
    return bool(figures.unreported_requests and figures.priced_cost_usd)


@register.filter
def is_saving_estimated(figures: Figures) -> bool:
    """Such a call may have saved something, and a charge that cannot be known may be on either side."""
    has_unknown_charges = figures.net_saving_usd and (figures.cost_at_least or figures.warm_cost_at_least)
    return figures.net_saving_usd is not None and bool(is_cost_estimated(figures) or has_unknown_charges)


@register.filter
def length_of(share: float | None) -> str:
    """For an SVG attribute."""
    return f"{min(share or 0, 1):.1%}"


@register.filter
def dollars(total: float | None) -> str:
    """A sum of many calls, whose fractions of a cent matter only while it is tiny."""
    return usd(round(total, 2) if total and abs(total) >= 0.1 else total)


@register.filter
def unsigned(amount: str) -> str:
    """For a figure beside a word, such as "loss", that gives its sign."""
    return amount.removeprefix("−")


@register.filter
def cause_title(cause: str) -> str:
    return next((title for known, title in TITLES.items() if known == cause), cause)


@register.filter
def is_avoidable(cause: str) -> bool:
    return cause not in UNAVOIDABLE


@register.simple_tag(takes_context=True)
def same_range(context: template.Context) -> str:
    """The query that carries the reader's time range to another page."""
    query = context["request"].GET.copy()
    for key in set(query) - {"range", "since", "until"}:
        del query[key]
    return f"?{query.urlencode()}" if query else ""
