"""Where a conversation's breakpoints stand, and what one render knows of the one before."""

import base64
import json
from itertools import pairwise

import pytest

from frontend.editing.transcript import transcript
from ondol.conversation import Part
from ondol.errors import UsageError
from ondol.render_id import _seal, make_render_id, peek_render_id, read_render_id
from tests.support.engine import (
    HISTORY,
    MARKING,
    MODELS,
    RARELY,
    SESSION,
    assistant,
    renderer_of,
    system,
    user,
    wire_blocks,
    wire_messages,
)
from tests.support.sdk_types import assert_valid
from tests.support.wire import NATIVE, TOOLS

STEPS = {"placeholder": "steps"}
WRAPPED = system("Fixed"), HISTORY, "It is {{ time }}. <q>{{ q }}</q>"
marking_dialects = pytest.mark.parametrize("dialect", MARKING)


def marked(rendered):
    return [block.text for block in wire_blocks(rendered.request) if block.marked]


def facts(rendered, model=MODELS["anthropic"]):
    render_id = make_render_id(b"key", "chat", 1, None, model, rendered.breakpoints, rendered.conversation)
    return read_render_id(b"key", render_id)


def thought(words):
    return assistant(
        [{"type": "thinking", "thinking": words, "signature": "s"}, {"type": "text", "text": words}]
    )


@marking_dialects
@pytest.mark.parametrize("layout", [[HISTORY, "{{ q }}", STEPS], ["Task: {{ q }}", STEPS]])
def test_each_tool_step_is_marked_and_keeps_the_marker_or_the_reach_to_the_one_before(dialect, layout):
    renderer = renderer_of(system("Fixed"), *layout, model=MODELS[dialect], tools=TOOLS)
    values = {"history": [], "q": "Go"}
    steps = [renderer.render(values | {"steps": NATIVE[dialect][1:] * count}) for count in range(4)]
    assert marked(steps[0])[-1] == "Go"
    for before, rendered in pairwise(steps):
        assert rendered.conversation.is_marked_to_end
        assert rendered.breakpoints[0] == before.breakpoints[0]
        assert before.breakpoints[-1] in rendered.breakpoints or not dialect.startswith("openai")
        assert_valid(dialect, rendered.path, rendered.request)


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock"])
@pytest.mark.parametrize(("calls", "marks_it"), [(9, False), (10, True)])
def test_claude_marks_the_previous_end_once_it_is_past_the_look_back(dialect, calls, marks_it):
    renderer = renderer_of(system("Fixed"), HISTORY, model=MODELS[dialect], tools=TOOLS)
    step = [each | {"content": each["content"][-1:] * calls} for each in NATIVE[dialect][1:]]
    then = renderer.render({"history": [user("Go")]}).breakpoints
    now = renderer.render({"history": [user("Go"), *step]})
    assert (then[-1] in now.breakpoints) == marks_it
    assert_valid(dialect, now.path, now.request)


@marking_dialects
def test_the_end_is_marked_while_turns_come_back_as_they_were_sent(dialect):
    renderer = renderer_of(*WRAPPED, model=MODELS[dialect])
    first = renderer.render({"history": [], "time": 9, "q": "a"})
    values = {"time": 10, "q": "b"}
    replayed = renderer.render(values | {"history": [*first.new_turns, assistant("A")]})
    bare = renderer.render(values | {"history": [user("a"), assistant("A")]})
    assert marked(first)[-1] == "It is 9. <q>a</q>"
    assert marked(replayed)[-1] == "It is 10. <q>b</q>"
    assert marked(bare)[-1] == ("a" if dialect.startswith("openai") else "A")


@marking_dialects
def test_a_single_shot_tail_is_never_written(dialect):
    photo = {"placeholder": "photo"}
    more = {"model": MODELS[dialect], "tools": TOOLS, "variables": {"photo": {"changes": "request"}}}
    rendered = renderer_of(system("Fixed"), photo, "{{ q }}", **more).render({"photo": [user("p")], "q": "x"})
    assert (marked(rendered), rendered.new_turns, rendered.conversation) == (["Fixed"], [], None)


