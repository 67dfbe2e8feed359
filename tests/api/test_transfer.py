import json
import random

import pytest

from ondol import limits
from templates_app.library import labels, partials, templates, versions
from templates_app.library.models import Template, Version
from templates_app.serving.promote import move_label, roll_back
from templates_app.teams import lease, overrides, teams
from templates_app.transfer import exporting, pacing
from tests.support.cast import join
from tests.support.library import LONG, call, prose, publish, refusal, spec_of
from tests.support.samples import FILES, entry, with_an_odd_value


def upload(person, files, **options):
    texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
    body = {"files": [{"name": name, "text": text} for name, text in texts.items()], **options}
    return {(each["kind"], each["name"]): each for each in call(person, "POST", "import", body)["outcomes"]}


def export(person, query=""):
    return json.loads(b"".join(person.api.get(f"/api/v1/export{query}").streaming_content))


def states(outcomes):
    return {each["state"] for each in outcomes.values()}


@pytest.fixture
def library(admin):
    """A team that uses everything that an export holds."""
    actor = admin.actor
    partials.create_partial(actor, "style", "Be warm.\n")
    partials.create_partial(actor, "empty")
    first = spec_of(
        "{% include 'style' %}{{ post }}", response_schema={"type": "string", "description": "A word"}
    )
    for spec in (first, spec_of("Hi {{ post }}"), first):
        publish(admin, "support.triage", spec)
    roll_back(actor, "support.triage", "production")
    partials.save_partial_version(actor, "style", "Be brief.", "Shorter")
    publish(admin, "support.triage", first, "staging")
    labels.protect_label(actor, "support.triage", "production", True)
    publish(admin, "waived", spec_of("{{ post }}" + prose(700)), label=None)
    versions.waive_rule(actor, "waived", 1, "Measured")
    move_label(actor, "waived", "production", 1, warm=False)
    templates.update_template(actor, "waived", "Old one", ["a", "b"], archived=True)
    publish(admin, "lenient", spec_of("{{ post }}" + prose(300)))
    tools = [{"name": "find", "defer_loading": True, "extra": {"input_examples": []}}]
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    publish(
        admin, "agent", spec_of("{{ post }}", tools=tools, provider_tools=[search], config={"b": 1, "a": 2})
    )
    templates.create_template(actor, "unwritten")
    teams.update_settings(actor, stranded_tokens=10, cacheable_tokens=20)
    overrides.set_override(actor, {"model": "openai:mine", "behaves_like": "openai:gpt-6-sol"})
    return export(admin)


def test_an_export_comes_into_another_team_with_nothing_lost(library, outsider):
    assert states(upload(outsider, {"acme.json": library})) == {"imported"}
    assert json.dumps(export(outsider)) == json.dumps(library)
    for name in ("waived", "lenient"):
        assert (
            call(outsider, "POST", f"templates/{name}/render", {"variables": {"post": "Hi"}})["version"] == 1
        )
    assert roll_back(outsider.actor, "support.triage", "production").label.version.number == 1


def test_a_version_that_served_keeps_its_label_though_lint_now_finds_an_error(admin, outsider):
    for label in ("production", None):
        publish(admin, "topics", spec_of(f"{label} {{{{ post }}}}", "openai:gpt-6.2-sol"), label)
    older = export(admin)
    for version in older["templates"][0]["versions"]:
        version["spec"]["params"] = {"temperature": 0.2}

    upload(outsider, {"acme.json": older})

    served, other = (call(outsider, "GET", f"templates/topics/versions/{number}") for number in (1, 2))
    assert (served["labels"], served["refused"], other["refused"]) == (["production"], False, True)
    assert [each["attr"] for each in served["new_findings"]] == ["params.temperature"]


def test_importing_twice_changes_nothing(library, admin, outsider):
    assert states(upload(admin, {"acme.json": library})) == {"unchanged"}
    upload(outsider, FILES)
    before = export(outsider)
    assert states(upload(outsider, FILES)) == {"unchanged"}
    assert export(outsider) == before


