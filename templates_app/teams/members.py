"""A team's members and their roles. A team always keeps an admin."""

from django.db.models import QuerySet

from templates_app.errors import Conflict, Invalid, NotFound
from templates_app.teams import audit, keys
from templates_app.teams.access import Actor, Permission, confirm_role
from templates_app.teams.lease import changing
from templates_app.teams.models import MEMBER_ROLES, ApiKey, Invitation, Membership, Role


def list_members(actor: Actor) -> QuerySet[Membership]:
    actor.require(Permission.READ)
    return Membership.objects.filter(team=actor.team).select_related("user").order_by("user__username")


def check_role(role: str) -> None:
    if role not in dict(MEMBER_ROLES):
        raise Invalid("invalid_choice", "A member's role is viewer, editor or admin.", attr="role")


def change_role(actor: Actor, user_id: int, role: str) -> tuple[Membership, list[ApiKey]]:
    """The member, and the keys that this revoked."""
    actor.require(Permission.MANAGE_TEAM)
    check_role(role)
    with changing(actor.team, keys.TOPIC):
        member = _member(actor, user_id)
        if member.role == role:
            return member, []
        revoked = _give_up_role(actor, member, role)
        audit.record(actor, "member.role_changed", member.user.username, f"From {member.role} to {role}")
        member.role = role
        member.save(update_fields=["role"])
    return member, revoked


def remove_member(actor: Actor, user_id: int) -> tuple[Membership, list[ApiKey]]:
    """Admins may remove anyone, and anyone may leave. Gives the member, and the keys that this revoked."""
    leaving = actor.user is not None and actor.user.pk == user_id
    if not leaving:
        actor.require(Permission.MANAGE_TEAM)
    with changing(actor.team, keys.TOPIC):
        member = _member(actor, user_id)
        revoked = _give_up_role(actor, member, None)
        member.delete()
        audit.record(actor, "member.left" if leaving else "member.removed", member.user.username)
    return member, revoked


def _member(actor: Actor, user_id: int) -> Membership:
    confirm_role(actor)
    member = list_members(actor).filter(user__pk=user_id).first()
    if member is None:
        raise NotFound("not_found", "The team has no such member.")
    return member


def _give_up_role(actor: Actor, member: Membership, new_role: str | None) -> list[ApiKey]:
    """They have seen the links and keys that they made, and could use one to keep what they lose here."""
    others = list_members(actor).exclude(pk=member.pk)
    if member.role == Role.ADMIN and not others.filter(role=Role.ADMIN).exists():
        raise Conflict("last_admin", "A team always keeps an admin. Make someone else an admin first.")
    Invitation.objects.filter(team=actor.team, created_by=member.user.username).delete()
    return keys.revoke_above(actor, member.user.username, new_role)
