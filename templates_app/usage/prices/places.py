"""Where calls were served, which decides their price on Vertex AI and in OpenAI's regions.

Usage does not name the region. Unless the report does, it is taken from the team's connection: a cache is
shared only within one region, so a team's connection is where its own calls go.
"""

import re
from collections.abc import Iterable
from functools import partial

from ondol.catalog.rates import ANYWHERE, Place
from ondol.dialects import Usage
from templates_app.connections.models import Connection
from templates_app.library.models import Label
from templates_app.library.targets import targets_of
from templates_app.library.templates import labels_with_versions
from templates_app.teams.lease import leased
from templates_app.teams.models import Team
from templates_app.usage.intake.calls import Call, Origin

_OPENAI_REGION = re.compile(r"https://(us|eu)\.api\.openai\.com(/|$)")


def place_of(connection: Connection) -> Place:
    if connection.options.get("project"):
        return Place(True, connection.options.get("location") or "global")
    match = _OPENAI_REGION.match(connection.base_url)
    return Place(False, match[1]) if match else ANYWHERE


def served_at(usage: Usage, place: Place) -> None:
    """What the answer or the report says goes first."""
    if place != ANYWHERE and not usage.extras.region and _may_be_at(usage, place):
        usage.note(vertex=place.vertex, region=place.region)


def _may_be_at(usage: Usage, place: Place) -> bool:
    return place.vertex if usage.extras.vertex else not (place.vertex and usage.direct)


def locate(team: Team, calls: Iterable[Call]) -> None:
    by_id = leased(team.pk, "places", partial(_places, team))
    if all(place == ANYWHERE for _, place in by_id.values()):
        return
    candidates: dict[Origin, set[Place]] = {}
    for call in calls:
        if call.origin not in candidates:
            candidates[call.origin] = _candidates(team, call.origin, by_id)
        fitting = [each for each in candidates[call.origin] if _may_be_at(call.usage, each)]
        if len(fitting) == 1:
            served_at(call.usage, fitting[0])
        elif fitting and all(each.vertex for each in fitting):
            served_at(call.usage, Place(vertex=True))


def _candidates(team: Team, origin: Origin, by_id: dict[int, tuple[str, Place]]) -> set[Place]:
    """The place of the label's connection, else those of all the team's connections in the dialect."""
    own = {pk: place for pk, (dialect, place) in by_id.items() if origin.model.startswith(f"{dialect}:")}
    if len(set(own.values())) > 1:
        labels = labels_with_versions().filter(template__team=team, template__name=origin.template)
        label = labels.filter(name=origin.label)
        key = ("targets of", origin.template, origin.label)
        named = leased(team.pk, key, lambda: _connection_ids(label))
        # A version that the label no longer serves is taken to be where the label is.
        ids = [named[origin.version]] if origin.version in named else named.values()
        return {own[pk] for pk in ids if pk in own} or set(own.values())
    return set(own.values())


def _connection_ids(labels: Iterable[Label]) -> dict[int, int | None]:
    """By the number of the version."""
    return {each.version.number: each.connection_id for label in labels for each in targets_of(label)}


def _places(team: Team) -> dict[int, tuple[str, Place]]:
    connections = Connection.objects.filter(team=team).only("dialect", "base_url", "options")
    return {each.pk: (each.dialect, place_of(each)) for each in connections}
