"""Lets one run write a cold prefix to the provider's cache while the others wait, in every process.

A provider's entry is readable only once the first response has begun. So ten runs that start together on a
cold prefix would each pay the price of a write. With the gate, the first one claims the prefix's row in the
database and goes. The other nine wait. When the first one's answer begins, it marks the row as readable, and
the nine go and read the cache. If it fails it deletes the row, and one of the nine takes its place. If its
process dies, the row counts as readable once the prefix's `patience` has passed.

A prefix that is known to be warm passes at once. The gate only saves money: when in doubt, or cut off from
the database, it lets calls through.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import takewhile
from typing import Any, NamedTuple, Self

import orjson
from django import db
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ondol.attachments import from_python
from ondol.catalog.model import ttl_seconds
from ondol.economics.policy import ASSUMED_IDLE_TTL
from ondol.rendering import Renderer
from ondol.tiers import Tier
from templates_app.calling import RenderedRequest
from templates_app.concurrency import waiting
from templates_app.concurrency.caches import ExpiringKeys
from templates_app.concurrency.claims import claim
from templates_app.connections.models import Connection
from templates_app.serving.models import PrefixClaim
from templates_app.usage import traffic
from templates_app.warming.models import WarmCall
from templates_app.warming.sending.sizes import BYTES_PER_TOKEN

FILE_TOKENS = 2000
_BASE64 = re.compile(rb";base64,[\w+/=]+")
SMALLEST_SAVING_TOKENS = 256
PATIENCE_S = 10.0
TOKENS_READ_PER_S = 10_000
# Token counts are estimates, and waiting in vain costs less than writing ten times.
MINIMUM_MARGIN = 0.5
POLL_S = 0.05
_WARMED = (WarmCall.State.READ, WarmCall.State.WRITTEN, WarmCall.State.SENT)

_known_warm = ExpiringKeys()


class SharedPrefix(NamedTuple):
    """A prefix that parallel calls should write only once."""

    fingerprint: str
    lifetime: timedelta
    patience: timedelta
    """By then the provider has read the prompt, even if a plain call's answer is still far off."""


def shared_prefixes(
    request: RenderedRequest, variables: Mapping[str, Any], fixed_tokens: int
) -> list[SharedPrefix]:
    """The call's prefixes that are worth waiting for, shortest first."""
    renderer, model = request.renderer, request.model
    if renderer.compiled.spec.cache.ttl == "off" or model.warm == "two_calls":
        return []
    shared, tokens, covered = [], 0, 0
    # A history can have two breakpoints, and the later one is new.
    for tier, point in {point.tier: point for point in request.rendered.breakpoints}.items():
        tokens += fixed_tokens if tier == Tier.FIXED else _tokens_of(tier, renderer, variables)
        is_cached = (point.ttl or not model.markers) and tokens >= (model.min_tokens or 0) * MINIMUM_MARGIN
        if is_cached and tokens - covered >= SMALLEST_SAVING_TOKENS:
            lifetime = timedelta(seconds=ttl_seconds(point.ttl or model.idle_ttl or ASSUMED_IDLE_TTL))
            shared.append((point.fingerprint, lifetime))
            covered = tokens
    patience = timedelta(seconds=PATIENCE_S + tokens / TOKENS_READ_PER_S)
    return [SharedPrefix(fingerprint, lifetime, patience) for fingerprint, lifetime in shared]


def _tokens_of(tier: Tier, renderer: Renderer, variables: Mapping[str, Any]) -> int:
    """Roughly: the tokenizer would cost more than the render."""
    parts = (part for segment in renderer.outline if segment.tier == tier for part in segment.parts)
    values = [variables.get(name) for name, each in renderer.compiled.inputs.items() if each.tier == tier]
    text = orjson.dumps([values, [part for part in parts if isinstance(part, str)]], from_python)
    text, files = _BASE64.subn(b"", text) if renderer.compiled.attaching else (text, 0)
    return len(text) // BYTES_PER_TOKEN + files * FILE_TOKENS


class Gate:
    """Entering waits until the call may go. Leaving without `open()` hands its claims to the next one."""

    def __init__(self, connection: Connection, prefixes: list[SharedPrefix]) -> None:
        self._connection = connection
        self._prefixes = prefixes
        self._claims: list[QuerySet[PrefixClaim]] = []

    def __enter__(self) -> Self:
        if cold := _beyond(self._prefixes, lambda prefix: self._key(prefix) in _known_warm):
            # Time for a second caller to try, should the first one fail.
            deadline = time.monotonic() + 2 * cold[0].patience.total_seconds()
            with suppress(db.Error):
                for prefix in _beyond(cold, self._was_used_lately):
                    if self._claims:
                        self._claim(prefix)
                    else:
                        self._wait_or_claim(prefix, deadline)
        self._sent_at = timezone.now()
        return self

    def open(self) -> None:
        """The provider has read the prompt."""
        for prefix in self._prefixes:
            _known_warm.add(self._key(prefix), self._sent_at + prefix.lifetime)
        claims, self._claims, self._prefixes = self._claims, [], []
        if claims:
            with suppress(db.Error), transaction.atomic():
                for row in claims:
                    row.update(readable_at=self._sent_at)
            waiting.about_to_wait()  # For the rest of the answer, and for whoever reads it.

    def __exit__(self, *_: object) -> None:
        with suppress(db.Error):
            for row in reversed(self._claims):
                row.delete()

    def _key(self, prefix: SharedPrefix) -> tuple[int, str]:
        return self._connection.pk, prefix.fingerprint

    def _was_used_lately(self, prefix: SharedPrefix) -> bool:
        """By other processes, by applications that call the provider themselves, or by warming."""
        since, name = timezone.now() - prefix.lifetime, prefix.fingerprint
        if traffic.last_used(self._connection.team_id, [name]).get(name, since) > since:
            return True
        warmed = WarmCall.objects.filter(connection=self._connection, state__in=_WARMED, at__gt=since)
        return warmed.filter(Q(fingerprint=name) | Q(first_fingerprint=name)).exists()

    def _wait_or_claim(self, prefix: SharedPrefix, deadline: float) -> None:
        with waiting.one_at_a_time(self._key(prefix)):
            while self._key(prefix) not in _known_warm and time.monotonic() < deadline:
                live = self._row(prefix).filter(expires_at__gt=timezone.now())
                readable_at = live.values_list("readable_at", flat=True).first()
                may_go = readable_at <= timezone.now() if readable_at else self._claim(prefix)
                if may_go:
                    return
                waiting.sleep(POLL_S)

    def _claim(self, prefix: SharedPrefix) -> bool:
        now, row = timezone.now(), self._row(prefix)
        expired = PrefixClaim(
            connection=self._connection, fingerprint=prefix.fingerprint, readable_at=now, expires_at=now
        )
        with transaction.atomic():
            PrefixClaim.objects.bulk_create([expired], ignore_conflicts=True)
            duration = max(prefix.lifetime, prefix.patience)
            until = claim(row, "expires_at", duration, readable_at=now + prefix.patience)
        if until:
            self._claims.append(row.filter(expires_at=until))
        return until is not None

    def _row(self, prefix: SharedPrefix) -> QuerySet[PrefixClaim]:
        return PrefixClaim.objects.filter(connection=self._connection, fingerprint=prefix.fingerprint)


def _beyond(prefixes: list[SharedPrefix], is_warm: Callable[[SharedPrefix], bool]) -> list[SharedPrefix]:
    """A call reads its longest warm prefix, so those before it do not matter."""
    return list(takewhile(lambda prefix: not is_warm(prefix), reversed(prefixes)))[::-1]
