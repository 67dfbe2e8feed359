"""When an answer passes."""

import pytest

from ondol.evaluation.cases import Case, Check
from ondol.evaluation.checks import failure, needs_reference
from ondol.evaluation.outputs import Output

SEOUL, BUSAN = ({"name": "find", "arguments": {"city": city}} for city in ("Seoul", "Busan"))
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def why(kind, answer, expected=None, old="", schema=SCHEMA, **fields):
    answer, old = (each if isinstance(each, Output) else Output(each) for each in (answer, old))
    return failure(Check(type=kind, **fields), answer, expected, old, schema)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("Billing.", " **billing**\n", True),
        ('"billing"', "billing", True),
        ("It is eligible", "It is not eligible", False),
        (".5", "5", False),
        ("-5", "5", False),
        ("42", "42.0", True),
        ("12345678901234567890123", "12345678901234567890124", False),
        ('```json\n{"a": 1, "b": [2]}\n```', '{"b":[2.0],"a":1}', True),
        ('{"a": 1}', '{"a": true}', False),
        ('{"id": "aB"}', '{"id": "ab"}', False),
        ("[1, 2]", "[2, 1]", False),
        (Output("Let me look.", [SEOUL, BUSAN]), Output("", [BUSAN, SEOUL]), True),
        (Output("", [SEOUL]), Output("", [BUSAN]), False),
        (Output("Seoul", [SEOUL]), "Seoul", False),
        ("", "", False),
    ],
)
def test_which_answers_agree(one, other, agree):
    assert (why("equals", one, old=other) is None) == (why("equals", other, old=one) is None) == agree


def test_an_expected_answer_is_text_or_json():
    assert why("equals", '{"a": 1}', {"a": 1}) is why("equals", '{"a": 1}', '{"a":1}') is None
    assert why("equals", "False.", False) is why("equals", Output("", [SEOUL]), SEOUL) is None
    assert why("equals", "0", 1, old="0") == "It differs from the expected answer."


def test_contains_looks_for_whole_words_where_a_script_has_spaces():
    assert why("contains", "No, it is not.", "no") is why("contains", "환불을 원합니다", value="환불") is None
    assert why("contains", "I do not know", "no") == "It does not contain `no`."
    assert why("contains", "It is 15", 5)


def test_a_json_field_is_compared_with_a_value_the_expected_answer_or_the_old_one():
    answer = '{"items": [{"n": 3}], "why": "Because"}'
    for reference in (
        {"value": "3"},
        {"expected": 3},
        {"expected": answer},
        {"old": '{"items": [{"n": 3}]}'},
    ):
        assert why("json_field", answer, field="items.0.n", **reference) is None
    assert why("json_field", answer, 4, field="items.0.n") == "`items.0.n` is `3`, and not `4`."
    assert why("json_field", answer, 3, field="items.1.n") == "It has no field `items.1.n`."
    assert why("json_field", Output("", [SEOUL]), "seoul", field="arguments.city") is None


def test_a_tool_call_is_checked_by_its_name():
    calls = Output("", [SEOUL, {"name": "book", "arguments": {}}])
    assert why("calls_tool", calls, value="find") is why("calls_tool", "Hi", old="Hello") is None
    assert (
        why("calls_tool", calls, old=Output("", [BUSAN]))
        == "It calls `book`, `find`, and should call `find`."
    )
    assert why("calls_tool", "Hi", "find") == "It calls no tool, and should call `find`."


def test_a_schema_is_checked_and_fetches_nothing(endpoint, tmp_path):
    assert why("schema", '{"n": 1}') is None
    assert why("schema", '{"n": "1"}').startswith("It does not fit the response schema at `n`")
    (tmp_path / "any.json").write_text("{}")
    for address in (endpoint.url, (tmp_path / "any.json").as_uri()):
        assert "another document" in why("schema", "{}", schema={"$ref": address})
    assert not endpoint.requests


def test_the_old_version_is_asked_twice_only_where_its_answer_is_the_reference():
    bare, absolute = Case(variables={}), [Check(type="schema"), Check(type="contains", value="a")]
    assert needs_reference(bare, [*absolute, Check(type="judge")])
    assert not needs_reference(bare, absolute)
    assert not needs_reference(Case(variables={}, expected=False), [Check(type="equals")])
