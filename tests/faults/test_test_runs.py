"""A test run whose worker is killed."""

import os
import signal
import threading
from collections import Counter

from ondol.evaluation.cases import Case
from templates_app.concurrency import claims
from templates_app.evaluation import worker
from templates_app.evaluation.models import CaseResult
from tests.support.evaluation import RUNS, prepare, spec_with
from tests.support.library import call
from tests.support.programs import eventually
from tests.support.runs import relay

LET_CLAIMS_RUN_OUT = """
from django.utils import timezone
from templates_app.evaluation.models import CaseResult

print(CaseResult.objects.exclude(claimed_until=None).update(claimed_until=timezone.now()))
"""


def test_a_killed_workers_run_goes_on_and_pays_only_for_the_calls_under_way(own_server, simulator, endpoint):
    sent, killed = [], threading.Event()

    def hang_after_the_tenth(body):
        sent.append(str(body["messages"]))
        if len(sent) > 10:
            killed.wait(60)

    api = own_server.new_team().admin.api
    url = relay(endpoint, simulator, hang_after_the_tenth)
    new = {"name": "main", "dialect": "anthropic", "base_url": url, "api_key": "sk-test", "allow_run": True}
    api.post("/connections", json=new).raise_for_status()
    api.post("/templates", json={"name": "topics"}).raise_for_status()
    for text in ("{{ post }}", "Post: {{ post }}"):
        api.post("/templates/topics/versions", json={"spec": spec_with(text)}).raise_for_status()
    cases = [{"variables": {"post": f"No. {n}"}, "expected": "Hi"} for n in range(12)]
    path = f"{RUNS}/{api.post(RUNS, json={'cases': cases}).raise_for_status().json()['id']}"

    eventually(lambda: len(sent) == 10 + worker.CASES_AT_ONCE, 60)
    os.kill(own_server.pid_of("worker"), signal.SIGKILL)
    killed.set()
    assert int(own_server.python(LET_CLAIMS_RUN_OUT)) == worker.CASES_AT_ONCE
    run = eventually(lambda: (run := api.get(path).json())["state"] == "done" and run, 90)
    assert run["summary"]["passing"]["neither"] == 12
    assert Counter(Counter(sent).values()) == {1: 24 - worker.CASES_AT_ONCE, 2: worker.CASES_AT_ONCE}
    assert (run["calls"], run["cost_at_least"]) == (len(sent), True)


def test_a_slow_call_keeps_its_claim(transactional_db, admin, simulator, endpoint, monkeypatch):
    def wait_for_a_renewal(body):
        if (row := CaseResult.objects.get()).claimed_until:
            later = CaseResult.objects.filter(claimed_until__gt=row.claimed_until)
            renewed.append(eventually(later.exists))

    renewed = []
    monkeypatch.setattr(claims, "_renewer", claims.DelayedWrite("Claims", claims._renew, 0.05))
    case = Case(variables={"post": "Hi"}, expected="Hi")
    prepare(admin, simulator, [case], provider=relay(endpoint, simulator, wait_for_a_renewal))
    run = call(admin, "POST", RUNS, {})
    for _ in ("the warm calls", "the case"):
        worker.work_on(run["id"])
    assert renewed == [True, True] and CaseResult.objects.get().claimed_until is None
