"""Which template and version a command is about: those that it names, or those that a file holds."""

from functools import cache
from pathlib import Path

from ondol.cli.remote import check_name, stored_version
from ondol.client.http import Api, route
from ondol.errors import OndolError
from ondol.files.folder import PromptFolder, content_of
from ondol.files.formats import TEMPLATE_SUFFIX, digest

MOST_VERSIONS_SEARCHED = 200


def is_file(template: str) -> bool:
    return template.endswith(TEMPLATE_SUFFIX)


def name_and_version(api: Api, template: str, version: int | None) -> tuple[str, int | None]:
    if not is_file(template):
        return check_name(template), version
    if version:
        raise OndolError("invalid", "A file stands for its own version. With --version, give a name.")
    path = Path(template)
    return check_name(path.stem), _version_of(api, path)


def _version_of(api: Api, path: Path) -> int:
    """The newest with the file's text, and with that of the partials beside it.

    The lock file cannot tell, since CI seldom commits it. Nor is it simply the newest, which a teammate may
    have saved a moment ago.
    """
    name, folder, wanted = path.stem, PromptFolder.holding(path), digest(content_of(path))

    @cache
    def is_as_here(partial: str, number: int) -> bool:
        if (text := folder.partial(partial)) is None:
            return True
        pinned = stored_version(api, "partials", partial, number)
        return pinned is not None and pinned.content == text

    newest = api.call("GET", route("templates", name))["latest_version"] or 0
    for number in range(newest, max(newest - MOST_VERSIONS_SEARCHED, 0), -1):
        version = stored_version(api, "templates", name, number)
        if (
            version
            and version.base.digest == wanted
            and all(is_as_here(*pin) for pin in version.pins.items())
        ):
            return number
    detail = f"No recent version of `{name}` has the text of {path} and its partials. Push it, or pull."
    raise OndolError("not_pushed", detail)
