"""Imports one partial with its versions."""

from django.db import transaction
from django.utils import timezone

from ondol.errors import OndolError, SpecError
from ondol.files.formats import digest
from ondol.files.partial_check import compile_partial
from ondol.importers.archive import ArchivedPartial
from ondol.importers.report import Outcome
from templates_app.errors import Invalid
from templates_app.library.models import Partial
from templates_app.library.names import check_name
from templates_app.library.partials import create_partial
from templates_app.teams import audit
from templates_app.teams.access import Actor
from templates_app.teams.models import Team
from templates_app.text import storable
from templates_app.transfer.history import Stored, believable, provenance, renumbering

PartialIds = dict[str, dict[int, int]]
"""The row that each of the archive's partial versions became, by name and by the archive's number."""


def import_partial(actor: Actor, given: ArchivedPartial, outcome: Outcome, ids: PartialIds) -> None:
    ids[given.name] = {}
    check_name(given.name)
    sound = []
    for each in given.versions:
        try:
            _check(given.name, each.content)
            sound.append(each)
        except OndolError as error:
            outcome.problems.append(f"Version {each.number}: {error.detail}")
    if outcome.problems and not sound:
        return
    with transaction.atomic():
        Team.objects.select_for_update(no_key=True).get(pk=actor.team.pk)
        existing = Partial.objects.filter(team=actor.team, name=given.name).first()
        partial = existing or create_partial(actor, given.name)
        texts = partial.versions.order_by("number")
        stored = Stored((digest(text), at) for text, at in texts.values_list("content", "number").iterator())
        numbers = {}
        for each in sound:
            number = stored.claim(digest(each.content), each.number)
            # The newest is stored again, or an older one would be the newest here.
            if number is None or (outcome.versions and each is sound[-1]):
                partial.latest_number += 1
                partial.versions.create(
                    number=partial.latest_number, content=each.content, **provenance(actor, each)
                )
                outcome.versions += 1
            numbers[each.number] = number or partial.latest_number
        if not existing:
            partial.created_at, partial.updated_at = (
                believable(given.created_at),
                believable(given.updated_at),
            )
        elif outcome.versions:
            partial.updated_at = timezone.now()
            outcome.notes.append("It was here already. Templates take its new text when they are next saved.")
        partial.save()
        if outcome.versions:
            audit.record(actor, "partial.imported", given.name, f"New versions: {outcome.versions}")
        rows = dict(partial.versions.values_list("number", "pk"))
    ids[given.name] = {old: rows[new] for old, new in numbers.items()}
    outcome.notes += renumbering(numbers)
    outcome.settle(changed=not existing or outcome.versions > 0, exists=True)


def _check(name: str, content: str) -> None:
    """Its own text only. What it includes is judged with each template, at the versions that one pins."""
    if storable(content) != content:
        raise Invalid("invalid", "It holds U+0000.")
    try:
        compile_partial(name, lambda included: content if included == name else "")
    except SpecError as error:
        line = error.position and error.position.partial_line
        raise Invalid(error.code, f"Line {line}: {error.reason}" if line else error.reason) from None
