"""Gemini's explicit caches: created once, extended while they are used, and left to expire.

Storage is charged to the budget in advance, up to the new expiry, by the call that sets that expiry.
"""

import hashlib
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import orjson
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ondol.catalog import Model, Rates
from ondol.catalog.model import SHORTEST_EXPLICIT_CACHE_S, ttl_seconds
from ondol.dialects import gemini_caches as wire
from ondol.dialects.usage import objects
from ondol.economics.cost import storage_cost_usd
from ondol.economics.policy import OFF
from ondol.errors import UsageError
from ondol.jsontext import Json
from ondol.release import NamedCache
from ondol.rendering import Rendered, Renderer
from ondol.tiers import Tier
from templates_app.connections import provider
from templates_app.connections.choose import choose_connection
from templates_app.connections.models import Connection
from templates_app.connections.provider import ProviderError
from templates_app.errors import Conflict, DomainError
from templates_app.library.models import Version
from templates_app.teams.lease import mark_changed
from templates_app.usage import ingest
from templates_app.warming import backoff, budget, calls, policy
from templates_app.warming.models import ExplicitCache, Purpose, WarmCall
from templates_app.warming.prefixes import Prefix

# A request needs time to get from its render to the provider.
IN_FLIGHT_S = 30
CLAIM = timedelta(seconds=2 * calls.TIMEOUT_S + 30)
# A create whose answer was lost gets this long to show up in the listing.
SETTLING = timedelta(seconds=10)
AFTER_A_REFUSAL = timedelta(hours=1)
POLL_S = 0.05


def named_caches(version: Version, model: Model, connection_id: int | None) -> dict[str, NamedCache]:
    """The caches that a render may name: none unless callers share the connection's project."""
    if not model.explicit_cache:
        return {}
    try:
        connection = choose_connection(version.template.team, model.dialect, connection_id)
    except DomainError:
        return {}
    return _usable(connection, version) if connection.shares_project else {}


def caches_for_run(
    version: Version, renderer: Renderer, connection: Connection, live: Rendered
) -> dict[str, NamedCache]:
    """The caches that `run` may name. The fixed text's is created or extended first, if need be.

    That happens once, however many processes ask. It never raises: with no cache, the call goes in full.
    """
    if not renderer.model.explicit_cache:
        return {}
    usable = _usable(connection, version)
    deeper = any(point.fingerprint in usable for point in live.breakpoints if point.tier == Tier.RARELY)
    if deeper or (fixed := renderer.warm()) is None:
        return usable
    prefix = Prefix(version, renderer, fixed, connection)
    if hold_s := hold_seconds(prefix):
        with suppress(*calls.TROUBLE):
            hold_from_now(prefix, Purpose.RUN, hold_s)
    return _usable(connection, version)


def forget(connection: Connection, name: str) -> None:
    """For a cache that the provider says is gone. Renders stop naming it, and a new one can be made."""
    with transaction.atomic():
        mark_changed(connection.team)
        ExplicitCache.objects.filter(connection=connection, name=name).update(name="")


def why_not(renderer: Renderer, prefix: Rendered, connection: Connection | None) -> str | None:
    """Why no request could name a cache of this prefix."""
    tier = prefix.breakpoints[-1].tier
    if connection is None or not (connection.shares_project or connection.allow_run):
        return "an explicit cache needs a connection that allows `run`, or whose project the callers share"
    if tier > Tier.RARELY:
        return "a session's text is never stored"
    if any(each.tier > tier and getattr(each.message, "role", "") == "system" for each in renderer.outline):
        return "a variable in the system text rules out an explicit cache"
    return None


def hold_seconds(prefix: Prefix) -> int | None:
    """How long to hold the prefix's cache after a use. None if it is to have no cache."""
    model = prefix.model
    if not model.explicit_cache or why_not(prefix.renderer, prefix.rendered, prefix.connection):
        return None
    ttl = prefix.renderer.plan.spec.cache.ttl
    if ttl == "auto":
        chosen = policy.ttls_for(prefix.version, model.name)
        ttl = chosen.get(prefix.end.fingerprint) or chosen.get(str(prefix.end.tier)) or model.ttls[0]
    return None if ttl == OFF else max(ttl_seconds(ttl), SHORTEST_EXPLICIT_CACHE_S)


def hold_from_now(prefix: Prefix, purpose: Purpose, hold_s: int) -> WarmCall | None:
    """While half of the time is left, the cache is not worth another call."""
    now, span = timezone.now(), timedelta(seconds=hold_s)
    return hold(prefix, purpose, now + span, enough=now + span / 2)


