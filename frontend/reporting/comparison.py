"""Two versions' figures side by side, and whether there is enough traffic to tell them apart."""

import math
from collections.abc import Callable
from typing import NamedTuple

from frontend.templatetags.figures import dollars, is_cost_estimated, is_saving_estimated
from frontend.templatetags.formats import DASH, at_least, milliseconds, number, percent, usd
from templates_app.alerts.checks import MIN_CALLS
from templates_app.usage.reports.figures import Figures


class ComparisonRow(NamedTuple):
    title: str
    old: str
    new: str
    change: str
    tone: str


class Headline(NamedTuple):
    tone: str
    headline: str
    detail: str


def _points(old: float, new: float) -> str:
    return f"{(new - old) * 100:+.1f} points".replace("-", "−") if abs(new - old) >= 0.0005 else "Same"


def _factor(old: float, new: float) -> str:
    if old <= 0 or new < 0:
        return "Same" if old == new else DASH
    if new >= old * 2:
        return f"{new / old:.1f}×"
    return f"{new / old - 1:+.0%}".replace("-", "−") if abs(new / old - 1) >= 0.005 else "Same"


def _per_request(total: float | None, figures: Figures) -> float | None:
    return total / figures.requests if total is not None and figures.requests else None


def _follows_ceiling(figures: Figures) -> bool:
    return figures.ceiling_estimated


class _Measure(NamedTuple):
    title: str
    read: Callable[[Figures], float | None]
    write: Callable[[float | None], str]
    change: Callable[[float, float], str] | None = None
    better: int = 0
    """1 where more is better, and -1 where less is."""
    is_estimated: Callable[[Figures], bool] = lambda figures: False
    is_cost: bool = False


_MEASURES = (
    _Measure("Requests", lambda f: f.requests, number),
    _Measure("Hit rate", lambda f: f.token_hit_rate, percent, _points, 1),
    _Measure("Ceiling", lambda f: f.ceiling, percent, _points, is_estimated=_follows_ceiling),
    _Measure("Break-even", lambda f: f.break_even, percent, _points, is_estimated=_follows_ceiling),
    _Measure("Requests that hit", lambda f: f.request_hit_rate, percent, _points, 1),
    _Measure("Input tokens per request", lambda f: _per_request(f.input_tokens, f), number, _factor),
    _Measure(
        "Cost per request",
        lambda f: f.cost_per_request_usd,
        usd,
        _factor,
        -1,
        is_cost_estimated,
        is_cost=True,
    ),
    _Measure(
        "Cost per request with no cache",
        lambda f: _per_request(f.uncached_cost_usd, f),
        usd,
        _factor,
        is_cost=True,
    ),
    _Measure(
        "Net saving",
        lambda f: f.net_saving_usd if f.requests else None,
        dollars,
        is_estimated=is_saving_estimated,
    ),
    _Measure(
        "Wasted", lambda f: f.wasted_usd if _counted(f) else None, dollars, is_estimated=_follows_ceiling
    ),
    _Measure("Latency of a hit", lambda f: f.hit_latency_ms, milliseconds, _factor),
    _Measure("Latency of a miss", lambda f: f.miss_latency_ms, milliseconds, _factor),
)


def lines_of(old: Figures, new: Figures) -> list[ComparisonRow]:
    """A change is coloured only where the traffic bears it out."""
    clear = _differ(old, new)
    lines = []
    for measure in _MEASURES:
        before, after = measure.read(old), measure.read(new)
        change = tone = ""
        if measure.change:
            change = DASH if before is None or after is None else measure.change(before, after)
        if clear and measure.better and before is not None and after is not None and change != "Same":
            tone = "success" if (after - before) * measure.better > 0 else "danger"
        lines.append(
            ComparisonRow(measure.title, _written(measure, old), _written(measure, new), change, tone)
        )
    return lines


def verdict_on(old_name: str, old: Figures, new_name: str, new: Figures) -> Headline:
    if min(_counted(old), _counted(new)) < MIN_CALLS:
        return Headline(
            "warning",
            "Too little traffic to tell.",
            f"Each version needs at least {MIN_CALLS} requests with cache counts. In this range {old_name} "
            f"has {_counted(old):,} and {new_name} has {_counted(new):,}.",
        )
    rates = f"{percent(new.token_hit_rate)} against {percent(old.token_hit_rate)}"
    cost = ""
    if old.cost_per_request_usd and new.cost_per_request_usd:
        costs = [at_least(usd(each.cost_per_request_usd), each.cost_at_least) for each in (new, old)]
        cost = f" A request costs {costs[0]} against {costs[1]}."
    if not _differ(old, new):
        detail = f"At this much traffic, {rates} may be chance.{cost}"
        return Headline("info", "The hit rates are too close to tell apart.", detail)
    better = (new.token_hit_rate or 0) > (old.token_hit_rate or 0)
    headline = f"{new_name} caches {'better' if better else 'worse'} than {old_name}."
    return Headline("success" if better else "danger", headline, f"Its hit rate is {rates}.{cost}")


def _written(measure: _Measure, figures: Figures) -> str:
    value = measure.read(figures)
    if value and measure.is_estimated(figures):
        return f"{measure.write(value)} est."
    return at_least(measure.write(value), measure.is_cost and figures.cost_at_least)


def _counted(figures: Figures) -> int:
    return figures.requests - figures.unreported_requests


def _differ(old: Figures, new: Figures) -> bool:
    """Whether the hit rates differ by over two standard errors, at the widest spread that rates can have."""
    counts = _counted(old), _counted(new)
    if min(counts) < MIN_CALLS or old.token_hit_rate is None or new.token_hit_rate is None:
        return False
    common = (old.token_hit_rate * counts[0] + new.token_hit_rate * counts[1]) / sum(counts)
    error = math.sqrt(common * (1 - common) * (1 / counts[0] + 1 / counts[1]))
    return abs(new.token_hit_rate - old.token_hit_rate) > 2 * error
