import json

from playwright.sync_api import expect

from templates_app.library.versions import get_version
from tests.support.browser import assert_sound, sign_in
from tests.support.library import prose
from tests.support.samples import FILES


def test_a_new_team_imports_its_prompts_and_exports_them(page, admin):
    sign_in(page, admin)
    page.goto("/t/acme/templates/")
    page.get_by_role("link", name="Import your prompts").click()
    files = {
        "langfuse.json": FILES["langfuse.json"].encode(),
        "late.j2": f"{{post}}{prose(700)}".encode(),
        "<b>latin.txt": "café".encode("cp1252"),
    }
    page.set_input_files(
        "#files", [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    page.fill("#pasted", FILES["sorter.json"])
    page.fill("#name", "Sorter")
    page.get_by_label("Single braces").select_option("both")
    page.get_by_role("button", name="Import").click()

    expect(page.locator("#outcomes")).to_have_text("5 imported, 1 skipped")
    expect(page.locator(".outcomes tbody tr").first).to_contain_text("<b>latin.txt")
    expect(page.locator(".outcomes tbody tr").first).to_contain_text("not UTF-8")
    expect(page.locator("[aria-labelledby=waste] tbody th").first).to_have_text("late")
    assert_sound(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the export").click()
    names = [each["name"] for each in json.loads(download.value.path().read_text())["templates"]]
    assert names == ["late", "shared.tone", "sorter", "support.triage"]


def test_an_import_under_a_waiver_sets_the_label_of_a_prompt_that_breaks_the_rule(page, admin):
    sign_in(page, admin)
    page.goto("/t/acme/templates/")
    page.get_by_role("link", name="Import your prompts").click()
    prompt = {"name": "late", "version": 1, "type": "text", "labels": ["production"]}
    export = json.dumps([prompt | {"prompt": "{{post}}" + prose(700)}]).encode()
    page.set_input_files(
        "#files", {"name": "langfuse.json", "mimeType": "application/json", "buffer": export}
    )
    page.get_by_label("Reason to waive").fill("Measuring first")
    page.get_by_role("button", name="Import").click()

    expect(page.locator(".outcomes tbody tr").first).to_contain_text("which is waived")
    version = get_version(admin.actor, "late", 1)
    assert (version.waiver_reason, [label.name for label in version.labels.all()]) == (
        "Measuring first",
        ["production"],
    )
