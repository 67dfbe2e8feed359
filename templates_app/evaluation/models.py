"""Test cases, test runs and their answers. JSON is kept as text: PostgreSQL's jsonb reorders keys."""

from functools import cached_property

import orjson
from django.db import models
from django.utils import timezone

from ondol.evaluation.cases import NAME_LENGTH, Case, Check, CheckOutcome
from ondol.evaluation.outputs import Output
from templates_app.connections.models import Connection
from templates_app.library.models import Template, Version


class StoredCase(models.Model):
    """Its content never changes. One that is replaced leaves the list, and stays for earlier runs."""

    template = models.ForeignKey(Template, models.CASCADE, related_name="cases")
    name = models.CharField(max_length=NAME_LENGTH)
    listed = models.BooleanField(default=True)
    source = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="Such as a file's name.")
    added_by = models.TextField()
    added_at = models.DateTimeField(default=timezone.now)
    digest = models.CharField(max_length=32)
    size = models.PositiveIntegerField(help_text="Of the content, in bytes.")
    content = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["template", "name"], condition=models.Q(listed=True), name="one_case_per_name"
            )
        ]

    @cached_property
    def case(self) -> Case:
        return Case(name=self.name, **orjson.loads(self.content))


class TestRun(models.Model):
    __test__ = False  # Or pytest would collect it.

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"
        CAPPED = "capped"
        FAILED = "failed"

    template = models.ForeignKey(Template, models.CASCADE, related_name="test_runs")
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING, db_index=True)
    reason = models.TextField(blank=True, help_text="Why it failed, in words that quote no value.")
    checks_text = models.TextField()
    started_by = models.TextField()
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    summary_text = models.TextField(blank=True, help_text="A `reports.RunSummary`, once it has ended.")

    warmed = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True, help_text="Until then a worker warms it, or it has a pause.")
    failures = models.PositiveIntegerField(default=0, help_text="Failed calls since the last finished case.")

    cap_usd = models.FloatField()
    estimate_usd = models.FloatField(null=True)
    counted_usd = models.FloatField(default=0, help_text="Against the cap: costs, and what calls may cost.")
    priced_usd = models.FloatField(default=0)
    calls = models.PositiveIntegerField(default=0)
    priced_calls = models.PositiveIntegerField(default=0)

    @cached_property
    def checks(self) -> list[Check]:
        return [Check(**fields) for fields in orjson.loads(self.checks_text)]

    @property
    def is_running(self) -> bool:
        return self.state == self.State.RUNNING

    @property
    def cost_usd(self) -> float | None:
        """Of the calls that have a price."""
        return None if self.calls and not self.priced_calls else self.priced_usd

    @property
    def cost_at_least(self) -> bool:
        return 0 < self.priced_calls < self.calls


class Side(models.Model):
    """What a test run sends: the old version, the new one, or the judge's prompt."""

    class Role(models.TextChoices):
        OLD = "old"
        NEW = "new"
        JUDGE = "judge"

    run = models.ForeignKey(TestRun, models.CASCADE, related_name="sides")
    role = models.CharField(max_length=5, choices=Role)
    name = models.TextField(help_text="What the verdict calls it, such as `v3`.")
    version = models.ForeignKey(
        Version,
        models.CASCADE,
        related_name="+",
        help_text="For a draft, the one that its cost is booked on.",
    )
    label = models.TextField(blank=True)
    is_draft = models.BooleanField(default=False)
    model = models.CharField(max_length=220)
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    prefix_tokens = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=32, help_text="Of its text. A draft keeps it when it is saved.")
    spec_text = models.TextField(blank=True, help_text="Empty for a saved version.")
    partials_text = models.TextField(default="{}")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "role"], name="one_side_per_role")]


class CaseResult(models.Model):
    class Outcome(models.IntegerChoices):
        """In the order in which they are listed. The first four are those of `conclusion.Pairs`."""

        LOST = 1
        NEITHER = 2
        GAINED = 3
        ERROR = 4
        BOTH = 5
        WAITING = 6

    run = models.ForeignKey(TestRun, models.CASCADE, related_name="results", db_index=False)
    case = models.ForeignKey(StoredCase, models.CASCADE, related_name="results")
    outcome = models.SmallIntegerField(choices=Outcome, default=Outcome.WAITING)
    by_agreement = models.BooleanField(default=False, help_text="The old version's answer is the reference.")
    attempts = models.PositiveSmallIntegerField(default=0)
    claimed_until = models.DateTimeField(null=True)
    detail = models.TextField(blank=True, help_text="Why an answer is missing.")

    class Meta:
        indexes = [
            models.Index(fields=["run", "outcome", "id"]),
            models.Index(fields=["run", "claimed_until"]),
        ]

    @property
    def outcome_name(self) -> str:
        return self.Outcome(self.outcome).name.lower()


class CaseAnswer(models.Model):
    """Stored as soon as it comes, so that no worker pays for it again."""

    class Role(models.TextChoices):
        OLD = "old"
        NEW = "new"
        REPEAT = "repeat"

    result = models.ForeignKey(CaseResult, models.CASCADE, related_name="answers", db_index=False)
    role = models.CharField(max_length=6, choices=Role)
    at = models.DateTimeField(default=timezone.now)
    request_digest = models.CharField(max_length=32, db_index=True)
    latency_ms = models.PositiveIntegerField(null=True)
    input_tokens = models.BigIntegerField(null=True)
    read_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cost_usd = models.FloatField(null=True)
    input_usd = models.FloatField(null=True, help_text="When this very request was first sent.")
    checked_text = models.TextField(default="[]", help_text="The result of each check so far.")
    tool_calls_text = models.TextField(default="[]")
    text = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["result", "role"], name="one_answer_per_role")]

    @cached_property
    def output(self) -> Output:
        return Output(self.text, orjson.loads(self.tool_calls_text))

    @property
    def checked(self) -> list[CheckOutcome]:
        return [CheckOutcome(**fields) for fields in orjson.loads(self.checked_text)]

    @property
    def passed(self) -> bool | None:
        """None for one that is only the reference."""
        return all(each.passed for each in checked) if (checked := self.checked) else None
