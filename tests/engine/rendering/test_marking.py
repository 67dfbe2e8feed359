"""Marking a request that a framework built."""

import copy
import json
import random
import re

import pytest

from ondol.conversation import Difference, Part
from ondol.dialects import DIALECTS, destination
from ondol.dialects.bodies import BODY_FORMATS
from ondol.errors import RenderError
from ondol.release import Release
from ondol.render_id import read_render_id
from ondol.rendering.renderer import settings_hash
from ondol.simulator import Simulator
from ondol.tiers import Tier
from tests.support.conversations import PARAMETERS, unmarked
from tests.support.engine import MARKING, MODELS, RARELY, assistant, renderer_of, system, wire_messages
from tests.support.framework import built, turn
from tests.support.library import prose

CLAUDE, GPT = MODELS["anthropic"], MODELS["openai"]
RULES = prose(1500) + "\n"
MARK, HOUR = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


class App:
    def __init__(self, *messages, values=None, **more):
        self.renderer = renderer_of(*(messages or [system(RULES)]), **more)
        self.rendered = self.renderer.render(values or {})
        empty = {"errors": [], "warnings": [], "prefix_tokens": 1500, "ttls": {}, "caches": {}}
        # A key of its own, so that no test remembers another's requests.
        self.key = (
            random.SystemRandom().randbytes(16) if more.keys() == {"model"} and not messages else b"key"
        )
        self.release = Release(
            template="t", version=1, label=None, model=self.renderer.model, team_key=self.key, **empty
        )

    def mark(self, path, body, **more):
        before = copy.deepcopy(body)
        answer = self.release.mark(self.renderer, self.rendered.prefix_text, body, path, **more)
        assert body == before
        self.facts = answer and read_render_id(self.key, answer["render_id"])
        return answer and answer["request"]


def marked_texts(request):
    return [block.text for blocks in wire_messages(request) for block in blocks if block.marked]


def texts(request):
    first = [request["instructions"]] if "instructions" in request else []
    return first + ["".join(block.text for block in blocks) for blocks in wire_messages(request)]


def lifetimes(request):
    ordered = json.dumps([request.get(field) for field in ("tools", "system", "messages")])
    return [ttl or "5m" for ttl in re.findall(r'"type": "ephemeral"(?:, "ttl": "(\w+)")?', ordered)]


def test_every_dialect_has_a_body_format():
    assert BODY_FORMATS.keys() == DIALECTS.keys()


@pytest.mark.parametrize("dialect", MODELS)
def test_the_same_text_has_the_renders_own_fingerprints_so_that_a_warm_call_serves_it(dialect):
    messages = system(RULES + "For {{ tenant }}.\nIt is {{ time }}."), "{{ q }}"
    values = {"tenant": "Acme", "time": 3, "q": "Why?"}
    app = App(*messages, values=values, variables={"tenant": RARELY}, model=MODELS[dialect])

    path, body = built(MODELS[dialect], app.rendered.system, ["Why?"])
    request = app.mark(path, body)

    if dialect == "gemini":
        assert app.facts.marking.differs is Difference.NAMES_NO_CACHE
    else:
        assert (app.facts.breakpoints, app.facts.marking) == (app.rendered.breakpoints, (None, None))
    if dialect in MARKING:
        assert (
            marked_texts(request) == marked_texts(app.rendered.request) == [RULES + "For ", "Acme.\nIt is "]
        )
    else:
        assert request is body
    assert app.rendered.messages == [{"role": "user", "content": "Why?"}]


@pytest.mark.parametrize("dialect", MARKING)
@pytest.mark.parametrize("around", ["{}", "Be brief.\n\n{}", "{}\n\nUse the tools.", "  {}  "])
@pytest.mark.parametrize("strips", [False, True])
def test_the_text_is_found_among_the_frameworks_own_and_a_single_shots_tail_is_left(dialect, around, strips):
    app = App(model=MODELS[dialect])
    text = around.format(RULES.strip() if strips else RULES)

    request = app.mark(*built(MODELS[dialect], text, ["Why?"]))

    (marked,) = marked_texts(request)
    assert marked.strip().endswith(RULES.strip())
    assert wire_messages(request)[-1][0].text == "Why?"
    assert "".join(block.text for block in wire_messages(request)[0]) == text
    assert all(block.text.strip() for block in wire_messages(request)[0])
    assert app.facts.conversation is None


