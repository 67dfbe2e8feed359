"""Inheritance, imports, and lists that a template changes."""

import copy

import jinja2
import pytest

from ondol.compiler import Hole, Text
from ondol.errors import RenderError, SpecError
from ondol.files.partial_check import compile_partial
from ondol.tiers import Tier
from tests.support.engine import compiled_of, renderer_of, report_of, system, text_of, words
from tests.support.library import prose

VALUES = {"x": "outer", "xs": ["b", "a", "b"], "d": {"k": ["v"]}}
PARTIALS = {
    "base": "<{% block a %}A{{ x }}{% block inner %}I{{ x }}{% endblock %}"
    "{% endblock %}|{% block b %}B{% endblock %}>",
    "middle": "{% extends 'base' %}{% set tone = 'dry' %}{% block a %}M{{ super() }}{% endblock %}",
    "rows": "{% for x in xs %}{% block seen scoped %}{% endblock %}{% block unseen %}{% endblock %}"
    "{% endfor %}",
    "titled": "{% block title %}T{% endblock %}{{ self.title() }}{{ self.title()|lower }}",
    "form": "{% block task required %}{% endblock %}",
    "macros": "Not printed {{ x }}{% set mark = '*' %}{% macro _wrap(t) %}{{ mark }}{{ t }}{{ mark }}"
    "{% endmacro %}"
    "{% macro bold(x, mark='!') %}{{ _wrap(x) }}{{ mark }}{% endmacro %}"
    "{% macro who() %}({{ x }}){% endmacro %}"
    "{% macro box() %}[{{ caller() }}]{% endmacro %}{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}"
    "{% endmacro %}",
    "more": "{% from 'macros' import bold %}{% macro loud(t) %}{{ bold(t|upper) }}{% endmacro %}",
    "loop": "{% extends 'loop' %}",
}
AS_IN_JINJA = [
    "{% extends 'base' %}dropped {{ x }}{% block b %}{{ super() }}2{{ super()|lower }}{% endblock %}",
    "first {% extends 'middle' %}{% block a %}{{ tone }}{{ super() }}{{ super.super() }}{% endblock %}",
    "{% extends 'base' %}{% block a %}{% set x = 'own' %}{{ x }}{{ super() }}{{ super()|trim }}"
    "{% endblock %}",
    "{% extends 'base' %}{% if xs %}no{% set x = 'top' %}{% block inner %}{{ x }}!{% endblock %}{% endif %}",
    "{% extends 'rows' %}{% block seen %}{{ x }}{% endblock %}{% block unseen %}{{ x }}{% endblock %}",
    "{% extends 'titled' %}{% block title %}{{ x|upper }}{% endblock %}",
    "{% extends 'form' %}{% block task %}{% include 'middle' %}{% include 'titled' %}{% endblock %}",
    "{% extends 'base' %}{% import 'macros' as m %}{% block b %}{{ m.bold(x) }}{% endblock %}",
    "{% set mark = '-' %}{% from 'macros' import bold as b, down %}{{ b(x) }}{{ b(x=1, mark=mark) }}"
    "{{ down(2) }}",
    "{% import 'macros' as m %}{{ m.who() }}{{ m.mark }}{% for m in [d] %}{{ m.k[0] }}{% endfor %}"
    "{{ m.bold(x) }}",
    "{% import 'macros' as m with context %}{% set x = 'later' %}{{ m.who() }}{% call m.box() %}{{ x }}"
    "{% endcall %}",
    "{% for x in xs %}{% from 'macros' import who with context %}{{ who() }}{% endfor %}",
    "{% from 'more' import loud %}{% macro bold(t) %}mine{% endmacro %}{{ loud(x) }}{{ bold(x) }}",
    "{% set seen = [] %}{% for y in xs if y not in seen %}{% do seen.append(y) %}{% endfor %}{{ seen|join }}",
    "{% set ys = xs|list %}{% do ys.sort() %}{% do ys.insert(0, x) %}{% do ys.remove('b') %}{{ ys.pop() }}"
    "{% do ys.extend(xs) %}{% do ys.reverse() %}{{ ys|join }}{{ ys.index(x) }}{% do ys.clear() %}"
    "{{ ys|length }}",
    "{% set by = {} %}{% for y in xs %}{% set _ = by.setdefault(y, []).append(loop.index) %}{% endfor %}"
    "{{ by|tojson }}",
    "{% set e = dict(d) %}{% do e.update(n=1) %}{{ e.pop('k')[0] }}{{ e.get('n') }}{{ e.popitem()[0] }}",
    "{% macro add(to, y) %}{% do to.append(y) %}{% endmacro %}{% set all = [] %}{{ add(all, x) }}"
    "{{ all|join }}",
    "{% set ns = namespace(all=[]) %}{% set same = ns.all %}{% do ns.all.append(x) %}{{ same|join }}",
]