@pytest.mark.parametrize("dialect", MODELS)
def test_new_turns_are_the_requests_last_messages_without_markers(dialect):
    on, off = (renderer_of(*WRAPPED, model=MODELS[dialect], cache={"ttl": ttl}) for ttl in ("auto", "off"))
    values = {"history": [], "time": 9, "q": "a"}
    body = off.render(values).request
    assert on.render(values).new_turns == (body.get("input") or body.get("messages") or body["contents"])[-1:]


@marking_dialects
def test_the_blocks_depend_neither_on_the_lifetime_nor_on_which_borders_are_marked(dialect):
    layout = system("Fixed {{ rules }} more {{ doc }} and {{ task }}"), HISTORY
    renderer = renderer_of(*layout, model=MODELS[dialect], variables={"rules": RARELY, "doc": SESSION})
    many = [user("Go"), assistant("a"), *[user("more")] * 20]
    for history in (many[:1], many):
        for ttls in ({}, {"fixed": "off", "rarely": "off", "session": "off", "history": "off"}):
            request = renderer.render(
                {"rules": "r", "doc": "d", "task": "t", "history": history}, ttls
            ).request
            assert [block.text for block in wire_messages(request)[0]] == ["Fixed ", "r more ", "d and ", "t"]


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.parametrize(
    ("change", "part", "words"),
    [
        ({}, None, ""),
        ({"rules": "new"}, Part.RARE_VARIABLES, "`rules` changed"),
        ({"doc": "new"}, Part.SESSION_VARIABLES, "`doc` changed"),
        ({"task": "new"}, Part.REQUEST_VARIABLES, "`task` changed"),
        ({"history": lambda turns: turns[2:]}, Part.HISTORY, "earlier messages"),
        ({"history": lambda turns: [user("edited"), *turns[1:]]}, Part.HISTORY, "earlier messages"),
        ({"history": lambda turns: [*turns[:2], user("b"), turns[3]]}, Part.NEW_TURNS, "`new_turns`"),
    ],
)
def test_a_continued_render_says_where_it_no_longer_begins_with_the_last(dialect, change, part, words):
    layout = system("Fixed {{ rules }} {{ doc }}"), "{{ task }}", HISTORY, "<q>{{ q }}</q>"
    renderer = renderer_of(*layout, model=MODELS[dialect], variables={"rules": RARELY, "doc": SESSION})
    values = {"rules": "r", "doc": "d", "task": "t", "history": [user("<q>a</q>"), assistant("A")], "q": "b"}
    first = renderer.render(values)
    # As from a store that sorts keys.
    history = json.loads(json.dumps([*values["history"], *first.new_turns, assistant("B")], sort_keys=True))
    values |= change | {"history": change.get("history", list)(history)}

    second = renderer.render(values, previous=facts(first, MODELS[dialect]))

    assert (second.conversation.changed, second.conversation.pause_s) == (part, 0)
    assert [words in each["message"] for each in second.warnings] == [True] * bool(part)


@pytest.mark.parametrize("dialect", MODELS)
def test_a_clock_before_an_agents_steps_is_named(dialect):
    renderer = renderer_of(*WRAPPED, STEPS, model=MODELS[dialect])
    values = {"history": [], "q": "a", "time": 1, "steps": []}
    previous = facts(renderer.render(values), MODELS[dialect])
    values |= {"time": 2, "steps": [assistant("A"), user("Result")]}
    (warning,) = renderer.render(values, previous=previous).warnings
    assert "`time` or `q` changed" in warning["message"]


def test_a_late_system_message_reads_as_text_in_the_playground():
    rendered = renderer_of(*WRAPPED, system("Be {{ q }}.")).render({"history": [], "q": "kind", "time": 1})
    role, (passage,) = transcript(rendered)[-1]
    assert (role, passage.head, passage.ttl) == ("system", "Be kind.", "5m")


