"""A worker's part in a test run.

A run is warmed first. Then a few tasks each claim one case after another, and renew the claim while a call is
under way. If their worker is killed, the claims run out, beat enqueues the run again, and each of those cases
goes on from its last stored answer. A task leaves its thread now and then, so that pings are not held up.
"""

import time
from contextlib import suppress
from datetime import timedelta
from functools import cached_property

from celery import shared_task
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from ondol.errors import OndolError
from templates_app.concurrency.claims import claim, renewed
from templates_app.concurrency.jobs import enqueue, within_share
from templates_app.connections.failures import LASTING
from templates_app.evaluation import reports
from templates_app.evaluation.answering import CaseWork, NoResult
from templates_app.evaluation.models import CaseResult, Side, TestRun
from templates_app.evaluation.senders import NoRoom, SideSender
from templates_app.serving.running.errors import NotAnswered
from templates_app.text import storable

CASES_AT_ONCE = 4
"""For a team, whose oldest runs share them."""
CLAIM = timedelta(seconds=30)
TURN_S = 15.0
MOST_ATTEMPTS = 4
MOST_FAILURES_IN_A_ROW = 40
LONGEST_PAUSE_S = 60
LONGEST_ASKED_PAUSE_S = 600

WAITING = CaseResult.Outcome.WAITING
_NOT_THE_CASES_FAULT = LASTING | {"rate_limited", "unreachable", "at_capacity", "too_many_runs"}
_OVERLOADED = (503, 529)


def running() -> QuerySet[TestRun]:
    return TestRun.objects.filter(state=TestRun.State.RUNNING)


def _due() -> QuerySet[TestRun]:
    return running().filter(Q(due_at=None) | Q(due_at__lte=timezone.now()))


def enqueue_due(run_id: int | None = None) -> None:
    """A task for each case that could be under way and is not."""
    for run in (_due().filter(pk=run_id) if run_id else _due()).select_related("template"):
        free = _free_places(run)
        for _ in range(free if run.warmed else min(free, 1)):
            enqueue(work_on_test_run, run.pk)


@shared_task
def work_on_test_run(run_id: int) -> None:
    team_id = TestRun.objects.filter(pk=run_id).values_list("template__team", flat=True).first()
    within_share(team_id, work_on, run_id)


def work_on(run_id: int) -> None:
    """Harmless for a run that has ended, has a pause, or is in other workers' hands."""
    if run := _due().filter(pk=run_id).select_related("template__team").first():
        try:
            _Turn(run).take()
        except OndolError as error:  # Its connection is gone or barred.
            end(run_id, TestRun.State.FAILED, error.detail)


def end(run_id: int, state: TestRun.State, reason: str = "") -> bool:
    """False if it had ended already."""
    with transaction.atomic():
        ended = running().filter(pk=run_id).update(state=state, reason=reason, ended_at=timezone.now())
        if ended:
            reports.store_summary(run_id)
    return bool(ended)


def _claimed(run: TestRun) -> QuerySet[CaseResult]:
    return run.results.filter(claimed_until__gt=timezone.now())


