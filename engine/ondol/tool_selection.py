"""A render's own `tools`: some of the version's by name, the caller's definitions, or both.

Tools stand first in a prefix, so each list has a cache of its own, and the same tools in another order would
miss it. The version's therefore keep their order, and the caller's follow by name. `["refund", zoom, "find"]`
and `["find", zoom, "refund"]` give one request. Where a provider can restrict the model to some of the tools
that it is sent, all the version's are sent, and every choice among them shares the version's cache.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import orjson
from pydantic import ValidationError

from ondol.conversation import Difference
from ondol.dialects.fields import without
from ondol.dialects.openai import idle_searches
from ondol.errors import RenderError
from ondol.jsontext import Json, why_not_json
from ondol.rendering import Renderer
from ondol.spec import TOOL_MODES, Spec, Tool
from ondol.validation import first_problem

MOST_TOOLS = 10_000
LISTS_PER_VERSION = 64
BYTES_PER_VERSION = 2**20

_MOST_CHARACTERS_PER_TOKEN = 7
_SCHEMA_FIELDS = ("input_schema", "inputSchema", "parametersJsonSchema")
# What MCP lists for people and clients, and a marker, which Ondol places itself.
_NOT_FOR_THE_MODEL = ("title", "annotations", "icons", "execution", "outputSchema", "_meta", "cache_control")

_renderers: WeakKeyDictionary[Renderer, dict[bytes, Renderer | None]] = WeakKeyDictionary()


def with_tools(renderer: Renderer, tools: object, team_key: bytes) -> Renderer:
    """The renderer of the same version with just these function tools. Raises `RenderError`."""
    if not isinstance(tools, list | tuple) or len(tools) > MOST_TOOLS:
        raise _invalid(f"`tools` must be a list of at most {MOST_TOOLS:,} names and definitions.")
    try:
        key = orjson.dumps(tools)
    except orjson.JSONEncodeError:
        raise _invalid("`tools` must hold only names and definitions of plain JSON.") from None
    known = _renderers.get(renderer) or _renderers.setdefault(renderer, {})
    try:
        return known[key] or renderer
    except KeyError:
        pass
    if problem := why_not_json(list(tools)):
        raise _invalid(f"`tools` {problem}.")
    made = _renderer_for(renderer, orjson.loads(key), team_key)  # From a copy, which the caller cannot alter.
    if len(known) >= LISTS_PER_VERSION or sum(map(len, known.copy())) + len(key) > BYTES_PER_VERSION:
        known.clear()
    if len(key) <= BYTES_PER_VERSION:
        known[key] = made
    return made or renderer


def _renderer_for(renderer: Renderer, entries: list[object], team_key: bytes) -> Renderer | None:
    """None for the version's own tools, since a renderer in its own entry would never be freed."""
    spec = renderer.compiled.spec
    own = {tool.name: _as_bytes(tool) for tool in spec.tools}
    tools = _in_order(spec, entries)
    kept = [tool.name for tool in tools if own.get(tool.name) == _as_bytes(tool)]
    if len(kept) == len(tools) == len(own):
        return None
    params = spec.params
    _check_choice(spec, tools)
    only_chooses = len(kept) == len(tools) and "tool_choice" not in params.extra
    if only_chooses and (allowing := renderer.dialect.allowing(spec, kept)):
        if params.tool_choice not in (None, "auto", "required"):
            return None  # It allows one tool, or none, already.
        params = params.model_copy(
            update={"tool_choice": None, "extra": params.extra | {"tool_choice": allowing}}
        )
        tools = spec.tools
    chosen = spec.model_copy(update={"tools": tools, "params": params})
    if tools is not spec.tools:
        chosen = _without_idle_settings(chosen)
    made = Renderer(replace(renderer.compiled, spec=chosen), renderer.model, team_key)
    if tools is not spec.tools:
        _check_taken(renderer, chosen)
    keys = (orjson.dumps(made.dialect.cache_keys(each, made.model).get("tools")) for each in (spec, chosen))
    if len(set(keys)) > 1:
        made.differs = Difference.SHORT_RENDER_TOOLS if _may_be_short(made) else Difference.RENDER_TOOLS
    return made


