"""Whether one mean is above another beyond chance, however often the question is asked.

The test is a bet. To dispute that values have a mean of 1, stake half of a purse on each in turn, and get the
stake back times the value. Values of 3 double the purse each time. If the mean is 1 the game is fair, so the
purse ever reaches 1,000 times its start in at most one game of 1,000 (Ville's inequality). That holds
whenever one looks and whatever the values' distribution: they need only be independent and not negative.

Here neither mean is known. So two bets are made for each value that the lower mean might have: that it is
less, and that the higher one is more than the tolerance allows for it. Together they must win for all values.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

# The purse is divided among these, since small stakes suit a small difference and large ones a large.
_STAKES = (0, 0.1, 0.3, 0.6, 0.95)
_MEANS_TRIED = 16


def exceeds(
    high: Sequence[float], low: Sequence[float], *, odds: float, cap: float, times: float = 1, plus: float = 0
) -> bool:
    """Whether the mean of `high` is above `times` the mean of `low`, `plus` a margin.

    If it is not, chance makes this true at most once in `odds`. A value above `cap` counts as `cap`.
    """
    above, below = _tally(high, cap), _tally(low, cap)
    least, most = _mean(below), (_mean(above) - plus / cap) / times
    if most <= least:
        return False
    shortfalls = Counter({1 - value: count for value, count in below.items()})
    means = (least + (most - least) * step / _MEANS_TRIED for step in range(_MEANS_TRIED + 1))
    return all(
        _log_purse(above, mean * times + plus / cap) + _log_purse(shortfalls, 1 - mean) >= math.log(odds)
        for mean in means
    )


def _tally(values: Sequence[float], cap: float) -> Counter[float]:
    """As shares of the cap. Rounding makes a few hundred of thousands."""
    return Counter(round(min(value / cap, 1), 3) for value in values)


def _mean(tally: Counter[float]) -> float:
    return fmean(tally.keys(), list(tally.values()))


def _log_purse(tally: Counter[float], mean: float) -> float:
    """After betting that the values' mean is above `mean`."""
    if mean <= 0:
        return math.inf if mean < 0 or any(tally) else 0.0
    logs = [
        sum(count * math.log(1 - stake + stake * value / mean) for value, count in tally.items())
        for stake in _STAKES
    ]
    best = max(logs)
    return best + math.log(fmean(math.exp(each - best) for each in logs))
