"""An import renders as its source did, or its report says what changed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.importers.braces import from_python
from ondol.importers.reading import Upload, read_uploads
from ondol.importers.translate import Variables
from ondol.rendering import Renderer
from ondol.spec import Spec
from tests.engine.importers.test_reading import rendered
from tests.support.samples import SECRET, entry

MODEL = "compatible:fallback"
PHOTO = "https://example.com/a.png"
HI = [{"role": "user", "content": "Hi"}]


class Imported:
    def __init__(self, name, text, others=(), **options):
        files = {name: text if isinstance(text, str) else json.dumps(text), **dict(others)}
        uploads = [Upload(name=name, text=text) for name, text in files.items()]
        archive, unread = read_uploads(uploads, MODEL, **options)
        self.partials = {each.name: each.versions[0].content for each in archive.partials}
        self.problems = " ".join(
            [why for each in unread for why in each.problems]
            + [why for each in archive.templates for why in each.losses]
        )
        if not self.problems:
            self.template = archive.templates[0]
            self.spec, self.notes = self.template.versions[0].spec, " ".join(self.template.notes)

    def request(self, **variables):
        assert not self.problems
        compiled = compile_spec(Spec.parse(self.spec), self.partials.get)
        return Renderer(compiled, Catalog().model(self.spec["model"]), bytes(32)).render(variables).request

    def turns(self, **variables):
        return [(each["role"], each["content"]) for each in self.request(**variables)["messages"]]


@pytest.mark.parametrize(
    "wrap", [lambda text: ("a.txt", text), lambda text: ("a.json", [entry("a", 1, text)])]
)
def test_single_braces_are_filled_in_where_that_is_clear_and_asked_about_where_not(wrap):
    clear = Imported(*wrap('Answer {q} as {{"a": {{"b": {n:.1f}}}}}.'))
    assert clear.turns(q="why", n=2) == [("user", 'Answer why as {"a": {"b": 2.0}}.')]
    assert "now variables: `{q}`, `{n}`" in clear.notes
    for unclear in ("{{a}} {b}", 'As {"a": 1} {b}', "${HOME} {b}"):
        assert "not clear whether `{b}`" in Imported(*wrap(unclear)).problems
    for braces, text in {"text": "1 {b}", "both": "1 2", "python": "{a} 2"}.items():
        assert Imported(*wrap("{{a}} {b}"), braces=braces).turns(a=1, b=2) == [("user", text)]
    for plain in ('Give {"a": 1}.', r"\frac{a}{b} in ${HOME}", "{name: string}"):
        assert Imported(*wrap(plain)).turns() == [("user", plain)]


@pytest.mark.parametrize("name", ["a.j2", "a.prompt"])
def test_a_jinja_file_stays_jinja(name):
    imported = Imported(name, "{{ a | upper }} {b}")
    assert imported.turns(a="x") == [("user", "X {b}")]
    assert "are not filled in: `{b}`" in imported.notes


def test_the_files_that_a_template_extends_or_imports_from_become_partials():
    others = {"Base.j2": "[{% block a %}{% endblock %}]", "m.j2": "{% macro hi() %}Hi{% endmacro %}"}
    child = "{% extends 'Base.j2' %}{% block a %}{% from 'm.j2' import hi %}{{ hi() }}{% endblock %}"
    assert Imported("a.j2", child, others).turns() == [("user", "[Hi]")]


@given(
    st.lists(st.sampled_from(["{{", "}}", "{a}", "{a:>3}", "{b[0]}", "%", "#", "'", " ", "\n"]), max_size=9)
)
def test_a_python_format_renders_as_python_fills_it(pieces):
    text, values = f"x{''.join(pieces)}x", {"a": "{", "b": ["y"]}
    assert rendered(from_python(text, Variables([])), **values) == text.format(**values)


def test_a_text_file_says_what_it_became():
    assert "2 lines of `---`" in Imported("all.txt", "One\n---\nTwo\n---\nThree").notes
    assert Imported("a/System_prompt.txt", "Be kind.").spec["messages"][0]["role"] == "system"
    assert Imported("system.txt", "Be kind.", role="user").spec["messages"][0]["role"] == "user"
    assert Imported("a.json", [entry("a", 1, "Hi")], role="system").spec["messages"][0]["role"] == "system"
    assert Imported("고객응대.prompty", "user:\nHi").template.title == "고객응대"
    assert Imported("고객응대.prompty", "---\nname: Help\n---\nHi").template.title == "고객응대 (Help)"


@pytest.mark.parametrize(
    ("given", "more", "model", "note"),
    [
        ("anthropic/claude-sonnet-4.6", {"system": "A"}, "anthropic:claude-sonnet-4-6", "is now"),
        ("anthropic/claude-sonnet-4.6", {}, "compatible:anthropic/claude-sonnet-4.6", "gateway"),
        ("claude-sonnet-4.6", {}, "anthropic:claude-sonnet-4-6", "is now"),
        ("azure/shop", {}, "openai-chat:shop", "deployment"),
        ("bedrock/converse/us.amazon.nova-pro-v1:0", {}, "bedrock:us.amazon.nova-pro-v1:0", "is now"),
        ("vertex_ai/gemini-2.5-pro", {}, "gemini:gemini-2.5-pro", "is now"),
        ("openai/gpt-oss-20b", {}, "compatible:openai/gpt-oss-20b", "gateway"),
        ("gpt-5", {"temperature": 0.2}, "openai-chat:gpt-5", "`temperature`"),
        ("gpt-99", {"temperature": 0.2}, "openai-chat:gpt-99", "not in the stock catalog"),
    ],
)
def test_a_model_is_the_right_one_or_has_a_note(given, more, model, note):
    imported = Imported("a.json", {"model": given, "messages": HI} | more)
    assert imported.spec["model"] == model
    assert note in imported.notes


def test_a_request_keeps_its_parts_and_names_what_it_loses():
    blocks = [{"type": "text", "text": text} for text in ("Part one.", "Part two.")]
    schema = {"name": "ticket", "description": "A ticket.", "schema": {"type": "object"}}
    tools = [{"type": "function", "function": {"name": "find", "defer_loading": True, "colour": "red"}}]
    body = {"model": "gpt-4o", "messages": [{"role": "user", "name": "kim", "content": blocks}], "user": "7"}
    imported = Imported("a.json", body | {"response_format": {"json_schema": schema}, "tools": tools})
    assert imported.spec["messages"] == [{"role": "user", "content": "Part one.\n\nPart two."}]
    assert imported.request()["response_format"]["json_schema"] == schema | {"strict": False}
    assert imported.spec["tools"] == [{"name": "find", "defer_loading": True}]
    assert all(f"left out: `{name}`." in imported.notes for name in ("name", "colour", "user"))


def test_a_providers_tools_and_langfuses_config_come_along_without_keys():
    search = {"type": "web_search_20260209", "name": "web_search", "max_uses": 2}
    tools = [search, {"type": "mcp", "authorization": SECRET}]
    config = {"model": "claude-sonnet-5-5", "tools": tools, "locale": "ko", "a": {"apiKey": SECRET}}
    imported = Imported("a.json", [entry("a", 1, "Hi", config=config)])
    assert (imported.request()["tools"], imported.spec["config"]) == ([search], {"locale": "ko"})
    assert "`mcp` is left out" in imported.notes and "left out: `a`" in imported.notes


def test_a_partial_with_roles_is_written_out():
    others = {"_tone.prompt": '{{role "system"}}\nBe kind.\n{{role "user"}}\n'}
    imported = Imported("a.prompt", "{{> tone}}\nHi", others)
    assert imported.turns() == [("system", "Be kind."), ("user", "Hi")]
    assert "`tone` is written out" in imported.notes and not imported.partials


def lc(kind, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": kwargs}


@pytest.mark.parametrize(
    ("name", "text", "variables"),
    [
        (
            "a.json",
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": PHOTO}}]}]},
            {},
        ),
        (
            "a.json",
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {"url": "{{a}}"}}]}]},
            {"a": PHOTO},
        ),
        ("a.json", lc("ImagePromptTemplate", template={"url": "https://example.com/{a}.png"}), {"a": "a"}),
        ("a.prompt", "---\n---\n{{#each a}}{{media url=this}}{{/each}}", {"a": [PHOTO]}),
        ("a.prompty", "user:\n![photo]({{a}})", {"a": PHOTO}),
        ("a.prompty", "---\ninputs: {a: {kind: image}}\n---\n{{a}}", {"a": PHOTO}),
    ],
)
def test_an_image_comes_along(name, text, variables):
    assert Imported(name, text).turns(**variables) == [
        ("user", [{"type": "image_url", "image_url": {"url": PHOTO}}])
    ]


DOTPROMPT = """# A licence

