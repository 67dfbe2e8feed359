import pytest

from templates_app.library import canaries
from templates_app.library.models import Canary, Label, LabelRequest
from templates_app.serving.canaries import put_canary
from templates_app.teams.access import Actor
from templates_app.teams.lease import changing
from tests.support.browser import assert_sound, sign_in
from tests.support.forms import form_in
from tests.support.library import LONG, publish, spec_of
from tests.support.shelf import read, submit

VERSIONS = "templates/topics/versions/"
START = f"{VERSIONS}2/promote/?canary=1"


@pytest.fixture(autouse=True)
def _two_versions(editor):
    publish(editor, "topics", spec_of())
    publish(editor, "topics", spec_of("Be brief. " + LONG + "{{ post }}"), label=None)


def send(person, path, **changes):
    return submit(person, path, **form_in(person.pages.get(f"/t/acme/{path}"), "percent") | changes)


def page_of(canary):
    return f"{VERSIONS}canaries/{canary.pk}/"


def stop_as_the_guard(canary):
    with changing(canary.template.team):
        canaries.end(
            Actor.system(canary.template.team), canary, "model_changed", "It <b>never</b> reads.", 12.5
        )


def test_a_canary_is_started_changed_and_completed(editor, viewer):
    assert "percents that rise" in send(editor, START, steps="50, 25")
    assert "Version 2 now gets 10% of production" in send(editor, START, steps="25% 100%")
    canary = Canary.objects.get()
    assert (canary.guard, canary.steps) == (True, [25, 100])
    assert "Cannot judge yet" in read(viewer, page_of(canary))
    assert "v2 at 10%" in read(viewer, "templates/")
    assert "This completes it" in read(editor, f"{VERSIONS}2/promote/")
    assert "Canary v2 gets 12.5% of the renders" in send(editor, page_of(canary), percent="12.5")
    versions = submit(editor, f"{page_of(canary)}complete/")
    assert "production now serves version 2" in versions and "canary of v2 completed at 12.5%" in versions


def test_a_page_left_open_neither_revives_nor_completes_what_the_guard_has_ended(editor, admin):
    canary = put_canary(editor.actor, "topics", "production", 2, percent=10).canary
    form = form_in(editor.pages.get(f"/t/acme/{page_of(canary)}"), "percent")
    stop_as_the_guard(canary)
    assert "has ended meanwhile" in submit(editor, page_of(canary), **form)
    assert "Ondol has ended this canary meanwhile" in submit(editor, f"{page_of(canary)}complete/")
    assert (Canary.objects.get().state, Label.objects.get().version.number) == ("ended", 1)
    for path in (page_of(canary), VERSIONS, "settings/audit/"):
        assert "It <b>never</b> reads." in read(admin, path) and "$12.50" in read(admin, path)
    assert "The guard ended a canary of this version" in read(editor, f"{VERSIONS}2/promote/")


def test_an_editor_requests_a_canary_of_a_protected_label(editor, admin):
    Label.objects.update(protected=True)
    assert "asks to move 10% of production" in send(editor, START, extra_cost_percent="50", note="")
    request = f"requests/{LabelRequest.objects.get().pk}/"
    assert "10% of the renders, allowed to cost 50% more" in read(admin, request)
    assert "Version 2 now gets 10%" in submit(admin, f"{request}approve/")
    canary = Canary.objects.get()
    assert "Request the promotion" in read(editor, page_of(canary))
    submit(editor, f"{page_of(canary)}end/", 403)
    assert "serves only version 1 again" in submit(admin, f"{page_of(canary)}end/")


def test_the_page_follows_the_guard_by_itself(page, editor):
    canary = put_canary(editor.actor, "topics", "production", 2, warm=False, steps=[5, 25]).canary
    sign_in(page, editor)
    page.clock.install()
    page.goto(f"/t/acme/{page_of(canary)}")
    stop_as_the_guard(canary)
    page.clock.fast_forward(5000)
    page.get_by_text("The guard ended it").wait_for()
    page.clock.resume()
    assert_sound(page)
