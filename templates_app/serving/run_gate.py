"""Lets one call write a cold prefix while the others wait, in every process.

A provider's entry is readable only once the first response has begun, so parallel calls would each pay for
the write. The gate only saves money: when in doubt, or cut off from the database, it lets calls through.
"""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Self
from weakref import WeakValueDictionary

from django import db
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from templates_app.connections.models import Connection
from templates_app.serving.models import PrefixClaim
from templates_app.serving.run_prefixes import Shared
from templates_app.usage import traffic
from templates_app.warming.models import WarmCall

POLL_S = 0.05
REMEMBERED_PREFIXES = 50_000
_WARMED = (WarmCall.State.READ, WarmCall.State.WRITTEN, WarmCall.State.SENT)

_warm_until: dict[tuple[int, str], datetime] = {}
_queues: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
_lock = threading.Lock()


class Gate:
    """Entering waits for the call's turn. Leaving without `open()` hands its claims to the next caller."""

    def __init__(self, connection: Connection, prefixes: list[Shared]) -> None:
        self._connection = connection
        self._prefixes = prefixes
        self._claims: list[QuerySet[PrefixClaim]] = []

    def __enter__(self) -> Self:
        if cold := self._beyond({each for each in self._prefixes if self._is_remembered(each)}):
            # Time for a second caller to try, should the first one fail.
            deadline = time.monotonic() + 2 * cold[0].patience.total_seconds()
            with suppress(db.Error):
                for prefix in self._beyond(self._used_lately(cold), cold):
                    if self._claims:
                        self._claim(prefix)
                    else:
                        self._wait_or_claim(prefix, deadline)
        self._sent_at = timezone.now()
        return self

    def open(self) -> None:
        """The provider has read the prompt."""
        with _lock:
            for prefix in self._prefixes:
                key = (self._connection.pk, prefix.fingerprint)
                _warm_until.pop(key, None)
                _warm_until[key] = self._sent_at + prefix.lifetime
            while len(_warm_until) > REMEMBERED_PREFIXES:
                del _warm_until[next(iter(_warm_until))]
        claims, self._claims, self._prefixes = self._claims, [], []
        if claims:
            with suppress(db.Error), transaction.atomic():
                for claim in claims:
                    claim.update(readable_at=self._sent_at)
            give_back_database_connection()

    def __exit__(self, *_: object) -> None:
        with suppress(db.Error):
            for claim in reversed(self._claims):
                claim.delete()

    def _beyond(self, warm: set[Shared], prefixes: list[Shared] | None = None) -> list[Shared]:
        """A call reads its longest warm prefix, so those before it do not matter."""
        prefixes = prefixes or self._prefixes
        return prefixes[max((prefixes.index(each) + 1 for each in warm), default=0) :]

    def _is_remembered(self, prefix: Shared) -> bool:
        until = _warm_until.get((self._connection.pk, prefix.fingerprint))
        return until is not None and until > timezone.now()

    def _used_lately(self, prefixes: list[Shared]) -> set[Shared]:
        """By other processes, by applications that call the provider themselves, or by warming."""
        used = traffic.last_used(self._connection.team_id, [each.fingerprint for each in prefixes])
        warmed = WarmCall.objects.filter(connection=self._connection, state__in=_WARMED)

        def is_warm(prefix: Shared) -> bool:
            since, name = timezone.now() - prefix.lifetime, prefix.fingerprint
            covering = Q(fingerprint=name) | Q(first_fingerprint=name)
            return used.get(name, since) > since or warmed.filter(covering, at__gt=since).exists()

        return set(filter(is_warm, prefixes))

    def _wait_or_claim(self, prefix: Shared, deadline: float) -> None:
        with one_at_a_time((self._connection.pk, prefix.fingerprint)):
            while not self._is_remembered(prefix) and time.monotonic() < deadline:
                live = self._row(prefix).filter(expires_at__gt=timezone.now())
                readable_at = live.values_list("readable_at", flat=True).first()
                if readable_at <= timezone.now() if readable_at else self._claim(prefix):
                    return
                give_back_database_connection()
                time.sleep(POLL_S)

    def _claim(self, prefix: Shared) -> bool:
        now, row = timezone.now(), self._row(prefix)
        expires_at = now + max(prefix.lifetime, prefix.patience)
        try:
            with transaction.atomic():
                row.filter(expires_at__lte=now).delete()
                claim = PrefixClaim.objects.create(
                    connection=self._connection,
                    fingerprint=prefix.fingerprint,
                    readable_at=now + prefix.patience,
                    expires_at=expires_at,
                )
        except db.IntegrityError:
            return False
        self._claims.append(row.filter(pk=claim.pk))
        return True

    def _row(self, prefix: Shared) -> QuerySet[PrefixClaim]:
        return PrefixClaim.objects.filter(connection=self._connection, fingerprint=prefix.fingerprint)


@contextmanager
def one_at_a_time(key: Hashable) -> Iterator[None]:
    """Within this process. The threads in line hold no database connection, and only the first one polls."""
    with _lock:
        queue = _queues.setdefault(key, threading.Lock())
    give_back_database_connection()
    with queue:
        yield


def give_back_database_connection() -> None:
    if db.connection.vendor == "postgresql" and not db.connection.in_atomic_block:
        db.connection.close()
