"""The format numbers of what servers and clients hand each other: bundles and render ids.

Each is written in the lowest format that can hold it, so a client goes on rendering by itself whatever it
understands. A bundle in a newer format is rendered through the server. Raise `NEWEST` whenever a client of
the last release would refuse a bundle or render it wrongly, and say here which bundles need the new number.
"""

from ondol.spec import Spec

FIRST = 1
CONVERSATIONS = 2
"""Marks tool steps and a request's end, keeps late system turns in place, and takes `continues`.
Has the filters `image` and `document`, inheritance, imports, and lists that a template changes.
Has the fields that `_has_later_fields` names.

Its render ids also say what was seen in a request that a framework built.
"""
NEWEST = CONVERSATIONS

HEADER = "Ondol-Format"
"""Holds the newest format that a client reads. Clients of the first format do not send it."""


def format_of(spec: Spec, has_later_syntax: bool = False) -> int:
    """`has_later_syntax` is that of the compiled spec, since a partial may hold it."""
    needs_second = has_later_syntax or spec.histories or _has_later_fields(spec)
    return CONVERSATIONS if needs_second else FIRST


def _has_later_fields(spec: Spec) -> bool:
    """The first format's clients refuse a field that they do not know, even an empty one."""
    later = {"provider_tools", "config", "response_schema_name", "response_schema_description"}
    return bool(spec.model_fields_set & later or spec.tool_turns) or any(
        tool.model_fields_set & {"defer_loading", "extra"} for tool in spec.tools
    )
