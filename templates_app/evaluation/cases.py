"""A template's test cases."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import TypeVar

from django.db import transaction
from django.db.models import Model, Q, QuerySet
from pydantic import BaseModel

from ondol.evaluation.cases import MOST_CASES, NAME_LENGTH, Case
from ondol.evaluation.columns import Column, columns_of
from ondol.evaluation.reading import read_cases
from ondol.limits import MB
from templates_app.errors import Conflict, Invalid, TooLarge, first_or_404
from templates_app.evaluation.models import CaseResult, StoredCase
from templates_app.library import erased
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Template, Version
from templates_app.library.targets import is_served
from templates_app.library.templates import get_template, lock
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.text import clean_line, storable

M = TypeVar("M", bound=Model)

TEMPLATE_BYTES = 256 * MB
_BATCH_BYTES = 2 * MB
_BATCH_ROWS = 200


class AddedCases(BaseModel):
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    notes: list[str] = []


def add_cases(
    actor: Actor, name: str, cases: Iterable[Case], source: str = "", sync: bool = False
) -> AddedCases:
    """Stores all or none. A case replaces the one with its name. Call it only when a person has asked.

    `source` says where they came from. With `sync`, that source's other cases leave the list.
    """
    template = get_template(actor, name, Permission.EDIT)
    source = storable(source)[:NAME_LENGTH]
    if sync and not source:
        raise Invalid("required", "`sync` needs a `source`, such as the file's name.", attr="source")
    given = _as_rows(actor, template, cases, source)
    with transaction.atomic():
        listed = lock(template).cases.filter(listed=True)
        counts, leaving, kept, kept_sizes = AddedCases(), [], [], []
        for pk, key, digest, size, came_from in listed.values_list("pk", "name", "digest", "size", "source"):
            if key in given and given[key].digest != digest:
                counts.replaced += 1
                leaving.append(pk)
            elif key not in given and sync and came_from == source:
                counts.removed += 1
                leaving.append(pk)
            else:
                kept_sizes.append(size)
                if given.pop(key, None):
                    kept.append(pk)
        counts.added, counts.unchanged = len(given) - counts.replaced, len(kept)
        _refuse_too_many([*kept_sizes, *(row.size for row in given.values())])
        listed.filter(pk__in=leaving).update(listed=False)
        if sync:
            listed.filter(pk__in=kept).update(source=source)
        StoredCase.objects.bulk_create(given.values(), _BATCH_ROWS)
        if given or leaving:
            detail = f"{counts.added:,} added, {counts.replaced:,} replaced, {counts.removed:,} removed"
            audit.record(actor, "cases.saved", name, detail)
    return counts


def add_cases_file(actor: Actor, name: str, file_name: str, text: str, sync: bool = False) -> AddedCases:
    """A table's cells get the types that the newest version gives its variables."""
    file = read_cases(text, columns_for(get_template(actor, name, Permission.EDIT)))
    return add_cases(actor, name, file.cases, file_name, sync).model_copy(update={"notes": file.notes})


def columns_for(template: Template) -> dict[str, Column]:
    """The variables of its newest version, and of those that its labels serve."""
    newest = template.newest_kept()
    if not newest:
        raise Conflict("no_version", "Save a first version, which says what variables a case has.")
    versions = template.versions.filter(Q(number=newest) | is_served()).defer(*Version.BULKY)
    return columns_of(map(compiled_for, versions.order_by("-number")))


def _as_rows(actor: Actor, template: Template, cases: Iterable[Case], source: str) -> dict[str, StoredCase]:
    rows: dict[str, StoredCase] = {}
    for case in cases:
        key, content = clean_line(case.key, "name", NAME_LENGTH), case.content()
        digest = blake2b(content, digest_size=16).hexdigest()
        if key in rows and rows[key].digest != digest:
            raise Invalid("name_taken", f"Two different cases are called `{key}`. Rename one.", attr="cases")
        rows[key] = StoredCase(
            template=template,
            name=key,
            source=source,
            added_by=actor.name,
            digest=digest,
            size=len(content),
            content=content.decode(),
        )
        if len(rows) > MOST_CASES:
            break
    _refuse_too_many([row.size for row in rows.values()])
    return rows


def _refuse_too_many(sizes: list[int]) -> None:
    if len(sizes) > MOST_CASES or sum(sizes) > TEMPLATE_BYTES:
        detail = f"A template can have {MOST_CASES:,} test cases, of {TEMPLATE_BYTES // MB} MB in all."
        raise TooLarge("too_many_cases", f"{detail} None was added.", attr="cases")


def list_cases(actor: Actor, name: str) -> QuerySet[StoredCase]:
    """In the order in which they were added."""
    return get_template(actor, name).cases.filter(listed=True).order_by("pk")


def get_case(actor: Actor, name: str, case_id: int, permission: Permission = Permission.READ) -> StoredCase:
    cases = get_template(actor, name, permission).cases.filter(pk=case_id)
    return first_or_404(cases, "There is no such test case.")


def in_batches(rows: QuerySet[M], size_field: str = "size") -> Iterator[M]:
    """Holds a few megabytes of cases at a time, and no open query."""
    batch, size = [], 0
    for pk, own_size in rows.values_list("pk", size_field):
        batch.append(pk)
        size += own_size
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_ROWS:
            yield from rows.filter(pk__in=batch)
            batch, size = [], 0
    yield from rows.filter(pk__in=batch)


def delete_cases(actor: Actor, name: str, case_id: int | None = None) -> None:
    """One case or all, with their earlier forms and every answer to them, which may quote the values."""
    template = get_template(actor, name, Permission.EDIT)
    doomed = template.cases.all()
    if case_id is not None:
        doomed = doomed.filter(name=get_case(actor, name, case_id).name)
    with transaction.atomic():
        lock(template)
        erased.overwrite_what_is_freed()
        hold_off_workers(template)
        count = doomed.filter(listed=True).count()
        doomed.only("pk").delete()
        audit.record(actor, "cases.deleted", name, f"{count:,} deleted")


def hold_off_workers(template: Template) -> None:
    """For a transaction that deletes results. An answer that came meanwhile would make its commit fail."""
    running = template.test_runs.filter(ended_at=None).select_for_update()
    list(running.values_list("pk"))
    claimed = CaseResult.objects.filter(run__in=template.test_runs.all(), claimed_until__isnull=False)
    list(claimed.select_for_update().values_list("pk"))
