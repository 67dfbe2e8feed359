"""`ondol test`, against a server in this process. The worker does its part in each pause of the wait."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from ondol.cli import waiting
from templates_app.evaluation.models import StoredCase, TestRun
from tests.support.command import ondol, write
from tests.support.evaluation import ANSWERS, RULES, prepare, some_cases, work

CASES = Path("prompts/topics.cases.csv")


@pytest.fixture(autouse=True)
def clock(live_server, admin, editor, simulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONDOL_URL", live_server.url)
    monkeypatch.setenv("ONDOL_API_KEY", editor.key)
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: work(TestRun.objects.latest("pk").pk))
    monkeypatch.setattr(waiting, "time", clock)
    prepare(admin, simulator, some_cases(1))
    write("topics", RULES + "{{ post }}", "params: {max_tokens: 200}\n")
    CASES.write_text("Post;Expected\n" + "".join(f"{n} kitten;Pets\n" for n in range(5)))
    return clock


def test_the_files_in_git_are_tested_against_production(simulator):
    write("unpushed", "{{ post }}").with_suffix(".cases.jsonl").write_text('{"post": "Hi"}')
    output = ondol("test").output
    assert "topics  It has not changed." in output and "unpushed  It is not on the server yet" in output

    write("topics", RULES + "{% include 'tone' %} {{ post }}", "params: {max_tokens: 200}\n")
    Path("prompts/tone.partial").write_text("Be terse.")
    assert "the file against v1: 5 cases, 12 calls, about $0.0" in ondol("test", "--dry-run").output
    assert not simulator.calls and StoredCase.objects.count() == 1
    assert (
        "passed  topics  Too few cases to tell. The file passes 5 of 5, and v1 passes 5"
        in ondol("test").output
    )

    simulator.configure(answers={"Be terse": "cats\n::error::\x1b[2J", **ANSWERS})
    output = ondol("test", code=1).output
    assert "failed  topics  The file answers worse." in output
    assert "  old: pets\n" in output and "  new: cats ::error::\ufffd[2J\n" in output
    assert "unsure" in ondol("test", "--limit", "2", code=3).output
    ondol("test", "--limit", "2", "--strict", code=1)
    assert "capped  topics  It stopped with 5 cases left." in ondol("test", "--cap", "0.001", code=3).output


def test_a_name_is_tested_with_the_stored_cases_or_a_file_of_them():
    (report,) = json.loads(ondol("test", "topics", "--check", "contains=billing", "--format", "json").stdout)
    assert report["run"]["summary"]["verdict"]["figures"].startswith("v2 passes 1 of 1, and v1 passes 1")
    args = "--version", "1", "--against", "2", "--cases", str(CASES), "--check", "field:topic"
    assert "why: It is not JSON." in ondol("test", "topics", *args, code=3).output


def test_a_fault_is_named_before_anything_is_sent(simulator):
    assert (
        "--check field: A `json_field` check needs a `field`"
        in ondol("test", "--check", "field", code=2).output
    )
    CASES.write_text("expected\npets\n")
    assert "topics.cases.csv: Line 1: There is no column for `post`" in ondol("test", code=2).output
    assert not simulator.calls


def test_an_interrupt_cancels_the_run(clock):
    def interrupt(_):
        raise KeyboardInterrupt

    clock.sleep = interrupt
    ondol("test", "topics", code=1)
    assert TestRun.objects.get().state == "cancelled"
