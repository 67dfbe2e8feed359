from datetime import UTC, datetime

import pytest

from ondol.catalog import Catalog, Rates
from ondol.dialects import DIALECTS, Usage
from ondol.economics.cost import break_even, cost_usd, storage_cost_usd, uncached_cost_usd

UNIT = Rates(input=1, output=5, read=0.1, write={"5m": 1.25, "1h": 2})
TODAY = datetime(2027, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("dialect", "raw"),
    [
        (
            "anthropic",
            {
                "input_tokens": 0,
                "cache_creation_input_tokens": 2000,
                "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 1000},
            },
        ),
        (
            "bedrock",
            {
                "inputTokens": 0,
                "cacheWriteInputTokens": 2000,
                "cacheDetails": [{"ttl": "1h", "inputTokens": 1000}, {"ttl": "5m", "inputTokens": 1000}],
            },
        ),
    ],
)
def test_each_write_is_priced_once_at_its_own_ttl(dialect, raw):
    assert cost_usd(DIALECTS[dialect].usage(raw), UNIT) == 1250 + 2000


def test_openais_twelve_hour_writes_cost_two_and_a_half_times_the_input():
    details = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 1000}}
    usage = DIALECTS["openai"].usage({"input_tokens": 1000, "input_tokens_details": details})

    assert cost_usd(usage, Catalog().rates("openai:gpt-6.2-sol", TODAY)) == pytest.approx(0.005)


def test_writes_with_no_split_cost_the_ttl_that_was_asked_for():
    usage = Usage(1000, 0, 1000)
    assert [cost_usd(usage, UNIT, ttl) for ttl in (None, "1h", "12h")] == [1250, 2000, None]


def test_a_write_a_read_and_an_uncached_call_hit_one_third_and_savings_are_net():
    write, read, uncached = calls = [
        DIALECTS["anthropic"].usage(
            {"input_tokens": plain, "cache_read_input_tokens": hit, "cache_creation_input_tokens": written}
        )
        for plain, hit, written in ((0, 0, 1000), (0, 1000, 0), (1000, 0, 0))
    ]

    assert sum(call.cache_read_tokens for call in calls) / sum(call.input_tokens for call in calls) == 1 / 3
    savings = [uncached_cost_usd(call, UNIT) - cost_usd(call, UNIT) for call in (write, read, uncached)]
    assert savings == [-250, 900, 0]


def test_overlapping_reads_and_writes_never_make_uncached_input_negative():
    assert cost_usd(Usage(1000, 600, 600, {}, 2), UNIT) == 60 + 750 + 10


def test_an_unknown_price_is_none_and_never_zero():
    usage = Usage(1000, 900)

    assert cost_usd(usage, None) is uncached_cost_usd(usage, None) is break_even(None) is None
    assert storage_cost_usd(1000, 60, UNIT) is None


def test_storage_is_billed_by_the_token_hour():
    rates = Catalog().rates("gemini:gemini-3.8-flash", TODAY)
    assert storage_cost_usd(1_000_000, 1800, rates) == pytest.approx(0.5)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_at_break_even_caching_costs_what_no_cache_costs(ttl):
    read = round(break_even(UNIT, ttl) * 1_000_000)
    usage = Usage(1_000_000, read, 1_000_000 - read)

    assert cost_usd(usage, UNIT, ttl) == pytest.approx(uncached_cost_usd(usage, UNIT), rel=1e-5)


def test_caching_with_no_write_fee_always_pays():
    assert break_even(Rates(input=1, output=5, read=0.1)) == 0
