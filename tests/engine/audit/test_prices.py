"""An audit's three costs, beside what the simulator bills for the log and for the audit's own specs."""

from random import Random

import pytest

from ondol.audit.auditing import audit
from ondol.audit.logs import Log
from ondol.audit.pricing import records
from ondol.catalog import Catalog, Override
from tests.support.traffic import App, billed, errors_of, rules, through_ondol, write_log

CLAUDE, GPT, OLD_GPT = "anthropic:claude-sonnet-5-5", "openai:gpt-6.2-sol", "openai-chat:gpt-5.4"
MODELS = (CLAUDE, GPT, OLD_GPT, "bedrock:global.anthropic.claude-sonnet-5-5", "openai-chat:gpt-5.6-terra")


@pytest.fixture
def audited(tmp_path):
    return lambda lines, without=(), **options: audit(
        Log([write_log(tmp_path / "log", lines, without)]), **options
    )


def sample(seed):
    rng, kind = Random(seed), App.KINDS[seed % len(App.KINDS)]
    gap_s, caching = rng.choice((10, 400, 5000)), rng.choice(App.CACHING)
    return App(kind, MODELS[seed % len(MODELS)], gap_s, seed, conversations=20, size=1000, caching=caching)


@pytest.mark.parametrize("seed", range(2 * len(App.KINDS)))
def test_each_cost_is_within_5_percent_of_the_simulators_bill(tmp_path, seed):
    assert errors_of(sample(seed), tmp_path / "log") == pytest.approx([0, 0, 0], abs=0.05)


@pytest.mark.parametrize("seed", range(30, 30 + len(App.KINDS)))
def test_so_it_is_with_no_usage_in_the_log_if_the_tokenizer_is_the_providers(tmp_path, seed):
    assert errors_of(sample(seed), tmp_path / "log", "tokenizer") == pytest.approx([0, 0, 0], abs=0.05)


@pytest.mark.parametrize("model", ["gemini:gemini-4-neon", "openai:gpt-5.5"])
def test_so_it_is_on_other_automatic_caches(tmp_path, model):
    app = App("clock", model, 400, conversations=15)
    assert errors_of(app, tmp_path / "log") == pytest.approx([0, 0, 0], abs=0.05)


def test_the_largest_saving_comes_first_and_an_unknown_price_last_and_is_not_zero(audited):
    small, large, unknown = (
        App("clock", CLAUDE, 10, seed, size=size) for seed, size in enumerate((600, 2000, 3000))
    )
    lines = [*small.lines(), *large.lines(), *renamed(unknown.lines(), "claude-of-our-own")]
    report = audited(lines)
    first, second, last = report.groups
    assert first.saving_usd > second.saving_usd > 0
    assert (last.saving_usd, last.as_it_is.cost_usd, last.with_fix.cost_usd) == (None, None, None)
    assert last.with_fix.token_hit_rate > 0.9 and "no known price" in last.notes[-1]
    assert report.saving_usd == pytest.approx(first.saving_usd + second.saving_usd)
    assert "leave out 1 of 3 templates" in report.notes[-1]

    own = Override.model_validate({"model": "anthropic:claude-of-our-own", "behaves_like": CLAUDE})
    assert audited(lines, catalog=Catalog([own])).groups[0].input_tokens == last.input_tokens


def renamed(lines, model):
    return [
        each
        | {
            "model": model,
            "request": each["request"] | {"model": model},
            "response": {"usage": each["response"]["usage"]},
        }
        for each in lines
    ]


def test_each_model_of_a_group_has_its_own_cache_and_price(audited):
    lines = list(App("single", CLAUDE, 10).lines())
    halves = lines[::2], renamed(lines[1::2], "claude-opus-5-5")
    (both,) = audited([*halves[0], *halves[1]]).groups
    assert both.models == {CLAUDE: 15, "anthropic:claude-opus-5-5": 15}
    assert both.with_fix.cost_usd == pytest.approx(
        sum(audited(half).with_fix_usd for half in halves), rel=0.01
    )


