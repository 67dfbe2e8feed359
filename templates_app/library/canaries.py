"""A label's canary: its settings, and the changes that its history and the audit log record.

Start one, change its share and end it inside `changing(team, template)`. `serving.canaries` checks and warms
first.
"""

from typing import TypedDict, Unpack

from django.utils import timezone

from templates_app.errors import Conflict, Invalid
from templates_app.library.models import Canary, Label, LabelMove, LabelRequest
from templates_app.library.targets import LabelTarget
from templates_app.library.templates import lock
from templates_app.teams import audit
from templates_app.teams.access import Actor

MOST_STEPS = 10
MOST_STEP_MINUTES = 7 * 24 * 60
MOST_EXTRA_COST_PERCENT = 100_000

Kind = LabelMove.Kind


class CanarySettings(TypedDict, total=False):
    """Columns of `Canary`. One that is left out keeps its value, or has its default."""

    percent: float
    guard: bool
    extra_cost_percent: float
    steps: list[float]
    step_minutes: float


def settled(running: Canary | None, given: CanarySettings) -> CanarySettings:
    """All the settings that the `running` canary, or a new one, would have. Raises if they make no sense."""
    settings = settings_of(running or Canary()) | given
    if running is None and "percent" not in given:
        if not settings["steps"]:
            raise Invalid("required", "Give the `percent` of renders that the canary gets.", attr="percent")
        settings["percent"] = settings["steps"][0]
    if running and settings["percent"] < running.percent and "steps" not in given:
        settings["steps"] = []  # They would undo what a person has just done.
    percent, steps = settings["percent"], settings["steps"]
    _check_percent(percent, "percent")
    for step in steps:
        _check_percent(step, "steps")
    if len(steps) > MOST_STEPS or steps != sorted(set(steps)):
        detail = f"Steps are at most {MOST_STEPS} percents that rise, such as 5, 25, 100."
        raise Invalid("invalid", detail, attr="steps")
    if not settings["guard"] and any(step > percent for step in steps):
        detail = "Steps advance while the guard finds the canary healthy. Turn it on, or give no steps."
        raise Invalid("invalid", detail, attr="steps")
    if not 0 <= settings["extra_cost_percent"] <= MOST_EXTRA_COST_PERCENT:
        detail = f"The extra cost is a percent from 0 to {MOST_EXTRA_COST_PERCENT:,}."
        raise Invalid("invalid", detail, attr="extra_cost_percent")
    if not 0 <= settings["step_minutes"] <= MOST_STEP_MINUTES:
        detail = f"A step lasts from 0 to {MOST_STEP_MINUTES:,} minutes, which is a week."
        raise Invalid("invalid", detail, attr="step_minutes")
    return settings


def settings_of(canary: Canary) -> CanarySettings:
    return CanarySettings(
        percent=canary.percent,
        guard=canary.guard,
        extra_cost_percent=canary.extra_cost_percent,
        steps=canary.steps,
        step_minutes=canary.step_minutes,
    )


def terms_of(canary: Canary) -> tuple[object, ...]:
    """Equal for two readings of a canary only if nothing was changed in between, even away and back."""
    return settings_of(canary), canary.share_changed_at


def start(actor: Actor, label: Label, target: LabelTarget, **settings: Unpack[CanarySettings]) -> Canary:
    canary = Canary.objects.create(
        template=label.template,
        label=label.name,
        running_on=label,
        version=target.version,
        connection_id=target.connection_id,
        stable=label.version,
        started_by=actor.name,
        **settings,
    )
    _record(actor, canary, Kind.CANARY_START)
    return canary


def change(actor: Actor, canary: Canary, **settings: Unpack[CanarySettings]) -> None:
    """Raises `Conflict` if the canary has ended or changed since it was read."""
    check_unchanged(canary)
    before = settings_of(canary)
    if before | settings == before:
        return
    for name, value in settings.items():
        setattr(canary, name, value)
    if canary.percent != before["percent"]:
        canary.share_changed_at = timezone.now()
    canary.save()
    _record(actor, canary, Kind.CANARY_CHANGE)


