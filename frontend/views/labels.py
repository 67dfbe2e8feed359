"""Promoting a version, whole or as a canary, and rolling back, protecting or removing a label."""

from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from frontend import outcomes
from frontend.canary_form import CanaryFields
from frontend.forms import number_in
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from frontend.review import Review, outlook_of, review_of
from frontend.templatetags.library import PRODUCTION, production_first
from ondol.spec import split_model
from templates_app.connections.connections import list_connections
from templates_app.errors import Clash, Invalid
from templates_app.library import labels
from templates_app.library.canaries import settings_of
from templates_app.library.models import Canary, Label, Template, Version
from templates_app.library.names import NOTE_LENGTH
from templates_app.library.targets import canary_of
from templates_app.library.versions import get_version, version_of
from templates_app.serving import approvals, canaries, old_clients, promote
from templates_app.teams.access import Actor, Permission
from templates_app.warming.results import WarmResult

USUAL_LABELS = (PRODUCTION, "staging")


class MoveForm(forms.Form):
    """Leaves out the fields that do not apply, such as `connection` where there is no choice."""

    expected = forms.IntegerField(widget=forms.HiddenInput, min_value=0)
    connection = forms.ChoiceField()
    warm = forms.BooleanField(label="Warm the cache first", required=False, initial=True)
    force = forms.BooleanField(
        label="Callers already send the new variables",
        error_messages={"required": "Update the callers first, then tick this."},
    )
    note = forms.CharField(
        label="Note for the admin", required=False, max_length=NOTE_LENGTH, widget=forms.Textarea({"rows": 3})
    )

    def __init__(self, data: Any, review: Review, connections: list[str], own: str, is_request: bool) -> None:
        super().__init__(
            data, initial={"expected": review.old.number if review.old else 0, "connection": own}
        )
        must_choose = len(connections) > 1
        self.fields["connection"] = forms.ChoiceField(
            required=must_choose,
            choices=[
                ("", "Choose one" if must_choose else "Name none"),
                *((name, name) for name in connections),
            ],
            help_text="Ondol warms this label's cache through it.",
        )
        wanted = {
            "connection": must_choose or bool(own),
            "warm": bool(connections) and not is_request,
            "force": bool(review.newly_required),
            "note": is_request,
        }
        self.fields = {name: field for name, field in self.fields.items() if wanted.get(name, True)}


class CanaryMoveForm(MoveForm, CanaryFields):
    pass


