"""Chooses the policy for a prefix from its past traffic, and says why.

A policy is a TTL and the most keep-alive pings to send in one idle gap. The planner replays the past calls
under every policy that could pay, and takes the cheapest. Say that a prefix costs 1 uncached, 0.1 to read or
ping, 1.25 to write for five minutes and 2 to write for an hour. Then 100 calls, 20 minutes apart, cost::

    no cache                  100
    5m                        125    every call writes
    5m with up to 4 pings      51    one write, then four pings and a read for each call
    1h                         12    one write, then a read for each call

So it chooses `1h`. With too few calls, or too small a saving, it keeps the policy that is in force.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from ondol.economics.policy import OFF, Policy, Tariff
from ondol.economics.replay import ReplayResult, Traffic, replay
from ondol.economics.reuse import Reuse

ENOUGH_REQUESTS = 10
ANY_SIZE = 1000
"""Without pings, the size of a prefix does not change which policy is cheapest."""
WORTH_A_CHANGE = 0.005
"""The share of the current cost that another policy must save."""
AS_LONG_AS_LATER = "a later breakpoint needs that long, and an earlier one cannot have less"


class Choice(NamedTuple):
    policy: Policy
    reason: str

    @classmethod
    def of(cls, policy: Policy, why: str) -> "Choice":
        return cls(policy, f"{str(policy).capitalize()}: {why}.")


def choose(traffic: Traffic, tariff: Tariff, current: Policy | None = None) -> Choice:
    """The cheapest policy, unless `current` (or else the provider's default) is nearly as cheap.

    A change must save more than one miss costs at the default TTL. So must a change back, which keeps the
    choice from flapping between two policies of about the same cost.
    """
    policies = tariff.policies()
    if len(policies) == 1 or not tariff.uncached_usd:
        return Choice.of(tariff.default, "there is nothing to choose")
    held = current if current is not None and current in policies else tariff.default
    if traffic.requests < ENOUGH_REQUESTS:
        origin = "the provider's default" if held == tariff.default else "the last choice"
        seen = f"it takes {ENOUGH_REQUESTS} requests to plan, and Ondol has seen {traffic.requests}"
        return Choice(held, f"{str(held).capitalize()}, {origin}: {seen}.")

    outcomes = {policy: replay(traffic, tariff, policy) for policy in policies}
    best = cheapest(outcomes.values())
    chosen = best if _worth_a_change(outcomes[held].cost_usd, best.cost_usd, tariff) else outcomes[held]
    return Choice(chosen.policy, explain(traffic, tariff, chosen, outcomes[tariff.default]))


def choose_at_least(
    shortest_s: int, traffic: Traffic, tariff: Tariff, current: Policy | None = None
) -> Choice:
    """No breakpoint may have a shorter TTL than a later one."""
    choice = choose(traffic, tariff, current)
    long_enough = tuple(each for each in tariff.lifetimes if each.seconds >= shortest_s)
    if not (shortest_s and long_enough):
        return choice
    by_itself = {choice.policy.ttl, choose(traffic, tariff).policy.ttl}
    if by_itself <= {each.ttl for each in long_enough}:
        return choice
    policy = choose(traffic, replace(tariff, lifetimes=long_enough, optional=False), current).policy
    return Choice.of(policy, AS_LONG_AS_LATER)


def choose_for_history(reuse: Reuse, tariff: Tariff, current: Policy | None = None) -> Choice | None:
    """Chooses the TTL of a conversation's history, by the rule of `choose`. Histories get no pings."""
    ratios = {each.ttl: reuse.cost_ratio(tariff, each.ttl) for each in tariff.lifetimes if each.renews}
    default, list_usd = tariff.default.ttl, reuse.calls * tariff.uncached_usd
    if default not in ratios or reuse.calls < ENOUGH_REQUESTS or not reuse.tokens:
        return None
    held, best = (
        current.ttl if current and current.ttl in ratios else default,
        min(ratios, key=ratios.__getitem__),
    )
    ttl = best if _worth_a_change(ratios[held] * list_usd, ratios[best] * list_usd, tariff) else held
    costs = ", and ".join(f"{ratio:.0%} at {each}" for each, ratio in ratios.items())
    return Choice.of(Policy(ttl), f"of its list price, the conversations' history costs {costs}")


def choose_implicit_caching(
    reads: Sequence[int], prefix_tokens: int, current: Policy | None
) -> Choice | None:
    """Chooses between Gemini's implicit caching and an explicit cache, for a conversation.

    `reads` are the cached tokens that its last calls read. None means that implicit caching does well enough.
    `off` means that it has read less than an explicit cache of the prefix would, so calls should name one.

    A call that names a cache reads exactly the prefix, which says nothing of implicit caching. So it takes
    an average well over the prefix to go back. Only long conversations, which name no cache, can bring that.
    """
    if len(reads) < ENOUGH_REQUESTS or not prefix_tokens:
        return None
    share = fmean(reads) / prefix_tokens
    if share >= (1.4 if current == Policy(OFF) else 0.8):
        return None
    why = "implicit caching has read less of these conversations than an explicit cache of their prefix does"
    return Choice.of(Policy(OFF), why)


def _worth_a_change(held_usd: float, best_usd: float, tariff: Tariff) -> bool:
    one_miss_usd = tariff.lifetimes[0].miss_usd - tariff.read_usd
    return held_usd - best_usd > max(one_miss_usd, WORTH_A_CHANGE * held_usd)


def cheapest(outcomes: Iterable[ReplayResult]) -> ReplayResult:
    """In a tie, the one with the lowest cap on pings, and then the first."""
    return min(outcomes, key=lambda outcome: (round(outcome.cost_usd, 12), outcome.policy.keep_alives))


def explain(traffic: Traffic, tariff: Tariff, chosen: ReplayResult, default: ReplayResult) -> str:
    def share(outcome: ReplayResult) -> str:
        return f"{outcome.cost_usd / (traffic.requests * tariff.uncached_usd):.0%}"

    opening = str(chosen.policy).capitalize()
    cold = f"leaves {default.writes:,} of {traffic.requests:,} requests cold"
    if chosen is default:
        return (
            f"{opening}: it {cold}, the prefix costs {share(chosen)} of list price, "
            f"and no other policy saves enough to change."
        )
    opening += f": {default.policy.ttl} alone {cold}, so the prefix would cost {share(default)} of list price"
    if chosen.policy.ttl == OFF:
        return f"{opening}, and no other policy clearly pays."
    ending = ", too little more to change back" if chosen.cost_usd > default.cost_usd else ""
    return f"{opening}; this way it costs {share(chosen)}{ending}."
