"""What the commands read of the server. The newest versions are all fetched in one call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ondol.client.errors import ApiError, Unreachable
from ondol.client.http import Api, route
from ondol.errors import OndolError
from ondol.files.folder import KINDS, Base, Kind
from ondol.files.formats import digest
from ondol.jsontext import Json

_NAME = re.compile("[a-z0-9][a-z0-9._-]{0,127}")


@dataclass(frozen=True)
class Newest:
    number: int
    content: Json | str
    author: str
    waiver: Json
    pins: dict[str, int]

    @classmethod
    def of(cls, version: Json) -> "Newest":
        content, waiver = version.get("spec") or version["content"], version.get("waiver") or {}
        return cls(version["number"], content, version["author"], waiver, version.get("partials", {}))

    @cached_property
    def base(self) -> Base:
        waived, tokens = bool(self.waiver), self.waiver.get("tokens", 0)
        return Base(version=self.number, digest=digest(self.content), waived=waived, waived_tokens=tokens)


class Remote:
    def __init__(self, api: Api) -> None:
        self._api = api
        export = api.call("GET", "export", query={"newest": "true"})
        if "format" not in export:
            raise Unreachable("not_ondol", f"The answer from {api.server.url} is not Ondol's.")
        self.settings: Json = export["settings"]
        self.archived = {("templates", row["name"]) for row in export["templates"] if row["archived"]}
        self.newest: dict[tuple[Kind, str], Newest | None] = {
            (kind, check_name(row["name"])): Newest.of(row["versions"][-1]) if row["versions"] else None
            for kind in KINDS.values()
            for row in export[kind]
        }
        """None for one that has no version yet."""

    def last_in_common(
        self, kind: Kind, name: str, newest: Newest, base: Base | None, local: str
    ) -> Base | None:
        """What a lock file that was never committed would say: the version that the file comes from.

        That is the last one since `base` that this key saved, or that has the file's digest, `local`.
        """
        for number in range(newest.number, base.version if base else 0, -1):
            version = newest if number == newest.number else stored_version(self._api, kind, name, number)
            if version and (version.base.digest == local or version.author == self._actor):
                return version.base
        return base

    @cached_property
    def _actor(self) -> str | None:
        return self._api.call("GET", "team").get("actor")

    def save(self, kind: Kind, name: str, content: Json | str, parent: int, message: str) -> Json:
        if (kind, name) not in self.newest:
            self._api.call("POST", kind, {"name": name})
        body = {"spec" if kind == "templates" else "content": content, "parent": parent, "message": message}
        return self._api.call("POST", route(kind, name, "versions"), body)


def stored_version(api: Api, kind: Kind, name: str, number: int) -> Newest | None:
    """None for one that is erased."""
    try:
        return Newest.of(api.call("GET", route(kind, name, "versions", number)))
    except ApiError as error:
        if error.code != "version_erased":
            raise
        return None


def results(api: Api, path: str, **query: object) -> Iterator[Json]:
    """The rows of a list, page after page."""
    offset = 0
    while True:
        page = api.call("GET", path, query=query | {"offset": offset})
        yield from page["results"]
        if not page["next"]:
            return
        offset += len(page["results"])


def check_name(name: str) -> str:
    """A name becomes a file's, and a file's becomes a name."""
    if not _NAME.fullmatch(name):
        raise OndolError(
            "invalid_name", "A name has only lower-case letters, digits, dots, hyphens and underscores."
        )
    return name
