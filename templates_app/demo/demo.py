"""Makes a user's demo team."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from ondol.simulator import API_KEY
from templates_app.connections.models import Connection
from templates_app.demo import answers, releases, story
from templates_app.demo.application import Application
from templates_app.demo.story import Story
from templates_app.evaluation.models import TestRun
from templates_app.library import partials, templates, versions
from templates_app.library.models import Canary, Version
from templates_app.teams import teams
from templates_app.teams.access import Actor
from templates_app.teams.models import Team
from templates_app.warming.planner.overview import set_policy

NAME = "Demo"
DIALECTS = ("anthropic", "gemini", "openai")


def ensure_demo(user: User) -> Team:
    """The demo team that the user is in, made if there is none."""
    with transaction.atomic():
        # Two requests of one user take turns here.
        User.objects.filter(pk=user.pk).update(is_active=F("is_active"))
        if team := Team.objects.filter(simulated=True, memberships__user=user).order_by("pk").first():
            return team
        actor = teams.create_team(user, NAME, simulated=True)
    try:
        _fill(Actor.system(actor.team, NAME))
    except BaseException:
        Team.objects.filter(pk=actor.team.pk).delete()
        raise
    return actor.team


class Tour(NamedTuple):
    """What the overview links to, unless the user has deleted it."""

    test_run: TestRun | None
    ended_canary: Canary | None
    running_canary: Canary | None


def tour_of(team: Team) -> Tour:
    told = {"template__team": team, "template__name": story.RELEASED, "template__deleted": False}
    canaries = Canary.objects.filter(**told).order_by("pk")
    return Tour(
        TestRun.objects.filter(**told).order_by("pk").first(),
        canaries.exclude(saved_usd=None).first(),
        canaries.filter(state=Canary.State.RUNNING).first(),
    )


def _fill(actor: Actor) -> None:
    start = timezone.now() - timedelta(hours=story.HOURS)
    application = Application(actor, start)
    Connection.objects.bulk_create(
        Connection(team=actor.team, name=f"Simulated {name}", dialect=name, api_key=API_KEY, allow_run=True)
        for name in DIALECTS
    )
    partials.create_partial(actor, story.PARTIAL, story.partial_text())
    for one in story.stories():
        _play(actor, one, application, start)
    application.report()


def _play(actor: Actor, one: Story, application: Application, start: datetime) -> None:
    templates.create_template(actor, one.name, one.title, one.tags)
    # No calls will follow the history, so pings would only add to its cost.
    set_policy(actor, one.name, keep_alives=0)
    for chapter in one.versions:
        at = start + timedelta(hours=chapter.hours[0])
        version = versions.save_version(actor, one.name, one.spec | chapter.changes, chapter.message)
        Version.objects.filter(pk=version.pk).update(created_at=at)
        if chapter.is_tested and one.test:
            answers.compare(actor, version, one.test, at)
        if chapter.label and chapter.canary:
            canary = releases.start_canary(actor, version, chapter.label, at, **chapter.canary)
            application.send(one, chapter, canary)
        elif chapter.label:
            releases.promote(actor, version, chapter.label, at)
            application.send(one, chapter)
