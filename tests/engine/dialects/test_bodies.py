import copy

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondol.catalog import Catalog, Override
from ondol.dialects import DIALECTS, Block, Turn
from ondol.dialects.fields import without_markers
from ondol.spec import DIALECT_NAMES
from tests.support.engine import MODELS
from tests.support.sdk_types import assert_valid
from tests.support.wire import (
    BEDROCK,
    CHAT,
    CLAUDE,
    COMPATIBLE,
    GEMINI,
    ONE_OF_EACH,
    OPENAI,
    SCHEMA,
    TOOLS,
    case,
)

PARAMS = st.fixed_dictionaries(
    {},
    optional={
        "max_tokens": st.integers(16, 9000),
        "temperature": st.sampled_from([0.0, 0.7]),
        "top_p": st.just(0.9),
        "stop": st.just(["END"]),
        "effort": st.sampled_from(["low", "high"]),
        "tool_choice": st.sampled_from(["auto", "required", "none", "find"]),
    },
)


def test_every_dialect_that_a_spec_can_name_exists_and_is_tested():
    assert set(DIALECTS) == set(DIALECT_NAMES) == set(MODELS) == {name.split(":")[0] for name in ONE_OF_EACH}


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "openai:gpt-5.4", "openai-chat:gpt-4o", "bedrock:new"])
@given(params=PARAMS, schema=st.sampled_from([None, SCHEMA]), data=st.data())
def test_live_warm_and_streamed_bodies_pass_the_sdk_types(name, params, schema, data):
    given = case(name, tools=TOOLS, response_schema=schema, params=params)
    marks = st.sampled_from([None, *given.model.ttls] if given.model.markers else [None])
    turns = [
        Turn(role, [Block("text", data.draw(marks))]) for role in ("system", "user", "assistant", "user")
    ]

    live = given.body(turns)
    warm = given.warm(turns[: data.draw(st.integers(1, 4))])
    probing = given.dialect.with_diagnostics(given.model, live, "earlier")

    for body in (live, warm, probing, given.dialect.streaming(live)):
        assert_valid(given.model.dialect, given.path, body)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_judge_refuses_an_unknown_key_at_any_depth(name):
    given = case(name, tools=TOOLS)
    text = orjson.dumps(given.body())
    for known in (b'"role"', b'"name"', b'"text"' if b'"text"' in text else b'"model"'):
        body = orjson.loads(text.replace(known + b":", b'"odd":1,' + known + b":"))
        with pytest.raises(AssertionError):
            assert_valid(given.model.dialect, given.path, body)


@pytest.mark.parametrize(
    ("name", "ttl", "marker"),
    [
        (OPENAI, "30m", b'"prompt_cache_breakpoint":{"mode":"explicit"}'),
        (OPENAI, "12h", b'"prompt_cache_breakpoint":{"mode":"explicit","ttl":"12h"}'),
        (CHAT, "30m", b'"prompt_cache_breakpoint":{"mode":"explicit"}'),
        (CLAUDE, "5m", b'"cache_control":{"type":"ephemeral"}'),
        (CLAUDE, "1h", b'"cache_control":{"type":"ephemeral","ttl":"1h"}'),
        (BEDROCK, "5m", b'{"cachePoint":{"type":"default"}}'),
        (BEDROCK, "1h", b'{"cachePoint":{"type":"default","ttl":"1h"}}'),
    ],
)
def test_a_marker_stands_between_its_blocks_and_changes_nothing_else(name, ttl, marker):
    given = case(name)
    marked = given.body([Turn("user", [Block("FIXED", ttl), Block("tail")])])
    plain = given.body([Turn("user", [Block("FIXED"), Block("tail")])])

    before, after = orjson.dumps(marked).split(marker)
    assert b"FIXED" in before
    assert b"tail" in after
    assert without_markers({"content": marked.get("messages") or marked["input"]})[0] == {
        "content": plain.get("messages") or plain["input"]
    }


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_fixed_text_has_the_same_bytes_whatever_follows(name):
    given = case(name, tools=TOOLS, response_schema=SCHEMA)
    tails = [[Turn("user", [Block("a")])], [Turn("system", [Block("b")]), Turn("user", [Block("c")])]]

    heads = {orjson.dumps(given.body(given.prefix + tail)).split(b"FIXED")[0] for tail in tails}

    assert len(heads) == 1


@pytest.mark.parametrize("name", [OPENAI, CHAT])
def test_openai_is_told_explicit_mode_even_with_no_breakpoint(name):
    assert case(name).body([Turn("user", [Block("q")])])["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    "name", ["openai:gpt-5.4", "openai-chat:gpt-5.4", "openai:my-deployment", COMPATIBLE]
)
def test_a_model_without_markers_gets_plain_strings_and_no_cache_fields(name):
    given = case(name)
    for body in (given.body(), given.warm()):
        assert b"prompt_cache" not in orjson.dumps(body)
        assert all(isinstance(message["content"], str) for message in body.get("input") or body["messages"])


