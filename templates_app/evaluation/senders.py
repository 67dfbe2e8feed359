"""A test run's calls. Each sets aside the most that it can cost, so that calls under way cannot pass the cap.

What is set aside stays counted if the call's cost never becomes known, as when its worker is killed. A hosted
model with no price counts at the dearest rates in the catalog, as it does against the warming budget.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from typing import Any

import orjson
from django.db.models import F
from django.utils import timezone

from ondol.catalog import Rates
from ondol.dialects.base import DEFAULT_MAX_TOKENS
from ondol.dialects.events import failure_in
from ondol.errors import UsageError
from ondol.evaluation.outputs import Output
from ondol.jsontext import Json
from templates_app import calling
from templates_app.calling import RenderedRequest
from templates_app.connections.models import Connection
from templates_app.connections.provider import ProviderError
from templates_app.errors import Conflict
from templates_app.evaluation.models import CaseAnswer, Side, TestRun
from templates_app.evaluation.sides import served_by
from templates_app.serving.running.errors import NotAnswered
from templates_app.serving.running.run import Run
from templates_app.text import storable
from templates_app.usage.intake import ingest
from templates_app.usage.intake.calls import Call
from templates_app.usage.models import Outcome, Purpose
from templates_app.usage.prices.pricing import price_of
from templates_app.warming.sending import calls, sizes

# For a document behind a URL the true bound is a model's whole context, which no usual cap has room for.
MOST_FILE_TOKENS = 200_000


class NoRoom(Exception):
    """The cap leaves no room for the call, or the run has ended."""


class SideSender:
    def __init__(self, side: Side) -> None:
        if side.connection is None:
            raise Conflict("no_connection", f"The connection of {side.name} has been deleted.")
        self.side = side
        self.connection: Connection = side.connection
        self.served = served_by(side)
        self.renderer = self.served.renderer

    def prepare(self, variables: Mapping[str, Any]) -> Run:
        """Raises `RenderError`. It sends nothing."""
        return Run(self.served, self.connection, variables, purpose=Purpose.TEST)

    @cached_property
    def warm_request(self) -> RenderedRequest | None:
        """None if the fixed text is too short for the provider to cache."""
        is_long_enough = self.side.prefix_tokens >= max(self.renderer.model.min_tokens or 0, 1)
        rendered = self.renderer.warm() if is_long_enough else None
        return (
            RenderedRequest(self.side.version, self.renderer, rendered, self.connection) if rendered else None
        )

    @property
    def warm_bodies(self) -> list[Json]:
        request = self.warm_request
        return self.renderer.dialect.warm_calls(request.model, request.rendered.request) if request else []

    def warm(self) -> None:
        """If it fails, the first case writes the cache, while the others wait at the gate."""
        for body in self.warm_bodies:
            assert self.warm_request
            held_usd, at = self._reserve(self.warm_request, body), timezone.now()
            try:
                result = calling.send(self.warm_request, body, timeout_s=calls.TIMEOUT_S)
            except ProviderError as error:
                if not error.maybe_billed:
                    self._give_back(held_usd)
                return
            with suppress(UsageError):
                event = result.usage_event(Purpose.TEST, at, result.latency_ms)
                event.outcome = Outcome.UNCLASSIFIED
                ingest.record_call(self.side.version, event)
                self._settle(self.warm_request, held_usd, event)

    def send(self, call: Run) -> CaseAnswer:
        """The answer, not yet stored. Raises `NoRoom` or `NotAnswered`."""
        request = call.request
        held_usd = self._reserve(request, request.rendered.request)
        try:
            response = call.answer()["response"]
        except NotAnswered:
            if call.latency_ms is None:  # Else it was booked as a call that may have been billed.
                self._give_back(held_usd)
            raise
        output = Output.read(self.renderer.dialect, response)
        sent = orjson.dumps([self.connection.pk, request.rendered.path, request.rendered.request])
        answer = CaseAnswer(
            request_digest=blake2b(sent, digest_size=16, key=self.served.release.team_key).hexdigest(),
            latency_ms=call.latency_ms,
            text=storable(output.text),
            tool_calls_text=orjson.dumps(output.tool_calls).decode(),
        )
        if call.usage_event:
            usage = call.usage_event.usage
            answer.input_tokens, answer.output_tokens = usage.input_tokens, usage.output_tokens
            answer.read_tokens = usage.cache_read_tokens
            answer.cost_usd = self._settle(request, held_usd, call.usage_event)
            rates = calls.rates_of(request, timezone.now(), usage.input_tokens, call.usage_event.tier or None)
            if rates and answer.cost_usd is not None:
                answer.input_usd = max(0, answer.cost_usd - usage.output_tokens * rates.output)
        if failure := failure_in(response):  # Gateways pass a provider's error on under a 200.
            raise NotAnswered("bad_response", f"The provider failed: {failure[:1000]}", 502, True, None)
        return answer

    def _reserve(self, request: RenderedRequest, body: Json) -> float:
        most = most_usd(request, body)
        running = TestRun.objects.filter(pk=self.side.run_id, state=TestRun.State.RUNNING)
        fitting = running.filter(counted_usd__lte=F("cap_usd") - most)
        if not fitting.update(counted_usd=F("counted_usd") + most, calls=F("calls") + 1):
            raise NoRoom
        return most

    def _give_back(self, held_usd: float) -> None:
        self._update(counted_usd=F("counted_usd") - held_usd, calls=F("calls") - 1)

    def _settle(self, request: RenderedRequest, held_usd: float, event: Call) -> float | None:
        cost, usage = price_of(event, request.team).cost_usd, event.usage
        if cost is None:
            counted = _usd(
                calls.highest_rates(request, usage.input_tokens), usage.input_tokens, usage.output_tokens
            )
            self._update(counted_usd=F("counted_usd") + (counted - held_usd))
        else:
            self._update(
                counted_usd=F("counted_usd") + (cost - held_usd),
                priced_usd=F("priced_usd") + cost,
                priced_calls=F("priced_calls") + 1,
            )
        return cost

    def _update(self, **changes: object) -> None:
        TestRun.objects.filter(pk=self.side.run_id).update(**changes)


def most_usd(request: RenderedRequest, body: Json) -> float:
    """As if nothing were cached, all of it were written, and the answer ran to its limit."""
    tokens = sizes.most_text_tokens(body) + min(sizes.most_file_tokens(body, request.model), MOST_FILE_TOKENS)
    rates = calls.highest_rates(request, tokens, str(body.get("service_tier") or ""))
    cap = request.renderer.dialect.output_cap(body)
    return _usd(rates, tokens, DEFAULT_MAX_TOKENS if cap is None else cap)


def _usd(rates: Rates, input_tokens: int, output_tokens: int) -> float:
    return input_tokens * max([rates.input, *rates.write.values()]) + output_tokens * rates.output