def test_a_batch_costs_half_and_needs_no_rate(audited):
    lines = list(App("single", CLAUDE, 1).lines())
    live = audited(lines, without=["response"])
    batch = audited([{"custom_id": str(at), "params": each["request"]} for at, each in enumerate(lines)])
    assert (batch.as_it_is_usd, batch.with_fix_usd) == pytest.approx(
        (live.as_it_is_usd / 2, live.with_fix_usd / 2)
    )
    assert batch.assumed_calls_per_hour is None and "Batch prices" in batch.groups[0].notes[-1]


def test_a_prefix_under_the_minimum_saves_nothing_and_says_why(audited):
    (group,) = audited(App("single", "anthropic:claude-haiku-4-5", 10, size=1000).lines()).groups
    assert group.saving_usd == pytest.approx(0) and "under 4,096 tokens" in group.notes[-1]


def test_with_no_times_the_rate_is_stated_and_decides_the_lifetime(audited):
    lines = list(App("single", CLAUDE, 10).lines())
    assumed, busy, quiet, idle = (
        audited(lines, ["time"], calls_per_hour=rate) for rate in (None, 3600, 3, 0.01)
    )
    assert assumed.assumed_calls_per_hour == 60 and "assumes 60 requests an hour" in assumed.notes[-1]
    assert assumed.saving_in_30_days_usd is None
    assert [each.groups[0].ttls["fixed"] for each in (busy, quiet, idle)] == ["5m", "1h", "off"]
    assert busy.saving_in_30_days_usd == pytest.approx(busy.saving_usd / 30 * 3600 * 24 * 30)
    assert idle.saving_usd == pytest.approx(0) and idle.with_breakpoints_usd > idle.as_it_is_usd


@pytest.mark.parametrize("kind", ["chat", "agent"])
def test_a_shuffled_conversation_with_no_times_is_replayed_in_its_own_order(audited, kind):
    lines = list(App(kind, CLAUDE, 5, size=600).lines())
    assert audited(lines, ["time"]).with_fix_usd == pytest.approx(audited(lines).with_fix_usd, rel=0.05)


def test_usage_counts_where_the_log_has_it_and_the_rest_is_replayed(audited):
    lines = list(App("chat", CLAUDE, 10, size=600, caching="automatic").lines())
    some = [each if at % 3 else each | {"response": None} for at, each in enumerate(lines)]
    (group,), (whole,) = audited(some).groups, audited(lines).groups
    assert group.as_it_is_from == "both"
    assert group.as_it_is.token_hit_rate == pytest.approx(whole.as_it_is.token_hit_rate, abs=0.01)


def test_an_automatic_cache_is_given_no_more_hits_than_the_log_shows(audited):
    lines = list(App("named chat", OLD_GPT, 10, size=1500).lines())
    reliable = audited(lines).groups[0]
    for line in lines[::2]:
        line["response"]["usage"]["prompt_tokens_details"]["cached_tokens"] = 0
    (group,) = audited(lines).groups
    assert group.with_breakpoints == group.as_it_is
    assert group.with_fix.token_hit_rate == pytest.approx(reliable.with_fix.token_hit_rate / 2, abs=0.06)


def test_gemini_gets_an_explicit_cache_where_its_own_would_have_expired(audited):
    (group,) = audited(App("single", "gemini:gemini-3.8-flash", 600).lines()).groups
    assert group.ttls["fixed"] in ("15m", "1h")
    assert group.with_fix.token_hit_rate > 0.7 > 0.5 > group.as_it_is.token_hit_rate and group.saving_usd > 0


def test_a_short_value_of_a_session_is_moved_if_that_costs_less(audited):
    app = App("named chat", CLAUDE, 10)
    (group,) = audited(app.lines()).groups
    assert not group.refused and "`customer`" in group.fix
    assert (
        group.with_fix.cost_usd
        < billed(CLAUDE, through_ondol(app.spec | {"cache": {}}, app.calls)[0])[0] * 0.7
    )


def test_a_large_group_is_planned_on_a_sample_and_replayed_whole(audited, monkeypatch):
    lines = list(App("tenants", CLAUDE, 10, conversations=90, size=600).lines())
    (whole,) = audited(lines).groups
    monkeypatch.setattr(records, "SLICE_REQUESTS", 30)
    (sliced,) = audited(lines).groups
    assert "a sample: the first 30 requests" in sliced.notes[0]
    assert sliced.with_fix.cost_usd == pytest.approx(whole.with_fix.cost_usd, rel=0.01)


