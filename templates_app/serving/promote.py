"""Moving a label: check the version, warm its prefix, then switch every process to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ondol.release import StoredFinding
from templates_app.connections.models import Connection
from templates_app.errors import Conflict, Invalid, NotFound
from templates_app.library import canaries, labels
from templates_app.library.labels import LabelSnapshot
from templates_app.library.models import Canary, Label, LabelMove, Version
from templates_app.library.targets import (
    LabelTarget,
    canary_of,
    connection_for,
    past_target,
    target_for,
    targets_of,
)
from templates_app.library.templates import refuse_if_archived
from templates_app.library.verdicts import new_findings, standing_findings
from templates_app.library.versions import version_of
from templates_app.serving import old_clients
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.warming.results import WarmResult
from templates_app.warming.sending.warm_ups import warm_before_move


@dataclass(frozen=True, slots=True)
class Moved:
    label: Label
    previous: Version | None
    warm: WarmResult | None
    """None where no warm-up was asked for."""
    ended_canary: Canary | None = None
    """The one that ran until now."""

    @property
    def warnings(self) -> list[StoredFinding]:
        locked_out = old_clients.locked_out_by(self.label.version, self.label.name)
        return warnings_of(self.label.version) + ([locked_out] if locked_out else [])


def warnings_of(version: Version) -> list[StoredFinding]:
    stored = [found for found in standing_findings(version) if found.severity == "warning"]
    return [*stored, *new_findings(version)]


def move_label(
    actor: Actor,
    name: str,
    label: str,
    number: int,
    connection: str | None = None,
    warm: bool = True,
    force: bool = False,
    expected: int | None = None,
) -> Moved:
    """Returns once every process serves the version. If the warm-up fails, the label still moves.

    `connection` is a name; None keeps the label's own where it fits the version, and "" names none.
    `expected` is the version that the caller saw the label on, or 0 for no label.
    """
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE, expected)
    labels.check_may_move(actor, snapshot.label)
    version = version_of(snapshot.template, number)
    return promote(actor, snapshot, proposed_target(snapshot, version, connection), warm, force)


def promote(
    actor: Actor,
    snapshot: LabelSnapshot,
    target: LabelTarget,
    warm: bool,
    force: bool,
    alongside: Callable[[], object] = lambda: None,
) -> Moved:
    """`alongside` runs in the move's own transaction: an approval stores its decision there."""
    with switching_to(actor, snapshot, target, warm, force) as warmed:
        alongside()
        label = labels.set_label(actor, snapshot, target.version, target.connection_id)
    return _moved(snapshot, label, warmed)


@contextmanager
def switching_to(
    actor: Actor, snapshot: LabelSnapshot, target: LabelTarget, warm: bool, force: bool
) -> Iterator[WarmResult | None]:
    """Checks and warms what the label is about to serve, and opens the transaction that has it served."""
    connection = connection_for(target) if target.connection_id else None
    refuse_if_archived(snapshot.template)
    labels.check_fit(snapshot, target.version, force)
    warmed = warm_before_move(target) if warm else None
    with changing(actor.team, snapshot.template.name):
        if connection and not Connection.objects.filter(pk=connection.pk).exists():
            raise Conflict(
                "connection_deleted", f"`{connection}` has been deleted meanwhile.", attr="connection"
            )
        yield warmed


def _moved(snapshot: LabelSnapshot, label: Label, warmed: WarmResult | None) -> Moved:
    old = snapshot.label
    canary = canary_of(old) if old else None
    ended = Canary.objects.filter(pk=canary.pk, running_on=None).first() if canary else None
    return Moved(label, old.version if old else None, warmed, ended)


def roll_back(
    actor: Actor,
    name: str,
    label: str,
    force: bool = False,
    expected: int | None = None,
    number: int | None = None,
) -> Moved:
    """Undoes the label's last move. It waits for no warm-up, and makes a promotion under way fail.

    While a canary runs, that is the last release. So it ends, and the label stays where it is.
    With `number`, only the release of that version is undone, so that a repeat goes no further back.
    """
    snapshot = labels.snapshot_label(actor, name, label, Permission.PROMOTE, expected)
    current = snapshot.existing()
    if number is not None:
        _check_last_release(current, number)
    labels.check_may_move(actor, current)
    if canary := canary_of(current):
        with changing(actor.team, snapshot.template.name):
            current = labels.movable(actor, snapshot, current.version) or current
            canaries.end(actor, canary_of(current) or canary, Canary.Cause.ROLLED_BACK, "It was rolled back.")
        return _moved(snapshot, current, None)
    target = labels.rollback_target(snapshot.template, label)
    if target is None:
        raise Conflict("nothing_to_roll_back", f"`{label}` has no earlier version to go back to.")
    version, connection_id = target
    labels.check_fit(snapshot, version, force)
    with changing(actor.team, snapshot.template.name):
        connection_id = past_target(version, connection_id).connection_id
        moved = labels.set_label(actor, snapshot, version, connection_id, LabelMove.Kind.ROLLBACK)
    return Moved(moved, current.version, None)


def _check_last_release(label: Label, number: int) -> None:
    *earlier, last = (target.version.number for target in targets_of(label))
    if number in earlier:
        detail = f"A canary of version {last} runs beside version {number}. Roll that back first."
        raise Conflict("canary_running", detail, attr="version")
    if number != last:
        detail = f"`{label}` does not serve version {number}, so there is nothing to undo."
        raise Conflict("not_served", detail, attr="version")


def proposed_target(snapshot: LabelSnapshot, version: Version, connection: str | None) -> LabelTarget:
    """What the label would serve after a move. `connection` is as for `move_label`."""
    if connection is None and snapshot.label:
        return LabelTarget(version, target_for(snapshot.label, version).connection_id_for(version.model))
    try:
        return LabelTarget(
            version, connection_for(LabelTarget(version), connection).pk if connection else None
        )
    except NotFound as error:
        raise Invalid(error.code, error.detail, attr=error.attr) from None


def connection_names(actor: Actor) -> dict[int, str]:
    """For showing the connections that labels name."""
    return dict(Connection.objects.filter(team=actor.team).values_list("pk", "name"))
