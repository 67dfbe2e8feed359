"""Sends one warm call. It is reserved from the budget, logged as a `WarmCall`, and stored as an event."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from ondol.catalog import Model, Rates
from ondol.dialects import Usage
from ondol.dialects.base import DEFAULT_MAX_TOKENS
from ondol.errors import UsageError
from ondol.jsontext import Json
from templates_app import calling
from templates_app.calling import RenderedRequest
from templates_app.connections.provider import ProviderError
from templates_app.errors import DomainError
from templates_app.usage.intake import ingest
from templates_app.usage.models import Purpose
from templates_app.usage.prices.places import place_of
from templates_app.usage.prices.pricing import price_of
from templates_app.warming.models import Trigger, WarmCall
from templates_app.warming.sending import backoff, budget, sizes
from templates_app.warming.sending.prefixes import WarmablePrefix

TIMEOUT_S = 60
# What is held of the budget for a hosted model with no known price: as much as the dearest in the catalog.
DEAREST = Rates(input=25e-6, output=50e-6, read=25e-6, storage_per_hour=5e-6)
FREE = Rates(input=0.0, output=0.0, read=0.0, storage_per_hour=0.0)
ERRORS = (DomainError, ProviderError)
"""What a call can end in: refused by Ondol, or failed at the provider."""


class Sent(NamedTuple):
    call: WarmCall
    response: Json


def send(
    prefix: WarmablePrefix,
    trigger: Trigger,
    body: Json | None = None,
    wanted: Callable[[], bool] | None = None,
) -> Sent:
    """Sends the prefix's warm body, or another `body` with the same prefix. It is tried once.

    Raises `OverBudget` or `ProviderError`. Raises `NoLongerWanted` if `wanted()`, which is asked under the
    budget's lock, is false.
    """
    body = body or prefix.rendered.request
    backoff.refuse_while_quiet(prefix.connection)
    call = budget.reserve(prefix, trigger, reservation_usd(prefix, body), prefix.end.ttl, wanted)
    try:
        result = calling.send(prefix, body, timeout_s=TIMEOUT_S)
    except ProviderError as error:
        backoff.note_failure(call, error, private=prefix.private)
        raise
    call.latency_ms = result.latency_ms
    try:
        event = result.usage_event(Purpose.WARM, call.at, result.latency_ms)
        usage = event.usage
        call.input_tokens = usage.input_tokens
        call.read_tokens, call.write_tokens = usage.cache_read_tokens, usage.cache_write_tokens
        price = price_of(event, prefix.team)
        cost, call.cost_at_least = price.cost_usd, price.at_least
        if cost is None:
            call.held_usd = min(call.held_usd, _most_usd(prefix, body, usage.input_tokens))
        with transaction.atomic():
            budget.settle(call, _state(usage, prefix.model), cost)
            ingest.record_call(prefix.version, event)
    except UsageError:
        budget.charge(call, WarmCall.State.SENT, None)
    return Sent(call, result.response)


def reservation_usd(prefix: WarmablePrefix, body: Json) -> float:
    return _most_usd(prefix, body, most_tokens(prefix, body))


def rates_of(request: RenderedRequest, at: datetime, tokens: int, tier: str | None = None) -> Rates | None:
    return request.team.catalog.rates(request.model.name, at, tokens, tier, place_of(request.connection))


def highest_rates(request: RenderedRequest, tokens: int, tier: str | None = None) -> Rates:
    return rates_of(request, timezone.now(), tokens, tier) or (DEAREST if request.model.hosted else FREE)


def most_tokens(prefix: WarmablePrefix, body: Json) -> int:
    """An upper bound. An earlier call's count is closer, unless the body has a file that can change."""
    if body is prefix.rendered.request and not sizes.has_unread_files(body):
        earlier = WarmCall.objects.filter(connection=prefix.connection, fingerprint=prefix.end.fingerprint)
        counts = earlier.filter(input_tokens__gt=0).order_by("-at").values_list("input_tokens", flat=True)
        if counted := counts.first():
            return round(counted * 1.02) + 16
    return sizes.most_text_tokens(body) + sizes.most_file_tokens(body, prefix.model)


def _most_usd(prefix: WarmablePrefix, body: Json, tokens: int) -> float:
    """As if the entry had expired, and all of it were written at the first breakpoint's TTL, the longest."""
    cap = prefix.renderer.dialect.output_cap(body)
    rates = highest_rates(prefix, tokens, str(body.get("service_tier") or ""))
    write = rates.write_rate(prefix.rendered.breakpoints[0].ttl) or 0.0
    if prefix.model.markers and rates.write and not write:
        write = DEAREST.input
    return tokens * max(write, rates.input) + (DEFAULT_MAX_TOKENS if cap is None else cap) * rates.output


def _state(usage: Usage, model: Model) -> WarmCall.State:
    read = usage.cache_read_tokens or 0
    if usage.cache_write_tokens:
        return WarmCall.State.WRITTEN
    # An automatic cache reads a few tokens on any call, such as a chat template's opening.
    if read and (model.markers or read * 2 >= usage.input_tokens):
        return WarmCall.State.READ
    reported = model.markers and usage.cache_write_tokens is not None
    return WarmCall.State.NOT_CACHED if reported else WarmCall.State.SENT