@team_page
def promotion(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    version = get_version(actor, name, number, Permission.PROMOTE)
    try:
        snapshot = labels.snapshot_label(actor, name, request.GET.get("label", "").strip() or PRODUCTION)
    except Invalid as error:
        messages.error(request, error.detail)
        return redirect(request.path)
    label = snapshot.label
    needs_approval = bool(label and label.protected and not actor.can(Permission.APPROVE))
    # Only a request's form has a note. It stays a request even if the protection has gone meanwhile.
    is_request = needs_approval or "note" in request.POST
    review = review_of(label.version if label else None, version)
    kept = promote.proposed_target(snapshot, version, None)
    own = promote.connection_names(actor).get(kept.connection_id or 0, "")
    may_try = bool(label and label.version != version)
    as_canary = may_try and "canary" in request.GET
    form_class = CanaryMoveForm if as_canary else MoveForm
    form = form_class(posted(request), review, _connections(actor, version), own, is_request)
    if as_canary and (running := canaries.running_as(snapshot, kept)):
        form.initial = {**form.initial, **settings_of(running)}
    if form.is_valid():
        # Not on the form: when the label has moved meanwhile, the reader needs the page afresh.
        with errors_on(request):
            try:
                return _move(request, actor, version, snapshot.name, form)
            except Invalid as error:
                if error.attr not in CanaryFields.base_fields:
                    raise
                form.add_error(error.attr, error.detail)
        if not form.errors:
            return redirect(request.get_full_path())
    existing = labels.list_labels(actor, name).values_list("name", flat=True)
    context = _weighing(actor, review, snapshot.name, label) | {
        "form": form,
        "is_request": is_request,
        "may_try": may_try,
        "as_canary": as_canary,
        "label_names": list(dict.fromkeys([*USUAL_LABELS, *existing, snapshot.name])),
    }
    return render(request, "versions/promote.html", context)


@team_page
def request_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    waiting_only = "all" not in request.GET
    found = approvals.list_requests(actor, state=approvals.State.PENDING if waiting_only else "")
    context = {"page": paginate(request, found), "waiting_only": waiting_only}
    return render(request, "versions/requests.html", context)


@team_page
def request_page(request: HttpRequest, actor: Actor, request_id: int) -> HttpResponse:
    wish = approvals.get_request(actor, request_id)
    name = wish.template.name
    label = labels.snapshot_label(actor, name, wish.label).label
    review = review_of(label.version if label else None, version_of(wish.template, wish.version.number))
    context = _weighing(actor, review, wish.label, label) | {
        "wish": wish,
        "as_canary": bool(wish.canary),
        "connection": promote.connection_names(actor).get(wish.connection_id or 0),
    }
    return render(request, "versions/request.html", context)


@team_action
def approve(request: HttpRequest, actor: Actor, request_id: int) -> HttpResponse:
    with errors_on(request):
        return _show_outcome(request, actor, approvals.approve(actor, request_id, "warm" in request.POST))
    return team_redirect(actor, "label-request", request_id)


@team_action
def decline(request: HttpRequest, actor: Actor, request_id: int) -> HttpResponse:
    with errors_on(request):
        wish = approvals.decline(actor, request_id, request.POST.get("reason", ""))
        messages.success(request, f"The request is closed, and `{wish.label}` stays where it is.")
    return team_redirect(actor, "label-request", request_id)


def _move(request: HttpRequest, actor: Actor, version: Version, label: str, form: MoveForm) -> HttpResponse:
    name, choices = version.template.name, dict(form.cleaned_data)
    if "note" in choices:
        wish = approvals.request_move(actor, name, label, version.number, **choices)
        then = "The canary starts" if wish.canary else f"`{label}` moves"
        messages.success(request, f"Requested. {then} once an admin approves.")
        return team_redirect(actor, "template-versions", name)
    if "percent" in choices:
        done = canaries.put_canary(actor, name, label, version.number, **choices)
        return _show_canary(request, actor, done.canary, done.warm)
    return _show_outcome(request, actor, promote.move_label(actor, name, label, version.number, **choices))


def _show_canary(request: HttpRequest, actor: Actor, canary: Canary, warm: WarmResult | None) -> HttpResponse:
    heading = f"Version {canary.version.number} now gets {canary.percent:g}% of `{canary.label}`."
    outcomes.remember(request, canary.template, heading, warm)
    return team_redirect(actor, "canary", canary.template.name, canary.pk)


def _show_outcome(request: HttpRequest, actor: Actor, moved: promote.Moved) -> HttpResponse:
    label = moved.label
    if canary := canary_of(label):
        return _show_canary(request, actor, canary, moved.warm)
    heading = f"`{label.name}` now serves version {label.version.number}."
    outcomes.remember(request, label.template, heading, moved.warm)
    return team_redirect(actor, "template-versions", label.template.name)


def _weighing(actor: Actor, review: Review, label_name: str, label: Label | None) -> dict[str, Any]:
    """The context of versions/weigh.html."""
    return {
        "template": review.new.template,
        "review": review,
        "label": label,
        "label_name": label_name,
        "outlook": outlook_of(actor, review.new),
        "present": outlook_of(actor, review.old) if review.old else None,
        "last_canary": review.new.canaries.order_by("pk").last(),
        "old_client": old_clients.too_old_for(review.new, label_name),
        "locks_out_old_client": old_clients.locked_out_by(review.new, label_name),
        "has_connection": bool(_connections(actor, review.new)),
    }


def _connections(actor: Actor, version: Version) -> list[str]:
    fitting = list_connections(actor).filter(dialect=split_model(version.model)[0])
    return list(fitting.values_list("name", flat=True))


class LabelRow(NamedTuple):
    label: Label
    connection: str | None
    back_to: int | None
    may_move: bool


def label_rows(actor: Actor, template: Template) -> list[LabelRow]:
    connections = promote.connection_names(actor)
    back_to = labels.rollback_numbers(template)
    rows = []
    for label in production_first(labels.list_labels(actor, template.name)):
        may_move = actor.can(Permission.APPROVE if label.protected else Permission.PROMOTE)
        connection = connections.get(label.connection_id or 0)
        rows.append(LabelRow(label, connection, back_to.get(label.name), may_move))
    return rows


@team_action
def roll_back(request: HttpRequest, actor: Actor, name: str, label: str) -> HttpResponse:
    with errors_on(request):
        expected = number_in(request.POST, "expected")
        try:
            now = promote.roll_back(actor, name, label, "force" in request.POST, expected).label
        except Clash:
            return _ask_before_breaking_callers(request, labels.get_label(actor, name, label))
        heading = f"`{label}` is back on version {now.version.number}."
        outcomes.remember(request, now.template, heading, None)
    return team_redirect(actor, "template-versions", name)


@team_action
def protect(request: HttpRequest, actor: Actor, name: str, label: str) -> HttpResponse:
    protected = labels.protect_label(actor, name, label, "protected" in request.POST).protected
    who = (
        "Only an admin can move `{}` now. Editors can request it." if protected else "Editors can move `{}`."
    )
    messages.success(request, who.format(label))
    return team_redirect(actor, "template-versions", name)


@team_action
def remove(request: HttpRequest, actor: Actor, name: str, label: str) -> HttpResponse:
    with errors_on(request):
        labels.remove_label(actor, name, label, number_in(request.POST, "expected"))
        messages.success(request, f"`{label}` is removed.")
    return team_redirect(actor, "template-versions", name)


def _ask_before_breaking_callers(request: HttpRequest, label: Label) -> HttpResponse:
    target = labels.rollback_target(label.template, label.name)
    review = review_of(label.version, target[0] if target else label.version)
    context = {"template": label.template, "label": label, "label_name": label.name, "review": review}
    return render(request, "versions/rollback.html", context)


urlpatterns = [
    path("templates/<str:name>/labels/<str:label>/rollback/", roll_back, name="label-rollback"),
    path("templates/<str:name>/labels/<str:label>/protect/", protect, name="label-protect"),
    path("templates/<str:name>/labels/<str:label>/remove/", remove, name="label-remove"),
    path("templates/<str:name>/versions/<int:number>/promote/", promotion, name="template-promote"),
    path("requests/", request_list, name="label-requests"),
    path("requests/<int:request_id>/", request_page, name="label-request"),
    path("requests/<int:request_id>/approve/", approve, name="label-request-approve"),
    path("requests/<int:request_id>/decline/", decline, name="label-request-decline"),
]
