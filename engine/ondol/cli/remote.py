"""The newest versions on the server."""

import re
from dataclasses import dataclass, field

from ondol.client.http import Api, route
from ondol.errors import OndolError
from ondol.files.folder import Base, Kind
from ondol.files.formats import digest
from ondol.jsontext import Json

_NAME = re.compile("[a-z0-9][a-z0-9._-]{0,127}")


@dataclass(frozen=True, slots=True)
class Newest:
    base: Base
    content: Json | str
    author: str
    pins: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, version: Json) -> "Newest":
        content = version["spec"] if "spec" in version else version["content"]
        base = Base(version=version["number"], digest=digest(content), waived=bool(version.get("waiver")))
        return cls(base, content, version["author"], version.get("partials", {}))


class Remote:
    def __init__(self, api: Api) -> None:
        self.api = api
        templates = [*api.listing("templates"), *api.listing("templates", archived="true")]
        self.rows: dict[Kind, dict[str, Json]] = {
            "partials": {check_name(row["name"]): row for row in api.listing("partials")},
            "templates": {check_name(row["name"]): row for row in templates},
        }
        self._partials: dict[str, Newest | None] = {}

    def newest(self, kind: Kind, name: str) -> Newest | None:
        if kind == "partials" and name in self._partials:
            return self._partials[name]
        number = self.rows[kind].get(name, {}).get("latest_version")
        found = Newest.of(self.api.call("GET", route(kind, name, "versions", number))) if number else None
        if kind == "partials":
            self._partials[name] = found
        return found

    def save(self, kind: Kind, name: str, content: Json | str, parent: int, message: str) -> Json:
        if name not in self.rows[kind]:
            self.api.call("POST", kind, {"name": name})
        body = {"spec" if kind == "templates" else "content": content, "parent": parent, "message": message}
        return self.api.call("POST", route(kind, name, "versions"), body)


def check_name(name: str) -> str:
    """A name becomes a file's, and a file's becomes a name."""
    if not _NAME.fullmatch(name):
        raise OndolError(
            "invalid_name", "A name has only lower-case letters, digits, dots, hyphens and underscores."
        )
    return name
