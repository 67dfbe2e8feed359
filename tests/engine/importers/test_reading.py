import json
import random
import shlex
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.errors import SpecError
from ondol.importers.reading import Upload, read_uploads
from ondol.importers.translate import literal, name_for
from ondol.rendering import Renderer
from ondol.spec import Spec
from tests.support.samples import FILES, LANGFUSE, ODD, REQUEST, SECRET, entry, with_an_odd_value

MODEL = "compatible:fallback"


def read(files, model=MODEL):
    texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
    return read_uploads([Upload(name=name, text=text) for name, text in texts.items()], model)


def only(name, text=None):
    archive, unread = read({name: FILES[name] if text is None else text})
    assert not unread
    return archive.templates[-1]


def rendered(content, **variables):
    compiled = compile_spec(Spec.parse({"model": MODEL, "messages": [{"role": "user", "content": content}]}))
    return (
        Renderer(compiled, Catalog().model(MODEL), bytes(32))
        .render(variables)
        .request["messages"][0]["content"]
    )


def test_a_langfuse_export_keeps_versions_labels_and_composition():
    archive, _ = read({"a.json": LANGFUSE})
    triage = archive.templates[1]
    assert (triage.name, triage.title, triage.tags) == ("support.triage", "Support/Triage", ["support"])
    assert {label.name: label.version for label in triage.labels} == {
        "production": 1,
        "staging": 2,
        "label-2": 2,
    }
    assert [version.partials for version in triage.versions] == [{"shared.tone": 1}, {"shared.tone": 2}]
    assert [text.content for text in archive.partials[0].versions] == [
        "Be warm.",
        "Be brief, {{ user_name }}.",
    ]
    assert triage.versions[1].spec == {
        "model": "openai-chat:gpt-4o",
        "params": {"temperature": 0.2},
        "messages": [
            {"role": "system", "content": "{% include 'shared.tone' %} 100{{ '{%' }} {{ '{#' }}1"},
            {"placeholder": "chat_history"},
            {"role": "user", "content": "{{ a_b }}"},
        ],
    }
    assert "The variable `user name` is now `user_name`." in triage.notes


@given(st.text("{}%#'a \n-", max_size=12))
def test_text_that_looks_like_jinja_renders_as_it_was(text):
    assert rendered(f"x{literal(text)}{{{{ a }}}}{literal(text)}x", a="!") == f"x{text}!{text}x"


@pytest.mark.parametrize(
    ("name", "now"), [("true", "true_"), ("1st", "_1st"), ("a.b", "a_b"), ("이름", "이름")]
)
def test_any_langfuse_variable_can_be_filled(name, now):
    content = (
        only("a.json", [entry("a", 1, f'{{{{{name}}}}} {{{{"b": 1}}}}')]).versions[0].spec["messages"][0]
    )
    assert rendered(content["content"], **{now: "x"}) == 'x {{"b": 1}}'


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("@@@langfusePrompt:name=gone|version=1@@@", "not in the export"),
        ("@@@langfusePrompt:name=a|version=2@@@", "include each other"),
        ("{{a-b}} {{a b}}", "would both be `a_b`"),
        ([{"role": "tool", "content": "x"}], "follows no call"),
    ],
)
def test_a_version_that_cannot_come_in_says_why_and_spares_the_others(prompt, cause):
    template = only("a.json", [entry("a", 1, "Fine"), entry("a", 2, prompt)])
    assert [version.number for version in template.versions] == [1]
    assert cause in template.losses[0]


@pytest.mark.parametrize(
    ("prompt", "expected", "note"),
    [
        ("{{{a}}} {b: {{a}}}", "x {b: x}", ""),
        ('{{"b": "{{a}}"}}', '{{"b": "x"}}', "hold no name"),
        ("{% if a %}{{ a }}{% endif %}", "{% if a %}x{% endif %}", "Jinja's tags stay as text"),
    ],
)
def test_a_variable_is_found_between_other_braces(prompt, expected, note):
    template = only("a.json", [entry("a", 1, prompt)])
    assert rendered(template.versions[0].spec["messages"][0]["content"], a="x") == expected
    assert note in " ".join(template.notes)


def test_numbers_in_quotes_are_numbers():
    config = {"temperature": "0.5", "maxTokens": "200", "stop": "7"}
    spec = only("a.json", [entry("a", 1, "Hi", config=config)]).versions[0].spec
    assert spec["params"] == {"temperature": 0.5, "max_tokens": 200, "stop": ["7"]}


