from collections.abc import Mapping
from typing import Any

from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.render_id import RenderFacts
from ondol.tool_selection import with_tools
from templates_app.serving.choosing import choose
from templates_app.serving.releases import Served, find
from templates_app.teams.access import Actor, Permission
from templates_app.usage import renders


def render(
    actor: Actor,
    name: str,
    variables: Mapping[str, Any],
    label: str | None = None,
    version: int | None = None,
    model: str | None = None,
    continues: str | None = None,
    request: Json | None = None,
    path: str | None = None,
    plain: bool = False,
    tools: list[str | Json] | None = None,
    sticky_key: str | int | None = None,
    draw: int | None = None,
) -> Json:
    """The provider's request, ready to send. Writes nothing, and makes no query after the first render.

    With `request`, a body that a framework built for `path`, the answer holds that body, marked.
    """
    actor.require(Permission.RENDER)
    served, previous, draw = choose(
        actor, name, variables, label, version, model, continues, sticky_key, draw
    )
    if request is not None:
        if tools is not None:
            raise RenderError("invalid", "`request` has its own tools. Leave `tools` out.", attr="tools")
        # With no `continues`, the render that gave the framework its text may have taken the other side.
        others = [] if draw is None else find(actor, name, label, version, model).sides
        for side in [served, *(each for each in others if each is not served)]:
            if marked := _marked(actor, side, variables, previous, request, path, plain):
                return marked
        detail = f"`request` lacks the opening text of `{name}` v{served.version.number}. Name its `version`."
        raise RenderError("text_not_found", detail, attr="request")
    release, renderer = served.release, served.renderer
    if tools is not None:
        renderer = with_tools(renderer, tools, release.team_key)
    rendered = release.ready(renderer, variables, previous)
    answer = release.describe(rendered, previous, draw)
    renders.count(served.version.pk)
    return answer | rendered.plain if plain else answer


def _marked(
    actor: Actor,
    served: Served,
    variables: Mapping[str, Any],
    previous: RenderFacts | None,
    request: Json,
    path: str | None,
    plain: bool,
) -> Json | None:
    """It counts no render: the one that gave the framework its text has been counted."""
    release, renderer = served.release, served.renderer
    text = release.prefix_text(renderer, variables)
    marked = release.mark(renderer, text, request, path, previous, actor.team.catalog)
    return marked | release.rendered(renderer, variables, previous).plain if marked and plain else marked
