"""Warming: the team's budget and log, and each template's policy, forecast and schedules."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.text import capfirst

from frontend import outcomes
from frontend.forms import EditForm, number_in
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from frontend.reporting.ranges import calls_span
from frontend.review import forecast_of
from frontend.templatetags.library import production_first
from ondol.dialects.usage import MOST_TOKENS
from ondol.economics.forecast import Forecast, Projection
from ondol.economics.policy import MOST_KEEP_ALIVES
from ondol.errors import SpecError
from templates_app.library.labels import get_label, list_labels
from templates_app.library.models import Label, Template
from templates_app.library.targets import canary_of
from templates_app.library.templates import get_template
from templates_app.library.versions import get_version, version_of
from templates_app.teams.access import Actor, Permission
from templates_app.warming import states
from templates_app.warming.models import WarmUp
from templates_app.warming.planner import forecasts, overview
from templates_app.warming.sending import budget, schedules, warm_ups

CALLS_SHOWN = 10


class BudgetForm(EditForm):
    daily_usd = forms.FloatField(
        label="Dollars a day",
        min_value=0,
        max_value=budget.LARGEST_BUDGET_USD,
        help_text="No warm call goes out that could pass it. 0 stops all warming that costs money.",
        widget=forms.NumberInput({"autofocus": True}),
    )


@team_page
def team_warming(request: HttpRequest, actor: Actor) -> HttpResponse:
    today = budget.get_budget(actor)
    form = BudgetForm(posted(request), initial={"daily_usd": today.daily_usd})
    if form.is_valid():
        with errors_on(form):
            budget.set_budget(actor, form.cleaned_data["daily_usd"])
            messages.success(request, "The budget is saved.")
            return team_redirect(actor, "warming")
    prefixes = overview.team_prefixes(actor)
    context = {
        "budget": today,
        "stopped": states.stopped_by(prefixes).items(),
        "kept_alive": sum(status.state == states.KeepAliveState.ACTIVE for status in prefixes),
        "form": form,
        "page": paginate(request, prefixes, 20),
        "schedule_count": schedules.list_schedules(actor).count(),
        "calls": budget.warm_log(actor)[:CALLS_SHOWN],
    }
    return render(request, "warming/team.html", context)


@team_page
def log(request: HttpRequest, actor: Actor) -> HttpResponse:
    name = request.GET.get("template")
    page = paginate(request, budget.warm_log(actor, name))
    return render(request, "warming/log.html", {"page": page, "only": name})


@team_page
def warm_up(request: HttpRequest, actor: Actor, job_id: int) -> HttpResponse:
    """The piece of a page that says how a warm is getting on."""
    return render(request, "warming/progress.html", {"warm": warm_ups.get_warm_up(actor, job_id)})


class PolicyForm(EditForm):
    keep_alives = forms.IntegerField(
        label="Most keep-alives per idle gap",
        required=False,
        min_value=0,
        max_value=MOST_KEEP_ALIVES,
        help_text="Leave it empty for the planner to choose. Saving also resumes pings that have stopped.",
        widget=forms.NumberInput({"autofocus": True}),
        error_messages=dict.fromkeys(
            ("invalid", "min_value", "max_value"),
            f"The cap must be a whole number from 0 to {MOST_KEEP_ALIVES}.",
        ),
    )


class ForecastForm(forms.Form):
    model = forms.CharField(required=False, widget=forms.TextInput({"list": "models", "autocomplete": "off"}))
    calls_per_hour = forms.FloatField(
        label="Calls an hour",
        required=False,
        min_value=forecasts.LOWEST_RATE,
        max_value=forecasts.HIGHEST_RATE,
    )
    output_tokens = forms.IntegerField(
        label="Output tokens a call", required=False, min_value=0, max_value=MOST_TOKENS
    )


class ScheduleForm(forms.Form):
    cron = forms.CharField(
        label="When",
        help_text="As in cron: minute, hour, day, month, weekday. `58 8 * * mon-fri` is 08:58 on weekdays.",
        widget=forms.TextInput({"class": "mono", "placeholder": "58 8 * * mon-fri", "autofocus": True}),
    )
    timezone = forms.CharField(
        label="Time zone", initial="UTC", widget=forms.TextInput({"list": "zones", "data-own-zone": True})
    )

    def __init__(self, data: Any, labels: Sequence[Label]) -> None:
        super().__init__(data)
        self.fields["label"] = forms.ChoiceField(
            choices=[(label.name, label.name) for label in labels],
            help_text="Ondol warms the version that the label is on at the time.",
        )


@team_page
def template_warming(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    labels = production_first(list_labels(actor, name))
    schedule_form = ScheduleForm(posted(request), labels)
    if schedule_form.is_valid():
        with errors_on(schedule_form):
            cron, zone, label = (schedule_form.cleaned_data[each] for each in ("cron", "timezone", "label"))
            schedule = schedules.create_schedule(actor, name, cron, zone, label)
            messages.success(request, f"Scheduled: {schedule.in_words}.")
            return team_redirect(actor, "template-warming", name)
    policy = overview.get_policy(actor, name)
    context = _forecast(request, actor, template, labels) | {
        "template": template,
        "labels": labels,
        "policy": policy,
        "stopped": states.stopped_by(policy.prefixes).items(),
        "policy_form": PolicyForm(initial={"keep_alives": policy.keep_alives}),
        "schedules": schedules.list_schedules(actor, name),
        "schedule_form": schedule_form,
        "zones": lambda: sorted(available_timezones()),
        "calls": budget.warm_log(actor, name)[:CALLS_SHOWN],
        "outcome": outcomes.recall(request, template),
    }
    return render(request, "warming/template.html", context)


@team_action
def warm_now(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with errors_on(request):
        label = get_label(actor, name, request.POST.get("label", ""), Permission.WARM)
        result = warm_ups.warm_version(actor, label.version, label=label.name)
        heading = f"Warm-up of `{label.name}`, version {label.version.number}"
        if canary := canary_of(label):
            with errors_on(request):
                warm_ups.warm_version(actor, canary.version, label=label.name)
                heading += f". Its canary, version {canary.version.number}, is warmed too"
        outcomes.remember(request, label.template, heading, result)
    return team_redirect(actor, "template-warming", name)


@team_action
def set_policy(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form = PolicyForm(request.POST, initial={"keep_alives": overview.get_policy(actor, name).keep_alives})
    if form.is_valid():
        overview.set_policy(actor, name, form.cleaned_data["keep_alives"])
        messages.success(request, "The policy is saved.")
    else:
        messages.error(request, str(form.errors["keep_alives"][0]))
    return team_redirect(actor, "template-warming", name)


@team_action
def delete_schedule(request: HttpRequest, actor: Actor, name: str, schedule_id: int) -> HttpResponse:
    schedules.delete_schedule(actor, name, schedule_id)
    messages.success(request, "The schedule is deleted.")
    return team_redirect(actor, "template-warming", name)


@team_page
def pending_warm_up(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    """The progress of a version's newest warm-up. A page that is still promoting has no job id yet."""
    jobs = WarmUp.objects.filter(version=get_version(actor, name, number), due_at__isnull=False)
    job = jobs.order_by("pk").last()
    return (
        render(request, "warming/progress.html", {"warm": job.current_result})
        if job
        else HttpResponse(status=204)
    )


