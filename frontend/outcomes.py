"""Carries the outcome of a promotion or a warm across the redirect that follows it."""

from dataclasses import asdict

from django.http import HttpRequest

from ondol.jsontext import Json
from templates_app.library.models import Template
from templates_app.warming.results import WarmResult


def remember(request: HttpRequest, template: Template, heading: str, warm: WarmResult | None) -> None:
    outcome = {"heading": heading, "warm": asdict(warm) if warm else None}
    request.session[_key(template)] = outcome


def recall(request: HttpRequest, template: Template) -> Json | None:
    """Give it to warming/outcome.html as `outcome`."""
    outcome: Json | None = request.session.pop(_key(template), None)
    return outcome


def _key(template: Template) -> str:
    return f"outcome.{template.pk}"
