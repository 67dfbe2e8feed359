"""Each chart's data and the events marked on it, in the shape that assets/charts/plot.ts describes."""

from bisect import bisect_right
from collections.abc import Callable, Container, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from django.utils import timezone

from frontend.reporting.groups import StatsGroup
from frontend.reporting.ranges import Range, calls_span
from frontend.templatetags.figures import is_cost_estimated
from frontend.templatetags.formats import number, percent, usd
from ondol.jsontext import Json
from templates_app.alerts.alerts import list_alerts
from templates_app.library.models import Canary, LabelMove, Template
from templates_app.teams.access import Actor
from templates_app.usage.reports.figures import Figures
from templates_app.usage.reports.periods import BUCKETS, Period
from templates_app.usage.reports.stats import Key, TemplateStats
from templates_app.usage.times import to_ms

MOST = 30
_LOOKS = {"move": ("info", "rocket"), "model": ("variable", "cpu"), "alert": ("danger", "bell")}
MOST_BUCKETS = 180
SHORTEST = timedelta(minutes=15)
Write = Callable[[float | None], str]


class Mark(NamedTuple):
    at: datetime
    kind: Literal["move", "model", "alert"]
    short: str
    text: str

    @property
    def tone(self) -> str:
        return _LOOKS[self.kind][0]

    @property
    def icon(self) -> str:
        return _LOOKS[self.kind][1]


def marks_of(actor: Actor, stats: TemplateStats) -> list[Mark]:
    """The latest of the period, oldest first."""
    span = (stats.period.since, stats.period.until)
    moves = stats.template.moves.filter(moved_at__range=span, version__isnull=False).order_by("-moved_at")
    alerts = list_alerts(actor, template=stats.template.name).filter(seen_at__range=span).order_by("-seen_at")
    # A completed canary ends with the label's move, which has a mark of its own.
    of_canaries = moves.filter(canary__isnull=False).exclude(
        kind=LabelMove.Kind.CANARY_END, canary__state=Canary.State.COMPLETED
    )
    when = ("moved_at", "kind", "label")
    marks = [
        *(_move(*move) for move in moves.filter(canary=None).values_list(*when, "version__number")[:MOST]),
        *(
            _canary_event(*event)
            for event in of_canaries.values_list(*when, "canary__version__number", "percent")[:MOST]
        ),
        *(
            Mark(one.at, "model", "New model", f"Calls went from `{one.previous_model}` to `{one.model}`")
            for one in stats.model_changes()
        ),
        *(
            Mark(alert.seen_at, "alert", "Alert", f"Alert on v{alert.number}: {alert.get_kind_display()}")
            for alert in alerts[:MOST]
        ),
    ]
    return sorted(marks)[-MOST:]


def _move(at: datetime, kind: str, label: str, number: int) -> Mark:
    verb = "rolled back" if kind == LabelMove.Kind.ROLLBACK else "moved"
    return Mark(at, "move", f"v{number}", f"`{label}` {verb} to v{number}")


def _canary_event(at: datetime, kind: str, label: str, number: int, share: float) -> Mark:
    if kind == LabelMove.Kind.CANARY_END:
        return Mark(at, "move", f"v{number} ended", f"The canary of v{number} on `{label}` ended")
    return Mark(at, "move", f"v{number} {share:g}%", f"A canary sent {share:g}% of `{label}` to v{number}")