def _forecast(request: HttpRequest, actor: Actor, template: Template, labels: list[Label]) -> dict[str, Any]:
    usual = labels[0].version.number if labels else template.newest_kept()
    if not usual:
        return {}
    version = version_of(template, number_in(request.GET, "version") or usual)
    form, forecast = ForecastForm(request.GET), None
    form.fields["model"].widget.attrs["placeholder"] = version.model
    if form.is_valid():
        try:
            forecast = forecast_of(actor, version, **form.cleaned_data)
        except SpecError as error:
            form.add_error("model", capfirst(error.detail.removeprefix("model: ")))
    if calls_span(actor.team, template):
        for name in ("calls_per_hour", "output_tokens"):
            form.fields[name].widget.attrs["placeholder"] = "As reported"
    return {
        "forecast": forecast,
        "forecast_form": form,
        "calls_per_hour": form.cleaned_data.get("calls_per_hour"),
        "policies": _worth_showing(forecast) if forecast else [],
        "is_ranked": forecast and forecast.uncached_cost_usd and len(forecast.policies) > 1,
        "version": version,
        "numbers": range(template.latest_number, 0, -1),
        "models": actor.team.catalog.names,
    }


def _worth_showing(forecast: Forecast) -> list[Projection]:
    """Each TTL with no keep-alive, and with the number of them that saves the most."""
    shown = []
    for _, same_ttl in groupby(forecast.policies, key=lambda each: each.ttl):
        plain, *others = same_ttl
        pinging = [each for each in others if each.pings]
        best = max(pinging, key=lambda each: each.saving_usd or 0, default=plain)
        shown += [each for each in (plain, *others) if each in (plain, best, forecast.recommended)]
    return shown


urlpatterns = [
    path("warming/", team_warming, name="warming"),
    path("warming/log/", log, name="warm-log"),
    path("warming/warm-ups/<int:job_id>/", warm_up, name="warm-up"),
    path("templates/<str:name>/warming/", template_warming, name="template-warming"),
    path("templates/<str:name>/warming/now/", warm_now, name="warm-now"),
    path("templates/<str:name>/warming/pending/<int:number>/", pending_warm_up, name="pending-warm-up"),
    path("templates/<str:name>/warming/policy/", set_policy, name="warming-policy"),
    path(
        "templates/<str:name>/warming/schedules/<int:schedule_id>/delete/",
        delete_schedule,
        name="schedule-delete",
    ),
]
