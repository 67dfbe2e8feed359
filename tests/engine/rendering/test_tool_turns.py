"""Example turns with tool calls and their results."""

import json

import pytest

from frontend.diffs import spec_diff
from frontend.editing.spec_form import from_form, to_form
from ondol import formats
from ondol.dialects import DIALECTS
from ondol.errors import SpecError
from ondol.files.formats import read_template, write_template
from ondol.files.text import FileError
from ondol.rules.compare import compare
from ondol.simulator import Simulator
from ondol.spec import Spec
from tests.engine.importers.test_fidelity import Imported
from tests.support.engine import (
    CATALOG,
    HISTORY,
    MARKING,
    MODELS,
    assistant,
    compiled_of,
    renderer_of,
    report_of,
    system,
    user,
    words,
)
from tests.support.sdk_types import assert_valid

FIND = {"text": "Let me look.", "name": "find", "arguments": {"b": "7", "a": [1]}, "result": "Sent"}
CALLS = {"tool_calls": [FIND, {"name": "clock", "result": {"day": "월"}}]}
EXAMPLE = [user("Where is order 7?"), CALLS, assistant("It was sent.")]
TOOLS = [{"name": "find"}, {"name": "clock"}]


def settings_for(dialect):
    params = {"effort": "none"} if dialect == "openai-chat" else {}  # It takes no tools while it reasons.
    return {"model": MODELS[dialect], "tools": TOOLS, "params": params}


def findings(*messages, **more):
    return {each.code: each for each in report_of(*messages, **more).findings if each.code != "below_minimum"}


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.parametrize("example", [EXAMPLE, EXAMPLE[:2]], ids=["answered", "unanswered"])
def test_every_provider_takes_them_and_a_live_call_reads_what_was_warmed(dialect, example):
    renderer = renderer_of(system(words(7000)), *example, HISTORY, "{{ q }}", **settings_for(dialect))
    live, warm = renderer.render({"q": "?", "history": []}), renderer.warm()
    assert warm.breakpoints == live.breakpoints[:1]
    simulator, usages = Simulator(implicit_hit_rate=1), []
    for rendered in (warm, live):
        assert_valid(dialect, rendered.path, rendered.request)
        path = "/compatible" * (dialect == "compatible") + rendered.path
        answer = simulator.handle(path, rendered.request)
        assert answer.status == 200, answer.json
        usages.append(DIALECTS[dialect].usage(answer.json))
    assert all(text in str(live.request) for text in ("Let me look.", "Sent", "월"))
    if dialect in MARKING:
        assert usages[1].cache_read_tokens == usages[0].cache_write_tokens > 7000


@pytest.mark.parametrize("dialect", ["anthropic", "openai", "openai-chat"])
def test_a_request_with_them_is_imported_as_it_was_sent(dialect):
    sent = renderer_of(system("Rules"), *EXAMPLE, "Go", **settings_for(dialect)).render({}).request
    imported = Imported("a.json", sent)
    assert imported.request() == sent and "fixed examples" in imported.notes
    assert imported.spec["messages"][2]["tool_calls"][0] == FIND


def test_langchains_are_imported_too():
    def saved(kind, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": fields}

    call = {"name": "find", "args": FIND["arguments"], "id": "1", "type": "tool_call"}
    messages = [
        saved("AIMessage", content=FIND["text"], tool_calls=[call]),
        saved("ToolMessage", content="Sent", tool_call_id="1"),
    ]
    imported = Imported("a.json", saved("ChatPromptTemplate", messages=messages))
    assert imported.spec["messages"] == [{"tool_calls": [FIND]}]


USE = assistant([{"type": "tool_use", "id": "1", "name": "find", "input": {}}])


@pytest.mark.parametrize(
    ("turns", "cause"),
    [
        ([USE, user("Well?")], "`find` has no result"),
        ([USE, user([{"type": "tool_result", "tool_use_id": "2"}])], "follows no call"),
        (
            [USE, user([{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image"}]}])],
            "more than",
        ),
        (
            [{"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": "{"}}]}],
            "not JSON",
        ),
        ([{"role": "assistant", "tool_calls": ["find"]}], "must be an object"),
    ],
)
def test_an_import_says_why_it_cannot_take_them(turns, cause):
    assert cause in Imported("a.json", [user("Hi"), *turns]).problems


def test_they_survive_files_and_the_editor_and_need_the_second_format():
    awkward = {"name": "find", "arguments": {"2": "no", "1": 1.0}, "result": "{% user %}\n---\n 007\n"}
    for last in ([], [user("Go")]):
        spec = {"model": MODELS["anthropic"], "messages": [*EXAMPLE, {"tool_calls": [awkward]}, *last]}
        assert json.dumps(read_template(write_template(spec)).spec) == json.dumps(spec)
        assert from_form(json.loads(json.dumps(to_form(spec), sort_keys=True))) == spec
    assert formats.format_of(Spec.parse(spec)) == formats.CONVERSATIONS


def test_a_mistake_in_one_is_named():
    with pytest.raises(SpecError, match=r"`messages\.0\.tool_calls\.0\.result` is required"):
        compiled_of({"tool_calls": [{"name": "find"}]})
    with pytest.raises(FileError) as raised:
        read_template("---\nmodel: compatible:a\n---\n{% assistant tool_calls %}\n- name: a\n  name: b\n")
    assert raised.value.line == 6


def test_a_changed_result_shows_in_the_diff_and_restarts_the_cache():
    old, new = (compiled_of("Hi", {"tool_calls": [FIND | {"result": text}]}, "{{ q }}") for text in "ab")
    model = CATALOG.model(old.spec.model)
    assert compare(old, model, new, model).restarts and not compare(old, model, old, model).restarts
    (section,) = spec_diff(old.spec.to_json(), new.spec.to_json())
    assert (section.title, section.added, section.removed) == ("Message 2 · tool calls", 1, 1)


def test_findings_name_a_stray_tool_a_tag_and_what_a_provider_refuses():
    assert not findings(*EXAMPLE, "{{ q }}", tools=TOOLS)
    assert "`clock`" in findings(*EXAMPLE, "{{ q }}", tools=TOOLS[:1])["refused_setting"].message
    assert findings(*EXAMPLE, "{{ q }}", model=MODELS["bedrock"])["refused_setting"].severity == "error"
    tagged = {"tool_calls": [FIND | {"result": "{{ order }}"}]}
    assert findings("Hi", tagged, "{{ q }}", tools=TOOLS)["jinja_in_setting"].attr == "messages.1"


@pytest.mark.parametrize("rest", [[], [user("{{ q }}")], [assistant("Done."), user("{{ q }}")]])
def test_a_fix_moves_a_variable_past_them_and_keeps_their_order(rest):
    long = {"tool_calls": [FIND | {"result": words(900)}]}
    fix = findings(system("It is {{ now }}."), "Hi", long, *rest, tools=TOOLS)["variables_at_end"].fix
    assert fix.cacheable_after > 900
    messages = fix.spec["messages"]
    at = messages.index(long)
    assert messages[at - 1] == user("Hi") and "{{ now }}" in messages[-1]["content"]