@pytest.mark.parametrize("dialect", MARKING)
def test_the_end_is_marked_if_there_are_tools_or_earlier_turns(dialect):
    app, model = App(model=MODELS[dialect]), MODELS[dialect]
    assert marked_texts(app.mark(*built(model, RULES, ["Why?"], ["find"]))) == [RULES, "Why?"]
    assert app.facts.marking.differs is Difference.TOOLS
    chat = ["Why?", turn(dialect, "So.", "assistant"), "How?"]
    assert marked_texts(app.mark(*built(model, RULES, chat)))[-1] == "How?"
    assert app.facts.conversation.is_marked_to_end


def test_examples_and_a_tool_that_only_shapes_the_answer_make_no_conversation():
    app = App(system(RULES), "Red?", assistant("Yes."), "Now: {{ q }}", values={"q": "Blue?"})
    path, body = built(CLAUDE, app.rendered.system, app.rendered.messages, ["answer"])
    for choice in ({"type": "any"}, {"type": "tool", "name": "answer"}):
        assert marked_texts(app.mark(path, body | {"tool_choice": choice})) == ["Now: "]


def test_a_message_that_takes_no_marker_is_not_cut():
    app = App(
        system(RULES), "Red?", assistant("Yes{{ mark }}"), "{{ q }}", values={"mark": "!", "q": "Blue?"}
    )
    request = app.mark(*built(GPT, app.rendered.system, app.rendered.messages))
    assert (request["input"][-2], marked_texts(request)) == (assistant("Yes!"), ["Red?"])


def test_the_system_text_alone_is_marked_when_the_framework_takes_no_more():
    app = App(system(RULES), "Answer this: {{ q }}", values={"q": "Why?"})
    assert marked_texts(app.mark(*built(CLAUDE, RULES, ["Why?"]))) == [RULES]
    assert app.facts.marking.differs is Difference.TEXT


def test_another_request_is_not_ours_though_a_tool_or_the_model_quotes_the_text():
    app = App()
    assert app.mark(*built(CLAUDE, "Other rules.", ["Why?", assistant("So."), RULES])) is None
    quoted = {"role": "tool", "tool_call_id": "1", "content": RULES}
    assert app.mark(*built(MODELS["openai-chat"], "Other rules.", [quoted])) is None


@pytest.mark.parametrize("dialect", [*MARKING, "compatible"])
def test_tools_that_are_in_the_version_keep_its_fingerprint(dialect):
    tools = [{"name": "find", "description": "Runs find.", "parameters": PARAMETERS}]
    params = {"effort": "none"} if dialect == "openai-chat" else {}
    app = App(system(RULES), model=MODELS[dialect], tools=tools, params=params)

    app.mark(*built(MODELS[dialect], RULES, ["Why?"], ["find"]))

    assert (app.facts.breakpoints[0], app.facts.marking.differs) == (app.rendered.breakpoints[0], None)


@pytest.mark.parametrize(
    "model", ["compatible:claude-sonnet-5-5", "compatible:gpt-5.6-sol", MODELS["compatible"]]
)
def test_through_a_gateway_another_schema_than_the_versions_is_another_prefix(model):
    app = App(system(RULES), "Why?", model=model, response_schema=PARAMETERS)
    path, body = built(model, RULES, ["Why?"])
    own = app.rendered.request["response_format"]
    app.mark(path, body | {"response_format": own})
    assert (app.facts.breakpoints[0], app.facts.marking.differs) == (app.rendered.breakpoints[0], None)
    app.mark(path, body | {"response_format": {"type": "json_object"}})
    is_gateway = model != MODELS["compatible"]
    assert (app.facts.breakpoints[0] != app.rendered.breakpoints[0]) == is_gateway
    assert app.facts.marking.differs == (Difference.SETTINGS if is_gateway else None)


