"""Invitation links. Each is for one address, works once and expires. They are the only way to an account."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from templates_app.errors import Conflict, Forbidden, NotFound
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.members import check_role, list_members
from templates_app.teams.models import Invitation, Membership
from templates_app.teams.tokens import digest_of, new_secret
from templates_app.teams.users import clean_email, new_user, save_new

LIFETIME = timedelta(days=7)

_GONE = "This invitation has been used or withdrawn, or the link is incomplete. Ask for a new one."


def invite(actor: Actor, email: str, role: str) -> tuple[Invitation, str]:
    """The invitation and its token, which cannot be had again. An earlier link for the address ends."""
    invitations = list_invitations(actor)
    email = clean_email(email)
    check_role(role)
    if list_members(actor).filter(user__email=email).exists():
        raise Conflict("already_member", f"{email} is already a member.", attr="email")
    token = new_secret()
    with transaction.atomic():
        invitations.filter(email=email).delete()
        invitation = Invitation.objects.create(
            team=actor.team,
            email=email,
            role=role,
            digest=digest_of(token),
            created_by=actor.name,
            expires_at=timezone.now() + LIFETIME,
        )
        audit.record(actor, "invitation.created", email, f"As {role}")
    return invitation, token


def list_invitations(actor: Actor) -> QuerySet[Invitation]:
    actor.require(Permission.MANAGE_TEAM)
    return Invitation.objects.filter(team=actor.team).order_by("-id")


def withdraw(actor: Actor, invitation_id: int) -> None:
    with transaction.atomic():
        invitation = list_invitations(actor).filter(pk=invitation_id).first()
        if invitation is None:
            raise NotFound("not_found", "There is no such invitation. It may have been used already.")
        invitation.delete()
        audit.record(actor, "invitation.withdrawn", invitation.email)


def find(token: str) -> Invitation:
    invitation = Invitation.objects.select_related("team").filter(digest=digest_of(token)).first()
    if invitation is None:
        raise NotFound("link_used", _GONE)
    if invitation.expired:
        raise NotFound(
            "link_expired", f"This invitation has expired. Ask {invitation.created_by} for a new one."
        )
    return invitation


def accept(token: str, user: User) -> Actor:
    invitation = find(token)
    if user.email.lower() != invitation.email:
        raise Forbidden("wrong_account", f"This invitation is for {invitation.email}, not for {user.email}.")
    with transaction.atomic():
        deleted, _ = invitation.delete()
        if not deleted:
            raise NotFound("link_used", _GONE)
        member, _ = Membership.objects.get_or_create(
            team=invitation.team, user=user, defaults={"role": invitation.role}
        )
        actor = Actor(invitation.team, member.role, user.email, user)
        audit.record(
            actor, "member.joined", user.email, f"As {member.role}, invited by {invitation.created_by}"
        )
    return actor


def accept_as_new_user(token: str, password: str) -> Actor:
    user = new_user(find(token).email, password)
    with transaction.atomic():
        save_new(user)
        return accept(token, user)
