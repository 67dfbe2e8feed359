"""Compares a series with the others of its template.

A series is one version's calls to one model under one label. Some misses make sense only beside the others:
if version 3 wrote its prefix just as version 2's calls ended, and their fingerprints differ, then the new
version changed the prefix.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

from ondol.catalog import Catalog, Model
from ondol.tiers import Tier
from templates_app.library.models import Version
from templates_app.usage import renders, traffic
from templates_app.usage.grouping import grouped
from templates_app.usage.models import Series


def is_drop(before: float, after: float) -> bool:
    """Whether a hit rate fell by a third, and by enough points to matter."""
    return after <= before * 2 / 3 and before - after >= 0.15


class Lineage:
    def __init__(self, series: Iterable[Series], catalog: Catalog) -> None:
        self.catalog = catalog
        self.series = {one.pk: one for one in series}
        self._by_template = grouped(self.series.values(), attrgetter("template_id"))
        self._by_version = grouped(self.series.values(), attrgetter("version_id"))
        self._before: dict[int, dict[int, Series | None]] = {}
        self._turn_tokens: dict[int, int | None] = {}
        self._shown: dict[Hashable, int] = {}
        self._cached: set[Hashable] = set()
        for one in self.series.values():
            if one.shown_tokens or one.read_tokens:
                names = _prefix_names(one)
                self._cached.update(names)
                if one.shown_tokens:
                    self._shown.update(dict.fromkeys(names, one.shown_tokens))

    def of_version(self, version_id: int, model: str) -> list[Series]:
        """The series of one version on one model: one for each label."""
        return [one for one in self._by_version[version_id] if one.model == model]

    def shown_tokens(self, series: Series) -> int | None:
        """The prefix's length as a provider counted it, here or in a series with the same prefix."""
        return series.shown_tokens or next(filter(None, map(self._shown.get, _prefix_names(series))), None)

    def turn_tokens(self, series: Series) -> int | None:
        """About how much a conversation grows from one call to the next, while raw events are kept."""
        if series.pk not in self._turn_tokens:
            newest_first = traffic.counted_calls(series.pk, ["input_tokens"], 200, 0, 2**62)
            growth = sorted(now - before for (now,), (before,) in pairwise(newest_first) if now > before)
            # Where conversations overlap, the larger differences are between two of them.
            self._turn_tokens[series.pk] = growth[len(growth) // 4] if growth else None
        return self._turn_tokens[series.pk]

    def has_cached(self, series: Series) -> bool:
        return not self._cached.isdisjoint(_prefix_names(series))

    def is_partly_reported(self, series: Series) -> bool:
        rendered = self._rendered.get(series.version_id, 0)
        return renders.mostly_unreported(
            rendered, sum(one.requests for one in self._by_version[series.version_id])
        )

    @cached_property
    def _rendered(self) -> dict[int, int]:
        return renders.while_reported(self._by_version.keys())

    def images_vary(self, series: Series) -> bool:
        """Whether its calls can differ in their number of images, where that restarts what they cache."""
        return self.model(series).is_claude and series.version_id in self._with_varying_images

    @cached_property
    def _with_varying_images(self) -> set[int]:
        found = Version.objects.filter(
            pk__in=self._by_version, verdict_text__contains='"images_restart_cache"'
        )
        return set(found.values_list("pk", flat=True))

    def model(self, series: Series) -> Model:
        return self.catalog.model(series.model)

    def before(self, series: Series) -> Series | None:
        """The other version or model that was in use when this one began, under its label if possible."""
        if len(self._by_template[series.template_id]) == 1:
            return None
        if series.template_id not in self._before:
            self._before[series.template_id] = _predecessors(self._by_template[series.template_id])
        return self._before[series.template_id].get(series.pk)

    def fell_with_model(self, series: Series, hit_rate: float) -> bool:
        """Whether the rate dropped as soon as a new model came in, and is still down."""
        before = self.before(series)
        if before is None or before.model == series.model or series.opening_hit_rate is None:
            return False
        return is_drop(hit_rate_of(before), max(series.opening_hit_rate, hit_rate))


def _predecessors(own: Iterable[Series]) -> dict[int, Series | None]:
    """One pass in the order of first calls, since a template may have hundreds of versions."""
    found = {}
    earlier: dict[str, list[Series]] = defaultdict(list)
    for series in sorted(own, key=lambda one: (one.first_ms or 0, one.pk)):
        began = series.first_ms or 0
        candidates = [
            (label == series.label, min(other.last_ms or 0, began), other.first_ms, other.id, other)
            for label, others in earlier.items()
            for other in others
            if (other.version_id, other.model) != (series.version_id, series.model)
        ]
        found[series.pk] = max(candidates)[-1] if candidates else None
        if series.input_tokens:
            # Of those that have ended, only the last two can matter: a later series skips its own version.
            others = sorted(earlier[series.label], key=lambda one: one.last_ms or 0)
            ended = sum((one.last_ms or 0) < began for one in others)
            earlier[series.label] = [*others[max(ended - 2, 0) :], series]
    return found


def _prefix_names(series: Series) -> list[Hashable]:
    """Versions that differ only after their fixed text, or in settings, have the same prefix."""
    own = series.version_id, series.model
    only_fixed = series.fingerprint and series.last_tier == Tier.FIXED
    return [own, (series.template_id, series.model, series.fingerprint)] if only_fixed else [own]


def hit_rate_of(series: Series) -> float:
    """Over its whole life."""
    return series.read_tokens / series.input_tokens
