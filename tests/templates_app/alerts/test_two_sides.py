"""A canary's two live series are neither a promotion nor a fault."""

from itertools import count

import pytest

from templates_app.alerts import watch
from templates_app.alerts.models import Alert
from templates_app.serving.canaries import complete_canary, put_canary
from templates_app.serving.render import render
from templates_app.usage.intake import ingest
from tests.support.library import prose, publish, spec_of
from tests.support.usage import claude_usage

LABEL = ("topics", "production")
HIT, NEW_TENANT, DROPPED = claude_usage(read=4800), claude_usage(read=600, written=4200), claude_usage(5000)


@pytest.fixture
def serve(site):
    """Reports a call for each tenant, `gap_s` apart, on one side. Returns the alerts in brief."""
    actor, ids = site.admin.actor, count()
    for edition, label in (("First. ", "production"), ("Second. ", None)):
        text = edition + prose(600) + "{{ rules }}{{ post }}"
        publish(site.admin, "topics", spec_of(text, variables={"rules": {"changes": "rarely"}}), label)

    def serve(tenants, usage, on_canary=False, gap_s=1.0):
        events = []
        for tenant in tenants:
            site.jump(gap_s)
            variables = {"rules": f"Of {tenant}.", "post": "Cat"}
            answer = render(actor, "topics", variables, draw=0 if on_canary else 9999)
            events.append({"render_id": answer["render_id"], "usage": usage, "id": str(next(ids))})
        ingest.record(actor, events)
        for _ in range(2):
            watch.check()
            site.jump(11)
        return [(each.number, each.cause, each.resolution or "open") for each in Alert.objects.order_by("pk")]

    return serve


def test_tenants_that_come_over_slowly_and_then_all_at_once_are_no_unstable_variable(site, serve):
    serve(range(130), NEW_TENANT)
    assert serve(range(60), HIT) == []
    put_canary(site.admin.actor, *LABEL, 2, warm=False, percent=10)
    assert serve(range(60), NEW_TENANT, on_canary=True, gap_s=20) == []
    complete_canary(site.admin.actor, *LABEL, warm=False)
    assert serve(range(60, 130), NEW_TENANT) == []


def test_a_canary_with_more_values_than_there_are_tenants_is_found_out(site, serve):
    serve(range(50), NEW_TENANT)
    put_canary(site.admin.actor, *LABEL, 2, warm=False, percent=10, guard=False)
    assert serve(range(110), NEW_TENANT, on_canary=True, gap_s=20) == [(2, "unstable_variable", "open")]


def test_a_canary_s_alert_stays_open_while_its_users_are_away(site, serve):
    serve([0], NEW_TENANT)
    put_canary(site.admin.actor, *LABEL, 2, warm=False, percent=5, guard=False)
    [(number, _, state)] = serve([0] * 30, DROPPED, on_canary=True)
    assert (number, state) == (2, "open")
    assert serve([0] * 60, HIT)[0][2] == "open"
    complete_canary(site.admin.actor, *LABEL, warm=False)
    publish(site.admin, "topics", spec_of(prose(4800) + "{{ post }}"))
    assert serve([0] * 30, HIT)[0][2] == "replaced"


def test_cold_starts_that_only_a_thin_share_causes_raise_nothing(site, serve):
    serve([0] * 250, HIT)
    put_canary(site.admin.actor, *LABEL, 2, warm=False, percent=1)
    assert serve([0] * 205, claude_usage(written=4800), on_canary=True, gap_s=400) == []
