"""The audit of an uploaded log of requests, and saving a template that it found.

The server keeps nothing in between. The upload streams into `audit_process`, and the report goes to the
browser, which sends back the one group that a person chooses to save.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, TypeVar

import orjson
from django.db import transaction
from django.http import HttpRequest
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ondol import limits
from ondol.evaluation.cases import Case
from ondol.jsontext import Json
from ondol.validation import first_problem
from templates_app.concurrency.processes import own_process
from templates_app.concurrency.waiting import about_to_wait
from templates_app.errors import Invalid, TooLarge
from templates_app.evaluation.cases import add_cases
from templates_app.library.drafts import lint_spec
from templates_app.library.models import Template
from templates_app.library.templates import create_template
from templates_app.library.versions import store_version
from templates_app.teams.access import Actor, Permission
from templates_app.transfer.audit_protocol import MOST_SECONDS, TOO_LARGE, AuditCall, AuditJob, AuditStep

Call = TypeVar("Call", bound=BaseModel)

_LONGEST_CALL_BYTES = 4 * limits.MB
_CASES_BYTES = 4 * limits.MB
_TOO_SLOW = (
    f"The audit took more than {MOST_SECONDS // 60} minutes. Run `ondol audit LOG` on your own machine."
)
_BROKE_OFF = "The audit broke off. Try again, or run `ondol audit LOG` on your own machine."

logger = logging.getLogger(__name__)


class FoundTemplate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    spec: Json
    fixed_spec: Json | None = None
    fix: str | None = Field(None, description="The fixed version's message.")
    cases: list[Json] = Field([], description="The variables of each.")


def start_audit(actor: Actor, body: HttpRequest, length: int) -> Iterator[AuditStep]:
    """`body` is an `AuditCall` on one line, and then its files. Raises at once, or gives the steps."""
    actor.require(Permission.EDIT)
    if length > limits.AUDIT_UPLOAD_BYTES + _LONGEST_CALL_BYTES:
        raise TooLarge("body_too_large", TOO_LARGE)
    about_to_wait()
    call = _parsed(AuditCall, body.readline(_LONGEST_CALL_BYTES))
    if sum(each.size for each in call.files) > limits.AUDIT_UPLOAD_BYTES:
        raise TooLarge("body_too_large", TOO_LARGE)
    if call.model:
        actor.team.catalog.model(call.model)
    job = AuditJob(call=call, overrides=actor.team.catalog_overrides, settings=actor.team.rule_settings)
    steps = _steps(actor, job, body)
    next(steps)  # It takes the upload. From here on, dropping `steps` ends the process.
    return steps


def _steps(actor: Actor, job: AuditJob, body: HttpRequest) -> Iterator[AuditStep]:
    began = time.monotonic()
    with own_process(actor.team.pk, "templates_app.transfer.audit_process", "an audit") as process:
        assert process.stdin
        assert process.stdout
        _pass_on(job, body, process.stdin)
        yield AuditStep()
        while True:
            about_to_wait()
            line = process.stdout.readline()
            step = AuditStep.model_validate_json(line) if line.endswith(b"\n") else None
            if step is None or step.report or step.failure or step.fault:
                break
            yield step
    if step and step.fault:
        logger.error("An audit failed:\n%s", step.fault)
    if step is None or step.fault:
        step = AuditStep(failure=_TOO_SLOW if time.monotonic() - began > MOST_SECONDS else _BROKE_OFF)
    step.cases = [_that_fit(cases) for cases in step.cases]
    yield step


def _pass_on(job: AuditJob, body: HttpRequest, pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:  # If either end has gone, the process's answer says so.
        pipe.write(job.model_dump_json().encode() + b"\n")
        while chunk := body.read(limits.MB):
            pipe.write(chunk)


def _that_fit(cases: list[Json]) -> list[Json]:
    """So that a group can be sent back in one call."""
    kept, room = [], _CASES_BYTES
    for case in cases:
        if (size := len(orjson.dumps(case))) <= room:
            kept.append(case)
            room -= size
    return kept


def save_found(actor: Actor, name: str, body: HttpRequest) -> Template:
    """Version 1 is the template as found, and version 2 has the fix. All is stored, or nothing."""
    actor.require(Permission.EDIT)
    if int(body.META.get("CONTENT_LENGTH") or 0) > limits.REQUEST_BYTES:
        raise TooLarge("body_too_large", "The template is too large. Use `ondol audit LOG --write DIR`.")
    found = _parsed(FoundTemplate, body.body)
    versions = [(found.spec, "As found in a log of requests")]
    if found.fixed_spec:
        versions.append((found.fixed_spec, found.fix or ""))
    drafts = [lint_spec(actor, spec) for spec, _ in versions]
    with transaction.atomic():
        template = create_template(actor, name)
        for (spec, message), draft in zip(versions, drafts, strict=True):
            store_version(actor, template, spec, draft, message, None)
        if found.cases:
            add_cases(actor, name, (Case(variables=each) for each in found.cases), source="request log")
    return template


def _parsed(shape: type[Call], text: bytes) -> Call:
    try:
        return shape.model_validate_json(text or b"{}")
    except ValidationError as error:
        attr, detail = first_problem(error)
        raise Invalid("invalid", detail, attr=attr) from None
