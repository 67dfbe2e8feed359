from dataclasses import replace
from itertools import accumulate, groupby
from random import Random

import pytest

from ondol.economics.planner import choose
from ondol.economics.policy import Lifetime, Policy, Tariff
from ondol.economics.replay import Traffic

TARIFF = Tariff(1, 0.1, (Lifetime("5m", 300, 1.25, 0.1), Lifetime("1h", 3600, 2, 0.1)))
NO_PINGS = replace(TARIFF, lifetimes=tuple(replace(each, ping_usd=None) for each in TARIFF.lifetimes))


def every(seconds, requests=40):
    return Traffic(range(0, seconds * requests, seconds))


@pytest.mark.parametrize(
    ("gap_s", "tariff", "policy"),
    [
        (60, TARIFF, Policy("5m")),
        (1200, TARIFF, Policy("1h")),
        (7200, TARIFF, Policy("1h", 2)),
        (7200, NO_PINGS, Policy("off")),
        (86_400, TARIFF, Policy("off")),
    ],
)
def test_it_picks_the_cheapest_policy_that_can_be_carried_out(gap_s, tariff, policy):
    assert choose(every(gap_s), tariff).policy == policy


def test_with_little_data_it_keeps_the_default_and_says_so():
    policy, reason = choose(every(86_400, requests=9), TARIFF)
    assert policy == Policy("5m")
    assert reason == (
        "A 5m cache with no keep-alive, the provider's default: "
        "it takes 10 requests to plan, and Ondol has seen 9."
    )


def test_the_reason_shows_a_loss_as_a_loss():
    assert choose(every(86_400), TARIFF).reason == (
        "No cache: 5m alone leaves 40 of 40 requests cold, so the prefix would cost 125% of "
        "list price, and no other policy clearly pays."
    )


def test_one_long_gap_changes_nothing():
    assert choose(Traffic([*range(20), *range(2000, 2020)]), TARIFF).policy == Policy("5m")


def test_pings_are_dropped_once_they_cannot_be_sent():
    assert choose(every(1200), NO_PINGS, Policy("1h", 3)).policy == Policy("1h")


@pytest.mark.parametrize("mean_gap_s", [60, 600, 6000, 30_000])
def test_steady_random_traffic_does_not_make_the_ttl_flap(mean_gap_s):
    random = Random(mean_gap_s)
    arrivals = list(accumulate(random.expovariate(1 / mean_gap_s) for _ in range(300)))
    policy, ttls = None, []
    for seen in range(1, len(arrivals)):
        policy = choose(Traffic(arrivals[:seen]), TARIFF, policy).policy
        ttls.append(policy.ttl)
    assert len(list(groupby(ttls))) <= 3
