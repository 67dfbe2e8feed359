"""Starting, reading and stopping test runs."""

from collections.abc import Iterable
from itertools import islice

import orjson
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from pydantic import Field

from ondol.evaluation.cases import MOST_CASES, MOST_CHECKS, Case, Check, Strict
from ondol.evaluation.checks import DEFAULT_CHECKS
from templates_app.errors import Conflict, Invalid, first_or_404
from templates_app.evaluation import worker
from templates_app.evaluation.cases import add_cases, hold_off_workers, in_batches, list_cases
from templates_app.evaluation.estimates import CostEstimate, Estimator
from templates_app.evaluation.models import CaseResult, Side, TestRun
from templates_app.evaluation.sides import ModelChoice, SideChoice, choose_sides, digest_of
from templates_app.library import erased
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Template, Version
from templates_app.library.templates import get_template, lock
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission

HIGHEST_CAP_USD = 100_000
_BATCH = 500


class RunChoice(Strict):
    old: SideChoice = Field(SideChoice(), description="By default `production`, or the version before `new`.")
    new: SideChoice = Field(SideChoice(), description="By default the newest version.")
    checks: list[Check] = Field([], max_length=MOST_CHECKS, description="All must pass. By default `equals`.")
    judge: ModelChoice = ModelChoice()
    cases: list[Case] | None = Field(
        None, max_length=MOST_CASES, description="Stored with the template's own, and sent in place of them."
    )
    source: str = Field("", description="Where `cases` come from. They replace the earlier ones from there.")
    limit: int | None = Field(None, ge=1, le=MOST_CASES, description="Only the first so many cases.")
    cap_usd: float | None = Field(None, gt=0, le=HIGHEST_CAP_USD, description="By default the estimate's.")


def estimate_run(actor: Actor, name: str, choice: RunChoice) -> CostEstimate:
    """It calls no provider, and stores nothing."""
    return _estimate(actor, _template_to_test(actor, name), choice)[0]


def start_run(actor: Actor, name: str, choice: RunChoice) -> TestRun:
    template = _template_to_test(actor, name)
    estimate, sides = _estimate(actor, template, choice)
    checks = [each.model_dump() for each in choice.checks or DEFAULT_CHECKS]
    try:
        with transaction.atomic():
            if lock(template).versions.filter(pk__in=[s.version_id for s in sides]).exclude(erased_at=None):
                raise Conflict("version_erased", "A version has just been erased.")
            run = TestRun.objects.create(
                template=template,
                checks_text=orjson.dumps(checks).decode(),
                started_by=actor.name,
                cap_usd=choice.cap_usd or estimate.cap_usd,
                estimate_usd=estimate.cost_usd,
            )
            for side in sides:
                side.run = run
            Side.objects.bulk_create(sides)
            ids = iter(_case_ids(actor, name, choice)[: estimate.cases])
            while batch := list(islice(ids, _BATCH)):
                CaseResult.objects.bulk_create(CaseResult(run=run, case_id=pk) for pk in batch)
            audit.record(
                actor, "test_run.started", name, f"Test run {run.pk}, with a cap of ${run.cap_usd:,.2f}"
            )
    except IntegrityError:
        raise Conflict("changed", "A connection was deleted meanwhile. Try again.") from None
    worker.enqueue_due(run.pk)
    return get_run(actor, name, run.pk)


def _template_to_test(actor: Actor, name: str) -> Template:
    """An application's key may run a template, but not store answers."""
    actor.require(Permission.RUN)
    return get_template(actor, name, Permission.EDIT)


def _estimate(actor: Actor, template: Template, choice: RunChoice) -> tuple[CostEstimate, list[Side]]:
    estimator = Estimator(*choose_sides(actor, template, choice.old, choice.new), choice.judge)
    if choice.cases is None:
        cases: Iterable[Case] = (row.case for row in in_batches(list_cases(actor, template.name)))
    else:
        cases = {case.key: case for case in choice.cases}.values()
    return estimator.estimate(islice(cases, choice.limit), choice.checks or DEFAULT_CHECKS), estimator.sides


