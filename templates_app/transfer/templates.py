"""Imports one template: its versions, and then its labels. All of it is stored, or none."""

from copy import copy
from dataclasses import dataclass, replace

from django.db import transaction
from django.db.models import Prefetch

from ondol.compiler import compile_spec
from ondol.errors import OndolError
from ondol.files.formats import digest
from ondol.importers.archive import ArchivedTemplate, ArchivedVersion, Waiver
from ondol.importers.report import Outcome
from ondol.rules import lint
from ondol.spec import Spec
from templates_app.errors import Conflict, Invalid
from templates_app.library import templates, versions
from templates_app.library.drafts import Draft, Pins
from templates_app.library.models import LABEL_LENGTH, TITLE_LENGTH, PartialVersion, Template, Version
from templates_app.library.names import NOTE_LENGTH, check_name
from templates_app.library.verdicts import errors_of
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.text import storable
from templates_app.transfer.history import Stored, believable, provenance, renumbering
from templates_app.transfer.labels import import_labels
from templates_app.transfer.partials import PartialIds


@dataclass(frozen=True, slots=True)
class _New:
    given: ArchivedVersion
    draft: Draft
    judge: Actor


class _ImportedPins(Pins):
    """Finds a partial at the version that the archive pins, else at the archive's newest, else the team's."""

    def __init__(self, actor: Actor, pinned: dict[str, int], ids: PartialIds) -> None:
        super().__init__(actor.team)
        self._pinned, self._ids = pinned, ids

    def source(self, name: str) -> str | None:
        if name not in self.found and (name in self._ids or name in self._pinned):
            rows = self._ids.get(name, {})
            row = rows.get(self._pinned.get(name, max(rows, default=0)))
            if row is None:
                raise Invalid("invalid", f"It includes the partial `{name}`, which did not come in.")
            self.found[name] = PartialVersion.objects.get(pk=row)
        return super().source(name)


def import_template(actor: Actor, given: ArchivedTemplate, outcome: Outcome, partials: PartialIds) -> None:
    existing = Template.objects.filter(team=actor.team, name=check_name(given.name)).first()
    # Linting is slow, so it comes before the transaction.
    numbers, new = _sort_versions(actor, given, existing, outcome, partials)
    if outcome.problems and not (numbers or new):
        return
    with transaction.atomic():
        template = existing or _create(actor, given, outcome)
        for each in new:
            parent = template.latest_number
            version = versions.store_version(each.judge, template, each.given.spec, each.draft, "", parent)
            Version.objects.filter(pk=version.pk).update(**provenance(actor, each.given))
            numbers.setdefault(each.given.number, version.number)
        waived = [
            _waive(actor, versions.version_of(template, numbers[each.number]), each.waiver, outcome)
            for each in given.versions
            if each.waiver and each.number in numbers
        ]
        labels, protected = import_labels(actor, template, given.labels, numbers, outcome)
        if not existing:
            Template.objects.filter(pk=template.pk).update(
                archived=given.archived,
                created_at=believable(given.created_at),
                updated_at=believable(given.updated_at),
            )
        elif new:
            outcome.notes.append(f"It was here already. Its newest version is now {template.latest_number}.")
    outcome.versions, outcome.labels = len(new), labels
    outcome.notes += renumbering(dict(sorted(numbers.items())))
    if numbers:
        _describe(versions.version_of(template, numbers[max(numbers)]), outcome)
    outcome.settle(changed=bool(not existing or new or labels or protected or any(waived)), exists=True)


def _sort_versions(
    actor: Actor, given: ArchivedTemplate, existing: Template | None, outcome: Outcome, partials: PartialIds
) -> tuple[dict[int, int], list[_New]]:
    """The numbers here of those that are here already, and the others, ready to store."""
    stored, numbers, new = _stored(existing), {}, list[_New]()
    if len({each.number for each in given.versions}) < len(given.versions):
        raise Invalid("invalid", "Two of its versions have the same number.")
    for each in given.versions:
        is_newest = each is given.versions[-1]
        try:
            pins = _ImportedPins(actor, each.partials, partials)
            plan = compile_spec(Spec.parse(each.spec), pins.source)
            if number := stored.claim(_content(each.spec, plan.partials), each.number):
                numbers[each.number] = number
                if not (new and is_newest):  # It is stored again, or an older one would be the newest here.
                    continue
            if existing and existing.archived:
                raise Conflict("archived", "The template is archived here. Unarchive it first.")
            judge = _judge(actor, each)
            model = actor.team.catalog.model(plan.spec.model)
            report = lint(plan, model, judge.team.rule_settings, fixes=is_newest)
            new.append(_New(each, Draft(plan, report, pins.of(plan)), judge))
        except OndolError as error:
            outcome.problems.append(
                f"Version {each.number}: {error.detail}" if given.versions[1:] else error.detail
            )
    return numbers, new


def _stored(template: Template | None) -> Stored:
    if template is None:
        return Stored(())
    pins = Prefetch("partials", PartialVersion.objects.select_related("partial"))
    found = template.versions.defer("report_text").prefetch_related(pins).order_by("number")
    return Stored(
        (_content(each.spec, {pin.partial.name: pin.content for pin in each.partials.all()}), each.number)
        for each in found.iterator(100)
    )


def _content(spec: dict[str, object], partials: dict[str, str]) -> object:
    return digest(spec), frozenset((name, digest(text)) for name, text in partials.items())


def _judge(actor: Actor, version: ArchivedVersion) -> Actor:
    """A verdict stands under the settings that it was given by. To bring those is as good as a waiver."""
    if not actor.can(Permission.WAIVE):
        return actor
    team = copy(actor.team)
    for setting, tokens in version.rule.items():
        setattr(team, setting, tokens)
    return replace(actor, team=team)


def _create(actor: Actor, given: ArchivedTemplate, outcome: Outcome) -> Template:
    tags = [storable(tag) for tag in given.tags if tag.strip() and len(tag) <= LABEL_LENGTH][
        : templates.MAX_TAGS
    ]
    if len(tags) < len(given.tags):
        outcome.notes.append("Tags that are blank, too long or too many are left out.")
    return templates.create_template(actor, given.name, storable(given.title[:TITLE_LENGTH]), tags)


def _waive(actor: Actor, version: Version, waiver: Waiver, outcome: Outcome) -> bool:
    if version.waived_at:
        return False
    if not actor.can(Permission.WAIVE):
        outcome.problems.append(f"The waiver of version {version.number} needs an admin to import it.")
        return False
    version.waived_by = storable(waiver.by[:NOTE_LENGTH])
    version.waiver_reason = storable(waiver.reason[:NOTE_LENGTH])
    version.waived_at = believable(waiver.at)
    version.save(update_fields=["waived_by", "waiver_reason", "waived_at"])
    detail = f"Version {version.number}, imported: {version.waiver_reason}"
    audit.record(actor, "version.waived", version.template.name, detail)
    return True


def _describe(newest: Version, outcome: Outcome) -> None:
    outcome.stranded_tokens = newest.layout["stranded_tokens"]
    outcome.cacheable_tokens = newest.layout["cacheable_tokens"]
    if errors := errors_of(newest):
        outcome.refused = True
        outcome.notes.append(
            f"Version {newest.number} does not render until it is fixed: {errors[0].message}"
        )
