"""What a provider answered, in one shape for all dialects, and the checks on the way there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ondol.errors import UsageError
from ondol.jsontext import Json

MOST_TOKENS = 1_000_000_000

_TELLTALE_FIELDS = {
    "prompt_tokens": "openai-chat or compatible",
    "input_tokens_details": "openai",
    "cache_read_input_tokens": "anthropic",
    "cache_creation_input_tokens": "anthropic",
    "inputTokens": "bedrock",
    "promptTokenCount": "gemini",
    "prompt_token_count": "gemini",
    "usageMetadata": "gemini",
    "input_tokens": "openai or anthropic",
}


@dataclass(slots=True)
class Usage:
    input_tokens: int
    """All of the input, cached or not."""
    cache_read_tokens: int | None = None
    """None where the provider did not report it."""
    cache_write_tokens: int | None = None
    writes_by_ttl: Mapping[str, int] = field(default_factory=dict)
    """Adds up to `cache_write_tokens`, or is empty where the provider gave no split."""
    output_tokens: int = 0
    """Reasoning included."""


@dataclass(frozen=True, slots=True)
class Reply:
    id: str | None
    served_model: str | None
    """The provider's id, with no dialect."""
    tier: str | None
    usage: Json | None
    """The provider's own usage object, which `Dialect.usage` reads. None if the answer held none."""
    text: str


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The provider's own comparison of a request with an earlier one."""

    reason: str
    """In the provider's words, such as `cache_hit`, `tools_changed` or `unavailable`."""
    missed_tokens: int | None = None


def dig(value: Any, *keys: str) -> Any:
    """What stands under `keys`, or None where the way there is not made of objects."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_object(value: Any) -> Json | None:
    return value if isinstance(value, dict) else None


def string(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def join_text(parts: list[Any]) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def invalid(detail: str) -> UsageError:
    return UsageError("invalid_usage", detail, attr="usage")


def count(usage: Any, *path: str) -> int | None:
    """The token count under `path`, or None if it is absent or null."""
    value = usage
    for key in path:
        if not isinstance(value, dict):
            raise invalid(f"`{'.'.join(path[: path.index(key)])}` must be an object.")
        value = value.get(key)
        if value is None:
            return None
    if type(value) is int and 0 <= value <= MOST_TOKENS:
        return value
    if type(value) not in (int, float):
        raise invalid(f"`{'.'.join(path)}` must be a number of tokens, not a {type(value).__name__}.")
    if not 0 <= value <= MOST_TOKENS or value != int(value):
        raise invalid(f"`{'.'.join(path)}` must be a whole number from 0 to {MOST_TOKENS:,}.")
    return int(value)


def input_count(usage: Json, key: str, dialect: str) -> int:
    tokens = count(usage, key)
    if tokens is None:
        raise wrong_shape(usage, dialect, f"It has no `{key}`.")
    return tokens


def wrong_shape(usage: Json, dialect: str, reason: str) -> UsageError:
    others = (name for key, name in _TELLTALE_FIELDS.items() if usage.get(key) is not None)
    other = next((name for name in others if dialect not in name.split()), None)
    hint = f" It looks like {other} usage." if other else ""
    return invalid(f"This is not {dialect} usage. {reason}{hint}")


def split_writes(
    written: int | None, reported: Mapping[str, int | None], default_ttl: str
) -> tuple[int | None, dict[str, int]]:
    """The write count and a split that adds up to it."""
    if not any(reported.values()):
        return written, {}
    split = {ttl: tokens for ttl, tokens in reported.items() if tokens}
    total = sum(split.values())
    if written is None:
        return total, split
    if total > written:
        raise invalid(f"The writes by TTL add up to {total:,} tokens, more than the {written:,} written.")
    if total < written:  # Server tools add writes after a stream has given its split.
        split[default_ttl] = split.get(default_ttl, 0) + written - total
    return written, split


def cache_included(
    total: int, read: int | None, written: int | None, split: dict[str, int], output: int | None
) -> Usage:
    """Usage from a provider whose input count includes cached tokens."""
    for verb, tokens in (("read from", read), ("written to", written)):
        if tokens and tokens > total:
            raise invalid(f"{tokens:,} tokens were {verb} the cache, more than the {total:,} of input.")
    return Usage(total, read, written, split, output or 0)


def cache_excluded(
    uncached: int, read: int | None, written: int | None, split: dict[str, int], output: int | None
) -> Usage:
    """Usage from a provider whose input count leaves cached tokens out."""
    if read is None and written is not None:
        read = 0  # This provider does report its cache; leaving a write out of the hit rate would flatter it.
    total = uncached + (read or 0) + (written or 0)
    if total > MOST_TOKENS:
        raise invalid(f"The input adds up to more than {MOST_TOKENS:,} tokens.")
    return Usage(total, read, written, split, output or 0)
