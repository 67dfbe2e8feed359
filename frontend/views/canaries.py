"""Watching a canary, and changing, ending or completing it. It starts on the page that promotes."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from frontend import outcomes
from frontend.canary_form import CanaryFields
from frontend.pages import errors_on, posted, team_action, team_page, team_redirect
from frontend.reporting.comparison import lines_of
from templates_app.guard.judgement import Health, judge
from templates_app.library import labels
from templates_app.library.canaries import saving_in_words, settings_of
from templates_app.library.models import Canary
from templates_app.serving import canaries, promote
from templates_app.teams.access import Actor, Permission

EVENTS_SHOWN = 50
_TONES = {Health.HEALTHY: "success", Health.WORSE: "danger", Health.CANNOT_JUDGE: "info"}


@team_page
def canary_page(request: HttpRequest, actor: Actor, name: str, canary_id: int) -> HttpResponse:
    canary = canaries.canary_by_id(actor, name, canary_id)
    form = CanaryFields(posted(request), initial=dict(settings_of(canary)))
    if form.is_valid():
        with errors_on(form if canary.running_on else request):
            canaries.change_canary(actor, canary, **form.cleaned_data)
            messages.success(
                request, f"Version {canary.version.number} gets {form.cleaned_data['percent']:g}%."
            )
            return team_redirect(actor, "canary", name, canary_id)
    sides, label = canaries.sides_of(actor, canary), canary.running_on
    judgement = judge(canary) if label else None
    context = {
        "template": canary.template,
        "canary": canary,
        "label": label,
        "may_move": label and actor.can(Permission.APPROVE if label.protected else Permission.PROMOTE),
        "connection": promote.connection_names(actor).get(canary.connection_id or 0),
        "judgement": judgement,
        "tone": judgement and _TONES[judgement.health],
        "saving": saving_in_words(canary),
        "sides": sides,
        "lines": lines_of(*(side.usage.figures for side in sides)),
        "moves": labels.label_history(actor, name, canary.label).filter(canary=canary)[:EVENTS_SHOWN],
        "form": form,
        "outcome": outcomes.recall(request, canary.template),
    }
    return render(request, "versions/canary.html", context)


@team_action
def end(request: HttpRequest, actor: Actor, name: str, canary_id: int) -> HttpResponse:
    canary = canaries.canary_by_id(actor, name, canary_id, Permission.PROMOTE)
    if _is_running(request, canary):
        with errors_on(request):
            canaries.end_canary(actor, name, canary.label, canary.version.number)
            messages.success(request, f"`{canary.label}` serves only version {canary.stable.number} again.")
    return team_redirect(actor, "canary", name, canary_id)


@team_action
def complete(request: HttpRequest, actor: Actor, name: str, canary_id: int) -> HttpResponse:
    canary = canaries.canary_by_id(actor, name, canary_id, Permission.PROMOTE)
    if _is_running(request, canary):
        with errors_on(request):
            moved = canaries.complete_canary(
                actor, name, canary.label, "warm" in request.POST, canary.version.number
            )
            heading = f"`{canary.label}` now serves version {canary.version.number}."
            outcomes.remember(request, canary.template, heading, moved.warm)
            return team_redirect(actor, "template-versions", name)
    return team_redirect(actor, "canary", name, canary_id)


def _is_running(request: HttpRequest, canary: Canary) -> bool:
    if not canary.running_on:
        messages.error(request, f"{canary.ended_by} has {canary.state} this canary meanwhile.")
    return bool(canary.running_on)


urlpatterns = [
    path("", canary_page, name="canary"),
    path("end/", end, name="canary-end"),
    path("complete/", complete, name="canary-complete"),
]
