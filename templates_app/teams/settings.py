"""A team's name and the two numbers of its rule."""

from templates_app.errors import Invalid
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.teams.models import NAME_LENGTH, Team
from templates_app.text import clean_line

MOST_TOKENS = 10_000_000


def get_team(actor: Actor) -> Team:
    """As it is now, and the caller's own copy."""
    actor.require(Permission.READ)
    return Team.objects.get(pk=actor.team.pk)


def update_settings(
    actor: Actor,
    name: str | None = None,
    stranded_tokens: int | None = None,
    cacheable_tokens: int | None = None,
) -> Team:
    """Changes what is given. Saved versions keep their verdicts, and the slug stays so that links do."""
    actor.require(Permission.MANAGE_TEAM)
    wanted = {
        "name": None if name is None else clean_line(name, "name", NAME_LENGTH),
        "stranded_tokens": _token_count(stranded_tokens, "stranded_tokens"),
        "cacheable_tokens": _token_count(cacheable_tokens, "cacheable_tokens"),
    }
    with changing(actor.team):
        team = get_team(actor)
        for field, value in wanted.items():
            if value is not None and value != (old := getattr(team, field)):
                setattr(team, field, value)
                team.save(update_fields=[field])
                audit.record(actor, "setting.changed", field, f"From {old} to {value}")
    return team


def _token_count(count: int | None, attr: str) -> int | None:
    if count is not None and not 0 <= count <= MOST_TOKENS:
        raise Invalid("invalid", f"`{attr}` must be from 0 to {MOST_TOKENS:,}.", attr=attr)
    return count
