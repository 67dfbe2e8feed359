"""Real renders go to the simulated provider, and their usage comes back through the API."""

from itertools import count

import pytest

from ondol.tiers import Tier
from templates_app.teams.lease import changing
from templates_app.usage import renders
from templates_app.usage.times import to_ms
from templates_app.warming.models import Decision
from tests.support.library import LONG, MODEL, prose, publish, spec_of
from tests.support.usage import Traffic, chat, misses, without_markers

GPT = "openai:gpt-6-sol"
GEMINI = "gemini:gemini-3.8-flash"
TENANTS = spec_of(LONG + "{{ tenant_rules }}\n{{ post }}", variables={"tenant_rules": {"changes": "rarely"}})


def converse(app, turns, opening=None):
    history = [{"role": "user", "content": opening}] if opening else []
    for _ in range(turns):
        post = app.post()
        app.send(variables={"history": history, "post": post}.copy)
        history += [{"role": "user", "content": post}, {"role": "assistant", "content": app.post(40)}]


@pytest.fixture
def app(editor):
    return Traffic(editor)


def test_a_healthy_version_misses_only_its_first_write_and_the_tail(editor, app):
    publish(editor, "topics", spec_of(LONG + "{{ post }}\nAnswer with one word."))
    row = app.send(120).stats()
    assert list(misses(row)) == ["first_write", "tail"]
    assert row["ceiling"] - row["token_hit_rate"] < 0.01
    assert misses(row)["first_write"]["cost_usd"] == pytest.approx(row["cache_write_tokens"] * 2.4e-6)
    assert row["wasted_usd"] == 0
    all_read = row["input_tokens"] * 0.1e-6 + row["output_tokens"] * 10e-6
    assert sum(miss["cost_usd"] for miss in row["misses"]) == pytest.approx(row["cost_usd"] - all_read)


def test_fixed_text_that_the_rule_warns_of_is_stranded_and_wasted(editor, app):
    publish(editor, "topics", spec_of(LONG + "{{ post }}" + prose(100)))
    row = app.send(3).stats()
    assert list(misses(row)) == ["first_write", "stranded", "tail"]
    assert row["wasted_usd"] == misses(row)["stranded"]["cost_usd"] > 0


def test_a_gap_between_reports_is_no_expiry_when_most_calls_are_not_reported(editor, app):
    version = publish(editor, "topics", spec_of(cache={"ttl": "5m"}))
    assert misses(app.send(4, gap_s=600).stats())["expired"]["requests"] == 3
    renders.count(version.pk, 400, to_ms(app.now))
    renders.flush()
    found = misses(app.stats())
    assert "expired" not in found
    assert "most renders are not reported" in found["unknown"]["detail"]


def test_a_model_swap_into_the_implicit_mode_trap_is_named_and_priced(editor):
    app = Traffic(editor, implicit_hit_rate=0.9)
    publish(editor, "topics", spec_of(model=GEMINI))
    assert app.send(100).alerts() == []

    publish(editor, "topics", spec_of(model=GPT))
    (alert,) = app.send(30, alter=without_markers).alerts()
    assert (alert["version"], alert["state"], alert["cause"]) == (2, "open", "model_changed")
    assert "The marker was dropped: 30 of 30" in alert["detail"]
    assert "wrote past the prefix" in alert["detail"]
    trap = app.stats()
    assert trap["misses"][0]["cause"] == "model_changed"

    publish(editor, "topics", spec_of(model=GPT))
    (alert,) = app.send(150).alerts()
    assert alert["resolution"] == "replaced"
    mended = app.stats()
    assert mended["ceiling"] - mended["token_hit_rate"] < 0.01

    def input_cost(row):
        return 100 * (row["cost_usd"] - row["output_tokens"] * 10e-6) / (row["input_tokens"] * 2e-6)

    assert input_cost(trap) == pytest.approx(125, abs=0.5)
    assert input_cost(mended) == pytest.approx(15, abs=1.5)


