import re
from collections import Counter

import pytest

from ondol.compiler import compile_spec
from ondol.rules import lint
from ondol.spec import Spec
from tests.support.engine import (
    CATALOG,
    HISTORY,
    MODELS,
    RARELY,
    assistant,
    renderer_of,
    report_of,
    system,
    user,
    words,
)

LONG = words(800).strip()


def fixes_of(report):
    return [fix for finding in report.findings for fix in [finding.fix, *finding.other_fixes] if fix]


def spelled_out(messages):
    return [m | {"content": m["content"].replace("LONG", LONG)} if "role" in m else m for m in messages]


def fixed(*messages, **more):
    """The messages after the first fix, with `LONG` spelled short."""
    fix = fixes_of(report_of(*spelled_out(messages), **more))[0]
    compiled = compile_spec(Spec.parse(fix.spec))
    assert "variables_at_end" not in [
        each.code for each in lint(compiled, CATALOG.model(compiled.spec.model)).findings
    ]
    return [
        m | {"content": m["content"].replace(LONG, "LONG")} if "role" in m else m
        for m in fix.spec["messages"]
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Intro\n\nMemory:\n{{ memory }}\n\nLONG", "Intro\n\nLONG\n\nMemory:\n{{ memory }}"),
        (
            "<doc>\n{{ doc }}\n</doc>\n\nLONG\n\nQ: {{ q }}\nA:",
            "LONG\n\n<doc>\n{{ doc }}\n</doc>\n\nQ: {{ q }}\nA:",
        ),
        ("Time: {{ now }}\nLONG\nAnswer:", "LONG\n\nTime: {{ now }}\n\nAnswer:"),
        (
            "Help {{ who.name }}. LONG Thank {{ who.name }}. LONG",
            "Help <who_name/>. LONG Thank <who_name/>. LONG\n\n<who_name>{{ who.name }}</who_name>",
        ),
        (
            "Hi\n\n{% if note %}\nNote: {{ note }}\n\n{% endif %}\n\nLONG",
            "Hi\n\nLONG\n\n{% if note %}\nNote: {{ note }}\n\n{% endif %}",
        ),
        (
            "{% filter trim %}Be {{ tone }}. LONG{% endfilter %}",
            "{% filter trim %}Be <tone/>. LONG{% endfilter %}\n\n<tone>{{ tone }}</tone>",
        ),
        (
            "Id: {{ id }}\r\n\r\n{% raw %}{{ a }}\r\n\r\nLONG{% endraw %}",
            "{% raw %}{{ a }}\n\nLONG{% endraw %}\n\nId: {{ id }}",
        ),
    ],
)
def test_within_a_message(before, after):
    assert fixed(user(before)) == [user(after)]


@pytest.mark.parametrize(
    "block",
    [
        "Context:\n{% for doc in docs %}\n- {{ doc }}\n{% endfor %}",
        "Read this:\n\n```python\n{{ code }}\n```",
        "<doc>\n\n{{ doc }}\n\n</doc>",
        '<user id="1">\nName: {{ name }}\nAge: {{ age }}\n</user>',
        "## Memory\n\n{{ memory }}",
        "Name: {{ name }}\nAge: {{ age }}",
        "# Memory\nWhat the customer told us on earlier visits to the shop:\n{{ memory }}",
        "<task>\nRead this:\n{{ task }}\n</task>",
    ],
)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_block_moves_whole_with_its_label_and_nothing_else(block, gap):
    (message,) = fixed(user(f"You are kind.{gap}{block}{gap}# Rules\nLONG\n\nQuestion:\n\n{{{{ q }}}}"))
    assert message["content"] == f"You are kind.{gap}# Rules\nLONG\n\n{block}\n\nQuestion:\n\n{{{{ q }}}}"


ANNOUNCEMENT = "Before you answer, study what our search found for this customer, which follows here:\n"


@pytest.mark.parametrize(
    "text",
    [
        "1. Greet.\n2. Language: {{ v }}\n3. Answer.",
        '{\n  "id": "{{ v }}",\n  "ok": true\n}',
        "```yaml\nkind: post\n\nid: {{ v }}\n\nok: true\n```",
        ANNOUNCEMENT + "```\n{{ v }}\n```",
        "Mend this function.\n\n```python\n{{ v }}\n```",
        "<|im_start|>system\n\n<|persona|>\n{{ v }}\n",
        "[INST] {{ v }}",
        "- Step 1: Read.\n- Step 2: {{ v }}",
        "Queries: {{ v }}\n\nSort the queries above.",
        "<brief>{{ v }}\n\nBe quick about it.</brief>",
        "Choose one of these:\n{{ v }}\n- other: if none fits",
    ],
)
def test_a_list_or_a_piece_of_code_is_not_torn(text):
    expected = text.replace("{{ v }}", "<v/>") + "\nLONG\n\n<v>{{ v }}</v>"
    assert fixed(user(f"{text}\nLONG")) == [user(expected)]