def hold(prefix: Prefix, purpose: Purpose, until: datetime, enough: datetime) -> WarmCall | None:
    """Has the cache live `until` then, unless it reaches `enough` already. Returns the call that it took.

    Waits while another process is at it. Raises `calls.TROUBLE` if there is no cache to be had now.
    """
    cache, _ = ExplicitCache.objects.get_or_create(
        connection=prefix.connection, account=_account(prefix.connection), fingerprint=prefix.end.fingerprint
    )
    _share(cache, prefix.version)
    row = ExplicitCache.objects.filter(pk=cache.pk)
    deadline = time.monotonic() + calls.TIMEOUT_S
    while not (cache.name and cache.expires_at >= enough):
        now = timezone.now()
        if cache.retry_at and now < cache.retry_at:
            raise Conflict("backing_off", "The last call for this explicit cache failed. The log says why.")
        as_read = row.filter(name=cache.name, expires_at=cache.expires_at, retry_at=cache.retry_at)
        if as_read.filter(Q(claimed_until=None) | Q(claimed_until__lt=now)).update(claimed_until=now + CLAIM):
            try:
                return _renew(prefix, purpose, row.get(), until)
            finally:
                row.update(claimed_until=None)
        if time.monotonic() > deadline:
            raise Conflict("cache_busy", "Another process is still creating this explicit cache.")
        time.sleep(POLL_S)
        cache.refresh_from_db()
    return None


def expiry(connection: Connection, fingerprint: str) -> datetime | None:
    return _live(connection).filter(fingerprint=fingerprint).values_list("expires_at", flat=True).first()


def _renew(prefix: Prefix, purpose: Purpose, cache: ExplicitCache, until: datetime) -> WarmCall | None:
    backoff.refuse_while_quiet(prefix.connection)
    seconds = max(round((until - timezone.now()).total_seconds()), SHORTEST_EXPLICIT_CACHE_S)
    try:
        if cache.name and cache.expires_at > timezone.now():
            try:
                return _extend(prefix, purpose, cache, seconds)
            except ProviderError as error:
                if error.code != "cache_gone":
                    raise
                forget(prefix.connection, cache.name)
        return _adopt_unanswered(prefix, cache) or _create(prefix, purpose, cache, seconds)
    except ProviderError as error:
        soonest = timezone.now() + (SETTLING if error.retryable else AFTER_A_REFUSAL)
        retry_at = max(soonest, backoff.retry_at(prefix.connection.pk, cache.fingerprint) or soonest)
        ExplicitCache.objects.filter(pk=cache.pk).update(retry_at=retry_at)
        raise


def _extend(prefix: Prefix, purpose: Purpose, cache: ExplicitCache, seconds: int) -> WarmCall:
    tokens = cache.tokens or calls.most_tokens(prefix, prefix.rendered.request)
    added_s = max(0.0, seconds - (cache.expires_at - timezone.now()).total_seconds())
    call = budget.reserve(prefix, purpose, _most_usd(prefix, 0, tokens, added_s + 1), f"{seconds}s")
    _send(prefix, call, wire.extend(cache.name, seconds))
    cost = storage_cost_usd(tokens, added_s, calls.rates_of(prefix, call.at, tokens))
    return _keep(prefix, cache, call, WarmCall.State.EXTENDED, cost)


def _create(prefix: Prefix, purpose: Purpose, cache: ExplicitCache, seconds: int) -> WarmCall:
    tokens, minimum = calls.most_tokens(prefix, prefix.rendered.request), prefix.model.min_tokens or 0
    if tokens < minimum:
        raise Conflict("below_minimum", f"{prefix.model.id} stores no prefix under {minimum:,} tokens.")
    call = budget.reserve(prefix, purpose, _most_usd(prefix, tokens, tokens, seconds), f"{seconds}s")
    # Noted first, so that the cache is found again even if this process dies before the answer.
    row = ExplicitCache.objects.filter(pk=cache.pk)
    row.update(unanswered=call)
    spec, turns = prefix.renderer.plan.spec, prefix.rendered.turns
    try:
        made = _send(prefix, call, wire.create(spec, prefix.model, turns, seconds, _display_name(call)))
    except ProviderError as error:
        if 400 <= (error.status or 0) < 500:
            row.update(unanswered=None)
        raise
    return _keep_created(prefix, cache, call, made)


