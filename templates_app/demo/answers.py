"""The demo's test run. It is finished here, since a worker's simulator would not know what to answer."""

from datetime import datetime, timedelta
from itertools import product

from django.db import transaction
from django.utils import timezone

from ondol.evaluation.cases import Case
from templates_app.connections.provider import simulator_of
from templates_app.demo.story import Examples
from templates_app.evaluation import cases, runs, worker
from templates_app.evaluation.answering import CaseWork
from templates_app.evaluation.models import TestRun
from templates_app.evaluation.senders import SideSender
from templates_app.evaluation.sides import SideChoice
from templates_app.library.models import Version
from templates_app.teams.access import Actor

STRAY_RATE = 0.03


def compare(actor: Actor, version: Version, examples: Examples, at: datetime) -> None:
    """With the version in production. The run ends `at` that time."""
    name = version.template.name
    given = [
        Case(name=f"{examples.variable}-{number}", variables={examples.variable: opening + text})
        for number, (opening, text) in enumerate(product(examples.openings, examples.answers), 1)
    ]
    cases.add_cases(actor, name, given)
    with transaction.atomic():
        run = runs.start_run(actor, name, runs.RunChoice(new=SideChoice(version=version.number)))
        row = TestRun.objects.filter(pk=run.pk)
        row.update(due_at=timezone.now() + timedelta(hours=1))  # No worker takes it up.

    simulator = simulator_of(actor.team.pk)
    simulator.reset()
    simulator.configure(answers=examples.answers, stray_rate=STRAY_RATE)
    senders = {side.role: SideSender(side) for side in run.sides.all()}
    for sender in senders.values():
        sender.warm()
    for result in run.results.select_related("case").order_by("pk"):
        CaseWork(result, run.checks, senders).finish()
        result.save()
    worker.end(run.pk, TestRun.State.DONE)
    row.update(started_at=at - timedelta(minutes=1), ended_at=at)
    simulator.configure(answers={}, stray_rate=0)
