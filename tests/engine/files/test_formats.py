import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondol.files.formats import digest, read_partial, read_template, write_partial, write_template
from ondol.files.text import FileError, read_text, tidy
from ondol.spec import Spec

TRAPS = [
    *("{% user %}", "\\{% system %}", "{% placeholder x %}", "{% partial %}", '{% user end="\\n" %}', "---"),
    *(
        "\n",
        "\r",
        "\r\n",
        " ",
        "\t",
        "\\",
        "\\r",
        "\\u0041",
        "\0",
        "\ufeff",
        "\x85",
        "\u2028",
        "\xa0",
        "한😀",
    ),
    *("no", "off", "1e3", "0o7", "007", "1_000", "1:30", "2027-01-02", "~", "nUll", ".inf", "+1", "1.", "<<"),
    *("*a", "&a", "!x", "# c", ": ", "- ", "'", '"', "|", "...", "=", "?"),
]
texts = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4), max_size=5).map("".join)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | texts
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
messages = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "user", "assistant"]), "content": texts}
) | st.fixed_dictionaries({"placeholder": st.sampled_from(["history", "escaped", "end", "기록"])})
specs = st.fixed_dictionaries(
    {"model": st.just("openai:gpt-6-sol"), "messages": st.lists(messages, min_size=1, max_size=3)},
    optional={
        "response_schema": st.none() | st.dictionaries(texts, values, max_size=3),
        "variables": st.dictionaries(texts, st.fixed_dictionaries({"default": values}), max_size=2),
    },
)

FILE = """\
---
# Owned by support.
model: anthropic:claude-sonnet-5-5
variables:
  # The post's language.
  language: {default: no}  # Norwegian
cache:
  ttl: off
---
{% system %}
Be brief.

{% placeholder history %}

{% user end="\\n" %}
{{ post }}
"""


def exactly(spec):
    return {name: orjson.dumps(value) for name, value in Spec.parse(spec).to_json().items()}


def saved(text):
    return tidy(text.encode().decode())


@settings(max_examples=300)
@given(specs)
def test_a_file_holds_any_spec_exactly_however_its_lines_end(spec):
    text = write_template(spec)
    for form in (text, "\ufeff" + text.replace("\n", "\r\n"), text.removesuffix("\n"), text + "\n\n"):
        assert exactly(read_template(saved(form)).spec) == exactly(spec)


@given(specs, specs)
def test_any_spec_can_replace_any_other(old, new):
    text = write_template(new, like=read_template(write_template(old)))
    assert exactly(read_template(saved(text)).spec) == exactly(new)


@settings(max_examples=300)
@given(texts)
def test_a_file_holds_any_partial_exactly(content):
    assert read_partial(saved(write_partial(content))).text == content


def test_a_file_reads_as_its_author_meant():
    assert read_template(FILE).spec == {
        "model": "anthropic:claude-sonnet-5-5",
        "variables": {"language": {"default": "no"}},
        "cache": {"ttl": "off"},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"placeholder": "history"},
            {"role": "user", "content": "{{ post }}\n"},
        ],
    }


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("1e3", 1000.0),
        ("2027-01-02", "2027-01-02"),
        ("1:30", "1:30"),
        ("007", "007"),
        ("{1: on}", {"1": "on"}),
    ],
)
def test_values_are_read_as_json_would_have_them(typed, value):
    spec = read_template(FILE.replace("default: no", f"default: {typed}")).spec
    assert spec["variables"]["language"]["default"] == value


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("cache:", "model: openai:x\ncache:", 7, "set twice"),
        ("ttl: off", "ttl: *other", 8, "aliases"),
        ("ttl: off", "ttl: !!python/name:print", 8, "tags"),
        ("ttl: off", "ttl: " + "[" * 70 + "]" * 70, 8, "64 levels"),
        ("ttl: off", "ttl: " + "[" * 100_000, 8, "nest"),
        ("ttl: off", "ttl: 1e999", 8, "too large"),
        ("ttl: off", "tll: off", 8, "cache.tll"),
        ("{% system %}\n", "", 10, "must stand under"),
        ("{% system %}", "{% system %} Hello", 10, "alone on its line"),
        ("history %}\n", "history %}\nLost text", 13, "has no text"),
        ("history", "my-history", 13, "placeholder"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_fault_is_named_with_its_line(old, new, line, cause):
    with pytest.raises(FileError, match=cause) as raised:
        read_template(FILE.replace(old, new))
    assert raised.value.line == line


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_by_name(tmp_path, encoding):
    (path := tmp_path / "a.ondol").write_text(FILE + "café", encoding=encoding)
    with pytest.raises(FileError, match="UTF-8"):
        read_text(path)


def test_rewriting_a_file_keeps_its_comments():
    file = read_template(FILE)
    assert write_template(file.spec, like=file) == FILE
    text = write_template(file.spec | {"variables": {"post": {"changes": "rarely"}}}, like=file)
    assert all(
        comment in text for comment in ("# Owned by support.", "# The post's language.", "# Norwegian")
    )


def test_the_order_of_a_schema_is_a_change_but_that_of_fields_is_not():
    spec = read_template(FILE).spec
    assert digest(spec) == digest(dict(reversed(spec.items())))
    assert digest(spec | {"response_schema": {"a": 1, "b": 2}}) != digest(
        spec | {"response_schema": {"b": 2, "a": 1}}
    )
