"""A template's history, and one version beside any other."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import include, path, reverse

from frontend import outcomes
from frontend.editing.snippets import snippets_for_label
from frontend.forms import number_in
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from frontend.review import review_of
from frontend.views.labels import label_rows
from ondol.release import WAIVABLE
from templates_app.library import versions
from templates_app.library.labels import label_history
from templates_app.library.names import NOTE_LENGTH
from templates_app.library.templates import get_template
from templates_app.serving.canaries import list_canaries
from templates_app.serving.erasure import copies_of, erase_version
from templates_app.teams.access import Actor, Permission
from templates_app.usage.reports.overview import by_version

PER_PAGE = 25
MOVES_SHOWN = 8


class WaiverForm(forms.Form):
    reason = forms.CharField(
        max_length=NOTE_LENGTH,
        help_text="Shown with the version and in the audit log.",
        widget=forms.TextInput({"autofocus": True}),
    )


@team_page
def history(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    page = paginate(request, versions.list_versions(actor, name), PER_PAGE)
    figures = by_version(actor, [template.pk])
    labels = label_rows(actor, template)
    moves = label_history(actor, name)[:MOVES_SHOWN]
    latest = moves[0].canary if moves else None
    context = _running_canaries(actor, name) | {
        "template": template,
        "page": page,
        "rows": [(version, figures.get(version.pk)) for version in page],
        "numbers": range(template.latest_number, 0, -1),
        "labels": labels,
        "code": snippets_for_label(request, labels[0].label) if labels else None,
        "moves": moves,
        "stopped": latest if latest and latest.was_stopped_by_the_guard else None,
        "has_traffic": any(each.requests for each in figures.values()),
        "outcome": outcomes.recall(request, template),
    }
    return render(request, "versions/history.html", context)


@team_page
def compare(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    old, new = (number_in(request.GET, end) for end in ("old", "new"))
    args = [actor.team.slug, name, new or template.latest_number]
    return redirect(reverse("template-version", args=args, query={} if old is None else {"against": old}))


@team_page
def version_page(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    template = get_template(actor, name)
    version = versions.version_of(template, number)
    form = WaiverForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            versions.waive_rule(actor, name, number, form.cleaned_data["reason"])
            messages.success(request, f"The rule is waived for version {number}.")
            return team_redirect(actor, "template-version", name, number)
    against = number_in(request.GET, "against")
    against = template.newest_kept(number - 1) if against is None else against
    review = review_of(versions.version_of(template, against) if against else None, version)
    context = _running_canaries(actor, name) | {
        "template": template,
        "version": version,
        "review": review,
        "numbers": range(template.latest_number, 0, -1),
        "figures": by_version(actor, [template.pk]).get(version.pk),
        "pins": versions.pinned_partials(version),
        "is_waivable": any(error.code == WAIVABLE for error in review.errors),
        "form": form,
    }
    return render(request, "versions/version.html", context)


@team_action
def restore(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    actor.require(Permission.EDIT)
    with errors_on(request):
        new = versions.restore_version(actor, name, number, number_in(request.POST, "parent"))
        messages.success(request, f"Version {number} is restored as version {new.number}. No label moved.")
    return team_redirect(actor, "template-versions", name)


@team_action
def erase(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    with errors_on(request):
        copies = copies_of(actor, name, number)
        erase_version(actor, name, number)
        messages.success(request, f"Version {number} is erased.")
        if copies:
            messages.warning(request, f"These versions are copies of it, and still hold its text: {copies}.")
    return team_redirect(actor, "template-versions", name)


def _running_canaries(actor: Actor, name: str) -> dict[str, Any]:
    running = list_canaries(actor, name).filter(running_on__isnull=False)
    return {"canaries": running, "tried": {canary.version_id for canary in running}}


urlpatterns = [
    path("canaries/<int:canary_id>/", include("frontend.views.canaries")),
    path("", history, name="template-versions"),
    path("compare/", compare, name="template-compare"),
    path("<int:number>/", version_page, name="template-version"),
    path("<int:number>/restore/", restore, name="template-restore"),
    path("<int:number>/erase/", erase, name="template-erase"),
]
