"""Forecasts from given arrival times, or from a template's own traffic."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from django.utils import timezone

from ondol.catalog import Model, Rates
from ondol.economics.forecast import Forecast, Workload, forecast
from ondol.economics.replay import Traffic
from ondol.tiers import Tier
from templates_app.errors import Conflict
from templates_app.library.models import Label, Template, Version
from templates_app.library.plans import renderer_for
from templates_app.library.templates import get_template
from templates_app.library.verdicts import retargeted
from templates_app.library.versions import version_of
from templates_app.teams.access import Actor, Permission
from templates_app.usage.models import Series
from templates_app.warming import evidence
from templates_app.warming.history import WINDOW, History
from templates_app.warming.prefixes import light_versions

MOST_ARRIVALS = 1_000_000


def forecast_arrivals(
    actor: Actor,
    model_name: str,
    prefix_tokens: int,
    arrivals: Sequence[float],
    tail_tokens: int = 0,
    output_tokens: int = 0,
) -> Forecast:
    """`arrivals` are seconds from any origin, in any order, and not empty."""
    actor.require(Permission.FETCH)
    model = actor.team.catalog.model(model_name)
    workload = Workload(Traffic(arrivals), prefix_tokens, tail_tokens, output_tokens)
    return forecast(model, _rates(actor, model, workload), workload, model.renewed_by_warm)


def forecast_template(
    actor: Actor,
    name: str,
    number: int | None = None,
    model_name: str | None = None,
    prefix_tokens: int | None = None,
    tail_tokens: int | None = None,
    output_tokens: int = 0,
) -> Forecast:
    """One version, on its own model or another, under the recent traffic of all the template's versions.

    Without `number` it is the version in production, or else the newest.
    """
    template = get_template(actor, name)
    history = History(template.pk)
    if not history.calls:
        raise Conflict("no_traffic", f"No usage was reported for `{name}` in the last {WINDOW.days} days.")
    in_production = Label.objects.filter(template=template, name="production").values_list("version__number")
    version = version_of(template, number or (in_production.first() or [template.latest_number])[0])
    model = actor.team.catalog.model(model_name or version.model)
    workload = Workload(
        history.of_tier(Tier.FIXED),
        _prefix_tokens(version, model) if prefix_tokens is None else prefix_tokens,
        _tail_tokens(template, history) if tail_tokens is None else tail_tokens,
        output_tokens,
    )
    calls = history.by_model.get(model.name, [])
    renewed, _ = evidence.renewed_ttls(actor.team.pk, model, calls, evidence.misses_count_since(None))
    renderer = renderer_for(version, model)
    ping = renderer.warm()
    ping_output = (renderer.dialect.output_cap(ping.request) or 0) if ping else 0
    made = forecast(model, _rates(actor, model, workload), workload, renewed, ping_output)
    if any(Tier.FIXED < stretch.tier < Tier.REQUEST for stretch in renderer.outline):
        message = (
            "Only the fixed text is counted as cached. Slow variables and history can add to the hit rate."
        )
        made = replace(made, warnings=[*made.warnings, {"code": "first_breakpoint_only", "message": message}])
    return made


def _rates(actor: Actor, model: Model, workload: Workload) -> Rates | None:
    return actor.team.catalog.rates(model.name, timezone.now(), workload.prefix_tokens + workload.tail_tokens)


def _prefix_tokens(version: Version, model: Model) -> int:
    """The provider's own count where usage has shown it, and else the estimate."""
    if version.prefix_tokens == version.cacheable_tokens:
        shown = Series.objects.filter(version=version, model=model.name, shown_tokens__gt=0)
        if tokens := shown.values_list("shown_tokens", flat=True).first():
            return tokens
    estimate = version.prefix_tokens if model.name == version.model else retargeted(version, model)[1]
    return round(estimate * (model.token_factor or 1))


def _tail_tokens(template: Template, history: History) -> int:
    """What followed the fixed text in an average call."""
    tails = []
    for model_name, calls in history.by_model.items():
        model = template.team.catalog.model(model_name)
        versions = light_versions().filter(pk__in={call.version_id for call in calls})
        prefixes = {version.pk: _prefix_tokens(version, model) for version in versions}
        tails += [max(0, call.input_tokens - prefixes[call.version_id]) for call in calls]
    return round(fmean(tails))
