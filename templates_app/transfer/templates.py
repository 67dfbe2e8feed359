"""Imports one template: its versions, and then its labels.

A short history is stored in one transaction. A long one goes in parts, and the labels with the last.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

from django.db.models import Prefetch
from django.utils import timezone

from ondol.compiler import compile_spec
from ondol.errors import OndolError
from ondol.files.formats import digest
from ondol.importers.archive import ArchivedTemplate, ArchivedVersion, Waiver
from ondol.importers.report import ImportResult
from ondol.release import WAIVABLE
from ondol.rules import Report, lint
from ondol.spec import Spec
from templates_app.errors import Conflict, Invalid
from templates_app.library import erased, templates, versions
from templates_app.library.drafts import LintedSpec, Pins
from templates_app.library.models import LABEL_LENGTH, TITLE_LENGTH, PartialVersion, Template, Version
from templates_app.library.names import NOTE_LENGTH, check_name
from templates_app.library.verdicts import errors_of
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.text import storable
from templates_app.transfer.history import Stored, believable, erased_on_either_side, provenance, renumbering
from templates_app.transfer.labels import import_labels
from templates_app.transfer.pacing import in_parts, paced_transaction
from templates_app.transfer.partials import PartialIds


@dataclass(frozen=True, slots=True)
class _New:
    given_number: int
    row: Version
    pins: list[PartialVersion]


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
            pin = self.found[name] = PartialVersion.objects.get(pk=row)
            if pin.erased_at:
                raise Invalid(
                    "invalid", f"It includes a version of the partial `{name}` that is erased here."
                )
        return super().source(name)


def import_template(
    actor: Actor, given: ArchivedTemplate, outcome: ImportResult, partials: PartialIds, waive: str = ""
) -> None:
    """`waive` is the reason for a waiver of the versions that need one, if any."""
    template = existing = actor.team.templates.filter(name=check_name(given.name), deleted=False).first()
    numbers: dict[int, int] = {}
    # Linting is slow, so it runs between the transactions.
    new = _new_versions(actor, given, existing, outcome, partials, numbers)
    for part, is_last in in_parts(new, lambda each: len(each.row.spec_text)):
        if outcome.problems and not (numbers or part):
            return
        with paced_transaction():
            template = template or _create(actor, given, outcome)
            if part:
                rows = [(each.row, each.pins) for each in part]
                versions.store_versions(actor, template, rows, template.latest_number)
            for each in part:
                numbers.setdefault(each.given_number, each.row.number)
            changed = is_last and _complete(actor, given, template, not existing, outcome, numbers, waive)
        outcome.versions += len(part)
        outcome.settle(changed=changed or outcome.versions > 0, exists=True)
        if not is_last:
            outcome.state = "partly"  # Should the next part fail.
    if existing and outcome.versions:
        outcome.notes.append(f"It was here already. Its newest version is now {existing.latest_number}.")
    outcome.notes += renumbering(dict(sorted(numbers.items())))
    if template and numbers:
        _describe(versions.version_of(template, numbers[max(numbers)]), outcome)


def _complete(
    actor: Actor,
    given: ArchivedTemplate,
    template: Template,
    is_new: bool,
    outcome: ImportResult,
    numbers: dict[int, int],
    waive: str,
) -> bool:
    """All that needs the versions to be there. Returns whether anything changed."""
    waived = [
        _waive(actor, versions.version_of(template, numbers[each.number]), each.waiver, outcome)
        for each in given.versions
        if each.waiver and each.number in numbers
    ]
    if waive and numbers:
        wanted = {max(numbers), *(label.version for label in given.labels)}
        for number in sorted(numbers[each] for each in numbers if each in wanted):
            version = versions.version_of(template, number)
            if versions.waivable_tokens(version) and _waive(
                actor, version, Waiver(by=actor.name, reason=waive, at=timezone.now()), outcome
            ):
                waived.append(True)
                outcome.notes.append(f"Version {number} breaks `variables_at_end`, which is waived.")
    outcome.labels, protected = import_labels(actor, template, given.labels, numbers, outcome)
    if is_new:
        Template.objects.filter(pk=template.pk).update(
            archived=given.archived,
            created_at=believable(given.created_at),
            updated_at=believable(given.updated_at),
        )
    return bool(is_new or outcome.labels or protected or any(waived))


def _new_versions(
    actor: Actor,
    given: ArchivedTemplate,
    existing: Template | None,
    outcome: ImportResult,
    partials: PartialIds,
    numbers: dict[int, int],
) -> Iterator[_New]:
    """Those to store. Each that is here already goes into `numbers` instead, with its number here."""
    stored, any_new = _stored(existing), False
    if len({each.number for each in given.versions}) < len(given.versions):
        raise Invalid("invalid", "Two of its versions have the same number.")
    served = {move.version for label in given.labels for move in label.history}
    served |= {label.version for label in given.labels}
    gone = erased_on_either_side(existing.versions.all(), given.versions) if existing else set()
    for each in given.versions:
        if each.number in gone:
            numbers[each.number] = each.number
            continue
        is_newest = each is given.versions[-1]
        try:
            pins = _ImportedPins(actor, each.partials, partials)
            compiled = compile_spec(Spec.parse(each.spec), pins.source)
            if number := stored.claim(_content(each.spec, compiled.partials), each.number):
                numbers[each.number] = number
                if not (any_new and is_newest):  # It is stored again, or an older one would be the newest.
                    continue
            if existing and existing.archived:
                raise Conflict("archived", "The template is archived here. Unarchive it first.")
            judge = _judge(actor, each)
            model = actor.team.catalog.model(compiled.spec.model)
            draft = LintedSpec(
                compiled, lint(compiled, model, judge.team.rule_settings, fixes=is_newest), pins.of(compiled)
            )
            if each.rule and each.number in served and actor.can(Permission.WAIVE):
                _keep_serving(draft.report)
            row, any_new = versions.unsaved_version(judge, each.spec, draft, ""), True
            for field, value in (
                provenance(actor, each) | (erased.blanks(row) if each.erased_at else {})
            ).items():
                setattr(row, field, value)
            yield _New(each.number, row, draft.pins)
        except OndolError as error:
            outcome.problems.append(
                f"Version {each.number}: {error.detail}" if given.versions[1:] else error.detail
            )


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
    """The actor, with the rule settings that the version was saved under.

    Looser settings would do what a waiver does, so only one who may waive gets them.
    """
    if not actor.can(Permission.WAIVE):
        return actor
    team = copy(actor.team)
    for setting, tokens in version.rule.items():
        setattr(team, setting, tokens)
    return replace(actor, team=team)


def _keep_serving(report: Report) -> None:
    """An exported version that held a label had no error then. Those found now only show beside it."""
    report.findings = [
        each for each in report.findings if (each.code, each.severity) != ("refused_setting", "error")
    ]


def _create(actor: Actor, given: ArchivedTemplate, outcome: ImportResult) -> Template:
    tags = [storable(tag) for tag in given.tags if tag.strip() and len(tag) <= LABEL_LENGTH][
        : templates.MAX_TAGS
    ]
    if len(tags) < len(given.tags):
        outcome.notes.append("Tags that are blank, too long or too many are left out.")
    return templates.create_template(actor, given.name, storable(given.title[:TITLE_LENGTH]), tags)


def _waive(actor: Actor, version: Version, waiver: Waiver, outcome: ImportResult) -> bool:
    if version.waived_at or version.erased_at:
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


def _describe(newest: Version, outcome: ImportResult) -> None:
    outcome.stranded_tokens = newest.layout["stranded_tokens"]
    outcome.cacheable_tokens = newest.layout["cacheable_tokens"]
    if (errors := errors_of(newest)) and not newest.erased_at:
        outcome.refused = True
        is_said = any(errors[0].message in problem for problem in outcome.problems)
        cause = "." if is_said else f": {errors[0].message}"
        outcome.notes.append(f"Version {newest.number} does not render until it is fixed{cause}")
        if all(error.code == WAIVABLE for error in errors):
            outcome.notes.append("To measure it first, an admin can import it again with a reason to waive.")
