"""One template's requests to one model, sent past its cache under each spec."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from ondol.audit.pricing.as_it_is import AsItIs, Sums
from ondol.audit.pricing.conversations import conversations_of
from ondol.audit.pricing.lifetimes import LifetimePlan, default_plan, plan_for
from ondol.audit.pricing.prefixes import SpecPrefixes, fixed_tokens_of, replays_turns
from ondol.audit.pricing.recording import Recorder
from ondol.audit.pricing.records import RequestRecord, TimedRecord
from ondol.audit.pricing.scale import scale_for
from ondol.catalog import Catalog
from ondol.economics.cost import cost_usd
from ondol.economics.forecast import at_random
from ondol.economics.policy import OFF
from ondol.economics.prefix_cache import PrefixCache
from ondol.economics.replay import Traffic, replay
from ondol.rules.survey import Survey
from ondol.tiers import Tier

ASSUMED_PAUSE_S = 20
"""Between the turns of a conversation, in a log with no times."""


class _SpecReplay:
    def __init__(self, prefixes: SpecPrefixes, plan: LifetimePlan) -> None:
        self.sums, self.longest_prefix = Sums(), 0
        self._prefixes, self._plan = prefixes, plan
        model, kept_s = prefixes.survey.model, 0.0
        if plan.upkeep:
            tariff, policy = plan.upkeep
            kept_s = tariff.lifetime(policy.ttl).reach_s(policy.keep_alives)
        self._is_explicit = plan.upkeep is not None and not model.markers
        self._cache = PrefixCache(model, kept_s)

    def lifetimes(self) -> tuple[dict[str, str], int]:
        (ttls, upkeep), survey = self._plan, self._prefixes.survey
        if not survey.model.markers:
            return {str(Tier.FIXED): upkeep[1].ttl} if upkeep else {}, 0
        tiers = [*self._prefixes.tiers, *([Tier.HISTORY] if survey.renderer.has_history else [])]
        return {str(tier): ttls.get(tier) or OFF for tier in tiers}, upkeep[1].keep_alives if upkeep else 0

    def add(self, calls: Sequence[TimedRecord], reliability: float) -> None:
        for at, tokens, rates, record in calls:
            tokens, prefixes = self._prefixes.of(record, tokens, self._plan.ttls)
            if prefixes:
                self.longest_prefix = max(self.longest_prefix, prefixes[-1][1])
            usage = self._cache.send(at, tokens, () if self._is_explicit else prefixes)
            usage.cache_read_tokens = round((usage.cache_read_tokens or 0) * reliability)
            self.sums.add(tokens, usage.cache_read_tokens, cost_usd(usage, rates) or 0)
        if self._plan.upkeep and calls:
            tariff, policy = self._plan.upkeep
            outcome = replay(Traffic(call.at for call in calls), tariff, policy)
            self.sums.add(0, 0, outcome.warm_usd)
            if self._is_explicit:  # The calls were priced as if uncached.
                saved_usd = len(calls) * tariff.uncached_usd - outcome.calls_usd
                self.sums.add(0, outcome.hits * self._prefixes.fixed_tokens, -saved_usd)


class ModelReplay:
    """`surveys` has the spec as found, and then each fix. The first records set the scale and the plans."""

    def __init__(
        self,
        recorder: Recorder,
        surveys: list[Survey],
        catalog: Catalog,
        now: float,
        calls_per_hour: float,
        first: Sequence[RequestRecord],
    ) -> None:
        self.model, self.tier = model, tier = surveys[0].model, first[0].tier
        self.is_at_least = False
        self._recorder, self._surveys, self._catalog, self._now = recorder, surveys, catalog, now
        self._calls_per_hour, self._next_at = calls_per_hour, now
        self._scale = scale_for(model, fixed_tokens_of(surveys[0]), recorder.tokens_per_byte, first)
        self.has_cache = model.dialect != "bedrock" or (model.markers and tier != "batch")
        self.as_it_is = AsItIs(model, self._scale, self.has_cache)
        # None stands for a spec that changes nothing, as where a model takes no markers.
        self._marked: _SpecReplay | None = None
        self._plans: list[list[_SpecReplay | None]] = [[None] for _ in surveys]
        self._longest_request = 0

    def with_breakpoints(self) -> Sums:
        return self._sums(self._marked)

    def planned(self, spec: int) -> Sums:
        return self._sums(self._planned[spec])

    @property
    def _planned(self) -> list[_SpecReplay | None]:
        """Each spec's cheapest plan."""
        return [min(plans, key=lambda each: self._sums(each).cost_usd) for plans in self._plans]

    def _sums(self, own: _SpecReplay | None) -> Sums:
        return own.sums + self.as_it_is.unchanged if own else self.as_it_is.sums

    def lifetimes(self, spec: int) -> tuple[dict[str, str], int]:
        """By tier, as a release has them, and the most pings in an idle gap."""
        own = self._planned[spec]
        return own.lifetimes() if own and not self.is_too_short else ({}, 0)

    @property
    def is_too_short(self) -> bool:
        """Whether no spec gives any request a prefix of the model's minimum."""
        lengths = (each.longest_prefix for each in self._planned if each)
        return max(lengths, default=self._longest_request) < (self.model.min_tokens or 0)

    def add(self, records: Sequence[RequestRecord]) -> None:
        is_first, calls = not self.as_it_is.requests, []
        for at, record in zip(self._times(records), records, strict=True):
            tokens = self._scale.tokens(record)
            rates = self._catalog.rates(self.model.name, record.at or self._now, tokens, self.tier)
            calls.append(TimedRecord(at, tokens, rates, record))
        calls.sort(key=attrgetter("at"))
        self.is_at_least |= any(call.rates and call.rates.at_least for call in calls)
        self._longest_request = max(self._longest_request, *(call.tokens for call in calls))
        self.as_it_is.add(calls)
        calls = [call for call in calls if not call.record.keeps_its_cost]
        if is_first and calls and self.has_cache:
            self._plan(calls)
        reliability = self.as_it_is.reliability
        for each in {self._marked, *chain.from_iterable(self._plans)}:
            if each:
                each.add(calls, 1 if reliability is None else reliability)

    def _plan(self, calls: Sequence[TimedRecord]) -> None:
        found, default = self._surveys[0], default_plan(self.model)
        is_replayed = replays_turns([call.record for call in calls])
        for spec, survey in enumerate(self._surveys):
            prefixes = SpecPrefixes(survey, found, self._recorder.names, self._scale, is_replayed)
            if survey is found and (self.model.markers or self._recorder.shakes.tools_shake):
                self._marked = _SpecReplay(prefixes, default)
            plans = [plan_for(prefixes, calls, can_warm=self.tier != "batch")]
            if plans[0].upkeep and not self.model.markers:  # An explicit cache is the team's to turn on.
                plans.insert(0, default)
            self._plans[spec] = [
                self._marked if survey is found and plan == default else _SpecReplay(prefixes, plan)
                for plan in plans
            ]

    def _times(self, records: Sequence[RequestRecord]) -> list[float]:
        """With none logged, conversations start at random in the log's order, and turns follow closely."""
        if records[0].at is not None:
            return [each.at or 0.0 for each in records]
        turns: dict[int, list[int]] = {}
        for at, conversation in enumerate(conversations_of(records)):
            turns.setdefault(conversation, []).append(at)
        starts = at_random(self._calls_per_hour * len(turns) / len(records), len(turns) + 1).streams[0]
        times = [0.0] * len(records)
        for start, own in zip(starts, turns.values(), strict=False):
            for number, at in enumerate(sorted(own, key=lambda at: records[at].sizes[-1:])):
                times[at] = self._next_at + start + number * ASSUMED_PAUSE_S
        self._next_at += starts[-1]
        return times
