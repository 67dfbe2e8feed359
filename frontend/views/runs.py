"""Test runs: starting one, and reading what it found."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe
from pydantic import RootModel

from frontend.editing.workspace import body_of
from frontend.evaluation.results import COLUMNS, row_of, shown_result
from frontend.evaluation.run_form import RunForm, usual_values
from frontend.forms import number_in
from frontend.pages import errors_on, paginate, team_action, team_page, team_redirect
from frontend.reporting import spreadsheet
from ondol.errors import OndolError
from ondol.jsontext import Json
from templates_app.evaluation import runs
from templates_app.evaluation.cases import in_batches, list_cases
from templates_app.evaluation.models import CaseResult
from templates_app.evaluation.reports import summary_of
from templates_app.evaluation.sides import usual_old
from templates_app.library.templates import get_template
from templates_app.teams.access import Actor, Permission

RESULTS_A_PAGE = 20


class CapForm(forms.Form):
    cap_usd = forms.FloatField(required=False, min_value=0.01, max_value=runs.HIGHEST_CAP_USD)


@team_page
def new_run(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """The editor and the playground post their drafts here. Only the form's own button starts a run."""
    template = get_template(actor, name, Permission.EDIT)
    is_starting = "start" in request.POST
    values: object = request.POST
    if not is_starting:
        drafts, new = request.POST.get("drafts", ""), number_in(request.GET, "new") or template.newest_kept()
        old = number_in(request.GET, "old")
        values = usual_values(
            template, drafts, {"version": old} if old else usual_old(template, new, not drafts), new
        )
    form = RunForm(values, actor, template)
    if is_starting and form.is_valid():
        with errors_on(form):
            return team_redirect(actor, "test-run", name, runs.start_run(actor, name, form.choice()).pk)
    context = {
        "template": template,
        "form": form,
        "has_cases": list_cases(actor, name).exists(),
        "models": actor.team.catalog.names(),
        "retention_days": settings.ONDOL_TEST_RETENTION_DAYS,
    }
    return render(request, "tests/new.html", context | _estimate(actor, name, form))


@team_action
def estimate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name, Permission.EDIT)
    form = RunForm(body_of(request, RootModel[dict[str, str]]).root, actor, template)
    return render(request, "tests/estimate.html", _estimate(actor, name, form))


def _estimate(actor: Actor, name: str, form: RunForm) -> Json:
    """A form that is half filled in is ordinary while typing, so that is no HTTP error."""
    if not form.is_valid():
        return {"problem": "There is an estimate once the form is right."}
    try:
        choice = form.choice()
        found = runs.estimate_run(actor, name, choice)
    except OndolError as error:
        return {"problem": error.detail}
    return {"estimate": found, "cap_usd": choice.cap_usd or found.cap_usd}


@require_safe
@team_page
def one_run(request: HttpRequest, actor: Actor, name: str, run_id: int) -> HttpResponse:
    run = runs.get_run(actor, name, run_id)
    summary = summary_of(run)
    done = runs.results_of(run).exclude(outcome=CaseResult.Outcome.WAITING, detail="")
    page = paginate(request, done, RESULTS_A_PAGE)
    context = {"template": run.template, "run": run, "summary": summary, "page": page}
    return render(
        request, "tests/run.html", context | {"results": [shown_result(each, summary) for each in page]}
    )


@require_safe
@team_page
def progress(request: HttpRequest, actor: Actor, name: str, run_id: int) -> HttpResponse:
    """Nothing, once the run has ended."""
    run = runs.get_run(actor, name, run_id)
    if not run.is_running:
        return HttpResponse(status=204)
    return render(request, "tests/progress.html", {"run": run, "summary": summary_of(run)})


@require_safe
@team_page
def download(request: HttpRequest, actor: Actor, name: str, run_id: int) -> StreamingHttpResponse:
    results = runs.results_of(runs.get_run(actor, name, run_id))
    rows = map(row_of, in_batches(results, "case__size"))
    return spreadsheet.streamed_download(actor.team, f"{name}-test-run-{run_id}", COLUMNS, rows)


@team_action
def cancel(request: HttpRequest, actor: Actor, name: str, run_id: int) -> HttpResponse:
    runs.cancel_run(actor, name, run_id)
    return team_redirect(actor, "test-run", name, run_id)


@team_action
def resume(request: HttpRequest, actor: Actor, name: str, run_id: int) -> HttpResponse:
    form = CapForm(request.POST)
    with errors_on(request):
        runs.resume_run(actor, name, run_id, form.cleaned_data["cap_usd"] if form.is_valid() else None)
    return team_redirect(actor, "test-run", name, run_id)


@team_action
def delete(request: HttpRequest, actor: Actor, name: str, run_id: int) -> HttpResponse:
    runs.delete_run(actor, name, run_id)
    messages.success(request, "Deleted, with its answers.")
    return team_redirect(actor, "template-tests", name)


urlpatterns = [
    path("new/", new_run, name="test-run-new"),
    path("estimate/", estimate, name="test-run-estimate"),
    path("<int:run_id>/", one_run, name="test-run"),
    path("<int:run_id>/progress/", progress, name="test-run-progress"),
    path("<int:run_id>/results.csv", download, name="test-run-download"),
    path("<int:run_id>/cancel/", cancel, name="test-run-cancel"),
    path("<int:run_id>/resume/", resume, name="test-run-resume"),
    path("<int:run_id>/delete/", delete, name="test-run-delete"),
]
