"""Templates, their immutable versions, the labels that point at them, and the partials that they include."""

from functools import cached_property

import orjson
from django.db import models
from django.utils import timezone

from ondol.jsontext import Json
from templates_app.teams.models import Team

NAME_LENGTH = 128
LABEL_LENGTH = 64
TITLE_LENGTH = 200
MAX_NUMBER = 2**31 - 1


class Template(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="templates")
    name = models.CharField(max_length=NAME_LENGTH)
    title = models.CharField(max_length=TITLE_LENGTH, blank=True)
    archived = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False, help_text="Hidden and archived. Past costs need the row.")
    latest_number = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_template_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> str:
        return self.name.rpartition(".")[0]

    def newest_kept(self, up_to: int = MAX_NUMBER) -> int:
        """The number of the newest version that is not erased, or 0."""
        kept = self.versions.filter(erased_at=None, number__lte=min(up_to, MAX_NUMBER))
        return kept.order_by("-number").values_list("number", flat=True).first() or 0


class Tag(models.Model):
    template = models.ForeignKey(Template, models.CASCADE, related_name="tags")
    name = models.CharField(max_length=LABEL_LENGTH)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["template", "name"], name="one_tag_per_name")]

    def __str__(self) -> str:
        return self.name


class Partial(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="partials")
    name = models.CharField(max_length=NAME_LENGTH)
    latest_number = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_partial_per_name")]


class PartialVersion(models.Model):
    partial = models.ForeignKey(Partial, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    content = models.TextField(blank=True)
    author = models.TextField(blank=True)
    message = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    erased_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["partial", "number"], name="one_partial_per_number")]


class Version(models.Model):
    """Only a waiver or an erasure changes it. JSON is kept as text: PostgreSQL's jsonb reorders keys."""

    BULKY = ("spec_text", "report_text")
    """The columns for lists to defer."""

    template = models.ForeignKey(Template, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    model = models.CharField(max_length=220)
    partials = models.ManyToManyField(PartialVersion, related_name="pinned_by")
    prefix_tokens = models.PositiveIntegerField(default=0, help_text="Up to the first breakpoint.")
    cacheable_tokens = models.PositiveIntegerField(default=0, help_text="Up to the last breakpoint.")
    author = models.TextField(blank=True)
    message = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    waived_by = models.TextField(blank=True)
    waiver_reason = models.TextField(blank=True)
    waived_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)
    verdict_text = models.TextField(default="{}", help_text="A `verdicts.Verdict`.")
    # Last, since SQLite reads through a row's earlier columns to reach a later one.
    spec_text = models.TextField()
    report_text = models.TextField(default='{"findings":[],"layout":{}}')

    class Meta:
        constraints = [models.UniqueConstraint(fields=["template", "number"], name="one_version_per_number")]
        indexes = [
            models.Index(
                fields=["template"], condition=models.Q(erased_at__isnull=False), name="erased_versions"
            )
        ]

    def __str__(self) -> str:
        return f"{self.template} v{self.number}"

    @cached_property
    def spec(self) -> Json:
        return dict(orjson.loads(self.spec_text))

    @cached_property
    def report(self) -> Json:
        return dict(orjson.loads(self.report_text))

    @property
    def findings(self) -> list[Json]:
        return list(self.report["findings"])

    @property
    def layout(self) -> Json:
        return dict(self.report["layout"])


class Label(models.Model):
    template = models.ForeignKey(Template, models.CASCADE, related_name="labels")
    name = models.CharField(max_length=LABEL_LENGTH)
    version = models.ForeignKey(Version, models.CASCADE, related_name="labels")
    connection = models.ForeignKey(
        "connections.Connection", models.RESTRICT, null=True, related_name="labels"
    )
    protected = models.BooleanField(default=False)
    moved_by = models.TextField(blank=True)
    moved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["template", "name"], name="one_label_per_name")]

    def __str__(self) -> str:
        return self.name


class Canary(models.Model):
    """A version that gets a share of a label's renders, on trial. The row stays after its end."""

    class State(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        ENDED = "ended"

    class Cause(models.TextChoices):
        """Why a person's act ended it. The guard has causes of its own."""

        PROMOTED = "promoted"
        BY_HAND = "by_hand"
        REPLACED = "replaced"
        LABEL_MOVED = "label_moved"
        LABEL_REMOVED = "label_removed"
        ROLLED_BACK = "rolled_back"

    template = models.ForeignKey(Template, models.CASCADE, related_name="canaries")
    label = models.CharField(max_length=LABEL_LENGTH)
    running_on = models.OneToOneField(Label, models.CASCADE, null=True, related_name="canary")
    version = models.ForeignKey(Version, models.CASCADE, related_name="canaries")
    connection_id = models.BigIntegerField(null=True)
    stable = models.ForeignKey(Version, models.CASCADE, related_name="+", help_text="The label's version.")
    percent = models.FloatField()
    guard = models.BooleanField(default=True)
    extra_cost_percent = models.FloatField(default=0, help_text="How much dearer a request is allowed to be.")
    steps = models.JSONField(default=list, help_text="Rising percents, taken in turn while it is healthy.")
    step_minutes = models.FloatField(default=10, help_text="The least time that a step lasts.")
    started_by = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    share_changed_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING, db_index=True)
    ended_by = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True)
    cause = models.CharField(max_length=40, blank=True)
    reason = models.TextField(blank=True, help_text="The cause, in sentences.")
    saved_usd = models.FloatField(null=True, help_text="The guard's estimate of what ending it saves a day.")

    @property
    def next_step(self) -> float | None:
        later = (float(step) for step in self.steps if step > self.percent)
        return None if self.template.archived else next(later, None)

    @property
    def was_stopped_by_the_guard(self) -> bool:
        return self.state == self.State.ENDED and self.cause not in self.Cause


class LabelMove(models.Model):
    """A label's history. `previous` is null where the label was made, and `version` where it was removed.

    What happens to a `canary` is here too. The label stays where it is then, so both are its own version.
    """

    class Kind(models.TextChoices):
        MOVE = "move"
        ROLLBACK = "rollback"
        REMOVE = "remove"
        CANARY_START = "canary_start"
        CANARY_CHANGE = "canary_change"
        CANARY_END = "canary_end"

    template = models.ForeignKey(Template, models.CASCADE, related_name="moves")
    label = models.CharField(max_length=LABEL_LENGTH)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.MOVE)
    version = models.ForeignKey(Version, models.CASCADE, null=True, related_name="moves")
    previous = models.ForeignKey(Version, models.CASCADE, null=True, related_name="+")
    connection_id = models.BigIntegerField(null=True)
    canary = models.ForeignKey(Canary, models.CASCADE, null=True, related_name="+")
    percent = models.FloatField(null=True, help_text="The canary's share at the time.")
    moved_by = models.TextField(blank=True)
    moved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["template", "label"])]


class LabelRequest(models.Model):
    """An editor's wish to move a protected label, for an admin to decide."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DECLINED = "declined"
        SUPERSEDED = "superseded"

    template = models.ForeignKey(Template, models.CASCADE, related_name="label_requests")
    label = models.CharField(max_length=LABEL_LENGTH)
    version = models.ForeignKey(Version, models.CASCADE, related_name="+")
    connection_id = models.BigIntegerField(null=True)
    canary = models.JSONField(null=True, help_text="`CanarySettings`, if it asks for a canary and no move.")
    force = models.BooleanField(default=False)
    note = models.TextField(blank=True)
    requested_by = models.TextField(blank=True)
    requested_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    decided_by = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)
