"""What a test run's counts prove.

Each case gives a pair of results: did the old version pass, and did the new one? With no expected answer, to
pass is to agree with the old version's first answer, and the old version's result is that of its second. So
a model's own randomness counts against both sides alike.

Only the pairs that differ say anything. With 3 cases lost and 2 gained, a fair coin does that half of the
time. With 9 lost and 1 gained it does so once in a hundred, and the new version is worse: that is McNemar's
exact test. But "not shown to be worse" is not "as good", since it holds for any two cases. For that, Tango's
score test must rule out a loss of 10 cases in 100. Both tests are one-sided, at 95%.
"""

from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from math import ceil, exp, lgamma, log, sqrt
from statistics import NormalDist

TOLERANCE = 0.10
CHANCE = 0.05
# If more cases than this have no result, those that have may be the easy ones.
MOST_ERRORS = 0.10
# Below these, the old version fails so often that a worse one would look the same.
LEAST_AGREEMENT = 0.5
LEAST_PASSING = 0.2

_Z = NormalDist().inv_cdf(1 - CHANCE)
# Counts are whole and the test is for a smooth curve. Without this it errs 7 times in 100 on 25 cases.
_CONTINUITY = 0.25


class VerdictCode(StrEnum):
    AS_GOOD = "as_good"
    BETTER = "better"
    WORSE = "worse"
    TOO_FEW = "too_few"
    TOO_VARIED = "too_varied"
    BOTH_FAIL = "both_fail"
    TOO_MANY_ERRORS = "too_many_errors"


@dataclass(frozen=True, slots=True)
class Pairs:
    """How many cases passed on both sides, on one, or on neither."""

    both: int = 0
    lost: int = 0
    gained: int = 0
    neither: int = 0

    @property
    def total(self) -> int:
        return self.both + self.lost + self.gained + self.neither

    @property
    def old(self) -> int:
        return self.both + self.lost

    @property
    def new(self) -> int:
        return self.both + self.gained


@dataclass(frozen=True, slots=True)
class Conclusion:
    code: VerdictCode
    title: str
    figures: str
    """Such as "47 of 50 agree; v3 agrees with itself on 48; input cost falls 81%"."""
    advice: str


def conclude(
    agreeing: Pairs, passing: Pairs, errors: int, old: str, new: str, input_cost_change: float | None = None
) -> Conclusion:
    """`passing` are the cases with something expected, and `agreeing` the rest. `old` and `new` are names."""
    total = agreeing.total + passing.total
    lost, gained = agreeing.lost + passing.lost, agreeing.gained + passing.gained
    changed = f"It does worse on {_cases(lost)} and better on {gained:,}"
    if not passing.total:
        changed = (
            f"It differs on {_cases(lost)} where {old} is steady, and agrees on {gained:,} where {old} varies"
        )
    if not (lost or gained):
        changed = "It does worse on no case"
    if _by_chance(lost, gained) < CHANCE:
        code, title = VerdictCode.WORSE, f"{new} answers {'worse' if passing.lost else 'differently'}"
        advice = f"{changed}, which is more than chance. Read those cases before you release it."
    elif errors > (total + errors) * MOST_ERRORS:
        code, title = VerdictCode.TOO_MANY_ERRORS, "too many cases have no result"
        advice = f"{_cases(errors)} could not be compared. Mend the cause that they give, and run again."
    elif _by_chance(passing.gained, passing.lost) < CHANCE and _is_within(TOLERANCE, total, lost, gained):
        code, title = VerdictCode.BETTER, f"{new} answers better"
        advice = f"{changed}, which is more than chance."
    elif agreeing.old < agreeing.total * LEAST_AGREEMENT and agreeing.total >= passing.total:
        code, title = VerdictCode.TOO_VARIED, "the answers vary too much to compare"
        advice = (
            f"Even {old} seldom gives the same answer twice. Have a judge compare their meaning, check one "
            "JSON field, or give the cases expected answers."
        )
    elif passing.old < passing.total * LEAST_PASSING and passing.total > agreeing.total:
        code, title = VerdictCode.BOTH_FAIL, f"even {old} fails most cases"
        advice = "See whether the checks and the expected answers are right. `contains` is less strict."
    elif _is_within(TOLERANCE, total, lost, gained):
        code, title = VerdictCode.AS_GOOD, f"{new} answers as well as {old}"
        most = next(k for k in count(1) if _is_within(k / 100, total, lost, gained))
        advice = f"{changed}. With 95% confidence, it is worse by less than {_cases(most)} in 100."
    else:
        code, title = VerdictCode.TOO_FEW, "too few cases to tell"
        needed = f"about {_needed(total, lost, gained):,} cases to tell."
        advice = (
            f"{changed}. At these rates it takes {needed}" if total else f"If all agree, it takes {needed}"
        )
    figures = "; ".join(_figures(agreeing, passing, errors, old, new, input_cost_change))
    return Conclusion(code, as_title(title), as_title(figures), advice)


def _figures(
    agreeing: Pairs, passing: Pairs, errors: int, old: str, new: str, input_cost_change: float | None
) -> list[str]:
    parts = []
    if passing.total:
        parts.append(f"{new} passes {passing.new:,} of {passing.total:,}, and {old} passes {passing.old:,}")
    if agreeing.total:
        parts.append(f"{agreeing.new:,} of {agreeing.total:,} {'others ' if passing.total else ''}agree")
        parts.append(f"{old} agrees with itself on {agreeing.old:,}")
    if errors:
        parts.append(f"{_cases(errors)} with no result")
    if input_cost_change is not None:
        # Nothing is free, so rounding must not say so.
        percent = max(round(input_cost_change * 100), -99)
        moves = f"{'rises' if percent > 0 else 'falls'} {abs(percent):,}%" if percent else "stays the same"
        parts.append(f"input cost {moves}")
    return parts or ["no case has been compared"]


def _by_chance(more: int, fewer: int) -> float:
    """How often a fair coin falls at least this unevenly."""
    tosses = more + fewer
    whole = lgamma(tosses + 1) - tosses * log(2)
    return sum(exp(whole - lgamma(k + 1) - lgamma(tosses - k + 1)) for k in range(fewer + 1))


def _is_within(margin: float, total: float, lost: float, gained: float) -> bool:
    if not total:
        return False
    # The likeliest share of lost cases, were the new version worse by exactly the margin.
    b = lost + gained + (2 * total - gained + lost) * margin
    c = lost * margin * (1 + margin)
    share = (b + sqrt(max(0, b * b - 8 * total * c))) / (4 * total)
    spread = sqrt(total * (2 * share - margin * (1 + margin)))
    return gained - lost + total * margin - _CONTINUITY > _Z * spread


def _needed(total: int, lost: int, gained: int) -> int:
    """The number of cases at which these rates would decide it, one way or the other."""
    needed = total // 5 * 5
    while True:
        needed += max(5, needed // 50 * 5)
        scale = needed / (total or 1)
        is_worse = lost > gained and _by_chance(int(lost * scale), ceil(gained * scale)) < CHANCE
        if is_worse or _is_within(TOLERANCE, needed, lost * scale, gained * scale):
            return needed


def _cases(number: int) -> str:
    return f"{number:,} case{'' if number == 1 else 's'}"


def as_title(text: str) -> str:
    """With a capital, but "v3" keeps its small letter."""
    return text if text[1:2].isdigit() else text[:1].upper() + text[1:]
