"""Forecasts from given arrival times, or from a template's own traffic."""

from collections.abc import Sequence
from statistics import fmean

from django.utils import timezone

from ondol.catalog import Model, Rates
from ondol.economics.forecast import Forecast, Workload, forecast
from ondol.economics.replay import Traffic
from ondol.economics.reuse import Reuse
from ondol.tiers import Tier
from templates_app.errors import Conflict
from templates_app.library.models import Label, Template, Version
from templates_app.library.plans import renderer_for
from templates_app.library.templates import get_template
from templates_app.library.verdicts import retargeted
from templates_app.library.versions import version_of
from templates_app.teams.access import Actor, Permission
from templates_app.usage.models import Series
from templates_app.usage.outcomes import ESTIMATE_ERROR
from templates_app.usage.traffic import Arrival
from templates_app.warming import evidence
from templates_app.warming.history import WINDOW, History, alike, uses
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
    renderer, (usual_tail, later) = renderer_for(version, model), _past_the_fixed_text(template, history)
    has_later = any(Tier.FIXED < stretch.tier < Tier.REQUEST for stretch in renderer.outline)
    workload = Workload(
        history.of_tier(Tier.FIXED),
        _fixed_tokens(version, model, history) if prefix_tokens is None else prefix_tokens,
        usual_tail if tail_tokens is None else tail_tokens,
        output_tokens,
        later=later if has_later else None,
        one_ttl=renderer.plan.spec.cache.ttl != "auto",
    )
    calls = history.by_model.get(model.name, [])
    renewed, _ = evidence.renewed_ttls(actor.team.pk, model, calls, evidence.misses_count_since(None))
    ping = renderer.warm()
    ping_output = (renderer.dialect.output_cap(ping.request) or 0) if ping else 0
    return forecast(model, _rates(actor, model, workload), workload, renewed, ping_output)


def _marks_later(call: Arrival) -> bool:
    return any(point.ttl for point in call.breakpoints if point.tier > Tier.FIXED)


def _rates(actor: Actor, model: Model, workload: Workload) -> Rates | None:
    return actor.team.catalog.rates(model.name, timezone.now(), workload.prefix_tokens + workload.tail_tokens)


def _fixed_tokens(version: Version, model: Model, history: History) -> int:
    """The shortest prefix that the provider has counted, unless that may hold more. Else the estimate."""
    own = version.prefix_tokens if model.name == version.model else retargeted(version, model)[1]
    estimate = round(own * (model.token_factor or 1))
    calls = [call for call in history.by_model.get(model.name, ()) if call.version_id == version.pk]
    shown = Series.objects.filter(version=version, model=model.name).values_list("shown_tokens", flat=True)
    reads = [call.read_tokens for call in calls if model.markers]
    shortest = min(filter(None, [*shown, *reads]), default=estimate)
    only_fixed = calls and not any(map(_marks_later, calls))
    return shortest if only_fixed or shortest <= estimate * ESTIMATE_ERROR else estimate


def _past_the_fixed_text(template: Template, history: History) -> tuple[int, Reuse]:
    """Its tokens in an average call, and what later breakpoints cached of them."""
    tails, streams = [], []
    for model_name, on_model in history.by_model.items():
        model = template.team.catalog.model(model_name)
        calls = [call for call in on_model if call.at >= history.times[0]]
        versions = light_versions().filter(pk__in={call.version_id for call in calls})
        fixed = {version.pk: _fixed_tokens(version, model, history) for version in versions}
        tails += [max(0, call.input_tokens - fixed[call.version_id]) for call in calls]
        groups = [group for group in alike(calls) if any(map(_marks_later, group))]
        streams += [uses(group, fixed[group[0].version_id]) for group in groups]
    return round(fmean(tails)), Reuse(streams)
