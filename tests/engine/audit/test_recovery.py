import json
import random
import re
import uuid
from collections import Counter

import jinja2
import pytest

from ondol.audit.logged import IMAGE, LoggedMessage, LoggedRequest
from ondol.audit.recovery import recover, sampling
from ondol.compiler import compile_spec
from ondol.rendering import Renderer
from ondol.spec import Spec
from tests.support.engine import CATALOG, MODELS

RULES = (
    "You answer for a shop.\nNever promise a refund before the parcel is back.\nKeep to three sentences.\n"
)


def value(rng, size=None):
    """Every word ends in `q`, which no template here has, so that a leak is easy to find."""
    words = ("".join(rng.choices("abdeilmnorstu", k=4)) + "q" for _ in range(size or rng.randint(1, 12)))
    return " ".join(words)


def some(rng, make=value, fewest=1):
    return [make(rng) for _ in range(rng.randint(fewest, 5))]


def request(*turns, tools=(), **settings):
    turns = [turn if isinstance(turn, tuple) else ("user", turn) for turn in turns]
    messages = [LoggedMessage(role, text, {"role": role, "content": text}) for role, text in turns]
    return LoggedRequest(MODELS["anthropic"], messages, list(tools), settings)


def log_of(source, make, size=30, seed=0):
    rng, template = random.Random(seed), jinja2.Template(source, keep_trailing_newline=True)
    return [request(template.render(make(rng))) for _ in range(size)]


def renders(template, values):
    spec = Spec.parse(template.spec)
    turns = Renderer(compile_spec(spec, {}.get), CATALOG.model(spec.model)).render(values).turns
    return [turn.text for turn in turns]


def only_template(log):
    """It must reproduce every request through the real renderer, and hold none of their values."""
    templates = recover(log)
    [template] = templates.all
    for each in log:
        match = templates.match(each)
        assert match.template is template
        assert renders(template, match.values) == [message.text for message in each.messages]
    assert not re.search(r"[a-z]{4}q\b", json.dumps([template.name, template.spec, template.notes]))
    return template


def source_of(log):
    [message] = only_template(log).spec["messages"]
    return message["content"]


@pytest.mark.parametrize(
    ("source", "make"),
    [
        (RULES + "Question: {{ question }}", lambda rng: {"question": value(rng)}),
        ("{{ input }}\n\n" + RULES, lambda rng: {"input": value(rng, 200)}),
        ("<post>{{ post }}</post>\n" + RULES, lambda rng: {"post": "\n".join(some(rng))}),
        ("## Past orders\n{{ past_orders }}\n\n" + RULES, lambda rng: {"past_orders": value(rng)}),
        (
            "{{ input }} asked for a poem about {{ about }} in rhyme {{ rhyme }}",
            lambda rng: {name: value(rng, 2) for name in ("input", "about", "rhyme")},
        ),
        ("Name: {{ name }}\n" + RULES + "Greet {{ name }} first.", lambda rng: {"name": value(rng, 2)}),
        (
            "고객 {{ 고객 }}님의 문의에 답하세요.\n질문: {{ 질문 }}",
            lambda rng: {"고객": value(rng, 1), "질문": value(rng)},
        ),
        (
            RULES + "Hints:\n{% for hint in hints %}- {{ hint }}\n{% endfor %}Answer now.",
            lambda rng: {"hints": some(rng, fewest=0)},
        ),
        (
            RULES + '{% for doc in docs %}<doc id="{{ loop.index }}">\nTitle: {{ doc.title }}\n'
            "{% if doc.year %}Year: {{ doc.year }}\n{% endif %}</doc>\n{% endfor %}Cite them.",
            lambda rng: {
                "docs": some(rng, lambda rng: {"title": value(rng), "year": rng.choice(["", value(rng)])})
            },
        ),
        (
            RULES + "{% if notes %}Notes: {{ notes }}\n{% endif %}"
            "{% if with_formal_tone %}Be formal in tone.\n{% endif %}Ask: {{ ask }}",
            lambda rng: {
                "notes": rng.choice(["", value(rng)]),
                "with_formal_tone": rng.random() < 0.5,
                "ask": value(rng),
            },
        ),
        (
            "Time: {{ time }}\n" + RULES,
            lambda rng: {"time": f"2027-01-04T09:{rng.randrange(60):02}:{rng.randrange(60):02}Z"},
        ),
        ("Request {{ request }}\n" + RULES, lambda rng: {"request": uuid.UUID(int=rng.getrandbits(128))}),
        ("They are on the {{ plan }} plan.\n" + RULES, lambda rng: {"plan": value(rng, 1)}),
        (
            "文章「{{ 文章 }}」を分類してください。答えは一語です。理由は書きません。",
            lambda rng: {"文章": value(rng, 1)},
        ),
        (
            RULES + "Email from {{ email }}\nThanks",
            lambda rng: {"email": rng.choice(["The ", ""]) + value(rng, 2)},
        ),
        (
            "Translate to {{ translate }}: {{ input }}",
            lambda rng: {"translate": rng.choice(["French", "German", "Korean"]), "input": value(rng)},
        ),
        (
            RULES
            + "Go.{% if note %}\n\nNote: {{ note }}{% endif %}{% if hint %}\n\nHint: {{ hint }}{% endif %}",
            lambda rng: {name: rng.choice(["", value(rng)]) for name in ("note", "hint")},
        ),
        (RULES + "Request: {{ request }}", lambda rng: {"request": f"req-2027-{rng.getrandbits(32):x}"}),
        (RULES + "Text: {{ text }}\nEnd", lambda rng: {"text": value(rng, 8).capitalize() + "."}),
    ],
)
def test_a_template_comes_back_as_it_was_written(source, make):
    assert source_of(log_of(source, make)) == source


