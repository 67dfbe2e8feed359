"""From a version to a finished render. The server and the client both take this one path.

A `Renderer` knows only the version's text, which never changes. A `Release` has what can: the errors that
block it, the planner's TTLs and the explicit caches. A render takes two steps, and `answer` takes both:
`ready` gives the provider's request, and `describe` wraps that in the API's answer, with its render id.
"""

import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from math import inf
from typing import Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field

from ondol import formats
from ondol.catalog import Catalog, Model
from ondol.compiler import compile_spec
from ondol.conversation import Conversation
from ondol.errors import Position, RenderError, UsageError
from ondol.jsontext import Json
from ondol.render_id import RenderFacts, make_render_id, peek_render_id, read_render_id
from ondol.rendering import Rendered, Renderer
from ondol.rendering.marking import Marked, marker_for, model_name_of
from ondol.spec import Spec
from ondol.split import Split
from ondol.tiers import PrefixText, Tier

DEFAULT_LABEL = "production"
WAIVABLE = "variables_at_end"
_BYTES_PER_TOKEN = 4
_STOCK = Catalog()


class Refused(RenderError):
    """The version is stored, but an error in it keeps it from labels and renders."""

    status = 409
    facts: Json


class _Data(BaseModel):
    # Unknown fields are ignored, so that a client can read a newer server's bundle.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="hex", val_json_bytes="hex")


class StoredFinding(_Data):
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


def blocking(findings: Iterable[StoredFinding], waived: bool) -> list[StoredFinding]:
    return [f for f in findings if f.severity == "error" and not (waived and f.code == WAIVABLE)]


def enforce(errors: list[StoredFinding]) -> None:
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
    errors: list[StoredFinding] = Field(
        description="The verdict: with any entry, the version does not render."
    )
    warnings: list[dict[str, str]] = Field(description="Added to every render's own.")
    prefix_tokens: int
    ttls: dict[str, str] = Field(description="The planner's lifetimes, by fingerprint or tier.")
    caches: dict[str, NamedCache] = Field(description="Caches that a request may name, by fingerprint.")
    format: int = formats.NEWEST

    def answer(
        self, renderer: Renderer, variables: Mapping[str, Any], previous: RenderFacts | None = None
    ) -> Json:
        return self.describe(self.ready(renderer, variables, previous), previous)

    def ready(
        self, renderer: Renderer, variables: Mapping[str, Any], previous: RenderFacts | None
    ) -> Rendered:
        """As `rendered`, but where an explicit cache holds the prefix, the request names that instead."""
        rendered = self.rendered(renderer, variables, previous)
        if self.caches:
            rendered.request = self.naming_a_cache(renderer, rendered, variables) or rendered.request
        return rendered

    def rendered(
        self, renderer: Renderer, variables: Mapping[str, Any], previous: RenderFacts | None = None
    ) -> Rendered:
        """The full request, if no error blocks it. `previous` is the render that this one continues."""
        enforce(self.errors)
        return renderer.render(variables, self.ttls, previous)

    def prefix_text(self, renderer: Renderer, variables: Mapping[str, Any]) -> PrefixText:
        """What `mark` looks for, with no request built."""
        enforce(self.errors)
        return renderer.prefix_text(variables)

    def mark(
        self,
        renderer: Renderer,
        text: PrefixText,
        body: Json,
        path: str | None = None,
        previous: RenderFacts | None = None,
        catalog: Catalog = _STOCK,
        alter: bool = True,
        draw: int | None = None,
    ) -> Json | None:
        """The answer to a render, with `body` marked as its request. None if `text` is not in `body`.

        Without `alter`, as for a signed body, the render id tells of the request as it stands.
        """
        try:
            name = model_name_of(body, path, self.model)
            model = self.model if name == self.model.name else catalog.model(name)
            marked = (
                marker_for(renderer, model, self.team_key).mark(text, body, self.ttls, alter, path)
                if text
                else None
            )
        except (AttributeError, LookupError, TypeError):
            detail = (
                "`request` is not the body of a call to a model: its messages or tools have another form."
            )
            raise RenderError("invalid_request", detail, attr="request") from None
        return marked and self._answer(marked, name, marked.conversation, previous, draw)

    def describe(
        self, rendered: Rendered, previous: RenderFacts | None = None, draw: int | None = None
    ) -> Json:
        """`draw` is what chose this side of a canary."""
        # An older server could not read a render id that tells of a conversation.
        conversation = rendered.conversation if self.format >= formats.CONVERSATIONS else None
        return self._answer(rendered, self.model.name, conversation, previous, draw)

    def _answer(
        self,
        sent: Rendered | Marked,
        model: str,
        conversation: Conversation | None,
        previous: RenderFacts | None,
        draw: int | None,
    ) -> Json:
        template, version, label, points = self.template, self.version, self.label, sent.breakpoints
        if previous and previous.version == version:
            # A conversation counts under the label that it began with, wherever that has moved since.
            label, draw = previous.label, previous.draw
        render_id = make_render_id(
            self.team_key, template, version, label, model, points, conversation, sent.marking
        )
        markers = 0
        for point in points:
            markers += point.ttl is not None
        return {
            "render_id": render_id if draw is None else f"{render_id}~{draw}",
            "template": template,
            "version": version,
            "model": model,
            "path": sent.path,
            "request": sent.request,
            "new_turns": sent.new_turns,
            "config": orjson.loads(orjson.dumps(sent.config))
            if sent.config
            else {},  # The caller's own copy.
            "cache": {
                "fingerprint": points[0].fingerprint if points else None,
                "prefix_tokens": self.prefix_tokens if points else 0,
                "breakpoints": markers,
                "ttl": points[0].ttl if points else None,
            },
            "warnings": [*map(dict, self.warnings), *sent.warnings] if self.warnings else sent.warnings,
        }

    def naming_a_cache(
        self, renderer: Renderer, rendered: Rendered, variables: Mapping[str, Any]
    ) -> Json | None:
        """The body with the name of its longest live cache in place of that prefix, if it has one."""
        if renderer.has_history:
            prefix_bytes = self.prefix_tokens * _BYTES_PER_TOKEN
            if rendered.history_bytes >= explicit_cache_reach(renderer, self.ttls) * prefix_bytes:
                return None
        api, spec, inputs = renderer.dialect.explicit_caches, renderer.compiled.spec, renderer.compiled.inputs
        for point in reversed(rendered.breakpoints):
            cache = self.caches.get(point.fingerprint)
            if api is None or cache is None or cache.expires_at <= time.time():
                continue
            slow = {
                name: variables.get(name, each.declared.default)
                for name, each in inputs.items()
                if each.tier <= point.tier and (name in variables or each.declared.has_default)
            }
            prefix = renderer.warm(slow)
            if prefix is None or prefix.breakpoints[-1].fingerprint != point.fingerprint:
                continue
            if body := api.naming(spec, self.model, prefix.turns, rendered.turns, cache.name):
                return body
        return None


