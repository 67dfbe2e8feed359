"""A team's usage for Prometheus. It is read from the database, so every web worker gives the same answer."""

from collections.abc import Iterator

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request

from api.base import ApiView
from templates_app.alerts.alerts import list_alerts
from templates_app.teams.access import Actor
from templates_app.usage.lifetime import lifetime_totals

COUNTERS = {
    "requests": "Reported calls.",
    "hit_requests": "Calls that read from the cache.",
    "unreported_requests": "Calls that came with no cache counts.",
    "unpriced_requests": "Calls with no known price.",
    "input_tokens": "Input tokens, cached ones included.",
    "cache_read_tokens": "Input tokens read from the cache.",
    "cache_write_tokens": "Input tokens written to the cache.",
    "output_tokens": "Output tokens.",
    "cost_usd": "What the priced calls cost.",
    "uncached_cost_usd": "What the priced calls would have cost with no cache.",
    "warm_calls": "Calls made to warm the cache.",
    "warm_cost_usd": "What priced warm calls and storage cost.",
}


class TeamCollector(Collector):
    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    def collect(self) -> Iterator[Metric]:
        usage, renders = lifetime_totals(self.actor)
        for name, meaning in COUNTERS.items():
            counter = CounterMetricFamily(f"ondol_{name}", meaning, labels=["template", "version", "model"])
            for (template, version, model), totals in usage.items():
                if name in totals:
                    counter.add_metric([template, str(version), model], totals[name])
            yield counter

        counter = CounterMetricFamily(
            "ondol_renders", "Renders by the server and by clients.", labels=["template", "version"]
        )
        for (template, version), count in renders.items():
            counter.add_metric([template, str(version)], count)
        yield counter

        labels = ["template", "version", "model", "kind", "cause"]
        gauge = GaugeMetricFamily("ondol_alert_open", "1 while an alert is open.", labels=labels)
        for alert in list_alerts(self.actor, "open"):
            gauge.add_metric([alert.template, str(alert.number), alert.model, alert.kind, alert.cause], 1)
        yield gauge


class MetricsView(ApiView):
    @extend_schema(operation_id="get_metrics", tags=["Usage"], responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        """Counters for each template, version and model since its first call, in Prometheus's text format."""
        return HttpResponse(generate_latest(TeamCollector(self.actor)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


urlpatterns = [path("metrics", MetricsView.as_view(), name="metrics")]
