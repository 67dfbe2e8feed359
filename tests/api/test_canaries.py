from collections import Counter

import pytest

from templates_app.library.models import Label
from tests.support.library import LONG, call, publish, refusal, spec_of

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