def test_the_model_that_a_prompt_is_given_does_not_refuse_its_settings():
    config, model = {"temperature": 0.7, "top_k": 5, "max_tokens": 9}, "anthropic:claude-sonnet-5-5"
    entries = [entry("a", 1, "Hi", config=config), entry("b", 1, "Hi", config=config | {"model": model})]
    given, named = read({"a.json": entries}, model)[0].templates
    assert given.versions[0].spec["params"] == {"max_tokens": 9}
    assert "`temperature` is left out, since that model refuses it." in given.notes
    assert named.versions[0].spec == given.versions[0].spec


def test_different_names_stay_different():
    archive, _ = read({"a.json": [entry(name, 1, name) for name in ("a-b", "A b", "요약", "번역")]})
    names = [template.name for template in archive.templates]
    assert names[0] == "a-b"
    assert len(set(map(name_for, names))) == 4


def test_prompty_version_1():
    template = only("trip.prompty")
    assert template.versions[0].spec == {
        "model": "openai-chat:gpt-4o",
        "params": {"max_tokens": 300},
        "messages": [
            {"role": "system", "content": "You plan walks."},
            {"placeholder": "earlier"},
            {"role": "user", "content": "Plan one in {{town}}."},
        ],
        "variables": {"town": {"type": "string", "example": "Jeonju"}},
    }
    assert "`model.parameters.tools` is left out" in template.notes[0]


def test_prompty_version_2():
    schema = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
    assert only("helper.prompty").versions[0].spec == {
        "model": "anthropic:claude-sonnet-5-5",
        "params": {"max_tokens": 200},
        "tools": [{"name": "lookup", "parameters": schema}],
        "messages": [
            {"role": "system", "content": "Help."},
            {"placeholder": "talk"},
            {"role": "user", "content": "{{question}}"},
        ],
        "variables": {"question": {"type": "string"}, "talk": {"default": []}},
    }


def test_a_strict_prompty_schema_requires_all_and_lets_the_optional_be_null():
    fields = "[{name: a, kind: array, required: true}, {name: b, kind: string, enumValues: [x]}]"
    tool = f"{{name: t, kind: function, strict: true, parameters: {fields}}}"
    spec = only("a.prompty", f"---\noutputs: {fields}\ntools: [{tool}]\n---\nHi").versions[0].spec
    assert spec["response_schema"] == spec["tools"][0]["parameters"]
    assert spec["response_schema"] == {
        "type": "object",
        "properties": {
            "a": {"type": "array", "items": {"type": "string"}},
            "b": {"type": ["string", "null"], "enum": ["x", None]},
        },
        "required": ["a", "b"],
        "additionalProperties": False,
    }


def test_a_request_reads_the_same_alone_or_in_a_curl_command():
    command = f"curl https://example.com \\\n -H 'x-api-key: {SECRET}' -d {shlex.quote(json.dumps(REQUEST))}"
    spec = only("pasted.txt", command).versions[0].spec
    assert spec == only("sorter.json").versions[0].spec
    assert spec == only("pasted.txt", f"```json\n{FILES['sorter.json']}\n```\n").versions[0].spec
    assert spec["messages"][1] == {"role": "user", "content": "Sort {{ item }}"}
    assert spec["params"] == {"max_tokens": 100, "tool_choice": "auto"}
    assert list(spec["tools"][0]["parameters"]["properties"]) == ["z", "a"]


BODY = shlex.quote(json.dumps(REQUEST))
CALL = ", ".join(f"{name}={value!r}" for name, value in REQUEST.items())


@pytest.mark.parametrize(
    "code",
    [
        f"# Sort it\nexport KEY={SECRET}\n$ curl -s https://example.com --data={BODY}",
        f"answer=$(curl -s https://example.com -d{BODY})\necho that's all",
        f"curl https://example.com -d @- <<'EOF'\n{json.dumps(REQUEST, indent=1)}\nEOF\n",
        f"import anthropic\nanthropic.Anthropic(api_key={SECRET!r}).messages.create({CALL})",
        f"```python\nwith c.messages.stream({CALL}, extra_headers={{'a': {SECRET!r}}}) as s:\n  pass\n```",
        f"body = {REQUEST!r}\nreply = await client.messages.create(**body)",
    ],
    ids=range(6),
)
def test_a_request_is_found_in_a_script_or_a_python_call(code):
    template = only("pasted.txt", code)
    assert template.versions[0].spec == only("sorter.json").versions[0].spec
    assert SECRET not in repr(template)