def test_requests_that_a_replay_cannot_follow_keep_their_cost(audited):
    lines = list(App("single", CLAUDE, 10, size=600).lines())
    for line in lines:
        usage = line["response"]["usage"]
        usage |= {"cache_read_input_tokens": 9000, "server_tool_use": {"web_search_requests": 2}}
    (group,) = audited(lines).groups
    assert group.as_it_is.token_hit_rate > 0.8 and group.with_fix == group.as_it_is


def test_a_value_that_stood_twice_is_paid_once_after_the_fix(tmp_path):
    app, (first, second) = App("single", CLAUDE, 20), (rules(Random(seed), 600) for seed in (1, 2))
    text = f"Answer {{{{ question }}}} with care.\n{first}\nAgain, {{{{ question }}}} was asked.\n{second}"
    app.spec["messages"] = [{"role": "user", "content": text}]
    assert errors_of(app, tmp_path / "log") == pytest.approx([0, 0, 0], abs=0.05)


def test_a_line_that_is_nested_too_deeply_is_counted_and_the_rest_go_on(tmp_path):
    path = write_log(tmp_path / "log", App("single", CLAUDE, 10, size=600).lines())
    first = path.read_bytes().splitlines()[0]
    deep = first.replace(b'"messages"', b'"thinking":%b%b,"messages"' % (b"[" * 300, b"]" * 300), 1)
    path.write_bytes(path.read_bytes() + deep)
    report = audit(Log([path]))
    assert report.requests == 30 and [each.reason for each in report.unread] == [
        "Its JSON is nested too deeply."
    ]


def test_gemini_gets_no_explicit_cache_where_its_own_costs_less(audited):
    (group,) = audited(App("single", "gemini:gemini-3.8-flash", 30, conversations=50).lines()).groups
    assert (group.ttls, group.saving_usd) == ({}, 0)


def test_a_request_is_priced_with_its_own_tools_and_not_all_of_the_templates(audited):
    tools = [
        {"name": f"tool_{n}", "description": rules(Random(n), 300), "input_schema": {"type": "object"}}
        for n in range(3)
    ]
    lines = list(App("single", CLAUDE, 10, size=600).lines())
    for at, line in enumerate(lines):
        line["request"]["tools"] = [tools[at % 3]]
    whole, parts = audited(lines, ["response"]), [audited(lines[at::3], ["response"]) for at in range(3)]
    assert (whole.as_it_is_usd, whole.with_fix_usd) == pytest.approx(
        (sum(each.as_it_is_usd for each in parts), sum(each.with_fix_usd for each in parts)), rel=0.03
    )


def test_turns_that_the_provider_has_stored_keep_their_cost(audited):
    lines = list(App("single", GPT, 10, size=1200).lines())
    for at, line in enumerate(lines):
        line["request"]["previous_response_id"] = f"resp_{at}"
        line["response"]["usage"] |= {"input_tokens": 9000, "input_tokens_details": {"cached_tokens": 8000}}
    (group,) = audited(lines).groups
    assert group.with_fix == group.as_it_is and "stored turns" in group.notes[-1]


def test_a_tool_that_no_spec_can_hold_is_left_out_and_still_priced(audited):
    def with_tool(name):
        tool = {"name": name, "description": rules(Random(1), 600), "input_schema": {"type": "object"}}
        settings = {"tools": [tool], "tool_choice": {"type": "any"}, "max_tokens": 500.0}
        lines = App("single", CLAUDE, 10, size=600).lines()
        (group,) = audited([each["request"] | settings for each in lines]).groups
        return group

    usual, odd = with_tool("shop_find"), with_tool("shop.find")
    assert "tools" not in with_tool(["no name"]).spec
    assert usual.spec["params"]["max_tokens"] == 500 and "`tools` is left out" in odd.notes[0]
    assert "tools" not in odd.spec and odd.saving_usd == pytest.approx(usual.saving_usd, rel=0.05)
