"""The models that the pickers offer, and the one that a new template starts with."""

from ondol.spec import DIALECT_NAMES
from templates_app.connections.connections import list_connections
from templates_app.library.models import Version
from templates_app.teams.access import Actor

_USUAL = ("anthropic:claude-sonnet-5-5", "openai:gpt-6-sol", "gemini:gemini-3.5-flash")


def models_by_dialect(actor: Actor) -> list[tuple[str, list[str]]]:
    names = actor.team.catalog.names()
    return [(each, [name for name in names if name.startswith(f"{each}:")]) for each in DIALECT_NAMES]


def likely_model(actor: Actor) -> str:
    """The one that the team last saved, else one that it has a connection for."""
    versions = Version.objects.filter(template__team=actor.team).order_by("-pk")
    if last := versions.values_list("model", flat=True).first():
        return last
    dialects = tuple(f"{connection.dialect}:" for connection in list_connections(actor))
    return next(
        (name for name in (*_USUAL, *actor.team.catalog.names()) if name.startswith(dialects)), _USUAL[0]
    )