def test_both_sides_of_a_branch_come_back():
    source = (
        RULES
        + "{% if a %}Offer the yearly plan at the end.{% else %}Mention no prices at all.{% endif %}\n{{ q }}"
    )
    found = source_of(log_of(source, lambda rng: {"a": rng.random() < 0.5, "q": value(rng)}))
    assert "{% else %}" in found
    assert "the yearly plan" in found
    assert "no prices" in found


def test_text_that_looks_like_jinja_stays_text():
    rng = random.Random(0)
    only_template(
        [
            request("Print {{ this }} and {% that %} or {# so #}.\r\nThen {" + value(rng) + "}")
            for _ in range(9)
        ]
    )


@pytest.mark.parametrize("tenants", [3, 4, 6])
@pytest.mark.parametrize(
    "source",
    [
        "You work for {{ name }} as its helper.\n" + RULES + "{{ rules }}\nQuestion: {{ q }}",
        "{{ rules }}\n" + RULES + "Question: {{ q }}",
        "Context:\n{{ rules }}\n\nQuestion: {{ q }}",
    ],
)
def test_a_value_that_recurs_is_a_variable_in_one_group(source, tenants):
    rng = random.Random(1)
    known = [{"name": value(rng, 1), "rules": value(rng, 12) + "\n" + value(rng, 12)} for _ in range(tenants)]
    only_template(log_of(source, lambda rng: rng.choice(known) | {"q": value(rng)}, 60))


@pytest.mark.parametrize("passages", [8, 20, 50])
@pytest.mark.parametrize("item", ["<doc>{{ p }}</doc>\n", "[{{ loop.index }}] {{ p }}\n\n", "{{ p }}\n---\n"])
def test_passages_that_are_retrieved_again_and_again_are_values(item, passages):
    rng = random.Random(2)
    known = [". ".join(some(rng, lambda rng: value(rng, 20), 3)) for _ in range(passages)]
    source = (
        "Answer from these passages alone.\n\n{% for p in found %}" + item + "{% endfor %}Question: {{ q }}"
    )
    only_template(
        log_of(source, lambda rng: {"found": rng.sample(known, rng.randint(2, 4)), "q": value(rng)}, 60)
    )


def test_a_long_document_is_one_value_whatever_it_holds():
    def document(rng):
        lines = (rng.choice(["Note: ", "- ", "## ", ""]) + value(rng) for _ in range(rng.randint(1500, 2000)))
        return {"text": "\n".join([value(rng), *lines, value(rng)])}

    source = RULES + "<text>{{ text }}</text>"
    assert source_of(log_of(source, document, 8)) == source


