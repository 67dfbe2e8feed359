"""Versions: immutable, numbered specs, each with the verdict that it got when it was saved."""

from collections.abc import Iterable

import orjson
from django.db import transaction
from django.db.models import OuterRef, Prefetch, QuerySet, Subquery
from django.utils import timezone

from ondol.release import WAIVABLE
from ondol.rules import Comparison, compare
from templates_app.errors import Clash, Conflict, NotFound
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.drafts import LintedSpec, lint_spec
from templates_app.library.models import MAX_NUMBER, Label, PartialVersion, Template, Version
from templates_app.library.names import NOTE_LENGTH, clean_note
from templates_app.library.templates import create_template, get_template, lock, refuse_if_archived
from templates_app.library.verdicts import errors_of, stored_form, verdict_of
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.text import clean_line


def save_version(
    actor: Actor,
    name: str,
    spec: object,
    message: str = "",
    parent: int | None = None,
    pins: Iterable[PartialVersion] = (),
) -> Version:
    """`parent` is the version that the author started from, or 0 for none. It must be the newest."""
    template = get_template(actor, name, Permission.EDIT)
    _check_room(template, parent)
    return store_version(actor, template, spec, lint_spec(actor, spec, pins), message, parent)


def restore_version(actor: Actor, name: str, number: int, parent: int | None = None) -> Version:
    """Saves an old version as the newest, with the partials that it had."""
    old = get_version(actor, name, number, Permission.EDIT)
    return save_version(actor, name, old.spec, f"Restore version {number}", parent, old.partials.all())


def duplicate_template(actor: Actor, name: str, new_name: str, number: int | None = None) -> Template:
    """A new template whose first version is `number`, or the newest. Labels and waivers stay behind."""
    source = get_template(actor, name, Permission.EDIT)
    number = number or source.newest_kept()
    old = get_version(actor, name, number) if number else None
    draft = lint_spec(actor, old.spec, old.partials.all()) if old else None
    with transaction.atomic():
        copy = create_template(actor, new_name, source.title, [tag.name for tag in source.tags.all()])
        if old and draft:
            store_version(actor, copy, old.spec, draft, f"Copy of {name}, version {number}", None)
    return copy


def get_version(actor: Actor, name: str, number: int, permission: Permission = Permission.READ) -> Version:
    version = version_of(get_template(actor, name, permission), number)
    if version.erased_at:
        raise NotFound("version_erased", f"An admin has erased version {number} of `{name}`.")
    return version


def version_of(template: Template, number: int) -> Version:
    """The spec and the report load when first used. It may be an erased one."""
    found = template.versions.defer(*Version.BULKY)
    version = found.filter(number=number).first() if 0 < number <= MAX_NUMBER else None
    if version is None:
        newest = f"The newest is {template.latest_number}." if template.latest_number else "It has none yet."
        raise NotFound("not_found", f"`{template.name}` has no such version. {newest}")
    return version


def list_versions(actor: Actor, name: str) -> QuerySet[Version]:
    """Newest first, with their `labels`."""
    versions = get_template(actor, name).versions.defer(*Version.BULKY)
    return versions.prefetch_related(Prefetch("labels", Label.objects.order_by("name"))).order_by("-number")


def newest_versions(templates: QuerySet[Template]) -> QuerySet[Version]:
    """Each one's newest that is not erased."""
    kept = Version.objects.filter(template=OuterRef("pk"), erased_at=None).order_by("-number")
    return Version.objects.filter(pk__in=templates.values_list(Subquery(kept.values("pk")[:1])))


def pinned_partials(version: Version) -> dict[str, int]:
    return dict(version.partials.order_by("partial__name").values_list("partial__name", "number"))


def waive_rule(actor: Actor, name: str, number: int, reason: str) -> Version:
    """Lets a version that breaks "variables at the end" be served, and later ones that strand no more."""
    version = get_version(actor, name, number, Permission.WAIVE)
    reason = clean_line(reason, "reason", NOTE_LENGTH)
    with changing(actor.team, name):
        version.refresh_from_db(fields=["waived_at"])
        if not any(error.code == WAIVABLE for error in errors_of(version)):
            why = "has a waiver already" if version.waived_at else f"has no `{WAIVABLE}` error to waive"
            raise Conflict("nothing_to_waive", f"Version {number} {why}.")
        version.waived_by, version.waiver_reason, version.waived_at = actor.name, reason, timezone.now()
        version.save(update_fields=["waived_by", "waiver_reason", "waived_at"])
        audit.record(actor, "version.waived", name, f"Version {number}: {reason}")
    return version


