"""What the counts prove, and how often that is wrong."""

import re
from itertools import product
from math import comb

import pytest

from ondol.evaluation.conclusion import Pairs, conclude

NONE = Pairs()


def code_of(agreeing=NONE, passing=NONE, errors=0):
    return conclude(agreeing, passing, errors, "v3", "v4").code


def test_the_verdict_gives_the_counts_and_the_cost():
    found = conclude(Pairs(47, 1, 0, 2), NONE, 0, "v3", "v4", -0.81)
    assert found.title == "v4 answers as well as v3"
    assert found.figures == "47 of 50 agree; v3 agrees with itself on 48; input cost falls 81%"
    assert conclude(Pairs(1000), NONE, 0, "v3", "v4").advice.endswith("less than 1 case in 100.")
    assert conclude(NONE, NONE, 0, "v3", "v4").advice == "If all agree, it takes about 30 cases to tell."


@pytest.mark.parametrize(
    ("counts", "code"),
    [
        ({}, "too_few"),
        ({"agreeing": Pairs(29)}, "too_few"),
        ({"agreeing": Pairs(30)}, "as_good"),
        ({"agreeing": Pairs(46, lost=4)}, "too_few"),
        ({"agreeing": Pairs(45, lost=5)}, "worse"),
        ({"passing": Pairs(960, lost=35, gained=5)}, "worse"),
        ({"passing": Pairs(40, gained=8)}, "better"),
        ({"agreeing": Pairs(40, gained=8)}, "as_good"),
        ({"agreeing": Pairs(2, neither=98)}, "too_varied"),
        ({"passing": Pairs(neither=100)}, "both_fail"),
        ({"passing": Pairs(80), "errors": 20}, "too_many_errors"),
    ],
)
def test_what_the_counts_prove(counts, code):
    assert code_of(**counts) == code


@pytest.mark.parametrize("counts", [(5, 0, 0), (3, 1, 1), (4, 1, 0)])
def test_the_cases_that_it_asks_for_would_tell(counts):
    needed = int(re.search(r"about (\d+) cases", conclude(Pairs(*counts), NONE, 0, "v3", "v4").advice)[1])
    more, fewer = (Pairs(*(each * total // 5 for each in counts)) for total in (needed, needed - 10))
    assert code_of(more) != "too_few" == code_of(fewer)


def chance_of(code, total, lose, gain):
    """Exactly, over the ways in which that many cases can fall."""
    chance = 0
    for lost, gained in product(range(46), range(31)):
        same = total - lost - gained
        if same >= 0 and code_of(passing=Pairs(same, lost, gained)) == code:
            ways = comb(total, lost) * comb(total - lost, gained)
            chance += ways * lose**lost * gain**gained * (1 - lose - gain) ** same
    return chance


@pytest.mark.parametrize("total", [30, 46, 100])
@pytest.mark.parametrize("noise", [0, 0.03, 0.1])
def test_neither_mistake_is_made_more_than_one_time_in_twenty(total, noise):
    assert chance_of("worse", total, noise, noise) <= 0.05
    assert chance_of("as_good", total, noise + 0.1, noise) <= 0.05