def end(actor: Actor, canary: Canary, cause: str, reason: str = "", saved_usd: float | None = None) -> None:
    """Raises `Conflict` if the canary has ended or changed since it was read."""
    check_unchanged(canary)
    canary.state = Canary.State.COMPLETED if cause == Canary.Cause.PROMOTED else Canary.State.ENDED
    canary.ended_by, canary.ended_at = actor.name, timezone.now()
    canary.cause, canary.reason, canary.saved_usd = cause, reason, saved_usd
    _record(actor, canary, Kind.CANARY_END)
    canary.running_on = None
    canary.save()
    # An admin must not promote, unawares, the version that has just been taken back.
    waiting = canary.template.label_requests.filter(
        label=canary.label, version=canary.version, state=LabelRequest.State.PENDING
    )
    waiting.update(state=LabelRequest.State.SUPERSEDED, decided_by=actor.name, decided_at=timezone.now())


def describe(canary: Canary, kind: str) -> str:
    """What has just happened to it, for people."""
    subject = f"version {canary.version.number} at {canary.percent:g}%"
    if kind != Kind.CANARY_END:
        return f"{subject} beside version {canary.stable.number}{terms_in_words(settings_of(canary))}."
    reason = "It now gets all renders." if canary.state == Canary.State.COMPLETED else canary.reason
    return " ".join(filter(None, [f"{subject}.", reason, saving_in_words(canary)]))


def saving_in_words(canary: Canary) -> str:
    if canary.saved_usd is None:
        return ""
    amount = f"about ${canary.saved_usd:,.2f}" if canary.saved_usd >= 0.01 else "less than a cent"
    return (
        f"That saves {amount} a day: its extra cost on each of the label's requests, at last week's traffic."
    )


def terms_in_words(settings: CanarySettings) -> str:
    """The settings that differ from the defaults, each after a comma."""
    later = [f"{step:g}%" for step in settings["steps"] if step > settings["percent"]]
    terms = [f", then {' and '.join(later)}"] if later else []
    if not settings["guard"]:
        terms.append(", with the guard off")
    elif settings["extra_cost_percent"]:
        terms.append(f", allowed to cost {settings['extra_cost_percent']:g}% more")
    return "".join(terms)


def _check_percent(percent: float, attr: str) -> None:
    if not 0 < percent <= 100 or round(percent, 2) != percent:
        detail = "A canary gets from 0.01 to 100 percent of the renders, with at most two decimals."
        raise Invalid("invalid", detail, attr=attr)


def check_unchanged(canary: Canary) -> None:
    lock(canary.template)
    stored = Canary.objects.filter(pk=canary.pk, state=Canary.State.RUNNING).first()
    if stored is None or terms_of(stored) != terms_of(canary):
        detail = (
            f"The canary of `{canary.label}` has changed meanwhile, so nothing was done. Look at it again."
        )
        raise Conflict("canary_changed", detail)


def _verb(canary: Canary, kind: str) -> str:
    if kind != Kind.CANARY_END:
        return "started" if kind == Kind.CANARY_START else "changed"
    is_rollback = canary.was_stopped_by_the_guard or canary.cause == Canary.Cause.ROLLED_BACK
    return "rolled_back" if is_rollback else canary.state


def _record(actor: Actor, canary: Canary, kind: str) -> None:
    ending = {"cause": canary.cause, "reason": canary.reason, "saved_usd": canary.saved_usd}
    audit.record(
        actor,
        f"canary.{_verb(canary, kind)}",
        canary.template.name,
        f"{canary.label}: {describe(canary, kind)}",
        label=canary.label,
        version=canary.version.number,
        stable_version=canary.stable.number,
        percent=canary.percent,
        **(ending if kind == Kind.CANARY_END else {}),
    )
    canary.template.moves.create(
        label=canary.label,
        kind=kind,
        version=canary.stable,
        previous=canary.stable,
        connection_id=canary.running_on.connection_id if canary.running_on else None,
        canary=canary,
        percent=canary.percent,
        moved_by=actor.name,
    )
