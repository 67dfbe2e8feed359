"""A team's members and their roles. A team always keeps an admin."""

from django.db import transaction
from django.db.models import QuerySet

from templates_app.errors import Conflict, Invalid, NotFound
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import MEMBER_ROLES, Invitation, Membership, Role, Team


def list_members(actor: Actor) -> QuerySet[Membership]:
    actor.require(Permission.READ)
    return Membership.objects.filter(team=actor.team).select_related("user").order_by("user__email")


def check_role(role: str) -> None:
    if role not in dict(MEMBER_ROLES):
        raise Invalid("invalid_choice", "A member's role is viewer, editor or admin.", attr="role")


def change_role(actor: Actor, user_id: int, role: str) -> Membership:
    actor.require(Permission.MANAGE_TEAM)
    check_role(role)
    with transaction.atomic():
        member = _member_in_turn(actor, user_id)
        if member.role != role:
            _give_up_role(member)
            audit.record(actor, "member.role_changed", member.user.email, f"From {member.role} to {role}")
            member.role = role
            member.save(update_fields=["role"])
    return member


def remove_member(actor: Actor, user_id: int) -> Membership:
    """Admins may remove anyone, and anyone may leave."""
    leaving = actor.user is not None and actor.user.pk == user_id
    if not leaving:
        actor.require(Permission.MANAGE_TEAM)
    with transaction.atomic():
        member = _member_in_turn(actor, user_id)
        _give_up_role(member)
        member.delete()
        audit.record(actor, "member.left" if leaving else "member.removed", member.user.email)
    return member


def _member_in_turn(actor: Actor, user_id: int) -> Membership:
    """Locks the team first. Otherwise two admins could each step down, counting on the other to stay."""
    list(Team.objects.select_for_update(no_key=True).filter(pk=actor.team.pk))
    member = list_members(actor).filter(user__pk=user_id).first()
    if member is None:
        raise NotFound("not_found", "The team has no such member.")
    return member


def _give_up_role(member: Membership) -> None:
    if member.role != Role.ADMIN:
        return
    if not Membership.objects.filter(team_id=member.team_id, role=Role.ADMIN).exclude(pk=member.pk).exists():
        raise Conflict("last_admin", "A team always keeps an admin. Make someone else an admin first.")
    # They have seen these links, and could use one to come back.
    Invitation.objects.filter(team_id=member.team_id, created_by=member.user.email).delete()
