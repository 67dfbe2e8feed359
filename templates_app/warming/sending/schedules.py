"""Warm-ups at set times, ahead of a known batch."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from templates_app.errors import Conflict, DomainError, Invalid, first_or_404
from templates_app.library.labels import get_label
from templates_app.library.targets import connection_for, connection_if_any, targets_of
from templates_app.library.templates import get_template, labels_with_versions, refuse_if_archived
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.text import clean_line
from templates_app.warming.models import Schedule, Trigger, WarmUp
from templates_app.warming.sending import warm_ups

MOST_PER_TEMPLATE = 20
# After an outage the batch has started without its warm-up.
GRACE = timedelta(minutes=5)


def list_schedules(actor: Actor, name: str | None = None) -> QuerySet[Schedule]:
    """Of one template, or of the whole team."""
    actor.require(Permission.READ)
    found = Schedule.objects.filter(template__team=actor.team).select_related("template", "last_warm_up")
    return (found.filter(template=get_template(actor, name)) if name else found).order_by(
        "template__name", "pk"
    )


def create_schedule(
    actor: Actor, name: str, cron: str, zone: str = "UTC", label: str = "production"
) -> Schedule:
    """`cron` has five fields, read in the time zone `zone`. It warms the label's version of the moment."""
    template = get_label(actor, name, label, Permission.MANAGE_WARMING).template
    cron = clean_line(cron, "cron", 100)
    if zone not in available_timezones():
        raise Invalid("invalid", "That is no time zone. Write one such as `Asia/Seoul`.", attr="timezone")
    try:
        next_at = _next(cron, zone, timezone.now()) if len(cron.split()) == 5 else None
    except (CronSimError, ValueError) as error:
        raise Invalid("invalid", f"The cron expression cannot be read: {error}.", attr="cron") from None
    if next_at is None:
        detail = "A cron expression has five fields and names a time that comes, such as `58 1 * * *`."
        raise Invalid("invalid", detail, attr="cron")
    with transaction.atomic():
        if template.warm_schedules.count() >= MOST_PER_TEMPLATE:
            raise Conflict(
                "too_many_schedules", f"A template can have {MOST_PER_TEMPLATE} schedules at most."
            )
        audit.record(actor, "schedule.created", name, f"{label} at {cron} ({zone})")
        return template.warm_schedules.create(
            label=label, cron=cron, timezone=zone, next_at=next_at, created_by=actor.name
        )


def delete_schedule(actor: Actor, name: str, schedule_id: int) -> None:
    schedules = get_template(actor, name, Permission.MANAGE_WARMING).warm_schedules
    schedule = first_or_404(schedules.filter(pk=schedule_id), f"`{name}` has no such schedule.")
    with transaction.atomic():
        audit.record(actor, "schedule.deleted", name, f"{schedule} ({schedule.timezone})")
        schedule.delete()


def create_due_jobs() -> None:
    now = timezone.now()
    for schedule in Schedule.objects.filter(next_at__lte=now).select_related("template__team"):
        row = Schedule.objects.filter(pk=schedule.pk)
        with transaction.atomic():
            following = _next(schedule.cron, schedule.timezone, now)
            if row.filter(next_at=schedule.next_at).update(next_at=following, last_at=now):
                try:
                    row.update(last_warm_up=_create_job(schedule, now), last_problem="")
                except DomainError as error:
                    row.update(last_warm_up=None, last_problem=error.detail)


def _create_job(schedule: Schedule, now: datetime) -> WarmUp:
    if schedule.next_at and schedule.next_at < now - GRACE:
        raise Conflict("too_late", "No worker was running at the time.")
    refuse_if_archived(schedule.template)
    labels = labels_with_versions().filter(template=schedule.template, name=schedule.label)
    label = first_or_404(labels, f"The label `{schedule.label}` has been removed.")
    stable, *tried = targets_of(label)
    for target in tried:
        if connection := connection_if_any(target, target.version.model):
            warm_ups.create_job(target.version, connection, Trigger.SCHEDULE)
    return warm_ups.create_job(stable.version, connection_for(stable), Trigger.SCHEDULE)


def _next(cron: str, zone: str, after: datetime) -> datetime | None:
    following = next(CronSim(cron, after.astimezone(ZoneInfo(zone))), None)
    return following.astimezone(UTC) if following else None
