import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondol.dialects import DIALECTS
from ondol.errors import RenderError
from tests.support.sdk_types import assert_valid
from tests.support.wire import BEDROCK, CHAT, CLAUDE, NATIVE, ONE_OF_EACH, OPENAI, case

EPHEMERAL = {"cache_control": {"type": "ephemeral"}}
EXPLICIT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
POINT = {"cachePoint": {"type": "default"}}


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_images_tool_calls_and_results_pass_through_unchanged(name):
    given = case(name)
    messages = NATIVE[given.model.dialect]

    turns = [given.dialect.adopt(message) for message in messages]
    body = given.body(turns)

    assert (body.get("input") or body.get("messages") or body["contents"]) == messages
    assert [turn.from_model for turn in turns] == [False, True, False]
    assert not any(turn.had_markers for turn in turns)
    assert_valid(given.model.dialect, given.path, body)


@pytest.mark.parametrize("name", [OPENAI, CHAT, CLAUDE, BEDROCK])
@pytest.mark.parametrize("index", [0, 2])
def test_a_breakpoint_can_follow_an_image_or_a_tool_result(name, index):
    given = case(name)
    turn = given.dialect.adopt(NATIVE[given.model.dialect][index])
    untouched = copy.deepcopy(turn.message)
    turn.ttl = given.model.ttls[-1]

    body = given.body([turn])

    assert turn.markable
    assert turn.message == untouched
    assert given.dialect.adopt((body.get("input") or body["messages"])[0]).had_markers
    assert_valid(given.model.dialect, given.path, body)


@pytest.mark.parametrize(
    ("dialect", "build", "marker"),
    [
        (
            "anthropic",
            lambda mark: {"role": "user", "content": [{"type": "text", "text": "a", **mark}]},
            EPHEMERAL,
        ),
        (
            "anthropic",
            lambda mark: {
                "role": "user",
                "content": [{"type": "tool_result", "content": [{"type": "text", "text": "a", **mark}]}],
            },
            EPHEMERAL,
        ),
        (
            "anthropic",
            lambda mark: {
                "role": "user",
                "content": [
                    {"type": "document", "source": {"content": [{"type": "text", "text": "a", **mark}]}}
                ],
            },
            EPHEMERAL,
        ),
        (
            "openai",
            lambda mark: {
                "type": "function_call_output",
                "output": [{"type": "input_text", "text": "a", **mark}],
            },
            EXPLICIT,
        ),
        (
            "openai-chat",
            lambda mark: {"role": "tool", "content": [{"type": "text", "text": "a", **mark}]},
            EXPLICIT,
        ),
        ("bedrock", lambda mark: {"role": "user", "content": [{"text": "a"}, *filter(None, [mark])]}, POINT),
    ],
)
def test_a_callers_markers_are_taken_out_and_flagged(dialect, build, marker):
    message = build(marker)

    turn = DIALECTS[dialect].adopt(message)

    assert (turn.message, turn.had_markers) == (build({}), True)
    assert message == build(marker)


@pytest.mark.parametrize(
    ("dialect", "message"),
    [
        (
            "anthropic",
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "a", "signature": "s"}]},
        ),
        ("anthropic", {"role": "user", "content": [{"type": "text", "text": " "}]}),
        ("bedrock", {"role": "assistant", "content": [{"reasoningContent": {"redactedContent": "AA=="}}]}),
        ("openai", {"role": "assistant", "content": [{"type": "output_text", "text": "a"}]}),
        ("openai", {"type": "reasoning", "id": "r", "summary": []}),
        ("openai", {"type": "function_call_output", "call_id": "c", "output": ""}),
        ("openai-chat", NATIVE["openai-chat"][1]),
    ],
)
def test_thinking_blank_text_and_openais_own_turns_take_no_marker(dialect, message):
    assert not DIALECTS[dialect].adopt(message).markable


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("role", ["system", "developer"])
def test_a_system_turn_is_refused(dialect, role):
    with pytest.raises(RenderError, match=f"a {role} turn belongs in the template"):
        DIALECTS[dialect].adopt(NATIVE[dialect][0] | {"role": role})


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("source", ["openai", "openai-chat", "anthropic", "bedrock", "gemini"])
def test_another_dialects_tool_call_is_refused(dialect, source):
    if NATIVE[dialect] is not NATIVE[source]:
        with pytest.raises(RenderError, match=f"not a message of the {dialect} dialect"):
            DIALECTS[dialect].adopt(NATIVE[source][1])


def test_a_bedrock_message_of_only_a_marker_is_refused():
    with pytest.raises(RenderError, match="one or more blocks"):
        DIALECTS["bedrock"].adopt({"role": "user", "content": [POINT]})


KEYS = st.sampled_from(["role", "type", "content", "output", "parts", "text", "cache_control", "cachePoint"])
LEAVES = st.sampled_from([None, 1, "", "user", "assistant", "text", "function_call_output"])
JUNK = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6
)


@given(message=st.dictionaries(KEYS, JUNK, max_size=3), role=st.sampled_from([{}, {"role": "user"}]))
def test_any_json_is_either_refused_or_can_be_sent(message, role):
    for name in ONE_OF_EACH:
        given = case(name)
        try:
            turn = given.dialect.adopt(message | role)
        except RenderError:
            continue
        turn.ttl = given.model.ttls[0] if turn.markable and given.model.markers else None
        assert given.body([turn])
