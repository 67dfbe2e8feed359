"""What one model's requests cost as they were sent: by their logged usage, or else by a replay."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondol.audit.pricing.records import LoggedBill, TimedRecord
from ondol.audit.pricing.scale import TokenScale, sumprod
from ondol.audit.pricing.sent import BYTES_PER_TOKEN, STEP_BYTES
from ondol.catalog import Model
from ondol.dialects.usage import Usage
from ondol.economics.cost import cost_usd
from ondol.economics.prefix_cache import PrefixCache

_NO_BILL = LoggedBill(0, None, None, None)
_ENOUGH_READ = 0.2
"""The share of the tokens that must be readable, for the log to show how reliable a cache is."""


@dataclass(slots=True)
class Sums:
    input_tokens: int = 0
    read_tokens: int = 0
    cost_usd: float = 0
    """Of the requests with a known price."""

    def add(self, input_tokens: int, read_tokens: int, cost_usd: float) -> None:
        self.input_tokens += input_tokens
        self.read_tokens += read_tokens
        self.cost_usd += cost_usd

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.input_tokens + other.input_tokens,
            self.read_tokens + other.read_tokens,
            self.cost_usd + other.cost_usd,
        )


class AsItIs:
    def __init__(self, model: Model, scale: TokenScale, has_cache: bool) -> None:
        self.sums = Sums()
        self.unchanged = Sums()
        """What no spec changes: output, searches, and the requests that keep their cost."""
        self.requests = self.unpriced = self.from_usage = 0
        self.uncached_usd = 0.0
        self._model, self._scale, self._has_cache = model, scale, has_cache
        self._cache = PrefixCache(model)
        self._possible_reads = self._logged_reads = 0

    @property
    def reliability(self) -> float | None:
        """The share of an automatic cache's possible reads that happened, if the log shows that."""
        if self._model.markers or self._possible_reads <= _ENOUGH_READ * self.sums.input_tokens:
            return None
        return min(1.0, self._logged_reads / self._possible_reads)

    def add(self, calls: Sequence[TimedRecord]) -> None:
        all_logged = all(call.record.bill and call.record.bill.read_tokens is not None for call in calls)
        needs_replay = self._has_cache and not (all_logged and self._model.markers)
        for call in calls:
            _, tokens, rates, record = call
            usage = self._replayed(call) if needs_replay else Usage(tokens)
            _, logged_read, logged_usd, uncached_usd = record.bill or _NO_BILL
            list_usd = tokens * rates.input if rates else 0.0
            rest_usd = max(0.0, (uncached_usd or 0) - list_usd)
            read, usd = usage.cache_read_tokens or 0, (cost_usd(usage, rates) or 0) + rest_usd
            if logged_read is not None:
                self.from_usage += 1
                self._possible_reads += read
                self._logged_reads += logged_read
                read, usd = min(logged_read, tokens), usd if logged_usd is None else logged_usd
            self.sums.add(tokens, read, usd)
            self.unchanged.add(*((tokens, read, usd) if record.keeps_its_cost else (0, 0, rest_usd)))
            self.uncached_usd += list_usd + rest_usd
            self.unpriced += rates is None
        self.requests += len(calls)

    def _replayed(self, call: TimedRecord) -> Usage:
        """A prefix is taken to start with the fixed text, whose tokens per byte differ from the rest's."""
        at, tokens, _, record = call
        if not record.sent:
            return Usage(tokens)
        size, other_size = record.size, sum(record.sizes)
        fixed_size = max(1, size - other_size)
        other_tokens = min(tokens, sumprod(record.sizes, self._scale.per_byte))
        per_fixed, per_other = (tokens - other_tokens) / fixed_size, other_tokens / max(1, other_size)
        prefixes = [
            (key, round(end * per_fixed if end <= fixed_size else tokens - (size - end) * per_other), ttl)
            for key, end, ttl in record.sent
        ]
        if (step := self._model.cache_step_tokens) * BYTES_PER_TOKEN > STEP_BYTES:
            prefixes = [(key, length - length % step, ttl) for key, length, ttl in prefixes]
        return self._cache.send(at, tokens, prefixes)
