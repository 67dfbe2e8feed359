"""A first fix clears the error, loses no text and needs no guess, on generated templates."""

import re
from collections import Counter, defaultdict

import pytest

from ondol.compiler import compile_spec
from ondol.rendering import Renderer
from ondol.rules import lint
from ondol.rules.fixes.unparse import Writer
from ondol.spec import Spec
from tests.support.engine import CATALOG, MODELS, assistant, compiled_of, renderer_of, user, words
from tests.support.generated import SIGNS, Generator

TEMPLATES = 10
TOOL = {"name": "search", "description": words(40)}
TOOL_TURN = {"tool_calls": [{"name": "search", "result": words(150)}]}
ELEMENT = re.compile(r"<(\w+)>(.*?)</\1>", re.DOTALL | re.IGNORECASE)


def generated(seed, model):
    generator = Generator(seed, files=True, long_texts=True)
    spec, chance = generator.spec(model), generator.random
    if chance.random() < 0.5:
        chance.choice([each for each in spec["messages"] if "content" in each])["content"] += words(600)
    if chance.random() < 0.4:
        spec["tools"] = [TOOL]
        spec["messages"][-1:-1] = chance.choice([[], [user("Find it"), TOOL_TURN, assistant("Found")]])
    return generator, spec


def sent(part):
    """The text in a part of a request, with a sign for each file."""
    if isinstance(part, list):
        return "".join(map(sent, part))
    if not isinstance(part, dict):
        return part if isinstance(part, str) else ""
    fields = ["system", "systemInstruction", "messages", "input", "contents", "content", "parts", "text"]
    if not part.keys().isdisjoint(fields):
        return sent([part.get(field) for field in fields])
    return next((sign for url, sign in SIGNS.items() if url.partition(",")[2] in str(part)), "")


def characters(compiled, values):
    """What the model gets, with each reference replaced by its value, in any order and without spaces."""
    request = Renderer(compiled, CATALOG.model(compiled.spec.model)).render(values).request
    text, held = re.sub("</?context>", "", sent(request)), defaultdict(list)
    text = ELEMENT.sub(lambda element: held[element[1].lower()].append(element[2]) or "", text)

    def value(reference):
        turns = held[reference[1].lower()]
        return turns.pop(0) if turns[1:] else turns[0]

    return Counter("".join(re.sub(r"<(\w+)/>", value, text).split()))


def error_of(report):
    return next((f for f in report.findings if (f.code, f.severity) == ("variables_at_end", "error")), None)


def check(seed, model):
    """Whether the template had an error."""
    generator, spec = generated(seed, model)
    before, model = compile_spec(Spec.parse(spec), generator.partials.get), CATALOG.model(model)
    if not (error := error_of(lint(before, model))):
        return False
    assert error.fix and not error.fix.asks, seed
    samples = [generator.values() for _ in range(3)]
    for fix in [error.fix, *error.other_fixes]:
        after = compile_spec(Spec.parse(fix.spec), (generator.partials | fix.partials).get)
        assert after.spec.tools == before.spec.tools
        for values in samples:
            assert characters(after, values) == characters(before, values), seed
        if fix.asks:
            assert (fix.safe, fix.cacheable_after) == (False, fix.cacheable_before)
            continue
        report = lint(after, model, fixes=False)
        assert not error_of(report) and report.layout.cacheable_tokens == fix.cacheable_after, seed
        for name, each in after.inputs.items():
            if each.tier != before.inputs[name].tier:  # A switch: what it holds never reaches the model.
                marked = ["§"] if name.endswith("s") else "§"
                assert name == "photo" or "§" not in characters(before, samples[0] | {name: marked}), seed
    return True


@pytest.mark.parametrize("dialect", MODELS)
def test_a_first_fix_clears_the_error_loses_no_text_and_needs_no_guess(dialect):
    assert sum(check(f"{dialect} {number}", MODELS[dialect]) for number in range(TEMPLATES)) > TEMPLATES / 4


def written_again(spec, partials):
    compiled = compile_spec(Spec.parse(spec), partials.get)
    writer = Writer(compiled)
    return [
        old | {"content": writer.source(message.body)} if "content" in old else old
        for old, message in zip(spec["messages"], compiled.messages, strict=True)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_a_generated_template_that_is_written_again_renders_the_same(seed):
    generator = Generator(seed, files=True)
    spec, values = generator.spec(MODELS["anthropic"]), generator.values()
    settings = {key: value for key, value in spec.items() if key != "messages"}
    old, new = (
        renderer_of(*messages, partials=generator.partials, **settings).render(values).request
        for messages in (spec["messages"], written_again(spec, generator.partials))
    )
    assert sent(old).rstrip() == sent(new).rstrip()


@pytest.mark.parametrize(
    "source",
    [
        "{{ (1 + 2) * -3 ** 2 // 4 % 5 }}{{ -(n | abs) }}{{ (-n) | abs }}{{ 1.5 }}",
        "{{ (n, ) }}{{ none }}{{ true }}{{ n is odd and 1 }}{{ dict(*[], **{'a': 1}) }}",
        "{{ xs[1:] }}{{ xs[::-1] }}{{ xs[n - 2] }}{{ {'a': {'b': 1} }.a['b'] }}{{ (xs | first).upper() }}",
        "{{ 1 < n <= 3 }}{{ 'a' not in xs }}{{ n is not divisibleby 2 }}{{ not (n and xs) }}",
        "{{ 'q\"\\\\\n한😀' ~ (n if n else 0) }}{{ 1 if not n }}{{ xs | join(d='-') }}",
        "{% for a, b in [(0, 0), (2, [(3, [])])] if a recursive %}{{ a ~ loop(b) }}{% else %}-{% endfor %}",
        "{% macro m(a, b=2) %}{{ caller(a + b) }}{% endmacro %}{% call(x) m(1) %}{{ x }}{% endcall %}",
        "{% set a, b = 1, 2 %}{% set c | upper | trim %} c {% endset %}{{ a }}{{ b }}{{ c }}",
        "{% raw %}{{ a }} {% b %} {{{# c #}{% endraw %}{ {%- if n %}{# note #}!{% endif %}",
        "{% set ys = xs[:] %}{% do ys.append(2) %}{{ ys }}{% if (n if n) %}a{% elif n %}b{% endif %}",
    ],
)
def test_all_of_the_language_is_written_again(source):
    compiled, values = compiled_of(source), {"n": 3, "xs": ["a", "b"]}
    again = Writer(compiled).source(compiled.messages[0].body)
    assert renderer_of(again).render(values).request == renderer_of(source).render(values).request
    assert ("{# note #}" in again) == ("{# note #}" in source)
