"""An import, from the uploaded files to the report. Running it again adds only what is missing."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import orjson
from django.http import HttpRequest
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ondol import limits
from ondol.errors import OndolError
from ondol.importers import DEFAULT_MODEL, Braces, TextRole
from ondol.importers.archive import Archive, Named, Settings
from ondol.importers.reading import Upload, read_uploads
from ondol.importers.report import ImportReport, ImportResult
from ondol.jsontext import Json
from ondol.validation import first_problem
from templates_app.errors import Invalid, TooLarge
from templates_app.library.models import Version
from templates_app.library.names import NOTE_LENGTH
from templates_app.teams import audit, lease, overrides
from templates_app.teams.access import Actor, Permission
from templates_app.teams.teams import get_team, update_settings
from templates_app.text import clean_line
from templates_app.transfer.partials import PartialIds, import_partial
from templates_app.transfer.templates import import_template

STREAM_TYPE = "application/x-ndjson"
STREAM_HEADERS = {"X-Accel-Buffering": "no"}
_MOST_REMARKS = 20
_MOST_NAMES = 5


class ImportCall(BaseModel):
    model_config = ConfigDict(extra="forbid")

    files: list[Upload] = Field(min_length=1, max_length=limits.IMPORT_FILES, fail_fast=True)
    model: str = Field(DEFAULT_MODEL, description="For prompts that name none.")
    role: TextRole = Field(
        "auto", description="Of a prompt that is plain text. `auto` goes by its file's name."
    )
    braces: Braces = Field(
        "auto",
        description="How `{name}` is read: as `python` formats it, as a variable beside `{{name}}` (`both`), "
        "or as `text`. `auto` skips a prompt where that is not clear.",
    )
    settings: bool = Field(
        False,
        description="Take an export's rule settings and model overrides, though the team has templates.",
    )
    waive: str = Field(
        "", description="An admin's reason to waive `variables_at_end` for newest and labelled versions."
    )
    stream: bool = Field(False, description="Answer in JSON Lines: `done` of `total`, and last the report.")

    @classmethod
    def read(cls, actor: Actor, body: HttpRequest, length: int) -> "ImportCall":
        """An import may be larger than other bodies, so it is read only for one who may import."""
        actor.require(Permission.EDIT)
        if length > limits.IMPORT_BYTES:
            detail = f"An import is at most {limits.IMPORT_BYTES // limits.MB} MB. Send it in parts."
            raise TooLarge("body_too_large", detail)
        try:
            return cls.model_validate_json(body.read(length).removeprefix(codecs.BOM_UTF8) or b"{}")
        except ValidationError as error:
            attr, detail = first_problem(error)
            raise Invalid("invalid", detail, attr=attr) from None


@dataclass(frozen=True, slots=True)
class Progress:
    done: int
    total: int
    name: str


def start_import(actor: Actor, call: ImportCall) -> Iterator[Progress | ImportReport]:
    """Raises at once, or gives the steps: progress before each template and partial, and last the report."""
    actor.require(Permission.EDIT)
    actor.team.catalog.model(call.model)
    if call.waive:
        actor.require(Permission.WAIVE)
    reason = clean_line(call.waive, "waive", NOTE_LENGTH) if call.waive else ""
    archive, unread = read_uploads(call.files, call.model, call.role, call.braces)
    return _steps(actor, archive, unread, call.settings, reason)


def import_files(actor: Actor, call: ImportCall) -> ImportReport:
    return next(step for step in start_import(actor, call) if isinstance(step, ImportReport))


def as_lines(
    steps: Iterator[Progress | ImportReport], shown: Callable[[ImportReport], Json]
) -> Iterator[bytes]:
    for step in steps:
        yield orjson.dumps(step if isinstance(step, Progress) else shown(step)) + b"\n"


def _steps(
    actor: Actor, archive: Archive, outcomes: list[ImportResult], take_settings: bool, waive: str
) -> Iterator[Progress | ImportReport]:
    if archive.settings:
        outcomes.append(_import_settings(actor, archive.settings, take_settings))
    actor = replace(actor, team=get_team(actor), importing=True)
    ids: PartialIds = {}
    jobs: list[tuple[Literal["partial", "template"], Named, Callable[[ImportResult, PartialIds], None]]] = []
    jobs += [("partial", each, partial(import_partial, actor, each)) for each in archive.partials]
    jobs += [
        ("template", each, partial(import_template, actor, each, waive=waive)) for each in archive.templates
    ]
    try:
        for done, (kind, given, run) in enumerate(jobs):
            yield Progress(done, len(jobs), given.name)
            outcome = ImportResult(
                kind=kind,
                name=given.name[:200],
                source=given.source,
                notes=given.notes,
                problems=given.losses,
            )
            try:
                run(outcome, ids)
            except OndolError as error:
                outcome.problems.append(error.detail)
            outcome.notes, outcome.problems = _few(outcome.notes), _few(outcome.problems)
            outcomes.append(outcome)
    finally:
        # One wait for all the labels and waivers.
        if any(outcome.state in ("imported", "partly") for outcome in outcomes):
            lease.mark_changed(actor.team)
            _announce(replace(actor, importing=False), outcomes)
            lease.wait_out_lease()
    yield ImportReport(outcomes=outcomes)


def _announce(actor: Actor, outcomes: list[ImportResult]) -> None:
    """One entry for channels to hear of, however much came in."""
    changed = [each for each in outcomes if each.versions or each.labels]
    if not changed:
        return
    names = ", ".join(each.name for each in changed[:_MOST_NAMES])
    if more := changed[_MOST_NAMES:]:
        names += f" and {len(more):,} more"
    versions, labels = sum(each.versions for each in changed), sum(len(each.labels) for each in changed)
    detail = f"Imported: {names}. New versions: {versions:,}. New labels: {labels:,}."
    audit.record(actor, "import.finished", "library", detail, versions=versions, labels=labels)


def _few(remarks: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(remarks))
    more = len(distinct) - _MOST_REMARKS
    return distinct[:_MOST_REMARKS] + ([f"And {more:,} more."] if more > 0 else [])


def _import_settings(actor: Actor, given: Settings, insist: bool) -> ImportResult:
    """An override changes what live templates send, so a team that has any must ask for them."""
    outcome = ImportResult(kind="settings", name="Rule settings and model overrides")
    team = get_team(actor)
    new_rule = any(getattr(team, setting) != tokens for setting, tokens in given.rule.items())
    new_overrides = [each for each in given.overrides if each not in team.catalog_overrides]
    if not (new_rule or new_overrides):
        outcome.state = "unchanged"
    elif not actor.can(Permission.MANAGE_TEAM):
        outcome.problems.append("They need an admin to import them.")
    elif not insist and Version.objects.filter(template__team=team).exists():
        outcome.problems.append(
            "This team has templates, so its own stay. `--settings`, or the box on the page, takes these."
        )
    else:
        try:
            if new_overrides:
                overrides.set_overrides(actor, new_overrides)
            if new_rule:
                update_settings(
                    actor, None, given.rule.get("stranded_tokens"), given.rule.get("cacheable_tokens")
                )
            outcome.state = "imported"
        except OndolError as error:
            outcome.problems.append(error.detail)
    return outcome