def test_what_a_python_call_computes_is_a_variable_or_is_named():
    code = """
RULES = "Be brief. " + "Be kind."
def ask(post, town):
    turns = [{"role": "system", "content": RULES}, {"role": "user", "content": f"{town}: {{{post}}}"}]
    gpt.chat.completions.create(model="gpt-4o", messages=turns, tools=tools(), presence_penalty=-0.5)
    gpt.chat.completions.create(model="other", messages=[])
"""
    template = only("pasted.txt", code)
    system, user = template.versions[0].spec["messages"]
    assert (system["content"], rendered(user["content"], town="A", post="B")) == (
        "Be brief. Be kind.",
        "A: {B}",
    )
    assert template.versions[0].spec["params"] == {"extra": {"presence_penalty": -0.5}}
    assert template.notes[:2] == [
        "Only the first request is read.",
        "`tools` is left out: the program computes it.",
    ]


@pytest.mark.parametrize(
    ("code", "content"),
    [
        ('text = f"Sort {post.body} well."', "Sort {{ post_body }} well."),
        ('text = textwrap.dedent("""\n  Sort.\n  Be kind.\n""").strip()', "Sort.\nBe kind."),
        ('text = "Sort."\nprint(text.upper())', "Sort."),
        ('text = input("Your post: ").strip()', "{{ text }}"),
        ('text = "\\n".join(posts)', "{{ text }}"),
    ],
)
def test_text_that_python_code_writes_out_is_kept(code, content):
    template = only("pasted.txt", f"{code}\nc.responses.create(input=text)")
    assert template.versions[0].spec["messages"] == [{"role": "user", "content": content}]


def test_a_python_name_among_settings_is_no_variable():
    tools = "[{'name': 'save', 'parameters': {'properties': {'text': SCHEMA}}}]"
    template = only(
        "pasted.txt", f"c.responses.create(model='gpt-6-sol', input=q, text=config, tools={tools})"
    )
    assert template.versions[0].spec.keys() == {"model", "messages"}
    assert template.notes[:2] == [
        f"`{name}` is left out: the program computes it." for name in ("text", "tools")
    ]


def test_a_prompt_that_quotes_code_stays_a_prompt():
    text = (
        f"# Support\nYou help with our API, such as:\ncurl https://example.com -d {BODY}\nc.messages.create()"
    )
    assert only("a.md", text).versions[0].spec["messages"] == [{"role": "user", "content": text}]


def test_a_request_to_the_responses_api():
    text = {"format": {"type": "json_schema", "schema": {"type": "object"}}, "verbosity": "low"}
    body = {
        "model": "gpt-6-sol",
        "instructions": "Sort.",
        "input": "Hi",
        "reasoning": {"effort": "low"},
        "text": text,
    }
    assert only("a.json", body).versions[0].spec == {
        "model": "openai:gpt-6-sol",
        "response_schema": {"type": "object"},
        "params": {"effort": "low", "extra": {"text": {"verbosity": "low"}}},
        "messages": [{"role": "system", "content": "Sort."}, {"role": "user", "content": "Hi"}],
    }


def test_a_file_that_another_includes_becomes_a_partial():
    archive, _ = read({name: FILES[name] for name in ("greet.j2", "parts/Head.j2")})
    (template,), (partial,) = archive.templates, archive.partials
    assert (
        template.versions[0].spec["messages"][0]["content"] == "{% include 'parts.head' %} Hello {{ name }}"
    )
    assert (partial.name, partial.versions[0].content) == ("parts.head", "Dear reader.")


@pytest.mark.parametrize(
    ("source", "path", "found"),
    [
        ("all/sales/ask.j2", "base.j2", "all.sales.base"),
        ("all/sales/ask.j2", "./base.j2", "all.sales.base"),
        ("all/help/ask.j2", "../sales/base.j2", "all.sales.base"),
        ("all/help/ask.j2", "sales/base.j2", "all.sales.base"),
        ("ask.j2", "base.j2", "base.j2"),
    ],
)
def test_of_files_with_one_name_the_one_that_is_meant_is_taken_or_none(source, path, found):
    files = {"all/sales/base.j2": "Sell.", "all/help/base.j2": "Help.", source: f"{{% extends '{path}' %}}"}
    template = read(files)[0].templates[-1]
    assert template.versions[0].spec["messages"][0]["content"] == f"{{% extends '{found}' %}}"