class ChartData:
    """Starts at the first call, so that a first hour is not lost in a week. "All" ends at the last."""

    def __init__(self, actor: Actor, template: Template, shown: Range, by: str) -> None:
        asked, zone = shown.period, shown.zone
        until = min(asked.until, timezone.now())
        first, last = calls_span(actor.team, template) or (until, until)
        if shown.preset == "all":
            until = min(until, last + timedelta(minutes=1))
        first = min(first, until - SHORTEST)
        # A little earlier, since the promotion and the warm call come just before the first call.
        since = max(asked.since, first - (until - first) / 50)
        self.period = Period(since, max(since, until), asked.open_ended)
        self.bucket = self.period.fitting_bucket(MOST_BUCKETS)
        self.starts = self.period.bucket_starts(self.bucket, zone)
        self.points = TemplateStats(actor, template, self.period).over_time(self.bucket, zone, by)
        # By number, since the two like hours of a change of the clocks compare as equal.
        self._starts_ms = [to_ms(start) for start in self.starts]

    def plots(self, groups: Sequence[StatsGroup], marks: Sequence[Mark]) -> dict[str, Json]:
        figures = {(point.key, to_ms(point.start)): point.figures for point in self.points}
        rates, each, costs = [], [], []
        for group in reversed([group for group in groups if group.colour]):
            own = [figures.get((group.row.key, start)) for start in self._starts_ms]
            name, colour = group.name, group.colour
            rates += [
                _series(name, colour, "line", own, "token_hit_rate", percent),
                _series(f"{name} ceiling", colour, "ceiling", own, "ceiling", percent),
                _series(f"{name} break-even", "danger", "break-even", own, "break_even", percent),
            ]
            each.append(_series(name, colour, "line", own, "cost_per_request_usd", usd))
            costs.append(_series(name, colour, "bar", own, "cost_usd", usd))
        drawn = {group.row.key for group in groups if group.colour}
        if any(others := self._summed("cost_usd", leaving_out=drawn)):
            costs.append(_values("Others", "muted", "bar", others, usd))
        if any(warming := self._summed("warm_cost_usd")):
            costs.append(_values("Warming", "line-strong", "bar", warming, usd))
        costs.append(_values("With no cache", "text", "ceiling", self._summed("uncached_cost_usd"), usd))
        shared = {
            "bucket": self.bucket,
            "starts": [start.replace(tzinfo=None).isoformat() for start in self.starts],
            "notes": [f"Requests: {number(count or 0)}" for count in self._summed("requests")],
            "marks": [
                {"at": self._place(mark.at), "tone": mark.tone, "short": mark.short, "text": mark.text}
                for mark in marks
                if self.starts and self.starts[0] <= mark.at <= self.period.until
            ],
        }
        return {
            "rate": shared | {"unit": "rate", "series": rates},
            "each": shared | {"unit": "usd", "series": each},
            "cost": shared | {"unit": "usd", "series": costs},
        }

    def _summed(self, figure: str, leaving_out: Container[Key] = ()) -> list[float | None]:
        """Over the groups. A sum with an unknown part is unknown."""
        sums = {}
        for start, points in groupby(self.points, lambda point: to_ms(point.start)):
            parts = [getattr(point.figures, figure) for point in points if point.key not in leaving_out]
            sums[start] = None if None in parts else sum(parts)
        return [sums.get(start) for start in self._starts_ms]

    def _place(self, at: datetime) -> float:
        """In buckets from the left edge."""
        index = bisect_right(self._starts_ms, to_ms(at)) - 1
        return index + min((to_ms(at) - self._starts_ms[index]) / BUCKETS[self.bucket], 0.999)


def _series(
    name: str, colour: str, look: str, figures: Sequence[Figures | None], figure: str, write: Write
) -> Json:
    series = _values(name, colour, look, [getattr(one, figure) if one else None for one in figures], write)
    for index, one in enumerate(figures):
        if one and series["texts"][index] and _is_estimated(one, figure):
            series["texts"][index] += " (estimated)"
    return series


def _is_estimated(figures: Figures, figure: str) -> bool:
    if figure in ("ceiling", "break_even"):
        return figures.ceiling_estimated
    return figure in ("cost_usd", "cost_per_request_usd") and is_cost_estimated(figures)


def _values(name: str, colour: str, look: str, values: Sequence[float | None], write: Write) -> Json:
    texts = ["" if value is None else write(value) for value in values]
    return {"name": name, "colour": colour, "look": look, "values": values, "texts": texts}