def test_an_element_that_a_sentence_announces_leaves_its_name():
    element = "<found>\n{{ v }}\n</found>"
    assert fixed(user(f"{ANNOUNCEMENT}{element}\n\nLONG")) == [
        user(f"{ANNOUNCEMENT}<found/>\n\nLONG\n\n{element}")
    ]


def test_an_element_moves_without_a_label_that_would_make_it_too_long():
    label, element = "First, study the briefing that we wrote for you:\n", "<brief>\n{{ v }}\n</brief>"
    assert fixed(user(f"{label}{element}\n\nLONG")) == [user(f"{label}<brief/>\n\nLONG\n\n{element}")]


@pytest.mark.parametrize(
    "source",
    [
        "{% if staff %}LONG Pay: {{ pay }} LONG{% else %}LONG{% endif %}",
        "{% if not staff -%}\n LONG {% elif staff > 1 %}x{# y #}{% else -%}\n{{ pay }} LONG\n{%- endif %}",
        "{% filter trim %}LONG{% if staff %}{% if true %}{{ pay }}{% endif %}{% endif %} LONG{% endfilter %}",
    ],
)
def test_a_value_that_a_branch_hides_stays_hidden(source):
    fix = fixes_of(report_of(source.replace("LONG", LONG) + "{{ q }}", variables={"staff": RARELY}))[0]
    assert fix.kind == "reference"
    renderer = renderer_of(*fix.spec["messages"], variables=fix.spec["variables"])
    texts = [renderer.render({"staff": staff, "pay": "§", "q": "?"}).turns[0].text for staff in (0, 1)]
    assert ["§" in text for text in texts] == [False, True]


@pytest.mark.parametrize(
    "messages",
    [
        [system("{% set q = name %}\nUser: {{ q }}\n\nLONG"), HISTORY, user("{{ q }}")],
        [system("User: {{ name }}\n\nLONG"), user("{% set name = 'Bot' %}LONG")],
        [system("{% set x = a %}Be {{ x }}."), system("{% set x = b %}Be {{ x }}. LONG"), user("Go")],
        [user("{% set n = namespace(v=0) %}{% for x in xs %}{% set n.v = x %}-{% endfor %}LONG {{ n.v }}")],
        [user("{% set c = cycler(1, 2) %}{% if a %}{{ c.next() ~ a }}{% endif %} LONG {{ c.next() }}")],
        [user("{% set n = 0 %}{% if a %}{% set n = 1 %}{{ a }}{% endif %} LONG {{ n }}")],
        [system("{% set n = 0 %}{% if true %}{% set n = 1 %}Hi{% endif %} {{ n ~ a }} LONG"), HISTORY],
    ],
)
def test_no_fix_changes_a_value(messages):
    values = {"name": "§", "q": "¶", "a": "†", "b": "‡", "xs": ["∆"], "history": [user("?")]}

    def printed(messages):
        text = "".join(turn.text for turn in renderer_of(*messages).render(values).turns)
        return Counter(character for character in text if character in "§¶†‡∆012B")

    for fix in fixes_of(report_of(*spelled_out(messages))):
        without_tags = [
            m | {"content": re.sub(r"</?\w+/?>", "", m["content"])} if "role" in m else m
            for m in fix.spec["messages"]
        ]
        assert printed(without_tags) == printed(spelled_out(messages))


@pytest.mark.parametrize(
    "source",
    [
        "{% filter escape %}LONG {{ q }} LONG{% endfilter %}",
        "{{ 'LONG %s' % q }}",
        "{% macro box() %}[{{ caller() }}]{% endmacro %}{% call box() %}{{ q }} LONG{% endcall %}",
    ],
)
def test_text_that_is_rewritten_together_with_a_value_gets_a_warning_and_no_error(source):
    report = report_of("Hi " + source.replace("LONG", LONG))
    assert (report.findings[0].code, report.findings[0].severity) == ("variables_at_end", "warning")
    assert all(fix.asks for fix in fixes_of(report))


