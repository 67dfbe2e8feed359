import json
from itertools import combinations
from pathlib import Path

import pytest
from anthropic.types import TextBlock

from ondol.split import DRAWS, Split
from tests.support.engine import HISTORY, MODELS, renderer_of, system, user

VECTORS = json.loads((Path(__file__).parents[1] / "support" / "draws.json").read_text(encoding="utf-8"))
RULES = system("Answer kindly.")
QUESTIONS = [f"Where is parcel {n}?" + ("\n\nIt is late." if n % 3 else "") for n in range(40)]


def keyed(seed, lasting=()):
    return Split(canary_draws=1000, seed=seed, lasting=list(lasting), history=None, question={})


def test_the_vectors_that_the_typescript_client_also_meets():
    for each in VECTORS:
        assert keyed(each["seed"], each["lasting"]).draw(each["key"], each["variables"]) == each["draw"]


@pytest.mark.parametrize("pattern", ["{}", "user-{:08}", "{}@example.com", "사용자 {:x}"])
def test_ids_that_count_up_get_a_fair_share_and_each_canary_other_users(pattern):
    users = [pattern.format(n) for n in range(10_000)]
    chosen = [
        {each for each in users if keyed_by.draw(each, {}) < 1000} for keyed_by in map(keyed, (1, 2, 77777))
    ]
    assert all(900 < len(each) < 1100 for each in chosen)
    assert all(60 < len(one & other) < 140 for one, other in combinations(chosen, 2))


def test_renders_with_nothing_to_go_by_are_spread_at_random():
    split = keyed(1, ["profile"])
    draws = [split.draw(key, {"post": "Same"}) for key in (None, "") * 5000]
    assert 850 < sum(draw < 1000 for draw in draws) < 1150 and set(draws) <= set(range(DRAWS))


def sides(stable, canary, model=MODELS["anthropic"], **spec):
    pair = [renderer_of(*messages, model=model, **spec) for messages in (stable, canary)]
    return Split.between(*pair, 0.5, "topics production 2"), pair


@pytest.mark.parametrize("model", MODELS.values())
@pytest.mark.parametrize(
    ("stable", "canary"),
    [
        ("{{ question }}", "{{ question }}"),
        ("It is {{ time }}. <q>{{ question }}</q>", "<q>{{ question }}</q>\n\nThe time is {{ time }}."),
        ("{{ question }}", "Time: {{ time }}\n\n{{ question }}"),
        ("Q: {{ question }}\n\nBe brief.", "{{ question }}\n\nBe very brief."),
    ],
)
def test_a_chat_keeps_its_draw_from_its_first_turn_on_whichever_side_words_it(model, stable, canary):
    split, pair = sides([RULES, HISTORY, user(stable)], [RULES, HISTORY, user(canary)], model)
    first_draws = set()
    for question in QUESTIONS:
        opening = {"history": [], "question": question, "time": "09:00"}
        first_draws.add(draw := split.draw(None, opening))
        for side in pair:
            history = [*side.render(opening).new_turns, {"role": "assistant", "content": "Soon."}]
            assert split.draw(None, {"history": history, "question": "And?", "time": "09:01"}) == draw
    assert len(first_draws) > 10


def test_a_history_may_hold_the_bare_question_a_greeting_and_the_sdk_s_objects():
    messages = [RULES, HISTORY, user("<q>{{ question }}</q>")]
    split, _ = sides(messages, messages)
    greeting = {"role": "assistant", "content": "Hello!"}
    draw = split.draw(None, {"history": [greeting], "question": "Why?"})
    for content in ("Why?", [TextBlock(type="text", text="<q>Why?</q>")]):
        history = [greeting, {"role": "user", "content": content}]
        assert split.draw(None, {"history": history, "question": "And?"}) == draw
    for malformed in (7, [7], [{"role": "user", "content": [7]}], [{"role": "user", "content": 7}]):
        assert split.draw(None, {"history": malformed, "question": "Why?"}) == draw


def test_an_agent_goes_by_its_task_and_a_system_prompt_by_its_session():
    agent = [RULES, user("Do this: {{ task }}"), HISTORY]
    split, _ = sides(agent, agent)
    steps = [{"role": "user", "content": "A tool's result"}]
    assert split.draw(None, {"task": "A", "history": steps}) == split.draw("A", {})

    prompt = [system("Answer kindly. {{ tenant }} {{ profile }}")]
    split, _ = sides(
        prompt, prompt, variables={"tenant": {"changes": "rarely"}, "profile": {"changes": "session"}}
    )
    assert split.draw(None, {"tenant": "Acme", "profile": "A"}) == split.draw("A", {})
