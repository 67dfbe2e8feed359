"""Trying a version, or the editor's draft: its request in any dialect, a streamed run, and the probe."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Annotated

import orjson
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path
from django.views.decorators.http import require_safe
from pydantic import BaseModel, Field

from frontend.editing.snippets import snippets, stand_in
from frontend.editing.spec_form import from_form, json_text, read_json
from frontend.editing.transcript import transcript
from frontend.editing.workspace import answer, body_of, models_by_dialect, storage_key
from frontend.forms import number_in
from frontend.pages import team_action, team_page
from ondol.compiler import CompiledSpec, Input
from ondol.errors import RenderError, SpecError
from ondol.jsontext import Json
from ondol.release import Release
from ondol.rendering import Renderer
from ondol.rules.refusals import Refusal, refusals
from ondol.rules.refusals.dropping import without_refused
from ondol.spec import split_model
from ondol.tiers import Tier
from ondol.tool_selection import with_tools
from templates_app.connections.connections import list_connections
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.drafts import lint_spec
from templates_app.library.templates import get_template
from templates_app.library.versions import get_version, list_versions, version_of
from templates_app.serving.drafts import ReadyDraft, ready_draft
from templates_app.serving.releases import Served, find
from templates_app.serving.running.playground import PlaygroundResult, try_draft, try_version
from templates_app.serving.running.probe import probe
from templates_app.teams.access import Actor

LISTED_VERSIONS = 100


class PlaygroundInput(BaseModel):
    version: Annotated[int, Field(ge=0)] = 0
    draft: Json | None = Field(None, description="As the editor holds it. It is tried in place of `version`.")
    values: dict[str, str] = Field({}, description="Each as JSON text.")
    model: str | None = Field(None, description="To preview it for, in place of its own.")
    connection: str | None = None
    tools: str = Field("", description="A render's `tools` as JSON text, or empty for the version's.")

    @property
    def chosen_tools(self) -> list[str | Json] | None:
        return read_json(self.tools, "tools") if self.tools.strip() else None

    @property
    def variables(self) -> Json:
        return {name: read_json(text, name) for name, text in self.values.items()}


@require_safe
@team_page
def playground(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = get_template(actor, name)
    number = number_in(request.GET, "version") or template.newest_kept()
    versions = list(list_versions(actor, name).filter(erased_at=None)[:LISTED_VERSIONS])
    if number and (chosen := version_of(template, number)) not in versions:
        versions.append(chosen)
    get_token(request)
    context = {
        "template": template,
        "versions": versions,
        "models": models_by_dialect(actor),
        "start": {"key": storage_key(request, template), "number": number},
    }
    return render(request, "playground/page.html", context)


@team_action
def inputs(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """A call of its own, since only the browser has the draft."""
    template, trial = get_template(actor, name), body_of(request, PlaygroundInput)
    if trial.draft is None:
        compiled = compiled_for(version_of(template, trial.version))
    else:
        try:
            compiled = lint_spec(actor, from_form(trial.draft), fixes=False).compiled
        except SpecError:  # The preview says why.
            return answer(html="", model=trial.draft.get("model"))
    dialect = split_model(compiled.spec.model)[0]
    connections = [each for each in list_connections(actor) if each.dialect == dialect]
    context = {
        "template": template,
        "is_draft": trial.draft is not None,
        "model": compiled.spec.model,
        "inputs": [(each, _example(compiled, each)) for each in compiled.inputs.values()],
        "file_inputs": compiled.file_inputs,
        "tool_names": json_text([tool.name for tool in compiled.spec.tools[:2]])
        if compiled.spec.tools
        else "",
        "dialect": dialect,
        "connections": sorted(connections, key=lambda each: not each.allow_run),
    }
    return answer(
        html=render_to_string("playground/inputs.html", context, request), model=compiled.spec.model
    )


@team_action
def preview(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Not counted as a render. Values that do not render are ordinary while typing, so no HTTP error."""
    template, trial = get_template(actor, name), body_of(request, PlaygroundInput)
    retarget = {"model": trial.model} if trial.model else {}
    ready: Served | ReadyDraft
    try:
        variables, tools = trial.variables, trial.chosen_tools
        if trial.draft is None:
            ready = find(actor, name, None, trial.version, trial.model or None)
            spec = ready.renderer.compiled.spec
            code = snippets(
                request, name, spec, ready.model_name, variables, tools, version=trial.version, **retarget
            )
        else:
            ready, code = ready_draft(actor, template, from_form(trial.draft | retarget)), {}
        release, renderer, dropped = _fitted(ready) if trial.model else (ready.release, ready.renderer, [])
        if tools is not None:
            renderer = with_tools(renderer, tools, release.team_key)
        rendered = release.rendered(renderer, variables)
        sent = release.answer(renderer, variables)
    except (RenderError, SpecError) as error:
        return answer(notes=render_to_string("playground/notes.html", {"error": error}))
    return answer(
        notes=render_to_string("playground/notes.html", {"warnings": sent["warnings"], "dropped": dropped}),
        prompt=render_to_string("playground/transcript.html", {"turns": transcript(rendered)}),
        path=sent["path"],
        request=orjson.dumps(sent["request"], option=orjson.OPT_INDENT_2).decode(),
        **code,
    )


@team_action
def run(request: HttpRequest, actor: Actor, name: str) -> StreamingHttpResponse:
    """One JSON object a line: pieces of `text`, then the outcome's `html`."""
    trial = body_of(request, PlaygroundInput)
    call = trial.variables, trial.connection, trial.chosen_tools
    if trial.draft is None:
        pieces = try_version(actor, name, trial.version, *call)
    else:
        pieces = try_draft(actor, name, from_form(trial.draft), *call)
    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_lines(pieces), content_type="application/x-ndjson", headers=headers)


@team_action
def run_probe(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    trial = body_of(request, PlaygroundInput)
    used = compiled_for(get_version(actor, name, trial.version)).inputs
    slow = {
        key: value for key, value in trial.variables.items() if key in used and used[key].tier < Tier.HISTORY
    }
    result = probe(actor, name, trial.version, trial.connection, slow)
    return answer(html=render_to_string("playground/probe.html", {"probe": result}))


def _fitted(ready: Served | ReadyDraft) -> tuple[Release, Renderer, list[Refusal]]:
    """Without the settings that the model refuses, so that there is a request to show."""
    release, compiled = ready.release, ready.renderer.compiled
    spec, dropped = without_refused(compiled.spec, release.model, even_unsure=False)
    if not dropped:
        return release, ready.renderer, []
    remaining = {each.attr for each in refusals(spec, release.model)}
    errors = [each for each in release.errors if each.code != "refused_setting" or each.attr in remaining]
    renderer = Renderer(replace(compiled, spec=spec), release.model, release.team_key)
    return Release(**dict(release) | {"errors": errors}), renderer, dropped


def _example(compiled: CompiledSpec, each: Input) -> str:
    """As JSON text, or "" for none."""
    example = each.declared.example
    if example is None and each.required:
        example = stand_in(compiled, each)
    return json_text(example) if example is not None else ""


def _lines(pieces: Generator[str | PlaygroundResult, None, None]) -> Iterator[bytes]:
    with closing(pieces):
        for piece in pieces:
            line: Json
            if isinstance(piece, PlaygroundResult):
                line = {"html": render_to_string("playground/outcome.html", {"outcome": piece})}
            else:
                line = {"text": piece}
            yield orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


urlpatterns = [
    path("", playground, name="template-playground"),
    path("inputs/", inputs),
    path("preview/", preview),
    path("run/", run),
    path("probe/", run_probe),
]