def test_a_template_is_found_among_others_with_which_it_shares_only_a_label(monkeypatch):
    monkeypatch.setattr(sampling, "_UNGROUPED", 100)
    rng = random.Random(0)
    texts = [value(rng, 60) for _ in range(30)]
    log = [request(rng.choice(texts) + "\nYour question: " + value(rng)) for _ in range(1500)]
    assert len(recover(log).all) == 30


def test_a_numbered_value_keeps_its_first_number():
    rng = random.Random(0)
    known = [f"1. {value(rng, 9)}\n2. {value(rng, 9)}" for _ in range(4)]
    source = RULES + "Policy:\n{{ policy }}\nAsk: {{ ask }}"
    assert source_of(log_of(source, lambda rng: {"policy": rng.choice(known), "ask": value(rng)})) == source


def test_todays_date_is_a_variable_in_the_log_of_one_day():
    log = log_of("Today is 2027-01-04. You opened on 2019-05-01.\n{{ q }}", lambda rng: {"q": value(rng)})
    assert source_of(log).startswith("Today is {{ date }}. You opened on 2019-05-01.")


def test_so_is_the_day_on_which_the_requests_were_sent():
    log = log_of(
        "Jan 4, 2027\nToday is Monday.\nOpen each Monday since 2027-01-01.\n{{ q }}",
        lambda rng: {"q": value(rng)},
    )
    for each in log:
        each.time = "2027-01-04T10:00:00Z"
    assert source_of(log).startswith("{{ date }}\nToday is {{ today }}.\nOpen each Monday since 2027-01-01.")


def test_three_requests_make_a_group_with_no_fixed_text():
    template = only_template(log_of(RULES + "Ask: {{ q }}", lambda rng: {"q": value(rng)}, 3))
    assert template.spec["messages"] == [{"role": "user", "content": "{{ input }}"}]
    assert "too few" in template.notes[0]


def test_a_small_object_in_few_orders_is_one_variable_too():
    def make(rng):
        return {
            "profile": json.dumps(dict.fromkeys(rng.sample(["tier", "plan"], 2), "gold")),
            "q": value(rng),
        }

    source = RULES + "Profile: {{ profile }}\nAsk: {{ q }}"
    assert source_of(log_of(source, make)) == source.replace("{{ q }}", "{{ ask }}")


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_whose_keys_come_in_any_order_is_one_variable(indent):
    def make(rng):
        keys = rng.sample(["name", "plan", "city", "since", "tier"], 5)
        return {"profile": json.dumps({key: value(rng, 1) for key in keys}, indent=indent)}

    assert source_of(log_of("Profile: {{ profile }}\n" + RULES, make)) == "Profile: {{ profile }}\n" + RULES


def test_files_are_variables_even_if_every_request_has_the_same():
    rng = random.Random(0)
    log = [
        request(f"{RULES}Logo:{IMAGE}Photos:{IMAGE * rng.randint(1, 4)}Title: {value(rng)}")
        for _ in range(20)
    ]
    for each in log:
        [message] = each.messages
        files = [
            f"https://example.com/{nth and value(rng, 1)}.png" for nth in range(message.text.count(IMAGE))
        ]
        each.messages = [message._replace(files=tuple(files))]
    templates = recover(log)
    [template] = templates.all
    assert "example.com" not in json.dumps(template.spec)
    for each in log:
        spec = Spec.parse(template.spec)
        renderer = Renderer(compile_spec(spec, {}.get), CATALOG.model(spec.model))
        [turn] = renderer.render(templates.match(each).values).turns
        assert (
            tuple(block.attachment.url for block in turn.blocks if block.attachment) == each.messages[0].files
        )


def conversation(rng, turns, wrap="{}", step="assistant"):
    log, history = [], []
    for _ in range(turns):
        if step == "assistant" or not history:
            history.append(("user", wrap.format(value(rng))))
        log.append(request(("system", RULES), *history))
        history.append((step, value(rng)))
    return log


