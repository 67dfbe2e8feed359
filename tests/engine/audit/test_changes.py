"""How often variables change, and what shakes a prefix."""

import json
from random import Random
from uuid import UUID

import pytest

from ondol.audit.auditing import audit
from ondol.audit.logs import Log
from tests.support.traffic import START, App, rules, words, write_log

RULES = rules(Random(0), 700)
CLAUDE = "anthropic:claude-sonnet-5-5"


@pytest.fixture
def group_of(tmp_path):
    def audited(lines, without=()):
        (group,) = audit(Log([write_log(tmp_path / "log", lines, without)])).groups
        assert not group.not_reproduced
        return group

    return audited


def lines_of(system, count=40, line=lambda n: {}, body=lambda rng: {}, model="claude-sonnet-5-5"):
    rng = Random(1)
    return [
        {
            "time": START + 10 * n,
            "request": {
                "model": model,
                "max_tokens": 9,
                "system": system(n, rng),
                "messages": [{"role": "user", "content": f"Question: {words(rng, 9)}"}],
            }
            | body(rng),
        }
        | line(n)
        for n in range(count)
    ]


def changes(group):
    measured = {each.name: each.changes for each in group.variables}
    assert measured == {name: group.spec["variables"][name]["changes"] for name in measured}
    return measured


def text_of(key):
    return words(Random(key), 40)


@pytest.mark.parametrize(
    ("values", "count", "declared"),
    [(6, 40, "rarely"), (20, 40, "session"), (35, 40, "request"), (3, 9, "request")],
)
def test_a_variable_is_as_slow_as_its_values_come_back_given_enough_requests(
    group_of, values, count, declared
):
    group = group_of(lines_of(lambda n, rng: f"{RULES}\n\n<shop>{text_of(n % values)}</shop>", count))
    assert changes(group) == {"shop": declared, "question": "request"}
    assert group.variables[0].evidence.startswith(f"{values} values in {count} requests")


def test_variables_with_few_values_each_but_many_together_do_not_share_a_breakpoint(group_of):
    def system(n, rng):
        return f"{RULES}\n\n<shop>{text_of(n % 7) * 3}</shop>\n<tone>{text_of(9 + n % 6)}</tone>"

    assert changes(group_of(lines_of(system))) == {"shop": "rarely", "tone": "request", "question": "request"}


def test_a_value_that_one_long_session_repeats_is_not_rare(group_of):
    def system(n, rng):
        return f"{RULES}\n\n<profile>{text_of(n // 5)}</profile>"

    named = lines_of(system, line=lambda n: {"session_id": f"s{n // 5}"})
    assert changes(group_of(named))["profile"] == "session"


@pytest.mark.parametrize("model", [CLAUDE, "openai:gpt-6.2-sol", "gemini:gemini-4-neon"])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("named chat", {"customer": "session", "question": "request"}),
        ("agent with a clock", {"current_time": "request", "question": "session"}),
    ],
)
def test_conversations_are_chained_by_their_histories_in_a_shuffled_log(group_of, model, kind, expected):
    group = group_of(App(kind, model, 100, conversations=12, size=600).lines(), without=["time", "response"])
    assert changes(group) == expected
    assert all("of 12 conversations" in each.evidence for each in group.variables)


def shuffled(rng, items):
    return rng.sample(items, len(items))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("clock", lambda n, rng: f"2027-01-04 10:{n // 8:02}"),
        ("clock", lambda n, rng: str(1_799_000_000 + rng.randrange(10**6))),
        ("id", lambda n, rng: str(UUID(int=rng.getrandbits(128)))),
        (
            "key_order",
            lambda n, rng: json.dumps(dict(shuffled(rng, [("plan", "gold"), ("seats", 4), ("eu", True)]))),
        ),
        ("item_order", lambda n, rng: ", ".join(shuffled(rng, ["billing", "export", "search", "themes"]))),
    ],
)
def test_what_shakes_a_prefix_is_named_with_its_place_and_no_value(group_of, kind, value):
    group = group_of(lines_of(lambda n, rng: f"You help.\nContext: {value(n, rng)}\n\n{RULES}"))
    shake = group.shakes[0]
    assert (shake.kind, shake.index, shake.line) == (kind, 0, 2)
    assert "on line 2 of message 1" in shake.message and value(0, Random(1)) not in group.model_dump_json()
    assert kind.endswith("order") or changes(group)[shake.variable] == "request"


def test_a_clock_at_the_end_and_a_date_shake_nothing(group_of):
    group = group_of(lines_of(lambda n, rng: f"Day: 2027-01-0{n // 7 + 1}\n\n{RULES}\n\nTime: 10:{n:02}:07"))
    assert group.shakes == [] and group.variables[0].changes == "rarely"


def test_tools_in_changing_order_cost_the_cache_that_one_order_keeps(group_of):
    tools = [
        {"name": name, "description": text_of(name), "input_schema": {"type": "object"}} for name in "abcde"
    ]

    def body(rng):
        marked = [{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}]
        return {"tools": shuffled(rng, tools), "system": marked}

    group = group_of(lines_of(lambda n, rng: RULES, body=body))
    assert [each.kind for each in group.shakes] == ["tool_order"]
    assert group.as_it_is.token_hit_rate < 0.3 and group.with_breakpoints.token_hit_rate > 0.9

    def with_keys_shuffled(rng):
        return {"tools": [dict(shuffled(rng, list(tool.items()))) for tool in tools]}

    assert [
        each.kind for each in group_of(lines_of(lambda n, rng: RULES, body=with_keys_shuffled)).shakes
    ] == ["key_order"]


def test_a_tool_with_a_value_in_its_text_shakes_the_prefix_and_is_not_cached(group_of):
    def body(rng):
        return {"tools": [{"name": "find", "description": words(rng, 9), "input_schema": {"type": "object"}}]}

    group = group_of(lines_of(lambda n, rng: RULES, body=body))
    assert [each.kind for each in group.shakes] == ["tool_text"]
    assert group.ttls == {"fixed": "off"} and group.saving_usd == pytest.approx(0)


@pytest.mark.parametrize("every", [2, 6])
def test_an_optional_value_that_never_comes_back_changes_per_request(group_of, every):
    def system(n, rng):
        return RULES + ("" if n % every else f"\n\nThe agent left this note: <note>{text_of(n)}</note>")

    assert changes(group_of(lines_of(system, 60)))["note"] == "request"


def test_a_chat_that_drops_its_old_turns_is_still_one_conversation(group_of):
    rng, lines = Random(2), []
    for chat in range(10):
        turns = []
        for _ in range(8):
            turns.append({"role": "user", "content": words(rng, 12)})
            system = f"{RULES}\n\n<profile>{text_of(chat)}</profile>"
            lines.append({"model": "claude-sonnet-5-5", "system": system, "messages": turns[-5:]})
            turns.append({"role": "assistant", "content": words(rng, 30)})
    group = group_of(lines)
    assert changes(group)["profile"] == "session" and "of 10 conversations" in group.variables[0].evidence
