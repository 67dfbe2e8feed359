"""A request as it was sent: the size of each part, and the prefixes that its provider would cache."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from ondol.audit.logged import LoggedMessage, LoggedRequest
from ondol.audit.pricing.records import SentPrefix
from ondol.catalog.model import Model
from ondol.dialects.fields import MARKERS, without_markers
from ondol.dialects.usage import dig
from ondol.economics.policy import AUTOMATIC
from ondol.economics.prefix_cache import follows_openai
from ondol.jsontext import Json
from ondol.rules.file_tokens import value_tokens

BYTES_PER_TOKEN = 4
STEP_BYTES = 512
"""How finely two requests are compared, for a cache that takes no markers."""

_TURN_BYTES = 3 * BYTES_PER_TOKEN
_LOOK_BACK = 20
_A_MARKER = re.compile(rb'"(?:%b)":\{[^{}]*?(?:"ttl":"(\w+)"[^{}]*)?\}' % "|".join(MARKERS).encode())
_BASE64 = re.compile(rb"(?<![\w+/])[\w+/]{4000,}")
_FILE_BYTES = 1000 * BYTES_PER_TOKEN
_KEYED_SETTINGS = (
    *("tool_choice", "parallel_tool_calls", "response_format", "text", "output_config"),
    *("reasoning", "reasoning_effort", "thinking", "verbosity"),
)


class SentPart(NamedTuple):
    """The tools, or one message."""

    data: bytes
    """What the cache keys on, so without markers."""
    size: int
    markers: tuple[tuple[int, str], ...] = ()
    """How many bytes of `data` stand before each, and its TTL, or "" for the default."""


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def json_part(value: Json) -> SentPart:
    """A marker anywhere in it counts at its end."""
    data = orjson.dumps(value)
    found = _A_MARKER.findall(data) if b"cache" in data else []
    plain = without_markers(value)[0] if found else value
    for field in ("content", "output"):
        match plain.get(field):
            case [{"text": str(text)}]:  # A tool's result becomes a block only to carry a marker.
                plain = plain | {field: text}
    data = data if plain is value else orjson.dumps(plain)
    markers = tuple((len(data), ttl.decode()) for ttl in found[-1:])
    if len(data) < _FILE_BYTES:
        return SentPart(data, len(data), markers)
    return SentPart(data, len(data) - sum(len(file) - _FILE_BYTES for file in _BASE64.findall(data)), markers)


def message_part(message: LoggedMessage, model: Model) -> SentPart:
    if message.role == "tool":
        return json_part(message.native)
    role = message.role.encode().ljust(_TURN_BYTES)
    data = role + utf8(message.text)
    size = len(data)
    for url in message.files:
        tokens = value_tokens(model, url)
        size += tokens * BYTES_PER_TOKEN
        data += hash(url).to_bytes(8, signed=True) * (tokens * BYTES_PER_TOKEN // 8)
    blocks = message.native.get("content")
    if not isinstance(blocks, list):
        return SentPart(data, size)
    markers, end = [], len(role)
    for number, block in enumerate(blocks, 1):
        end += len(utf8(block.get("text") or ""))
        for name in MARKERS.intersection(block):
            if isinstance(block[name], dict):
                markers.append((len(data) if number == len(blocks) else end, block[name].get("ttl") or ""))
    return SentPart(data, size, tuple(markers))


def sent_prefixes(request: LoggedRequest, parts: list[SentPart], model: Model) -> list[SentPrefix]:
    """`parts` has the tools and then each message."""
    settings = request.settings
    keyed = [settings.get(name) for name in _KEYED_SETTINGS]
    start = hash(orjson.dumps([keyed, not model.routes_by_key and settings.get("prompt_cache_key")]))
    if not model.markers:
        return list(_at_steps(start, parts)) if model.dialect != "bedrock" else []
    options = settings.get("prompt_cache_options")
    is_openai = follows_openai(model)
    marks_end = dig(options, "mode") != "explicit" if is_openai else bool(settings.get("cache_control"))
    if not (marks_end or any(part.markers for part in parts)):
        return []
    default = dig(options, "ttl") or dig(settings, "cache_control", "ttl")
    looks_back = marks_end or not is_openai
    prefixes: list[SentPrefix] = []
    key, size = start, 0
    for left, part in zip(reversed(range(len(parts))), parts, strict=True):
        ttl = _offered(model, default) if marks_end and not left else None
        for end, own in part.markers:
            own = _offered(model, own or (is_openai and default))
            if end < len(part.data):
                prefixes.append((hash((key, part.data[:end])), size + end, own))
            else:
                ttl = own
        key, size = hash((key, part.data)), size + part.size
        if ttl or (looks_back and left < _LOOK_BACK):
            prefixes.append((key, size, ttl))
    return prefixes


def _offered(model: Model, ttl: object) -> str:
    return str(ttl) if ttl in model.ttls else model.ttls[0]


def _at_steps(key: int, parts: list[SentPart]) -> Iterator[SentPrefix]:
    """An automatic cache knows nothing of messages."""
    data, step = b"".join([part.data[: part.size] for part in parts]), STEP_BYTES
    for end in range(step, len(data) + 1, step):
        key = hash((key, data[end - step : end]))
        yield key, end, AUTOMATIC