def explicit_cache_reach(renderer: Renderer, ttls: Mapping[str, str]) -> float:
    """How long a history may be, as a multiple of the prefix, for its request to name an explicit cache.

    A request that names one reads that cache and nothing more, where Gemini's implicit caching would have
    read the history too. So a conversation names none, unless the planner has seen implicit caching fail or
    the author set a lifetime. Even then a long one goes without, as it has little to lose.
    """
    if not renderer.has_history:
        return inf
    if renderer.compiled.spec.cache.ttl != "auto":
        return 1
    return 4 if ttls.get(str(Tier.HISTORY)) == "off" else 0


def read_continues(team_key: bytes | None, template: str, render_id: str) -> RenderFacts:
    """The render that another continues. Without `team_key`, only what its id claims."""
    try:
        facts = peek_render_id(render_id) if team_key is None else read_render_id(team_key, render_id)
    except UsageError as error:
        raise RenderError(error.code, f"`continues`: {error.detail}", attr="continues") from None
    if facts.template != template:
        detail = f"`continues` names a render of `{facts.template}`. Leave it out when the template changes."
        raise RenderError("other_template", detail, attr="continues")
    return facts


class Bundle(Release):
    """What a client fetches in order to render by itself: `Bundle.model_validate_json(body).render(...)`."""

    format: int = Field(formats.FIRST, description="The oldest format in which a client renders it rightly.")
    spec: Json
    partials: dict[str, str] = Field(description="The source of each pinned partial, by name.")

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(compile_spec(Spec.parse(self.spec), self.partials.get), self.model, self.team_key)

    def render(self, variables: Mapping[str, Any], continues: str | None = None) -> Json:
        previous = read_continues(self.team_key, self.template, continues) if continues else None
        return self.answer(self.renderer, variables, previous)


class CanaryBundle(_Data):
    split: Split
    bundle: Bundle


class LabelBundle(Bundle):
    """A client that knows no canaries reads it as a `Bundle`, and so serves the stable version."""

    canary: CanaryBundle | None = None
