"""The Import page's audit. Each audit starts a real process, so the tests share few of them."""

import gzip
import json
import re
from html import unescape
from io import BytesIO

import psutil
import pytest
from django.apps import apps
from playwright.sync_api import expect

from ondol import limits
from ondol.errors import OndolError
from templates_app.concurrency import processes
from templates_app.errors import Busy
from templates_app.evaluation.cases import list_cases
from templates_app.library.models import Template, Version
from templates_app.transfer.audit_process import refuse_if_too_large
from tests.support.browser import assert_sound, sign_in
from tests.support.library import MODEL, prose

URL = "/t/acme/import/"
RULES = prose(1500)
VALUE = "zq{}xv"


def log(size=30):
    """The variable comes first, so there is a fix."""
    lines = []
    for at in range(size):
        messages = [{"role": "user", "content": f"Ticket: {VALUE.format(7919 * at**3)}\n\n<b>{RULES}"}]
        body = {"model": MODEL.partition(":")[2], "max_tokens": 50, "messages": messages}
        lines.append(json.dumps({"time": 1_798_900_000 + 200 * at, "request": body}))
    return "\n".join([*lines, "not JSON"]).encode()


def upload(person, content, size=None, **options):
    call = {"files": [{"name": "app.jsonl", "size": size or len(content)}], **options}
    body = json.dumps(call).encode() + b"\n" + content
    return person.pages.post(f"{URL}log/", body, "application/json", headers={"Accept": "application/json"})


def html_of(response):
    return json.loads(b"".join(response.streaming_content).splitlines()[-1])["html"]


def save(person, name, found):
    return person.pages.post(
        f"{URL}found/?name={name}", found, "application/json", headers={"Accept": "application/json"}
    )


def audit_processes():
    children = psutil.Process().children()
    return [each for each in children if each.status() != "zombie" and "audit_process" in each.cmdline()[-1]]


def test_a_log_becomes_a_template_with_its_fix_and_its_cases(page, admin):
    sign_in(page, admin)
    page.goto(URL)
    page.get_by_role("button", name="Audit").click()
    expect(page.locator("#log-failure")).to_have_text("Choose a log first.")
    file = {"name": "<i>app.jsonl.gz", "mimeType": "application/gzip", "buffer": gzip.compress(log())}
    page.set_input_files("#logs", [file])
    page.get_by_label("as test cases").check()
    page.get_by_role("button", name="Audit").click()

    report = page.locator("#log-report")
    expect(report.locator("#found")).to_contain_text("1 template in 30 requests", timeout=60_000)
    for text in ("replay", "Saves about $", "<i>app.jsonl.gz:31", "<b>"):
        expect(report).to_contain_text(text)
    assert_sound(page)
    report.get_by_role("textbox").fill("tickets")
    report.get_by_role("button", name="Save").click()
    expect(report.get_by_role("link", name="Open tickets")).to_be_visible()

    found, fixed = Version.objects.filter(template__name="tickets").order_by("number")
    assert found.cacheable_tokens < 10 < 1000 < fixed.cacheable_tokens
    assert list_cases(admin.actor, "tickets").count() == 20


def test_no_logged_value_is_kept_unless_cases_are_asked_for(admin, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    html = html_of(upload(admin, log()))
    found = unescape(re.search(r'data-found="([^"]*)"', html)[1])
    assert save(admin, "tickets", found).status_code == 200
    assert "exists already" in save(admin, "tickets", found).json()["errors"][0]["detail"]
    rows = [list(model.objects.values()) for model in apps.get_models()]
    assert RULES[:50] in str(rows)
    assert not re.search(VALUE.format(r"\d+"), f"{rows}{html}{caplog.text}")
    assert (list(tmp_path.iterdir()), audit_processes()) == ([], [])


def test_a_log_past_the_limit_is_refused_and_pointed_to_the_command(admin, monkeypatch):
    refused = upload(admin, b"", size=limits.AUDIT_UPLOAD_BYTES + 1)
    assert (refused.status_code, "ondol audit" in refused.json()["errors"][0]["detail"]) == (413, True)
    monkeypatch.setattr(limits, "AUDIT_UPLOAD_BYTES", 1000)
    with pytest.raises(OndolError, match="counted unpacked"):
        refuse_if_too_large([BytesIO(gzip.compress(b"\n" * 501)) for _ in range(2)])


def test_a_team_has_one_audit_at_a_time_which_ends_when_its_reader_leaves(admin, monkeypatch):
    first = upload(admin, log())
    assert (upload(admin, log()).status_code, len(audit_processes())) == (429, 1)
    monkeypatch.setattr(processes, "MOST_PROCESSES", 1)
    with pytest.raises(Busy, match="Other teams"), processes.own_process(0, "this", "an audit"):
        pass
    first.close()
    assert audit_processes() == []


def test_a_group_is_saved_whole_or_not_at_all(admin):
    spec = {"model": MODEL, "messages": [{"role": "user", "content": "{{ a }}"}]}
    assert save(admin, "broken", {"spec": spec, "fixed_spec": {"model": MODEL}}).status_code == 400
    assert save(admin, "Not a name", {"spec": spec}).status_code == 400
    assert not Template.objects.exists()