def test_a_gateway_with_markers_gets_them_without_openai_options():
    catalog = Catalog([Override(model="compatible:routed", capabilities={"markers": True})])
    body = case("compatible:routed", catalog=catalog).body()

    assert body["messages"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert "prompt_cache_options" not in body


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_schema_keys_keep_the_authors_order(name):
    text = orjson.dumps(case(name, response_schema=SCHEMA).body())
    assert text.index(b"why") < text.index(b"ok\\" if name == BEDROCK else b'ok"')


CLOSED = SCHEMA | {"required": ["why", "ok"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (CLOSED, True),
        (CLOSED | {"properties": {"why": {"type": "array", "items": CLOSED}, "ok": {"$ref": "#"}}}, True),
        (SCHEMA, False),
        (CLOSED | {"required": ["why"]}, False),
        (CLOSED | {"properties": {"why": SCHEMA, "ok": CLOSED}}, False),
        (CLOSED | {"not": {}}, False),
        (CLOSED | {"properties": 3, "required": [[]]}, False),
    ],
)
def test_openai_is_asked_for_strict_output_only_where_it_would_accept_the_schema(schema, strict):
    assert case(OPENAI, response_schema=schema).body()["text"]["format"]["strict"] is strict


def test_required_fields_have_defaults():
    assert case(CLAUDE).body()["max_tokens"] == 4096
    assert case(OPENAI).body()["store"] is False


def test_extra_fields_merge_at_any_depth_and_may_replace_a_default():
    given = case(OPENAI, params={"effort": "low", "extra": {"reasoning": {"summary": "auto"}, "store": True}})

    assert given.body()["reasoning"] == {"effort": "low", "summary": "auto"}
    assert given.body()["store"] is True
    assert given.refused() == []


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_calls_share_no_outer_container_and_leave_the_spec_alone(name):
    extra = {"generationConfig": {"topK": 3}, "inferenceConfig": {"topP": 0.5}}
    given = case(name, tools=TOOLS, params={"stop": ["END"], "extra": extra})
    spec, expected = copy.deepcopy(given.spec), copy.deepcopy(given.body())

    for body in (given.body(), given.warm()):
        for value in body.values():
            if isinstance(value, dict | list):
                value.clear()

    assert given.spec == spec
    assert given.body() == expected


@pytest.mark.parametrize(
    ("name", "cap"),
    [
        (OPENAI, 0),
        ("openai:gpt-5.4", 16),
        (CHAT, 16),
        (CLAUDE, 0),
        (BEDROCK, 1),
        (GEMINI, 1),
        (COMPATIBLE, 1),
    ],
)
def test_a_warm_call_asks_for_the_least_output_that_the_provider_allows(name, cap):
    given = case(name, params={"max_tokens": 500})

    assert given.dialect.output_cap(given.body()) == 500
    assert given.dialect.output_cap(given.warm()) == cap


def test_openai_prewarms_a_lone_developer_message():
    body = case(OPENAI).warm()

    assert body["prompt_cache_options"] == {"mode": "explicit", "prewarm": True}
    assert [item["role"] for item in body["input"]] == ["developer"]


@pytest.mark.parametrize(
    ("fields", "cap"),
    [
        ({"response_schema": SCHEMA}, 1),
        ({"tools": TOOLS, "params": {"tool_choice": "required"}}, 1),
        ({"tools": TOOLS, "params": {"tool_choice": "find"}}, 1),
        ({"tools": TOOLS, "params": {"tool_choice": "auto"}}, 0),
        ({"params": {"extra": {"thinking": {"type": "enabled", "budget_tokens": 1024}}}}, 1025),
        ({"params": {"extra": {"thinking": {"type": "adaptive"}}}}, 0),
    ],
)
def test_claude_is_warmed_with_the_live_settings_and_a_cap_that_they_allow(fields, cap):
    given = case(CLAUDE, **fields)
    live = given.body()

    assert given.warm() | {"messages": live["messages"]} == live | {"max_tokens": cap}


def test_a_prefix_that_ends_in_user_text_is_warmed_without_a_second_user_turn():
    prefix = [Turn("user", [Block("FIXED", "5m")])]

    [message] = case(BEDROCK).warm(prefix)["messages"]

    assert message["content"] == [{"text": "FIXED"}, {"cachePoint": {"type": "default"}}, {"text": "."}]
    assert len(prefix[0].blocks) == 1


def test_deepseek_is_warmed_by_two_calls_with_different_tails():
    deepseek, other = case("compatible:deepseek-chat"), case(COMPATIBLE)

    first, second = deepseek.dialect.warm_calls(deepseek.model, deepseek.warm())

    assert first["messages"][:-1] == second["messages"][:-1]
    assert first["messages"][-1] != second["messages"][-1]
    assert other.dialect.warm_calls(other.model, other.warm()) == [other.warm()]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (OPENAI, {"tools", "response_schema", "effort", "extra.prompt_cache_key"}),
        (CHAT, {"tools", "response_schema", "effort", "extra.prompt_cache_key"}),
        (CLAUDE, {"tools", "response_schema", "effort", "tool_choice", "extra.speed"}),
        (BEDROCK, {"tools", "response_schema", "effort", "tool_choice"}),
        (GEMINI, {"tools", "tool_choice"}),
        (COMPATIBLE, {"tools", "effort", "extra.cache_salt"}),
    ],
)
def test_cache_keys_hold_only_what_the_provider_keys_on(name, keys):
    extra = {"prompt_cache_key": "a", "speed": "fast", "cache_salt": "b", "metadata": {"user_id": "c"}}
    params = {"max_tokens": 99, "temperature": 0.5, "effort": "low", "tool_choice": "find", "extra": extra}

    assert case(name, tools=TOOLS, response_schema=SCHEMA, params=params).keys().keys() == keys
    assert case(name, tools=TOOLS).keys() != case(name, tools=TOOLS[::-1]).keys()
    assert case(name).keys() == {}
