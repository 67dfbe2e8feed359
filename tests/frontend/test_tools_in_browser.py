from playwright.sync_api import expect

from templates_app.library.versions import get_version
from tests.support.browser import assert_sound, sign_in
from tests.support.editor import open_page, review, settle, type_over
from tests.support.engine import system, user
from tests.support.library import LONG, publish, spec_of
from tests.support.runs import ready


def test_a_tool_call_is_added_in_the_editor_and_tools_are_chosen_in_the_playground(page, admin, simulator):
    ready(admin, simulator)
    messages = [system(LONG[:3000]), user("Where is order 7?"), user("{{ question }}")]
    publish(admin, "agent", spec_of(tools=[{"name": "find"}, {"name": "refund"}]) | {"messages": messages})
    sign_in(page, admin)
    open_page(page, "/t/acme/templates/agent/edit/")
    page.get_by_role("button", name="Add a tool call").click()
    calls = page.get_by_role("textbox", name="Tool calls")
    type_over(calls, '[{"name": "find", "arguments": {"2": 1, "1": 2}, "result": "Sent"}]')
    settle(page)
    expect(page.locator(".placeholder.fixed")).to_be_visible()
    expect(calls).to_be_focused()
    assert_sound(page)
    expect(review(page)).to_contain_text("Message 3 · tool calls")
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-notice=saved]")
    assert '"arguments":{"2":1,"1":2}' in get_version(admin.actor, "agent", 2).spec_text

    open_page(page, "/t/acme/templates/agent/playground/")
    tools = page.get_by_role("textbox", name="Tools for this call")
    tools.fill('["fnd"]')
    expect(page.locator("#notes")).to_contain_text("no tool fnd")
    tools.fill('["find"]')
    expect(page.locator("#python pre")).to_contain_text("tools=['find']")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text("Cost")
    assert [tool["name"] for tool in simulator.calls[-1].body["tools"]] == ["find"]
    assert_sound(page)
