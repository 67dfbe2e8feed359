import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ondol.files.formats import read_template
from templates_app.library.models import Version
from tests.support.command import ondol
from tests.support.library import call
from tests.support.manual import code_blocks
from tests.support.server import ROOT

SAMPLE = str(ROOT / "docs/examples/requests.jsonl")
A_VALUE = "Misty"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ONDOL_URL", raising=False)


def files():
    return {path.name: path.read_text() for path in Path("found").iterdir()}


def test_the_readmes_three_lines_need_no_server_or_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    Path("docs").symlink_to(ROOT / "docs")
    (block,) = [text for _, text in code_blocks((ROOT / "README.md").read_text()) if "ondol audit" in text]
    install, *commands = [shlex.split(line, comments=True) for line in block.splitlines()]
    assert (ROOT / install[-1] / "pyproject.toml").exists()
    report, _ = (ondol(*command[1:]).stdout for command in commands)
    assert "is a clock" in report and "Ondol would save" in report and "replay" in report
    assert len(files()) == 3


def test_the_manual_shows_the_samples_report():
    shown = next(text for kind, text in code_blocks((ROOT / "docs/audit.md").read_text()) if kind == "text")
    assert shown in ondol("audit", SAMPLE).stdout


def test_json_has_each_template_as_found_and_stdout_has_nothing_else():
    groups = json.loads(ondol("audit", SAMPLE, "--format", "json", "--write", "found").stdout)["groups"]
    assert [(each["requests"], each["not_reproduced"]) for each in groups] == [(14, 0), (14, 0)]
    for each in groups:
        assert read_template(files()[f"{each['name']}.ondol"]).spec == each["spec"]
    assert read_template(files()[f"{groups[0]['name']}-fixed.ondol"]).spec == groups[0]["fixed_spec"]


def test_no_logged_value_is_printed_or_written_but_in_cases_that_were_asked_for():
    printed = (
        ondol("audit", SAMPLE, "--write", "found").output + ondol("audit", SAMPLE, "--format", "json").output
    )
    assert A_VALUE in Path(SAMPLE).read_text() and A_VALUE not in printed + "".join(files().values())
    assert "needs --write" in ondol("audit", SAMPLE, "--cases", "5", code=2).output
    assert (
        A_VALUE not in ondol("audit", SAMPLE, "--write", "found", "--cases", "20", "--format", "json").output
    )
    holding = [name for name, text in files().items() if A_VALUE in text]
    assert len(holding) == 1 and holding[0].endswith(".cases.jsonl")


def test_a_file_that_differs_is_kept():
    ondol("audit", SAMPLE, "--write", "found")
    (fixed,) = Path("found").glob("*-fixed.ondol")
    fixed.write_text("my edits")
    assert f"{fixed} exists and differs" in ondol("audit", SAMPLE, "--write", "found", code=1).stderr
    assert fixed.read_text() == "my edits"


def test_the_files_can_be_pushed_and_render_their_cases(live_server, admin, monkeypatch):
    monkeypatch.setenv("ONDOL_URL", live_server.url)
    monkeypatch.setenv("ONDOL_API_KEY", admin.key)
    ondol("audit", SAMPLE, "--write", "found", "--cases", "3")
    assert "does not render" in ondol("push", "found", code=1).output
    assert Version.objects.count() == 3
    (fixed,) = Path("found").glob("*-fixed.ondol")
    moved = fixed.replace(str(fixed).replace("-fixed", ""))
    ondol("push", "found")
    for cases in Path("found").glob("*.cases.jsonl"):
        name, variables = (
            cases.name.partition(".")[0],
            json.loads(cases.read_text().splitlines()[-1])["variables"],
        )
        body = {"variables": variables, "version": 2 if name == moved.stem else 1}
        assert call(admin, "POST", f"templates/{name}/render", body)["cache"]["breakpoints"]


def test_what_is_left_out_is_counted_and_a_terminal_obeys_nothing_from_the_log():
    lines = Path(SAMPLE).read_text().splitlines()
    log = Path("[red]\x1b[2J.jsonl")
    log.write_text(
        "\n".join([*lines, "{broken", "{broken", '{"hello": 1}']).replace("opus-5-5", "[bold]x[/bold]")
    )
    report = ondol("audit", str(log), "--top", "1").stdout
    assert "\x1b" not in report and "[red]\ufffd[2J.jsonl:29" in report
    assert "Not read, 2 lines" in report and "Not read, 1 line:" in report and "1 more (see --top)" in report
    assert "claude-[bold]x[/bold] has no known price" in ondol("audit", str(log)).stdout


def test_a_log_from_stdin_with_no_times_and_no_model_asks_for_both():
    bodies = [json.loads(line)["request"] for line in Path(SAMPLE).read_text().splitlines()]
    log = "\n".join(json.dumps({name: each[name] for name in each if name != "model"}) for each in bodies)
    report = ondol("audit", "-", input=log).stdout
    assert "--calls-per-hour" in report and "--model" in report and "$" not in report
    told = ondol("audit", "-", "--model", "claude-opus-5-5", "--calls-per-hour", "500", input=log).stdout
    assert "in 30 days" in told and "--calls-per-hour" not in told
    ondol("audit", "-", "--calls-per-hour", "nan", input=log, code=2)


def test_the_report_says_why_a_request_is_in_no_template():
    report = ondol("audit", "-", input=Path(SAMPLE).read_text().splitlines()[0]).stdout
    assert "1 request is in no template" in report and "too few others" in report


def test_a_log_with_no_request_fails():
    assert "No request could be read" in ondol("audit", "-", input="hello\n", code=1).output


def test_neither_the_client_nor_the_command_imports_the_audit():
    code = "import sys, ondol.cli; ondol.Client; print([name for name in sys.modules if 'audit' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
