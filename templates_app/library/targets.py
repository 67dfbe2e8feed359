"""What a label serves, and over which connection. Code that serves, warms or prices a label asks here.

A label sends its renders to targets. Each is a version, the connection that the label names for it, if any,
and a share of the renders. A label has its stable target, and a second one while a canary runs.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from ondol.spec import split_model
from templates_app.connections.models import Connection
from templates_app.errors import Conflict, DomainError, NotFound
from templates_app.library.models import Canary, Label, Version
from templates_app.teams.models import Team
from templates_app.text import storable


class LabelTarget(NamedTuple):
    version: Version
    connection_id: int | None = None
    share: float = 1.0

    def connection_id_for(self, model: str) -> int | None:
        """The label's connection is of no use to a model in another dialect than the version's."""
        return self.connection_id if split_model(model)[0] == split_model(self.version.model)[0] else None


def canary_of(label: Label) -> Canary | None:
    """The one that is running."""
    return getattr(label, "canary", None)


def canary_target(canary: Canary) -> LabelTarget:
    return LabelTarget(canary.version, canary.connection_id, canary.percent / 100)


def targets_of(label: Label) -> list[LabelTarget]:
    """The stable one first."""
    tried = [canary_target(canary)] if (canary := canary_of(label)) else []
    return [LabelTarget(label.version, label.connection_id, 1 - sum(each.share for each in tried)), *tried]


def target_for(label: Label, version: Version) -> LabelTarget:
    """The one that serves this version, or else the stable one."""
    stable, *tried = targets_of(label)
    return next((each for each in tried if each.version.pk == version.pk), stable)


def target_rows(labels: QuerySet[Label], *columns: str) -> Iterator[tuple[Any, ...]]:
    """Of many labels at once: each target's version id and connection id, then the label's `columns`."""
    sides = ("version", "connection", "canary__version", "canary__connection_id")
    for row in labels.order_by("name").values_list(*sides, *columns):
        yield row[:2] + row[4:]
        if row[2]:
            yield row[2:]


def serving(**version: object) -> Q:
    """A filter for the labels that have a target with such a version: `serving(model="openai:gpt-5")`."""
    stable, canary = (
        Q(**{f"{side}__{lookup}": value for lookup, value in version.items()})
        for side in ("version", "canary__version")
    )
    return stable | canary


def is_served() -> Q:
    """A filter for the versions that are a target of some label."""
    running = Canary.objects.filter(version=OuterRef("pk"), state=Canary.State.RUNNING)
    return Q(Exists(Label.objects.filter(version=OuterRef("pk")))) | Q(Exists(running))


def version_target(version: Version) -> LabelTarget:
    """For a version that is asked for by its number. It has the connection that its labels agree on."""
    rows = target_rows(Label.objects.filter(template=version.template_id))
    named = {connection_id for served, connection_id in rows if served == version.pk and connection_id}
    return LabelTarget(version, named.pop() if len(named) == 1 else None)


def past_target(version: Version, connection_id: int | None) -> LabelTarget:
    """From a label's history, whose connection may since have been deleted."""
    fitting = Connection.objects.filter(team=version.template.team_id, dialect=split_model(version.model)[0])
    exists = connection_id and fitting.filter(pk=connection_id).exists()
    return LabelTarget(version, connection_id if exists else None)


def connection_for(target: LabelTarget, named: str | None = None, model: str | None = None) -> Connection:
    """The one that the caller has `named`, else the label's, else the team's only one for the dialect.

    `model` is in place of the version's own. Raises a `DomainError` that says what is missing.
    """
    model = model or target.version.model
    wanted = named or target.connection_id_for(model)
    return choose_connection(target.version.template.team, split_model(model)[0], wanted)


def connection_if_any(target: LabelTarget, model: str) -> Connection | None:
    with suppress(DomainError):
        return connection_for(target, model=model)
    return None


def choose_connection(team: Team, dialect: str, named: str | int | None = None) -> Connection:
    """The connection with this name or id, else the team's only one for the dialect."""
    connections = team.connections.all()
    if named is None or named == "":
        return _only(list(connections.filter(dialect=dialect).order_by("name")), dialect)
    if isinstance(named, int):
        found = connections.filter(pk=named).first()
        missing = "The connection that was named has been deleted. Name another."
    else:
        found = connections.filter(name=storable(named)).first()
        missing = f"There is no connection called `{storable(named[:100])}`."
    if found is None:
        raise NotFound("unknown_connection", missing, attr="connection")
    if found.dialect != dialect:
        detail = f"The connection `{found}` speaks {found.dialect}, but the model needs {dialect}."
        raise Conflict("wrong_dialect", detail, attr="connection")
    return found


def _only(candidates: list[Connection], dialect: str) -> Connection:
    if not candidates:
        detail = f"The team has no {dialect} connection. An admin can add one."
        raise Conflict("no_connection", detail, attr="connection")
    if len(candidates) > 1:
        names = ", ".join(f"`{candidate}`" for candidate in candidates)
        detail = f"The team has several {dialect} connections. Name one: {names}."
        raise Conflict("ambiguous_connection", detail, attr="connection")
    return candidates[0]
