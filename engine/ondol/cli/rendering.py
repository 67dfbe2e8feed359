"""`ondol render`."""

from pathlib import Path
from typing import IO, Any

import click
import orjson

from ondol.cli.terminal import harmless
from ondol.compiler import CompiledSpec, compile_spec
from ondol.errors import OndolError
from ondol.files.folder import PromptFolder
from ondol.files.formats import TEMPLATE_SUFFIX, read_template
from ondol.files.text import read_text
from ondol.jsontext import Json, loads
from ondol.release import Bundle
from ondol.rendering import Renderer
from ondol.spec import Spec
from ondol.tool_selection import with_tools
from ondol.validation import json_problem

# Only the server has the team's key, so a file's cache keys differ from those of its version.
_NO_TEAM = bytes(32)


def print_request(
    template: str,
    pairs: tuple[str, ...],
    values: IO[bytes] | None,
    examples: bool,
    tools: str | None,
    choice: Json,
) -> None:
    given = _json(values.read().removeprefix(b"\xef\xbb\xbf"), "--vars") if values else {}
    if not isinstance(given, dict):
        raise OndolError("invalid", "--vars must hold a JSON object.")
    if template.endswith(TEMPLATE_SUFFIX) or "/" in template:
        if choice["label"] or choice["version"]:
            raise OndolError("invalid", "A file has no labels or versions. Give the template's name.")
        renderer = _with_tools(_renderer(Path(template), choice["model"]), tools, _NO_TEAM)
        rendered = renderer.render(_variables(renderer.compiled, given, pairs, examples))
        path, request, warnings = rendered.path, rendered.request, rendered.warnings
    else:
        bundle = _bundle(template, choice)
        renderer = _with_tools(bundle.renderer, tools, bundle.team_key)
        answer = bundle.answer(renderer, _variables(renderer.compiled, given, pairs, examples))
        path, request, warnings = answer["path"], answer["request"], answer["warnings"]
    for warning in warnings:
        click.echo(harmless(f"warning: {warning['message']}"), err=True)
    click.echo(f"POST {path}", err=True)
    click.echo(orjson.dumps(request, option=orjson.OPT_INDENT_2))


def _renderer(path: Path, model: str | None) -> Renderer:
    folder = PromptFolder.holding(path)
    compiled = compile_spec(Spec.parse(read_template(read_text(path)).spec), folder.partial)
    return Renderer(compiled, folder.catalog.model(model or compiled.spec.model), _NO_TEAM)


def _with_tools(renderer: Renderer, tools: str | None, team_key: bytes) -> Renderer:
    return renderer if tools is None else with_tools(renderer, _json(tools, "--tools"), team_key)


def _bundle(name: str, choice: Json) -> Bundle:
    from ondol.client.http import Api, route

    with Api() as api:
        return Bundle.model_validate_json(
            orjson.dumps(api.call("GET", route("templates", name, "bundle"), query=choice))
        )


def _variables(compiled: CompiledSpec, given: Json, pairs: tuple[str, ...], examples: bool) -> Json:
    """A value on the command line is text, unless its variable is declared as something else."""
    declared = {name: each.declared for name, each in compiled.inputs.items()}
    variables = {
        name: each.example for name, each in declared.items() if examples and each.example is not None
    }
    variables |= given
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise OndolError("invalid", f"Write `-v {name}=VALUE`.")
        wanted = compiled.inputs.get(name)
        is_json = wanted and (wanted.is_placeholder or wanted.declared.type not in ("any", "string"))
        variables[name] = _json(text, f"`{name}`") if is_json else text
    return variables


def _json(text: str | bytes, what: str) -> Any:
    try:
        return loads(text)
    except orjson.JSONDecodeError as error:
        raise OndolError("invalid", f"{what} is not valid JSON: {json_problem(error)}.") from None
