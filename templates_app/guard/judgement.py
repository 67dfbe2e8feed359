"""What the guard makes of a canary, in words that a person can act on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from ondol.split import DRAWS
from templates_app.guard.contrast import COST_TOLERANCE, FEWEST_CALLS_TO_ADVANCE, Contrast, Standing
from templates_app.guard.harm import Harm, harm_of
from templates_app.guard.sides import Sides
from templates_app.library.models import Canary
from templates_app.usage.reports.figures import figures_of, percent

# Where fewer than so many of the canary's calls were due, none may have come by chance.
FEW_CALLS = 5

_REPORT = "Check that the application reports each call's usage, with its `render_id`."


class Health(StrEnum):
    HEALTHY = "healthy"
    WORSE = "worse"
    CANNOT_JUDGE = "cannot_judge"


@dataclass(frozen=True, slots=True)
class GuardJudgement:
    health: Health
    summary: str
    next_step: str
    contrast: Contrast
    harm: Harm | None = None


def judge(canary: Canary) -> GuardJudgement:
    """From the calls since its share was last set. It changes nothing, and works with the guard off too."""
    sides = Sides(canary)
    found = sides.contrast()
    if found.standing in (Standing.WORSE_HIT_RATE, Standing.WORSE_COST):
        harm = harm_of(sides, found)
        then = "The guard is about to end it." if canary.guard else "The guard is off, so end it yourself."
        return GuardJudgement(Health.WORSE, harm.detail, f"{then} {harm.next_step}", found, harm)
    if found.standing is Standing.HEALTHY:
        return GuardJudgement(Health.HEALTHY, f"Healthy. {_so_far(canary, found)}", _onwards(canary), found)
    why, next_step = _why_not(sides, found)
    return GuardJudgement(Health.CANNOT_JUDGE, f"Cannot judge yet. {why}", next_step, found)


def step_due_at(canary: Canary) -> datetime:
    """From when a healthy canary takes its next step."""
    return canary.share_changed_at + timedelta(minutes=canary.step_minutes)


def _onwards(canary: Canary) -> str:
    if canary.next_step is None:
        return "Complete the promotion, or raise its share. The guard judges cost, and not the answers."
    what = "the promotion completes" if canary.next_step == 100 else f"it goes to {canary.next_step:g}%"
    return f"Nothing to do: {what} once this step has lasted {canary.step_minutes:g} minutes."


def _so_far(canary: Canary, found: Contrast) -> str:
    lost, ratio, stable = found.hit_rate_lost, found.cost_ratio, f"version {canary.stable.number}'s"
    rate = f"{lost * 100:.0f} points below" if lost >= 0.015 else "no worse than"
    cost = "its cost is unknown"
    if ratio is not None:
        change = f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'}"
        cost = f"a request costs {'the same' if abs(ratio - 1) < 0.005 else change}"
        if ratio > 1 + COST_TOLERANCE and canary.extra_cost_percent:
            cost += f", where {canary.extra_cost_percent:g}% is allowed"
    return (
        f"Over {_calls(found.canary.calls)}, and with cold starts set aside, its hit rate is {rate} {stable} "
        f"and {cost}."
    )


def _why_not(sides: Sides, found: Contrast) -> tuple[str, str]:
    canary, own, stable = sides.canary, found.canary, found.stable
    number, stable_number = canary.version.number, canary.stable.number
    match found.standing:
        case Standing.NO_CANARY_CALLS:
            return _no_canary_calls(sides, found)
        case Standing.NO_STABLE_CALLS if canary.percent == 100:
            why = f"At 100%, version {stable_number} has no calls to compare with."
            return why, "Complete the promotion, or lower the share. The usual alerts still watch it."
        case Standing.NO_STABLE_CALLS:
            why = f"Version {stable_number} has no calls with cache counts to compare with."
            return why, f"Calls from clients that are too old to know canaries do not count. {_REPORT}"
        case Standing.AT_OTHER_TIMES:
            why = "The two sides' reports are from different times, and so may be of different work."
            return why, "Wait for the missing reports. Give each call's own start as `at`."
        case Standing.LOOKS_WORSE:
            why = f"It looks worse, but that may be chance. {_so_far(canary, found)}"
            then = (
                "The guard ends it if more calls bear that out." if canary.guard else "Wait for more calls."
            )
            return f"{why}{_few_draws(canary, found)}", then
        case Standing.CALLS_MISSING:
            why = f"Version {number} has under half of the reports that {canary.percent:g}% should bring."
            return why, "Look in the application's log for calls to it that fail or go unreported."
        case Standing.NOT_YET_READ:
            why = f"Its hit rate is {percent(own.hit_rate or 0)}. That may be cold starts alone, but "
            why += "hardly any call has come back to read a prefix."
            return why, "Wait for more calls, or raise its share. Check that no slow variable holds a time."
        case Standing.UNKNOWN_PRICE:
            unpriced = canary.version if own.cost_usd is None else canary.stable
            why = f"The price of `{unpriced.model}` is unknown. {_so_far(canary, found)}"
            return why, "The guard still watches the hit rate. For cost and steps, set the model's prices."
    why = f"{_so_far(canary, found)} That is too few to call it healthy.{_few_draws(canary, found)}"
    if own.calls < FEWEST_CALLS_TO_ADVANCE or stable.calls < FEWEST_CALLS_TO_ADVANCE:
        return why, f"Wait for at least {FEWEST_CALLS_TO_ADVANCE} calls, or raise its share."
    return why, "The calls differ much from each other, so it takes more. Wait, or raise its share."


def _no_canary_calls(sides: Sides, found: Contrast) -> tuple[str, str]:
    canary, figures = sides.canary, figures_of(sides.own_groups)
    if figures.unreported_requests:
        why = f"Version {canary.version.number} has had {_calls(figures.requests)}, with no cache counts."
        return why, "Have the provider or gateway report cached tokens. The Hit rate tab says how."
    stable = figures_of(sides.stable_groups).requests
    why = f"Version {canary.version.number} has no reports since its share was set"
    if not stable:
        return f"{why}, and neither has version {canary.stable.number}.", _REPORT
    why += f", and version {canary.stable.number} has {stable:,}."
    if stable * canary.percent / 100 < FEW_CALLS:
        return why, "Wait for more calls, or raise its share."
    if not found.stable.calls:
        return why, f"Upgrade any client that is too old to know canaries. {_REPORT}"
    return why, "Look in the application's log for failed calls. With few users, none may be on the canary."


def _few_draws(canary: Canary, found: Contrast) -> str:
    calls, draws = found.canary.calls, found.canary.draws
    if draws * 2 > calls or draws >= FEWEST_CALLS_TO_ADVANCE:
        return ""
    if canary.percent * DRAWS / 100 < FEWEST_CALLS_TO_ADVANCE:
        return (
            f" A share of {canary.percent:g}% falls to too few of the {DRAWS:,} draws, and each counts once."
        )
    if draws == 1:
        return " All come from one user or conversation, which counts once."
    return f" They come from only {draws} users or conversations, and each counts once."


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count:,} calls"
