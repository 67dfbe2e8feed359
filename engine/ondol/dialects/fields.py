"""Handling of other people's JSON: a spec's `params.extra` and a caller's own messages. None alters it."""

from collections.abc import Collection, Iterator
from typing import Any

from ondol.errors import RenderError
from ondol.jsontext import Json

_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint", "cachePoint"})
# The fields that hold more blocks. Tool arguments, schemas and JSON results stand under other names.
_HOLDS_BLOCKS = frozenset(
    {"content", "output", "source", "toolResult", "tool_calls", "tool_references", "tools", "toolConfig"}
)


def merged(own: Json, extra: Json) -> Json:
    """`own` with the fields of `extra` that it lacks, at any depth."""
    result = dict(own)
    for key, value in extra.items():
        if key not in own:
            result[key] = value.copy() if isinstance(value, dict | list) else value
        elif isinstance(value, dict) and isinstance(own[key], dict):
            result[key] = merged(own[key], value)
    return result


def clashes(own: Json, extra: Json) -> Iterator[str]:
    """The dotted paths that `merged` leaves out."""
    for key, value in extra.items():
        if key not in own:
            continue
        if isinstance(value, dict) and isinstance(own[key], dict):
            yield from (f"{key}.{path}" for path in clashes(own[key], value))
        else:
            yield key


def without(fields: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def without_markers(message: Json) -> tuple[Json, bool]:
    """With no cache marker on any block, however nested, and whether it had one."""
    if not _names_a_marker(message):
        return message, False
    found = False

    def clean(value: Any) -> Any:
        nonlocal found
        if isinstance(value, list):
            # Bedrock's marker is a block of its own, which goes with it.
            return [kept for item in value if (kept := clean(item)) != {} or item == {}]
        if not isinstance(value, dict):
            return value
        found = found or any(value.get(marker) is not None for marker in _MARKERS)
        return {
            key: clean(child) if key in _HOLDS_BLOCKS else child
            for key, child in value.items()
            if key not in _MARKERS
        }

    return clean(message), found


def _names_a_marker(message: Json) -> bool:
    values: list[Any] = [message]
    for value in values:
        if isinstance(value, dict):
            for key in value:
                if key in _HOLDS_BLOCKS:
                    values.append(value[key])
                elif key in _MARKERS:
                    return True
        elif isinstance(value, list):
            values += value
    return False


def not_a_message(dialect: str, reason: str) -> RenderError:
    return RenderError("invalid_message", f"This is not a message of the {dialect} dialect: {reason}.")


def checked_role(message: Json, dialect: str, roles: tuple[str | None, ...]) -> str | None:
    role = message.get("role")
    if role in ("system", "developer"):
        raise RenderError("invalid_message", f"a {role} turn belongs in the template, not in a placeholder.")
    if role not in roles:
        raise not_a_message(dialect, f"its `role` must be {' or '.join(filter(None, roles))}")
    return role


def checked_blocks(
    message: Json, dialect: str, key: str, foreign: Collection[str] | None = None
) -> list[Json]:
    """`foreign` are the types that give away another dialect's block. None where blocks have no `type`."""
    blocks = message.get(key)
    if not (
        blocks and isinstance(blocks, list) and all(block and isinstance(block, dict) for block in blocks)
    ):
        raise not_a_message(dialect, f"its `{key}` must be a list of one or more blocks")
    for block in blocks:
        kind = block.get("type")
        if foreign is None and kind is not None:
            raise not_a_message(dialect, "its blocks have no `type`")
        if foreign is not None and not isinstance(kind, str):
            raise not_a_message(dialect, "each block needs a `type`")
        if foreign and kind in foreign:
            raise not_a_message(dialect, f"a block of type `{kind}` belongs to another dialect")
    return blocks


def as_strings(plain: list[Json]) -> list[Json]:
    return [{"role": message["role"], "content": message["content"]} for message in plain]


def as_text_blocks(plain: list[Json]) -> list[Json]:
    return [{"role": each["role"], "content": [{"type": "text", "text": each["content"]}]} for each in plain]


def system_and_messages(system: list[Json], messages: list[Json]) -> Json:
    blocks: list[Json] = []
    for message in system:
        blocks += message["content"]
    return {"system": blocks, "messages": messages} if blocks else {"messages": messages}


def with_marker(message: Json, key: str, text_type: str, marker: Json) -> Json:
    """A copy with `marker` on its last block. A string becomes one text block, since only blocks take it."""
    content = message[key]
    *earlier, last = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    return message | {key: [*earlier, last | marker]}


def ends_in_markable(content: Any, unmarkable: Collection[str] = ()) -> bool:
    """Whether `content` ends in a block that takes a marker. Blank text takes none."""
    if isinstance(content, str):
        return bool(content.strip())
    if not (isinstance(content, list) and content and isinstance(last := content[-1], dict)):
        return False
    kind = last.get("type")
    return isinstance(kind, str) and kind not in unmarkable and bool(str(last.get("text", kind)).strip())
