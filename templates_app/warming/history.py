"""A template's recent live calls, sorted into the traffic of each prefix."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Sum
from django.utils import timezone

from ondol.economics.planner import ENOUGH_REQUESTS
from ondol.economics.replay import Traffic
from ondol.tiers import Tier
from templates_app.usage import renders, traffic
from templates_app.usage.models import Series
from templates_app.usage.times import to_ms

WINDOW = timedelta(days=30)
MOST_ARRIVALS = 5000


class History:
    def __init__(self, template_id: int) -> None:
        since = timezone.now() - WINDOW
        recent = Series.objects.filter(template=template_id, last_ms__gte=to_ms(since))
        self.served = set(recent.values_list("version_id", "model"))
        rendered = renders.while_reported({version_id for version_id, _ in self.served})
        reported = recent.aggregate(calls=Sum("requests", default=0))["calls"]
        self.partly_reported = renders.mostly_unreported(sum(rendered.values()), reported)
        self.by_model = {
            model: traffic.arrivals(template_id, model=model, since=since, limit=MOST_ARRIVALS)
            for model in sorted({model for _, model in self.served})
        }
        calls = sorted((call for calls in self.by_model.values() for call in calls), key=lambda call: call.at)
        self.calls = calls[-MOST_ARRIVALS:]
        self.times = [call.at for call in self.calls]
        self.last_at = self.times[-1] if self.times else None
        self.streams: dict[Tier, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for call in self.calls:
            for tier, fingerprint, _ in call.breakpoints:
                self.streams[tier][fingerprint].append(call.at)

    def of_tier(self, tier: Tier) -> Traffic:
        """The fixed text counts as one prefix through all versions. Elsewhere each value has its own."""
        streams = [self.times] if tier == Tier.FIXED else self.streams[tier].values()
        return Traffic(*streams, until=self.last_at)

    def of_prefix(self, tier: Tier, fingerprint: str) -> Traffic:
        """Its own calls, and what it inherits where those say too little."""
        own = self.streams[tier].get(fingerprint, [])
        if tier != Tier.FIXED or not own:
            return Traffic(own, until=self.last_at) if len(own) >= ENOUGH_REQUESTS else self.of_tier(tier)
        earlier = [at for at in self.times if at < own[0]]
        # A version on the side, such as one in staging, does not take over the template's traffic.
        on_the_side = ENOUGH_REQUESTS <= len(own) < (len(self.times) - len(earlier)) / 2
        return Traffic(own if on_the_side else earlier + own, until=self.last_at)

    def busiest(self, tier: Tier, model: str, most: int) -> list[str]:
        """The fingerprints on this model that have enough calls for a policy of their own."""
        seen = {point.fingerprint for call in self.by_model.get(model, ()) for point in call.breakpoints}
        counts = {name: len(times) for name, times in self.streams[tier].items() if name in seen}
        enough = [name for name, count in counts.items() if count >= ENOUGH_REQUESTS]
        return sorted(enough, key=lambda name: (-counts[name], name))[:most]
