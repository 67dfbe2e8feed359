"""A template's Tests tab, and its test cases."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe
from pydantic import BaseModel

from frontend.editing.spec_form import read_json
from frontend.editing.workspace import answer, body_of
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from ondol import limits
from ondol.evaluation.cases import CASES_SUFFIX, Case, case_lines
from ondol.files.text import NOT_UTF8
from templates_app.evaluation import cases
from templates_app.evaluation.runs import list_runs
from templates_app.library.templates import get_template
from templates_app.teams.access import Actor, Permission

RUNS_A_PAGE = 5
CASES_A_PAGE = 25


class CasesForm(forms.Form):
    file = forms.FileField(
        label="A CSV or JSON Lines file",
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.jsonl,.ndjson,.json"}),
        help_text="A case replaces the one with its name.",
    )

    def clean_file(self) -> tuple[str, str]:
        file = self.cleaned_data["file"]
        if file.size > limits.REQUEST_BYTES:
            raise forms.ValidationError(
                f"It is over the limit of {limits.REQUEST_BYTES // limits.MB} MB. Split it."
            )
        try:
            return file.name, file.read().decode()
        except UnicodeDecodeError:
            raise forms.ValidationError(f"{NOT_UTF8} Excel calls that “CSV UTF-8”.") from None


class ExpectedForm(forms.Form):
    expected = forms.CharField(required=False)


class PlaygroundValues(BaseModel):
    values: dict[str, str]
    """Each as JSON text."""


@team_page
def tests(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name, Permission.EDIT if request.method == "POST" else Permission.READ)
    form = CasesForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            added = cases.add_cases_file(actor, name, *form.cleaned_data["file"])
            counts = {"Added": added.added, "Replaced": added.replaced, "Already there": added.unchanged}
            messages.success(
                request, " ".join(f"{word}: {count:,}." for word, count in counts.items() if count)
            )
            for note in added.notes:
                messages.warning(request, note)
            return team_redirect(actor, "template-tests", name)
    context = {
        "template": template,
        "form": form,
        "columns": list(cases.columns_for(template)) if template.newest_kept() else None,
        "runs": paginate(request, list_runs(actor, name), RUNS_A_PAGE, "runs"),
        "cases": paginate(request, cases.list_cases(actor, name), CASES_A_PAGE, "cases"),
    }
    return render(request, "tests/tests.html", context)


@team_action
def save(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    values = body_of(request, PlaygroundValues).values
    case = Case(variables={key: read_json(text, key) for key, text in values.items()})
    if cases.add_cases(actor, name, [case], "the playground").added:
        return answer(message="Saved. These values are stored until someone deletes them under Tests.")
    return answer(message="That is a test case already.")


@team_action
def expect(request: HttpRequest, actor: Actor, name: str, case_id: int) -> HttpResponse:
    row, form = cases.get_case(actor, name, case_id, Permission.EDIT), ExpectedForm(request.POST)
    if form.is_valid():
        case = row.case.model_copy(update={"expected": form.cleaned_data["expected"] or None})
        cases.add_cases(actor, name, [case], row.source)
        messages.success(request, "Saved. It counts from the next test run on.")
    return team_redirect(actor, "template-tests", name)


@team_action
def delete(request: HttpRequest, actor: Actor, name: str, case_id: int | None = None) -> HttpResponse:
    cases.delete_cases(actor, name, case_id)
    messages.success(request, "Deleted, with the answers.")
    return team_redirect(actor, "template-tests", name)


@require_safe
@team_page
def download(request: HttpRequest, actor: Actor, name: str) -> StreamingHttpResponse:
    lines = case_lines(row.case for row in cases.in_batches(cases.list_cases(actor, name)))
    disposition = content_disposition_header(True, name + CASES_SUFFIX) or ""
    return StreamingHttpResponse(lines, "application/x-ndjson", headers={"Content-Disposition": disposition})


urlpatterns = [
    path("", tests, name="template-tests"),
    path("cases.jsonl", download, name="cases-download"),
    path("cases/save/", save, name="case-save"),
    path("cases/delete/", delete, name="cases-delete"),
    path("cases/<int:case_id>/expected/", expect, name="case-expect"),
    path("cases/<int:case_id>/delete/", delete, name="case-delete"),
]
