"""Tags that show templates, labels and versions wherever they appear."""

from collections.abc import Iterable
from typing import Any

from django import template

from ondol.release import Ruling
from templates_app.library.models import Label, LabelRequest, Template, Version
from templates_app.library.verdicts import errors_of
from templates_app.serving.approvals import list_requests
from templates_app.usage.figures import Figures

PRODUCTION = "production"
REQUESTS_SHOWN = 3

register = template.Library()


@register.filter
def production_first(labels: Iterable[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (label.name != PRODUCTION, label.name))


@register.filter
def blocking_errors(version: Version) -> list[Ruling]:
    return errors_of(version)


@register.inclusion_tag("library/label.html")
def label_badge(name: str, protected: bool = False, number: int | None = None) -> dict[str, Any]:
    return {"name": name, "protected": protected, "number": number}


@register.inclusion_tag("library/hit_rate.html")
def hit_rate(figures: Figures | None) -> dict[str, Any]:
    return {"figures": figures}


@register.inclusion_tag("versions/waiting.html", takes_context=True)
def waiting_requests(context: template.Context, of: Template | None = None) -> dict[str, Any]:
    """The label moves that wait for an admin, in the team or in one template."""
    waiting = list_requests(context["actor"], of.name if of else "", LabelRequest.State.PENDING)
    shown = list(waiting[:REQUESTS_SHOWN])
    more = waiting.count() - len(shown)
    return {"team": context["team"], "can": context["can"], "waiting": shown, "more": more}
