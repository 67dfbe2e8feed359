"""Tools and the choice of one. Their parameters are judged in `schemas`."""

from collections.abc import Iterator

from ondol.dialects import DIALECTS
from ondol.dialects.openai import idle_searches
from ondol.rules.refusals.request import Refusal, Request
from ondol.spec import split_model

_MOST_CHAT_TOOLS = 128
_TOOL_EXAMPLES = {"gemini": '{"googleSearch": {}}', "bedrock": '{"systemTool": {"name": "nova_grounding"}}'}


def refused_tools(request: Request) -> Iterator[Refusal]:
    spec, dialect = request.spec, request.model.dialect
    yield from _refused_tool_turns(request)
    if not (spec.tools or spec.provider_tools):
        return
    yield from _refused_choice(request)
    yield from _refused_provider_tools(request)
    yield from _refused_deferring(request)
    if not spec.tools:
        return
    if dialect == "openai-chat" or request.model.openai_markers:
        yield from _on_chat(request)
    if spec.response_schema is not None:
        reason = "takes tools or a response schema, but not both."
        yield from request.refusing("schema_with_tools", "response_schema", reason)
    for number, tool in enumerate(spec.tools):
        if tool.strict:
            reason = "has no strict tools here. Turn `strict` off."
            yield from request.refusing("strict_tools", f"tools.{number}.strict", reason)
        if dialect == "gemini" and not (tool.name[0].isalpha() or tool.name[0] == "_"):
            yield Refusal(f"tools.{number}.name", "On Gemini, a tool's name starts with a letter or `_`.")


def _refused_tool_turns(request: Request) -> Iterator[Refusal]:
    spec, dialect = request.spec, request.model.dialect
    for index, turn in spec.tool_turns.items():
        attr = f"messages.{index}"
        if dialect == "bedrock" and not (spec.tools or spec.provider_tools):
            yield Refusal(attr, "Bedrock takes tool calls only beside the tools themselves. Add those.")
            return
        names = {
            *(tool.name for tool in spec.tools),
            *(str(tool.get("name")) for tool in spec.provider_tools),
        }
        if unknown := next((call.name for call in turn.tool_calls if call.name not in names), None):
            reason = f"This example calls `{unknown}`, which is none of the version's tools."
            yield Refusal(attr, reason, certain=False)
        spoken = (each for each in reversed(spec.messages[:index]) if getattr(each, "role", None) != "system")
        if dialect == "gemini" and getattr(next(spoken, None), "role", None) == "assistant":
            reason = "Gemini wants a call right after a user's turn. Move the message above into its `text`."
            yield Refusal(attr, reason, certain=False)


def _refused_choice(request: Request) -> Iterator[Refusal]:
    attr = "params.tool_choice"
    if request.model.dialect == "bedrock" and request.spec.params.tool_choice == "none":
        yield Refusal(attr, "Converse has no `none`. Leave the tools out instead.")
    if not request.forces_a_tool:
        return
    yield from request.refusing("forced_tool", attr, "cannot be forced to call a tool. Use `auto`.")
    if request.thinking == "enabled" or (request.reasons and request.thinking != "disabled"):
        reason = (
            "cannot be forced to call a tool while it thinks. "
            'Use `auto`, or put `"thinking": {"type": "disabled"}` in `params.extra`.'
        )
        yield from request.refusing("forced_tool_with_thinking", attr, reason)


def _refused_provider_tools(request: Request) -> Iterator[Refusal]:
    dialect, written_for = request.model.dialect, split_model(request.spec.model)[0]
    for number, tool in enumerate(request.spec.provider_tools):
        attr, has_type = f"provider_tools.{number}", isinstance(tool.get("type"), str)
        if dialect != written_for and {dialect, written_for} != {"openai-chat", "compatible"}:
            yield Refusal(
                attr, f"This tool is written for `{written_for}`, and `{dialect}` does not have it."
            )
        elif has_type != (dialect not in _TOOL_EXAMPLES):
            form = f"is written like `{_TOOL_EXAMPLES[dialect]}`" if has_type else "has a `type`"
            yield Refusal(attr, f"On `{dialect}`, a provider's tool {form}. Functions go in `tools`.")
        elif dialect == "openai" and tool in idle_searches(request.spec):
            yield Refusal(attr, "A tool search needs a tool to find. Set `defer_loading` on one.")
        elif dialect == "openai-chat" and tool["type"] not in ("function", "custom"):
            yield Refusal(attr, f"Chat has no `{tool['type']}` tool. Use `openai:{request.model.id}`.")


def _refused_deferring(request: Request) -> Iterator[Refusal]:
    spec, dialect = request.spec, request.model.dialect
    deferred = [number for number, tool in enumerate(spec.tools) if tool.defer_loading]
    if not deferred:
        return
    attr = f"tools.{deferred[0]}.defer_loading"
    if not DIALECTS[dialect].defers_tools:
        yield Refusal(attr, f"`{dialect}` cannot defer a tool, so it is sent in full.", certain=False)
    elif dialect == "openai" and all(tool.get("type") != "tool_search" for tool in spec.provider_tools):
        yield Refusal(attr, 'A deferred tool needs `{"type": "tool_search"}` in `provider_tools`.')
    elif len(deferred) == len(spec.tools) and all(tool.get("defer_loading") for tool in spec.provider_tools):
        yield Refusal(
            attr, "Every tool is deferred, so none can be found. Add a tool search to `provider_tools`."
        )


def _on_chat(request: Request) -> Iterator[Refusal]:
    if len(request.spec.tools) > _MOST_CHAT_TOOLS:
        yield Refusal("tools", f"Chat takes at most {_MOST_CHAT_TOOLS} tools.")
    if request.reasons:
        effort, bare_id = request.setting("effort"), request.model.id.rpartition("/")[2]
        advice = f"Use `openai:{bare_id}`{request.or_no_effort}."
        reason = f"takes no tools on Chat while it reasons. {advice}"
        if effort.value:
            yield from request.refusing("tools_with_effort", effort.attr, reason)
        else:
            yield from request.refusing("tools_with_default_effort", effort.attr, reason)
