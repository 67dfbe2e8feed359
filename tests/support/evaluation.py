"""A template with test cases, on a simulator whose answers depend on the post."""

from ondol.evaluation.cases import Case
from templates_app.connections.models import Connection
from templates_app.evaluation import runs, worker
from templates_app.evaluation.cases import add_cases
from templates_app.evaluation.models import CaseResult, TestRun
from tests.support.library import call, prose, publish
from tests.support.runs import CLAUDE, ready

RULES = prose(3000)
ANSWERS = {"refund": "billing", "kitten": "pets", "goal": "sport"}
RUNS = "templates/topics/test-runs"


def spec_with(text, model=CLAUDE, **more):
    params = {"max_tokens": 200}
    return {"model": model, "messages": [{"role": "user", "content": text}], "params": params} | more


def some_cases(count, expected=False):
    cues = list(ANSWERS) * count
    return [
        Case(
            name=f"post {n}",
            variables={"post": f"No. {n}: {cue}"},
            expected=ANSWERS[cue] if expected else None,
        )
        for n, cue in enumerate(cues[:count])
    ]


def prepare(admin, simulator, cases, model=CLAUDE, provider=None, **more):
    """Version 1 is in production, and version 2 words its last line differently."""
    simulator.configure(answers=ANSWERS)
    ready(admin, provider or simulator, spec_with(RULES + "{{ post }}", model, **more))
    publish(admin, "topics", spec_with(RULES + "Post: {{ post }}", model, **more), label=None)
    add_cases(admin.actor, "topics", cases)


def work(run_id):
    """Does a worker's part, with no pause, until the run ends."""
    while TestRun.objects.filter(pk=run_id, state="running").update(due_at=None):
        worker.work_on(run_id)


def finished(person, **choice):
    run = call(person, "POST", RUNS, choice, 202)
    work(run["id"])
    return call(person, "GET", f"{RUNS}/{run['id']}")


def results(person, run):
    return call(person, "GET", f"{RUNS}/{run['id']}/results?limit=1000")["results"]


def stopped_run(admin, simulator, text):
    """The ids of a case and of a cancelled run of `topics`. All free text holds `text`."""
    Connection.objects.update(allow_run=True)
    simulator.configure(answers={"You grade": f'{{"reason": "{text}", "grade": "fail"}}', "No. 1": text})
    cases = [Case(name=f"{text} {n}", variables={"post": f"No. {n} {text}"}, expected=text) for n in (1, 2)]
    add_cases(admin.actor, "topics", cases, text)
    checks = [{"type": "contains", "value": text * 2}, {"type": "judge", "rubric": text}]
    choice = runs.RunChoice(old={"version": 1}, new={"version": 2}, checks=checks)
    run = runs.start_run(admin.actor, "topics", choice)
    left = run.results.last()
    CaseResult.objects.filter(pk=left.pk).update(claimed_until=run.started_at + worker.CLAIM)
    for _ in ("the warm calls", "the case"):
        worker.work_on(run.pk)
    runs.cancel_run(admin.actor, "topics", run.pk)
    simulator.configure(answers={})
    return {"test_run": run.pk, "case": left.case_id}