def test_an_editor_gains_no_waiver_protection_or_setting_by_importing(library, outsider):
    editor = join(outsider.team, "editor", "other-editor")
    outcomes = upload(editor, {"acme.json": library})
    assert "needs an admin" in outcomes["template", "waived"]["problems"][0]
    assert (
        refusal(editor, "POST", "templates/waived/render", {"version": 1}, 409)["code"] == "variables_at_end"
    )
    assert not labels.get_label(editor.actor, "support.triage", "production").protected
    assert export(editor)["settings"] == {
        "rule": {"stranded_tokens": 128, "cacheable_tokens": 512},
        "overrides": [],
    }

    upload(outsider, {"acme.json": library})
    assert labels.get_label(editor.actor, "support.triage", "production").protected
    assert export(editor)["settings"] != library["settings"]
    upload(outsider, {"acme.json": library}, settings=True)
    assert export(editor)["settings"] == library["settings"]


def test_a_folder_can_be_exported_alone(library, viewer):
    assert [each["name"] for each in export(viewer, "?folder=support")["templates"]] == ["support.triage"]


def test_an_export_of_the_newest_versions_holds_the_partials_that_they_pin(library, admin, outsider):
    for text in ("Unused", "Newest"):
        partials.save_partial_version(admin.actor, "style", text)
    newest = export(admin, "?newest=true")
    assert [each["versions"] for each in newest["templates"]] == [
        each["versions"][-1:] for each in library["templates"]
    ]
    assert [text["content"] for text in newest["partials"][1]["versions"]] == ["Be brief.", "Newest"]
    assert states(upload(outsider, {"acme.json": newest})) == {"imported"}


def test_an_export_is_the_same_in_batches_of_any_size(library, admin, monkeypatch):
    monkeypatch.setattr(exporting, "_VERSIONS_AT_A_TIME", 2)
    assert export(admin) == library


def test_long_histories_go_out_and_come_in_a_part_at_a_time(library, admin, outsider, monkeypatch):
    monkeypatch.setattr(pacing, "PART_ROWS", 1)
    monkeypatch.setattr(exporting, "_PIECE_BYTES", 1)
    pieces = list(admin.api.get("/api/v1/export").streaming_content)
    assert json.loads(b"".join(pieces)) == library
    assert max(piece.count(b'"author"') for piece in pieces) == 1

    assert states(upload(outsider, {"acme.json": library})) == {"imported"}
    assert json.dumps(export(outsider)) == json.dumps(library)


def test_an_import_that_breaks_off_says_so_and_goes_on_when_run_again(library, outsider, monkeypatch):
    def fail_at_the_third(actor, template, new, parent, store=versions.store_versions):
        store(actor, template, new, 99 if parent == 2 else parent)

    with monkeypatch.context() as patch:
        patch.setattr(pacing, "PART_ROWS", 1)
        patch.setattr(versions, "store_versions", fail_at_the_third)
        outcome = upload(outsider, {"acme.json": library})["template", "support.triage"]
    assert (outcome["state"], outcome["versions"], outcome["labels"]) == ("partly", 2, [])
    upload(outsider, {"acme.json": library})
    ours, theirs = (each["templates"][1] for each in (library, export(outsider)))
    assert (theirs["versions"], theirs["labels"]) == (ours["versions"], ours["labels"])


@pytest.mark.parametrize("chunked", [False, True])
def test_an_import_may_be_larger_than_other_bodies(live_team, chunked):
    body = json.dumps({"files": [{"name": f"large-{chunked}.j2", "text": "Hi {{ post }}"}]}).encode()
    body += b" " * 20 * limits.MB
    answer = live_team.editor.api.post("/import", content=iter([body]) if chunked else body)
    assert answer.json()["outcomes"][0]["state"] == "imported"