@pytest.mark.parametrize(
    ("before", "fixed_half", "per_request_half"),
    [
        (
            "{% macro intro(who) %}Help {{ who }}. LONG{% endmacro %}{{ intro(q) }}",
            "Help <who/>. LONG",
            "{% with %}{% set who = q %}\n<who>{{ who }}</who>{% endwith %}",
        ),
        (
            "{% set body %}Help {{ q }}. LONG{% endset %}{# All of it. #}{{ body | trim }}",
            "{% filter trim %}Help <q/>. LONG{% endfilter %}{# All of it. #}",
            "{% filter trim %}\n<q>{{ q }}</q>{% endfilter %}",
        ),
        ("{{ 'Help ' ~ q ~ '. LONG' }}", "Help <q/>. LONG", "\n<q>{{ q }}</q>"),
        (
            "{% for doc in docs %}{{ doc }}{% else %}LONG {{ q }}{% endfor %}",
            "{% for doc in docs %}{{ doc }}{% else %}LONG <q/>{% endfor %}",
            "{% for doc in docs %}{% else %}\n<q>{{ q }}</q>{% endfor %}",
        ),
        (
            "{% if docs %}{% set held %}{{ q }}{% endset %}LONG {{ held | length }}{% endif %}",
            "{% if docs %}LONG <q/>{% endif %}",
            "{% with %}{% if docs %}{% set held %}{{ q }}{% endset %}\n"
            "<q>{{ held | length }}</q>{% endif %}{% endwith %}",
        ),
    ],
)
def test_a_value_that_cannot_move_is_worked_out_again_at_the_end(before, fixed_half, per_request_half):
    assert fixed(user(before), variables={"docs": RARELY}) == [user(f"{fixed_half}\n{per_request_half}")]


@pytest.mark.parametrize("closing", ["Q: {{ q }}", "Q: {{ q }}\nA:", "Answer:"])
def test_a_question_that_is_last_already_stays_as_it_is_written(closing):
    macro = "{% macro intro(who) %}Help {{ who }}. LONG{% endmacro %}{{ intro(name) }}"
    values = "{% with %}{% set who = name %}\n<who>{{ who }}</who>{% endwith %}"
    assert fixed(user(f"{macro}\n\n{closing}")) == [user(f"Help <who/>. LONG\n\n\n{values}\n\n{closing}")]


def test_a_fix_never_ends_the_prompt_with_a_message_that_may_be_blank():
    branch = "{% if note %}Note: {{ note }}{% endif %}"
    messages = fixed(system(f"{branch}\n\nLONG"), HISTORY)
    assert messages == [system("LONG"), HISTORY, user(f"<context>\n{branch}\n</context>")]


def test_text_that_doubles_with_each_set_is_not_spelled_out_without_end():
    sets = "".join(f"{{% set a{n + 1} = a{n} ~ a{n} %}}" for n in range(24))
    source = f"{{% set a0 = q ~ '!' %}}{sets}{{% if rare %}}{{{{ a24 }}}} {LONG}{{% endif %}}"
    assert not fixes_of(report_of(source, variables={"rare": RARELY}))[0].asks


def test_many_short_examples_are_worth_caching_together():
    shots = [
        each for n in range(60) for each in (user(f"Is {n} odd or even?"), assistant("It is one of them"))
    ]
    messages = fixed(system("LONG\n\nName: {{ name }}"), *shots, user("{{ q }}"))
    assert messages == [system("LONG"), *shots, user("Name: {{ name }}\n\n{{ q }}")]


@pytest.mark.parametrize("test", ["n > 3", "tags | length", "'a' in tags", "lang.startswith('ko')"])
def test_a_variable_that_is_only_tested_is_a_switch_whatever_the_test(test):
    (fix,) = fixes_of(report_of(f"Hi {{% if {test} %}}{LONG}{{% endif %}} {{{{ q }}}}"))
    assert (fix.kind, fix.safe) == ("declare", True)


@pytest.mark.parametrize(("ending", "declared"), [("{{ q }}", {"shots": RARELY}), ("{{ shown }}", None)])
def test_a_variable_is_a_switch_through_a_set_unless_that_is_printed(ending, declared):
    sets = "{% set shots = shots | default(true) %}{% set shown = shots %}"
    fixes = fixes_of(report_of(f"{sets}Hi {{% if shown %}}{LONG}{{% endif %}} {ending}"))
    assert next((fix.spec["variables"] for fix in fixes if not fix.asks), None) == declared


