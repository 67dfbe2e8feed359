"""One plan, made ready for one model."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import orjson

from ondol import limits
from ondol.catalog.model import Model, ttl_seconds
from ondol.compiler import CompiledMessage, Input, Plan
from ondol.dialects import DIALECTS
from ondol.dialects.turns import Native, Turn
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.rendering.draft import TOOLS, Draft, text_cell
from ondol.rendering.history import history_cells
from ondol.rendering.outline import Stretch, outline
from ondol.rendering.variables import Warnings, bind
from ondol.sandbox.budget import Budget
from ondol.sandbox.printing import to_text
from ondol.sandbox.program import ProgramError
from ondol.spec import Placeholder
from ondol.tiers import Breakpoint, Tier

_NO_CHOICE: Mapping[str, str] = MappingProxyType({})
_TOO_LARGE = f"The rendered text is over the limit of {limits.RENDERED_CHARACTERS // limits.MB} MB."


@dataclass(slots=True)
class Rendered:
    path: str
    request: Json
    breakpoints: tuple[Breakpoint, ...]
    warnings: Warnings
    turns: list[Turn | Native]


class Renderer:
    """Safe to share between threads. `ttls` holds the planner's lifetimes, by fingerprint or by tier."""

    def __init__(self, plan: Plan, model: Model, team_key: bytes = b"") -> None:
        self.plan = plan
        self.model = model
        self.dialect = DIALECTS[model.dialect]
        self.outline = outline(plan, self.dialect)
        self.shares_data = _shares_data(plan)
        """Whether requests can hold the spec's own lists and objects, which nobody may change."""
        self._path = self.dialect.path(model)
        self._settings = hashlib.blake2b(key=team_key, digest_size=16)
        self._settings.update(orjson.dumps([model.name, self.dialect.cache_keys(plan.spec, model)]))
        self._warnings: Warnings = []
        self._fixed = self.new_draft()
        fixed = [stretch for stretch in self.outline if stretch.tier == Tier.FIXED]
        self._fill(self._fixed, fixed, plan.constants, Tier.FIXED, self._warnings)
        self._changing = self.outline[len(fixed) :]
        self._prefixes_are_fixed = not any(stretch.ends_prefix for stretch in self._changing)
        self._fixed_points: tuple[dict[str, str], tuple[Breakpoint, ...]] = (
            {},
            self.breakpoints(self._fixed),
        )
        self._ends_with_user = (
            getattr(self.outline[-1].message, "role", None) == "user" if self.outline else False
        )

    def render(self, variables: Mapping[str, Any], ttls: Mapping[str, str] = _NO_CHOICE) -> Rendered:
        warnings = self._warnings.copy()
        values = bind(self.plan, self.plan.inputs, variables, warnings)
        draft = self._fixed.copy()
        self._fill(draft, self._changing, values, Tier.REQUEST, warnings)
        points = self._fixed_breakpoints(ttls) if self._prefixes_are_fixed else self.breakpoints(draft, ttls)
        turns = draft.turns(points)
        self._check_asks_something(turns)
        return self._finish(
            self.dialect.body(self.plan.spec, self.model, turns), draft, points, warnings, turns
        )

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
        self._fill(draft, [each for each in self._changing if each.tier <= depth], values, depth, warnings)
        points = self.breakpoints(draft, ttls)
        while points and self.model.markers and points[-1].ttl is None:
            points = points[:-1]
        if not points or self.plan.spec.cache.ttl == "off":
            return None
        del draft.ends[len(points) :]
        del draft.cells[draft.ends[-1][0] + 1 :]
        turns = draft.turns(points)
        body = self.dialect.warm_body(self.plan.spec, self.model, turns)
        return self._finish(body, draft, points, warnings, turns)

    def _finish(
        self,
        body: Json,
        draft: Draft,
        points: tuple[Breakpoint, ...],
        warnings: Warnings,
        turns: list[Turn | Native],
    ) -> Rendered:
        if points and draft.ends[0][0] == TOOLS and points[0].ttl:
            self.dialect.mark_tools(body, points[0].ttl)
        return Rendered(self._path, body, points, warnings, turns)

    def new_draft(self) -> Draft:
        return Draft(self.dialect, self.model, self.dialect.marks_tools(self.plan.spec, self.model))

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

    def _fill(
        self,
        draft: Draft,
        stretches: list[Stretch],
        values: Mapping[str, Any],
        up_to: Tier,
        warnings: Warnings,
    ) -> None:
        computed: dict[int, Iterator[str]] = {}
        budget = None
        size = 0
        for stretch in stretches:
            message = stretch.message
            if isinstance(message, Placeholder):
                name, first = message.placeholder, len(self.plan.messages) + len(draft.cells)
                draft.cells += history_cells(name, values.get(name), first, self.dialect, warnings)
            else:
                if message.needs_program and up_to > Tier.FIXED and stretch.index not in computed:
                    budget = budget or Budget()
                    computed[stretch.index] = self._compute(message, values, up_to, budget)
                texts = []
                for part in stretch.parts:
                    if not isinstance(part, str):
                        part = (
                            to_text(values.get(part.variable))
                            if part.is_bare
                            else next(computed[stretch.index])
                        )
                    texts.append(part)
                    size += len(part)
                    if size > limits.RENDERED_CHARACTERS:
                        raise RenderError("limit_exceeded", _TOO_LARGE, attr="variables")
                draft.cells.append(text_cell(stretch.index, message.role, "".join(texts)))
            if stretch.ends_prefix:
                draft.end_prefix(stretch.tier)

    def _compute(
        self, message: CompiledMessage, values: Mapping[str, Any], up_to: Tier, budget: Budget
    ) -> Iterator[str]:
        try:
            return message.computed_holes(values, up_to, budget)
        except ProgramError as error:
            detail, position = self.plan.describe(error, message.source)
            raise RenderError(error.code, detail, attr="variables", position=position) from None

    def _check_asks_something(self, turns: list[Turn | Native]) -> None:
        if turns:
            last = turns[-1]
            role = last.role if isinstance(last, Turn) else "assistant" if last.from_model else "user"
            if (
                role == "user"
                or not self._ends_with_user
                or (role == "system" and not self.dialect.system_first)
            ):
                return
        detail = "With these variables the prompt has no text in its last message, and providers refuse that."
        raise RenderError("empty_message", detail, attr="variables")


def _shares_data(plan: Plan) -> bool:
    spec = plan.spec
    declared = [
        spec.variables.get(each.placeholder) for each in spec.messages if isinstance(each, Placeholder)
    ]
    holds_messages = any(each.value or each.default for each in declared if each)
    return bool(spec.tools or spec.response_schema is not None or spec.params.extra or holds_messages)


def nearest_ttl(wanted: str, offered: tuple[str, ...]) -> str:
    """The lifetime wanted, or the model's nearest, so that a retargeted version keeps caching."""
    if wanted in offered:
        return wanted
    return min(offered, key=lambda ttl: abs(ttl_seconds(ttl) - ttl_seconds(wanted)))