def test_an_import_past_its_own_limit_is_refused(editor, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_BYTES", 10)
    assert refusal(editor, "POST", "import", {"files": [{}]}, 413)["code"] == "body_too_large"


def test_older_versions_that_come_in_later_do_not_become_the_newest(editor):
    tones = [entry("tone", 1, "Old tone"), entry("tone", 2, "New tone")]
    texts = [f"@@@langfusePrompt:name=tone|version={number}@@@" for number in (1, 2)]
    uses = [entry("a", 1, texts[0], labels=["production"]), entry("a", 2, texts[1], labels=["beta"])]
    outcome = upload(editor, {"latest.json": [tones[1], uses[1]]})["template", "a"]
    assert "Export “All versions”" in " ".join(outcome["notes"])

    assert states(upload(editor, {"all.json": tones + uses})) == {"imported"}
    newest = export(editor, "?newest=true")
    assert newest["partials"][0]["versions"][-1]["content"] == "New tone"
    assert newest["templates"][1]["versions"][0]["spec"]["messages"][0]["content"] == "New tone"
    assert call(editor, "GET", "templates/a")["labels"] == {"beta": 1, "production": 2}
    assert states(upload(editor, {"all.json": tones + uses})) == {"unchanged"}


def test_imported_prompts_render_with_the_partials_that_they_named(editor):
    assert states(upload(editor, FILES)) == {"imported"}
    answer = call(editor, "POST", "templates/support.triage/render", {"variables": {"post": "Hi"}})
    assert "Be warm." in json.dumps(answer["request"])
    variables = {"user_name": "Ada", "chat_history": [], "a_b": "Hi"}
    answer = call(
        editor, "POST", "templates/support.triage/render", {"label": "staging", "variables": variables}
    )
    assert answer["request"]["messages"][0]["content"] == "Be brief, Ada. 100{% {#1"


def test_a_label_that_is_here_or_was_removed_stays_as_it_is(editor):
    publish(editor, "a", spec_of("Live"))
    publish(editor, "a", spec_of("Tried"), "canary")
    labels.remove_label(editor.actor, "a", "canary")
    outcome = upload(editor, {"x.json": [entry("a", 1, "New", labels=["production", "canary", "beta"])]})
    assert outcome["template", "a"]["state"] == "partly"
    assert "stays on version 1" in outcome["template", "a"]["problems"][0]
    assert call(editor, "GET", "templates/a")["labels"] == {"beta": 3, "production": 1}


def test_many_labels_wait_out_one_lease(editor, monkeypatch):
    waits = []
    monkeypatch.setattr(lease, "wait_out_lease", lambda: waits.append(1))
    upload(editor, {"x.json": [entry(f"p{n}", 1, "Hi", labels=["production", "beta"]) for n in range(10)]})
    assert (len(waits), Version.objects.filter(labels__isnull=False).count()) == (1, 20)


def test_a_prompt_that_breaks_the_rule_is_stored_with_its_waste_and_takes_no_label(editor):
    outcome = upload(editor, {"x.json": [entry("a", 1, "{{post}}" + LONG, labels=["production"])]})[
        "template", "a"
    ]
    assert (outcome["state"], outcome["versions"], outcome["labels"]) == ("partly", 1, [])
    assert outcome["stranded_tokens"] > 4000


def test_what_does_not_compile_leaves_nothing_behind(editor):
    outcomes = upload(
        editor, {"a.j2": "{{ q.__class__ }}", "b.partial": "\n{% if %}", "c.j2": "{% include 'b' %}"}
    )
    assert states(outcomes) == {"skipped"}
    assert outcomes["partial", "b"]["problems"][0].startswith("Version 1: Line 2")
    assert not Template.objects.exists()
    assert not partials.list_partials(editor.actor).exists()


def test_a_damaged_export_never_fails_the_call(library, outsider):
    rng, seen = random.Random(3), set()
    for number in range(60):
        template = library["templates"][1] | {"name": f"t{number}"}
        part = rng.choice(["versions", "labels"])
        template[part] = with_an_odd_value(template[part], rng)
        seen |= states(upload(outsider, {"x.json": library | {"templates": [template]}}))
    assert seen >= {"imported", "partly", "skipped"}
    assert export(outsider)["templates"]


def test_an_admins_import_sets_labels_under_a_waiver(admin, editor):
    prompt = {"name": "late", "type": "text", "version": 1, "labels": ["production"]}
    files = {"langfuse.json": [prompt | {"prompt": "{{post}}" + LONG}]}
    call(editor, "POST", "import", {"files": [{"name": "a.txt", "text": "Hi"}], "waive": "Mine"}, 403)
    outcome = upload(admin, files)["template", "late"]
    said = " ".join(outcome["problems"] + outcome["notes"])
    assert (outcome["labels"], said.count("paid in full"), said.count("reason to waive")) == ([], 1, 1)
    outcome = upload(admin, files, waive="Measuring first")["template", "late"]
    assert (outcome["labels"], outcome["refused"], outcome["problems"]) == (["production"], False, [])
    call(editor, "POST", "templates/late/render", {"variables": {"post": "Hi"}})
    assert upload(admin, files, waive="Again")["template", "late"]["state"] == "unchanged"