@pytest.mark.parametrize(
    ("wrap", "step", "messages"),
    [
        ("{}", "assistant", [RULES, "history", "{{ input }}"]),
        ("<ask>{}</ask>", "assistant", [RULES, "history", "<ask>{{ ask }}</ask>"]),
        ("Task: {}", "tool", [RULES, "Task: {{ task }}", "history"]),
        ("{}", "tool", [RULES, "history"]),
    ],
)
def test_a_history_becomes_a_placeholder(wrap, step, messages):
    rng = random.Random(0)
    log = [each for _ in range(8) for each in conversation(rng, rng.randint(1, 6), wrap, step)]
    templates = recover(log)
    [template] = templates.all
    assert [each.get("content", each.get("placeholder")) for each in template.spec["messages"]] == messages
    for each in log:
        assert len(templates.match(each).values["history"]) == len(each.messages) - len(messages) + 1


@pytest.mark.parametrize(("runs", "most_steps"), [(12, 12), (6, 30), (1, 100)])
def test_steps_that_pile_up_in_one_message_are_no_fixed_text(runs, most_steps):
    rng, log = random.Random(0), []
    for _ in range(runs):
        text = f"{RULES}Question: {value(rng, 20)}\n"
        for _ in range(rng.randint(most_steps * 9 // 10 if runs == 1 else 2, most_steps)):
            log.append(request(text + "Thought:"))
            text += f"Thought: {value(rng, 3)}\nAction: {value(rng, 1)}\nObservation: {value(rng, 9)}\n"
    templates = recover(log)
    [template] = templates.all
    assert not re.search(r"[a-z]{4}q\b", json.dumps(template.spec))
    assert ("Never promise" in json.dumps(template.spec)) == (runs > 1)
    assert all(templates.match(each).values for each in log)


def test_example_turns_stay_in_the_template():
    rng = random.Random(0)
    examples = [("system", RULES), ("user", "Where is it?"), ("assistant", "On its way.")]
    spec = only_template([request(*examples, value(rng)) for _ in range(10)]).spec
    assert [(each["role"], each["content"]) for each in spec["messages"]] == [
        *examples,
        ("user", "{{ input }}"),
    ]


@pytest.mark.parametrize("conversations", [1, 4])
def test_what_too_few_conversations_share_is_never_fixed_text(conversations):
    rng = random.Random(0)
    log = [each for _ in range(conversations) for each in conversation(rng, 20, "Task: {}", "tool")]
    templates = recover(log * 3)
    assert all(templates.match(each).values for each in log)
    assert not any(re.search(r"q\b|shop|Task", json.dumps(each.spec)) for each in templates.all)


def test_requests_with_nothing_in_common_are_in_no_group():
    rng = random.Random(0)
    log = [request(value(rng, 30)) for _ in range(50)]
    assert not any(map(recover(log).match, log))


def test_a_request_that_differs_is_counted_but_not_reproduced():
    templates = recover(
        log_of(
            RULES + "Sign each answer with the name of the shop.\nAsk: {{ q }}", lambda rng: {"q": value(rng)}
        )
    )
    match = templates.match(
        request(RULES.replace("three", "four") + "Sign each answer with the name of the shop.\nAsk: why")
    )
    assert match == (templates.all[0], None)


def test_templates_that_share_a_partial_come_apart():
    sources = [
        "You sort mail.\n" + RULES + "Subject: {{ a }}\nBody: {{ b }}\nSay which folder it goes in.",
        "You write titles for listings.\n" + RULES + "Item: {{ a }}\nGive three titles, the best first.",
        "{{ a }}\nCheck the review above for insults.\n" + RULES + "Stars: {{ b }}",
    ]
    logs = [
        log_of(source, lambda rng: {"a": value(rng), "b": value(rng)}, seed=n)
        for n, source in enumerate(sources)
    ]
    mixed = [each for log in logs for each in log]
    random.Random(0).shuffle(mixed)
    templates = recover(mixed)
    assert sorted(len({templates.match(each).template for each in log}) for log in logs) == [1, 1, 1]
    assert len({template.name for template in templates.all}) == 3


def test_documents_that_go_through_several_templates_are_grouped_by_template():
    rng = random.Random(0)
    documents = [[". ".join(value(rng, 12) for _ in range(4)) for _ in range(3)] for _ in range(20)]
    jobs = ["Summarise", "Translate", "Shorten", "Classify", "Proofread", "Simplify"]
    first = [request(f"{a}\nCompare it with this.\n{b}\nThen rank it by this.\n{c}") for a, b, c in documents]
    logs = [first] + [
        [request(f"{job} text:\n{a}\n{b}\nNow {job} the title:\n{c}") for a, b, c in documents]
        for job in jobs
    ]
    templates = recover([each for log in logs for each in log])
    assert [len({templates.match(each).template for each in log}) for log in logs] == [1] * 7
    assert not any(re.search(r"[a-z]{4}q\b", json.dumps(each.spec)) for each in templates.all)


def test_tools_and_settings_are_those_that_the_requests_have_in_common():
    rng = random.Random(0)

    def tool(name, description):
        return dict(
            rng.sample(
                [("name", name), ("description", description), ("input_schema", {"type": "object"})], 3
            )
        )

    def tools():
        return [tool("find", "Finds."), tool("mine", value(rng)), *[tool("pay", "Pays.")][: rng.randrange(2)]]

    log = [request(RULES + value(rng), tools=tools(), max_tokens=50, top_k=rng.random()) for _ in range(30)]
    template = only_template(log)
    assert sorted(each["name"] for each in template.spec["tools"]) == ["find", "pay"]
    assert template.spec["params"] == {"max_tokens": 50}
    assert "`top_k`" in template.notes[0]


def test_a_long_log_is_sampled_without_losing_a_rare_or_a_late_template(monkeypatch):
    monkeypatch.setattr(sampling, "_UNGROUPED", 200)
    common = log_of(RULES + "Ask: {{ q }}", lambda rng: {"q": value(rng)}, 3000)
    rare = log_of("Translate this into Korean, politely:\n{{ q }}", lambda rng: {"q": value(rng)}, 8)
    log = [*common[:2000], *rare[:4], *common[2000:], *rare[4:]]
    assert sorted(len(each.samples) for each in sampling.sample_groups(log)) == [8, sampling.MOST_KEPT]
    templates = recover(log)
    assert sorted(Counter(templates.match(each).template for each in log).values()) == [8, 3000]


def generated(rng, names, depth=0):
    """A template's source, its fixed sentences, and a function that makes its values."""
    source, sentences, makers = "", [], {}

    def sentence():
        sentences.append(" ".join("".join(rng.choices("cfghkpvwy", k=5)) for _ in range(5)).capitalize())
        return sentences[-1]

    for _ in range(rng.randint(1, 4)):
        name, kind = f"v{next(names)}", rng.choice(["text", "hole", "inline", "list", "branch"][: 5 - depth])
        if kind == "text":
            source += sentence() + ".\n"
        elif kind == "list":
            opening = rng.choice(["- ", "{{ loop.index }}. ", "Item {{ loop.index }}:\n", "<item>"])
            source += f"{sentence()}:\n{{% for x in {name} %}}{opening}{{{{ x }}}}\n{{% endfor %}}"
            makers[name] = some
        elif kind == "branch":
            inner, more, inner_makers = generated(rng, names, depth + 1)
            source += f"{{% if {name} %}}{sentence()}:\n{inner}{{% endif %}}"
            sentences += more
            makers |= inner_makers | {name: lambda rng: rng.random() < 0.6}
        else:
            ending = f" {sentence()}.\n" if kind == "inline" else rng.choice(["\n", "\n\n"])
            source += sentence() + rng.choice([": ", ":\n"]) + f"{{{{ {name} }}}}" + ending
            makers[name] = value
    return source, sentences, makers


@pytest.mark.parametrize("seed", range(40))
def test_any_generated_template_comes_back_whole_and_reproduces_its_requests(seed):
    source, sentences, makers = generated(random.Random(seed), iter(range(1000)))
    log = log_of(
        f"{RULES}{source}Ask: {{{{ q }}}}",
        lambda rng: {n: f(rng) for n, f in (makers | {"q": value}).items()},
    )
    found = source_of(log)
    assert [each for each in sentences if each not in found] == []
