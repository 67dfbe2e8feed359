"""What a connection may hold beside its address: the options that Azure, Bedrock and Vertex AI need."""

import re
from collections.abc import Mapping

from ondol.jsontext import Json
from templates_app.errors import Invalid

# Regions and locations become part of a host name, so they may hold no dot or slash.
_PLACE = r"[a-z][a-z0-9-]{0,39}"
_FLAG = None

_AZURE = {"azure": _FLAG, "api_version": r"\d[\w.-]{0,39}"}
_VERTEX = {"project": r"[a-z0-9][a-z0-9.:-]{0,99}", "location": _PLACE}

OPTIONS: Mapping[str, Mapping[str, str | None]] = {
    "openai": _AZURE,
    "openai-chat": _AZURE,
    "anthropic": _VERTEX,
    "bedrock": {"region": _PLACE, "access_key_id": r"\w{16,128}"},
    "gemini": _VERTEX,
}


def clean_options(dialect: str, options: Json, base_url: str) -> Json:
    known = OPTIONS.get(dialect, {})
    cleaned = {}
    for name, value in options.items():
        if name not in known:
            offered = f"these options: {', '.join(known)}" if known else "no options"
            raise Invalid("unknown_option", f"The {dialect} dialect takes {offered}.", attr="options")
        value = value.strip() if isinstance(value, str) else value
        if value is not None and value is not False and value != "":
            cleaned[name] = _checked(name, value, known[name])

    if not base_url and (dialect == "compatible" or "azure" in cleaned):
        raise Invalid("required", "This kind of connection needs the server's address.", attr="base_url")
    if dialect == "bedrock" and "region" not in cleaned and (not base_url or "access_key_id" in cleaned):
        raise Invalid("required", "Bedrock needs a region, such as us-east-1.", attr="options.region")
    if "api_version" in cleaned and "azure" not in cleaned:
        raise Invalid("invalid", "`api_version` is for Azure only.", attr="options.api_version")
    if ("project" in cleaned) != ("location" in cleaned):
        raise Invalid("required", "Vertex AI needs both a project and a location.", attr="options")
    return cleaned


def _checked(name: str, value: object, pattern: str | None) -> object:
    if pattern is _FLAG:
        if value is not True:
            raise Invalid("invalid", f"`{name}` must be true or false.", attr=f"options.{name}")
    elif not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        raise Invalid("invalid", f"This is not a valid {name.replace('_', ' ')}.", attr=f"options.{name}")
    return value