@pytest.mark.parametrize(("name", "role"), [("system_en.txt", "system"), ("systematic-review.txt", "user")])
def test_a_word_that_only_begins_like_system_makes_no_system_message(name, role):
    assert only(name, "Be kind.").versions[0].spec["messages"][0]["role"] == role


def test_no_key_comes_along_and_line_ends_change_nothing():
    archive, _ = read(FILES)
    assert SECRET not in repr(archive)
    assert read({name: "\ufeff" + text.replace("\n", "\r\n") for name, text in FILES.items()})[0] == archive


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"messages": [\n,', "Line 2: It is not valid JSON"),
        ("a.json", '{"weather": 1}', "not an export"),
        ("a.json", {"messages": "Hi"}, "not a list"),
        ("a.txt", "const r = await c.messages.create({model: 'a'});", "Line 1: This code is not Python"),
        ("a.txt", "{model: 'a', messages: []}", "not valid JSON"),
        ("a.json", {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "must be text"),
        ("a.txt", "m = []\nm.append(a)\nc.messages.create(messages=m)", "Line 3: The program computes"),
        ("a.txt", "a = 'Hi {}'\nb = a.format(c)\nc.responses.create(input=b)", "computes `input`"),
        ("a.txt", "import a\na += 'Be kind.'\nc.responses.create(input=a)", "computes `input`"),
        ("a.txt", "c.responses.create(input='\\ud800')", "not valid JSON data"),
        ("a.txt", f"Invoke-RestMethod -Headers @{{key='sk-proj-{'a' * 30}'}}", "holds a provider's key"),
        pytest.param("a.txt", f"c.responses.create(input={'a+' * 50_000}a)", "too deep", id="deep"),
        pytest.param(
            "a.txt",
            f"a = '{'x' * 999}'\nb = [{'a,' * 99}]\nc.responses.create(input=[{'b,' * 99}])",
            "limit of 4 MB",
            id="names that repeat",
        ),
        ("a.csv", "a,b", "files that end in"),
        ("a.txt", " \n", "empty"),
        ("a.prompty", "---\nmodel:\n  apiType: embedding\n---\nx", "`embedding` API"),
        ("a.prompty", "{% if a %}\nuser:\nHi\n{% endif %}", "spans several messages"),
        ("a.prompty", "{% for m in a %}\n{{m.role}}:\n{{m.text}}{% endfor %}", "computes a message's role"),
        (
            "a.json",
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "Send this `image` block in a placeholder",
        ),
    ],
)
def test_a_file_that_cannot_come_in_says_why(name, text, cause):
    archive, (outcome,) = read({name: text})
    assert cause in outcome.problems[0]
    assert not archive.templates


def damaged(name, text, rng):
    if name.endswith(".json") and rng.random() < 0.8:
        return json.dumps(with_an_odd_value(json.loads(text), rng))
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    odd = f"{lines[at].partition(':')[0]}: {json.dumps(rng.choice(ODD))}"
    lines[at : at + rng.randint(1, 4)] = [
        rng.choice([odd, odd, rng.choice(lines), lines[at][: rng.randrange(20)]])
    ]
    return "\n".join(lines)


def test_damaged_files_are_read_or_refused_and_never_crash():
    rng, refused = random.Random(7), 0
    for name, text in list(FILES.items())[:4] * 400:
        archive, unread = read({name: damaged(name, text, rng)})
        refused += len(unread)
        for version in (version for template in archive.templates for version in template.versions):
            with suppress(SpecError):
                Spec.parse(version.spec)
    assert 100 < refused < 1500


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("gpt-5.4", "openai-chat:gpt-5.4"),
        ("anthropic/claude-sonnet-5.5", "compatible:anthropic/claude-sonnet-5.5"),
    ],
)
def test_a_request_keeps_its_own_cache_key_and_its_gateways_name_for_the_model(model, name):
    body = {"model": model, "prompt_cache_key": "shop", "messages": [{"role": "user", "content": "Hi"}]}
    spec = only("call.json", body).versions[0].spec

    assert (spec["model"], spec["params"]) == (name, {"extra": {"prompt_cache_key": "shop"}})
