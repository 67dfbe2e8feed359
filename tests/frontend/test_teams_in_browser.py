from datetime import UTC, datetime

from playwright.sync_api import expect

from templates_app.teams import audit, first_admin, keys
from templates_app.teams.models import AuditEntry
from tests.support.browser import assert_accessible, assert_sound, sign_in

PASSWORD = "a warm floor in winter"


def type_and_tab(page, *texts):
    for text in texts:
        page.keyboard.type(text)
        page.keyboard.press("Tab")


def test_by_keyboard_the_first_admin_invites_an_editor_who_joins(page):
    page.goto(first_admin.setup_path())
    assert_sound(page)
    type_and_tab(page, "admin@example.com", PASSWORD, "Search")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Settings").first.press("Enter")
    page.get_by_role("link", name="Members").press("Enter")
    page.wait_for_url("**/members/")
    page.get_by_role("button", name="Invite someone").press("Enter")
    assert_accessible(page)
    page.keyboard.type("editor@example.com")
    page.keyboard.press("Enter")
    link = page.locator(".snippet pre").inner_text()
    assert_sound(page)

    page.goto(link)
    page.get_by_role("button", name="Sign out and continue").press("Enter")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_contain_text("Welcome to Search.")


def test_a_key_is_copied_then_revoked_after_a_question(page, admin):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    sign_in(page, admin)
    page.goto("/t/acme/settings/keys/")
    page.get_by_role("button", name="New key").click()
    page.get_by_label("Name", exact=True).fill("<b>Backend</b>")
    page.get_by_role("button", name="Create key").click()
    page.wait_for_selector(".snippet")
    page.wait_for_load_state()
    page.get_by_role("button", name="Copy key").click()
    expect(page.locator(".toast")).to_contain_text("Copied.")
    token = page.evaluate("navigator.clipboard.readText()")
    assert_sound(page)

    revoke = page.get_by_role("row", name="Backend").get_by_role("button", name="Revoke")
    revoke.click()
    expect(page.get_by_role("dialog")).to_contain_text("Revoke “<b>Backend</b>”?")
    page.keyboard.press("Enter")
    assert keys.authenticate(token)
    revoke.click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.locator(".toast")).to_contain_text("is revoked")
    assert keys.authenticate(token) is None


def test_the_theme_follows_the_system_until_one_is_chosen(page, viewer):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    sign_in(page, viewer)
    page.goto("/accounts/")
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.locator(".account-menu summary").click()
    page.get_by_role("button", name="Light").click()
    page.reload()
    assert background() == light


def test_times_are_in_the_readers_zone(page, admin):
    audit.record(admin.actor, "template.created", "topics")
    AuditEntry.objects.update(at=datetime(2027, 1, 2, 0, 30, tzinfo=UTC))
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Seoul"})
    sign_in(page, admin)
    page.goto("/t/acme/settings/audit/")
    expect(page.locator("td time")).to_contain_text("9:30")
