import json
from dataclasses import replace
from pathlib import Path

import pytest

from ondol.client.http import Api
from templates_app.library import partials, templates, versions
from templates_app.library.models import PartialVersion, Version
from templates_app.serving import erasure
from templates_app.teams import keys, overrides, teams
from tests.support.command import ondol, write
from tests.support.files import data_url, png
from tests.support.library import call, prose, publish, spec_of
from tests.support.samples import FILES

TOPICS = Path("prompts/topics.ondol")
STYLE = Path("prompts/partials/style.partial")


@pytest.fixture(autouse=True)
def _pulled(live_server, admin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONDOL_URL", live_server.url)
    monkeypatch.setenv("ONDOL_API_KEY", admin.key)
    partials.create_partial(admin.actor, "style", "Be warm.\n")
    publish(admin, "topics", spec_of("{% include 'style' %}First \r\n{{ post }}\n", params={"max_tokens": 9}))
    ondol("pull")


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def counts():
    return Version.objects.count(), PartialVersion.objects.count()


def test_pull_then_push_changes_nothing_even_from_windows(admin):
    partials.save_partial_version(admin.actor, "style", "Newer than the pin")
    ondol("pull")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "0 saved, 2 unchanged" in ondol("push").output
    assert {path: path.read_bytes() for path in before} == before
    for path, data in before.items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    ondol("push")
    assert counts() == (1, 2)
    ondol("push", "--repin")
    assert counts() == (2, 2)


def test_a_constant_image_comes_through_pull_and_push(admin):
    photo = data_url(png() + bytes(300_000))
    publish(admin, "topics", spec_of("First {{ sample | image }}", variables={"sample": {"value": photo}}))
    ondol("pull")
    edit(TOPICS, "First", "Second")
    ondol("push")
    assert photo in versions.get_version(admin.actor, "topics", 3).spec_text


def test_push_saves_each_change_once_and_a_dry_run_none(admin):
    edit(TOPICS, "First", "Second")
    write("new", "Hello")
    assert "2 to save" in ondol("push", "--dry-run").output
    assert counts() == (1, 1)
    ondol("push", "-m", "Reword")
    ondol("push")
    assert counts() == (3, 1)
    assert versions.get_version(admin.actor, "topics", 2).message == "Reword"
    assert call(admin, "GET", "templates/topics")["labels"] == {"production": 1}


def test_pull_and_a_push_with_no_edits_make_one_call_for_any_number_of_templates(admin, monkeypatch):
    templates.create_template(admin.actor, "unwritten")
    for name in ("kept", "old"):
        publish(admin, name, spec_of("Hi"), label=None)
    templates.update_template(admin.actor, "old", archived=True)
    send, calls = Api.send, []
    monkeypatch.setattr(Api, "send", lambda *args: calls.append(args) or send(*args))
    assert "2 unchanged, 1 new" in ondol("pull").output
    assert "0 saved, 3 unchanged" in ondol("push").output
    assert len(calls) == 2
    write("unwritten", "Hello")
    write("old", "Hello")
    assert "It is archived" in ondol("push", "--force", code=1).output
    assert "1 saved" in ondol("push", "prompts/unwritten.ondol").output


def test_one_file_that_does_not_compile_stops_the_push():
    edit(TOPICS, "First", "Second")
    write("broken", "Fine\n{% if %}")
    assert "broken.ondol  Line 6: " in ondol("push", code=1).output
    assert counts() == (1, 1)


def test_an_edited_partial_goes_first_and_its_templates_follow(admin):
    edit(STYLE, "warm", "{% include 'zeal' %}")
    STYLE.with_stem("zeal").write_text("keen")
    ondol("push", str(TOPICS))
    assert call(admin, "GET", "templates/topics/versions/2")["partials"] == {"style": 2, "zeal": 1}


def test_a_newer_version_is_neither_overwritten_nor_allowed_to_overwrite(admin):
    versions.save_version(admin.actor, "topics", spec_of("Theirs"))
    assert "behind" in ondol("push").output
    edit(TOPICS, "First", "Mine")
    write("other", "Fine")
    assert "Version 2, by admin@example.com, is newer" in ondol("push", code=1).output
    assert counts() == (2, 1)

    theirs = Path("prompts/topics.ondol.v2")
    for _ in range(2):
        ondol("pull", code=1)
    assert "Mine" in TOPICS.read_text()
    assert "Theirs" in theirs.read_text()
    assert "Merge topics.ondol.v2" in ondol("push", code=1).output
    theirs.unlink()
    ondol("push")
    assert counts() == (4, 1)


def test_without_a_lock_file_nothing_is_overwritten_unless_forced():
    Path("prompts/ondol.lock").unlink()
    edit(TOPICS, "First", "Mine")
    ondol("push", code=1)
    ondol("push", "--force")
    assert counts() == (2, 1)


@pytest.mark.parametrize("other", ["ada", "laptop (API key)"])
def test_force_saves_edits_and_reverts_but_no_unedited_file_over_anothers_edit(admin, other):
    lock = Path("prompts/ondol.lock")
    committed, person = lock.read_bytes(), replace(admin.actor, name=other)

    def push_in_ci():
        lock.write_bytes(committed)
        return ondol("push", "--force").output

    for old, new in [("First", "First"), ("First", "Second"), ("Second", "First")]:
        edit(TOPICS, old, new)
        assert f"{int(old != new)} saved" in push_in_ci()
        versions.save_version(person, "topics", spec_of(f"After {old} and {new}"))
        partials.save_partial_version(person, "style", f"After {old} and {new}")
        assert "0 saved" in push_in_ci()
    versions.save_version(person, "topics", spec_of("Last"))
    erasure.erase_version(admin.actor, "topics", 6)
    assert "0 saved" in push_in_ci()
    assert counts() == (7, 4)


def test_force_with_a_new_key_leaves_an_edit_made_since_the_old_keys_push(admin, editor, monkeypatch):
    lock = Path("prompts/ondol.lock")
    committed = lock.read_bytes()
    edit(TOPICS, "First", "Second")
    ondol("push", "--force")
    versions.save_version(admin.actor, "topics", spec_of("Theirs"))
    lock.write_bytes(committed)
    monkeypatch.setenv("ONDOL_API_KEY", editor.key)
    assert "behind" in ondol("push", "--force").output
    assert counts() == (3, 1)


def test_force_tells_two_keys_of_one_name_apart(admin, monkeypatch):
    lock = Path("prompts/ondol.lock")
    committed = lock.read_bytes()
    ci, laptop = (keys.create_key(admin.actor, "Command line", "editor")[1] for _ in range(2))
    for key, old, new in [(ci, "First", "Second"), (laptop, "Second", "Third"), (ci, "Third", "Second")]:
        monkeypatch.setenv("ONDOL_API_KEY", key)
        lock.write_bytes(committed)
        edit(TOPICS, old, new)
        ondol("push", "--force")
    assert counts() == (3, 1)
    assert (
        versions.get_version(admin.actor, "topics", 3).author
        == f"Command line (API key ending in {laptop[-4:]})"
    )


def test_pull_updates_an_unedited_file_and_keeps_comments_and_unreadable_edits(admin):
    edit(TOPICS, "params:", "# Short answers.\nparams:")
    STYLE.write_text("{% user %}\nHalf done")
    versions.save_version(admin.actor, "topics", spec_of("Theirs"))
    ondol("pull")
    assert TOPICS.read_text().endswith("# Short answers.\n---\n{% user %}\nTheirs\n")
    assert STYLE.read_text() == "{% user %}\nHalf done"


def test_lint_follows_the_teams_pulled_settings_and_waivers(admin):
    publish(admin, "late", spec_of("{{ post }}" + prose(700), "openai:mine"), label=None)
    ondol("pull")
    assert "unknown_model" in ondol("lint", code=1).output
    versions.waive_rule(admin.actor, "late", 1, "Measured")
    overrides.set_override(admin.actor, {"model": "openai:mine", "behaves_like": "openai:gpt-6-sol"})
    ondol("pull")
    assert "unknown_model" not in ondol("lint").output
    edit(Path("prompts/late.ondol"), "Rule 1:", "Rule:")
    assert "An admin waived this for version 1." in ondol("lint").output
    edit(Path("prompts/late.ondol"), "Rule:", "The first and longest rule:")
    ondol("lint", code=1)
    teams.update_settings(admin.actor, stranded_tokens=1000)
    ondol("pull")
    ondol("lint")
    ondol("lint", ".")


def test_render_of_a_name_is_the_servers_own(admin):
    theirs = call(admin, "POST", "templates/topics/render", {"variables": {"post": "Hi"}})["request"]
    assert json.loads(ondol("render", "topics", "-v", "post=Hi").stdout) == theirs


def test_import_ends_with_what_came_in_what_did_not_and_the_waste():
    files = {
        "helper.prompty": FILES["helper.prompty"],
        "late.j2": "{{ a }}" + prose(700),
        "bad.j2": "[b]{% x %}",
    }
    Path("old").mkdir()
    for name, text in files.items():
        Path("old", name).write_text(text)
    output = " ".join(ondol("import", "old", code=1).output.split())
    for expected in (
        "helper imported 1",
        "bad skipped 0 Message 1, line 1",
        "Cacheable tokens late 6",
        "1 skipped",
    ):
        assert expected in output
    assert "1 imported" in ondol("import", "-", "--name", "pasted", input=FILES["sorter.json"]).output


def test_an_export_can_be_imported_with_another_teams_key(outsider, monkeypatch):
    ondol("export", "team.json")
    monkeypatch.setenv("ONDOL_API_KEY", outsider.key)
    ondol("import", "team.json")
    assert ondol("export").stdout == Path("team.json").read_text()


def test_a_role_that_may_not_write_is_told_so(viewer, monkeypatch):
    monkeypatch.setenv("ONDOL_API_KEY", viewer.key)
    edit(TOPICS, "First", "Mine")
    assert "viewer role cannot" in ondol("push", code=2).output
    assert "viewer role cannot" in ondol("import", str(TOPICS), code=2).output
