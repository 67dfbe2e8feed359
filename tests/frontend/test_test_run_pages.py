"""The pages of test cases and test runs."""

import csv
import io

from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from ondol.evaluation.cases import Case
from templates_app.evaluation.cases import list_cases
from templates_app.evaluation.models import TestRun
from templates_app.library import labels
from templates_app.serving import approvals
from tests.support.browser import assert_sound, sign_in
from tests.support.evaluation import RULES, finished, prepare, some_cases, spec_with, work
from tests.support.library import publish
from tests.support.shelf import read, submit

TESTS = "templates/topics/tests/"


def upload(person, content, name="posts.csv"):
    return submit(person, TESTS, file=SimpleUploadedFile(name, content))


def test_cases_come_from_a_file_and_go_back_to_one(admin, simulator):
    prepare(admin, simulator, [])
    table = "Case;Post;Expected\r\none;Café, a kitten;pets\r\n"
    assert "Excel calls that “CSV UTF-8”" in upload(admin, table.encode("cp1252"))
    assert "Line 1: There is no column for post" in upload(admin, b"expected\npets")
    page = upload(admin, table.encode("utf-8-sig"))
    assert "Added: 1." in page and "stored because someone added them" in page and "Café, a kitten" in page

    submit(admin, f"{TESTS}cases/{list_cases(admin.actor, 'topics').get().pk}/expected/", expected="cats")
    saved = admin.pages.get(f"/t/acme/{TESTS}cases.jsonl").getvalue()
    assert saved.decode() == '{"name":"one","variables":{"post":"Café, a kitten"},"expected":"cats"}\n'
    assert "Already there: 1." in upload(admin, saved, "topics.cases.jsonl")
    assert "No test cases yet" in submit(admin, f"{TESTS}cases/delete/")


def test_the_run_leads_with_its_verdict_and_marks_the_words_that_differ(admin, viewer, simulator):
    prepare(admin, simulator, [*some_cases(1), Case(name="=cmd()", variables={"post": "kitten"})])
    simulator.configure(
        answers={"refund": "billing", "Post:": "=It is about dogs", "kitten": "=It is about cats"}
    )
    path = f"{TESTS}runs/{finished(admin)['id']}/"
    page = read(viewer, path)
    order = [
        "Too few cases to tell",
        "1 of 2 agree; v1 agrees with itself on 2",
        "Differs=cmd()",
        "Agreespost 0",
    ]
    assert sorted(order, key=page.index) == order
    html = viewer.pages.get(f"/t/acme/{path}").content.decode()
    assert "about <mark>cats</mark>" in html and "about <mark>dogs</mark>" in html

    table = viewer.pages.get(f"/t/acme/{path}results.csv").getvalue().decode("utf-8-sig")
    first, _ = csv.DictReader(io.StringIO(table))
    assert (first["case"], first["outcome"], first["new_answer"]) == ("'=cmd()", "lost", "'=It is about dogs")


def test_promote_and_a_request_show_the_latest_run(admin, editor, simulator):
    prepare(admin, simulator, some_cases(2))
    promote = "templates/topics/versions/2/promote/"
    assert "No test run has compared this version's answers. Check the answers" in read(editor, promote)
    finished(admin, limit=1)
    finished(admin, checks=[{"type": "judge"}])
    labels.protect_label(admin.actor, "topics", "production", True)
    wish = approvals.request_move(editor.actor, "topics", "production", 2)
    for path in (promote, f"requests/{wish.pk}/"):
        assert "Model-judged 2 of 2 agree; v1 agrees with itself on 2" in read(admin, path)


def test_a_fix_is_checked_from_its_dialog_with_a_case_from_the_playground(page, admin, simulator):
    prepare(admin, simulator, some_cases(2))
    publish(admin, "topics", spec_with("Post: {{ post }}\n\n" + RULES), label=None)
    sign_in(page, admin)
    page.goto("/t/acme/templates/topics/playground/")
    page.get_by_label("post", exact=True).fill("A late goal")
    page.get_by_role("button", name="Save as a test case").click()
    expect(page.locator(".toast")).to_contain_text("stored until someone deletes them")

    page.goto("/t/acme/templates/topics/edit/")
    page.locator("[data-fixes]").first.click()
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="Check the answers").first.click()
    tab = opened.value
    expect(tab.locator("#estimate")).to_contain_text("for 3 cases, in 10 calls")
    tab.get_by_label("Cases").fill("2")
    expect(tab.locator("#estimate")).to_contain_text("for 2 cases, in 7 calls")
    tab.get_by_role("button", name="Start the test run").click()
    expect(tab.get_by_role("heading", name="Waiting for a worker")).to_be_visible()
    assert_sound(tab, skip=[".sidebar"])
    work(TestRun.objects.get().pk)
    expect(tab.locator(".verdict")).to_contain_text(
        "2 of 2 agree; v3 agrees with itself on 2; input cost falls"
    )
