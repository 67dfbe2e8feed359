"""Labels: movable names for versions. `serving.promote` warms the cache and then moves them with these."""

from collections import defaultdict
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from ondol.release import enforce
from templates_app.errors import Clash, Conflict, Forbidden, NotFound
from templates_app.library import canaries
from templates_app.library.models import Canary, Label, LabelMove, LabelRequest, Template, Version
from templates_app.library.names import check_label
from templates_app.library.targets import canary_of, targets_of
from templates_app.library.templates import get_template, labels_with_versions, lock
from templates_app.library.verdicts import errors_of
from templates_app.library.versions import comparison, version_of
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing


@dataclass(frozen=True, slots=True)
class LabelSnapshot:
    """A label as first read. A move from it fails if the label has moved since, even away and back.

    The start or the end of a canary counts as a move. A change of its share does not.
    """

    template: Template
    name: str
    label: Label | None
    last_move: int | None

    def existing(self) -> Label:
        if self.label is None:
            others = ", ".join(self.template.labels.order_by("name").values_list("name", flat=True)[:20])
            hint = f"It has: {others}." if others else "Point one at a version, or ask for a `version`."
            raise NotFound("not_found", f"`{self.template}` has no label `{self.name}`. {hint}", attr="label")
        return self.label


def snapshot_label(
    actor: Actor, name: str, label: str, permission: Permission = Permission.READ, expected: int | None = None
) -> LabelSnapshot:
    """`expected` is the version that the caller believes the label to be on, or 0 for no label."""
    template = get_template(actor, name, permission)
    # In this order, a move between the two reads makes the later compare-and-set fail.
    last_move = _last_move(template, check_label(label))
    found = labels_with_versions().filter(template=template, name=label).first()
    if found:
        found.template = found.version.template = template
        if canary := canary_of(found):
            canary.template = canary.version.template = template
    if expected is not None and expected != (found.version.number if found else 0):
        raise _moved_meanwhile(label)
    return LabelSnapshot(template, label, found, last_move)


def get_label(actor: Actor, name: str, label: str, permission: Permission = Permission.READ) -> Label:
    return snapshot_label(actor, name, label, permission).existing()


def list_labels(actor: Actor, name: str) -> QuerySet[Label]:
    return labels_with_versions().filter(template=get_template(actor, name))


def label_history(actor: Actor, name: str, label: str = "") -> QuerySet[LabelMove]:
    """Newest first, of one label or of all."""
    versions = ("version", "previous", "canary__version")
    moves = get_template(actor, name).moves.select_related(*versions).order_by("-id")
    moves = moves.defer(*(f"{version}__{column}" for version in versions for column in Version.BULKY))
    return moves.filter(label=check_label(label)) if label else moves


def check_may_move(actor: Actor, label: Label | None) -> None:
    if label and label.protected and not actor.can(Permission.APPROVE):
        raise Forbidden(
            "label_protected", f"`{label}` is protected. Request the move, for an admin to approve."
        )


def check_fit(snapshot: LabelSnapshot, version: Version, force: bool) -> None:
    """Refuses a version that does not render, or that would fail for the label's present callers."""
    enforce(errors_of(version))
    if force or not snapshot.label or any(each.version == version for each in targets_of(snapshot.label)):
        return
    if names := comparison(snapshot.label.version, version).newly_required:
        raise Clash(
            "newly_required_variables",
            f"Version {version.number} needs {', '.join(f'`{name}`' for name in names)}, which callers of "
            f"`{snapshot.name}` do not have to send today. Update the callers first, "
            "then move it with `force`.",
            attr="force",
            variables=list(names),
        )


def set_label(
    actor: Actor,
    snapshot: LabelSnapshot,
    version: Version,
    connection_id: int | None,
    kind: str = LabelMove.Kind.MOVE,
) -> Label:
    """The compare-and-set itself. Call it inside `changing(team)`. A move ends the label's canary."""
    old = movable(actor, snapshot, version)
    unchanged = old and (old.version_id, old.connection_id) == (version.pk, connection_id)
    # A rollback counts even so, or the next one could never get past it.
    if old and unchanged and kind == LabelMove.Kind.MOVE:
        return old
    if old and (canary := canary_of(old)):
        if canary.version_id == version.pk:
            canaries.end(actor, canary, Canary.Cause.PROMOTED)
        else:
            reason = f"The label was moved to version {version.number}."
            canaries.end(actor, canary, Canary.Cause.LABEL_MOVED, reason)
    move = _record(actor, snapshot, kind, version, connection_id)
    fields = {"connection_id": connection_id, "moved_by": actor.name, "moved_at": move.moved_at}
    return snapshot.template.labels.update_or_create(
        name=snapshot.name, defaults={"version": version, **fields}
    )[0]


