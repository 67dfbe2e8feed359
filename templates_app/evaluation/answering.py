"""One case of a test run: get the answers that it still lacks, and check them."""

from collections.abc import Mapping
from datetime import timedelta

import orjson
from django.utils import timezone

from ondol.errors import RenderError
from ondol.evaluation.cases import Check, CheckOutcome
from ondol.evaluation.checks import failure, needs_reference
from ondol.evaluation.judge import judge_variables, read_grade
from ondol.evaluation.outputs import as_data, same
from templates_app.evaluation.models import CaseAnswer, CaseResult, Side
from templates_app.evaluation.senders import SideSender
from templates_app.serving.running.run import Run
from templates_app.text import storable

OLD, NEW, REPEAT = CaseAnswer.Role.OLD, CaseAnswer.Role.NEW, CaseAnswer.Role.REPEAT
# The longest that a provider keeps a prompt by itself.
STILL_CACHED = timedelta(hours=24)

_OUTCOMES = {
    (True, True): CaseResult.Outcome.BOTH,
    (True, False): CaseResult.Outcome.LOST,
    (False, True): CaseResult.Outcome.GAINED,
    (False, False): CaseResult.Outcome.NEITHER,
}


class NoResult(Exception):
    """The case cannot be compared, and trying again would not help."""


class CaseWork:
    def __init__(self, result: CaseResult, checks: list[Check], senders: Mapping[str, SideSender]) -> None:
        self._result, self._senders = result, senders
        self._case = result.case.case
        self._checks = self._case.checks or checks
        self._answers = {answer.role: answer for answer in result.answers.all()}

    def finish(self) -> None:
        """Sets the result's fields. Raises `NoResult`, `NotAnswered` or `NoRoom`."""
        result = self._result
        result.by_agreement = needs_reference(self._case, self._checks)
        baseline = REPEAT if result.by_agreement else OLD
        try:
            prepared = {OLD: self._prepare(OLD)}
        except RenderError as error:
            raise NoResult(f"The old version cannot render it. {error.detail}") from None
        try:
            prepared[NEW] = self._prepare(NEW)
        except RenderError as error:  # A live call with these values would fail too.
            result.outcome = CaseResult.Outcome.LOST
            result.detail = storable(f"The new version cannot render it. {error.detail}")
            return
        # Whichever goes second may read what the first put in an automatic cache, so they take turns.
        for role in (OLD, NEW) if result.pk % 2 else (NEW, OLD):
            self._ask(role, prepared[role])
        if result.by_agreement:
            if self._answers[OLD].output.is_empty:
                raise NoResult("The old version's answer is empty. Is `max_tokens` too low?")
            self._ask(REPEAT, self._prepare(REPEAT))
        result.outcome, result.detail = _OUTCOMES[self._passes(baseline), self._passes(NEW)], ""

    def _sender(self, role: str) -> SideSender:
        return self._senders[Side.Role.NEW if role == NEW else Side.Role.OLD]

    def _prepare(self, role: str) -> Run:
        return self._sender(role).prepare(self._case.variables)

    def _ask(self, role: CaseAnswer.Role, call: Run) -> None:
        if role in self._answers:
            return
        answer = self._sender(role).send(call)
        # A request that is sent again can be read whole from the cache, which no live call would be.
        earlier = CaseAnswer.objects.filter(request_digest=answer.request_digest, input_usd__isnull=False)
        first = (
            earlier.filter(at__gt=timezone.now() - STILL_CACHED).values_list("input_usd", flat=True).first()
        )
        answer.result, answer.role = self._result, role
        answer.input_usd = answer.input_usd if first is None else first
        answer.save()
        self._answers[role] = answer

    def _passes(self, role: str) -> bool:
        answer = self._answers[role]
        checked = answer.checked
        for index, check in list(enumerate(self._checks))[len(checked) :]:
            checked.append(
                self._judged(answer, check, index) if check.type == "judge" else self._checked(answer, check)
            )
            answer.checked_text = orjson.dumps([each.model_dump() for each in checked]).decode()
            # A judge's word is paid for.
            if check.type == "judge" or len(checked) == len(self._checks):
                CaseAnswer.objects.filter(pk=answer.pk).update(checked_text=answer.checked_text)
        return all(each.passed for each in checked)

    def _checked(self, answer: CaseAnswer, check: Check) -> CheckOutcome:
        schemas = (
            self._sender(role).renderer.compiled.spec.response_schema for role in (answer.role, NEW, OLD)
        )
        schema = next(filter(None, schemas), None)
        reason = failure(check, answer.output, self._case.expected, self._answers[OLD].output, schema)
        return CheckOutcome(type=check.type, passed=reason is None, reason=reason or "")

    def _judged(self, answer: CaseAnswer, check: Check, index: int) -> CheckOutcome:
        for other in self._answers.values():  # The same answer gets the same grade.
            if other.output == answer.output and len(other.checked) > index:
                return other.checked[index]
        judge, expected = self._senders[Side.Role.JUDGE], self._case.expected
        reference = self._answers[OLD].output.shown if expected is None and check.compares else expected
        if not check.rubric and same(answer.output.data, as_data(reference)):
            return CheckOutcome(type="judge", passed=True, reason="")
        try:
            call = judge.prepare(
                judge_variables(check.rubric, self._case.variables, reference, answer.output)
            )
        except RenderError as error:
            raise NoResult(f"The judge cannot be asked. {error.detail}") from None
        said = judge.send(call).output
        if (grade := read_grade(said)) is None:
            raise NoResult(f"The judge gave no grade. It said: {said.shown[:300] or 'nothing.'}")
        return grade
