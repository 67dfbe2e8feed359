"""Providers' own tools, deferred tools, and the tools that one render chooses."""

import copy

import pytest

from frontend.diffs import spec_diff
from frontend.editing.spec_form import from_form, to_form
from ondol import formats
from ondol.conversation import Difference, Part
from ondol.errors import RenderError, SpecError
from ondol.files.formats import read_template, write_template
from ondol.render_id import RenderFacts
from ondol.rules.refusals import refusals
from ondol.spec import Spec
from ondol.tool_selection import with_tools
from tests.support.engine import CATALOG, HISTORY, MODELS, renderer_of, report_of, system, user
from tests.support.sdk_types import assert_valid
from tests.support.wire import NATIVE, PROVIDER_TOOLS

FIND, REFUND = {"name": "find"}, {"name": "refund", "description": "Pay back"}
DEFERRED = REFUND | {"defer_loading": True}
LATER_FIELDS = [
    {"config": {"2": 1.0, "1": {"no": "no", "text": "{{ a }}\n"}}},
    {"provider_tools": [PROVIDER_TOOLS["anthropic"]]},
    {"response_schema_name": "ticket"},
    {"tools": [FIND, DEFERRED]},
    {"tools": [FIND | {"extra": {"input_examples": [{"b": 1, "a": 2}]}}]},
]


def spec_with(dialect="anthropic", **fields):
    return {"model": MODELS[dialect], "messages": [system("Rules"), user("{{ q }}")], **fields}


def renderer_with(dialect="anthropic", **fields):
    return renderer_of(system("Rules"), "{{ q }}", model=MODELS[dialect], **fields)


@pytest.mark.parametrize("dialect", PROVIDER_TOOLS)
def test_a_providers_tool_follows_the_functions_and_is_in_the_fingerprint(dialect):
    renderer = renderer_with(dialect, tools=[FIND, DEFERRED], provider_tools=[PROVIDER_TOOLS[dialect]])
    for rendered in (renderer.render({"q": "?"}), renderer.warm()):
        assert_valid(dialect, rendered.path, rendered.request)
        assert rendered.request.get("toolConfig", rendered.request)["tools"][-1] == PROVIDER_TOOLS[dialect]
        assert ("defer_loading" in str(rendered.request)) == (dialect in ("anthropic", "openai"))
    assert renderer.fixed_fingerprint != renderer_with(dialect, tools=[FIND, DEFERRED]).fixed_fingerprint


def test_the_marker_on_the_tools_skips_deferred_ones():
    tools = renderer_of("{{ q }}", tools=[FIND, DEFERRED]).render({"q": "?"}).request["tools"]
    assert ["cache_control" in tool for tool in tools] == [True, False]


def test_a_tool_without_the_later_fields_keeps_its_fingerprint():
    renderer = renderer_with(tools=[FIND])
    parameters = {"type": "object", "properties": {}}
    assert renderer.dialect.cache_keys(renderer.compiled.spec, renderer.model) == {
        "tools": [{"name": "find", "description": "", "parameters": parameters, "strict": False}]
    }
    assert formats.format_of(renderer.compiled.spec) == formats.FIRST


@pytest.mark.parametrize("fields", LATER_FIELDS)
def test_later_fields_survive_the_editor_and_files_and_show_in_a_diff(fields):
    spec = spec_with(**fields)
    assert from_form(to_form(spec)) == spec == Spec.parse(spec).to_json()
    assert read_template(write_template(spec)).spec == spec
    assert len(spec_diff(spec_with(), spec)) == 1
    needed = formats.FIRST if "config" in fields else formats.CONVERSATIONS  # It changes no request.
    assert formats.format_of(Spec.parse(spec)) == needed


