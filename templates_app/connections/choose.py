from templates_app.connections.models import Connection
from templates_app.errors import Conflict, NotFound
from templates_app.teams.models import Team
from templates_app.text import storable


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
