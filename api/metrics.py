"""A team's usage for Prometheus. It is read from the database, so every web worker gives the same answer."""

from collections.abc import Iterator, Mapping

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from api.base import ApiView
from templates_app.alerts.alerts import list_alerts
from templates_app.teams.access import Actor
from templates_app.usage.reports.totals import lifetime_totals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COUNTERS = {
    "requests": "Reported calls.",
    "hit_requests": "Calls that read from the cache.",
    "unreported_requests": "Calls that came with no cache counts.",
    "unpriced_requests": "Calls with no known price.",
    "at_least_requests": "Calls that may have cost more than is counted, by a charge that cannot be known.",
    "lost_runs": "Runs that may have been billed, and gave no usage.",
    "input_tokens": "Input tokens, cached ones included.",
    "cache_read_tokens": "Input tokens read from the cache.",
    "cache_write_tokens": "Input tokens written to the cache.",
    "output_tokens": "Output tokens.",
    "cost_usd": "What the priced calls cost.",
    "uncached_cost_usd": "What the priced calls would have cost with no cache.",
    "warm_calls": "Calls made to warm the cache.",
    "warm_cost_usd": "What priced warm calls and storage cost.",
    "playground_calls": "Calls made in the playground.",
    "playground_cost_usd": "What priced calls in the playground cost.",
    "test_calls": "Calls made by test runs.",
    "test_cost_usd": "What priced calls of test runs cost.",
}


_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


# By hand: prometheus-client checks every label of every sample, which triples the time of a scrape.
def _lines(actor: Actor) -> Iterator[str]:
    usage, renders = lifetime_totals(actor)
    series = {_labels(*key): totals for key, totals in usage.items()}
    for name, meaning in COUNTERS.items():
        known = {labels: totals[name] for labels, totals in series.items() if name in totals}
        yield from _family(f"{name}_total", "counter", meaning, known)
    rendered = {_labels(*key): count for key, count in renders.items()}
    yield from _family("renders_total", "counter", "Renders by the server and by clients.", rendered)
    alerts = list_alerts(actor, "open").values_list("template", "number", "model", "kind", "cause")
    yield from _family(
        "alert_open", "gauge", "1 while an alert is open.", {_labels(*one): 1 for one in alerts}
    )


def _labels(*values: object) -> str:
    names = ("template", "version", "model", "kind", "cause")
    return ",".join(
        f'{name}="{str(value).translate(_ESCAPES)}"' for name, value in zip(names, values, strict=False)
    )


def _family(name: str, kind: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP ondol_{name} {meaning}\n# TYPE ondol_{name} {kind}\n"
    yield from (f"ondol_{name}{{{labels}}} {value}\n" for labels, value in samples.items())


class MetricsView(ApiView):
    @extend_schema(operation_id="get_metrics", tags=["Usage"], responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        """Counters for each template, version and model since its first call, in Prometheus's text format."""
        return HttpResponse("".join(_lines(self.actor)), content_type=CONTENT_TYPE)


urlpatterns = [path("metrics", MetricsView.as_view(), name="metrics")]
