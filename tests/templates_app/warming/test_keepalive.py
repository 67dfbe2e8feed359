import pytest

from ondol.simulator import API_KEY
from templates_app.usage import renders
from templates_app.warming.models import WarmCall
from tests.support.library import LONG, call, prose, publish, spec_of

POLICY = "templates/topics/warming"
HOUR = 3600


@pytest.fixture
def capped(site):
    """A 5-minute cache that an admin has given three pings per idle gap."""
    site.connect()
    publish(site.admin, "topics", spec_of(cache={"ttl": "5m"}))
    call(site.admin, "PUT", POLICY, {"keep_alives": 3})
    return site


def pings():
    return list(WarmCall.objects.filter(purpose="keep_alive").order_by("at").values_list("state", flat=True))


def policy(site, index=0):
    return call(site.admin, "GET", POLICY)["prefixes"][index]


def test_pings_bridge_an_idle_gap_and_end_at_their_cap(capped):
    capped.ask()
    assert capped.ask_every(1000, 1)[0].cache_read_tokens
    capped.wait(10 * HOUR)
    assert pings() == ["read"] * 6


def test_none_goes_out_while_live_traffic_keeps_the_entry_warm(capped):
    capped.ask_every(260, 12)
    assert pings() == []


def test_none_goes_out_before_any_call(capped):
    capped.wait(HOUR)
    assert pings() == []


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "templates/topics/labels/production", None),
        ("PATCH", "templates/topics", {"archived": True}),
    ],
)
def test_none_goes_out_for_a_version_that_nobody_serves(capped, method, path, body):
    capped.ask()
    capped.wait(200)
    if body:
        call(capped.admin, "DELETE", "templates/topics/labels/production")
    call(capped.admin, method, path, body)
    capped.wait(HOUR)
    assert pings() == []


def test_none_goes_out_to_an_entry_that_expired_while_no_worker_ran(capped):
    capped.ask()
    capped.wait(10)
    capped.jump(300)
    capped.wait(HOUR)
    assert pings() == []


def test_two_versions_with_one_prefix_share_their_pings(capped):
    publish(capped.admin, "topics", spec_of(LONG + "{{ post }}!", cache={"ttl": "5m"}), label="staging")
    capped.ask()
    capped.wait(HOUR)
    assert pings() == ["read"] * 3


def test_a_rate_limited_ping_is_sent_again_only_while_it_can_still_read(capped):
    capped.ask()
    capped.simulator.fail("rate_limit", retry_after_s=10)
    capped.wait(400)
    capped.simulator.fail("rate_limit", retry_after_s=60)
    capped.wait(HOUR)
    assert pings() == ["failed", "read", "failed"]


def test_pings_end_with_the_budget_and_the_policy_says_so(capped):
    call(capped.admin, "PUT", "warming/budget", {"daily_usd": 0.001})
    capped.ask()
    capped.wait(HOUR)
    assert pings() == []
    assert "daily warming budget" in policy(capped)["problem"]


def test_pinging_that_keeps_missing_stops_until_an_admin_resumes_it(capped):
    capped.ask()
    for _ in range(8):
        capped.wait(240)
        capped.simulator.reset()
        capped.wait(60)
        capped.ask()
    assert pings() == ["written"] * 3
    assert policy(capped)["reason"].endswith("since the last 3 did not read the cache.")
    call(capped.admin, "PUT", POLICY, {"keep_alives": 1})
    capped.wait(HOUR)
    assert pings()[3:] == ["read"]


def test_pings_stop_when_they_warm_another_account_than_the_callers(capped):
    capped.simulator.settings.accounts[API_KEY] = "connection"
    callers = {"authorization": "Bearer sk-callers", "anthropic-version": "2026-10-21"}
    capped.ask_every(1000, 8, headers=callers)
    assert len(pings()) == 9
    assert "callers use another account" in policy(capped)["reason"]