def test_two_values_never_share_a_reference():
    (message,) = fixed(user("See {{ q }}, {{ q | upper }} and {{ q_2 }}. LONG"))
    assert message["content"].startswith("See <q/>, <q_2/> and <q_2_2/>. LONG")


@pytest.mark.parametrize("examples", [1, 2])
@pytest.mark.parametrize(("asked", "answered"), [("LONG", "Good"), ("Review", "LONG")])
def test_a_variable_moves_to_the_question_and_not_into_an_example(examples, asked, answered):
    shots = [user(asked), assistant(answered), *[user("Meh"), assistant("Bad")] * (examples - 1)]
    assert fixed(system("Name: {{ name }}\n\nSort."), *shots, user("{{ q }}")) == [
        system("Sort."),
        *shots,
        user("Name: {{ name }}\n\n{{ q }}"),
    ]


@pytest.mark.parametrize("frame", ["```\n{}\n```", "<example>\n{}\n</example>"])
def test_a_variable_does_not_move_into_code_or_an_element(frame):
    text = frame.format("LONG\n\nBy {{ author }}")
    assert fixed(user(f"Q: {{{{ q }}}}\n\n{text}")) == [user(f"{text}\n\nQ: {{{{ q }}}}")]


@pytest.mark.parametrize(
    "ending",
    [
        "Answer in YAML, and with nothing else.\n```yaml",
        "Now write the summary of all that you have read above, in one line:",
        "Response:\n\n```json",
        "Target:\n<|end|>",
        "You are given the following text\n\n{{ q }}",
        "These are all the project templates that we have:\n\n{{ q }}",
        "## Stage\n\n{{ q }}\nThanks.",
    ],
)
def test_a_variable_does_not_come_between_a_lead_in_and_what_it_leads_to(ending):
    source = f"Name: {{{{ name }}}}\n\nLONG.\n\n{ending}"
    assert fixed(user(source)) == [user(f"LONG.\n\nName: {{{{ name }}}}\n\n{ending}")]


@pytest.mark.parametrize("rows", ["1. LONG\n2. Stop at {{ n }}.", "| a | LONG |\n| b | {{ n }} |"])
def test_a_variable_does_not_move_into_a_list_or_a_table(rows):
    assert fixed(user(f"Q: {{{{ q }}}}\n\n{rows}")) == [user(f"{rows}\n\nQ: {{{{ q }}}}")]


def test_a_reference_does_not_take_the_name_of_one_of_the_authors_elements():
    (message,) = fixed(user("Grade {{ answer }} as in <answer>good</answer>. LONG"))
    assert message["content"].startswith("Grade <answer_value/> as in <answer>good</answer>.")


def test_a_delimiter_in_examples_takes_no_line_with_it():
    source = "Example:\n{{ fence }}\nprint(1)\n{{ fence }}\n" * 2 + "LONG"
    assert fixed(user(source)) == [
        user(source.replace("{{ fence }}", "<fence/>") + "\n\n<fence>{{ fence }}</fence>")
    ]


@pytest.mark.parametrize(
    "block",
    [
        "{% for row in rows %}TEXT{{ row }}{% endfor %}",
        "{% if runs %}\nTEXT\n{% for run in runs %}{{ run }}{% endfor %}\n{% endif %}",
        "{% if code %}TEXT {{ code }}{% else %}None.{% endif %}",
    ],
)
def test_a_long_block_over_data_moves_whole_and_its_text_is_no_fault(block):
    block = block.replace("TEXT", words(200))
    assert fixed(user(f"Hi\n\n{block}\n\nLONG")) == [user(f"Hi\n\nLONG\n\n{block}")]
    report = report_of(f"{LONG}\n\n{block}")
    assert report.findings == [] and report.layout.stranded_tokens >= 200


def test_the_labels_of_many_values_are_no_fault():
    fields = "".join(f"The field {n} of the form: {{{{ field_{n} }}}}\n" for n in range(40))
    assert report_of(f"{LONG}\n{fields}").findings == []


def test_a_branch_that_is_long_enough_to_cache_gets_a_warning_and_a_question():
    (finding, *_) = report_of(f"Hi {{% if lang == 'ko' %}}{LONG}{{% endif %}} Use {{{{ lang }}}}.").findings
    assert (finding.severity, finding.fix.asks) == ("warning", ["lang"])