def movable(actor: Actor, snapshot: LabelSnapshot, version: Version) -> Label | None:
    """As `unmoved`, and raises unless the actor may still have the label serve this version."""
    label = unmoved(snapshot)
    check_may_move(actor, label)
    if Version.objects.filter(pk=version.pk, erased_at__isnull=False).exists():
        raise Conflict("version_erased", f"Version {version.number} has been erased meanwhile.")
    return label


def remove_label(actor: Actor, name: str, label: str, expected: int | None = None) -> None:
    """Returns once no process serves it."""
    snapshot = snapshot_label(actor, name, label, Permission.PROMOTE, expected)
    found = snapshot.existing()
    with changing(actor.team, name):
        found = unmoved(snapshot) or found
        check_may_move(actor, found)
        if canary := canary_of(found):
            canaries.end(actor, canary, Canary.Cause.LABEL_REMOVED, "The label was removed.")
        _record(actor, snapshot, LabelMove.Kind.REMOVE, None, None)
        found.delete()


def protect_label(actor: Actor, name: str, label: str, protected: bool) -> Label:
    with transaction.atomic():
        lock(get_template(actor, name, Permission.APPROVE))
        found = get_label(actor, name, label)
        if found.protected != protected:
            found.protected = protected
            found.save(update_fields=["protected"])
            audit.record(actor, "label.protected" if protected else "label.unprotected", name, label)
            # No admin has approved the steps that would move it.
            if protected and (canary := canary_of(found)) and canary.next_step:
                canaries.change(actor, canary, steps=[])
    return found


def rollback_target(template: Template, label: str) -> tuple[Version, int | None] | None:
    """The version and connection before the label's present ones. Each rollback goes one further back."""
    before = _before_the_last_move(template.moves.filter(label=label)).get(label)
    return (version_of(template, before[0]), before[1]) if before else None


def rollback_numbers(template: Template) -> dict[str, int]:
    """The version that a rollback would give each label that has one."""
    before = {label: number for label, (number, _) in _before_the_last_move(template.moves.all()).items()}
    kept = set(
        template.versions.filter(number__in=before.values(), erased_at=None).values_list("number", flat=True)
    )
    return {label: number for label, number in before.items() if number in kept}


def _before_the_last_move(moves: QuerySet[LabelMove]) -> dict[str, tuple[int, int | None]]:
    held: dict[str, list[tuple[int, int | None]]] = defaultdict(list)
    moves = moves.filter(canary=None)
    rows = moves.order_by("id").values_list("label", "kind", "version__number", "connection_id")
    for label, kind, number, connection_id in rows:
        if kind == LabelMove.Kind.REMOVE:
            held[label].clear()
        elif kind == LabelMove.Kind.ROLLBACK:
            held[label].pop()
        else:
            held[label].append((number, connection_id))
    return {label: states[-2] for label, states in held.items() if len(states) > 1}


def unmoved(snapshot: LabelSnapshot) -> Label | None:
    """Locks the template and reads the label again. Call it in a transaction."""
    lock(snapshot.template)
    if _last_move(snapshot.template, snapshot.name) != snapshot.last_move:
        raise _moved_meanwhile(snapshot.name)
    return labels_with_versions().filter(template=snapshot.template, name=snapshot.name).first()


def _record(
    actor: Actor, snapshot: LabelSnapshot, kind: str, version: Version | None, connection_id: int | None
) -> LabelMove:
    template, previous = snapshot.template, snapshot.label.version if snapshot.label else None
    ends = " to ".join(f"version {end.number}" if end else "nothing" for end in (previous, version))
    action = {"move": "label.moved", "rollback": "label.rolled_back", "remove": "label.removed"}[kind]
    audit.record(
        actor,
        action,
        template.name,
        f"{snapshot.name}: {ends}",
        label=snapshot.name,
        version=version and version.number,
        previous_version=previous and previous.number,
    )
    # They were made against a state that is gone.
    waiting = template.label_requests.filter(label=snapshot.name, state=LabelRequest.State.PENDING)
    waiting.update(state=LabelRequest.State.SUPERSEDED, decided_by=actor.name, decided_at=timezone.now())
    return template.moves.create(
        label=snapshot.name,
        kind=kind,
        version=version,
        previous=previous,
        connection_id=connection_id,
        moved_by=actor.name,
    )


def _last_move(template: Template, label: str) -> int | None:
    moves = template.moves.filter(label=label).exclude(kind=LabelMove.Kind.CANARY_CHANGE)
    last: int | None = moves.aggregate(last=Max("id"))["last"]
    return last


def _moved_meanwhile(label: str) -> Conflict:
    return Conflict(
        "label_moved", f"`{label}` has been moved meanwhile, so nothing was changed. Look at it again."
    )
