"""The published model swap, behind a canary: through the real server, its worker and the simulator."""

import itertools
import time

from ondol.simulator import Simulator
from tests.support.library import LONG, spec_of
from tests.support.usage import without_markers

PATH = "/templates/model-swap"
CALLS_A_SECOND = 40


def test_a_model_swap_that_loses_its_breakpoint_ends_by_itself_within_60_of_its_calls(live_team):
    admin, app = live_team.admin.api, live_team.app.api
    admin.post("/templates", json={"name": "model-swap"}).raise_for_status()
    for model in ("gemini:gemini-3.8-flash", "openai:gpt-5.6-terra"):
        admin.post(f"{PATH}/versions", json={"spec": spec_of(LONG + "{{ post }}", model)}).raise_for_status()
    label = f"{PATH}/labels/production"
    admin.put(label, json={"version": 1, "warm": False}).raise_for_status()
    admin.put(f"{label}/canary", json={"version": 2, "percent": 10, "warm": False}).raise_for_status()

    simulator, users, versions = Simulator(implicit_hit_rate=0.9), itertools.count(), []

    def call():
        user = next(users)
        body = {
            "variables": {"post": f"Post {user}: " + "a lost cat " * (20 + user % 50)},
            "sticky_key": user,
        }
        render = app.post(f"{PATH}/render", json=body).raise_for_status().json()
        versions.append(render["version"])
        answer = simulator.handle(render["path"], without_markers(render["request"]))
        time.sleep(1 / CALLS_A_SECOND)
        return {"render_id": render["render_id"], "usage": answer.json}

    while admin.get(f"{label}/canary").status_code == 200:
        assert versions.count(2) <= 60
        app.post("/usage", json={"events": [call() for _ in range(20)]}).raise_for_status()
    time.sleep(1)  # The server's lease.
    assert 15 <= versions.count(2) <= 60
    del versions[:]
    app.post("/usage", json={"events": [call() for _ in range(30)]}).raise_for_status()
    assert set(versions) == {1}

    [alert] = admin.get("/alerts", params={"template": "model-swap"}).json()["results"]
    assert (alert["kind"], alert["cause"]) == ("canary_ended", "model_changed")
    assert "The marker was dropped" in alert["detail"]
    assert "That saves about $" in alert["detail"]
