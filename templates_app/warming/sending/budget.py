"""The daily budget. A call is logged at the most that it can cost before it goes out, and settled after."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from django.utils import timezone

from templates_app.errors import Conflict, Invalid
from templates_app.library.templates import get_template
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import Team
from templates_app.usage.intake import ingest
from templates_app.warming.models import Trigger, WarmCall
from templates_app.warming.sending import sizes
from templates_app.warming.sending.prefixes import WarmablePrefix

LARGEST_BUDGET_USD = 1_000_000
ABANDONED_AFTER = timedelta(minutes=2)


class NoLongerWanted(Exception):
    """Another worker, or a live call, got there first."""


class OverBudget(Conflict):
    def __init__(self, detail: str, needs_usd: float) -> None:
        super().__init__("over_budget", detail)
        self.needs_usd = needs_usd


@dataclass(frozen=True, slots=True)
class DailyBudget:
    daily_usd: float
    spent_usd: float
    """Today, with the calls that are under way or of unknown cost at the most that they can cost."""
    calls: int
    resets_at: datetime

    @property
    def left_usd(self) -> float:
        return max(0.0, self.daily_usd - self.spent_usd)


def get_budget(actor: Actor) -> DailyBudget:
    actor.require(Permission.READ)
    return budget_of(actor.team)


def budget_of(team: Team) -> DailyBudget:
    return _today(Team.objects.get(pk=team.pk), timezone.now())


def set_budget(actor: Actor, daily_usd: float) -> DailyBudget:
    actor.require(Permission.MANAGE_WARMING)
    if not 0 <= daily_usd <= LARGEST_BUDGET_USD:
        raise Invalid("invalid", f"The budget must be from $0 to ${LARGEST_BUDGET_USD:,}.", attr="daily_usd")
    with transaction.atomic():
        team = actor.team.lock()
        if team.warming_budget_usd != daily_usd:
            change = f"{_dollars(team.warming_budget_usd)} to {_dollars(daily_usd)} a day"
            audit.record(actor, "budget.changed", "warming", change)
            Team.objects.filter(pk=team.pk).update(warming_budget_usd=daily_usd)
    return get_budget(actor)


def warm_log(actor: Actor, template: str | None = None) -> QuerySet[WarmCall]:
    """Newest first."""
    actor.require(Permission.READ)
    calls = WarmCall.objects.filter(team=actor.team).order_by("-at", "-id")
    return calls.filter(template_name=get_template(actor, template).name) if template else calls


def reserve(
    prefix: WarmablePrefix,
    trigger: Trigger,
    most_usd: float,
    ttl: str | None,
    wanted: Callable[[], bool] | None = None,
) -> WarmCall:
    """A team's reservations go in order, so `wanted` sees every call that was reserved before this one."""
    with transaction.atomic():
        team = prefix.team.lock()
        if wanted and not wanted():
            raise NoLongerWanted
        now = timezone.now()
        budget = _today(team, now)
        if most_usd > budget.left_usd:
            raise _over_budget(prefix, most_usd, budget)
        return WarmCall.objects.create(
            team=team,
            version=prefix.version,
            connection=prefix.connection,
            template_name=prefix.version.template.name,
            version_number=prefix.version.number,
            connection_name=prefix.connection.name,
            model=prefix.model.name,
            fingerprint=prefix.end.fingerprint,
            first_fingerprint=prefix.rendered.breakpoints[0].fingerprint,
            ttl=ttl or "",
            purpose=trigger,
            at=now,
            held_usd=most_usd,
        )


def settle(call: WarmCall, state: WarmCall.State, cost_usd: float | None) -> None:
    """Saves the call's outcome. With an unknown cost, `held_usd` stays as it is."""
    call.state, call.cost_usd = state, cost_usd
    if cost_usd is not None:
        call.held_usd = cost_usd
    counts = ["latency_ms", "input_tokens", "read_tokens", "write_tokens"]
    failure = ["error_code", "detail", "retry_at", "quiet_until"]
    call.save(update_fields=["state", "cost_usd", "cost_at_least", "held_usd", *counts, *failure])


def charge(call: WarmCall, state: WarmCall.State, cost_usd: float | None) -> None:
    """Settles a call that has no usage to show, and puts its cost in the statistics, even as unknown."""
    with transaction.atomic():
        settle(call, state, cost_usd)
        if call.version:
            ingest.record_storage(call.version, call.model, cost_usd, at=call.at, id=f"warm-{call.pk}")


def write_off_abandoned() -> None:
    """The calls whose process died before it had the answer."""
    before = timezone.now() - ABANDONED_AFTER
    for call in WarmCall.objects.filter(state=WarmCall.State.SENDING, at__lt=before):
        call.error_code, call.detail = "abandoned", "The process that sent it ended before the answer came."
        call.retry_at = before  # As for any passing fault, which is no sign that pings miss.
        charge(call, WarmCall.State.FAILED, None)


def shortfall(call: str, most_usd: float, budget: DailyBudget, why: str = "") -> str:
    return (
        f"{call} can cost up to {_dollars(most_usd)}{why}, and {_dollars(budget.left_usd)} is left of "
        f"the daily warming budget of {_dollars(budget.daily_usd)}. It starts again at 00:00 UTC."
    )


def _over_budget(prefix: WarmablePrefix, most_usd: float, budget: DailyBudget) -> OverBudget:
    has_file = sizes.most_file_tokens(prefix.rendered.request, prefix.model) >= sizes.IMAGE_TOKENS
    why = ", since it holds files whose tokens Ondol cannot count" if has_file else ""
    return OverBudget(shortfall("The call", most_usd, budget, why), most_usd)


def _today(team: Team, now: datetime) -> DailyBudget:
    midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    calls = WarmCall.objects.filter(team=team, at__gte=midnight)
    totals = calls.aggregate(usd=Sum("held_usd", default=0.0), calls=Count("*"))
    return DailyBudget(team.warming_budget_usd, totals["usd"], totals["calls"], midnight + timedelta(days=1))


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