def test_users_with_tools_of_their_own_take_turns_without_being_worked_out_again(monkeypatch):
    app, hashed = App(model=CLAUDE), []
    bodies = [built(CLAUDE, RULES, ["Why?"], [name]) for name in ("find", "zoom")]
    app.mark(*bodies[0])
    monkeypatch.setattr(
        "ondol.rendering.marking.marker.settings_hash",
        lambda *args: hashed.append(args) or settings_hash(*args),
    )
    fingerprints = [app.mark(*each) and app.facts.breakpoints[0].fingerprint for each in bodies * 3]
    assert (fingerprints, len(set(fingerprints)), len(hashed)) == (fingerprints[:2] * 3, 2, 1)


@pytest.mark.parametrize("dialect", MODELS)
def test_the_text_to_look_for_needs_no_request(dialect):
    values = {
        "tenant": "Acme",
        "chat": [turn(dialect, "Why?"), turn(dialect, "So.", "assistant")],
        "q": "How?",
    }
    messages = system(RULES + "For {{ tenant }}."), {"placeholder": "chat"}, "{{ q }}"
    app = App(*messages, values=values, variables={"tenant": RARELY}, model=MODELS[dialect])
    assert app.release.prefix_text(app.renderer, values) == app.rendered.prefix_text
    assert [tier for _, tier in app.rendered.prefix_text] == [Tier.FIXED, Tier.RARELY]


def test_another_model_is_marked_by_its_own_rules():
    app = App(model=CLAUDE)
    request = app.mark(*built(GPT, RULES, ["Why?"]))
    assert (request["prompt_cache_options"], marked_texts(request)) == ({"mode": "explicit"}, [RULES])
    assert (app.facts.model, app.facts.marking.differs) == (GPT, Difference.MODEL)
    path, body = built("openai-chat:gpt-4.1", RULES, ["Why?"])
    assert app.mark(path, body) == body | {"prompt_cache_key": app.facts.breakpoints[0].fingerprint}


@pytest.mark.parametrize("dialect", MODELS)
def test_a_body_without_its_path_is_known_by_its_form(dialect):
    app = App(model=MODELS[dialect])
    path, body = built(MODELS[dialect], RULES, ["Why?"])
    assert app.mark(None, body) == app.mark(path, body)


@pytest.mark.parametrize("dialect", MARKING)
@pytest.mark.parametrize("history", [[], [{"placeholder": "chat"}]])
def test_a_renders_own_request_stays_as_it_is(dialect, history):
    chat = [turn(dialect, "Why?"), turn(dialect, "So.", "assistant")] * 2
    tools = [{"name": "find", "parameters": PARAMETERS}]
    values = {"q": "How?", "chat": chat}
    app = App(system(RULES), *history, "<q>{{ q }}</q>", values=values, tools=tools, model=MODELS[dialect])
    assert app.mark(app.rendered.path, app.rendered.request) == app.rendered.request


def test_the_frameworks_markers_stay_where_there_is_room_and_never_make_five_or_fall_out_of_order():
    chance, provider = random.Random(7), Simulator()
    for _ in range(150):
        app = App(system(RULES), cache={"ttl": chance.choice(["5m", "1h"])})
        own = [HOUR] * chance.randint(0, 2) + [MARK] * chance.randint(0, 2)
        count = chance.choice([1, 3, 5])
        turns = [turn("anthropic", f"Turn {n}.", ["user", "assistant"][n % 2]) for n in range(count)]
        for each in turns:
            each["content"] = [{"type": "text", "text": each["content"] + end} for end in "ab"]
        blocks = [{"type": "text", "text": RULES + chance.choice(["", "More."])}]
        path, body = built(CLAUDE, blocks, turns, ["find"] * chance.randint(0, 1))
        places = [
            *body.get("tools", ()),
            *blocks,
            *(block for each in turns for block in each["content"]),
            body,
        ]
        for at, marker in zip(sorted(chance.sample(range(len(places)), 4)), own, strict=False):
            places[at] |= marker

        request = app.mark(path, body)

        sent = lifetimes(request)
        assert (
            min(4, len(own)) <= len(sent) + (sent[0] == "1h") + ("cache_control" in body) and len(sent) <= 4
        )
        assert sent == sorted(sent)  # "1h" comes before "5m".
        assert marked_texts(request)[0] == RULES
        assert texts(unmarked(request)) == texts(unmarked(body))
        assert provider.handle(path, request).status == 200


