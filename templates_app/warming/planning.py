"""Keeps each template's plan in step with its traffic, labels and connections."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from django.db import transaction
from django.db.models import Max, Sum
from django.utils import timezone

from ondol.spec import split_model
from templates_app.connections.choose import choose_connection
from templates_app.connections.models import Connection
from templates_app.errors import DomainError
from templates_app.library.models import Label, Template, Version
from templates_app.library.verdicts import errors_of
from templates_app.teams.lease import mark_changed
from templates_app.usage.models import Series
from templates_app.usage.times import MINUTE, SECOND, to_ms
from templates_app.warming import policy
from templates_app.warming.deciding import Decider, Serving
from templates_app.warming.history import WINDOW, History
from templates_app.warming.models import Decision, Entry, TemplatePlan
from templates_app.warming.prefixes import light_versions

# Under traffic, a template is planned again this often, and whenever its calls have grown by this factor.
REPLAN_MS = 10 * MINUTE
REPLAN_GROWTH = 1.1


def stale_ids() -> list[int]:
    """The templates with recent traffic whose plan was made from something that has changed since."""
    recent = Series.objects.filter(last_ms__gte=to_ms(timezone.now() - WINDOW))
    bases = _bases(set(recent.values_list("template_id", flat=True)))
    planned = dict(TemplatePlan.objects.filter(template__in=bases).values_list("template_id", "basis"))
    return [template_id for template_id, basis in bases.items() if planned.get(template_id) != basis]


def refresh(template_id: int) -> None:
    """Plans the template again if its plan is stale."""
    basis = _bases([template_id]).get(template_id)
    if basis is None:
        return
    plan, _ = TemplatePlan.objects.get_or_create(template_id=template_id)
    if plan.basis == basis:
        return
    template, history = Template.objects.select_related("team").get(pk=template_id), History(template_id)
    decisions, entries = [], []
    for model_name, servings in _servings(template, history).items():
        decided, served = Decider(template, model_name, plan, history).decide(servings)
        decisions += decided
        entries += served
    with transaction.atomic():
        # Two planners take turns here. If the older one comes last, its basis gets the work done again.
        TemplatePlan.objects.filter(pk=plan.pk).update(basis=basis, planned_at=timezone.now())
        _save_decisions(template, decisions)
        _save_entries(template, entries, history)


def mark_stale(template_id: int) -> None:
    TemplatePlan.objects.filter(template=template_id).update(basis="")


def _bases(template_ids: Collection[int]) -> dict[int, str]:
    """A digest of all that each plan depends on, in a fixed number of queries."""
    own: dict[int, list[object]] = defaultdict(list)
    traffic = Series.objects.filter(template__in=template_ids).values_list("template_id")
    for template_id, calls, last_ms in traffic.annotate(calls=Sum("requests"), last=Max("last_ms")):
        own[template_id] += [int(math.log(1 + calls, REPLAN_GROWTH)), (last_ms or 0) // REPLAN_MS]
    labels = Label.objects.filter(template__in=template_ids).order_by("name")
    for template_id, *label in labels.values_list("template_id", "version_id", "connection_id"):
        own[template_id].append(label)

    templates = Template.objects.filter(pk__in=template_ids)
    shared: dict[int, list[object]] = defaultdict(list)
    connections = Connection.objects.filter(team__in=templates.values("team")).order_by("pk")
    for team_id, *state in connections.values_list(
        "team_id", "pk", "last_error", "shares_project", "allow_run"
    ):
        shared[team_id].append(state)
    settings = ("archived", "latest_number", "team__warming_budget_usd", "team__catalog_overrides")
    return {
        pk: hashlib.blake2b(repr([own[pk], shared[team_id], rest]).encode(), digest_size=16).hexdigest()
        for pk, team_id, *rest in templates.values_list("pk", "team_id", *settings)
    }


def _servings(template: Template, history: History) -> dict[str, list[Serving]]:
    """By model: the labelled versions, then the newest, so that its TTL is ready before its promotion."""
    found: dict[str, list[Serving]] = {model: [] for model in history.by_model}
    if template.archived:
        return found
    versions = light_versions().filter(template=template)
    labelled = (
        Label.objects.filter(template=template).order_by("name").values_list("version", "connection_id")
    )
    for version_id, connection_id in dict.fromkeys(labelled):
        version = versions.get(pk=version_id)
        for model in {version.model, *(model for served, model in history.served if served == version_id)}:
            connection = _connection(version, model, connection_id)
            found.setdefault(model, []).append(Serving(version, connection, labelled=True))
    newest = versions.filter(number=template.latest_number).first()
    if newest and not found.get(newest.model) and not errors_of(newest):
        found[newest.model] = [Serving(newest, _connection(newest, newest.model, None), labelled=False)]
    return found


def _connection(version: Version, model: str, of_label: int | None) -> Connection | None:
    dialect = split_model(model)[0]
    named = of_label if dialect == split_model(version.model)[0] else None
    with suppress(DomainError):
        return choose_connection(version.template.team, dialect, named)
    return None


def _save_decisions(template: Template, decisions: list[Decision]) -> None:
    def ttls(chosen: list[Decision]) -> dict[str, dict[str, str]]:
        models = {each.model for each in chosen}
        return {model: policy.as_ttls([each for each in chosen if each.model == model]) for model in models}

    stored = Decision.objects.filter(template=template)
    if ttls(list(stored)) != ttls(decisions):
        mark_changed(template.team)
    stored.delete()
    Decision.objects.bulk_create(decisions)


def _save_entries(template: Template, entries: list[Entry], history: History) -> None:
    def key(entry: Entry) -> tuple[object, ...]:
        return entry.version_id, entry.connection_id, entry.fingerprint

    stored = {key(entry): entry for entry in Entry.objects.filter(version__template=template)}
    for entry in {key(entry): entry for entry in entries}.values():
        if old := stored.pop(key(entry), None):
            entry.pk, entry.used_ms, entry.problem = old.pk, old.used_ms, old.problem
        elif entry.values_index is None:
            # A version that is promoted in an idle gap is kept alive for the rest of that gap.
            entry.used_ms = int((history.last_at or 0) * SECOND)
        entry.due_at = timezone.now() if entry.tended else None
        entry.save()
    Entry.objects.filter(pk__in=[entry.pk for entry in stored.values()]).delete()
