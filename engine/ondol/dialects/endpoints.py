"""Where a request goes. `options` are a connection's; docs/providers.md lists them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ondol.errors import OndolError
from ondol.jsontext import Json

Options = Mapping[str, Any]
Headers = dict[str, str]


class HttpRequest(NamedTuple):
    url: str
    headers: Headers
    body: Json | None


def bad_connection(detail: str, attr: str) -> OndolError:
    return OndolError("invalid_connection", detail, attr=attr)


def json_headers(api_key: str | None, header: str = "authorization") -> Headers:
    """With no key, the caller adds its own signature or token."""
    headers = {"content-type": "application/json"}
    if api_key:
        headers[header] = f"Bearer {api_key}" if header == "authorization" else api_key
    return headers


def url_part(options: Options, name: str, default: str | None = None) -> str:
    """An option that becomes part of a host name or a path, and so may not lead anywhere else."""
    value = options.get(name) or default
    pattern = r"[a-z0-9-]{1,63}" if name in ("region", "location") else r"\w[\w.:-]{0,199}"
    if not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
        raise bad_connection(f"This connection needs a valid `{name}` option.", f"options.{name}")
    return value


def vertex_origin(options: Options) -> str:
    location = url_part(options, "location", "global")
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def vertex_parent(options: Options) -> str:
    return f"projects/{url_part(options, 'project')}/locations/{url_part(options, 'location', 'global')}"
