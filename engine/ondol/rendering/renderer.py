"""One plan, made ready for one model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import orjson

from ondol.catalog.model import Model, ttl_seconds
from ondol.compiler import Input, Plan
from ondol.dialects import DIALECTS
from ondol.dialects.turns import Native, PackedTurns, Turn, unpacked
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.rendering.draft import TOOLS, Draft
from ondol.rendering.filling import fill
from ondol.rendering.outline import outline
from ondol.rendering.variables import Warnings, bind
from ondol.spec import Placeholder
from ondol.tiers import Breakpoint, Tier

_NO_CHOICE: Mapping[str, str] = MappingProxyType({})


@dataclass(slots=True)
class Rendered:
    path: str
    request: Json
    breakpoints: tuple[Breakpoint, ...]
    warnings: Warnings
    _turns: PackedTurns

    @property
    def turns(self) -> list[Turn | Native]:
        return unpacked(self._turns)


class Renderer:
    """Safe to share between threads. `ttls` holds the planner's lifetimes, by fingerprint or by tier."""

    def __init__(self, plan: Plan, model: Model, team_key: bytes = b"") -> None:
        self.plan = plan
        self.model = model
        self.dialect = DIALECTS[model.dialect]
        self.outline = outline(plan, self.dialect)
        self._path = self.dialect.path(model)
        self._settings = hashlib.blake2b(key=team_key, digest_size=16)
        self._settings.update(orjson.dumps([model.name, self.dialect.cache_keys(plan.spec, model)]))
        self._warnings: Warnings = []
        self._fixed = self.new_draft()
        fixed = [stretch for stretch in self.outline if stretch.tier == Tier.FIXED]
        fill(self._fixed, plan, fixed, plan.constants, Tier.FIXED, self._warnings)
        self._changing = self.outline[len(fixed) :]
        self._prefixes_are_fixed = not any(stretch.ends_prefix for stretch in self._changing)
        self._fixed_points = dict[str, str](), self.breakpoints(self._fixed)
        self._ends_with_user = bool(self.outline) and self.outline[-1].role == "user"

    def render(self, variables: Mapping[str, Any], ttls: Mapping[str, str] = _NO_CHOICE) -> Rendered:
        warnings = self._warnings.copy()
        values = bind(self.plan, self.plan.inputs, variables, warnings)
        draft = self._fixed.copy()
        fill(draft, self.plan, self._changing, values, Tier.REQUEST, warnings)
        points = self._fixed_breakpoints(ttls) if self._prefixes_are_fixed else self.breakpoints(draft, ttls)
        turns = draft.turns(points)
        self._check_asks_something(turns)
        body = self.dialect.body(self.plan.spec, self.model, turns)
        return self._finish(body, draft, points, warnings, turns)

    def warm(
        self, variables: Mapping[str, Any] | None = None, ttls: Mapping[str, str] = _NO_CHOICE
    ) -> Rendered | None:
        """The call that caches the prefix as far as `variables` reach, if there is anything to cache."""
        variables, warnings = variables or {}, self._warnings.copy()
        slow = self.slow_inputs()
        depth = max((slow[name].tier for name in variables if name in slow), default=Tier.FIXED)
        values = bind(
            self.plan, {name: each for name, each in slow.items() if each.tier <= depth}, variables, warnings
        )
        draft = self._fixed.copy()
        stretches = [each for each in self._changing if each.tier <= depth]
        fill(draft, self.plan, stretches, values, depth, warnings)
        points = self.breakpoints(draft, ttls)
        while points and self.model.markers and points[-1].ttl is None:
            points = points[:-1]
        if not points or self.plan.spec.cache.ttl == "off":
            return None
        del draft.ends[len(points) :]
        del draft.cells[draft.ends[-1][0] + 1 :]
        turns = draft.turns(points)
        body = self.dialect.warm_body(self.plan.spec, self.model, unpacked(turns))
        return self._finish(body, draft, points, warnings, turns)

    def _finish(
        self, body: Json, draft: Draft, points: tuple[Breakpoint, ...], warnings: Warnings, turns: PackedTurns
    ) -> Rendered:
        if points and draft.ends[0][0] == TOOLS and points[0].ttl:
            self.dialect.mark_tools(body, points[0].ttl)
        return Rendered(self._path, body, points, warnings, turns)

    def new_draft(self) -> Draft:
        marks_tools = self.dialect.marks_tools(self.plan.spec, self.model)
        return Draft(self.dialect, self.model, [], [(TOOLS, Tier.FIXED)] if marks_tools else [])

    def slow_inputs(self) -> dict[str, Input]:
        """The inputs of the messages that hold a prefix, without those that change per request."""
        names: set[str] = set()
        for stretch in self.outline:
            if stretch.tier < Tier.REQUEST:
                message = stretch.message
                names |= {message.placeholder} if isinstance(message, Placeholder) else message.reads
        return {
            name: each
            for name, each in self.plan.inputs.items()
            if name in names and each.tier < Tier.REQUEST
        }

    def breakpoints(self, draft: Draft, ttls: Mapping[str, str] = _NO_CHOICE) -> tuple[Breakpoint, ...]:
        return draft.breakpoints(self._settings, partial(self._ttl, ttls))

    def _fixed_breakpoints(self, ttls: Mapping[str, str]) -> tuple[Breakpoint, ...]:
        """Those of the last render, unless the planner has chosen anew."""
        chosen, points = self._fixed_points
        if ttls != chosen:
            points = self.breakpoints(self._fixed, ttls)
            self._fixed_points = dict(ttls), points
        return points

    def _ttl(self, chosen: Mapping[str, str], tier: Tier, fingerprint: str) -> str | None:
        ttl, offered = self.plan.spec.cache.ttl, self.model.ttls
        if not self.model.markers:
            return None
        if ttl == "auto":
            ttl = chosen.get(fingerprint) or (chosen and chosen.get(str(tier))) or offered[0]
        return None if ttl == "off" else nearest_ttl(ttl, offered)

    def _check_asks_something(self, turns: PackedTurns) -> None:
        role = turns[-1].role if turns else None
        if role == "user" or (role and not self._ends_with_user):
            return
        if role == "system" and not self.dialect.system_first:
            return
        detail = "With these variables the prompt has no text in its last message, and providers refuse that."
        raise RenderError("empty_message", detail, attr="variables")


def nearest_ttl(wanted: str, offered: tuple[str, ...]) -> str:
    """The lifetime wanted, or the model's nearest, so that a retargeted version keeps caching."""
    if wanted in offered:
        return wanted
    return min(offered, key=lambda ttl: abs(ttl_seconds(ttl) - ttl_seconds(wanted)))