@pytest.mark.parametrize("source", AS_IN_JINJA)
def test_it_renders_as_jinja_does(source):
    stock = jinja2.Environment(loader=jinja2.DictLoader(PARTIALS), extensions=["jinja2.ext.do"])
    renderer = renderer_of(source, partials=PARTIALS)
    for _ in range(2):
        assert renderer.render(VALUES).turns[0].text == stock.from_string(source).render(VALUES)
    assert renderer.compiled.has_later_syntax


def test_a_fix_writes_nothing_outside_the_blocks_of_a_message_that_extends():
    partials = {"base": "{% block who %}{% endblock %}\n\n" + prose(900)}
    child = "{% extends 'base' %}{% block who %}Customer: {{ customer }}{% endblock %}"
    error = report_of(system(child), "{{ post }}", partials=partials).findings[0]
    assert (error.code, error.severity) == ("variables_at_end", "error")
    fixes = (error.fix, *error.other_fixes)
    assert all(fix.copies == ["base"] or fix.spec["messages"][0] == system(child) for fix in fixes)


@pytest.mark.parametrize("call", ["m.rules(x)", "rules(x)"])
def test_text_that_an_imported_macro_strands_is_found(call):
    partials = {"lib": "{% macro rules(who) %}{{ who }}" + prose(900) + "{% endmacro %}"}
    source = f"{{% import 'lib' as m %}}{{% from 'lib' import rules %}}{{{{ {call}|trim }}}}"
    assert report_of(source, partials=partials).layout.stranded_tokens > 700


@pytest.mark.parametrize("name", sorted(PARTIALS.keys() - {"loop"}))
def test_each_partial_compiles_by_itself_even_where_the_others_are_empty(name):
    assert name in compile_partial(name, PARTIALS.get).partials
    assert name in compile_partial(name, lambda each: PARTIALS[name] if each == name else "").partials


@pytest.mark.parametrize(
    ("source", "fixed"),
    [
        ("{% extends 'middle' %}{% block b %}{% endblock %}", "<MA"),
        (
            "{% extends 'base' %}{% macro m(t) %}M{{ t }}{% endmacro %}{% block a %}{{ m(x) }}{% endblock %}",
            "<M",
        ),
        ("{% import 'macros' as m %}{{ m.bold('a') }}{{ m.bold(x) }}", "*a*!*"),
        ("{% block a %}{% from 'more' import loud %}{{ loud(x) }}{% endblock %}", "*"),
        ("{% set ys = [] %}{% do ys.append('a') %}{{ ys|join }}{% do ys.append(x) %}{{ ys|join }}", "a"),
        ("{% set ys = [] %}{% set zs = ['z'] %}{% do ys.append(x) %}{{ zs|join }}{{ ys|join }}", "z"),
        ("{% set ys = [] %}{% set zs = [ys] %}.{% if x %}{% do zs[0].append(1) %}{% endif %}{{ ys }}", "."),
    ],
)
def test_the_fixed_text_reaches_to_the_first_thing_that_varies(source, fixed):
    pieces = compiled_of(source, partials=PARTIALS).messages[0].pieces
    at = next(at for at, piece in enumerate(pieces) if isinstance(piece, Hole))
    assert ("".join(piece.text for piece in pieces[:at]), pieces[at].tier) == (fixed, Tier.REQUEST)
    assert all(isinstance(piece, Text) for piece in pieces[:at])


