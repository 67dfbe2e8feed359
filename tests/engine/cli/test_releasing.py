"""`ondol promote`, `ondol rollback` and `ondol stats`."""

import json
from pathlib import Path

import pytest

from ondol.cli import waiting
from ondol.client.errors import Unreachable
from ondol.client.http import Api
from templates_app.library import canaries, partials, versions
from templates_app.library.models import Canary, Label, LabelRequest
from tests.support.charts import HIT, WRITE, calls, healthy_then_broken
from tests.support.command import ondol, write
from tests.support.library import call, publish, spec_of

LABEL = "templates/topics/labels/production"
FILE = "prompts/topics.ondol"
V2 = ("topics", "--version", "2")


class Clock:
    """In each pause of a wait, the next of `meanwhile` happens."""

    def __init__(self):
        self.now, self.meanwhile = 0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        if self.meanwhile:
            self.meanwhile.pop(0)()


@pytest.fixture(autouse=True)
def clock(live_server, editor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONDOL_URL", live_server.url)
    monkeypatch.setenv("ONDOL_API_KEY", editor.key)
    monkeypatch.setattr(waiting, "time", clock := Clock())
    return clock


@pytest.fixture
def topics(admin):
    """`production` is on version 1 of 2."""
    publish(admin, "topics", spec_of())
    publish(admin, "topics", spec_of(), label=None)


def serving():
    return Label.objects.get(name="production").version.number


def answer(*args, code=0):
    return json.loads(ondol(*args, "--format", "json", code=code).stdout)


def test_a_file_stands_for_the_version_with_its_text_and_partials_whatever_was_saved_since(admin):
    write("topics", "{% include 'style' %}{{ post }}")
    Path("prompts/style.partial").write_text("Be warm.")
    assert "no template" in ondol("promote", FILE, code=2).output
    ondol("push")
    assert "The label is new" in ondol("promote", FILE, "--canary", "10").output
    Path("prompts/style.partial").write_text("Be brief.")
    assert "Push it" in ondol("promote", FILE, code=2).output
    ondol("push")
    partials.save_partial_version(admin.actor, "style", "A teammate's")
    versions.save_version(admin.actor, "topics", versions.get_version(admin.actor, "topics", 2).spec)
    assert [answer("promote", FILE)["state"] for _ in range(2)] == ["promoted", "unchanged"]
    assert serving() == 2
    call(admin, "PUT", LABEL, {"version": 3})
    assert answer("promote", FILE, code=1)["code"] == "behind"


def test_a_refusal_ends_with_1_and_a_command_that_cannot_run_with_2(admin, viewer, topics, monkeypatch):
    publish(admin, "topics", spec_of("{{ post }}{{ more }}"), label="staging")
    assert "--force" in ondol("promote", "topics", "--from", "staging", code=1).output
    for wrong in (
        ["topics"],
        [*V2, "--no-guard"],
        [*V2, "--canary", "0.1"],
        [*V2, "--wait", "5"],
        ["topics", "--version", "9"],
    ):
        ondol("promote", *wrong, code=2)
    assert serving() == 1
    ondol("promote", "topics", "--from", "staging", "--force")
    assert serving() == 3
    monkeypatch.setenv("ONDOL_API_KEY", viewer.key)
    assert "viewer role cannot" in ondol("rollback", "topics", code=2).output


def test_it_follows_a_canarys_steps_through_an_outage_and_a_second_run(admin, topics, clock, monkeypatch):
    def step():
        canaries.change(admin.actor, Canary.objects.get(), percent=25)

    def away(*_):
        raise Unreachable("unreachable", "Ondol is away.")

    promote, send = (
        ("promote", *V2, "--canary", "5,25%,100", "--extra-cost", "20", "--step", "90s", "--wait", "10m"),
        Api.send,
    )
    clock.meanwhile = [
        lambda: monkeypatch.setattr(Api, "send", away),
        lambda: monkeypatch.setattr(Api, "send", send),
        step,
    ]
    output = ondol(*promote, code=3).output
    assert [line.split()[0] for line in output.splitlines()] == [
        "warm-up",
        "canary",
        "Ondol",
        "canary",
        "running",
    ]
    assert "Cannot judge yet" in output
    clock.meanwhile = [lambda: call(admin, "POST", f"{LABEL}/canary/complete")]
    outcome = answer(*promote)
    assert (outcome["state"], serving()) == ("promoted", 2)
    assert outcome["canary"].items() >= {"percent": 25, "extra_cost_percent": 20, "step_minutes": 1.5}.items()


def test_a_rollback_after_the_guards_own_goes_no_further_back(admin, topics, clock):
    publish(admin, "topics", spec_of())
    publish(admin, "topics", spec_of(), label=None)
    clock.meanwhile = [lambda: canaries.end(admin.actor, Canary.objects.get(), "model_changed", "It misses.")]
    assert (
        "It misses."
        in ondol("promote", "topics", "--version", "4", "--canary", "10", "--wait", "1h", code=1).output
    )
    assert answer("rollback", "topics", "--version", "4")["state"] == "unchanged"
    ondol("promote", "topics", "--version", "4", "--canary", "10")
    assert answer("rollback", "topics", "--version", "3", code=1)["code"] == "canary_running"
    assert "canary of version 4 has ended" in ondol("rollback", "topics", "--version", "4").output
    assert serving() == 3
    assert [answer("rollback", "topics", "--version", "3")["state"] for _ in range(2)] == [
        "rolled_back",
        "unchanged",
    ]
    assert answer("rollback", "topics", code=1)["code"] == "nothing_to_roll_back"


def test_a_protected_label_gets_one_request_and_its_answer_ends_the_wait(admin, topics, clock):
    def decide(how, body=None):
        return lambda: call(
            admin, "POST", f"label-requests/{LabelRequest.objects.latest('pk').pk}/{how}", body
        )

    call(admin, "PATCH", LABEL, {"protected": True})
    for _ in range(2):
        assert answer("promote", *V2, "-m", "Tested", code=3)["request"]["note"] == "Tested"
    assert answer("promote", *V2, "--canary", "10", code=1)["code"] == "already_requested"
    clock.meanwhile = [decide("decline", {"reason": "Not\n\x1b[2Jtoday"})]
    assert "Not \ufffd[2Jtoday" in ondol("promote", *V2, "--wait", "1h", code=1).output
    assert LabelRequest.objects.count() == 1
    clock.meanwhile = [decide("approve"), lambda: call(admin, "DELETE", f"{LABEL}/canary")]
    assert answer("promote", *V2, "--canary", "10,100", "--wait", "1h", code=1)["state"] == "ended"
    clock.meanwhile = [decide("approve")]
    ondol("promote", *V2, "--wait", "1h")
    assert serving() == 2


def test_stats_checks_a_version_a_label_or_each_template_and_says_why(admin):
    healthy_then_broken(admin)
    publish(admin, "rare", spec_of())
    calls(admin, 1, WRITE, template="rare")
    output = ondol("stats", "topics").output
    assert [line.split()[:3] for line in output.splitlines()[1:3]] == [
        ["topics", "v1", "60"],
        ["topics", "v2", "50"],
    ]
    checks = ("--min-hit-rate", "90", "--max-cost", "0.005", "--no-alerts")
    assert ondol("stats", "topics", "--version", "1", *checks).output.count("passed") == 3
    failed = ondol("stats", *V2, *checks, code=1).output
    assert failed.count("failed") == 3
    assert "Run the probe" in failed
    ondol("stats", "topics", "--label", "production", "--min-hit-rate", "50%")
    ondol("stats", "topics", "--label", "production", "--min-hit-rate", "50%", "--since", "2h", code=1)
    team = answer("stats", "--min-hit-rate", "50")
    assert (len(team["templates"]), [each["subject"] for each in team["checks"]]) == (2, ["topics"])
    for wrong in (
        ["--label", "prod"],
        ["--version", "9"],
        ["--min-hit-rate", "0.8"],
        ["--max-cost", "nan"],
        ["--since", "x"],
    ):
        ondol("stats", "topics", *wrong, code=2)


def test_too_few_calls_or_none_with_cache_counts_is_neither_a_pass_nor_a_failure(admin, topics, clock):
    check = ("stats", *V2, "--min-hit-rate", "80")
    assert "No calls" in ondol(*check, code=3).output
    calls(admin, 24, HIT, version=2)
    calls(admin, 9, {"prompt_tokens": 6000, "completion_tokens": 5}, version=2, model="compatible:home-made")
    assert "24 requests with cache counts" in answer(*check, code=3)["checks"][0]["detail"]
    clock.meanwhile = [lambda: None, lambda: calls(admin, 1, HIT, version=2)]
    assert "unknown" in ondol(*check, "--wait", "1m").output
