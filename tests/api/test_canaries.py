from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ondol.render_id import peek_render_id
from templates_app.library.models import Canary, Label
from templates_app.serving import promote
from tests.api.test_erasure import places_that_hold
from tests.support.library import LONG, call, publish, refusal, spec_of
from tests.support.usage import claude_usage, report

LABEL = "templates/topics/labels/production"
CANARY = f"{LABEL}/canary"
RENDER = "templates/topics/render"
POST = {"variables": {"post": "Lost cat"}}


@pytest.fixture(autouse=True)
def three_versions(editor):
    for number in (1, 2, 3):
        spec = spec_of(f"Edition {number}. {LONG}{{{{ post }}}}")
        publish(editor, "topics", spec, label="production" if number == 1 else None)


def put(person, version=2, status=200, **body):
    return call(person, "PUT", CANARY, {"version": version, "warm": False, **body}, status)


def render(person, **body):
    return call(person, "POST", RENDER, POST | body)


def on_canary(person, users=60):
    return {user for user in range(users) if render(person, sticky_key=f"user-{user}")["version"] == 2}


def test_a_larger_share_keeps_those_who_were_on_the_canary(editor, app):
    put(editor, percent=20)
    few = on_canary(app)
    put(editor, percent=60)
    assert few and few < on_canary(app) < set(range(60))
    call(editor, "DELETE", CANARY, status=204)
    assert not on_canary(app, 10)
    assert "was ended by" in refusal(editor, "GET", CANARY, None, 404)["detail"]


def test_get_shows_the_calls_of_each_side(editor, app):
    put(editor, percent=50)
    renders = [render(app, sticky_key=user) for user in range(20)]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 5000, "output_tokens": 1}
    call(app, "POST", "usage", {"events": [{"render_id": r["render_id"], "usage": usage} for r in renders]})
    shown = call(editor, "GET", CANARY)
    counts = {shown[side]["version"]: shown[side]["requests"] for side in ("stable", "canary")}
    assert counts == Counter(each["version"] for each in renders) and len(counts) == 2
    assert shown["canary"]["token_hit_rate"] > 0.99
    assert call(editor, "GET", LABEL)["canary"] == {"version": 2, "percent": 50}


def test_a_protected_label_s_canary_is_requested_and_approved(editor, admin):
    Label.objects.update(protected=True)
    assert put(editor, percent=10, status=403)["errors"][0]["code"] == "label_protected"
    asked = call(editor, "POST", f"{LABEL}/requests", {"version": 2, "steps": [10, 100]})
    assert asked["canary"]["percent"] == 10
    approved = call(admin, "POST", f"label-requests/{asked['id']}/approve", {"warm": False})
    assert (approved["version"], approved["canary"]) == (1, {"version": 2, "percent": 10})
    refusal(editor, "DELETE", CANARY, None, 403)
    refusal(editor, "POST", f"{CANARY}/complete", {}, 403)
    asked = call(editor, "POST", f"{LABEL}/requests", {"version": 2})
    approved = call(admin, "POST", f"label-requests/{asked['id']}/approve", {"warm": False})
    assert (approved["version"], approved["canary"]) == (2, None)
    assert [each["state"] for each in call(editor, "GET", f"{LABEL}/canaries")["results"]] == ["completed"]


@pytest.mark.parametrize(
    ("body", "status", "attr"),
    [
        ({}, 400, "percent"),
        *[({"percent": each}, 400, "percent") for each in (0, -5, 100.5, 0.001, "10", True)],
        ({"steps": [25, 5]}, 400, "steps"),
        ({"steps": [5, 25], "guard": False}, 400, "steps"),
        ({"percent": 5, "extra_cost_percent": -1}, 400, "extra_cost_percent"),
        ({"percent": 5, "version": 1}, 409, "version"),
        ({"percent": 5, "connection": "gone"}, 400, "connection"),
    ],
)
def test_a_canary_that_makes_no_sense_is_refused_with_the_field(editor, body, status, attr):
    assert refusal(editor, "PUT", CANARY, {"version": 2, **body}, status)["attr"] == attr
    assert not Canary.objects.exists()


def test_it_passes_a_promotion_s_checks_once(editor):
    publish(editor, "topics", spec_of("{{ post }}" + LONG), label=None)
    publish(editor, "topics", spec_of(LONG + "{{ post }}{{ lang }}"), label=None)
    codes = [put(editor, number, 409, percent=5)["errors"][0]["code"] for number in (4, 5)]
    assert codes == ["variables_at_end", "newly_required_variables"]
    put(editor, 5, percent=5, force=True, guard=False)
    assert put(editor, 5, percent=50)["guard"] is False
    assert call(editor, "POST", f"{CANARY}/complete", {"warm": False})["version"] == 5


def history(person):
    moves = call(person, "GET", f"{LABEL}/history")["results"][::-1]
    return [(move["kind"], move["version"], (move["canary"] or {}).get("cause")) for move in moves[1:]]