def test_the_planner_learns_a_ttl_and_a_cap_and_a_new_version_inherits_them(site):
    site.connect()
    publish(site.admin, "topics", spec_of())
    site.ask_every(1.5 * HOUR, 12)
    assert (policy(site)["ttl"], policy(site)["keep_alives"]) == ("1h", 1)
    site.wait(60)
    publish(site.admin, "topics", spec_of(prose(4000, "letter") + "{{ post }}"), warm=True)
    assert site.simulator.calls[-1].writes_by_ttl.get("1h")
    assert all(usage.cache_read_tokens for usage in site.ask_every(1.5 * HOUR, 3))


def test_with_no_connection_the_planner_counts_on_no_pings(site):
    publish(site.admin, "topics", spec_of())
    usages = site.ask_every(1.5 * HOUR, 12)
    assert policy(site)["ttl"] == "off"
    assert policy(site)["reason"].endswith("since no anthropic connection is there to send them.")
    assert usages[-1].cache_write_tokens == 0


def test_an_unpriced_hosted_model_gets_no_pings_even_on_an_admins_word(site):
    site.connect()
    publish(site.admin, "topics", spec_of(model="anthropic:claude-next"))
    call(site.admin, "PUT", POLICY, {"keep_alives": 3})
    site.ask_every(400, 12)
    assert pings() == []
    assert "no price" in policy(site)["reason"]
    assert "of list price" not in policy(site)["reason"]


def test_openai_is_pinged_only_once_usage_has_shown_that_a_prewarm_renews(site):
    site.connect("openai")
    publish(site.admin, "topics", spec_of(model="openai:gpt-6.2-sol"))
    call(site.admin, "PUT", POLICY, {"keep_alives": 2})
    site.ask_every(2400, 3)
    call(site.admin, "PUT", POLICY, {"keep_alives": None})
    assert "usage has not yet shown" in policy(site)["reason"]
    call(site.admin, "PUT", POLICY, {"keep_alives": 2})
    site.ask_every(2400, 7)
    call(site.admin, "PUT", POLICY, {"keep_alives": None})
    assert (policy(site)["ttl"], policy(site)["keep_alives"]) == ("30m", 1)


def test_openai_gets_its_long_ttl_in_place_of_unconfirmed_pings(site):
    site.connect("openai")
    publish(site.admin, "topics", spec_of(model="openai:gpt-6.2-sol"))
    site.ask_every(2400, 14)
    assert (policy(site)["ttl"], pings()) == ("12h", [])


def test_only_warm_values_are_kept_alive(site):
    site.connect()
    listed, other = "No adverts. " * 2000, "No politics. " * 2000
    variables = {"rules": {"changes": "rarely"}}
    spec = spec_of(
        LONG + "{{ rules }}\n{{ post }}", variables=variables, cache={"warm_values": [{"rules": listed}]}
    )
    publish(site.admin, "topics", spec)
    for _ in range(14):
        site.wait(1.5 * HOUR)
        last = site.ask(rules=listed), site.ask(rules=other)
    assert last[0].cache_read_tokens > 10_000
    assert last[1].cache_read_tokens < 6000
    assert last[1].cache_write_tokens == 0
    assert (policy(site, 1)["values_index"], policy(site, 1)["keep_alives"]) == (0, 1)


def test_fixed_text_under_steady_traffic_takes_the_longer_ttl_that_its_sessions_need(site):
    publish(
        site.admin,
        "topics",
        spec_of(LONG + "{{ text }}\n{{ post }}", variables={"text": {"changes": "session"}}),
    )
    usages = []
    for turn in range(40):
        site.wait(200)
        usages.append(site.ask(text=f"Document {turn % 4}. " * 300))
    assert "a later breakpoint needs that long" in policy(site)["reason"]
    assert policy(site)["ttl"] == "1h"


def test_a_busy_template_that_reports_few_of_its_calls_keeps_its_cache(site):
    version = publish(site.admin, "topics", spec_of())
    site.ask_every(6 * 3600, 12)
    site.wait(10)
    assert call(site.admin, "GET", POLICY)["prefixes"][0]["ttl"] == "off"
    renders.count(version.pk, 10_000)
    renders.flush()
    site.ask_every(900, 1)
    site.wait(10)
    (prefix,) = call(site.admin, "GET", POLICY)["prefixes"]
    assert (prefix["ttl"], prefix["keep_alives"]) == ("5m", 0)
    assert "most renders have no usage report" in prefix["reason"]
