"""A render with holes left in it, for a client that has no compiler.

The renderer runs once with a mark in place of each variable. `Post: {{ post }}` comes out as the block
`<marker>post<marker>`, and the client puts each request's text there. That equals a real render as long as
the text decides nothing but the block's content. It decides more in two cases: a slow variable's text goes
into fingerprints, which choose lifetimes, and a blank block is left out. For those the client asks for
another prerender, which has these texts in place.

In an outage it cannot ask. It does without the slow fingerprints then, and for blank blocks it has
`blank_cases`. If `{{ tenant }}` and `{{ doc }}` each make up a block, those are three more prerenders: with
the first empty, with the second, and with both.
"""

import copy
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, islice
from typing import Literal

import orjson
from pydantic import BaseModel, Field

from ondol import limits
from ondol.compiler import CompiledMessage, Hole, Input
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.release import Release
from ondol.rendering import Renderer
from ondol.rendering.outline import Segment
from ondol.sandbox.printing import to_text
from ondol.spec import JsonType, Variable
from ondol.tiers import Tier

Shaping = Literal["always", "if_blank", "never"]

# JSON takes up to six bytes for a character, and the rest leaves room for names.
_REQUEST_CHARACTERS = limits.REQUEST_BYTES // 8
# Every mix of four blocks, unless the prompt is very long.
_MOST_BLANK_CASES = 15
_BLANK_CASES_BYTES = 8 * limits.MB


class PrerenderVariable(BaseModel):
    name: str
    type: JsonType
    required: bool
    default_text: str
    shapes_request: Shaping = Field(description="When its text calls for a prerender of its own.")


class ExpiringRequest(BaseModel):
    request: Json
    expires_at: float = Field(description="Unix time.")


class Prerender(BaseModel):
    answer: Json = Field(description="The answer to a `plain` render, with holes in its strings.")
    marker: str = Field(description="A hole is a variable's name between two of these.")
    variables: list[PrerenderVariable]
    constants: list[str]
    max_characters: int = Field(description="Of all the texts together. With more, render on the server.")
    naming_a_cache: ExpiringRequest | None = Field(description="The request to send while its cache lives.")
    bare_blocks: list[list[str]] = Field(description="The variables of each block that has no fixed text.")
    blank_cases: list["BlankCase"]


class BlankRefusal(BaseModel):
    code: str
    detail: str


class BlankCase(BaseModel):
    blocks: list[int] = Field(description="Those of `bare_blocks` that are blank.")
    prerender: Prerender | None = None
    refusal: BlankRefusal | None = None


def prerender(release: Release, renderer: Renderer, texts: Mapping[str, str]) -> Prerender | None:
    """With `texts` in place and holes for the other variables. None if only the server can render it."""
    try:
        return _prerender(release, renderer, texts)
    except RenderError:
        return None


def with_blank_cases(release: Release, renderer: Renderer) -> Prerender | None:
    """With holes for all variables. The cases with the fewest blank blocks come first."""
    if (general := prerender(release, renderer, {})) is None:
        return None
    blocks = general.bare_blocks
    mixes = (mix for count in range(len(blocks)) for mix in combinations(range(len(blocks)), count + 1))
    most = min(_MOST_BLANK_CASES, _BLANK_CASES_BYTES // len(orjson.dumps(general.answer)))
    for mix in islice(mixes, most):
        case = BlankCase(blocks=list(mix))
        try:
            case.prerender = _prerender(release, renderer, {name: "" for at in mix for name in blocks[at]})
        except RenderError as error:
            case.refusal = BlankRefusal(code=error.code, detail=error.detail)
        general.blank_cases.append(case)
    return general


def _prerender(release: Release, renderer: Renderer, texts: Mapping[str, str]) -> Prerender | None:
    compiled = renderer.compiled
    has_logic = any(isinstance(each, CompiledMessage) and each.needs_program for each in compiled.messages)
    if has_logic or compiled.attaching or any(each.is_placeholder for each in compiled.inputs.values()):
        return None
    marker, shaping = secrets.token_hex(16), _shaping(renderer)
    # With spaces around it, a mark shows whether a dialect trims the text that it stands for.
    values = {name: texts.get(name, f" {marker}{name}{marker} ") for name in compiled.inputs}
    renderer = _taking_text(renderer)
    rendered = release.rendered(renderer, values)
    answer = release.describe(rendered)
    if any(shapes == "always" and name not in texts for name, shapes in shaping.items()):
        # The fingerprints of marks would stand for no real prefix.
        fixed = tuple(point for point in rendered.breakpoints if point.tier is Tier.FIXED)
        answer["render_id"] = release.describe(replace(rendered, breakpoints=fixed))["render_id"]
        answer["cache"]["fingerprint"] = fixed[0].fingerprint if fixed else None
    named = release.naming_a_cache(renderer, rendered, values) if release.caches else None
    written, count = re.subn(
        rf" ({marker}[^ ]+?{marker}) ", r"\1", orjson.dumps([answer | rendered.plain, named]).decode()
    )
    if written.count(marker) != 2 * count:
        return None
    answer, named = orjson.loads(written)
    holes = sum(isinstance(part, Hole) for segment in renderer.outline for part in segment.parts)
    room = limits.RENDERED_CHARACTERS - sum(
        len(part) for segment in renderer.outline for part in segment.parts if isinstance(part, str)
    )
    ends = [
        cache.expires_at for point in rendered.breakpoints if (cache := release.caches.get(point.fingerprint))
    ]
    return Prerender(
        answer=answer,
        marker=marker,
        variables=[_described(each, shaping.get(name, "never")) for name, each in compiled.inputs.items()],
        constants=list(compiled.constants),
        max_characters=min(_REQUEST_CHARACTERS, room // max(holes, 1)),
        naming_a_cache=ExpiringRequest(request=named, expires_at=min(ends)) if named else None,
        bare_blocks=_bare_blocks(renderer),
        blank_cases=[],
    )


def _shaping(renderer: Renderer) -> dict[str, Shaping]:
    shaping: dict[str, Shaping] = {name: "if_blank" for block in _bare_blocks(renderer) for name in block}
    for segment in renderer.outline:
        if segment.tier < Tier.HISTORY:
            shaping |= dict.fromkeys(_variables_in(segment), "always")
    return shaping


def _bare_blocks(renderer: Renderer) -> list[list[str]]:
    return [
        names
        for segment in renderer.outline
        if (names := _variables_in(segment))
        and not any(isinstance(part, str) and part.strip() for part in segment.parts)
    ]


def _variables_in(segment: Segment) -> list[str]:
    return [part.variable for part in segment.parts if isinstance(part, Hole)]


def _taking_text(renderer: Renderer) -> Renderer:
    """The client has checked each value's type and printed it."""
    untyped = {name: replace(each, declared=Variable()) for name, each in renderer.compiled.inputs.items()}
    copied = copy.copy(renderer)
    copied.compiled = replace(renderer.compiled, inputs=untyped)
    return copied


def _described(variable: Input, shapes_request: Shaping) -> PrerenderVariable:
    return PrerenderVariable(
        name=variable.name,
        type=variable.declared.type,
        required=variable.required,
        default_text=to_text(variable.declared.default),
        shapes_request=shapes_request,
    )
