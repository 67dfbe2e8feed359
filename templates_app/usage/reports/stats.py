"""One template's statistics."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from operator import attrgetter
from typing import Any

from templates_app.errors import Invalid
from templates_app.library.models import Template
from templates_app.library.templates import get_template
from templates_app.teams.access import Actor
from templates_app.usage import renders, rollups
from templates_app.usage.grouping import grouped
from templates_app.usage.models import Series
from templates_app.usage.reports.causes import CallGroup, call_groups
from templates_app.usage.reports.figures import Figures, figures_of
from templates_app.usage.reports.lineage import Lineage
from templates_app.usage.reports.misses import Miss, misses_of, note_on
from templates_app.usage.reports.periods import Period
from templates_app.usage.times import DAY, from_ms, to_ms

GROUPS: dict[str, Callable[[Series], Any]] = {
    "version": attrgetter("number"),
    "model": attrgetter("model"),
    "label": attrgetter("label"),
}

Key = int | str | None
"""A version's number, a model's name, or a label's. None is no label, or no grouping."""


@dataclass(frozen=True)
class UsageRow:
    """Its figures are worked out when asked for, since a page shows few of a long history's rows."""

    key: Key
    groups: list[CallGroup]
    lineage: Lineage
    renders: int | None
    """By the server and by Python clients; only known by version."""

    @cached_property
    def figures(self) -> Figures:
        return figures_of(self.groups)

    @cached_property
    def misses(self) -> list[Miss]:
        return misses_of(self.groups, self.lineage)

    @property
    def note(self) -> str | None:
        return note_on(self.groups)

    @property
    def reported_share(self) -> float | None:
        return min(self.figures.requests / self.renders, 1.0) if self.renders else None


@dataclass(frozen=True, slots=True)
class Point:
    start: datetime
    key: Key
    figures: Figures


@dataclass(frozen=True, slots=True)
class ModelChange:
    at: datetime
    version: int
    model: str
    previous_model: str


def template_stats(actor: Actor, name: str, period: Period | None = None) -> "TemplateStats":
    return TemplateStats(actor, get_template(actor, name), period or Period.of())


class TemplateStats:
    def __init__(self, actor: Actor, template: Template, period: Period) -> None:
        self.template = template
        self.period = period
        self._lineage = Lineage(Series.objects.filter(template=template), actor.team.catalog)

    def total(self) -> UsageRow:
        return UsageRow(None, self._groups, self._lineage, self._renders.total())

    def empty_row(self, key: Key) -> UsageRow:
        return UsageRow(key, [], self._lineage, 0)

    def row_of(self, number: int, label: str) -> UsageRow:
        """One version's calls under one label."""
        own = [each for each in self._groups if (each.series.number, each.series.label) == (number, label)]
        return UsageRow(number, own, self._lineage, None)

    def rows(self, group_by: str = "version") -> list[UsageRow]:
        """Only those with calls, warming or renders in the period, in the order of their keys."""
        key_of = _key_function(group_by)
        by_key = grouped(self._groups, lambda group: key_of(group.series))
        counts = self._renders if group_by == "version" else None
        return [
            UsageRow(key or None, by_key.get(key, []), self._lineage, None if counts is None else counts[key])
            for key in sorted({*by_key, *(counts or ())})
        ]

    def over_time(self, bucket: str, zone: tzinfo = UTC, group_by: str | None = "version") -> list[Point]:
        """A point for each bucket and group that has events. `Period.bucket_starts` lists them all."""
        starts = self.period.bucket_starts(bucket, zone)
        borders = [self.period.since_ms, *map(to_ms, starts[1:]), self.period.until_ms]
        cells = read_active(self._lineage, borders) if starts else []
        key_of = _key_function(group_by) if group_by else lambda series: 0
        by_key = grouped(cells, lambda cell: (cell.bucket, key_of(self._lineage.series[cell.series_id])))
        return [
            Point(starts[index], key or None, figures_of(call_groups(by_key[index, key], self._lineage)))
            for index, key in sorted(by_key)
        ]

    def model_changes(self) -> list[ModelChange]:
        """Where in the period calls first went to another model, by a new version or by `model` at render."""
        return sorted(
            (
                ModelChange(from_ms(series.first_ms), series.number, series.model, before.model)
                for series in self._lineage.series.values()
                if series.first_ms and self.period.since_ms <= series.first_ms < self.period.until_ms
                if (before := self._lineage.before(series)) and before.model != series.model
            ),
            key=attrgetter("at"),
        )

    @cached_property
    def _groups(self) -> list[CallGroup]:
        cells = read_active(self._lineage, [self.period.since_ms, self.period.until_ms])
        return call_groups(cells, self._lineage)

    @cached_property
    def _renders(self) -> Counter[Any]:
        counts = renders.by_version([self.template], self.period.since_ms, self.period.until_ms)
        return Counter({number: count for (_, number), count in counts.items()})


def read_active(lineage: Lineage, borders_ms: list[int]) -> list[rollups.Cell]:
    """Leaves out the series that had ended by then, as most of a long history has."""
    since_ms = borders_ms[0] // DAY * DAY
    return rollups.read([pk for pk, one in lineage.series.items() if one.newest_ms >= since_ms], borders_ms)


def _key_function(group_by: str) -> Callable[[Series], Any]:
    if group_by not in GROUPS:
        raise Invalid("invalid_choice", f"Group by one of: {', '.join(GROUPS)}.", attr="group_by")
    return GROUPS[group_by]