def _free_places(run: TestRun) -> int:
    places = max(1, min(CASES_AT_ONCE, settings.CELERY_WORKER_CONCURRENCY // 4))
    teams_own = running().filter(template__team=run.template.team_id).order_by("pk")
    oldest = list(teams_own.values_list("pk", flat=True)[:places])
    return places // len(oldest) - _claimed(run).count() if run.pk in oldest else 0


class _Turn:
    def __init__(self, run: TestRun) -> None:
        self._run = run
        self._row = TestRun.objects.filter(pk=run.pk)

    @cached_property
    def _senders(self) -> dict[str, SideSender]:
        sides = list(
            self._run.sides.select_related("version", "connection").defer(
                "version__spec_text", "version__report_text"
            )
        )
        for side in sides:
            side.version.template = self._run.template
        return {side.role: SideSender(side) for side in sides}

    def take(self) -> None:
        if not self._run.warmed:
            self._warm()
            return
        deadline = time.monotonic() + TURN_S
        while (result := self._claim_case()) and self._work_on(result):
            if time.monotonic() > deadline:
                enqueue(work_on_test_run, self._run.pk)
                return
        is_done = not self._run.results.filter(outcome=WAITING).exists()
        if not (is_done and end(self._run.pk, TestRun.State.DONE)):
            reports.store_summary(self._run.pk)  # If it has ended, this task's case came in after that.

    def _warm(self) -> None:
        cold = self._row.filter(warmed=False)
        if claim(cold, "due_at", CLAIM):
            with renewed(cold, "due_at", CLAIM), suppress(NoRoom):
                for role in (Side.Role.OLD, Side.Role.NEW):
                    self._senders[role].warm()
            cold.update(warmed=True, due_at=None)
            enqueue_due(self._run.pk)

    def _claim_case(self) -> CaseResult | None:
        now = timezone.now()
        with transaction.atomic():
            # The update locks the run, so that its tasks count their places one at a time.
            if not _due().filter(pk=self._run.pk).update(due_at=None) or _free_places(self._run) <= 0:
                return None
            waiting = self._run.results.filter(outcome=WAITING).exclude(claimed_until__gt=now)
            if result := waiting.select_related("case").order_by("pk").first():
                result.attempts += 1
                waiting.filter(pk=result.pk).update(claimed_until=now + CLAIM, attempts=result.attempts)
        return result

    def _work_on(self, result: CaseResult) -> bool:
        """Returns whether to take another case."""
        row = CaseResult.objects.filter(pk=result.pk, outcome=WAITING)
        try:
            if result.attempts > MOST_ATTEMPTS:
                raise NoResult("Each worker that took it up stopped before it was done.")
            with renewed(row, "claimed_until", CLAIM):
                CaseWork(result, self._run.checks, self._senders).finish()
            self._row.filter(failures__gt=0).update(failures=0)
        except NoResult as error:
            result.outcome, result.detail = CaseResult.Outcome.ERROR, storable(str(error))
        except NotAnswered as error:
            self._note_failure(result, error)
        except NoRoom:
            self._leave_for_lack_of_room(row)
            return False
        except IntegrityError:  # The case has been deleted, or another worker has taken it over.
            return True
        fields = ("outcome", "by_agreement", "attempts", "detail")
        row.update(claimed_until=None, **{name: getattr(result, name) for name in fields})
        return True

    def _note_failure(self, result: CaseResult, error: NotAnswered) -> None:
        """The whole run pauses, since the next case would meet the same limit or outage."""
        result.detail = storable(error.detail)
        if error.code in _NOT_THE_CASES_FAULT or error.facts.get("provider_status") in _OVERLOADED:
            result.attempts -= 1
        elif result.attempts >= MOST_ATTEMPTS or not error.facts["retryable"]:
            result.outcome = CaseResult.Outcome.ERROR
        self._row.update(failures=F("failures") + 1)
        failures = self._row.values_list("failures", flat=True).first() or 0
        if error.code in LASTING:
            reason = (
                f"The provider takes no calls over the connection (`{error.code}`). An admin can mend it."
            )
            end(self._run.pk, TestRun.State.FAILED, reason)
        elif failures >= MOST_FAILURES_IN_A_ROW:
            end(self._run.pk, TestRun.State.FAILED, f"{failures} calls failed in a row (`{error.code}`).")
        elif error.facts["retryable"]:
            asked_s = min(float(error.headers.get("Retry-After", 0)), LONGEST_ASKED_PAUSE_S)
            pause_s = max(asked_s, min(2 ** (failures // CASES_AT_ONCE), LONGEST_PAUSE_S))
            until = timezone.now() + timedelta(seconds=pause_s)
            self._row.exclude(due_at__gt=until).update(due_at=until)

    def _leave_for_lack_of_room(self, row: QuerySet[CaseResult]) -> None:
        """Calls under way hold more of the cap than they will use, so only the last task ends the run."""
        with transaction.atomic():
            self._row.update(failures=0)  # For the lock.
            row.update(claimed_until=None, attempts=F("attempts") - 1)
            if not _claimed(self._run).exists():
                end(self._run.pk, TestRun.State.CAPPED)