@pytest.mark.parametrize(
    "model", ["anthropic:claude-sonnet-5-5", "bedrock:global.anthropic.claude-sonnet-5-5", GPT]
)
def test_a_marker_dropped_on_some_requests_is_named_with_their_share(editor, app, model):
    publish(editor, "topics", spec_of(model=model))
    for _ in range(10):
        app.send(4).send(1, alter=without_markers)
    (alert,) = app.alerts()
    assert alert["cause"] == "marker_dropped"
    assert "10 of 50 requests (20.0%)" in alert["detail"]
    row = app.stats()
    assert misses(row)["marker_dropped"]["request_share"] == 0.2
    assert row["ceiling"] == pytest.approx(app.simulator.calls[0].write_tokens * 50 / row["input_tokens"])


def test_a_long_prefix_that_never_cached_is_a_dropped_marker_but_its_estimate_raises_no_alert(editor, app):
    publish(editor, "topics", spec_of())
    assert app.send(50, alter=without_markers).alerts() == []
    assert app.stats()["misses"][0]["cause"] == "marker_dropped"
    assert app.stats()["ceiling_estimated"]


@pytest.mark.parametrize("system", ["Be kind.", prose(6200)], ids=["short", "long"])
def test_a_growing_chat_on_an_implicit_cache_that_never_hits_is_best_effort(editor, system):
    app = Traffic(editor, implicit_hit_rate=0)
    publish(editor, "topics", chat(system, model=GEMINI))
    converse(app, 12, opening=prose(6200))
    assert "cachedContentTokenCount" not in app.unreported[-1]["usage"]["usageMetadata"]
    row = app.stats()
    assert (row["token_hit_rate"], row["request_hit_rate"]) == (0, 0)
    assert (row["misses"][0]["cause"], row["misses"][0]["requests"]) == ("best_effort", 12)
    assert row["misses"][0]["tokens"] > 12 * 5800


@pytest.mark.parametrize("model", [MODEL, GPT])
def test_a_growing_chat_with_markers_only_ever_writes_its_new_turns(editor, app, model):
    publish(editor, "topics", chat(model=model))
    converse(app, 12)
    converse(app, 3)
    assert list(misses(app.stats())) == ["first_write", "tail"]
    assert app.stats()["wasted_usd"] == 0


def test_chats_that_start_too_short_are_not_taken_for_dropped_markers(editor, app):
    publish(editor, "topics", chat("Be kind."))
    for _ in range(8):
        converse(app, 8)
    assert app.alerts() == []
    assert "marker_dropped" not in misses(app.stats())


def test_a_prefix_that_one_model_caches_is_below_anothers_minimum(editor, app):
    for name, model in (("new", "anthropic:claude-opus-5"), ("old", "anthropic:claude-opus-4-6")):
        publish(editor, name, spec_of(prose(3000) + "{{ post }}", model))
        app.send(10, name=name)
    assert app.stats(name="new")["request_hit_rate"] == 0.9
    miss = app.stats(name="old")["misses"][0]
    assert (miss["cause"], miss["requests"]) == ("below_minimum", 10)
    assert "4,096" in miss["detail"]

    (alert,) = app.send(30, name="new").send(30, name="new", model="anthropic:claude-opus-4-6").alerts()
    assert alert["cause"] == "model_changed"
    assert "too short to cache" in alert["detail"]


def test_calls_rarer_than_the_ttl_show_as_a_loss_in_whatever_order_they_are_reported(editor, app):
    publish(editor, "topics", spec_of(cache={"ttl": "5m"}))
    events, app.unreported = app.send(60, gap_s=600).unreported, []
    app.random.shuffle(events)
    for start in range(0, 60, 7):
        app.unreported = events[start : start + 7]
        app.report()
    row = app.stats()
    assert (row["misses"][0]["cause"], row["misses"][0]["requests"]) == ("expired", 59)
    assert row["net_saving_usd"] < 0
    assert row["token_hit_rate"] < row["break_even"]
    (alert,) = app.alerts()
    assert (alert["kind"], alert["cause"]) == ("below_break_even", "expired")
    assert app.send(50).alerts()[0]["resolution"] == "recovered"


