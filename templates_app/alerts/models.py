import uuid

from django.db import models
from django.utils import timezone

from templates_app.connections.encryption import EncryptedTextField
from templates_app.library.models import Version
from templates_app.teams.models import NAME_LENGTH, Team
from templates_app.usage.reports.misses import TITLES
from templates_app.warming.models import Obstacle


class Kind(models.TextChoices):
    """What an alert has seen. Its `cause` says why."""

    DROP = "drop", "Hit rate dropped"
    BELOW_CEILING = "below_ceiling", "Hit rate far below its ceiling"
    BELOW_BREAK_EVEN = "below_break_even", "Caching costs more than it saves"
    COST_JUMP = "cost_jump", "Cost per request jumped"
    WARMING_STOPPED = "warming_stopped", "Warming has stopped"
    CANARY_ENDED = "canary_ended", "The guard ended its canary"


# `watch` neither opens nor closes these, and one may be open beside an alert about the version's calls.
NOT_ABOUT_CALLS = (Kind.WARMING_STOPPED, Kind.CANARY_ENDED)


class CostCause(models.TextChoices):
    """Why a canary costs more, where no miss is to blame."""

    LONGER_ANSWERS = "longer_answers", "The answers are longer"
    LONGER_PROMPT = "longer_prompt", "The prompt is longer"


class Measure(models.TextChoices):
    """The figure that must recover for an alert to close. `Sample.values` computes each but the last.

    The three shares are of the calls that had no fault (`sound`), that met no cold cache (`warm`), and that
    did not write in vain (`read`).
    """

    HIT_RATE = "hit_rate"
    SOUND_SHARE = "sound_share"
    WARM_SHARE = "warm_share"
    READ_SHARE = "read_share"
    COST = "cost"
    KEPT_ALIVE = "kept_alive"


class Resolution(models.TextChoices):
    RECOVERED = "recovered", "It has recovered"
    REPLACED = "replaced", "Its calls now go to another version or model"
    IDLE = "idle", "It has had no calls for a week"
    SETTLED = "settled", "The new level has held for a week"
    ACCEPTED = "accepted", "It was closed by hand"
    UNNEEDED = "unneeded", "It has no keep-alives planned any more"


CAUSES: dict[str, str] = {
    str(cause): title for cause, title in [*TITLES.items(), *Obstacle.choices, *CostCause.choices]
}
"""Each code's title."""


class Alert(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="alerts")
    version = models.ForeignKey(Version, models.CASCADE, related_name="+")
    # Copied, so that a list of alerts reads no bulky version.
    template = models.TextField()
    number = models.PositiveIntegerField()
    model = models.CharField(max_length=220)
    kind = models.CharField(max_length=20, choices=Kind)
    cause = models.CharField(max_length=20)
    detail = models.TextField()
    next_step = models.TextField()
    measure = models.CharField(max_length=20, choices=Measure)
    expected = models.FloatField()
    observed = models.FloatField()
    seen_at = models.DateTimeField(help_text="The start of the call that tipped it.")
    opened_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)
    resolution = models.CharField(max_length=20, choices=Resolution, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["version", "model"],
                condition=models.Q(closed_at=None) & ~models.Q(kind__in=NOT_ABOUT_CALLS),
                name="one_open_alert",
            )
        ]

    def __str__(self) -> str:
        return f"{self.template} v{self.number}: {self.get_kind_display()}"

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"

    @property
    def cause_title(self) -> str:
        return CAUSES.get(self.cause, self.cause)


class Watch(models.Model):
    """How far the calls of one version to one model have been checked."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="+", db_index=False)
    model = models.CharField(max_length=220)
    requests = models.BigIntegerField(default=0)
    checked_at_ms = models.BigIntegerField(default=0)
    checked_ms = models.BigIntegerField(default=0, help_text="The newest call at the last check.")
    settled_ms = models.BigIntegerField(default=0, help_text="Calls up to here belong to a closed alert.")
    unread_since_ms = models.BigIntegerField(default=0, help_text="The first check that saw only writes.")
    warming_stopped = models.BooleanField(
        default=False, help_text="Whether the present stop has had its alert."
    )

    class Meta:
        verbose_name_plural = "watches"
        constraints = [models.UniqueConstraint(fields=["version", "model"], name="one_watch")]


class Subscription(models.TextChoices):
    ALERTS = "alerts", "Alerts"
    SAVES = "saves", "Saves"
    MOVES = "moves", "Label moves"
    ROLLBACKS = "rollbacks", "Rollbacks"
    REQUESTS = "requests", "Approval requests"
    CANARIES = "canaries", "Canaries"


def only_alerts() -> list[str]:
    return [Subscription.ALERTS.value]


class Channel(models.Model):
    class Kind(models.TextChoices):
        EMAIL = "email", "E-mail"
        SLACK = "slack", "Slack"
        WEBHOOK = "webhook", "Webhook"

    team = models.ForeignKey(Team, models.CASCADE, related_name="alert_channels")
    name = models.CharField(max_length=NAME_LENGTH)
    kind = models.CharField(max_length=10, choices=Kind)
    target = EncryptedTextField(help_text="An e-mail address, or a URL, which is often a secret itself.")
    hint = models.TextField(help_text="What may be shown of the target.")
    secret = EncryptedTextField(blank=True, help_text="Signs webhooks.")
    subscriptions = models.JSONField(default=only_alerts)
    last_error = models.TextField(blank=True)
    last_sent_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_channel_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_for_people(self) -> bool:
        return self.kind != Channel.Kind.WEBHOOK

    @property
    def subscription_titles(self) -> list[str]:
        return [Subscription(each).label for each in self.subscriptions]


class Delivery(models.Model):
    """A notice still to be sent. It is written with the change that it tells of, and deleted once sent."""

    uid = models.UUIDField(default=uuid.uuid4)
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    notice = models.TextField(help_text="JSON, as a webhook gets it.")
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