@marking_dialects
def test_a_loop_is_marked_though_the_planner_has_turned_caching_off(dialect):
    renderer = renderer_of(system("Fixed"), "{{ q }}", STEPS, model=MODELS[dialect], tools=TOOLS)

    def is_marked(steps, previous=None):
        rendered = renderer.render({"q": "a", "steps": steps}, {"fixed": "off", "history": "off"}, previous)
        return {point.ttl is not None for point in rendered.breakpoints}

    chat = [assistant("A"), user("b")]
    recent = facts(renderer.render({"q": "a", "steps": []}), MODELS[dialect])
    assert is_marked([]) == is_marked(chat) == is_marked(chat, recent._replace(at_ms=0)) == {False}
    assert is_marked(chat, recent) == is_marked(NATIVE[dialect]) == {True}


def test_other_tools_other_text_and_another_model_are_named():
    values = {"history": [user("a")]}
    previous = facts(renderer_of(system("Fixed"), HISTORY).render(values))
    others = {
        Part.TOOLS: renderer_of(system("Fixed"), HISTORY, tools=TOOLS),
        Part.FIXED_TEXT: renderer_of(system("Other"), HISTORY),
        Part.MODEL: renderer_of(system("Fixed"), HISTORY, model=MODELS["openai"]),
    }
    assert [each.render(values, previous=previous).conversation.changed for each in others.values()] == [
        *others
    ]


def test_thinking_that_a_change_made_stale_is_left_out_from_then_on():
    renderer = renderer_of(system("Today is {{ day }}"), HISTORY, variables={"day": RARELY})
    history, previous, kept = [user("Go")], None, []
    for turn, day in enumerate([1, 1, 2, 2, 2]):
        rendered = renderer.render({"day": day, "history": history}, previous=previous)
        blocks = [block for message in rendered.request["messages"] for block in message["content"]]
        kept.append("".join(block.get("thinking", "") for block in blocks))
        assert "cache_control" in blocks[-1]
        assert not rendered.conversation.has_unchecked_thinking
        alone = assistant(thought("")["content"][:1])
        history, previous = [*history, alone, thought(str(turn)), user("On")], facts(rendered)
    assert kept == ["", "0", "", "2", "23"]


def test_without_a_previous_render_bedrock_is_asked_to_drop_stale_thinking():
    reply = assistant([{"reasoningContent": {"redactedContent": "AA=="}}, {"text": "a"}])
    extra = {"additionalModelRequestFields": {"anthropic_beta": ["own"]}}
    renderer = renderer_of(system("Fixed"), HISTORY, model=MODELS["bedrock"], params={"extra": extra})
    first = renderer.render({"history": [user("Go")]})
    values = {"history": [user("Go"), reply, user("On")]}

    assert renderer.render(values).request["additionalModelRequestFields"] == {
        "anthropic_beta": ["own", "thinking-binding-controls-2026-08-01"],
        "thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    }
    for plain in (first, renderer.render(values, previous=facts(first, MODELS["bedrock"]))):
        assert plain.request["additionalModelRequestFields"] == {"anthropic_beta": ["own"]}


def test_a_claude_request_never_needs_a_header_that_its_caller_does_not_send():
    rendered = renderer_of(HISTORY).render({"history": [user("Go"), thought("a"), user("On")]})
    assert rendered.conversation.has_unchecked_thinking
    assert "thinking" not in rendered.request


def test_an_id_of_the_first_format_is_read_and_one_of_a_later_format_says_so():
    def sealed(facts):
        return base64.urlsafe_b64encode(_seal(b"key", facts) + facts).decode().rstrip("=")

    first = read_render_id(b"key", sealed(b'[7,1000,"chat",3,"production","openai:x",[[0,"ab","30m"]]]'))
    assert first == (1000, "chat", 3, "production", "openai:x", ((0, "ab", "30m"),), None, None, None)
    assert renderer_of(HISTORY).render({"history": [user("a")]}, previous=first).warnings == []
    with pytest.raises(UsageError, match="later release"):
        peek_render_id(sealed(b'3[{"anything": "new"}]'))