def test_data_leaves_a_switchs_long_text_and_only_the_switch_is_declared():
    loop = "{% for run in runs %}- {{ run }}{% endfor %}"
    fix = fixes_of(report_of(f"{{% if deep %}}{LONG} {loop} {LONG}{{% endif %}}"))[0]
    assert (fix.asks, fix.spec["variables"]) == ([], {"deep": RARELY})
    assert fix.spec["messages"][0]["content"].endswith(f"{{% if deep %}}<runs>{loop}</runs>{{% endif %}}")


def with_partial(source, partial):
    compiled = compile_spec(
        Spec.parse({"model": MODELS["anthropic"], "messages": [user(source)]}), partial.get
    )
    return fixes_of(lint(compiled, CATALOG.model(compiled.spec.model)))


def test_a_variable_in_a_long_partial_is_moved_within_the_partial():
    source = "{% include 'safety' %}\n{{ q }}"
    first, second, *_ = with_partial(source, {"safety": f"You run on {{{{ cluster }}}}. {LONG}"})
    assert first.partials == {
        "safety": f"You run on <cluster/>. {LONG}\n\n<cluster>{{{{ cluster }}}}</cluster>"
    }
    assert (first.kind, first.spec["messages"]) == ("partial", [user(source)])
    assert (second.kind, second.partials, second.copies) == ("reference", {}, [])


def test_a_partial_that_only_prints_its_variable_stays_linked_and_is_given_the_reference():
    partials = {"outer": "Hi. {% include 'safety' %}", "safety": f"You run on {{{{ cluster }}}}. {LONG}"}
    fix = with_partial(f"{{%- include 'outer' %}} {LONG} on {{{{ cluster }}}}", partials)[0]
    assert fix.spec["messages"][0]["content"].startswith(
        """{%- with cluster = "<cluster/>" %}{%- include 'outer' %}{% endwith %}"""
    )
    text = renderer_of(*fix.spec["messages"], partials=partials).render({"cluster": "west"}).turns[0].text
    assert text.startswith("Hi. You run on <cluster/>.") and "<cluster>west</cluster>" in text


@pytest.mark.parametrize("effect", ["{% set ns.n = 2 %}", "{{ comma() }}", "{% block rules %}{% endblock %}"])
def test_a_partial_whose_order_matters_to_the_templates_around_it_is_not_changed(effect):
    source = "{% set ns = namespace(n=1) %}{% set comma = joiner() %}{% include 'safety' %}"
    fixes = with_partial(source, {"safety": f"Node {{{{ cluster ~ ns.n }}}}. {effect} {LONG}"})
    assert not fixes[0].asks and not any(fix.partials for fix in fixes)


def test_a_message_that_extends_is_written_out_with_its_parents_text():
    partials = {
        "base": "{% block who %}Help {{ name }}.{% endblock %} {% block rules %}Be kind.{% endblock %}",
        "strict": f"{{% extends 'base' %}}{{% block rules %}}{{{{ super() }}}} {LONG}{{% endblock %}}",
    }
    source = "{% extends 'strict' %}Unseen{% block who %}Hi. {{ super() }}{% endblock %}"
    fix = next(fix for fix in with_partial(source, partials) if fix.copies)
    assert fix.copies == ["base", "strict"]
    assert fix.spec["messages"] == [user(f"Hi. Help <name/>. Be kind. {LONG}\n\n<name>{{{{ name }}}}</name>")]


def test_any_other_partial_with_long_text_after_it_is_copied_and_never_moved():
    partials = {"outer": "Hi. {% include 'safety' %}", "safety": f"You run on {{{{ cluster.id }}}}. {LONG}"}
    (fix,) = [fix for fix in with_partial(f"{{% include 'outer' %}} {LONG}", partials) if not fix.asks]
    assert fix.copies == ["outer", "safety"]
    assert fix.spec["messages"] == [
        user(f"Hi. You run on <cluster_id/>. {LONG} {LONG}\n\n<cluster_id>{{{{ cluster.id }}}}</cluster_id>")
    ]


def test_a_switch_for_a_few_words_is_declared_and_its_sentence_stays_whole():
    source = "Hi {% if vip %}dear {% endif %}friend. LONG {{ q }}"
    assert fixed(user(source)) == [user(source)]


