"""Stored versions, compiled once in each process and kept within a bound."""

from collections.abc import Hashable
from threading import Condition

import orjson
from cachetools import LRUCache, cached

from ondol.catalog import Model
from ondol.compiler import Plan, compile_spec
from ondol.limits import MB
from ondol.rendering import Renderer
from ondol.spec import Spec
from templates_app.library.models import PartialVersion, Version

# In characters of source, which take 1 to 3 bytes each. A renderer holds its plan, so plans need little room.
PLANS_KEPT = 32 * MB
RENDERERS_KEPT = 160 * MB
_OBJECTS_WEIGH = 8192


def identity(version: Version) -> Hashable:
    # A database restored from a backup gives out ids again.
    return version.pk, version.created_at


def plan_for(version: Version) -> Plan:
    return _weighed_plan(version)[0]


def renderer_for(version: Version, model: Model | str | None = None) -> Renderer:
    """Makes no query when it is kept, provided that `version.template.team` is loaded."""
    team = version.template.team
    if not isinstance(model, Model):
        model = team.catalog.model(model or version.model)
    return _weighed_renderer(version, model, bytes(team.key))[0]


def source_of(version: Version) -> tuple[str, dict[str, str]]:
    """The spec's text and the pinned partials'. They are not left on `version`, which a lease may hold."""
    spec_text = Version.objects.values_list("spec_text", flat=True).get(pk=version.pk)
    pins = PartialVersion.objects.filter(pinned_by=version.pk).order_by("partial__name")
    return spec_text, dict(pins.values_list("partial__name", "content"))


@cached(LRUCache(PLANS_KEPT, getsizeof=lambda kept: kept[1]), key=identity, condition=Condition())
def _weighed_plan(version: Version) -> tuple[Plan, int]:
    spec_text, partials = source_of(version)
    weight = _OBJECTS_WEIGH + len(spec_text) + sum(map(len, partials.values()))
    return compile_spec(Spec.parse(orjson.loads(spec_text)), partials.get), weight


@cached(
    LRUCache(RENDERERS_KEPT, getsizeof=lambda kept: kept[1]),
    key=lambda version, model, team_key: (identity(version), model, team_key),
    condition=Condition(),
)
def _weighed_renderer(version: Version, model: Model, team_key: bytes) -> tuple[Renderer, int]:
    plan, weight = _weighed_plan(version)
    return Renderer(plan, model, team_key), weight
