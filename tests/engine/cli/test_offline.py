import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from ondol.files.formats import PARTIAL_SUFFIX, read_template, write_template
from tests.support.command import ondol, write
from tests.support.library import prose, spec_of
from tests.support.samples import FILES

RULES = prose(700)
BROKEN = f"Classify.\nPost: {{{{ post }}}}\n\n{RULES}"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ONDOL_URL", raising=False)


def findings(*args, code=1):
    return json.loads(ondol("lint", "--format", "json", *args, code=code).stdout)


def test_a_finding_shows_the_files_own_line():
    write("topics", BROKEN)
    output = ondol("lint", code=1).output
    assert output.startswith("error[variables_at_end]: `post` on line 6 ")
    assert " --> prompts/topics.ondol:6:7\n  |\n6 | Post: {{ post }}\n  |       ^^^^^^^^^^\n" in output
    github = ondol("lint", "--format", "github", code=1).output
    assert github.startswith(
        "::error title=variables_at_end,file=prompts/topics.ondol,line=6,endLine=6,col=7,"
    )


def test_a_place_in_escaped_text_is_the_files_own():
    path = write("topics", "")
    path.write_text(write_template(spec_of("a\rb\\\r\nc\r{{ oops | nope }}")))
    (found,) = findings()
    assert path.read_text().split("\n")[found["line"] - 1][found["column"] - 1 :].startswith("nope")


def test_warnings_fail_only_when_strict_and_point_at_their_setting():
    write("topics", RULES + "{{ post }}", "variables:\n  psot: {}\n")
    assert ("unused_variable", 4) in [(each["code"], each["line"]) for each in findings(code=0)]
    ondol("lint", "--strict", code=1)


def test_a_mistyped_role_line_is_an_error_and_not_text():
    write("topics", "Hello\n{% asistant %}\nHi")
    assert [(each["code"], each["line"]) for each in findings()] == [("syntax_error", 6)]


def test_one_bad_file_does_not_hide_the_others():
    write("a", "Hi").write_bytes(b"---\n\xe9")
    write("b", "{% include 'style' %}")
    Path("prompts/style.partial").write_text("Fine\n{{ broken\n")
    places = [(Path(each["file"]).name, each["line"]) for each in findings()]
    assert places == [("a.ondol", 2), ("b.ondol", 5), ("style.partial", 2)]


def test_nothing_to_check_is_a_failure():
    assert "no folder `prompts`" in ondol("lint", code=2).output
    assert "no .partial or .ondol file" in ondol("lint", ".", code=2).output


def test_other_tools_files_can_be_linted_before_they_are_imported():
    Path("a.prompty").write_text(FILES["helper.prompty"].replace("Help.", BROKEN))
    found = findings("a.prompty")[0]
    assert Path("a.prompty").read_text().split("\n")[found["line"] - 1] == "Post: {{ post }}"


def test_a_fix_is_shown_and_needs_consent():
    path = write("topics", BROKEN, "# Keep me.\n")
    before = path.read_text()
    output = ondol("lint", "--fix", code=1).output
    assert "-Post: {{ post }}" in output
    assert "--accept move" in output
    assert path.read_text() == before

    ondol("lint", "--accept", "move")
    assert (
        read_template(path.read_text()).spec["messages"][-1]["content"].rstrip().endswith("Post: {{ post }}")
    )
    assert "# Keep me." in path.read_text()


def test_consent_to_move_text_is_not_consent_to_declare_a_variable():
    path = write("topics", f"{{% if formal %}}{RULES}{{% endif %}}\nPost: {{{{ post }}}}\n\n{RULES}")
    ondol("lint", "--accept", "move", "--accept", "reference", code=1)
    assert "rarely" not in path.read_text()
    ondol("lint", "--accept", "move", "--accept", "declare")
    assert read_template(path.read_text()).spec["variables"]["formal"] == {"changes": "rarely"}


def test_no_flag_declares_a_printed_value():
    path = write("topics", BROKEN)
    assert "How often does `post` change?" in ondol("lint", "--accept", "declare", code=1).output
    assert "rarely" not in path.read_text()


def test_in_a_terminal_each_printed_value_is_asked_about(monkeypatch):
    monkeypatch.setattr("ondol.cli.linting.sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    path = write("topics", f"Help {{{{ profile }}}} in {{{{ language }}}}. {RULES} {{{{ post }}}}")
    assert "but the error remains" in ondol("lint", "--fix", input="n\nsession\n\n", code=1).output
    assert "Fixed" in ondol("lint", "--fix", input="n\nsession\n").output
    declared = read_template(path.read_text()).spec["variables"]
    assert declared == {"profile": {"changes": "session"}, "language": {"changes": "session"}}


def test_a_fix_in_a_partial_changes_its_file_and_names_the_templates():
    path = write("topics", "{% include 'safety' %} {{ post }}")
    write("other", "{% include 'safety' %} {{ question }}")
    partial = path.parent / "partials" / f"safety{PARTIAL_SUFFIX}"
    partial.parent.mkdir(exist_ok=True)
    partial.write_text(f"You run on {{{{ cluster }}}}. {RULES}")
    ondol("lint", "--accept", "move", code=1)
    assert "It touches other, topics." in ondol("lint", "--accept", "partial").output
    assert partial.read_text().startswith("You run on <cluster/>.")


def test_render_prints_the_request_of_a_file():
    settings = "variables:\n  count: {type: integer}\n  tone: {example: warm}\n"
    path = str(
        write("topics", "{% include 'style' %} {{ tone }} {{ count + 1 }} {{ id }} {{ post }}", settings)
    )
    Path("prompts/style.partial").write_text("Be\n")
    options = ("--examples", "-v", "count=1", "-v", "id=007", "--vars", "-", "--model", "compatible:any")
    request = json.loads(ondol("render", path, *options, input='{"post": "Hi"}').stdout)
    assert request["messages"] == [{"role": "user", "content": "Be warm 2 007 Hi"}]
    assert "`post`" in ondol("render", path, code=2).output


def test_render_takes_a_calls_tools():
    path = str(write("agent", "Go", "tools: [{name: find}, {name: refund}]\n"))
    request = json.loads(ondol("render", path, "--tools", '[{"name": "zoom"}, "find"]').stdout)
    assert [tool["name"] for tool in request["tools"]] == ["find", "zoom"]
    assert "no tool `fnd`" in ondol("render", path, "--tools", '["fnd"]', code=2).output


def test_help_loads_nothing_heavy():
    code = (
        "import sys, ondol.cli; print({'pydantic', 'jinja2', 'httpx2', 'rich', 'django'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
