"""Files of test cases, as spreadsheets, scripts and other tools write them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondol.compiler import compile_spec
from ondol.evaluation.cases import Case, case_lines
from ondol.evaluation.columns import columns_of
from ondol.evaluation.reading import read_cases
from ondol.files.text import FileError
from ondol.spec import Spec


def columns(content="{{ post }}", before=(), **variables):
    messages = [*before, {"role": "user", "content": content}]
    return columns_of(
        [compile_spec(Spec.parse({"model": "openai:x", "messages": messages, "variables": variables}))]
    )


POST = columns()
PRICED = columns("{{ post }} {{ price }}", price={"type": "number"})
CLEAN = [
    Case(name="a", variables={"post": 'Café, "hot"\nnow', "price": 12.5}, expected="food"),
    Case(name="b", variables={"post": "007", "price": 3}),
]
TABLE = 'case,post,price,expected\na,"Café, ""hot""\nnow",12.5,food\nb,007,3,\n'
LINES = b"".join(case_lines(CLEAN)).decode()


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\nMy cases;;;\n;;;\nName;Post ;{{ price }};Expected answer;;\n"
        'a;"Café, ""hot""\nnow";12,5;food \n\nb;007;3',
        'id\tpost\tprice\tideal\na\t"Café, ""hot""\nnow"\t12.5\tfood\nb\t007\t 3 \t\n',
        TABLE + TABLE,
        f"```csv\n{TABLE}```\n",
        LINES,
        f"# From the ticket queue\n\n{LINES}\n",
        f"[{','.join(LINES.splitlines())}]",
        "\n".join(case.model_dump_json(indent=2) for case in CLEAN),
        LINES.replace('"variables"', '"createdAt":1,"input"').replace("expected", "expectedOutput"),
        '{"case":"a","post":"Café, \\"hot\\"\\nnow","price":"12.5","expected":"food"}\n'
        '{"id":"b","post":"007","price":3}',
    ],
)
def test_each_way_of_saving_gives_the_same_cases(text):
    assert read_cases(text, PRICED).cases == CLEAN


def test_cells_take_the_types_of_their_variables():
    content = "{{ n }} {{ zip }} {{ tone }} {% if vip %}!{% endif %}{% for t in tags %}{{ t }}{% endfor %}"
    known = columns(content, [{"placeholder": "history"}], n={"type": "integer"}, tone={"default": "dry"})
    text = (
        'n,zip,tone,vip,tags,history\n3.0,1.50,,FALSE,"[""a""]",\n4,[1],warm,true,[],"[{""role"": ""user""}]"'
    )
    assert [case.variables for case in read_cases(text, known).cases] == [
        {"history": [], "n": 3, "zip": "1.50", "vip": False, "tags": ["a"]},
        {"history": [{"role": "user"}], "n": 4, "zip": "[1]", "tone": "warm", "vip": True, "tags": []},
    ]


def test_a_variable_keeps_its_column_whatever_it_is_called():
    (case,) = read_cases(
        "name,expected,case,ideal\nAda,soon,one,Hi", columns("{{ name }} {{ expected }}")
    ).cases
    assert case == Case(name="one", variables={"name": "Ada", "expected": "soon"}, expected="Hi")


def test_one_column_needs_no_quotes_and_can_hold_a_file():
    photo = "data:image/png;base64," + "A" * 200_000
    found = read_cases(f"post\nYes, please; now\n{photo}", POST).cases
    assert [case.variables["post"] for case in found] == ["Yes, please; now", photo]


def test_what_may_be_a_mistake_is_noted():
    assert read_cases("case,post,remark\na,Hi,x\na,Hi,x\nTotal,,", POST).notes == [
        "Repeats of an earlier case were left out: 1.",
        "Cases with an empty value: 1. The first is line 4.",
        "These are kept, but are no variables of the template: `remark`.",
        "No case has an expected answer. If one of those holds it, call it `expected`.",
    ]


def test_another_tool_s_answers_and_checks_are_not_dropped_in_silence():
    text = '{"inputs": {"post": "a"}, "outputs": {"topic": "pets"}}\n{"vars": {"post": "b"}, "assert": []}'
    assert read_cases(text, POST).notes == [
        "These fields were left out: `assert`, `outputs`.",
        "No case has an expected answer. If one of those holds it, call it `expected`.",
    ]
    assert read_cases(LINES, PRICED).notes == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no case"),
        ("Hi,3\nHo,4", "No row names the columns"),
        ("post\nHi", "Line 1: There is no column for `price`"),
        ("post,price,Post\na,1,b", "Two columns are called `post`"),
        ("post,price\nHi, you,3", "Line 2: It has more cells than the header"),
        ('post,price\na,1\n"Hi,3\nb,2', "Line 3: A quote is not closed"),
        ("post;price\nHi;1.250", "Line 2: `price` is `1.250`, which can be read in two ways"),
        ('post,price\nHi,"1,250"', "can be read in two ways"),
        ("post,price\nHi,$5", "must be a plain number"),
        ("post,price\nHi,", "Line 2: `price` needs a value"),
        ("case,post,price\na,Hi,1\na,Ho,1", "Line 2 and line 3 are both called `a`"),
        ('{"post":"a","price":1}\n{"post":', "Line 2: It is not valid JSON"),
        ('{"post":"a"}', "Line 1 has no value for `price`"),
        ('{"post":"a","price":1,"checks":[{"type":"like"}]}', "Line 1: `checks.0.type` must be"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(FileError, match=message):
        read_cases(text, PRICED)


TEXTS = st.text(st.sampled_from('ab ,;"\t\n|{[#é'), min_size=1).filter(lambda text: text == text.strip())


@settings(max_examples=60)
@given(st.lists(TEXTS, min_size=1, max_size=4, unique=True), st.sampled_from(",;\t"))
def test_any_text_comes_back_from_a_table_and_from_lines(posts, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("post", "expected"), *((post, "x") for post in posts)])
    cases = read_cases(table.getvalue(), POST).cases
    assert [case.variables["post"] for case in cases] == posts
    assert read_cases(b"".join(case_lines(cases)).decode(), POST).cases == cases
