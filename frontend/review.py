"""What a reader weighs before going from one version to another."""

from dataclasses import dataclass
from typing import NamedTuple

from frontend.diffs import Section, spec_diff
from ondol.economics.forecast import Forecast, Projection
from ondol.release import Ruling
from ondol.rules import Comparison
from templates_app.errors import Conflict
from templates_app.library.models import Version
from templates_app.library.plans import plan_for
from templates_app.library.verdicts import errors_of, verdict_of
from templates_app.library.versions import comparison
from templates_app.teams.access import Actor
from templates_app.warming.forecasts import forecast_template


@dataclass(frozen=True, slots=True)
class Review:
    old: Version | None
    new: Version
    sections: list[Section]
    comparison: Comparison | None
    errors: list[Ruling]
    """What keeps `new` from labels."""
    notes: list[Ruling]
    """Its warnings, and the errors that are waived."""

    @property
    def newly_required(self) -> list[str]:
        return self.comparison.newly_required if self.comparison else []


class Outlook(NamedTuple):
    """What a version would have made of the template's recent calls."""

    forecast: Forecast
    expected: Projection
    reason: str


def review_of(old: Version | None, new: Version) -> Review:
    old_spec, old_partials = (old.spec, plan_for(old).partials) if old else (None, None)
    errors = errors_of(new)
    return Review(
        old,
        new,
        sections=spec_diff(old_spec, new.spec, old_partials, plan_for(new).partials),
        comparison=comparison(old, new) if old else None,
        errors=errors,
        notes=[finding for finding in verdict_of(new).findings if finding not in errors],
    )


def forecast_of(actor: Actor, version: Version, model_name: str | None = None) -> Forecast | None:
    """None until the template has traffic."""
    try:
        return forecast_template(actor, version.template.name, version.number, model_name)
    except Conflict as error:
        if error.code != "no_traffic":
            raise
        return None


def outlook_of(actor: Actor, version: Version) -> Outlook | None:
    """Under the TTL that the spec sets, or else the best policy."""
    forecast = forecast_of(actor, version)
    if forecast is None:
        return None
    ttl = plan_for(version).spec.cache.ttl
    if ttl == "auto":
        return Outlook(forecast, forecast.recommended, forecast.reason)
    for policy in forecast.policies:
        if (policy.ttl, policy.keep_alives) == (ttl, 0):
            return Outlook(forecast, policy, f"The spec sets `cache.ttl` to `{ttl}`.")
    reason = f"The spec's `cache.ttl` of `{ttl}` cannot be replayed, so this is the model's default."
    return Outlook(forecast, forecast.policies[0], reason)