def test_an_agents_steps_stay_after_the_question_and_histories_keep_their_order():
    steps, earlier = {"placeholder": "steps"}, {"placeholder": "earlier"}
    assert report_of(system(LONG), HISTORY, "{{ q }}", steps).findings == []
    assert fixed(system("Day: {{ day }}\n\nLONG"), earlier, HISTORY, user("{{ q }}"), steps) == [
        system("LONG"),
        earlier,
        HISTORY,
        user("Day: {{ day }}\n\n{{ q }}"),
        steps,
    ]
    assert fixed(earlier, user("LONG"), HISTORY, user("{{ q }}")) == [
        user("LONG"),
        earlier,
        HISTORY,
        user("{{ q }}"),
    ]


def test_an_agents_steps_move_with_the_question_past_long_text():
    steps = {"placeholder": "steps"}
    messages = fixed(user("Do {{ task }}"), steps, system("LONG"), model=MODELS["openai"])
    assert messages == [user("Do <task/>"), system("LONG"), user("\n<task>{{ task }}</task>"), steps]


def test_a_declaration_that_gains_next_to_nothing_is_not_offered():
    fixes = fixes_of(report_of(f"Help {{{{ a }}}} with {{{{ b }}}}. {LONG}"))
    assert [list(fix.spec["variables"]) for fix in fixes if fix.asks] == [["a", "b"]]


def test_system_text_moves_past_the_history_with_the_definitions_it_needs():
    before = system("{% set who = name | title %}\nUser: {{ who }}\n\nLONG"), HISTORY, user("{{ q }}")
    assert fixed(*before) == [
        system("{% set who = name | title %}\n\nLONG"),
        HISTORY,
        user("{% with %}{% set who = name | title %}User: {{ who }}{% endwith %}\n\n{{ q }}"),
    ]


def test_user_text_never_moves_into_a_system_or_assistant_message():
    assert fixed(user("Q: {{ q }}"), system("LONG"), model=MODELS["openai"]) == [
        system("LONG"),
        user("Q: {{ q }}"),
    ]
    assert fixed(user("Q: {{ q }}\n\nExample"), assistant("LONG"), user("Go")) == [
        user("Example"),
        assistant("LONG"),
        user("Q: {{ q }}\n\nGo"),
    ]


def test_only_a_value_leaves_an_assistants_turn():
    assert fixed(user("Hi"), assistant("Note: {{ note }}"), user("LONG")) == [
        user("Hi"),
        assistant("Note: <note/>"),
        user("LONG\n\n<note>{{ note }}</note>"),
    ]


def test_a_history_moves_below_long_instructions():
    assert fixed(HISTORY, user("LONG\n\nQ: {{ q }}")) == [user("LONG"), HISTORY, user("Q: {{ q }}")]


def test_a_variable_moves_below_a_slow_one():
    messages = fixed(user("LONG\n\nQ: {{ q }}\n\nRules: {{ rules }}"), variables={"rules": RARELY})
    assert messages == [user("LONG\n\nRules: {{ rules }}\n\nQ: {{ q }}")]


def test_a_switch_for_long_text_is_declared_slow_and_the_text_stays():
    source = f"Hi {{% if strict %}}{LONG}{{% endif %}} {{{{ q }}}}"
    (fix,) = fixes_of(report_of(source))
    assert (fix.kind, fix.safe, fix.spec["messages"], fix.spec["variables"]) == (
        "declare",
        True,
        [user(source)],
        {"strict": RARELY},
    )
    assert (fix.cacheable_before, fix.cacheable_after) == (2, 803)


def test_every_kind_is_offered_and_a_guess_is_a_question_with_no_gain():
    report = report_of(f"Topics: {{{{ topics }}}}\n\n{LONG}", variables={"topics": {"example": ["food"]}})
    fixes = fixes_of(report)
    assert [(fix.kind, fix.safe) for fix in fixes] == [
        ("move", False),
        ("reference", False),
        ("declare", False),
        ("constant", False),
    ]
    assert [(fix.asks, fix.cacheable_after - fix.cacheable_before) for fix in fixes[2:]] == [
        (["topics"], 0)
    ] * 2
    assert fixes[-1].spec["variables"] == {"topics": {"value": ["food"]}}


def test_a_time_is_never_offered_as_slow():
    assert {fix.kind for fix in fixes_of(report_of(f"Now: {{{{ timestamp }}}}\n\n{LONG}"))} == {
        "move",
        "reference",
    }


def test_a_value_moves_past_a_statement_that_would_change_it():
    messages = fixed(user("{% set x = a %}\nA: {{ x }}\n{% set x = b %}\nLONG {{ x }}"))
    text = renderer_of(*messages).render({"a": "first", "b": "second"}).turns[0].text
    assert text.endswith("<x>first</x>\n<x_2>second</x_2>")
