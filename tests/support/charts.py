"""Usage for the hit-rate pages, and ways to read what they show."""

import csv
import io
import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from templates_app.alerts import watch
from templates_app.demo import story
from tests.support.library import LONG, publish, spec_of
from tests.support.usage import claude_usage, event, report

STATS = "/t/acme/templates/topics/stats/"
HIT = claude_usage(read=4800)
WRITE = claude_usage(written=4800)


@pytest.fixture
def brief_demo(monkeypatch):
    """One template with a few calls, where the history is not the point."""
    (one,) = (one for one in story.stories() if one.name == "support-reply")
    one.versions[0].hours = (71, 72)
    monkeypatch.setattr(story, "stories", lambda: [one])


def calls(person, count, usage, hours_ago=1, **more):
    start = timezone.now() - timedelta(hours=hours_ago)
    report(person, *(event(usage, at=start + timedelta(seconds=n), **more) for n in range(count)))


def healthy_then_broken(person):
    """Version 1 reads its prefix. Version 2 writes it on every call, and has an open alert."""
    publish(person, "topics", spec_of())
    publish(person, "topics", spec_of("New. " + LONG + "{{ post }}"))
    calls(person, 60, HIT, hours_ago=3, label="production", latency_ms=300)
    calls(person, 50, WRITE, version=2, label="production", latency_ms=900)
    watch.check()


def html_of(person, path):
    response = person.pages.get(path)
    assert response.status_code == 200
    return response.content.decode()


def text_of(html):
    return " ".join(strip_tags(html).split())


def table(html, section):
    """The cells of each row under the heading with this id."""
    body = re.search(rf'aria-labelledby="{section}".*?<tbody>(.*?)</tbody>', html, re.DOTALL)[1]
    rows = re.findall(r"<tr>(.*?)</tr>", body, re.DOTALL)
    return [[text_of(cell) for cell in re.findall(r"<t[hd].*?</t[hd]>", row, re.DOTALL)] for row in rows]


def plots_of(html):
    return json.loads(re.search(r'<script id="plots"[^>]*>(.*?)</script>', html)[1])


def sheet(person, path, **dialect):
    return list(csv.DictReader(io.StringIO(person.pages.get(path).content.decode("utf-8-sig")), **dialect))