def test_only_what_is_printed_needs_a_variable():
    source = "{% extends 'base' %}{% import 'macros' as m %}{{ no }}"
    source += "{% block a %}{{ m.who() }}{{ y }}{% endblock %}"
    assert list(compiled_of(source, partials=PARTIALS).inputs) == ["y"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% extends name %}", "with the name in quotes"),
        ("{% extends 'loop' %}", "loop → loop"),
        ("{% if x %}{% extends 'base' %}{% endif %}", "inside no other tag"),
        ("{% extends 'form' %}", "the block `task` is required"),
        ("{% extends 'base' %}{% block a %}{% endblock %}{% block a %}{% endblock %}", "defined twice"),
        (
            "{% extends 'base' %}{% block a %}{% block c %}{{ super() }}{% endblock %}{% endblock %}",
            "no parent",
        ),
        ("{% extends 'base' %}{% block a %}{{ self.a() }}{% endblock %}", "prints itself"),
        ("{% from 'macros' import bolt %}", "the partial `macros` defines no `bolt`"),
        ("{% do xs.append(1) %}", "only on a list or an object that the template made itself"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(source, reason):
    with pytest.raises(SpecError, match=reason) as refusal:
        compiled_of(source, partials=PARTIALS)
    assert refusal.value.position.line == 1


def test_blocks_that_double_at_each_level_are_refused():
    twice = "{% block a %}{{ super() }}{{ super() }}{% endblock %}"
    partials = {f"p{n}": f"{{% extends 'p{n + 1}' %}}{twice}" for n in range(30)} | {"p30": PARTIALS["base"]}
    with pytest.raises(SpecError, match="Jinja symbols"):
        compiled_of("{% extends 'p0' %}", partials=partials)


@pytest.mark.parametrize(
    "source",
    [
        "{% set ys = xs %}{% do ys.append(1) %}",
        "{% set ys = xs|default([]) %}{% do ys.clear() %}",
        "{% set e = dict(d) %}{% do e.k.append(1) %}",
        "{% for ys in [xs] %}{% do ys.pop() %}{% endfor %}",
    ],
)
def test_a_callers_value_and_a_constant_never_change(source):
    source, values = source + "{{ xs|join }}", copy.deepcopy(VALUES)
    with pytest.raises(RenderError, match="that the template made itself"):
        text_of(source, values)
    with pytest.raises(SpecError, match="that the template made itself"):
        compiled_of(source, variables={name: {"value": value} for name, value in values.items()})
    assert values == VALUES


@pytest.mark.parametrize(
    "steps",
    [
        "{% for _ in range(99) %}{% do ys.append(x * 10**6) %}{% endfor %}",
        "{% do ys.append(x) %}{% for _ in range(99) %}{% do ys.extend(ys) %}{% endfor %}",
        "{% set many = [[ys] * 1000] * 1000 %}{% do ys.append(x * 100) %}",
        "{% set box = [] %}{% set many = [box] * 10**5 %}{% do box.append(ys) %}{% do ys.append(x * 999) %}",
        "{% do ys.append(x) %}{% do ys.append(ys) %}",
        "{% do ys.extend(x * 10**6) %}",
        "{% set a = [] %}{% do a.extend([ys]) %}{% set many = [a] * 10**5 %}{% do ys.append(x * 999) %}",
    ],
)
def test_a_list_cannot_grow_past_the_limits(steps):
    with pytest.raises(RenderError) as refusal:
        text_of("{% set ys = [] %}" + steps + "{{ ys|length }}", VALUES)
    assert refusal.value.code == "limit_exceeded"


def test_thousands_of_groups_fit_in_the_limits():
    source = "{% set by = {} %}{% for x in xs %}{% do by.setdefault(x, []).append(x) %}{% endfor %}"
    assert text_of(source + "{{ by|length }}", {"xs": list(range(4000))}) == "4000"


def test_an_imported_macros_text_is_shown_at_its_call():
    partials = {"lib": "{% macro show(it) %}\nHere is {{ it }}{% endmacro %}"}
    report = report_of(
        "{% from 'lib' import show %}\nRules.\n{{ show(post) }}" + words(2000), partials=partials
    )
    position = report.findings[0].position
    assert (position.line, position.partial, position.partial_line) == (3, "lib", 2)
    assert [span.position.line for span in report.layout.spans if span.position.partial] == [3, 3]