def _adopt_unanswered(prefix: Prefix, cache: ExplicitCache) -> WarmCall | None:
    call, page = cache.unanswered, None
    while call and _expiry_asked(call) > timezone.now():
        request = wire.listing(page)
        listing = provider.call(prefix.connection, request.path, None, method=request.method).body
        for listed in objects(listing.get("cachedContents")):
            if listed.get("displayName") == _display_name(call):
                return _keep_created(prefix, cache, call, _read(listed))
        if not (page := listing.get("nextPageToken")):
            break
    return None


def _send(prefix: Prefix, call: WarmCall, request: wire.Call) -> wire.Cache:
    try:
        answer = provider.call(
            prefix.connection, request.path, request.body, method=request.method, timeout_s=calls.TIMEOUT_S
        )
        call.latency_ms = answer.latency_ms
        return _read(answer.body)
    except ProviderError as error:
        backoff.note_failure(call, error, private=prefix.private)
        raise


def _read(answer: Json) -> wire.Cache:
    try:
        return wire.read_cache(answer)
    except UsageError as error:
        raise ProviderError("bad_response", error.detail, maybe_billed=True) from None


def _keep_created(prefix: Prefix, cache: ExplicitCache, call: WarmCall, made: wire.Cache) -> WarmCall:
    cache.name, cache.tokens = made.name, made.tokens
    call.input_tokens = call.write_tokens = made.tokens
    call.error_code, call.detail, call.retry_at = "", "", None
    rates = calls.rates_of(prefix, call.at, made.tokens or 0)
    cost = _price(rates, made.tokens, made.tokens, ttl_seconds(call.ttl)) if rates and made.tokens else None
    return _keep(prefix, cache, call, WarmCall.State.CREATED, cost)


def _keep(
    prefix: Prefix, cache: ExplicitCache, call: WarmCall, state: WarmCall.State, cost: float | None
) -> WarmCall:
    # Counted from before the call and on our own clock, so it holds whatever the provider's clock says.
    cache.expires_at = _expiry_asked(call)
    cache.usable_until = cache.expires_at - timedelta(seconds=min(IN_FLIGHT_S, ttl_seconds(call.ttl) / 6))
    cache.unanswered = cache.retry_at = None
    with transaction.atomic():
        mark_changed(prefix.team)
        cache.save(update_fields=["name", "tokens", "expires_at", "usable_until", "unanswered", "retry_at"])
        budget.settle(call, state, cost)
    ingest.record_storage(prefix.version, call.model, cost, at=call.at)
    return call


def _price(rates: Rates, created_tokens: int, held_tokens: int, seconds: float) -> float | None:
    rent = storage_cost_usd(held_tokens, seconds, rates)
    return None if rent is None else created_tokens * rates.input + rent


def _most_usd(prefix: Prefix, created_tokens: int, held_tokens: int, seconds: float) -> float:
    amounts = (created_tokens, held_tokens, seconds)
    most = _price(calls.highest_rates(prefix, held_tokens), *amounts)
    return (_price(calls.DEAREST, *amounts) or 0.0) if most is None else most


def _share(cache: ExplicitCache, version: Version) -> None:
    if not cache.templates.filter(pk=version.template_id).exists():
        with transaction.atomic():
            mark_changed(version.template.team)
            cache.templates.add(version.template_id)


def _usable(connection: Connection, version: Version) -> dict[str, NamedCache]:
    rows = _live(connection).filter(templates=version.template_id).order_by("fingerprint")
    return {
        row.fingerprint: NamedCache(name=row.name, expires_at=row.usable_until.timestamp()) for row in rows
    }


def _live(connection: Connection) -> QuerySet[ExplicitCache]:
    own = ExplicitCache.objects.filter(connection=connection, account=_account(connection))
    return own.filter(expires_at__gt=timezone.now()).exclude(name="")


def _account(connection: Connection) -> str:
    """A cache belongs to a project, and a connection with a new key or address may reach another."""
    reach = orjson.dumps(
        [connection.base_url, connection.options, str(connection.api_key)], option=orjson.OPT_SORT_KEYS
    )
    return hashlib.blake2b(reach, key=bytes(connection.team.key), digest_size=8).hexdigest()


def _expiry_asked(call: WarmCall) -> datetime:
    return call.at + timedelta(seconds=ttl_seconds(call.ttl))


def _display_name(call: WarmCall) -> str:
    return f"ondol-{call.fingerprint}-{call.at.astimezone(UTC):%Y%m%d%H%M%S%f}"
