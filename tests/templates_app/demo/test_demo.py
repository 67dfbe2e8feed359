from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from templates_app.alerts import channels, tasks
from templates_app.alerts.models import Alert
from templates_app.connections import sender
from templates_app.connections.connections import create_connection
from templates_app.connections.connections import test_connection as try_connection
from templates_app.demo import demo, story
from templates_app.errors import Conflict
from templates_app.evaluation.runs import list_runs
from templates_app.guard.judgement import judge
from templates_app.library.versions import get_version
from templates_app.serving.canaries import list_canaries
from templates_app.serving.running.playground import try_version
from templates_app.serving.running.probe import probe
from templates_app.teams.access import actor_for
from templates_app.teams.models import Team
from templates_app.usage.reports.stats import template_stats
from templates_app.warming.sending.warm_ups import warm_version
from tests.support.charts import html_of, table
from tests.support.racing import race


@pytest.fixture(autouse=True)
def _nothing_is_sent(monkeypatch):
    monkeypatch.setattr(sender, "send", lambda *_, **__: pytest.fail("The demo reached the sender."))


def open_demo(person):
    return actor_for(person.user, demo.ensure_demo(person.user).slug)


def test_the_demo_tells_its_story_and_still_does_months_later(viewer):
    actor = open_demo(viewer)
    rows = template_stats(actor, "post-topics").rows()
    before, broken, mended = (row.figures for row in rows)
    assert before.token_hit_rate > 0.8
    assert broken.token_hit_rate == 0
    assert broken.net_saving_usd < 0
    assert mended.token_hit_rate > mended.ceiling - 0.01
    assert broken.cost_per_request_usd > 5 * mended.cost_per_request_usd
    assert [row.renders for row in rows] == [row.figures.requests for row in rows]
    for agent in template_stats(actor, "dispute-agent").rows():
        assert agent.figures.token_hit_rate > 0.7
        assert agent.figures.cost_usd < agent.figures.uncached_cost_usd * 0.6
    finding = get_version(actor, "listing-check", 1).findings[0]
    assert finding["code"] == "variables_at_end"
    assert finding["fix"]["cacheable_after"] > 512

    [run] = list_runs(actor, "report-triage")
    assert "answers as well as v1" in run.summary_text
    healthy, bad = list_canaries(actor, "report-triage")
    assert (bad.state, bad.cause, bad.ended_by) == ("ended", "model_changed", "The guard")
    assert bad.saved_usd > 0.5
    assert (healthy.state, healthy.percent, judge(healthy).health) == ("running", 50, "healthy")

    def alerts():
        tasks.check_alerts()
        return list(Alert.objects.order_by("pk").values_list("template", "number", "cause", "resolution"))

    told = [
        ("report-triage", 2, "model_changed", "replaced"),
        ("appeal-review", 1, "expired", "replaced"),
        ("post-topics", 2, "model_changed", ""),
    ]
    assert alerts() == told
    with time_machine.travel(timezone.now() + timedelta(days=200)):
        assert alerts() == told
        page = html_of(viewer, "/t/demo/templates/post-topics/stats/")
    assert [row[2] for row in table(page, "groups")][1] == "0%"


def test_asking_twice_makes_one_demo_and_each_user_has_their_own(admin, outsider, brief_demo):
    first, second = (admin.pages.post("/demo/")["Location"] for _ in range(2))
    assert first == second == "/t/demo/overview/"
    assert outsider.pages.post("/demo/")["Location"] != first
    assert Team.objects.filter(simulated=True).count() == 2


def test_asking_twice_at_once_makes_one_demo(transactional_db, admin, brief_demo):
    race(lambda: demo.ensure_demo(admin.user), lambda: demo.ensure_demo(admin.user))
    assert Team.objects.filter(simulated=True).count() == 1


def test_a_demo_that_fails_leaves_nothing_behind(admin, monkeypatch):
    monkeypatch.setattr(story, "stories", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        demo.ensure_demo(admin.user)
    assert not Team.objects.filter(simulated=True).exists()


def test_its_warm_playground_and_probe_are_answered_in_process(admin, brief_demo):
    actor = open_demo(admin)
    assert warm_version(actor, get_version(actor, "support-reply", 1), wait=True).state == "warm"
    *text, outcome = try_version(actor, "support-reply", 1, {"question": "Where is my lamp?"})
    assert "".join(text).startswith("Simulated answer")
    assert outcome.cache_read_tokens > 512
    assert probe(actor, "support-reply", 1).caches


def test_it_calls_no_provider_and_takes_no_channel_even_when_told_to(admin, brief_demo, simulator):
    actor = open_demo(admin)
    for dialect in ("anthropic", "openai", "openai-chat", "gemini", "compatible"):
        create_connection(actor, dialect, name=dialect, api_key="key", base_url=simulator.base_url(dialect))
        assert try_connection(actor, dialect).ok
    assert simulator.calls == []
    with pytest.raises(Conflict, match="sends no notices"):
        channels.create_channel(actor, "Chat", "slack", simulator.url)
