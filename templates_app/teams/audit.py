"""The log of every change in a team."""

from django.db.models import Q, QuerySet
from django.dispatch import Signal

from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import AuditEntry
from templates_app.text import storable

recorded = Signal()
"""Sent with the `entry` and its `facts`, in the change's own transaction. Channels hear of changes by it."""


def record(actor: Actor, action: str, target: str, detail: str = "", **facts: object) -> None:
    """Call it in the same transaction: `record(actor, "label.moved", "topics", "production: 2 to 3")`.

    `action` is `noun.past_verb`. `detail` is for people, and never holds a secret or a caller's value.
    `facts`, such as `version=3`, are not logged. They go into the notice, if the action has one.
    """
    entry = AuditEntry.objects.create(
        team=actor.team, actor=actor.name, action=action, target=storable(target), detail=storable(detail)
    )
    if not actor.importing:
        recorded.send(AuditEntry, entry=entry, facts=facts)


def entries(actor: Actor, search: str = "") -> QuerySet[AuditEntry]:
    """Newest first. Each word of `search` must occur in the actor, action, target or detail."""
    actor.require(Permission.READ_AUDIT)
    found = AuditEntry.objects.filter(team=actor.team).order_by("-id")
    for word in storable(search[:200]).split():
        found = found.filter(
            Q(actor__icontains=word)
            | Q(action__icontains=word)
            | Q(target__icontains=word)
            | Q(detail__icontains=word)
        )
    return found
