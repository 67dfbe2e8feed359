"""From a version to a finished render. The server and the client both take this one path."""

import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ondol.catalog.model import Model
from ondol.compiler import compile_spec
from ondol.dialects import gemini_caches
from ondol.errors import Position, RenderError
from ondol.jsontext import Json
from ondol.render_id import make_render_id
from ondol.rendering import Rendered, Renderer
from ondol.spec import Spec

DEFAULT_LABEL = "production"
WAIVABLE = "variables_at_end"


class Refused(RenderError):
    """The version is stored, but an error in it keeps it from labels and renders."""

    status = 409
    facts: Json


class _Data(BaseModel):
    # Unknown fields are ignored, so that a client can read a newer server's bundle.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="hex", val_json_bytes="hex")


class Ruling(_Data):
    """A finding without its fixes."""

    code: str
    severity: Literal["error", "warning"]
    message: str
    tokens: int | None = None
    attr: str | None = None
    variable: str | None = None
    position: Position | None = None


class NamedCache(_Data):
    """A prefix that the provider holds under a name, as Gemini does."""

    name: str
    expires_at: float = Field(description="Unix time after which the full body is sent.")


def blocking(findings: Iterable[Ruling], waived: bool) -> list[Ruling]:
    return [f for f in findings if f.severity == "error" and not (waived and f.code == WAIVABLE)]


def enforce(errors: list[Ruling]) -> None:
    if errors:
        first = errors[0]
        refusal = Refused(first.code, first.message, attr=first.attr, position=first.position)
        line = first.position.line if first.position else None
        refusal.facts = {"line": line, "variable": first.variable, "tokens": first.tokens}
        raise refusal


class Release(_Data):
    """All that a render needs beside the version's text. It is small, and it can change."""

    template: str
    version: int
    label: str | None
    model: Model
    team_key: bytes = Field(repr=False, description="In hex. Keys fingerprints and render ids.")
    errors: list[Ruling] = Field(description="The verdict: with any entry, the version does not render.")
    warnings: list[dict[str, str]] = Field(description="Added to every render's own.")
    prefix_tokens: int
    ttls: dict[str, str] = Field(description="The planner's lifetimes, by fingerprint or tier.")
    caches: dict[str, NamedCache] = Field(description="Caches that a request may name, by fingerprint.")

    def answer(self, renderer: Renderer, variables: Mapping[str, Any]) -> Json:
        rendered = self.rendered(renderer, variables)
        if self.caches:
            rendered.request = self.naming_a_cache(renderer, rendered, variables) or rendered.request
        return self.describe(rendered)

    def rendered(self, renderer: Renderer, variables: Mapping[str, Any]) -> Rendered:
        enforce(self.errors)
        return renderer.render(variables, ttls=self.ttls)

    def describe(self, rendered: Rendered) -> Json:
        points, model = rendered.breakpoints, self.model.name
        template, version, warnings = self.template, self.version, rendered.warnings
        markers = 0
        for point in points:
            markers += point.ttl is not None
        return {
            "render_id": make_render_id(self.team_key, template, version, self.label, model, points),
            "template": template,
            "version": version,
            "model": model,
            "path": rendered.path,
            "request": rendered.request,
            "cache": {
                "fingerprint": points[0].fingerprint if points else None,
                "prefix_tokens": self.prefix_tokens if points else 0,
                "breakpoints": markers,
                "ttl": points[0].ttl if points else None,
            },
            "warnings": [*map(dict, self.warnings), *warnings] if self.warnings else warnings,
        }

    def naming_a_cache(
        self, renderer: Renderer, rendered: Rendered, variables: Mapping[str, Any]
    ) -> Json | None:
        """The body with the name of its longest live cache in place of that prefix, if it has one."""
        inputs = renderer.plan.inputs
        for point in reversed(rendered.breakpoints):
            cache = self.caches.get(point.fingerprint)
            if cache is None or cache.expires_at <= time.time():
                continue
            slow = {
                name: variables.get(name, each.declared.default)
                for name, each in inputs.items()
                if each.tier <= point.tier and (name in variables or each.declared.has_default)
            }
            prefix = renderer.warm(slow)
            if prefix and prefix.breakpoints[-1].fingerprint == point.fingerprint:
                spec = renderer.plan.spec
                if body := gemini_caches.naming(spec, self.model, prefix.turns, rendered.turns, cache.name):
                    return body
        return None


class Bundle(Release):
    """What a client fetches in order to render by itself: `Bundle.model_validate_json(body).render(...)`."""

    spec: Json
    partials: dict[str, str] = Field(description="The source of each pinned partial, by name.")

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(compile_spec(Spec.parse(self.spec), self.partials.get), self.model, self.team_key)

    def render(self, variables: Mapping[str, Any]) -> Json:
        return self.answer(self.renderer, variables)