def _without_idle_settings(spec: Spec) -> Spec:
    """Providers refuse a search with no tool to find, and a choice among no tools."""
    idle, params = idle_searches(spec), spec.params
    provider_tools = [tool for tool in spec.provider_tools if tool not in idle]
    if not (spec.tools or provider_tools):
        extra = without(params.extra, ("tool_choice", "parallel_tool_calls"))
        params = params.model_copy(update={"tool_choice": None, "extra": extra})
    return spec.model_copy(update={"provider_tools": provider_tools, "params": params})


def _may_be_short(renderer: Renderer) -> bool:
    """Judged by length, since a render counts no tokens."""
    loaded = [tool for tool in renderer.compiled.spec.tools if not tool.defer_loading]
    length = sum(len(_as_bytes(tool)) for tool in loaded) + sum(
        len(cell.text) for cell in renderer.fixed_cells
    )
    return length < (renderer.model.min_tokens or 0) * _MOST_CHARACTERS_PER_TOKEN


def _in_order(spec: Spec, entries: list[object]) -> list[Tool]:
    """A definition with the name of one of the version's tools takes its place."""
    own = {tool.name: tool for tool in spec.tools}
    always_sent = [tool.get("name") for tool in spec.provider_tools]
    chosen: dict[str, Tool] = {}
    for number, entry in enumerate(entries):
        attr = f"tools.{number}"
        if isinstance(entry, dict):
            tool = _defined(entry, attr)
        elif not isinstance(entry, str):
            raise _invalid(f"`{attr}` is neither a tool's name nor its definition.", attr)
        elif entry in own:
            tool = own[entry]
        elif entry in always_sent:
            continue
        else:
            listed = ", ".join(f"`{name}`" for name in list(own)[:20]) or "none"
            detail = f"This version has no tool `{entry[:100]}`. It has {listed}."
            raise RenderError("unknown_tool", detail, attr=attr)
        if tool.name in always_sent or chosen.setdefault(tool.name, tool) != tool:
            raise _invalid(f"Two different tools are named `{tool.name}`.", attr)
    return [chosen[name] for name in (*own, *sorted(chosen.keys() - own.keys())) if name in chosen]


def _defined(entry: Json, attr: str) -> Tool:
    """Takes a function as a spec, OpenAI, Anthropic, Gemini or MCP writes it."""
    fields = entry["function"] if isinstance(entry.get("function"), dict) else entry
    if fields.get("type") not in (None, "function", "custom"):
        raise _invalid(
            f"`{attr}` is no function. A provider's own tool goes in the spec's `provider_tools`.", attr
        )
    fields = {
        "parameters" if name in _SCHEMA_FIELDS else name: value
        for name, value in fields.items()
        if value is not None and name != "type" and name not in _NOT_FOR_THE_MODEL
    }
    try:
        return Tool.model_validate(fields)
    except ValidationError as error:
        field, detail = first_problem(error)
        raise _invalid(f"In `{attr}`: {detail}", f"{attr}.{field}") from None


def _check_choice(spec: Spec, tools: list[Tool]) -> None:
    choice = spec.params.tool_choice
    if choice == "required" and not (tools or spec.provider_tools):
        raise _invalid("This version requires a tool call, so `tools` cannot be empty.")
    if choice not in TOOL_MODES and choice in {each.name for each in spec.tools} - {
        each.name for each in tools
    }:
        raise _invalid(f"This version forces a call of `{choice}`, so `tools` must hold it.")


def _check_taken(renderer: Renderer, chosen: Spec) -> None:
    """Refuses what lint would, had these tools been the version's."""
    from ondol.rules.refusals import refusals  # Most clients never need the rules.

    if not (faults := [each for each in refusals(chosen, renderer.model) if each.certain]):
        return
    # A stored version keeps its verdict, even where lint has since learned more.
    stood = {each.reason for each in refusals(renderer.compiled.spec, renderer.model)}
    for fault in faults:
        if fault.reason not in stood:
            field, _, number = ".".join(fault.attr.split(".")[:2]).partition(".")
            which = f"The tool `{chosen.tools[int(number)].name}`: " if field == "tools" and number else ""
            raise RenderError("refused_setting", which + fault.reason, attr="tools")


def _as_bytes(tool: Tool) -> bytes:
    """Unlike `==`, it minds the order of a schema's keys, as a cache does."""
    return orjson.dumps(tool.definition)


def _invalid(detail: str, attr: str = "tools") -> RenderError:
    return RenderError("invalid_tool", detail, attr=attr)
