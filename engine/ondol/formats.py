"""The format numbers of what servers and clients hand each other: bundles and render ids.

Each is written in the lowest format that can hold it, so a client goes on rendering by itself whatever it
understands. A bundle in a newer format is rendered through the server. Raise `NEWEST` whenever a client of
the last release would refuse a bundle or render it wrongly, and say here which bundles need the new number.
"""

from ondol.jsontext import Json
from ondol.spec import Spec

FIRST = 1
CONVERSATIONS = 2
"""Marks tool steps and a request's end, keeps late system turns in place, and takes `continues`.
Has the filters `image` and `document`, inheritance, imports, and lists that a template changes.
Has the fields below.

Its render ids also say what was seen in a request that a framework built.
"""
NEWEST = CONVERSATIONS

HEADER = "Ondol-Format"
"""Holds the newest format that a client reads. Clients of the first format do not send it."""

_LATER_FIELDS = ("provider_tools", "response_schema_name", "response_schema_description")
_LATER_TOOL_FIELDS = ("defer_loading", "extra")


def format_of(spec: Spec, has_later_syntax: bool = False) -> int:
    """`has_later_syntax` is that of the compiled spec, since a partial may hold it."""
    return CONVERSATIONS if spec.histories or is_refused_by_first(spec, has_later_syntax) else FIRST


def is_refused_by_first(spec: Spec, has_later_syntax: bool) -> bool:
    """Whether a client of the first format cannot render it at all. With a history, it only caches less."""
    values = [getattr(spec, name) for name in _LATER_FIELDS]
    values += [getattr(tool, name) for tool in spec.tools for name in _LATER_TOOL_FIELDS]
    return has_later_syntax or bool(spec.tool_turns) or any(values)


def for_first_format(spec: Json) -> Json:
    """Its clients refuse any field that they do not know, so this drops those that change no request."""
    kept = _without_empty(spec, _LATER_FIELDS)
    kept.pop("config", None)
    if "tools" in kept:
        kept["tools"] = [_without_empty(tool, _LATER_TOOL_FIELDS) for tool in kept["tools"]]
    return kept


def _without_empty(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in fields.items() if value or name not in names}
