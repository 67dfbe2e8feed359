"""The verdict that a version got at save, and what today's catalog would add.

The verdict stands, so that a new setting never stops a live version. New findings are only shown beside it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import BaseModel

from ondol.catalog import Model
from ondol.release import StoredFinding, blocking
from ondol.rules import Finding, Report, RuleSettings, lint
from ondol.rules.settings import refusals_found, retirement_notice
from ondol.spec import Spec
from templates_app.concurrency.caches import memoize
from templates_app.library.compiled_versions import compiled_for, identity
from templates_app.library.models import Label, Version
from templates_app.library.targets import serving
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import Team


class Verdict(BaseModel):
    findings: list[StoredFinding] = []
    rule: dict[str, int] = {}
    """The team's settings at the time."""


def stored_form(report: Report, team: Team) -> str:
    rule = {"stranded_tokens": team.stranded_tokens, "cacheable_tokens": team.cacheable_tokens}
    return Verdict(findings=stored_findings(report.findings), rule=rule).model_dump_json()


def verdict_of(version: Version) -> Verdict:
    return Verdict.model_validate_json(version.verdict_text)


def errors_of(version: Version) -> list[StoredFinding]:
    """What keeps the version from labels and renders."""
    return blocking(verdict_of(version).findings, waived=version.waived_at is not None)


@memoize(4096, key=lambda version, model: (identity(version), model))
def retargeted(version: Version, model: Model) -> tuple[list[StoredFinding], int]:
    """The findings and the prefix's tokens on another model, under the settings that held at save."""
    compiled, verdict = compiled_for(version), verdict_of(version)
    report = lint(compiled, model, RuleSettings(**verdict.rule), fixes=False)
    if not errors_of(version):
        # A fault that does not stop it on its own model, such as a loose schema, must not stop a fallback.
        passed = list(refusals_found(compiled.spec, version.template.team.catalog.model(version.model)))
        for finding in report.findings:
            if finding in passed:
                finding.severity = "warning"
    return stored_findings(report.findings), report.layout.prefix_tokens


def stored_findings(findings: Iterable[Finding]) -> list[StoredFinding]:
    return [StoredFinding.model_validate(finding, from_attributes=True) for finding in findings]


class Retirement(NamedTuple):
    notice: str
    templates: list[str]
    """Those with a label on the model."""


def new_findings(version: Version) -> list[StoredFinding]:
    """The refusals and the retirement that were not known when it was saved."""
    model = version.template.team.catalog.model(version.model)
    found = stored_findings(refusals_found(Spec.parse(version.spec), model))
    if notice := retirement_notice(model):
        found.append(StoredFinding(code="retiring_model", severity="warning", message=notice, attr="model"))
    stored = {(each.code, each.attr, each.severity) for each in verdict_of(version).findings}
    return [each for each in found if (each.code, each.attr, each.severity) not in stored]


def standing_findings(version: Version) -> list[StoredFinding]:
    """The stored ones, without the word that its model is unknown once it is known."""
    is_known = version.template.team.catalog.model(version.model).known
    return [each for each in verdict_of(version).findings if not (is_known and each.code == "unknown_model")]


def retirements(actor: Actor) -> list[Retirement]:
    """The models that the team's labels serve and that retire soon or have retired, the earliest first."""
    actor.require(Permission.READ)
    labels = Label.objects.filter(template__team=actor.team)
    of_both_sides = labels.values_list("version__model", "canary__version__model").distinct()
    served = map(actor.team.catalog.model, {model for pair in of_both_sides for model in pair if model})
    ending = sorted(
        (model.retires, model.name, notice) for model in served if (notice := retirement_notice(model))
    )
    names = labels.order_by("template__name").values_list("template__name", flat=True).distinct()
    return [Retirement(notice, list(names.filter(serving(model=model)))) for _, model, notice in ending]