@pytest.mark.parametrize(
    ("dialect", "fields", "sent_to", "reason"),
    [
        ("anthropic", {"provider_tools": [PROVIDER_TOOLS["anthropic"]]}, "openai", "written for `anthropic`"),
        ("anthropic", {"provider_tools": [{"googleSearch": {}}]}, "anthropic", "has a `type`"),
        ("gemini", {"provider_tools": [{"type": "web_search"}]}, "gemini", "googleSearch"),
        ("openai-chat", {"provider_tools": [{"type": "web_search"}]}, "openai-chat", "Chat has no"),
        ("openai", {"tools": [FIND, DEFERRED]}, "openai", "tool_search"),
        ("anthropic", {"tools": [DEFERRED]}, "anthropic", "Every tool is deferred"),
        ("gemini", {"tools": [DEFERRED]}, "gemini", "sent in full"),
    ],
)
def test_what_a_provider_cannot_take_is_named(dialect, fields, sent_to, reason):
    (refusal,) = refusals(Spec.parse(spec_with(dialect, **fields)), CATALOG.model(MODELS[sent_to]))
    assert reason in refusal.reason


def test_a_function_cannot_share_its_name_with_a_providers_tool():
    with pytest.raises(SpecError, match="same name"):
        Spec.parse(spec_with(tools=[FIND], provider_tools=[{"type": "web_search_20260209", "name": "find"}]))


def chosen(renderer, tools):
    return with_tools(renderer, tools, b"key").render({"q": "?"})


@pytest.mark.parametrize("dialect", MODELS)
def test_one_set_of_tools_gives_one_request_however_it_is_listed(dialect):
    renderer, schema = renderer_with(dialect, tools=[REFUND, FIND]), {"type": "object", "properties": {}}
    one = chosen(renderer, ["find", {"name": "zoom"}, "refund", {"name": "add", "parameters": schema}])
    as_openai = {"type": "function", "function": {"parameters": schema, "name": "zoom", "strict": None}}
    as_mcp = {"name": "add", "title": "Add", "inputSchema": schema, "annotations": {"readOnlyHint": True}}
    other = chosen(renderer, [as_mcp, REFUND, as_openai, "find", "find"])
    assert (str(one.request), one.breakpoints) == (str(other.request), other.breakpoints)
    assert sorted(["add", "find", "refund", "zoom"], key=str(one.request).index) == [
        "refund",
        "find",
        "add",
        "zoom",
    ]
    assert one.differs in (Difference.RENDER_TOOLS, Difference.SHORT_RENDER_TOOLS)
    assert one.breakpoints[0].fingerprint != renderer.fixed_fingerprint
    assert with_tools(renderer, ["find", "refund"], b"key") is renderer
    assert_valid(dialect, one.path, one.request)


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.parametrize("names", [["find"], []])
def test_a_choice_by_name_keeps_the_cache_where_the_provider_can(dialect, names):
    renderer = renderer_with(dialect, tools=[REFUND, FIND], params={"tool_choice": "auto"})
    whole, some = renderer.render({"q": "?"}), chosen(renderer, names)
    assert_valid(dialect, some.path, some.request)
    if dialect in ("openai", "openai-chat"):
        choice = some.request["tool_choice"]
        assert (some.breakpoints, some.differs) == (whole.breakpoints, None)
        assert some.request == whole.request | {"tool_choice": choice}
        assert "'find'" in str(choice) and "refund" not in str(choice) if names else choice == "none"
    else:
        assert some.differs and some.breakpoints != whole.breakpoints
        assert "refund" not in str(some.request) and ("tool" in str(some.request)) == bool(names)


def test_a_search_cannot_find_a_deferred_tool_that_was_not_chosen():
    renderer = renderer_with("openai", tools=[FIND, DEFERRED], provider_tools=[PROVIDER_TOOLS["openai"]])
    assert [tool.get("name") for tool in chosen(renderer, ["refund"]).request["tools"]] == ["refund", None]
    # OpenAI refuses a search with nothing to find.
    assert [tool.get("name") for tool in chosen(renderer, ["find"]).request["tools"]] == ["find"]
    assert "tools" not in chosen(renderer, []).request


def test_a_definition_that_the_caller_alters_later_is_not_remembered_altered():
    renderer, tool = renderer_with(), {"name": "zoom", "parameters": {"type": "object", "properties": {}}}
    as_it_was, first = copy.deepcopy(tool), str(chosen(renderer, [tool]).request)
    tool["parameters"]["properties"]["level"] = {"type": "integer"}
    assert "level" in str(chosen(renderer, [tool]).request)
    assert str(chosen(renderer, [as_it_was]).request) == first


