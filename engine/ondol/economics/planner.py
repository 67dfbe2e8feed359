"""Chooses the policy for a prefix from its past traffic, and says why."""

from typing import NamedTuple

from ondol.economics.policy import OFF, Policy, Tariff
from ondol.economics.replay import Outcome, Traffic, replay

ENOUGH_REQUESTS = 10
WORTH_A_CHANGE = 0.02
"""The share of the current cost that another policy must save."""


class Choice(NamedTuple):
    policy: Policy
    reason: str


def choose(traffic: Traffic, tariff: Tariff, current: Policy | None = None) -> Choice:
    """The cheapest policy, unless `current` (or else the provider's default) is nearly as cheap.

    A change has to save more than one miss costs, so that no single gap decides it, and the way back has
    the same price. That is what keeps the choice from flapping.
    """
    policies = tariff.policies()
    if len(policies) == 1:
        return Choice(policies[0], f"Using {policies[0]}: there is nothing else to choose from.")
    held = current if current is not None and current in policies else tariff.default
    if traffic.requests < ENOUGH_REQUESTS:
        origin = "the provider's default" if held == tariff.default else "the last choice"
        seen = f"it takes {ENOUGH_REQUESTS} requests to plan, and Ondol has seen {traffic.requests}"
        return Choice(held, f"Keeping {origin}, {held}: {seen}.")

    outcomes = {policy: replay(traffic, tariff, policy) for policy in policies}
    best = min(outcomes.values(), key=lambda outcome: outcome.cost_usd)
    one_miss_usd = tariff.lifetimes[0].miss_usd - tariff.read_usd
    held_usd = outcomes[held].cost_usd
    worth_it = held_usd - best.cost_usd > max(one_miss_usd, WORTH_A_CHANGE * held_usd)
    chosen = best if worth_it else outcomes[held]
    return Choice(chosen.policy, _reason(traffic, tariff, chosen, outcomes[tariff.default]))


def _reason(traffic: Traffic, tariff: Tariff, chosen: Outcome, default: Outcome) -> str:
    def share(outcome: Outcome) -> str:
        return f"{outcome.cost_usd / (traffic.requests * tariff.uncached_usd):.0%}"

    cold = f"{default.writes:,} of the last {traffic.requests:,} requests"
    if chosen is default:
        return (
            f"Using {chosen.policy}: it leaves {cold} cold, the prefix costs {share(chosen)} of list price, "
            f"and no other policy saves enough to change."
        )
    opening = f"Using {chosen.policy}: {default.policy.ttl} alone leaves {cold} cold, so the prefix"
    if chosen.policy.ttl == OFF:
        return f"{opening} would cost {share(default)} of list price, and no other policy clearly pays."
    return f"{opening} would cost {share(default)} of list price; this way it costs {share(chosen)}."