@pytest.mark.parametrize(
    ("method", "path", "body", "cause", "then"),
    [
        ("DELETE", CANARY, None, "by_hand", []),
        ("POST", f"{LABEL}/rollback", None, "rolled_back", []),
        ("POST", f"{CANARY}/complete", {"warm": False}, "promoted", [("move", 2, None)]),
        ("PUT", LABEL, {"version": 2, "warm": False}, "promoted", [("move", 2, None)]),
        ("PUT", LABEL, {"version": 3, "warm": False}, "label_moved", [("move", 3, None)]),
        ("PUT", CANARY, {"version": 3, "percent": 1, "warm": False}, "replaced", [("canary_start", 1, None)]),
        ("DELETE", LABEL, None, "label_removed", [("remove", None, None)]),
    ],
)
def test_the_history_says_what_ended_it(editor, method, path, body, cause, then):
    put(editor, percent=5)
    for _ in range(2):
        put(editor, percent=10)
    call(editor, "PUT", LABEL, {"version": 1, "warm": False})  # As a deploy script does each time.
    call(editor, method, path, body)
    assert history(editor) == [
        ("canary_start", 1, None),
        ("canary_change", 1, None),
        ("canary_end", 1, cause),
        *then,
    ]


def test_a_rollback_after_a_completed_canary_goes_to_the_stable_version(editor):
    put(editor, 3, percent=5)
    put(editor, 2, percent=5)
    call(editor, "POST", f"{CANARY}/complete", {"expected": 3}, 409)
    call(editor, "POST", f"{CANARY}/complete", {"warm": False, "expected": 2})
    assert call(editor, "POST", f"{LABEL}/rollback")["version"] == 1


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", f"{CANARY}/complete", {}),
        ("PUT", LABEL, {"version": 2}),
        ("PUT", CANARY, {"version": 3, "percent": 5}),
    ],
)
def test_a_slow_release_fails_if_the_canary_ends_meanwhile_but_not_if_it_takes_a_step(
    editor, monkeypatch, method, path, body
):
    put(editor, percent=5)
    monkeypatch.setattr(promote, "warm_before_move", lambda _: call(editor, "DELETE", CANARY))
    assert refusal(editor, method, path, body, 409)["code"] == "label_moved"
    put(editor, percent=5)
    monkeypatch.setattr(promote, "warm_before_move", lambda _: put(editor, percent=25) and None)
    call(editor, method, path, body)


def test_a_request_for_a_version_goes_when_its_canary_is_taken_back(editor, admin):
    put(editor, percent=5)
    Label.objects.update(protected=True)
    asked = [call(editor, "POST", f"{LABEL}/requests", {"version": number})["id"] for number in (2, 3)]
    call(admin, "DELETE", CANARY)
    assert [call(admin, "GET", f"label-requests/{pk}")["state"] for pk in asked] == ["superseded", "pending"]


def test_its_start_and_its_end_are_served_once_they_have_returned(editor, app, real_lease, monkeypatch):
    monkeypatch.setattr("templates_app.concurrency.team_cache.LEASE_SECONDS", 0.1)
    assert render(app)["version"] == 1
    put(editor, percent=100)
    assert render(app)["version"] == 2
    with CaptureQueriesContext(connection) as queries:
        render(app, sticky_key="someone")
    assert all("revision" in query["sql"] for query in queries)
    call(editor, "DELETE", CANARY)
    assert render(app)["version"] == 1


def test_a_conversation_keeps_its_side_through_every_change(editor, app):
    put(editor, percent=100)
    on_it = render(app)["render_id"]
    put(editor, percent=0.01)
    beside_it = render(app, draw=5000)["render_id"]

    def sides():
        answers = [render(app, continues=each, sticky_key="other") for each in (on_it, beside_it)]
        assert [peek_render_id(each["render_id"]).label for each in answers] == ["production"] * 2
        assert peek_render_id(answers[1]["render_id"]).draw == 5000
        return [each["version"] for each in answers]

    assert sides() == [2, 1]
    put(editor, percent=100)
    assert sides() == [2, 1]
    call(editor, "DELETE", CANARY)
    assert sides() == [2, 1]


def test_a_framework_s_request_is_marked_on_whichever_side_gave_its_text(editor, app):
    put(editor, percent=50)
    text = render(app, draw=0, plain=True)["messages"]
    body = {"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": text}
    assert render(app, request=body, path="/v1/messages", draw=9999)["version"] == 2


def test_a_sticky_key_is_stored_nowhere(editor, app, caplog):
    put(editor, percent=50)
    answer = render(app, sticky_key="customer-4f9a7c")
    report(app, {"render_id": answer["render_id"], "usage": claude_usage(read=5000)})
    assert not places_that_hold("4f9a7c")
    assert "4f9a7c" not in f"{caplog.text}{answer}{peek_render_id(answer['render_id'])}"


def test_a_caller_s_model_that_the_canary_cannot_take_gets_the_stable_side(editor, app):
    by_url = {"logo": {"value": "https://example.com/logo.gif"}}
    publish(editor, "topics", spec_of("{{ logo|image }}" + LONG + "{{ post }}", variables=by_url), label=None)
    put(editor, 4, percent=100)
    assert render(app, model="anthropic:claude-opus-5-5")["version"] == 4
    assert render(app, model="bedrock:global.anthropic.claude-sonnet-5-5")["version"] == 1
