"""Each page of the access table, filled with awkward text, under axe and from 390 to 1920 px."""

from dataclasses import replace

import pytest
from django.utils.timezone import now

from templates_app.alerts.channels import create_channel
from templates_app.alerts.models import Alert, Kind, Measure
from templates_app.library.models import Version
from templates_app.serving.canaries import put_canary
from templates_app.serving.promote import move_label
from templates_app.teams import invitations
from tests.support.access import PUBLIC
from tests.support.browser import assert_sound, sign_in
from tests.support.evaluation import stopped_run
from tests.support.library import MODEL
from tests.support.shelf import stock
from tests.test_access import ROWS

AWKWARD = "<img src=x>" + "wide" * 10
# Tests of their own check these pages, in states that take steps to reach.
CHECKED_IN_USE = (
    "/setup/{setup_token}",
    "/t/acme/import/",
    "/t/acme/partials/style/edit/",
    "/t/acme/settings/keys/",
    "/t/acme/settings/members/",
    "/t/acme/templates/topics/edit/",
    "/t/acme/templates/topics/playground/",
)


@pytest.fixture
def things(site, admin, editor):
    wish = stock(site, editor, AWKWARD)
    Alert.objects.create(
        team=admin.team, version=Version.objects.get(template__name="topics", number=2), template="topics",
        number=2, model=MODEL, kind=Kind.values[0], cause="unknown", detail=AWKWARD,
        measure=Measure.values[0], expected=0.9, observed=0.1, seen_at=now(),
    )  # fmt: skip
    move_label(admin.actor, "topics", "trial", 1, warm=False)
    return stopped_run(admin, site.simulator, AWKWARD) | {
        "canary": put_canary(admin.actor, "topics", "trial", 2, warm=False, steps=[5, 25]).canary.pk,
        "channel": create_channel(admin.actor, AWKWARD, "webhook", site.simulator.url).pk,
        "connection": "anthropic",
        "invitation_token": invitations.invite(admin.actor, "invited@example.com", "viewer")[1],
        "label_request": wish.pk,
        "model": MODEL,
        "warm_up": 1,
    }


def is_a_page(answer):
    """Not a redirect, a download or a piece of a page."""
    return answer.status_code == 200 and b"<html" in answer.getvalue()


def test_every_page_is_sound_and_users_markup_stays_text(page, things, admin, client):
    rows = [row for row in ROWS if row.method == "GET" and not row.is_api and row.path not in CHECKED_IN_USE]
    looks = set()
    page.set_viewport_size({"width": 1440, "height": 300})
    rows.append(replace(rows[-1], path="/t/acme/settings/connections/new/?dialect=gemini"))
    for row in sorted(rows, key=lambda row: row.allowed != PUBLIC):
        path = row.path.format(**things).replace("/style/", "/house-style/")
        answer = (client if row.allowed == PUBLIC else admin.pages).get(path)
        if not is_a_page(answer):
            continue
        templates = [template.name for template in answer.templates]
        look = "notice" if "layouts/notice.html" in templates else path
        if look in looks:
            continue
        looks.add(look)
        if row.allowed != PUBLIC:
            sign_in(page, admin)
        assert page.goto(path).ok
        assert page.locator("img[src=x]").count() == 0
        assert_sound(page, skip=[".sidebar"])  # The tests of pages in use check the sidebar.
    assert len(looks) > 30
