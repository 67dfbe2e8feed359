"""From a record's bytes to a model's tokens, with no need to count each request.

The fixed text is counted once, and each variable's tokens per byte come from a sample. Logged usage then
corrects both. If requests with 100 more bytes of values were billed 30 more tokens, a byte is 0.3 tokens, and
what is left of the bill is the fixed text. That needs requests of different sizes. The less they differ, the
more the sample's counts are trusted, and only scaled to the bill.
"""

from collections.abc import Iterable, Sequence
from math import inf
from operator import mul
from statistics import fmean
from typing import NamedTuple

from ondol.audit.pricing.records import RequestRecord
from ondol.audit.pricing.sent import BYTES_PER_TOKEN
from ondol.catalog.model import Model

_MOST_FITTED = 2000
_DOUBT = 0.2
"""By what share two tokenizers may disagree on how values compare with the fixed text."""


def sumprod(first: Iterable[float], second: Iterable[float]) -> float:
    """As `math.sumprod` of Python 3.12."""
    return float(sum(map(mul, first, second)))


class TokenScale(NamedTuple):
    per_fixed_token: float
    per_byte: list[float]
    """For each of a record's `sizes`."""
    fixed_tokens: float

    def tokens(self, record: RequestRecord) -> int:
        if record.bill:
            return record.bill.input_tokens
        if record.digests is None:
            return round(record.size / BYTES_PER_TOKEN * self.per_fixed_token) or 1
        fixed_tokens = self.fixed_tokens + record.extra_tool_tokens * self.per_fixed_token
        return max(1, round(fixed_tokens + sumprod(record.sizes, self.per_byte)))


def scale_for(
    model: Model, fixed_tokens: int, sampled: list[float], records: Sequence[RequestRecord]
) -> TokenScale:
    """`fixed_tokens` and `sampled`, the tokens per byte, are by Ondol's own tokenizer."""
    bills = [(each, each.bill.input_tokens) for each in records if each.bill and not each.keeps_its_cost]
    bills = bills[:: len(bills) // _MOST_FITTED + 1]
    counted = sum(fixed_tokens + each.extra_tool_tokens + sumprod(each.sizes, sampled) for each, _ in bills)
    per_token = sum(tokens for _, tokens in bills) / (counted or 1)
    # As if each request had the template's own tools.
    billed = [(each.sizes, tokens - each.extra_tool_tokens * per_token) for each, tokens in bills]
    on_fixed = on_values = model.token_factor or 1.0
    if billed:
        evenly = [1 / BYTES_PER_TOKEN] * len(sampled)
        by_sample, by_bytes = _fit(fixed_tokens, sampled, billed), _fit(fixed_tokens, evenly, billed)
        # Bytes that explain the bill to within a token leave nothing for the sample to tell.
        goes_by_bytes = by_bytes[0] < max(by_sample[0], len(billed))
        (_, on_fixed, on_values), sampled = (by_bytes, evenly) if goes_by_bytes else (by_sample, sampled)
    return TokenScale(on_fixed, [each * on_values for each in sampled], fixed_tokens * on_fixed)


def _fit(
    fixed_tokens: int, per_byte: list[float], billed: list[tuple[list[int], float]]
) -> tuple[float, float, float]:
    """The squared error of a straight line, and its factors on the fixed text and on the values."""
    xs, ys = [sumprod(sizes, per_byte) for sizes, _ in billed], [tokens for _, tokens in billed]
    mean_x, mean_y = fmean(xs), fmean(ys)
    even = mean_y / ((fixed_tokens + mean_x) or 1)
    dx, dy = [x - mean_x for x in xs], [y - mean_y for y in ys]
    spread = sumprod(dx, dx)
    if len(billed) < 5 or spread < 1 or not fixed_tokens:
        return inf, even, even
    slope = sumprod(dx, dy) / spread
    error = max(0.0, sumprod(dy, dy) - slope**2 * spread)
    slope_variance, doubt = (error / (len(billed) - 2) + 0.1) / spread, (_DOUBT * even) ** 2
    slope += (even - slope) * slope_variance / (slope_variance + doubt)
    on_fixed = (mean_y - slope * mean_x) / fixed_tokens
    return (error, on_fixed, slope) if slope > 0 and on_fixed > 0 else (inf, even, even)