def test_a_marker_within_a_message_keeps_its_place_and_its_longer_lifetime():
    app = App()
    asked = [{"type": "text", "text": "A long document."} | HOUR, {"type": "text", "text": "Why?"}]
    request = app.mark(*built(CLAUDE, RULES, [{"role": "user", "content": asked}]))
    assert (marked_texts(request), lifetimes(request)) == ([RULES, "A long document."], ["1h", "1h"])
    assert [(tier, ttl) for tier, _, ttl in app.facts.breakpoints] == [
        (Tier.FIXED, "1h"),
        (Tier.HISTORY, "1h"),
    ]


def test_a_signed_body_is_only_described():
    app = App()
    path, body = built(CLAUDE, RULES, ["Why?"])
    assert app.mark(path, body, alter=False) is body
    assert [point.ttl for point in app.facts.breakpoints] == [None]


def test_instructions_stay_once_the_provider_is_seen_to_keep_the_history():
    app = App(model=GPT)
    path, first = built(GPT, RULES, ["Why?"], ["find"])
    second = first | {"previous_response_id": "resp_1"}
    assert (app.mark(path, second), app.mark(path, first)) == (second, first)


@pytest.mark.parametrize("dialect", MODELS)
def test_what_broke_a_prefix_is_named(dialect):
    app, model = App(model=MODELS[dialect]), MODELS[dialect]

    def changed(text, turns, tools):
        app.mark(*built(model, text, turns, tools))
        return app.facts.marking.changed

    chat = [turn(dialect, f"Turn {n}.", ["user", "assistant"][n % 2]) for n in range(11)]
    assert [changed(RULES, chat[:n], "ab") for n in (1, 3, 5)] == [None] * 3
    assert app.facts.conversation.pause_s == 0
    assert changed(RULES, ["Why?"], "ba") is Part.TOOL_ORDER
    assert changed(RULES, ["Why?"], "abc") is None
    assert changed("It is 10:00. " + RULES, ["Why?"], "ab") is Part.TEXT_IN_FRONT
    assert changed(RULES, ["A summary.", *chat[1:7]], "ab") is Part.HISTORY
    assert changed(RULES, ["A summary.", *chat[1:9]], "ab") is None
    assert changed(RULES, ["A summary.", *chat[1:11]], "abc") is Part.TOOLS


@pytest.mark.parametrize(
    "body", [{"model": "m"}, {"model": "m", "messages": [7]}, {"model": "m", "messages": 7}]
)
def test_a_malformed_body_gets_a_clear_error(body):
    with pytest.raises(RenderError, match="not the body of a call"):
        App().mark("/v1/messages", body)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/openai/deployments/x/chat/completions?api-version=1", ("openai-chat", "")),
        ("/model/us.amazon.nova-pro-v1%3A0/converse-stream", ("bedrock", "us.amazon.nova-pro-v1:0")),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/c@1:streamRawPredict", ("anthropic", "c@1")),
        ("/model/us.anthropic.claude-v1%3A0/invoke", ("anthropic", "us.anthropic.claude-v1:0")),
        ("/model/amazon.titan-embed-text-v2%3A0/invoke", None),
        ("/v1/messages/count_tokens", None),
        ("/v1/responses/input_tokens", None),
        ("/v1beta/models/g:countTokens", None),
    ],
)
def test_a_path_shows_the_dialect(path, expected):
    assert destination(path) == expected
