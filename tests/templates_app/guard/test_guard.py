"""The guard, on calls that the simulator answers."""

import itertools
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from templates_app.alerts import tasks as alert_tasks
from templates_app.alerts.models import Alert
from templates_app.guard import tasks, watch
from templates_app.library.models import Canary
from templates_app.teams.models import AuditEntry
from tests.support.library import MODEL, call, prose, publish, spec_of
from tests.support.usage import Traffic, claude_usage, event, report, without_markers

CANARY = "templates/topics/labels/production/canary"
RULES = prose(1600)
STABLE = spec_of(RULES + "{{ post }}")
HIT = claude_usage(read=2000)


def reworded(text="Be brief.\n", **more):
    return spec_of(text + RULES + "{{ post }}", **more)


class Trial(Traffic):
    """Version 1 in production, with version 2 as its canary."""

    def __init__(self, person, spec, stable=STABLE, **settings):
        publish(person, "topics", stable)
        publish(person, "topics", spec, label=None)
        self.put(person, **settings)
        super().__init__(person, days_ago=0)
        self.users = itertools.count()

    @staticmethod
    def put(person, **settings):
        return call(
            person, "PUT", CANARY, {"version": 2, "percent": 50, "warm": False, "force": True} | settings
        )

    def play(self, calls, **options):
        """Each call is another user's. The guard looks after every 20."""
        for _ in range(calls // 20):
            for _ in range(20):
                self.send(gap_s=1, latency_ms=1, **{"sticky_key": next(self.users)} | options)
            self.report()
            tasks.guard_canaries()
        return Canary.objects.latest("pk")


def canary_loses_markers(request):
    return without_markers(request) if "Be brief" in str(request) else request


def report_sides(person, usage, stable=HIT, calls=60, **more):
    """Reports with no render id, as from code that Ondol did not render for."""
    sides = [(stable, 1), (usage, 2)] * calls
    report(person, *(event(own, number, label="production", **more) for own, number in sides))
    tasks.guard_canaries()
    return Canary.objects.latest("pk")


def judgement(person):
    return call(person, "GET", CANARY)["judgement"]


def test_a_canary_that_loses_its_markers_ends_and_every_record_says_why(admin):
    trial = Trial(admin, reworded())
    canary = trial.play(60, alter=canary_loses_markers)
    assert (canary.state, canary.cause, canary.ended_by) == ("ended", "marker_dropped", "The guard")
    assert "its hit rate was 0%" in canary.reason

    stats = trial.api("GET", "templates/topics/stats?since=2000-01-01T00:00:00Z")["versions"]
    stable, broken = (row["cost_per_request_usd"] for row in stats)
    assert canary.saved_usd == pytest.approx((broken - stable) * 40, rel=0.35)

    alert_tasks.check_alerts()
    [alert] = trial.api("GET", "alerts")["results"]
    assert (alert["kind"], alert["cause"], alert["state"]) == ("canary_ended", "marker_dropped", "open")
    history = trial.api("GET", "templates/topics/labels/production/history")["results"][0]
    logged = AuditEntry.objects.get(action="canary.rolled_back").detail
    for text in (alert["detail"], logged, str(history)):
        assert "neither read nor wrote the cache" in text
    for text in (alert["detail"], logged):
        assert f"saves about ${canary.saved_usd:.2f} a day" in text


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (reworded(cache={"ttl": "off"}), "cache_off"),
        (reworded("It is {{ now }}.\n", variables={"now": {"changes": "session"}}), "unstable_variable"),
        (reworded(model="anthropic:claude-opus-5-5"), "model_changed"),
        (spec_of(RULES + "{{ post }}\n{{ post }}"), "longer_prompt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_harm_ends_it_too(admin, spec, cause):
    trial = Trial(admin, spec)
    ticks = itertools.count()
    canary = trial.play(120, variables=lambda: {"now": next(ticks)})
    assert (canary.state, canary.cause) == ("ended", cause)


def test_a_dearer_model_can_be_allowed_for(admin):
    canary = Trial(admin, reworded(model="anthropic:claude-opus-5-5"), extra_cost_percent=100).play(140)
    assert canary.state == "running"
    assert judgement(admin)["health"] == "healthy"
    assert "where 100% is allowed" in judgement(admin)["summary"]


def test_one_user_counts_once_however_much_they_send(admin):
    trial = Trial(admin, reworded())

    def version_of(key):
        body = {"variables": {"post": "a"}, "sticky_key": key}
        return trial.api("POST", "templates/topics/render", body)["version"]

    heavy = next(key for key in itertools.count(1000) if version_of(key) == 2)
    trial.play(40)
    assert trial.play(60, sticky_key=heavy, variables=lambda: {"post": trial.post(3000)}).state == "running"


def test_a_batch_that_only_the_canary_has_reported_is_left_out(admin):
    trial = Trial(admin, reworded())
    trial.play(20)
    for draw in range(40):
        trial.send(gap_s=1, draw=draw, variables=lambda: {"post": trial.post(1500)})
    trial.report()
    tasks.guard_canaries()
    assert Canary.objects.get().state == "running"
    assert judgement(admin)["health"] == "cannot_judge"


def test_longer_answers_end_it_and_a_sure_small_difference_does_not(admin):
    Trial(admin, reworded())
    assert report_sides(admin, claude_usage(read=2020), calls=400).state == "running"
    assert judgement(admin)["health"] == "healthy"
    canary = report_sides(admin, claude_usage(read=2000, output=200), calls=200)
    assert (canary.state, canary.cause) == ("ended", "longer_answers")


def test_with_the_guard_off_it_only_says_so(admin):
    Trial(admin, reworded(), guard=False)
    assert report_sides(admin, claude_usage(uncached=2200)).state == "running"
    assert judgement(admin)["health"] == "worse"
    assert "end it yourself" in judgement(admin)["next_step"]


def test_it_says_why_it_cannot_judge(admin):
    Trial(admin, reworded(), steps=[50, 100], step_minutes=0)
    assert "and neither has version 1" in judgement(admin)["summary"]
    report(admin, *(event(HIT, 2, label="production") for _ in range(3)))
    assert "Version 1 has no calls" in judgement(admin)["summary"]
    assert report_sides(admin, HIT, calls=5).state == "running"
    assert judgement(admin)["health"] == "cannot_judge"
    assert "Over 8 calls" in judgement(admin)["summary"]


def test_a_canary_whose_calls_mostly_go_missing_takes_no_step(admin):
    Trial(admin, reworded(), steps=[50, 100], step_minutes=0)
    report(admin, *(event(HIT, 1, label="production") for _ in range(200)))
    assert report_sides(admin, HIT).state == "running"
    assert "under half of the reports" in judgement(admin)["summary"]


def test_an_unknown_price_stays_unknown_and_the_hit_rate_is_still_guarded(admin):
    model = "compatible:our-own"
    Trial(admin, reworded(model=model), spec_of(RULES + "{{ post }}", model), steps=[50, 100], step_minutes=0)

    def usage(read):
        return {
            "prompt_tokens": 1800,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": read},
        }

    assert report_sides(admin, usage(1600), usage(1600), model=model).state == "running"
    assert "price of `compatible:our-own` is unknown" in judgement(admin)["summary"]
    canary = report_sides(admin, usage(0), usage(1600), model=model)
    assert (canary.state, canary.saved_usd) == ("ended", None)
    assert "$" not in Alert.objects.get().detail


def test_steps_advance_on_fresh_evidence_and_after_their_time_and_the_last_completes(admin):
    Trial(admin, reworded(), percent=40)
    call(admin, "PATCH", "templates/topics/labels/production", {"protected": True})
    Trial.put(admin, percent=40, steps=[40, 50, 100])
    assert report_sides(admin, HIT).percent == 40
    assert "it goes to 50% once this step has lasted 10 minutes" in judgement(admin)["next_step"]
    for minutes in (11, 22):
        with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
            tasks.guard_canaries()
            assert (Canary.objects.get().percent, Canary.objects.get().state) == (50, "running")
    with time_machine.travel(timezone.now() + timedelta(minutes=23)):
        assert report_sides(admin, HIT).state == "completed"
    assert call(admin, "GET", "templates/topics/labels/production")["version"] == 2


@pytest.mark.parametrize(
    ("path", "body"), [("/labels/production", {"protected": True}), ("", {"archived": True})]
)
def test_protecting_or_archiving_stops_the_steps_but_not_the_guard(admin, path, body):
    Trial(admin, reworded(), steps=[50, 60, 100], step_minutes=0)
    call(admin, "PATCH", f"templates/topics{path}", body)
    canary = report_sides(admin, HIT)
    assert (judgement(admin)["health"], canary.percent) == ("healthy", 50)
    assert report_sides(admin, claude_usage(uncached=2200)).state == "ended"


@pytest.mark.parametrize("usage", [HIT, claude_usage(uncached=2200)], ids=["healthy", "worse"])
@pytest.mark.parametrize("meanwhile", ["restarted", "share set away and back", "allowed more"])
def test_a_judgement_is_void_once_the_canary_has_changed(admin, monkeypatch, usage, meanwhile):
    settings = {"steps": [50, 100], "step_minutes": 0}
    Trial(admin, reworded(), **settings)
    judge = watch.judge

    def slow_judge(canary):
        found = judge(canary)
        assert found.health != "cannot_judge"
        if meanwhile == "restarted":
            call(admin, "DELETE", CANARY)
        else:
            Trial.put(
                admin, **({"extra_cost_percent": 900} if meanwhile == "allowed more" else {"percent": 60})
            )
        Trial.put(admin, **settings)
        return found

    monkeypatch.setattr(watch, "judge", slow_judge)
    canary = report_sides(admin, usage)
    assert (canary.state, canary.percent) == ("running", 50)
    assert not Alert.objects.exists()


def test_an_earlier_canarys_calls_are_not_held_against_the_next_and_its_alert_closes(admin):
    Trial(admin, reworded())
    assert report_sides(admin, claude_usage(uncached=2200)).state == "ended"
    tasks.close_alerts()
    assert Alert.objects.get().state == "open"
    Trial.put(admin)
    assert report_sides(admin, HIT).state == "running"
    tasks.close_alerts()
    assert Alert.objects.get().resolution == "replaced"


def test_with_nothing_new_a_check_reads_no_calls(admin, django_assert_max_num_queries):
    with django_assert_max_num_queries(1):
        tasks.guard_canaries()
    Trial(admin, reworded(model=MODEL))
    report_sides(admin, HIT)
    with django_assert_max_num_queries(2):
        tasks.guard_canaries()