def comparison(old: Version, new: Version) -> Comparison:
    """Whether going from `old` to `new` restarts the cache, why, and which variables become required."""
    model = new.template.team.catalog.model
    return compare(compiled_for(old), model(old.model), compiled_for(new), model(new.model))


def store_version(
    actor: Actor, template: Template, spec: object, draft: LintedSpec, message: str, parent: int | None
) -> Version:
    version = unsaved_version(actor, spec, draft, message)
    with transaction.atomic():
        waived = waiver_that_covers(lock(template), waivable_tokens(version))
        if waived:
            version.waived_by, version.waived_at = waived.waived_by, waived.waived_at
            version.waiver_reason = waived.waiver_reason
        store_versions(actor, template, [(version, draft.pins)], parent)
        if waived:
            detail = f"Version {version.number}: the waiver of version {waived.number} carries over."
            audit.record(actor, "version.waived", template.name, detail)
    return version


def waiver_that_covers(template: Template, tokens: int) -> Version | None:
    """The newest waived version that strands at least this many tokens, unless there are none."""
    if not tokens:
        return None
    waived = template.versions.exclude(waived_at=None).defer(*Version.BULKY).order_by("-number")
    return next((each for each in waived.iterator(100) if waivable_tokens(each) >= tokens), None)


def waivable_tokens(version: Version) -> int:
    """The stranded tokens of its `variables_at_end` error, or 0 if it has none."""
    errors = (each for each in verdict_of(version).findings if each.severity == "error")
    return sum(each.tokens or 0 for each in errors if each.code == WAIVABLE)


def unsaved_version(actor: Actor, spec: object, draft: LintedSpec, message: str) -> Version:
    report = draft.report
    return Version(
        model=draft.compiled.spec.model,
        spec_text=orjson.dumps(spec).decode(),
        report_text=report.model_dump_json(),
        verdict_text=stored_form(report, actor.team),
        prefix_tokens=report.layout.prefix_tokens,
        cacheable_tokens=report.layout.cacheable_tokens,
        author=actor.name,
        message=clean_note(message, "message"),
    )


def store_versions(
    actor: Actor, template: Template, new: list[tuple[Version, list[PartialVersion]]], parent: int | None
) -> None:
    """Numbers and stores them, each with the partials that it pins."""
    pinned, Pin = {pin.pk for _, pins in new for pin in pins}, Version.partials.through
    with transaction.atomic():
        _check_room(lock(template), parent)
        if PartialVersion.objects.filter(pk__in=pinned, erased_at=None).count() < len(pinned):
            raise Conflict(
                "partial_deleted", "A partial that it includes has been erased or deleted meanwhile."
            )
        for version, _ in new:
            template.latest_number += 1
            version.template, version.number = template, template.latest_number
        template.save(update_fields=["latest_number"])
        first, *_ = stored = Version.objects.bulk_create(version for version, _ in new)
        Pin.objects.bulk_create(Pin(version=each, partialversion=pin) for each, pins in new for pin in pins)
        one = f"Version {first.number}. {first.message}".strip()
        several = f"Versions {first.number} to {template.latest_number}."
        detail = several if stored[1:] else one
        audit.record(actor, "version.saved", template.name, detail, version=first.number, note=first.message)


def _check_room(template: Template, parent: int | None) -> None:
    refuse_if_archived(template)
    # Erased versions hold no change that could be missed.
    if parent is None or not (parent < template.latest_number and template.newest_kept() <= parent):
        check_parent(template.latest_number, parent)


def check_parent(newest: int, parent: int | None) -> None:
    if parent is not None and parent != newest:
        raise Clash(
            "stale_parent",
            f"You started from version {parent}, but the newest is {newest}. Look at its changes first.",
            attr="parent",
            newest=newest,
        )
