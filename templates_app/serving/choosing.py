"""Which version a render gets: its conversation's, whatever the label has done since, or else its side's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ondol.release import read_continues
from ondol.render_id import RenderFacts
from templates_app.errors import NotFound
from templates_app.library.models import Canary, LabelMove
from templates_app.library.targets import LabelTarget, past_target
from templates_app.serving.releases import Served, find
from templates_app.teams.access import Actor


def choose(
    actor: Actor,
    name: str,
    variables: Mapping[str, Any],
    label: str | None,
    number: int | None,
    model: str | None,
    continues: str | None,
    sticky_key: str | int | None,
    draw: int | None,
) -> tuple[Served, RenderFacts | None, int | None]:
    """The version, the render that `continues` names, and the draw if one chose a side of a canary."""
    if continues is not None:
        previous = read_continues(bytes(actor.team.key), name, continues)
        return _continued(actor, name, label, number, model, previous), previous, None
    served = find(actor, name, label, number, model)
    if served.canary is None:
        return served, None, None
    if draw is None:
        draw = served.canary.split.draw(None if sticky_key is None else str(sticky_key), variables)
    return served.side(draw), None, draw


def _continued(
    actor: Actor, name: str, label: str | None, number: int | None, model: str | None, previous: RenderFacts
) -> Served:
    """Only a `number` or a `model` overrules the previous render's."""
    if number not in (None, previous.version):
        return find(actor, name, label, number, model)
    if previous.label:
        with suppress(NotFound):
            for side in find(actor, name, previous.label, None, model).sides:
                if (side.version.number, side.model_name) == (previous.version, model or previous.model):
                    return side
    return find(actor, name, None, previous.version, model or previous.model)


def target_continued(served: Served, previous: RenderFacts | None) -> LabelTarget:
    """Keeps a conversation on the connection that its label named while it served this version.

    The label may name another account by now, which has neither the conversation's cache nor its thinking.
    """
    if served.release.label or not (previous and previous.label):
        return LabelTarget(served.version, served.connection_id)
    own = {"version": served.version, "label": previous.label}
    moves = LabelMove.objects.filter(**own).values_list("moved_at", "connection_id")
    canaries = Canary.objects.filter(**own).values_list("started_at", "connection_id")
    latest = moves.union(canaries).order_by("-moved_at").first()
    return past_target(served.version, latest[1] if latest else None)
