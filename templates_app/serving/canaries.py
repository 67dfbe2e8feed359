"""Trying a version on a share of a label's renders. It passes all that a promotion passes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

from django.db.models import QuerySet

from templates_app.errors import Conflict, NotFound, first_or_404
from templates_app.library import canaries, labels
from templates_app.library.canaries import CanarySettings
from templates_app.library.labels import LabelSnapshot
from templates_app.library.models import Canary, Version
from templates_app.library.names import check_label
from templates_app.library.targets import LabelTarget, canary_of, canary_target
from templates_app.library.templates import get_template
from templates_app.library.versions import version_of
from templates_app.serving.promote import Moved, promote, proposed_target, switching_to
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.usage.reports.periods import Period
from templates_app.usage.reports.stats import TemplateStats, UsageRow
from templates_app.warming.results import WarmResult


@dataclass(frozen=True, slots=True)
class CanarySet:
    canary: Canary
    warm: WarmResult | None
    """None where no warm-up was asked for, or the canary was running already."""


@dataclass(frozen=True, slots=True)
class SideUsage:
    version: Version
    percent: float
    usage: UsageRow
    """Of its calls under the label, while the canary ran."""


def put_canary(
    actor: Actor,
    name: str,
    label: str,
    number: int,
    connection: str | None = None,
    warm: bool = True,
    force: bool = False,
    expected: int | None = None,
    **settings: Unpack[CanarySettings],
) -> CanarySet:
    """Starts a canary, changes the running one, or replaces one of another version or connection.

    Returns once every process serves it. The arguments before `settings` are as for `move_label`.
    """
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE, expected)
    labels.check_may_move(actor, snapshot.existing())
    version = version_of(snapshot.template, number)
    return set_canary(actor, snapshot, proposed_target(snapshot, version, connection), settings, warm, force)


def change_canary(actor: Actor, canary: Canary, **settings: Unpack[CanarySettings]) -> None:
    """As `put_canary`, but it never starts again one that has ended meanwhile."""
    snapshot = labels.snapshot_label(actor, canary.template.name, canary.label, Permission.PROMOTE)
    running = canary_of(snapshot.label) if snapshot.label else None
    if running is None or running != canary:
        raise Conflict("canary_changed", "This canary has ended meanwhile, so nothing was changed.")
    set_canary(actor, snapshot, canary_target(running), settings, warm=False, force=False)


def set_canary(
    actor: Actor,
    snapshot: LabelSnapshot,
    target: LabelTarget,
    given: CanarySettings,
    warm: bool,
    force: bool,
    alongside: Callable[[], object] = lambda: None,
) -> CanarySet:
    """`alongside` runs in the change's own transaction: an approval stores its decision there."""
    settings = check_canary(snapshot, target, given)
    is_running = running_as(snapshot, target) is not None
    with switching_to(actor, snapshot, target, warm and not is_running, force) as warmed:
        alongside()
        label = labels.movable(actor, snapshot, target.version) or snapshot.existing()
        canary = canary_of(label)
        if canary and is_running:
            canaries.change(actor, canary, **canaries.settled(canary, given))
        else:
            if canary:
                reason = f"A canary of version {target.version.number} took its place."
                canaries.end(actor, canary, Canary.Cause.REPLACED, reason)
            canary = canaries.start(actor, label, target, **settings)
    return CanarySet(canary, warmed)


def check_canary(snapshot: LabelSnapshot, target: LabelTarget, given: CanarySettings) -> CanarySettings:
    """Returns all the settings that it would have."""
    if target.version.pk == snapshot.existing().version_id:
        detail = f"`{snapshot.name}` is on version {target.version.number} already. A canary tries another."
        raise Conflict("same_version", detail, attr="version")
    return canaries.settled(running_as(snapshot, target), given)


def running_as(snapshot: LabelSnapshot, target: LabelTarget) -> Canary | None:
    """The label's canary, if this is what it serves."""
    canary = canary_of(snapshot.existing())
    same = canary and (canary.version_id, canary.connection_id) == (target.version.pk, target.connection_id)
    return canary if same else None


def get_canary(actor: Actor, name: str, label: str) -> Canary:
    return _running(labels.snapshot_label(actor, name, label))


def canary_by_id(actor: Actor, name: str, canary_id: int, permission: Permission = Permission.READ) -> Canary:
    """Running or past."""
    actor.require(permission)
    return first_or_404(list_canaries(actor, name).filter(pk=canary_id), f"`{name}` has no such canary.")


def sides_of(actor: Actor, canary: Canary) -> tuple[SideUsage, SideUsage]:
    """The stable one, and the canary."""
    stats = TemplateStats(actor, canary.template, Period.of(canary.started_at, canary.ended_at))
    return (
        SideUsage(
            canary.stable, round(100 - canary.percent, 2), stats.row_of(canary.stable.number, canary.label)
        ),
        SideUsage(canary.version, canary.percent, stats.row_of(canary.version.number, canary.label)),
    )


def list_canaries(actor: Actor, name: str, label: str = "") -> QuerySet[Canary]:
    """Running and past ones, newest first, of one label or of all."""
    found = get_template(actor, name).canaries.select_related("version", "stable").order_by("-id")
    found = found.defer(*(f"{side}__{column}" for side in ("version", "stable") for column in Version.BULKY))
    return found.filter(label=check_label(label)) if label else found


def end_canary(actor: Actor, name: str, label: str, expected: int | None = None) -> Canary:
    """Returns once no process starts anything on it. `expected` is the version that the caller saw it on."""
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE)
    canary = _running(snapshot, expected)
    with changing(actor.team, name):
        found = labels.unmoved(snapshot) or snapshot.existing()
        labels.check_may_move(actor, found)
        canary = canary_of(found) or canary  # Its share may have risen meanwhile.
        canaries.end(actor, canary, Canary.Cause.BY_HAND)
    return canary


def complete_canary(
    actor: Actor, name: str, label: str, warm: bool = True, expected: int | None = None
) -> Moved:
    """Moves the label to its canary's version. `expected` is as for `end_canary`."""
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE)
    canary = _running(snapshot, expected)
    labels.check_may_move(actor, snapshot.label)
    return promote(actor, snapshot, canary_target(canary), warm, force=False)


def _running(snapshot: LabelSnapshot, expected: int | None = None) -> Canary:
    canary = canary_of(snapshot.existing())
    if canary is None:
        detail = f"`{snapshot.name}` has no canary."
        if last := snapshot.template.canaries.filter(label=snapshot.name).order_by("pk").last():
            detail += f" The last one, of version {last.version.number}, was {last.state} by {last.ended_by}."
            detail = f"{detail} {last.reason}".strip()
        raise NotFound("no_canary", detail)
    if expected not in (None, canary.version.number):
        detail = f"The canary of `{snapshot.name}` is of version {canary.version.number} now."
        raise Conflict("canary_changed", f"{detail} Nothing was done.")
    return canary
