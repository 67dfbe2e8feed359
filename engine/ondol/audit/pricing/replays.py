"""One template's requests to one model, sent past a cache as they were and under each spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from ondol.audit.pricing.changes import conversations_of
from ondol.audit.pricing.lifetimes import LifetimePlan, TimedRecord, default_plan, plan_for
from ondol.audit.pricing.prefixes import SpecPrefixes, fixed_tokens_of, replays_turns
from ondol.audit.pricing.recording import Recorder
from ondol.audit.pricing.records import RequestRecord
from ondol.audit.pricing.scale import scale_for, sumprod
from ondol.audit.pricing.sent import BYTES_PER_TOKEN, STEP_BYTES
from ondol.catalog import Catalog, Rates
from ondol.dialects.usage import Usage
from ondol.economics.cost import cost_usd
from ondol.economics.forecast import at_random
from ondol.economics.policy import OFF
from ondol.economics.prefix_cache import PrefixCache
from ondol.economics.replay import Traffic, replay
from ondol.rules.survey import Survey
from ondol.tiers import Tier

ASSUMED_PAUSE_S = 20
"""Between the turns of a conversation, in a log with no times."""
_ENOUGH_READ = 0.2


@dataclass(slots=True)
class Sums:
    input_tokens: int = 0
    read_tokens: float = 0
    cost_usd: float = 0
    """Of the requests with a known price."""


class _SpecReplay:
    def __init__(self, prefixes: SpecPrefixes, plan: LifetimePlan, reliability: float) -> None:
        self.plan, self.sums, self.longest = plan, Sums(), 0
        self._prefixes, self._reliability = prefixes, reliability
        model, kept_s = prefixes.survey.model, 0.0
        if plan.upkeep:
            tariff, policy = plan.upkeep
            kept_s = tariff.lifetime(policy.ttl).reach_s(policy.keep_alives)
        self._is_explicit = plan.upkeep is not None and not model.markers
        self._cache = PrefixCache(model, kept_s)

    def lifetimes(self) -> tuple[dict[str, str], int]:
        (ttls, upkeep), survey = self.plan, self._prefixes.survey
        if not survey.model.markers:
            return {str(Tier.FIXED): upkeep[1].ttl} if upkeep else {}, 0
        tiers = [*self._prefixes.tiers, *([Tier.HISTORY] if survey.renderer.has_history else [])]
        return {str(tier): ttls.get(tier) or OFF for tier in tiers}, upkeep[1].keep_alives if upkeep else 0

    def add(self, calls: Sequence[TimedRecord], rates: Sequence[Rates | None]) -> None:
        sums, ttls = self.sums, self.plan.ttls
        for (at, tokens, record), own_rates in zip(calls, rates, strict=True):
            tokens, prefixes = self._prefixes.of(record, tokens, ttls)
            if prefixes and prefixes[-1][1] > self.longest:
                self.longest = prefixes[-1][1]
            usage = self._cache.send(at, tokens, () if self._is_explicit else prefixes)
            usage.cache_read_tokens = round((usage.cache_read_tokens or 0) * self._reliability)
            sums.input_tokens += tokens
            sums.read_tokens += usage.cache_read_tokens
            sums.cost_usd += cost_usd(usage, own_rates) or 0
        if self.plan.upkeep and calls:
            tariff, policy = self.plan.upkeep
            outcome = replay(Traffic(call.at for call in calls), tariff, policy)
            sums.cost_usd += outcome.warm_usd
            if self._is_explicit:
                sums.cost_usd += outcome.calls_usd - len(calls) * tariff.uncached_usd
                sums.read_tokens += outcome.hits * self._prefixes.fixed_tokens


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
        self.model, self.tier = surveys[0].model, first[0].tier
        self.requests = self.unpriced = self.from_usage = self.counted = 0
        self.uncached_usd = 0.0
        self.is_at_least = False
        self.as_it_is = Sums()
        self.reliability: float | None = None
        """The share of an automatic cache's possible reads that the log shows, if it shows any."""
        self._recorder, self._surveys, self._catalog, self._now = recorder, surveys, catalog, now
        self._calls_per_hour, self._next_at = calls_per_hour, now
        self._scale = scale_for(self.model, fixed_tokens_of(surveys[0]), recorder.tokens_per_byte, first)
        self._cache = PrefixCache(self.model)
        self._replays: list[_SpecReplay | None] = []
        self._same = Sums()
        """What no spec changes: output, searches, and the requests that the template does not reproduce."""

    def sums(self, number: int) -> Sums:
        """0 is the spec as found, at the default lifetime. From 1 on, it is each spec with its plan."""
        own, same = self._replays[number], self._same
        if own is None:
            return self.as_it_is
        return Sums(
            own.sums.input_tokens + same.input_tokens,
            own.sums.read_tokens + same.read_tokens,
            own.sums.cost_usd + same.cost_usd,
        )

    def lifetimes(self, number: int) -> tuple[dict[str, str], int]:
        """By tier, as a release has them, and the most pings in an idle gap."""
        own = self._replays[number]
        return own.lifetimes() if own else ({}, 0)

    @property
    def is_too_short(self) -> bool:
        """Whether no spec gives any request a prefix of the model's minimum."""
        longest = max((each.longest for each in self._replays if each), default=None)
        return longest is not None and longest < (self.model.min_tokens or 0)

    def add(self, records: Sequence[RequestRecord]) -> None:
        calls = sorted(
            map(TimedRecord, self._times(records), map(self._scale.tokens, records), records),
            key=itemgetter(0),
        )
        name, tier, now = self.model.name, self.tier, self._now
        rates = [self._catalog.rates(name, call.record.at or now, call.tokens, tier) for call in calls]
        self.is_at_least |= any(each and each.at_least for each in rates)
        self._add_as_it_is(calls, rates)
        kept = [at for at, call in enumerate(calls) if call.record.digests is not None]
        calls, rates = [calls[at] for at in kept], [rates[at] for at in kept]
        if not self._replays:
            self._replays = self._start(calls, rates[0] if rates else None)
        for each in dict.fromkeys(self._replays):
            if each:
                each.add(calls, rates)

    def _start(self, calls: Sequence[TimedRecord], rates: Rates | None) -> list[_SpecReplay | None]:
        """None stands for a spec that changes nothing, as where a model takes no markers."""
        found, model = self._surveys[0], self.model
        is_replayed = replays_turns([call.record for call in calls])
        each = [
            SpecPrefixes(one, found, self._recorder.names, self._scale, is_replayed) for one in self._surveys
        ]
        is_batch = self.tier == "batch"
        if model.dialect == "bedrock" and (is_batch or not model.markers):
            return [None] * (len(each) + 1)
        reliability = 1.0 if self.reliability is None else self.reliability
        default = default_plan(model)
        is_same = not model.markers and not self._recorder.shakes.tools_shake
        marked = None if is_same else _SpecReplay(each[0], default, reliability)
        planned = []
        for prefixes in each:
            plan = plan_for(prefixes, calls, rates, can_warm=not is_batch)
            if prefixes is each[0] and plan == default:
                planned.append(marked)
            else:
                planned.append(_SpecReplay(prefixes, plan, reliability))
        return [marked, *planned]

    def _add_as_it_is(self, calls: Sequence[TimedRecord], all_rates: Sequence[Rates | None]) -> None:
        model, total, same = self.model, self.as_it_is, self._same
        shows_cache = [call.record.bill is not None and call.record.bill[1] is not None for call in calls]
        has_cache = not (model.dialect == "bedrock" and self.tier == "batch")
        needs_replay = has_cache and not (all(shows_cache) and (model.markers or self._replays))
        possible = shown = 0
        for (at, tokens, record), rates, is_shown in zip(calls, all_rates, shows_cache, strict=True):
            usage = self._as_sent(at, tokens, record) if needs_replay else Usage(tokens)
            read, bill = usage.cache_read_tokens or 0, record.bill
            list_usd = tokens * rates.input if rates else 0.0
            rest_usd = max(0.0, bill[3] - list_usd) if bill and bill[3] is not None else 0.0
            if bill and is_shown:
                possible, shown, read = possible + read, shown + (bill[1] or 0), min(bill[1] or 0, tokens)
            if bill and is_shown and bill[2] is not None:
                cost = bill[2]
            else:
                cost = (cost_usd(usage, rates) or 0) + rest_usd
            self.uncached_usd += list_usd + rest_usd
            self.unpriced += rates is None
            self.counted += bill is not None
            for sums in (total, same) if record.digests is None else (total,):
                sums.input_tokens += tokens
                sums.read_tokens += read
                sums.cost_usd += cost
            if record.digests is not None:
                same.cost_usd += rest_usd
        self.requests += len(calls)
        self.from_usage += sum(shows_cache)
        if not (model.markers or self._replays) and possible > _ENOUGH_READ * total.input_tokens:
            self.reliability = min(1.0, shown / possible)

    def _as_sent(self, at: float, tokens: int, record: RequestRecord) -> Usage:
        """A prefix is taken to start with the fixed text, whose tokens per byte differ from the rest's."""
        if not record.sent:
            return Usage(tokens)
        fixed_size, fixed_tokens = record.size, float(tokens)
        if record.digests is not None:
            fixed_size = max(1, record.size - sum(record.sizes))
            fixed_tokens = max(0, tokens - sumprod(record.sizes, self._scale.per_byte))
        per_fixed, per_other = (
            fixed_tokens / fixed_size,
            (tokens - fixed_tokens) / max(1, record.size - fixed_size),
        )
        prefixes = [
            (
                key,
                round(size * per_fixed if size <= fixed_size else tokens - (record.size - size) * per_other),
                ttl,
            )
            for key, size, ttl in record.sent
        ]
        if not self.model.markers and (step := self.model.cache_step_tokens) * BYTES_PER_TOKEN > STEP_BYTES:
            prefixes = [(key, length - length % step, ttl) for key, length, ttl in prefixes]
        return self._cache.send(at, tokens, prefixes)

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