---
model: googleai/gemini-2.5-pro
config: {temperature: 0.5, topK: 3, apiKey: secret}
tools: [weather]
input:
  schema:
    town: string, where to walk
    pace?: string
  default: {town: Jeonju}
output:
  schema:
    stops(array, in order): string
    mood?(enum): [calm]
---
{{role "system"}}
{{> tone manner="warm"}}
{{history}}
{{role "user"}}
Walk in {{town}}{{#if pace}} at {{pace}}{{/if}}.
"""


def test_a_dotprompt_with_roles_history_a_partial_and_schemas():
    imported = Imported("walk.prompt", DOTPROMPT, {"_tone.prompt": "Be {{manner}}."})
    request = imported.request(
        history=[{"role": "user", "content": "A"}, {"role": "assistant", "content": "B"}]
    )
    assert request["systemInstruction"]["parts"] == [{"text": "Be warm."}]
    assert [each["parts"][0]["text"] for each in request["contents"]] == ["A", "B", "Walk in Jeonju."]
    assert (request["generationConfig"]["temperature"], request["generationConfig"]["topK"]) == (0.5, 3)
    assert imported.spec["response_schema"] == {
        "type": "object",
        "properties": {
            "stops": {"type": "array", "items": {"type": "string"}, "description": "in order"},
            "mood": {"enum": ["calm", None]},
        },
        "required": ["stops"],
        "additionalProperties": False,
    }
    assert "`weather`" in imported.notes and "`apiKey`" in imported.notes


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{#each xs}}\n{{@index}} {{n}} {{../n}}\n{{/each}}\nend", "0 1 N\n1 2 N\nend"),
        ("{{#each map}}{{@key}}={{this}}{{#unless @last}},{{/unless}}{{/each}}", "a=1,b=2"),
        ("{{#each xs as |x i|}}{{#each @root.xs}}{{i}}{{x.n}}{{/each}}{{/each}}", "01011212"),
        ("{{#each none_}}x{{else}}{{n}}{{/each}}", "N"),
        ("{{#if none_}}a{{else if n}}b{{else}}c{{/if}}", "b"),
        ('{{#ifEquals n "N"}}a{{else}}b{{/ifEquals}} {{#with map}}{{a}}{{/with}}', "a 1"),
        ("a  {{~n~}}\n b{{!-- }} --}} \\{{n}} {{{n}}} {# {%", "aNb {{n}} N {# {%"),
        ("{{xs.length}} {{xs.[1].n}} {{map.x.y}}.", "2 2 ."),
        ("a\n{{#each xs}}\n  {{> row}}\n{{/each}}\nb", "a\n  - 1\n  - 2\nb"),
    ],
)
def test_handlebars_renders_as_it_did(source, text):
    imported = Imported("a.prompt", f"---\n---\n{source}", {"_row.prompt": "- {{n}}\n"})
    values = {"xs": [{"n": 1}, {"n": 2}], "n": "N", "map": {"a": 1, "b": 2}, "none_": None}
    assert imported.turns(**values) == [("user", text)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("a\n{{shout b}}", "Line 4: `{{shout b}}` uses a helper"),
        ("{{#if (gt a 1)}}a{{/if}}", "uses a helper"),
        ('{{#if a}}{{role "system"}}{{/if}}', "inside a block"),
        ("{{#if a}}", "is not closed"),
        ('{{media url=a contentType="video/mp4"}}', "no `video/mp4`"),
        ("{{#each a}}{{> gone}}{{/each}}", "`_gone.prompt`"),
    ],
)
def test_handlebars_with_no_match_is_refused_by_name(source, cause):
    assert cause in Imported("a.prompt", f"---\n---\n{source}").problems


def test_a_langchain_chat_prompt_with_its_model():
    messages = [
        lc("SystemMessage", content="Keep {this}."),
        lc("MessagesPlaceholder", variable_name="talk", optional=True),
        lc("HumanMessagePromptTemplate", prompt=lc("PromptTemplate", template="{q} in {tongue} {{}}")),
    ]
    prompt = lc("ChatPromptTemplate", messages=messages, partial_variables={"tongue": "Korean"})
    model = lc(
        "RunnableBinding", bound=lc("ChatOpenAI", model_name="gpt-4o", temperature=0.1, api_key=SECRET)
    )
    imported = Imported("a.json", {"manifest": lc("RunnableSequence", first=prompt, last=model)})
    assert imported.turns(q="Why") == [("system", "Keep {this}."), ("user", "Why in Korean {}")]
    assert (imported.spec["model"], imported.spec["params"]) == ("openai-chat:gpt-4o", {"temperature": 0.1})


def test_a_langchain_few_shot_prompt_in_yaml():
    text = "_type: few_shot\nprefix: Flip.\nsuffix: '{a}:'\nexamples: [{a: up, b: down}]\nexample_prompt:\n"
    assert Imported("a.yaml", text + "  template: '{a}: {b}'").turns(a="in") == [
        ("user", "Flip.\n\nup: down\n\nin:")
    ]
    assert "names another file" in Imported("a.yaml", "_type: prompt\ntemplate_path: a.txt").problems
