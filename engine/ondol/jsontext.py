"""JSON values as the engine accepts and prints them."""

import gc
from typing import Any

import orjson

from ondol import limits

Json = dict[str, Any]


def nests_too_deep(decoded: object) -> bool:
    """For decoded JSON only: there, what the collector can reach from a value is just its items."""
    level = [decoded]
    for _ in range(limits.NESTING):
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(item, (dict, list)) for item in level)


def why_not_json(value: object) -> str | None:
    """Say what keeps a Python value from travelling as JSON, if anything does."""
    too_deep = f"nests deeper than the limit of {limits.NESTING} levels"
    try:
        return too_deep if nests_too_deep(orjson.loads(orjson.dumps(value))) else None
    except orjson.JSONEncodeError as error:
        return too_deep if "Recursion" in str(error) else f"is not valid JSON data ({error})"
