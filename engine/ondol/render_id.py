"""The id of a render. It carries all that a usage report or the next turn needs, so nothing is stored.

In URL-safe base64 it is a seal, the format number, and a JSON list of facts. The first format has no number.
A client that fills a prerender has no key. It adds `.time.nonce` to the prerender's id.
While a label has a canary, `~` and the render's draw (see `split.py`) come last.
"""

import hashlib
import hmac
import os
import re
import time
from base64 import urlsafe_b64decode
from binascii import b2a_base64
from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple

import orjson

from ondol import formats
from ondol.conversation import Conversation, Marking
from ondol.errors import UsageError
from ondol.tiers import Breakpoint, Tier

_SEAL_BYTES = 9
_FILLED = re.compile(r"([^.]+)\.([0-9]{13})\.[0-9a-z]{1,32}")
_DRAWN = re.compile(r"([^~]+)~([0-9]{1,4})")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")

# A nonce need only be unique. Not the module's own generator, which a program may seed, nor a system call.
_nonces = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_nonces.seed)
random_bits = _nonces.getrandbits


class RenderFacts(NamedTuple):
    at_ms: int
    template: str
    version: int
    label: str | None
    model: str
    breakpoints: tuple[Breakpoint, ...]
    conversation: Conversation | None = None
    marking: Marking | None = None
    draw: int | None = None


def make_render_id(
    team_key: bytes,
    template: str,
    version: int,
    label: str | None,
    model: str,
    breakpoints: Sequence[Breakpoint],
    conversation: Conversation | None = None,
    marking: Marking | None = None,
) -> str:
    fields = [
        random_bits(64),
        time.time_ns() // 1_000_000,
        template,
        version,
        label,
        model,
        breakpoints,
    ]
    if conversation or marking:
        facts = b"%d%b" % (
            formats.CONVERSATIONS,
            orjson.dumps([*fields, conversation, marking], default=tuple),
        )
    else:
        facts = orjson.dumps(fields, default=tuple)
    return b2a_base64(_seal(team_key, facts) + facts).rstrip(b"=\n").translate(_URL_SAFE).decode()


def read_render_id(team_key: bytes, render_id: str) -> RenderFacts:
    """Raises `UsageError` for an id that is damaged or was made for another team."""
    return _read(team_key, render_id)


def peek_render_id(render_id: str) -> RenderFacts:
    """What an id claims, for a client that does not have the team's key yet."""
    return _read(None, render_id)


def _read(team_key: bytes | None, render_id: str) -> RenderFacts:
    if "~" in render_id and (drawn := _DRAWN.fullmatch(render_id)):
        return RenderFacts._make((*_read(team_key, drawn[1])[:-1], int(drawn[2])))
    if "." in render_id and (filled := _FILLED.fullmatch(render_id)):
        return _read(team_key, filled[1])._replace(at_ms=int(filled[2]))
    try:
        sealed = urlsafe_b64decode(render_id.encode() + b"==")
        seal, facts = sealed[:_SEAL_BYTES], sealed[_SEAL_BYTES:]
        if team_key is not None and not hmac.compare_digest(seal, _seal(team_key, facts)):
            raise ValueError("wrong seal")
        if facts.startswith(b"["):
            _, at_ms, rest = facts.split(b",", 2)
            return RenderFacts(int(at_ms), *_read_recurring(rest))
        number, _, rest = facts.partition(b"[")
        if int(number) > formats.NEWEST:
            raise UsageError("newer_render_id", "A later release of Ondol made this render id.")
        _, at_ms, *fields, conversation, marking = orjson.loads(b"[" + rest)
        return RenderFacts(
            int(at_ms),
            *_checked(*fields),
            conversation and Conversation.from_json(conversation),
            marking and Marking.from_json(marking),
        )
    except (ValueError, TypeError, LookupError, OverflowError):
        raise UsageError("invalid_render_id", "This is not the id of one of this team's renders.") from None


@lru_cache(maxsize=1024)
def _read_recurring(rest: bytes) -> tuple[str, int, str | None, str, tuple[Breakpoint, ...]]:
    """What follows the nonce and the time, which is the same in most renders of a version."""
    return _checked(*orjson.loads(b"[" + rest))


def _checked(
    template: Any, version: Any, label: Any, model: Any, points: Any
) -> tuple[str, int, str | None, str, tuple[Breakpoint, ...]]:
    breakpoints = tuple(Breakpoint(Tier(tier), fingerprint, ttl) for tier, fingerprint, ttl in points)
    return str(template), int(version), label and str(label), str(model), breakpoints


def _seal(team_key: bytes, facts: bytes) -> bytes:
    seal = _keyed_hash(team_key).copy()
    seal.update(facts)
    return seal.digest()


@lru_cache(maxsize=1024)
def _keyed_hash(team_key: bytes) -> hashlib.blake2b:
    return hashlib.blake2b(key=team_key, person=b"render id", digest_size=_SEAL_BYTES)
