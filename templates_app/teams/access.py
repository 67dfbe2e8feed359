"""Who may do what. Every domain function takes an `Actor` and asks it, for the API and the pages alike."""

from dataclasses import dataclass
from enum import StrEnum

from django.contrib.auth.models import User

from templates_app.errors import Forbidden, first_or_404
from templates_app.teams.models import Membership, Role, Team
from templates_app.text import storable


class Permission(StrEnum):
    """Each value completes the sentence "This role cannot ..."."""

    FETCH = "fetch templates"
    RENDER = "render templates"
    RUN = "run templates"
    WARM = "warm caches"
    REPORT_USAGE = "report usage"
    READ = "browse the team's templates, statistics and settings"
    EDIT = "edit templates and partials"
    PROMOTE = "move labels"
    APPROVE = "protect labels or move protected ones"
    WAIVE = "waive the rule"
    ERASE = "erase versions or delete templates"
    MANAGE_CONNECTIONS = "manage connections"
    MANAGE_WARMING = "change the warming budget and policy"
    MANAGE_ALERTS = "manage alert settings and channels"
    MANAGE_TEAM = "manage the team's members, keys and settings"
    READ_AUDIT = "read the audit log"


_ANYONE = frozenset({Permission.FETCH, Permission.RENDER})
_APP = _ANYONE | {Permission.RUN, Permission.WARM, Permission.REPORT_USAGE}
_VIEWER = _ANYONE | {Permission.READ}

GRANTS: dict[str, frozenset[Permission]] = {
    Role.APP: _APP,
    Role.VIEWER: _VIEWER,
    Role.EDITOR: _APP | _VIEWER | {Permission.EDIT, Permission.PROMOTE},
    Role.ADMIN: frozenset(Permission),
}


@dataclass(frozen=True, slots=True)
class Actor:
    """A member or an API key, acting in one team. A key's actor is shared by threads: never alter it."""

    team: Team
    role: str
    name: str
    user: User | None = None
    key_id: int | None = None
    importing: bool = False
    """An import's changes are logged one by one, but channels hear only of the whole."""

    @classmethod
    def of(cls, member: Membership) -> "Actor":
        return cls(member.team, member.role, member.user.username, member.user)

    @classmethod
    def system(cls, team: Team, name: str = "Ondol") -> "Actor":
        """For tasks and commands, which act on nobody's behalf."""
        return cls(team, Role.ADMIN, name)

    def can(self, permission: Permission) -> bool:
        return permission in GRANTS[self.role]

    def require(self, permission: Permission) -> None:
        if permission not in GRANTS[self.role]:
            roles = " or ".join(role for role, granted in GRANTS.items() if permission in granted)
            raise Forbidden(
                "permission_denied", f"The {self.role} role cannot {permission}. That needs the {roles} role."
            )


def actor_for(user: User, team_slug: str) -> Actor:
    """A team that the user is not in looks the same as one that does not exist."""
    memberships = Membership.objects.select_related("team")
    membership = first_or_404(
        memberships.filter(user=user, team__slug=storable(team_slug)),
        "There is no such team, or you are not a member of it.",
    )
    membership.user = user
    return Actor.of(membership)


def confirm_role(actor: Actor) -> None:
    """Call it first in a transaction that gives or takes access. It locks the team, so these go in order.

    A request that waited while its sender was removed could otherwise let them back in.
    """
    list(Team.objects.select_for_update(no_key=True).filter(pk=actor.team.pk))  # It may be gone.
    if actor.user and not actor.team.memberships.filter(user=actor.user, role=actor.role).exists():
        raise Forbidden("permission_denied", "Your role has changed meanwhile, so nothing was changed.")
