"""The demo's promotions and canaries, dated as its story has them. The guard's judgements are its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Unpack

from django.db import transaction
from django.utils import timezone

from templates_app.alerts import watch as alert_watch
from templates_app.alerts.models import Alert, Kind, Resolution
from templates_app.guard import watch
from templates_app.guard.judgement import judge
from templates_app.library import canaries, labels
from templates_app.library.canaries import CanarySettings
from templates_app.library.models import Canary, Label, LabelMove, Version
from templates_app.library.targets import LabelTarget
from templates_app.teams import lease
from templates_app.teams.access import Actor, Permission


def promote(actor: Actor, version: Version, label: str, at: datetime) -> None:
    snapshot = labels.snapshot_label(actor, version.template.name, label, Permission.PROMOTE)
    labels.check_fit(snapshot, version, force=False)
    with _changing(actor, at):
        moved = labels.set_label(actor, snapshot, version, None)
        Label.objects.filter(pk=moved.pk).update(moved_at=at)


def start_canary(
    actor: Actor, version: Version, label: str, at: datetime, **given: Unpack[CanarySettings]
) -> Canary:
    found = labels.get_label(actor, version.template.name, label)
    with _changing(actor, at):
        canary = canaries.start(actor, found, LabelTarget(version), **canaries.settled(None, given))
        canary.started_at = canary.share_changed_at = at
        canary.save()
    for alert in Alert.objects.filter(team=actor.team, kind=Kind.CANARY_ENDED, closed_at=None):
        alert_watch.close(alert, Resolution.REPLACED, at)
    return canary


def guard(canary: Canary, at: datetime) -> None:
    """One look, as the worker would have taken it then."""
    judgement, actor = judge(canary), Actor.system(canary.template.team, watch.NAME)
    if judgement.harm:
        with _changing(actor, at):
            watch.end(actor, canary, judgement.harm, judgement.contrast, at)
            canary.ended_at = at
            canary.save()
    elif percent := watch.due_step(canary, judgement, at):
        with _changing(actor, at):
            canaries.change(actor, canary, percent=percent)
            canary.share_changed_at = at
            canary.save()


@contextmanager
def _changing(actor: Actor, at: datetime) -> Iterator[None]:
    """No other process serves this team yet, so there is no lease to wait out."""
    began = timezone.now()
    with transaction.atomic():
        lease.mark_changed(actor.team)
        yield
        LabelMove.objects.filter(template__team=actor.team, moved_at__gte=began).update(moved_at=at)
    lease.cache.forget(actor.team.pk)
