"""All that reads a label takes in its canary too."""

import pytest

from templates_app.connections.connections import delete_connection
from templates_app.errors import Conflict
from templates_app.library import canaries, partials
from templates_app.library.models import Canary, Label
from templates_app.library.verdicts import retirements
from templates_app.serving import erasure
from templates_app.serving.canaries import complete_canary, end_canary, get_canary, put_canary, sides_of
from templates_app.serving.promote import move_label
from templates_app.serving.render import render
from templates_app.serving.running.run import run
from templates_app.teams.lease import changing
from templates_app.warming.models import KeepAlive, WarmUp
from templates_app.warming.sending import schedules, warm_ups
from tests.support.library import LONG, call, publish, spec_of
from tests.support.racing import race
from tests.support.runs import GEMINI, chat_spec
from tests.support.usage import claude_usage, report

LABEL = ("topics", "production")
POST = {"post": "Lost cat"}


@pytest.fixture
def actor(site):
    """Version 1 is in production, and version 2 holds a partial."""
    partials.create_partial(site.admin.actor, "style", "Be brief. ")
    publish(site.admin, "topics", spec_of())
    publish(site.admin, "topics", spec_of("{% include 'style' %}" + LONG + "{{ post }}"), label=None)
    return site.admin.actor


def test_a_step_that_was_decided_earlier_does_not_undo_a_person_s_change(actor):
    put_canary(actor, *LABEL, 2, warm=False, steps=[5, 25])
    judged = get_canary(actor, *LABEL)
    put_canary(actor, *LABEL, 2, percent=1)
    with pytest.raises(Conflict, match="changed meanwhile"), changing(actor.team, "topics"):
        canaries.change(actor, judged, percent=judged.next_step)
    assert get_canary(actor, *LABEL).next_step is None


def test_it_is_warmed_before_its_first_call_and_planned_for_until_it_ends(site, actor):
    site.connect()
    assert put_canary(actor, *LABEL, 2, percent=100).warm.state == "warm"
    assert site.ask().cache_read_tokens
    site.wait(5)
    assert {each.version.number for each in KeepAlive.objects.all()} == {1, 2}
    end_canary(actor, *LABEL)
    site.wait(5)
    assert {each.version.number for each in KeepAlive.objects.all()} == {1}


def test_a_schedule_warms_both_sides(site, actor):
    site.connect()
    put_canary(actor, *LABEL, 2, warm=False, percent=5)
    schedules.create_schedule(actor, "topics", "* * * * *")
    site.wait(63)
    assert {job.version.number: job.current_result.state for job in WarmUp.objects.all()} == {
        1: "warm",
        2: "warm",
    }


def test_a_canary_s_render_names_its_own_explicit_cache(site, actor):
    site.connect("gemini", shares_project=True)
    publish(site.admin, "topics", chat_spec(GEMINI), label=None)
    put_canary(actor, *LABEL, 3, percent=100)
    assert "cachedContent" in render(actor, "topics", POST)["request"]


def test_each_side_keeps_to_its_own_connection(site, actor):
    east, west = (site.connect(name=name, allow_run=True) for name in ("east", "west"))
    call(site.admin, "PUT", "templates/topics/labels/production", {"version": 1, "connection": "east"})
    canary = put_canary(actor, *LABEL, 2, "west", percent=50).canary
    stable_run, canary_run = (run(actor, "topics", POST, draw=draw) for draw in (9999, 0))
    assert (stable_run.request.connection, canary_run.request.connection) == (east, west)
    job = warm_ups.warm_version(actor, canary.version, label="production")
    assert WarmUp.objects.get(pk=job.id).connection == west
    with pytest.raises(Conflict, match="the canary on `production` of `topics`"):
        delete_connection(actor, "west")

    end_canary(actor, *LABEL)
    assert run(actor, "topics", POST, continues=canary_run.facts["render_id"]).request.connection == west
    put_canary(actor, *LABEL, 2, "west", percent=50)
    assert complete_canary(actor, *LABEL).label.connection == west


def test_its_version_is_erased_only_after_its_end_and_takes_the_reason_along(actor):
    canary = put_canary(actor, *LABEL, 2, warm=False, percent=5).canary
    with pytest.raises(Conflict, match="The canary on `production` serves version 2"):
        erasure.erase_version(actor, "topics", 2)
    with changing(actor.team):
        canaries.end(actor, canary, "unstable_variable", "`secret_name` keeps changing.")
    erasure.erase_version(actor, "topics", 2)
    assert "secret_name" not in str([*Canary.objects.values(), *actor.team.audit_entries.values()])


def test_a_deleted_template_keeps_no_canary(site, actor):
    put_canary(actor, *LABEL, 2, warm=False, percent=5)
    call(site.admin, "DELETE", "templates/topics/labels/production")
    erasure.delete_template(actor, "topics")
    assert not Canary.objects.exists()


def test_its_partials_and_its_model_count_as_in_use(site, actor):
    model = "openai:gpt-4o"  # It retires ten days after the site's clock begins.
    publish(site.admin, "topics", spec_of("{% include 'style' %}{{ post }}", model), label=None)
    publish(site.admin, "topics", spec_of(), label=None)
    put_canary(actor, *LABEL, 3, warm=False, percent=5)
    assert [(each.version, each.labels) for each in partials.partial_users(actor, "style")] == [
        (3, ["production"])
    ]
    assert [each.templates for each in retirements(actor)] == [["topics"]]


def test_each_side_s_calls_are_priced_where_its_own_connection_is(site, actor):
    for name, location in (("anywhere", "global"), ("east", "us-east5")):
        site.connect(name=name, options={"project": "p", "location": location})
    move_label(actor, *LABEL, 1, "anywhere", warm=False)
    put_canary(actor, *LABEL, 2, "east", warm=False, percent=50)
    usage = claude_usage(read=4800)
    renders = [render(actor, "topics", POST, draw=draw) for draw in (9999, 0)]
    report(site.admin, *({"render_id": each["render_id"], "usage": usage} for each in renders))
    stable, canary = (side.usage.figures.cost_usd for side in sides_of(actor, get_canary(actor, *LABEL)))
    assert canary == pytest.approx(stable * 1.1)


def test_of_an_end_and_a_completion_at_once_only_one_happens(transactional_db, editor):
    for label in ("production", None):
        publish(editor, "topics", spec_of(f"{label} {{{{ post }}}}"), label)
    put_canary(editor.actor, *LABEL, 2, warm=False, percent=5)
    outcomes = race(
        lambda: end_canary(editor.actor, *LABEL), lambda: complete_canary(editor.actor, *LABEL, warm=False)
    )
    assert sum(each in ("label_moved", "no_canary") for each in outcomes) == 1
    assert (Canary.objects.get().state, Label.objects.get().version.number) in [
        ("ended", 1),
        ("completed", 2),
    ]
