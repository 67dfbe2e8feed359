"""Partials: versioned text that templates include. A template's version pins those it was saved with."""

from collections import defaultdict
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from ondol.errors import SpecError
from ondol.files.partial_check import compile_partial
from templates_app.errors import Conflict, Invalid, NotFound, first_or_404
from templates_app.library.drafts import Pins
from templates_app.library.erased import overwrite_what_is_freed
from templates_app.library.models import Label, Partial, PartialVersion, Version
from templates_app.library.names import check_name, clean_note, no_such
from templates_app.library.targets import is_served, serving, target_rows
from templates_app.library.versions import check_parent, newest_versions
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import Team
from templates_app.text import storable


@dataclass(frozen=True, slots=True)
class PartialUser:
    template: str
    version: int
    labels: list[str]
    pinned: int
    """The partial's version that it holds."""
    outdated: bool


def create_partial(actor: Actor, name: str, content: str | None = None) -> Partial:
    actor.require(Permission.EDIT)
    with transaction.atomic():
        partial, is_new = Partial.objects.get_or_create(team=actor.team, name=check_name(name))
        if not is_new:
            raise Conflict("name_taken", f"A partial named `{name}` exists already.", attr="name")
        audit.record(actor, "partial.created", name)
        return partial if content is None else save_partial_version(actor, name, content).partial


def get_partial(actor: Actor, name: str, permission: Permission = Permission.READ) -> Partial:
    actor.require(permission)
    partials = Partial.objects.filter(team=actor.team)
    partial = partials.filter(name=storable(name)).first()
    if partial is None:
        raise no_such("partial", name, partials)
    return partial


def list_partials(actor: Actor, search: str = "") -> QuerySet[Partial]:
    """By name, each with `used_by`: the number of templates that `partial_users` lists."""
    actor.require(Permission.READ)
    in_use = Q(versions__pinned_by__in=_versions_in_use(actor))
    found = Partial.objects.filter(team=actor.team, name__icontains=storable(search[:200].strip()))
    return found.annotate(
        used_by=Count("versions__pinned_by__template", filter=in_use, distinct=True)
    ).order_by("name")


def save_partial_version(
    actor: Actor, name: str, content: str, message: str = "", parent: int | None = None
) -> PartialVersion:
    """Changes no template: each takes the new text when it is next saved."""
    actor.require(Permission.EDIT)
    if storable(content) != content:
        raise Invalid("invalid", "The content holds U+0000 or half of a surrogate pair.", attr="content")
    with transaction.atomic():
        # A team's partials are saved in turn, or two saves could each close half of a cycle.
        actor.team.lock()
        partial = get_partial(actor, name)
        check_parent(partial.latest_number, parent)
        partial.latest_number += 1
        partial.updated_at = timezone.now()
        version = PartialVersion(
            partial=partial,
            number=partial.latest_number,
            content=content,
            author=actor.name,
            message=clean_note(message, "message"),
        )
        _check_compiles(actor.team, version)
        partial.save()
        version.save()
        detail = f"Version {version.number}. {version.message}".strip()
        audit.record(actor, "partial.saved", name, detail, version=version.number, note=version.message)
    return version


def restore_partial_version(
    actor: Actor, name: str, number: int, parent: int | None = None
) -> PartialVersion:
    actor.require(Permission.EDIT)
    old = get_partial_version(actor, name, number)
    if old.erased_at:
        raise NotFound("version_erased", f"Version {number} of `{name}` is erased.")
    return save_partial_version(actor, name, old.content, f"Restore version {number}", parent)


def get_partial_version(actor: Actor, name: str, number: int) -> PartialVersion:
    versions = get_partial(actor, name).versions
    return first_or_404(versions.filter(number=number), f"The partial `{name}` has no such version.")


def list_partial_versions(actor: Actor, name: str) -> QuerySet[PartialVersion]:
    return get_partial(actor, name).versions.defer("content").order_by("-number")


def partial_users(actor: Actor, name: str) -> list[PartialUser]:
    """The newest and the labelled versions that include it, directly or through another partial."""
    partial = get_partial(actor, name)
    users = _versions_in_use(actor).filter(partials__partial=partial)
    labels = defaultdict(list)
    for version_id, _, label in target_rows(Label.objects.filter(serving(pk__in=users)), "name"):
        labels[version_id].append(label)
    rows = users.order_by("template__name", "-number").values_list(
        "pk", "template__name", "number", "partials__number"
    )
    return [
        PartialUser(template, number, labels[version_id], pinned, outdated=pinned < partial.latest_number)
        for version_id, template, number, pinned in rows
    ]


def delete_partial(actor: Actor, name: str) -> None:
    """Only one that no version has pinned, and that no other partial's newest text includes."""
    with transaction.atomic():
        overwrite_what_is_freed()
        actor.team.lock()
        partial = get_partial(actor, name, Permission.EDIT)
        # Locked before the check, or a template saved meanwhile would lose its pin.
        list(partial.versions.select_for_update().values_list("pk"))
        if user := Version.objects.filter(partials__partial=partial).defer(*Version.BULKY).first():
            raise Conflict("in_use", f"`{name}` is part of `{user.template}`, version {user.number}.")
        if including := _including(partial):
            raise Conflict("in_use", f"The partial `{including}` includes `{name}`. Take it out there first.")
        partial.delete()
        actor.team.audit_entries.filter(action="partial.saved", target=name).update(detail="")
        audit.record(actor, "partial.deleted", name)


def _including(partial: Partial) -> str | None:
    newest = PartialVersion.objects.filter(partial__team=partial.team_id, number=F("partial__latest_number"))
    mentioning = newest.exclude(partial=partial).filter(content__contains=partial.name)
    for name, content in mentioning.order_by("partial__name").values_list("partial__name", "content"):
        # With every other partial empty, so that one which is broken hides nothing.
        if partial.name in compile_partial(name, defaultdict(str, {name: content}).__getitem__).partials:
            return name
    return None


def _versions_in_use(actor: Actor) -> QuerySet[Version]:
    newest = Q(pk__in=newest_versions(actor.team.templates.filter(archived=False)))
    return Version.objects.filter(newest | is_served(), template__team=actor.team)


def _check_compiles(team: Team, version: PartialVersion) -> None:
    try:
        compile_partial(version.partial.name, Pins(team, [version]).source)
    except SpecError as error:
        invalid = Invalid(error.code, error.reason, attr="content")
        if (at := error.position) and at.partial:
            invalid = Invalid(
                error.code, f"Partial `{at.partial}`, line {at.partial_line}: {error.reason}", attr="content"
            )
            invalid.position = at
        raise invalid from None
