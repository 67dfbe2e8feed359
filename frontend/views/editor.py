"""The editor of a template, and the calls that its script makes."""

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from frontend.diffs import spec_diff
from frontend.editing.feedback import feedback_on, feedback_on_error
from frontend.editing.hints import hints_on
from frontend.editing.spec_form import from_form, read_json, to_form
from frontend.editing.workspace import (
    Edit,
    answer,
    body_of,
    likely_model,
    models_by_dialect,
    own_save,
    saved_since,
    sides,
    workspace,
)
from frontend.forms import number_in
from frontend.pages import team_action, team_page
from ondol.errors import SpecError
from ondol.jsontext import Json
from ondol.release import WAIVABLE
from ondol.rules import Finding, Fix, compare
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.drafts import LintedSpec, lint_spec
from templates_app.library.models import Template, Version
from templates_app.library.outdated import outdated_partials
from templates_app.library.templates import get_template
from templates_app.library.versions import get_version, save_version, version_of, waiver_that_covers
from templates_app.teams.access import Actor
from templates_app.warming import restarts

STARTER = [
    {
        "role": "system",
        "content": "You answer questions from our customers.\n\n"
        "Be brief and friendly. If you do not know, say so, and offer to pass the question on.",
    },
    {"role": "user", "content": "{{ question }}"},
]


@require_safe
@team_page
def edit(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    number = number_in(request.GET, "from") or template.newest_kept()
    version = get_version(actor, name, number) if number else None
    spec = version.spec if version else {"model": likely_model(actor), "messages": STARTER}
    context = workspace(request, actor, template, to_form(spec), number, template.archived)
    return render(
        request, "editor/template.html", context | {"template": template, "models": models_by_dialect(actor)}
    )


@team_action
def lint(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """A draft that does not compile is an ordinary state while typing, so it is no HTTP error."""
    template = get_template(actor, name)
    newest, form = template.latest_number, body_of(request, Edit[Json]).content
    try:
        draft = lint_spec(actor, from_form(form), fixes=False)
    except SpecError as error:
        # Only a spec of the right shape gets as far as an error with a position.
        contents = [message.get("content", "") for message in form["messages"]] if error.position else []
        return answer(newest=newest, **feedback_on_error(error, contents))
    _apply_waiver(template, draft)
    feedback = feedback_on(draft, actor.team.catalog)
    outdated = outdated_partials(actor, [template])[template.pk] if draft.pins else []
    feedback["findings"] = hints_on(draft.compiled, outdated) + feedback["findings"]
    return answer(newest=newest, **feedback)


@team_action
def fixes(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    draft = lint_spec(actor, from_form(body_of(request, Edit[Json]).content))
    found, spec, old = _fixes_of(draft), draft.compiled.spec.to_json(), draft.compiled.partials
    offers = [(fix, spec_diff(spec, fix.spec, old, old | fix.partials)) for fix in found]
    context = {"offers": offers, "template": template, "spec": spec}
    html = render_to_string("editor/fixes.html", context, request)
    saves = [_partial_saves(actor, draft, fix) for fix in found]
    return answer(html=html, contents=[to_form(fix.spec) for fix in found], saves=saves)


def _partial_saves(actor: Actor, draft: LintedSpec, fix: Fix) -> list[Json]:
    """The calls that save the partials which the fix changes."""
    return [
        {
            "url": reverse("partial-edit", args=[actor.team.slug, name]) + "save/",
            "body": {
                "content": fix.partials[name],
                "parent": pin.number,
                "message": "Put variables at the end",
            },
        }
        for pin in draft.pins
        if (name := pin.partial.name) in fix.partials
    ]


def _fixes_of(draft: LintedSpec) -> list[Fix]:
    """Of the questions, only the last: it names all the variables, and the page asks about each."""
    found = [fix for each in draft.report.findings if each.fix for fix in (each.fix, *each.other_fixes)]
    questions = [fix for fix in found if fix.is_question]
    return [fix for fix in found if not fix.is_question or fix is questions[-1]]


def _apply_waiver(template: Template, draft: LintedSpec) -> list[Finding]:
    """Makes a warning of the error that an earlier waiver will cover once the draft is saved."""
    for finding in draft.report.findings:
        is_waivable = (finding.code, finding.severity) == (WAIVABLE, "error")
        if is_waivable and (waived := waiver_that_covers(template, finding.tokens or 0)):
            finding.severity = "warning"
            finding.message += f" The waiver of version {waived.number} carries over, so it can be promoted."
            return [finding]
    return []


@team_action
def review(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """What saving would change, and what teammates have saved since the draft began."""
    template, edit = get_template(actor, name), body_of(request, Edit[Json])
    try:
        spec = from_form(edit.content)
        draft = lint_spec(actor, spec, fixes=False)
    except SpecError as error:
        return answer(html=render_to_string("editor/review.html", {"error": error}))
    parent, newest = _version(template, edit.parent), template.latest_number
    waived = _apply_waiver(template, draft)
    context, to_merge = _changes(parent, spec, draft) | {"waived": waived}, None
    if (current := _version(template, newest)) and current != parent:
        base, theirs = parent.spec if parent else {}, current.spec
        context |= saved_since(actor, template.versions.defer(*Version.BULKY), min(edit.parent, newest))
        to_merge = sides(None if context["lost_parent"] else base or {"messages": STARTER}, spec, theirs)
        context["theirs"] = spec_diff(base, theirs)
    return answer(html=render_to_string("editor/review.html", context), newest=newest, sides=to_merge)


@team_action
def as_form(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Turns the JSON that the browser has merged back into what its fields hold."""
    get_template(actor, name)
    spec = read_json(body_of(request, Edit[str]).content, "content")
    if not isinstance(spec, dict) or not isinstance(spec.get("variables", {}), dict):
        raise SpecError("invalid_spec", "A spec and its variables are JSON objects.")
    return answer(content=to_form(spec))


@team_action
def saved(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template, edit = get_template(actor, name), body_of(request, Edit[Json])
    spec_text = orjson.dumps(from_form(edit.content)).decode()
    return answer(number=own_save(actor, template.versions.all(), edit.parent, spec_text=spec_text))


@team_action
def save(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    edit = body_of(request, Edit[Json])
    return answer(number=save_version(actor, name, from_form(edit.content), edit.message, edit.parent).number)


def _version(template: Template, number: int) -> Version | None:
    """For an erased version, the one before it."""
    kept = template.newest_kept(number) if number <= template.latest_number else 0
    return version_of(template, kept) if kept else None


def _changes(parent: Version | None, spec: Json, draft: LintedSpec) -> Json:
    errors = [finding for finding in draft.report.findings if finding.severity == "error"]
    if parent is None:
        return {"errors": errors}
    old, new, model = compiled_for(parent), draft.compiled, parent.template.team.catalog.model
    return {
        "errors": errors,
        "parent": parent.number,
        "mine": spec_diff(parent.spec, spec, old.partials, new.partials),
        "comparison": restarts.with_effect(
            compare(old, model(old.spec.model), new, model(new.spec.model)),
            restarts.why_uncached(parent),
            restarts.why_spec_uncached(parent.template, new.spec, draft.report.findings),
        ),
    }


urlpatterns = [
    path("", edit, name="template-edit"),
    path("lint/", lint),
    path("fixes/", fixes),
    path("review/", review),
    path("form/", as_form),
    path("save/", save),
    path("saved/", saved),
]