def _case_ids(actor: Actor, name: str, choice: RunChoice) -> list[int]:
    """Stores the cases that came with the choice."""
    listed = list_cases(actor, name).values_list("name", "pk")
    if choice.cases is None:
        return [pk for _, pk in listed]
    add_cases(actor, name, choice.cases, choice.source, sync=bool(choice.source))
    ids = dict(listed)
    return list(dict.fromkeys(ids[case.key] for case in choice.cases))


def list_runs(actor: Actor, name: str) -> QuerySet[TestRun]:
    """Newest first."""
    return get_template(actor, name).test_runs.order_by("-pk")


def get_run(actor: Actor, name: str, run_id: int, permission: Permission = Permission.READ) -> TestRun:
    runs = get_template(actor, name, permission).test_runs.filter(pk=run_id)
    return first_or_404(runs, "There is no such test run. It may have been deleted.")


def latest_run_of(actor: Actor, version: Version) -> TestRun | None:
    """The latest that tested this version's text on its own model, also as a draft before it was saved."""
    runs = list_runs(actor, version.template.name)
    if not runs.exists():
        return None
    digest = digest_of(compiled_for(version))
    return runs.filter(sides__role=Side.Role.NEW, sides__digest=digest, sides__model=version.model).first()


def results_of(run: TestRun) -> QuerySet[CaseResult]:
    """Those that differ come first."""
    return run.results.select_related("case").prefetch_related("answers").order_by("outcome", "pk")


def cancel_run(actor: Actor, name: str, run_id: int) -> TestRun:
    """Calls that are under way are paid for, so their answers are still stored."""
    run = get_run(actor, name, run_id, Permission.EDIT)
    with transaction.atomic():
        if worker.end(run.pk, TestRun.State.CANCELLED):
            audit.record(actor, "test_run.cancelled", name, f"Test run {run.pk}")
    return get_run(actor, name, run_id)


def resume_run(actor: Actor, name: str, run_id: int, cap_usd: float | None = None) -> TestRun:
    """Goes on with the cases that an ended run has left, and tries those with no result again."""
    actor.require(Permission.RUN)
    run = get_run(actor, name, run_id, Permission.EDIT)
    cap_usd = cap_usd or run.cap_usd
    if run.state == TestRun.State.CAPPED and cap_usd <= run.cap_usd:
        raise Invalid("invalid", f"Give it a higher cap than ${run.cap_usd:,.2f}.", attr="cap_usd")
    ended = TestRun.objects.filter(pk=run.pk).exclude(state=TestRun.State.RUNNING)
    left = run.results.filter(outcome__in=[CaseResult.Outcome.WAITING, CaseResult.Outcome.ERROR])
    afresh = {"reason": "", "summary_text": "", "ended_at": None, "due_at": None, "failures": 0}
    with transaction.atomic():
        if not ended.update(state=TestRun.State.RUNNING, cap_usd=cap_usd, **afresh):
            raise Conflict("still_running", "The test run is still under way.")
        if not left.update(outcome=CaseResult.Outcome.WAITING, attempts=0, detail=""):
            raise Conflict("nothing_left", "Every case of this test run has its result.")
        audit.record(actor, "test_run.resumed", name, f"Test run {run.pk}, with a cap of ${cap_usd:,.2f}")
    worker.enqueue_due(run.pk)
    return get_run(actor, name, run_id)


def delete_run(actor: Actor, name: str, run_id: int) -> None:
    """With its answers and its drafts. What it cost stays in the statistics."""
    run = get_run(actor, name, run_id, Permission.EDIT)
    with transaction.atomic():
        erased.overwrite_what_is_freed()
        hold_off_workers(run.template)
        run.delete()
        audit.record(actor, "test_run.deleted", name, f"Test run {run_id}")
