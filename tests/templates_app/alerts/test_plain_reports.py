"""Usage as the shortest program reports it: with no times and no latencies, and often with no render."""

import uuid

import pytest

from templates_app.alerts import watch
from tests.support.library import LONG, MODEL, call, publish, spec_of
from tests.support.usage import claude_usage, event, misses, report, stats

GEMINI, GPT = "gemini:gemini-3.8-flash", "openai:gpt-5.6-terra"
BEDROCK = "bedrock:global.anthropic.claude-sonnet-5-5"


def send(person, usages, version, model, rendered=False):
    events = [event(usage, version, model) for usage in usages]
    if rendered:
        body = {"variables": {"post": "Lost cat"}, "version": version, "model": model}
        render_id = call(person, "POST", "templates/topics/render", body)["render_id"]
        events = [{"render_id": render_id, "id": uuid.uuid4().hex, "usage": usage} for usage in usages]
    assert report(person, *events)["accepted"] == len(events)


def alerts(person):
    watch.check()
    return [
        (each["version"], each["state"], each["cause"]) for each in call(person, "GET", "alerts")["results"]
    ]


def gpt_usage(read, written):
    return {
        "input_tokens": 5000,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }


def test_the_documented_row_comes_out_of_the_documented_events(editor):
    publish(editor, "topics", spec_of())
    hit = {"input_tokens": 200, "cache_read_input_tokens": 4800, "output_tokens": 9}
    send(editor, [claude_usage(written=4800)] + [hit] * 1199, 1, MODEL)
    expected = {
        "version": 1, "requests": 1200, "input_tokens": 6_000_000, "cache_read_tokens": 5_755_200,
        "cache_write_tokens": 4800, "output_tokens": 10_800, "token_hit_rate": 0.9592,
        "request_hit_rate": 0.9992, "ceiling": 0.96, "cost_usd": 1.1755, "uncached_cost_usd": 12.108,
        "warm_cost_usd": 0.0,
    }  # fmt: skip
    (row,) = stats(editor)["versions"]
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=5e-5)
    assert alerts(editor) == []


@pytest.mark.parametrize(
    ("usage", "version", "rendered"),
    [
        (gpt_usage(0, 5000), 2, True),
        (gpt_usage(0, 5000), 1, False),
        (gpt_usage(115, 4885), 2, False),
        (gpt_usage(0, 4997), 2, False),
        (gpt_usage(0, 4864), 2, False),
        ({"input_tokens": 5000, "input_tokens_details": {"cached_tokens": 0}}, 2, True),
    ],
)
def test_one_batch_of_bad_usage_after_a_model_swap_names_the_model(editor, usage, version, rendered):
    for model in (GEMINI, GPT):
        publish(editor, "topics", spec_of(model=model))
    send(editor, [{"promptTokenCount": 5000, "cachedContentTokenCount": 4290}] * 50, 1, GEMINI, rendered)
    send(editor, [usage] * 50, version, GPT, rendered)
    assert alerts(editor) == [(version, "open", "model_changed")]


@pytest.mark.parametrize(
    ("model", "hit", "unmarked"),
    [
        (MODEL, claude_usage(read=4800), {"input_tokens": 5000, "output_tokens": 9}),
        (MODEL, claude_usage(read=4800), {"input_tokens": 5000, "cache_read_input_tokens": 0}),
        (BEDROCK, {"inputTokens": 200, "cacheReadInputTokens": 4800}, {"inputTokens": 5000}),
    ],
)
def test_a_dropped_marker_is_seen_where_the_provider_then_leaves_out_its_cache_counts(
    editor, model, hit, unmarked
):
    publish(editor, "topics", spec_of(model=model))
    send(editor, [hit, hit, hit, hit, unmarked] * 10, 1, model, rendered=True)
    assert alerts(editor) == [(1, "open", "marker_dropped")]
    assert stats(editor)["total"]["request_hit_rate"] == 0.8


def test_usage_that_may_have_lost_its_cache_counts_stays_unknown(editor):
    publish(editor, "topics", spec_of())
    send(editor, [{"input_tokens": 200, "output_tokens": 9}], 1, MODEL)
    assert stats(editor)["total"]["token_hit_rate"] is None


def test_calls_that_were_only_reported_together_are_not_called_a_burst(editor):
    publish(editor, "topics", spec_of(LONG + "{{ post }}"))
    send(editor, [claude_usage(written=4800)] * 5, 1, MODEL)
    assert list(misses(stats(editor)["total"])) == ["unknown", "first_write", "tail"]
