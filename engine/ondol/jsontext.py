"""JSON values as the engine accepts and prints them."""

from collections.abc import Iterable
from typing import Any

import orjson

from ondol import limits

Json = dict[str, Any]


def nests_too_deep(value: object) -> bool:
    level: Iterable[object] = (value,)
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, (dict, list, tuple))]
        if not containers:
            return False
        level = [child for box in containers for child in (box.values() if isinstance(box, dict) else box)]
    return True


def why_not_json(value: object) -> str | None:
    """Say what keeps a Python value from travelling as JSON, if anything does."""
    if nests_too_deep(value):
        return f"nests deeper than the limit of {limits.NESTING} levels"
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        return f"is not valid JSON data ({error})"
    return None
