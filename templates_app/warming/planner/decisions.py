"""Chooses the TTL and the pings for each of one template's prefixes on one model.

`ondol.economics.planner` finds the cheapest policy for one prefix's traffic. `Decider` gives it that traffic
and the prices, and rules out pings where an obstacle stands in their way.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from ondol.catalog import Model, Rates
from ondol.catalog.model import nearest_ttl, ttl_seconds
from ondol.economics.planner import (
    ANY_SIZE,
    Choice,
    cheapest,
    choose,
    choose_at_least,
    choose_for_history,
    choose_implicit_caching,
)
from ondol.economics.policy import AUTOMATIC, OFF, Policy, Tariff, tariff_for
from ondol.economics.replay import Traffic, replay
from ondol.errors import RenderError
from ondol.rendering import Rendered, Renderer
from ondol.tiers import Tier
from templates_app.connections.models import Connection
from templates_app.library.compiled_versions import renderer_for
from templates_app.library.models import Template, Version
from templates_app.usage.differences import why_unread
from templates_app.usage.models import ESTIMATE_ERROR
from templates_app.warming.explicit_caches import holding
from templates_app.warming.models import Decision, KeepAlive, Obstacle, TemplatePlan
from templates_app.warming.obstacles import in_words, why_no_connection
from templates_app.warming.planner import evidence
from templates_app.warming.planner.history import CallHistory
from templates_app.warming.sending.prefixes import kept_values
from templates_app.warming.sending.sizes import estimated_tokens

# So many of the last calls show how well Gemini's implicit caching serves a conversation.
IMPLICIT_CALLS = 200


class Serving(NamedTuple):
    version: Version
    connection: Connection | None
    labelled: bool


@dataclass(frozen=True)
class PlannedPrefix:
    """A prefix that Ondol can render without a caller: the fixed text, or one of the `warm_values`."""

    serving: Serving
    renderer: Renderer
    rendered: Rendered
    values_index: int | None
    tokens: int
    earlier_tokens: int

    @property
    def tier(self) -> Tier:
        return self.rendered.breakpoints[-1].tier

    @property
    def fingerprint(self) -> str:
        return self.rendered.breakpoints[-1].fingerprint


def _planned_prefixes(serving: Serving, model: Model) -> list[PlannedPrefix]:
    renderer, found = renderer_for(serving.version, model), {}
    fixed_tokens = 0
    for index, values in kept_values(renderer).items():
        with suppress(RenderError):  # A warm-up reports it.
            if (rendered := renderer.warm(values)) and (end := rendered.breakpoints[-1]) not in found:
                tokens = estimated_tokens(rendered.request, model) - fixed_tokens
                found[end] = PlannedPrefix(serving, renderer, rendered, index, tokens, fixed_tokens)
                fixed_tokens = tokens if index is None else fixed_tokens
    return list(found.values())


class Decider:
    def __init__(self, template: Template, model_name: str, plan: TemplatePlan, history: CallHistory) -> None:
        self.template, self.plan, self.history = template, plan, history
        self.model = template.team.catalog.model(model_name)
        self.misses_since = evidence.misses_count_since(plan.resumed_at)
        self.renewed, self.refuted = evidence.renewed_ttls(
            template.team_id, self.model, history.by_model.get(model_name, []), self.misses_since
        )
        before = Decision.objects.filter(template=template, model=model_name)
        self.before = {(each.tier, each.fingerprint): Policy(each.ttl, each.keep_alives) for each in before}
        served = KeepAlive.objects.filter(version__template=template, model=model_name)
        self.was_enabled = served.filter(Q(enabled=True) | Q(interrupted=True)).exists()
        self._why_unread = cache(why_unread)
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

    def decide(self, servings: list[Serving]) -> tuple[list[Decision], list[KeepAlive]]:
        """Returns unsaved rows. `servings` has the labelled versions first."""
        known = [each for serving in servings for each in _planned_prefixes(serving, self.model)]
        self.missing = evidence.keep_missing([each.fingerprint for each in known], self.misses_since)
        if self.model.ttls and self.history.calls:
            self._decide_ttls([each for each in known if each.renderer.compiled.spec.cache.ttl == "auto"])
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
        return decisions, [self._keep_alive(each) for each in known if each.serving.labelled]

    def _decide_ttls(self, planned: list[PlannedPrefix]) -> None:
        """From the last breakpoint to the first, since a later one's TTL binds those before it."""
        history = self._for_history() if self.model.markers else self._for_implicit_caching(planned)
        if not (self.model.markers or history):  # Then a conversation names no explicit cache.
            planned = [each for each in planned if not each.renderer.has_history]
        if history and self.model.markers and history.policy.ttl != self.model.ttls[0]:
            self.choices[Tier.HISTORY, ""] = history
        for tier in (Tier.SESSION, Tier.RARELY, Tier.FIXED):
            self._decide_tier(tier, [each for each in planned if each.tier == tier])
        all_off = {choice.policy.ttl for choice in self.choices.values()} == {OFF}
        if all_off and self.model.markers and self.history.streams[Tier.HISTORY]:
            why = "calls are too far apart for a conversation's history to be read again"
            history = Choice.of(Policy(OFF), why)
        if history:
            self.choices[Tier.HISTORY, ""] = history

    def _for_history(self) -> Choice | None:
        if self.why_unplanned or not self.history.streams[Tier.HISTORY]:
            return None
        current = self.before.get((Tier.HISTORY, ""))
        return choose_for_history(self.history.of_conversations(), self._tariff(None), current)

    def _for_implicit_caching(self, planned: list[PlannedPrefix]) -> Choice | None:
        calls = self.history.by_model.get(self.model.name, [])[-IMPLICIT_CALLS:]
        reads = [call.read_tokens for call in calls if call.read_tokens is not None]
        tokens = [each.tokens for each in planned if each.tier == Tier.FIXED and each.renderer.has_history]
        return choose_implicit_caching(reads, max(tokens, default=0), self.before.get((Tier.HISTORY, "")))

    def _decide_tier(self, tier: Tier, known: list[PlannedPrefix]) -> None:
        # On Gemini only the prefixes that Ondol can render have a cache to decide about.
        if not known and not (self.model.markers and (tier == Tier.FIXED or self.history.streams[tier])):
            return
        later = [choice.policy.ttl for choice in self.choices.values() if choice.policy.ttl != OFF]
        shortest_s = max(map(ttl_seconds, later), default=0) if self.model.markers else 0
        # What a new version starts with: its fixed text will be pinged as today's is.
        current_fixed = known[0] if known and tier == Tier.FIXED else None
        self._choose(tier, "", self.history.of_the_rest(tier), self._tariff(current_fixed), shortest_s)
        own: dict[str, PlannedPrefix | None] = {}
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
            choice = choose_at_least(shortest_s, traffic, tariff, current)
        if self.model.markers or choice.policy.ttl != AUTOMATIC:
            self.choices[tier, fingerprint] = choice

    def _tariff(self, prefix: PlannedPrefix | None, *, ignore_obstacle: bool = False) -> Tariff:
        tokens, earlier = (prefix.tokens, prefix.earlier_tokens) if prefix else (ANY_SIZE, 0)
        rates = self._rates(earlier + tokens)
        if prefix is None or self.plan.keep_alives == 0 or (self._obstacle(prefix) and not ignore_obstacle):
            return tariff_for(self.model, rates, tokens, earlier_tokens=earlier)
        output = prefix.renderer.dialect.output_cap(prefix.rendered.request) or 0
        return tariff_for(
            self.model, rates, tokens, pinged=self.renewed, ping_output_tokens=output, earlier_tokens=earlier
        )

    def _obstacle(self, prefix: PlannedPrefix) -> Obstacle | None:
        connection = prefix.serving.connection
        if self._is_too_short(prefix):
            return Obstacle.TOO_SHORT
        if self._why_unread(prefix.serving.version):
            return Obstacle.OTHER_PREFIX
        if connection is None:
            return self._why_no_connection
        if connection.last_error:
            return Obstacle.CONNECTION_ERROR
        if self.model.hosted and not self.is_priced:
            return Obstacle.UNPRICED
        if self.template.team.warming_budget_usd <= 0:
            return Obstacle.OVER_BUDGET
        if self.history.calls and not any(self.history.streams.values()):
            return Obstacle.RENDERED_ELSEWHERE
        if (connection.pk, prefix.fingerprint) in self.missing:
            return Obstacle.KEEPS_MISSING
        return Obstacle.OTHER_ACCOUNT if self.refuted else None

    @cached_property
    def _why_no_connection(self) -> Obstacle:
        return why_no_connection(self.template.team, self.model.name)

    def _is_too_short(self, prefix: PlannedPrefix) -> bool:
        """Its length is only an estimate. So near the minimum, a call that cached it counts for more."""
        tokens, minimum = prefix.earlier_tokens + prefix.tokens, self.model.min_tokens or 0
        if prefix.values_index is None:
            tokens = round(prefix.serving.version.prefix_tokens * (self.model.token_factor or 1))
        if tokens >= minimum:
            return False
        cached = (call for call in self.history.calls if call.read_tokens or call.write_tokens)
        ends = (point.fingerprint for call in cached for point in call.breakpoints)
        return tokens * ESTIMATE_ERROR < minimum or prefix.fingerprint not in ends

    def _blocking_obstacle(self, prefix: PlannedPrefix) -> Obstacle | None:
        """The obstacle, if the prefix would be kept alive but for it."""
        obstacle, cap = self._obstacle(prefix), self.plan.keep_alives
        if obstacle == Obstacle.TOO_SHORT:
            return obstacle
        if not self.model.markers:
            if self.model.explicit_cache and self.was_enabled and prefix.serving.connection is None:
                return obstacle
            return Obstacle.UNSUPPORTED if cap and not self.model.explicit_cache else None
        if obstacle is None or cap is not None:
            return obstacle if cap else None
        if prefix.renderer.compiled.spec.cache.ttl != "auto" or self.history.partly_reported:
            return None
        traffic = self.history.of_prefix(prefix.tier, prefix.fingerprint)
        tariff = self._tariff(prefix, ignore_obstacle=True)
        # Pings that were under way are kept while they are cheapest; new ones must be worth a change.
        if self.was_enabled:
            best = cheapest(replay(traffic, tariff, each) for each in tariff.policies()).policy
        else:
            best = choose(traffic, tariff).policy
        return obstacle if best.keep_alives else None

    def _keep_alive(self, prefix: PlannedPrefix) -> KeepAlive:
        connection = prefix.serving.connection
        policy, reason = self._with_pings(prefix) if self.model.markers else self._without_markers(prefix)
        held = policy.ttl not in (OFF, AUTOMATIC) and connection is not None and connection.shares_project
        obstacle = self._blocking_obstacle(prefix)
        return KeepAlive(
            version=prefix.serving.version,
            connection=connection,
            model=self.model.name,
            tier=prefix.tier,
            fingerprint=prefix.fingerprint,
            values_index=prefix.values_index,
            ttl=policy.ttl,
            keep_alives=policy.keep_alives,
            reason=reason,
            enabled=policy.keep_alives > 0 if self.model.markers else held,
            obstacle=obstacle or "",
            interrupted=self.was_enabled and obstacle not in (None, Obstacle.TOO_SHORT),
        )

    def _chosen(self, prefix: PlannedPrefix) -> Choice:
        ttl = prefix.renderer.compiled.spec.cache.ttl
        if ttl == "auto":
            planned = self.choices.get((prefix.tier, prefix.fingerprint))
            return planned or choose(Traffic(), self._tariff(prefix))
        policy = Policy(ttl if self.model.offers(ttl) else nearest_ttl(ttl, self.model.ttls))
        return Choice.of(policy, f"the spec sets `cache.ttl` to `{ttl}`")

    def _with_pings(self, prefix: PlannedPrefix) -> Choice:
        policy, reason = self._chosen(prefix)
        cap, found = self.plan.keep_alives, self._obstacle(prefix)
        obstacle = in_words(found, self.model.name, prefix.serving.connection) if found else None
        if cap is not None and policy.ttl != OFF and not obstacle:
            return Choice.of(Policy(policy.ttl, cap), "an admin set the cap on keep-alives")
        if cap is None and prefix.renderer.compiled.spec.cache.ttl != "auto":
            return Choice(policy, reason)
        if not (obstacle or self.renewed):
            obstacle = "usage has not yet shown that a warm call renews this model's cache"
        return Choice(
            policy, f"{reason} No keep-alives are planned, since {obstacle}." if obstacle else reason
        )

    def _without_markers(self, prefix: PlannedPrefix) -> Choice:
        obstacle: str | None = "this model takes no breakpoints"
        if self._why_unread(prefix.serving.version):
            obstacle = in_words(Obstacle.OTHER_PREFIX, self.model.name, None)
        elif self.model.explicit_cache:
            ttls = {str(tier): choice.policy.ttl for (tier, own), choice in self.choices.items() if not own}
            obstacle = holding.why_not(prefix.renderer, prefix.rendered, prefix.serving.connection, ttls)
        if obstacle:
            return Choice.of(Policy(AUTOMATIC), obstacle)
        return self._chosen(prefix)