@pytest.mark.parametrize("order", [1, -1])
def test_parallel_calls_on_a_cold_cache_are_one_first_write_and_a_burst(editor, order):
    app = Traffic(editor, first_token_s=1)
    publish(editor, "topics", spec_of())
    app.send(10, gap_s=0.01, latency_ms=1500).send(5)
    for one in app.unreported[::order]:
        app.unreported = [one]
        app.report()
    found = misses(app.stats())
    assert (found["cold_burst"]["requests"], found["first_write"]["requests"]) == (9, 1)


def test_a_slow_variable_that_keeps_changing_is_named(editor, app):
    publish(editor, "topics", TENANTS)
    seconds = count()
    app.send(60, variables=lambda: {"tenant_rules": f"No adverts. It is now {next(seconds)}."})
    miss = app.stats()["misses"]
    assert "`tenant_rules` is declared rarely, but had 60 values in 60 requests." in [
        m["detail"] for m in miss
    ]
    assert app.alerts() == []
    app.clock.advance(86400)
    app.send(51, variables=lambda: {"tenant_rules": f"No adverts. It is now {next(seconds)}."})
    assert [alert["cause"] for alert in app.alerts()] == ["unstable_variable"]


@pytest.mark.parametrize(("opening", "values"), [("", 1000), ("It is ", 1000), ("It is ", 3)])
def test_a_slow_variable_that_the_planner_gave_up_on_is_named(editor, app, opening, values):
    publish(editor, "topics", spec_of())
    app.send(30)
    spec = spec_of(opening + "{{ now }}. " + LONG + "{{ post }}", variables={"now": {"changes": "rarely"}})
    template, seconds = publish(editor, "topics", spec).template, count()
    app.send(15, variables=lambda: {"now": next(seconds) % values})
    with changing(editor.actor.team):
        Decision.objects.create(template=template, model=MODEL, tier=Tier.RARELY, ttl="off", keep_alives=0)
    for _ in range(2):  # The alert stays open.
        app.send(50, variables=lambda: {"now": next(seconds) % values})
        found = [(alert["state"], alert["cause"], "`now`" in alert["detail"]) for alert in app.alerts()]
        assert found == ([("open", "unstable_variable", True)] if values > 50 else [])
    assert app.stats()["misses"][0]["cause"] == "cache_off"


def test_many_tenants_starting_cold_are_only_first_writes(editor, app):
    publish(editor, "topics", TENANTS)
    for _ in range(8):
        app.send(25, variables=lambda: {"tenant_rules": prose(400, f"tenant {app.random.randrange(40)}")})
        assert app.alerts() == []
    assert app.stats()["misses"][0]["cause"] == "first_write"


def test_a_new_version_that_changes_the_prefix_is_told_from_one_that_keeps_it(editor, app):
    for text in (
        LONG + "{{ post }}",
        "Hello. " + LONG + "{{ post }}",
        "Hello. " + LONG + "{{ post | upper }}",
    ):
        publish(editor, "topics", spec_of(text))
        app.send(3)
    assert [app.stats(number)["misses"][0]["cause"] for number in (1, 2, 3)] == [
        "first_write",
        "prefix_changed",
        "tail",
    ]


def test_versions_with_one_prefix_share_its_length_and_neither_changed_it(editor, app):
    publish(editor, "topics", spec_of())
    app.send(3, alter=without_markers)
    publish(editor, "topics", spec_of(params={"max_tokens": 9}))
    assert app.send(3).stats()["misses"][0]["cause"] == "first_write"
    assert not app.stats(1)["ceiling_estimated"]


def test_a_write_that_nothing_explains_is_unknown(editor, app):
    publish(editor, "topics", spec_of())
    app.send(5).simulator.reset()
    app.send(5)
    assert misses(app.stats())["unknown"]["requests"] == 1


def test_caching_turned_off_is_no_miss_and_no_alert(editor, app):
    publish(editor, "topics", spec_of())
    app.send(60)
    publish(editor, "topics", spec_of(cache={"ttl": "off"}))
    assert app.send(60).alerts() == []
    assert app.stats()["misses"][0]["cause"] == "cache_off"
