"""Moves and canaries of a protected label, which an editor requests and an admin approves or declines."""

from functools import partial
from typing import Unpack

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from templates_app.errors import Conflict, first_or_404
from templates_app.library import labels
from templates_app.library.canaries import CanarySettings
from templates_app.library.models import Label, LabelRequest, Version
from templates_app.library.names import clean_note
from templates_app.library.targets import LabelTarget
from templates_app.library.templates import get_template, refuse_if_archived
from templates_app.library.versions import version_of
from templates_app.serving.canaries import check_canary, set_canary
from templates_app.serving.promote import Moved, promote, proposed_target
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission

State = LabelRequest.State


def request_move(
    actor: Actor,
    name: str,
    label: str,
    number: int,
    connection: str | None = None,
    force: bool = False,
    note: str = "",
    expected: int | None = None,
    **canary: Unpack[CanarySettings],
) -> LabelRequest:
    """Refuses now what the approval would refuse. Any move of the label ends its waiting requests.

    With any of a canary's settings, it asks for that canary and for no move.
    """
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE, expected)
    _check_protected(snapshot.existing())
    refuse_if_archived(snapshot.template)
    version = version_of(snapshot.template, number)
    labels.check_fit(snapshot, version, force)
    target = proposed_target(snapshot, version, connection)
    settings = check_canary(snapshot, target, canary) if canary else None
    with transaction.atomic():
        _check_protected(labels.unmoved(snapshot) or snapshot.existing())
        requests = snapshot.template.label_requests
        if requests.filter(label=label, version=version, state=State.PENDING).exists():
            raise Conflict("already_requested", f"Version {number} is waiting for approval already.")
        request = requests.create(
            label=label,
            version=version,
            connection_id=target.connection_id,
            canary=settings,
            force=force,
            note=clean_note(note, "note"),
            requested_by=actor.name,
        )
        share = f" as a {settings['percent']:g}% canary" if settings else ""
        _record(actor, request, "requested", f"{label}: version {number}{share}", request.note)
    return request


def list_requests(actor: Actor, template: str = "", state: str = "") -> QuerySet[LabelRequest]:
    """Newest first."""
    actor.require(Permission.READ)
    found = LabelRequest.objects.filter(template__team=actor.team).select_related("template", "version")
    if template:
        found = found.filter(template=get_template(actor, template))
    if state:
        found = found.filter(state=state)
    return found.defer(*(f"version__{column}" for column in Version.BULKY)).order_by("-id")


def get_request(actor: Actor, request_id: int) -> LabelRequest:
    return first_or_404(list_requests(actor).filter(pk=request_id), "There is no such request.")


def approve(actor: Actor, request_id: int, warm: bool = True) -> Moved:
    actor.require(Permission.APPROVE)
    request = get_request(actor, request_id)
    if request.state != State.PENDING:
        raise _decided(request)
    snapshot = labels.snapshot_label(actor, request.template.name, request.label)
    version = version_of(snapshot.template, request.version.number)
    target = LabelTarget(version, request.connection_id)
    decide = partial(_decide, actor, request, State.APPROVED)
    if request.canary is None:
        return promote(actor, snapshot, target, warm, request.force, decide)
    done = set_canary(actor, snapshot, target, request.canary, warm, request.force, decide)
    label = labels.get_label(actor, request.template.name, request.label)
    return Moved(label, label.version, done.warm)


def decline(actor: Actor, request_id: int, reason: str = "") -> LabelRequest:
    """An admin declines any request, and an editor can withdraw their own."""
    actor.require(Permission.PROMOTE)
    request = get_request(actor, request_id)
    if request.requested_by != actor.name:
        actor.require(Permission.APPROVE)
    with transaction.atomic():
        _decide(actor, request, State.DECLINED, clean_note(reason, "reason"))
    return request


def _check_protected(label: Label) -> None:
    if not label.protected:
        raise Conflict("not_protected", f"`{label}` is not protected, so you can move it yourself.")


def _decide(actor: Actor, request: LabelRequest, state: str, reason: str = "") -> None:
    waiting = LabelRequest.objects.filter(pk=request.pk, state=State.PENDING)
    decided = waiting.update(state=state, decided_by=actor.name, decided_at=timezone.now(), reason=reason)
    request.refresh_from_db(fields=["state", "decided_by", "decided_at", "reason"])
    if not decided:
        raise _decided(request)
    detail = (
        f"{request.label}: version {request.version.number}, requested by {request.requested_by}. {reason}"
    )
    _record(actor, request, state, detail.strip(), reason)


def _record(actor: Actor, request: LabelRequest, verb: str, detail: str, note: str) -> None:
    audit.record(
        actor,
        f"label.{verb}",
        request.template.name,
        detail,
        label=request.label,
        version=request.version.number,
        percent=request.canary.get("percent") if request.canary else None,
        request=request.pk,
        requested_by=request.requested_by,
        note=note,
    )


def _decided(request: LabelRequest) -> Conflict:
    return Conflict("already_decided", f"This request was {request.state} by {request.decided_by}.")
