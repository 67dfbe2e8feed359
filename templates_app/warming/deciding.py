"""Runs the planner over one template's prefixes on one model."""

from dataclasses import replace
from functools import cached_property

from django.utils import timezone

from ondol.catalog import Rates
from ondol.catalog.model import ttl_seconds
from ondol.economics.planner import AS_LONG_AS_LATER, Choice, choose, choose_for_history
from ondol.economics.policy import AUTOMATIC, OFF, Policy, Tariff
from ondol.economics.replay import Traffic
from ondol.economics.tariff import tariff_for
from ondol.rendering.renderer import nearest_ttl
from ondol.tiers import Tier
from templates_app.library.models import Template
from templates_app.warming import caches, evidence
from templates_app.warming.history import History
from templates_app.warming.known import Known, Serving, known_prefixes
from templates_app.warming.models import Decision, Entry, TemplatePlan

# Without pings, the size of a prefix does not change which policy is cheapest.
ANY_SIZE = 1000


class Decider:
    def __init__(self, template: Template, model_name: str, plan: TemplatePlan, history: History) -> None:
        self.template, self.plan, self.history = template, plan, history
        self.model = template.team.catalog.model(model_name)
        self.misses_since = evidence.misses_count_since(plan.resumed_at)
        self.renewed, self.refuted = evidence.renewed_ttls(
            template.team_id, self.model, history.by_model.get(model_name, []), self.misses_since
        )
        before = Decision.objects.filter(template=template, model=model_name)
        self.before = {(each.tier, each.fingerprint): Policy(each.ttl, each.keep_alives) for each in before}
        self.missing: set[tuple[int, str]] = set()
        self.choices: dict[tuple[Tier, str], Choice] = {}

    @cached_property
    def is_priced(self) -> bool:
        return self._rates(0) is not None

    def _rates(self, tokens: int) -> Rates | None:
        """With no price for storage, an explicit cache's cost is unknown."""
        rates = self.template.team.catalog.rates(self.model.name, timezone.now(), tokens)
        return None if rates and self.model.explicit_cache and rates.storage_per_hour is None else rates

    @property
    def why_unplanned(self) -> str | None:
        if self.history.partly_reported:
            # A busy prefix would look idle, and lose its cache or get pings that it does not need.
            return "most renders have no usage report, so the gaps between calls are unknown"
        return None if self.is_priced else "there is no price to choose by"

    def decide(self, servings: list[Serving]) -> tuple[list[Decision], list[Entry]]:
        """`servings` has the labelled versions first."""
        known = [each for serving in servings for each in known_prefixes(serving, self.model)]
        self.missing = evidence.keep_missing([each.fingerprint for each in known], self.misses_since)
        if self.model.ttls and self.history.calls:
            self._decide_ttls([each for each in known if each.renderer.plan.spec.cache.ttl == "auto"])
        decisions = [
            Decision(
                template=self.template,
                model=self.model.name,
                tier=tier,
                fingerprint=fingerprint,
                ttl=policy.ttl,
                keep_alives=policy.keep_alives,
                reason=reason,
            )
            for (tier, fingerprint), (policy, reason) in self.choices.items()
        ]
        return decisions, [self._entry(each) for each in known if each.serving.labelled]

    def _decide_ttls(self, planned: list[Known]) -> None:
        """From the last breakpoint to the first, since a later one's TTL binds those before it."""
        history = self._for_history()
        if history and history.policy.ttl != self.model.ttls[0]:
            self.choices[Tier.HISTORY, ""] = history
        for tier in (Tier.SESSION, Tier.RARELY, Tier.FIXED):
            self._decide_tier(tier, [each for each in planned if each.tier == tier])
        all_off = {choice.policy.ttl for choice in self.choices.values()} == {OFF}
        if all_off and self.history.streams[Tier.HISTORY]:
            why = "calls are too far apart for a conversation's history to be read again"
            history = Choice.of(Policy(OFF), why)
        if history:
            self.choices[Tier.HISTORY, ""] = history

    def _for_history(self) -> Choice | None:
        if self.why_unplanned or not (self.model.markers and self.history.streams[Tier.HISTORY]):
            return None
        current = self.before.get((Tier.HISTORY, ""))
        return choose_for_history(self.history.of_conversations(), self._tariff(None), current)

    def _decide_tier(self, tier: Tier, known: list[Known]) -> None:
        # On Gemini only the prefixes that Ondol can render have a cache to decide about.
        if not known and not (self.model.markers and (tier == Tier.FIXED or self.history.streams[tier])):
            return
        later = [choice.policy.ttl for choice in self.choices.values() if choice.policy.ttl != OFF]
        shortest_s = max(map(ttl_seconds, later), default=0) if self.model.markers else 0
        # What a new version starts with: its fixed text will be pinged as today's is.
        heir = known[0] if known and tier == Tier.FIXED else None
        self._choose(tier, "", self.history.of_the_rest(tier), self._tariff(heir), shortest_s)
        own: dict[str, Known | None] = {}
        if self.model.markers and tier != Tier.SESSION:
            own |= dict.fromkeys(self.history.busy_on(self.model.name, tier))
        own |= {each.fingerprint: each for each in reversed(known) if each.serving.labelled}
        for fingerprint, prefix in own.items():
            traffic = self.history.of_prefix(tier, fingerprint)
            self._choose(tier, fingerprint, traffic, self._tariff(prefix), shortest_s)

    def _choose(
        self, tier: Tier, fingerprint: str, traffic: Traffic, tariff: Tariff, shortest_s: int
    ) -> None:
        if why := self.why_unplanned:
            choice = Choice.of(tariff.default, why)
        else:
            current = self.before.get((tier, fingerprint)) or self.before.get((tier, ""))
            choice = _choose_at_least(shortest_s, traffic, tariff, current)
        if self.model.markers or choice.policy.ttl != AUTOMATIC:
            self.choices[tier, fingerprint] = choice

    def _tariff(self, prefix: Known | None) -> Tariff:
        tokens, earlier = (prefix.tokens, prefix.earlier_tokens) if prefix else (ANY_SIZE, 0)
        rates = self._rates(earlier + tokens)
        if prefix is None or self.plan.keep_alives == 0 or self._why_no_pings(prefix):
            return tariff_for(self.model, rates, tokens, earlier_tokens=earlier)
        output = prefix.renderer.dialect.output_cap(prefix.rendered.request) or 0
        return tariff_for(
            self.model, rates, tokens, pinged=self.renewed, ping_output_tokens=output, earlier_tokens=earlier
        )

    def _why_no_pings(self, prefix: Known) -> str | None:
        connection, team = prefix.serving.connection, self.template.team
        if connection is None:
            return f"no {self.model.dialect} connection is there to send them"
        if connection.last_error:
            return f"the connection `{connection}` has an error"
        if self.model.hosted and not self.is_priced:
            return "the model has no price to budget them by"
        if team.warming_budget_usd <= 0:
            return "the warming budget is zero"
        if self.history.calls and not any(self.history.streams.values()):
            return "the calls are rendered elsewhere"
        if (connection.pk, prefix.fingerprint) in self.missing:
            return f"the last {evidence.IN_A_ROW} did not read the cache"
        if self.refuted:
            return (
                "live calls missed in spite of them, as when callers use another account than the connection"
            )
        return None

    def _entry(self, prefix: Known) -> Entry:
        connection = prefix.serving.connection
        policy, reason = self._with_pings(prefix) if self.model.markers else self._without_markers(prefix)
        held = policy.ttl not in (OFF, AUTOMATIC) and connection is not None and connection.shares_project
        return Entry(
            version=prefix.serving.version,
            connection=connection,
            model=self.model.name,
            tier=prefix.tier,
            fingerprint=prefix.fingerprint,
            values_index=prefix.values_index,
            ttl=policy.ttl,
            keep_alives=policy.keep_alives,
            reason=reason,
            tended=policy.keep_alives > 0 if self.model.markers else held,
        )

    def _chosen(self, prefix: Known) -> Choice:
        ttl = prefix.renderer.plan.spec.cache.ttl
        if ttl == "auto":
            planned = self.choices.get((prefix.tier, prefix.fingerprint))
            return planned or choose(Traffic(), self._tariff(prefix))
        policy = Policy(ttl if self.model.offers(ttl) else nearest_ttl(ttl, self.model.ttls))
        return Choice.of(policy, f"the spec sets `cache.ttl` to `{ttl}`")

    def _with_pings(self, prefix: Known) -> Choice:
        policy, reason = self._chosen(prefix)
        cap, obstacle = self.plan.keep_alives, self._why_no_pings(prefix)
        if cap is not None and policy.ttl != OFF and not obstacle:
            return Choice.of(Policy(policy.ttl, cap), "an admin set the cap on keep-alives")
        if cap is None and prefix.renderer.plan.spec.cache.ttl != "auto":
            return Choice(policy, reason)
        if not (obstacle or self.renewed):
            obstacle = "usage has not yet shown that a warm call renews this model's cache"
        return Choice(
            policy, f"{reason} No keep-alives are planned, since {obstacle}." if obstacle else reason
        )

    def _without_markers(self, prefix: Known) -> Choice:
        obstacle: str | None = "this model takes no breakpoints"
        if self.model.explicit_cache:
            obstacle = caches.why_not(prefix.renderer, prefix.rendered, prefix.serving.connection)
        if obstacle:
            return Choice.of(Policy(AUTOMATIC), obstacle)
        return self._chosen(prefix)


def _choose_at_least(shortest_s: int, traffic: Traffic, tariff: Tariff, current: Policy | None) -> Choice:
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
