"""Tags that show test cases and test runs wherever they appear."""

from typing import Any

from django import template

from frontend.evaluation.results import values_of
from frontend.evaluation.run_form import Drafts
from ondol.evaluation.conclusion import VerdictCode, as_title
from ondol.evaluation.outputs import as_text
from ondol.jsontext import Json
from ondol.rules import Fix
from templates_app.evaluation.reports import summary_of
from templates_app.evaluation.runs import latest_run_of
from templates_app.library.models import Version

register = template.Library()

_TONES = {VerdictCode.AS_GOOD: "success", VerdictCode.BETTER: "success", VerdictCode.WORSE: "danger"}

register.filter(as_text)
register.filter(as_title)
register.filter(summary_of)
register.filter(values_of)


@register.filter
def verdict_tone(code: VerdictCode) -> str:
    return _TONES.get(code, "warning")


@register.simple_tag
def drafts_of_fix(spec: Json, fix: Fix) -> str:
    return Drafts(unfixed=spec, fixed=fix.spec, partials=fix.partials).model_dump_json()


@register.inclusion_tag("tests/latest.html", takes_context=True)
def latest_test_run(context: template.Context, version: Version, old: Version | None) -> dict[str, Any]:
    """`old` is the version that it would replace."""
    run = None if version.erased_at else latest_run_of(context["actor"], version)
    shared = {name: context[name] for name in ("team", "can")}
    return shared | {"version": version, "old": None if old == version else old, "run": run}
