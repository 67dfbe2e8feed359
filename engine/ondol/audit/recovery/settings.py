"""The model, tools and settings that a group's requests have in common."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import orjson

from ondol.audit.logged import LoggedRequest
from ondol.audit.recovery.pattern import ENOUGH
from ondol.dialects.usage import dig
from ondol.importers.translate import listed
from ondol.jsontext import Json


def common_fields(requests: list[LoggedRequest], notes: list[str]) -> Json:
    """As a spec's fields. What differs by request may be a user's id or text, and is left out."""
    model = Counter(request.model for request in requests).most_common(1)[0][0]
    requests = [request for request in requests if request.model == model]
    settings, differing = {}, []
    for name in dict.fromkeys(name for request in requests for name in request.settings):
        value, seen = _commonest(request.settings.get(name) for request in requests)
        # A cache key may name a user, and Ondol has its own.
        if 2 * seen > len(requests) and name != "prompt_cache_key":
            settings[name] = value
        if seen < len(requests):
            differing.append(name)
    if differing:
        notes.append(f"Its requests differ in {listed(differing)}. The template has what most of them share.")
    by_name: dict[object, list[Json]] = {}
    for tool in (tool for request in requests for tool in request.tools):
        by_name.setdefault(_name_of(tool), []).append(tool)
    tools = []
    for versions in by_name.values():
        tool, seen = _commonest(versions)
        if seen >= min(ENOUGH, len(requests)) and 2 * seen > len(versions):
            tools.append(tool)
    if len(tools) < len(by_name):
        notes.append("Rare tools, and those whose text differs by request, are left to a render's `tools`.")
    if any(len(request.tools) < len(tools) for request in requests):
        notes.append("Some requests have only some of its tools. Choose those with a render's `tools`.")
    return LoggedRequest(model, [], tools, settings).spec_fields(notes)


def _commonest(values: Iterable[Any]) -> tuple[Any, int]:
    """Whatever the order of its keys."""
    alike: dict[bytes, list[Any]] = {}
    for value in values:
        alike.setdefault(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), []).append(value)
    most = max(alike.values(), key=len)
    return most[0], len(most)


def _name_of(tool: Json) -> str:
    names = (tool.get("name"), dig(tool, "function", "name"), dig(tool, "toolSpec", "name"), tool.get("type"))
    return str(next(filter(None, names), sorted(tool)))
