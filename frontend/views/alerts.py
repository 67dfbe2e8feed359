"""Alerts, and the channels that they are sent to."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from frontend import shown_once
from frontend.forms import EditForm, ExplainedChoiceField
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from frontend.reporting.ranges import calls_span
from templates_app.alerts import alerts, channels
from templates_app.alerts.models import Channel, Subscription, only_alerts
from templates_app.teams.access import Actor, Permission
from templates_app.teams.models import NAME_LENGTH

KIND_HINTS: dict[str, str] = {
    Channel.Kind.EMAIL: "One address. It needs the server's mail settings.",
    Channel.Kind.SLACK: "The URL of an incoming webhook, from your Slack app.",
    Channel.Kind.WEBHOOK: "Your own URL. It gets signed JSON.",
}


def _name() -> forms.CharField:
    box = forms.TextInput({"autofocus": True, "autocomplete": "off", "placeholder": "On call"})
    return forms.CharField(max_length=NAME_LENGTH, widget=box)


def _target(label: str, help_text: str, *, required: bool) -> forms.CharField:
    box = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
    return forms.CharField(
        label=label, help_text=help_text, required=required, max_length=channels.TARGET_LENGTH, widget=box
    )


def _subscriptions() -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label="Tell it of",
        choices=Subscription.choices,
        widget=forms.CheckboxSelectMultiple,
        help_text="Label moves include a label's rollbacks, and requests include their answers.",
        initial=only_alerts,
        error_messages={"required": "Choose at least one."},
    )


class NewChannelForm(forms.Form):
    name = _name()
    kind = ExplainedChoiceField(choices=Channel.Kind.choices, hints=KIND_HINTS, initial=Channel.Kind.SLACK)
    target = _target(
        "Address or URL", "A URL is stored encrypted, and only its host is shown.", required=True
    )
    subscriptions = _subscriptions()


class ChannelForm(EditForm):
    name = _name()
    target = _target("New address or URL", "Leave it empty to keep the present one.", required=False)
    subscriptions = _subscriptions()


@team_page
def channel_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = NewChannelForm(posted(request))
    if form.is_bound:
        actor.require(Permission.MANAGE_ALERTS)
    if form.is_valid():
        with errors_on(form):
            channel = channels.create_channel(actor, **form.cleaned_data)
            if channel.secret:
                return shown_once.redirect_with(request, {"name": channel.name, "secret": channel.secret})
            messages.success(request, f"“{channel.name}” is added. Send it a test to be sure.")
            return team_redirect(actor, "alert-channels")
    context = {
        "form": form,
        "channels": channels.list_channels(actor),
        "can_add": actor.can(Permission.MANAGE_ALERTS) and not actor.team.simulated,
    }
    return shown_once.render(request, "settings/alert_channels.html", context)


@team_page
def edit(request: HttpRequest, actor: Actor, channel_id: int) -> HttpResponse:
    actor.require(Permission.MANAGE_ALERTS)
    channel = channels.get_channel(actor, channel_id)
    form = ChannelForm(
        posted(request), initial={"name": channel.name, "subscriptions": channel.subscriptions}
    )
    if form.is_valid():
        with errors_on(form):
            target = form.cleaned_data.pop("target") or None
            channels.update_channel(actor, channel_id, target=target, **form.cleaned_data)
            messages.success(request, "Saved.")
            return team_redirect(actor, "alert-channels")
    return render(request, "settings/alert_channel.html", {"form": form, "channel": channel})


@team_action
def send_test(request: HttpRequest, actor: Actor, channel_id: int) -> HttpResponse:
    if fault := channels.try_channel(actor, channel_id):
        messages.error(request, f"The test was not delivered. {fault}")
    else:
        messages.success(request, "The test was delivered.")
    return team_redirect(actor, "alert-channels")


@team_action
def delete(request: HttpRequest, actor: Actor, channel_id: int) -> HttpResponse:
    channels.delete_channel(actor, channel_id)
    messages.success(request, "The channel is deleted.")
    return team_redirect(actor, "alert-channels")


@team_page
def alert_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    state = "closed" if request.GET.get("state") == "closed" else "open"
    only = request.GET.get("template")
    page = paginate(request, alerts.list_alerts(actor, state, only), per_page=20)
    context = {"state": state, "only": only, "page": page, "reporting": calls_span(actor.team)}
    return render(request, "alerts/list.html", context)


@team_action
def close(request: HttpRequest, actor: Actor, alert_id: int) -> HttpResponse:
    alert = alerts.accept_alert(actor, alert_id)
    messages.success(request, f"The alert on {alert.template} v{alert.number} is closed.")
    return team_redirect(actor, "alerts")


urlpatterns = [
    path("alerts/", alert_list, name="alerts"),
    path("alerts/<int:alert_id>/close/", close, name="alert-close"),
    path("settings/alerts/", channel_list, name="alert-channels"),
    path("settings/alerts/<int:channel_id>/edit/", edit, name="alert-channel-edit"),
    path("settings/alerts/<int:channel_id>/test/", send_test, name="alert-channel-test"),
    path("settings/alerts/<int:channel_id>/delete/", delete, name="alert-channel-delete"),
]