@pytest.mark.parametrize(
    ("tools", "choice", "detail"),
    [
        ("find", None, "must be a list"),
        ([len], None, "plain JSON"),
        ([3], None, "neither"),
        (["fnd"], None, "no tool `fnd`. It has `find`, `refund`"),
        ([{"name": "two words"}], None, "tools.0"),
        ([{"type": "web_search"}], None, "provider_tools"),
        (["find", FIND | {"description": "Other"}], None, "Two different tools"),
        ([{"name": "zoom", "parameters": {"type": "string"}}], None, "The tool `zoom`"),
        (["refund"], "find", "forces a call of `find`"),
        ([], "required", "cannot be empty"),
    ],
)
def test_tools_that_cannot_be_sent_are_refused_with_the_cause(tools, choice, detail):
    renderer = renderer_with("openai", tools=[FIND, REFUND], params={"tool_choice": choice})
    with pytest.raises(RenderError, match=detail):
        chosen(renderer, tools)


def test_a_conversation_whose_tools_change_is_told_so():
    renderer = renderer_of(system("Rules"), HISTORY, tools=[FIND, REFUND])
    values = {"history": [user("Go")]}
    first = with_tools(renderer, ["find"], b"key").render(values)
    previous = RenderFacts(0, "t", 1, None, renderer.model.name, first.breakpoints, first.conversation)
    assert with_tools(renderer, [FIND], b"key").render(values, {}, previous).conversation.changed is None
    assert renderer.render(values, {}, previous).conversation.changed is Part.TOOLS


def test_a_tag_in_a_tool_or_a_schema_gets_a_finding():
    city = {"type": "object", "properties": {"city": {"description": "{% if eu %}In Europe{% endif %}"}}}
    tools = [FIND | {"description": "Search {{ tenant }}"}, {"name": "go", "parameters": city}]
    tools.append({"name": "json", "description": 'Takes {"a": {"b": 1}} or {{"a": 1}}'})
    found = [each for each in report_of("Hi", tools=tools).findings if each.code == "jinja_in_setting"]
    assert [each.attr for each in found] == ["tools.0.description", "tools.1.parameters"]
    assert "`{{ tenant }}`" in found[0].message


@pytest.mark.parametrize("dialect", MODELS)
def test_example_turns_with_a_tool_call_are_fixed_text(dialect):
    examples = [*NATIVE[dialect], {"role": "assistant", "content": "Done"}, user("Thanks")]
    messages = system("Rules"), {"placeholder": "examples"}, "{{ q }}"
    fields = {"model": MODELS[dialect], "tools": [FIND]}
    renderer = renderer_of(*messages, variables={"examples": {"value": examples}}, **fields)
    live, warm = renderer.render({"q": "?"}), renderer.warm()
    assert_valid(dialect, live.path, live.request)
    assert live.breakpoints == warm.breakpoints and "Done" in str(warm.request)
    assert renderer.fixed_fingerprint != renderer_with(dialect, tools=[FIND]).fixed_fingerprint


@pytest.mark.parametrize("dialect", MODELS)
def test_a_schemas_name_and_description_reach_every_model_and_the_fingerprint(dialect):
    schema = {"response_schema": {"type": "object", "description": "Inner words."}}
    labels = {"response_schema_name": "ticket", "response_schema_description": "Outer words."}
    bare, named = (renderer_with(dialect, **schema, **more).render({"q": "?"}) for more in ({}, labels))
    assert_valid(dialect, named.path, named.request)
    assert all(text in str(named.request) for text in ("'ticket'", "Outer words.", "Inner words."))
    assert (bare.breakpoints == named.breakpoints) == (dialect in ("gemini", "compatible"))


@pytest.mark.parametrize("dialect", MODELS)
def test_a_marker_on_the_tools_does_not_stay_for_the_next_render(dialect):
    renderer = renderer_of("{{ q }}", model=MODELS[dialect], tools=[FIND])
    first = copy.deepcopy(renderer.render({"q": "?"}).request)
    assert renderer.render({"q": "?"}).request == first
