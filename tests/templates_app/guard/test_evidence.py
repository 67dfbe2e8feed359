from random import Random

import pytest

from templates_app.guard.evidence import exceeds

DRAWS = {
    "heavy tails": lambda random: random.lognormvariate(0, 1.5),
    "one in ten is large": lambda random: 9.0 if random.random() < 0.1 else 0.1,
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_equal_means_pass_for_different_no_more_often_than_the_odds_however_often_it_looks(draw):
    random, wrong = Random(1), 0
    for _ in range(100):
        high, low = ([draw(random) for _ in range(count)] for count in (30, 120))
        wrong += any(exceeds(high[:n], low[: 4 * n], odds=10, cap=20) for n in range(1, 31, 2))
    assert wrong <= 10


def test_a_sure_difference_counts_only_beyond_the_tolerance():
    low = [1.0] * 5000
    assert not exceeds([1.09] * 5000, low, times=1.1, odds=20_000, cap=2)
    assert exceeds([1.12] * 5000, low, times=1.1, odds=20_000, cap=2)
    assert not exceeds([0.04] * 5000, [0.0] * 5000, plus=0.05, odds=20_000, cap=1)
    assert exceeds([0.07] * 5000, [0.0] * 5000, plus=0.05, odds=20_000, cap=1)


def test_one_huge_value_proves_nothing():
    assert not exceeds([1.0] * 20 + [1e9], [1.0] * 200, times=1.1, odds=20_000, cap=10)


def test_a_negative_margin_shows_that_two_means_are_close():
    assert not exceeds([0.0] * 90, [0.0] * 10, plus=-0.15, odds=20, cap=1)
    assert exceeds([0.0] * 900, [0.0] * 100, plus=-0.15, odds=20, cap=1)
