import pytest
from playwright.sync_api import expect

from templates_app.library import partials, templates
from templates_app.library.versions import get_version, save_version, waive_rule
from templates_app.serving.erasure import erase_version
from tests.support.access import MARKUP
from tests.support.browser import assert_accessible, assert_sound, sign_in
from tests.support.editor import open_page, paste, review, save, settle, text_box, type_at_end, type_over
from tests.support.library import MODEL, prose, publish, spec_of

EDIT = "/t/acme/templates/topics/edit/"
RULES = prose(700)


@pytest.fixture
def author(page, editor):
    sign_in(page, editor)
    templates.create_template(editor.actor, "topics", title=MARKUP)
    return editor


def edit(page, author, spec):
    publish(author, "topics", spec, label=None)
    open_page(page, EDIT)


def saved(author, number):
    return get_version(author.actor, "topics", number)


def text_of(author, number):
    return saved(author, number).spec["messages"][0]["content"]


def test_single_braces_become_variables_and_a_changed_partial_is_pointed_out(page, author):
    kept = "{% include 'style' %}😀 ${HOME} /users/{id} {% raw %} {kept} {% endraw %}{{ '{text}' }}\n"
    partials.create_partial(author.actor, "style", "Be {brief}.")
    messages = [{"role": "user", "content": kept + "Hello {name}, {이름}"}]
    publish(author, "topics", {"model": "compatible:local", "messages": messages}, label=None)
    partials.save_partial_version(author.actor, "style", "Be {kind}.")
    open_page(page, EDIT)
    expect(page.locator("#findings")).to_contain_text("holds older text of style")
    page.get_by_role("button", name="Make them variables").click()
    expect(page.locator("#findings")).not_to_contain_text("Is this a variable?")
    save(page)
    expect(page.locator("#findings")).not_to_contain_text("holds older text")
    assert text_of(author, 2) == kept + "Hello {{ name }}, {{ 이름 }}"


def test_a_pasted_prompt_in_the_wrong_order_is_fixed_undone_and_saved(page, author):
    open_page(page, EDIT)
    paste(page, f"{MARKUP} 😀 for\n\nCustomer: {{{{ customer }}}}\n\n{RULES}")
    expect(page.locator(".cm-lintRange-error")).to_have_text(["{{ customer }}"])
    expect(page.locator(".cm-line.stranded").first).to_be_visible()
    assert_sound(page)

    page.get_by_role("button", name="Show the fix").click()
    expect(page.locator("#fix-0 ins").filter(has_text="{{ customer }}")).to_be_visible()
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect(page.locator("#findings")).to_contain_text("Nothing to fix")
    page.keyboard.press("ControlOrMeta+z")
    expect(page.locator("#findings")).to_contain_text("comes too early")
    page.get_by_role("button", name="Redo").click()

    save(page, "First try")
    version = saved(author, 1)
    assert (version.message, version.findings) == ("First try", [])
    page.get_by_role("button", name="Variable ?").click()
    expect(page.locator(f".breakpoint [data-label='{version.prefix_tokens:,} cached']")).to_be_visible()
    assert "/1/" in page.get_by_role("link", name="promote it").get_attribute("href")


def test_the_author_says_how_often_each_printed_value_changes(page, author):
    edit(page, author, spec_of(f"Help {{{{ profile }}}} in {{{{ language }}}}.\n{RULES}{{{{ post }}}}"))
    page.get_by_role("button", name="Show the fix").click()
    page.get_by_role("tab", name="How often do they change?").click()
    expect(page.get_by_role("button", name="Declare")).to_be_disabled()
    page.locator("#fixes").get_by_label("profile").select_option("session")
    page.locator("#fixes").get_by_label("language").select_option("rarely")
    assert_accessible(page)
    page.get_by_role("button", name="Declare").click()
    expect(page.locator("#findings")).not_to_contain_text("comes too early")
    save(page)
    declared = {"profile": {"changes": "session"}, "language": {"changes": "rarely"}}
    assert saved(author, 2).spec["variables"] == declared


def test_the_editor_says_whether_a_waiver_carries_to_the_draft(page, author, admin):
    publish(author, "topics", spec_of("{{ post }}" + RULES), label=None)
    waive_rule(admin.actor, "topics", 1, "Measuring first")
    open_page(page, EDIT)
    paste(page, "Hi. {{ post }}" + RULES)
    expect(review(page)).to_contain_text("The waiver of version 1 carries over")
    page.keyboard.press("Escape")
    paste(page, "{{ post }}" + RULES * 2)
    expect(review(page)).to_contain_text("You can save this, but not promote it")


def test_saving_untouched_gives_the_same_spec_and_edits_keep_keys_and_numbers(page, author):
    schema = {"type": "object", "properties": {"2": {"maximum": 2**63 - 1}, "1": {"minimum": 1.0}}}
    spec = {
        "messages": [{"content": "One\r\ntwo {{ post }}{{ n }}", "role": "user"}, {"placeholder": "history"}],
        "variables": {
            "post": {"example": {"2": 1, "1": 2}},
            "2": {},
            "1": {"default": None},
            "n": {"value": "1"},
        },
        "model": "compatible:my-own",
        "tools": [{"name": "find", "description": "a\r\nb", "parameters": schema, "strict": False}],
        "response_schema": schema,
        "params": {"temperature": 1.0, "top_p": None, "stop": []},
        "cache": {},
    }
    edit(page, author, spec)
    expect(page.locator("#discard")).to_be_hidden()
    save(page)
    assert saved(author, 2).spec_text == saved(author, 1).spec_text

    page.get_by_role("tab", name="Output").click()
    type_over(page.get_by_label("Response schema"), '{"9": 9007199254740993, "3": 2.0}')
    save(page)
    assert '"response_schema":{"9":9007199254740993,"3":2.0}' in saved(author, 3).spec_text


def test_every_part_of_a_spec_can_be_edited(page, author):
    edit(
        page,
        author,
        {"model": "openai:gpt-5", "messages": [{"role": "user", "content": "{{ city }}{{ tone }}"}]},
    )
    page.get_by_label("Role").select_option("system")
    page.get_by_role("button", name="Add a message").click()
    page.keyboard.insert_text("{{ post }}")
    page.get_by_role("button", name="Add chat history").click()
    page.get_by_role("button", name="Add a message").click()
    page.get_by_role("button", name="Move up").last.click()
    page.get_by_role("button", name="Remove message").nth(2).click()
    city, tone = (page.locator(f"[data-attr='variables.{name}']") for name in ("city", "tone"))
    city.locator("summary").click()
    city.get_by_label("Changes").select_option("rarely")
    city.get_by_label("Example").fill("Seoul")
    tone.locator("summary").click()
    tone.get_by_label("Changes").select_option("never")
    tone.get_by_label("Value").fill('["calm"]')
    assert_accessible(page)
    page.get_by_role("tab", name="Model").click()
    page.locator("#model").select_option(MODEL)
    page.get_by_label("Longest reply").fill("many")
    expect(page.locator("input.invalid")).to_have_value("many")
    page.get_by_label("Longest reply").fill("300")
    page.get_by_label("Drop the line break").check()
    type_over(page.get_by_label("Config", exact=True), '{"top_k": 5}')
    page.get_by_role("tab", name="Tools").click()
    page.get_by_role("button", name="Add a tool", exact=True).click()
    page.locator("#tools").get_by_label("Name").fill("find")
    type_over(page.locator("#tools").get_by_label("Parameters"), '{"type": "object"}')
    page.get_by_label("Deferred").check()
    type_over(page.get_by_label("The provider's own fields"), '{"input_examples": []}')
    type_over(page.get_by_label("The provider's own tools"), '[{"type": "web_search_20260209"}]')
    page.get_by_role("tab", name="Cache").click()
    page.locator("#ttl").select_option("1h")
    type_over(page.get_by_label("Values to warm"), '[{"city": "Busan"}]')
    save(page)
    assert saved(author, 2).spec == {
        "model": MODEL,
        "messages": [
            {"role": "system", "content": "{{ city }}{{ tone }}"},
            {"placeholder": "history"},
            {"role": "user", "content": "{{ post }}"},
        ],
        "variables": {"city": {"changes": "rarely", "example": "Seoul"}, "tone": {"value": ["calm"]}},
        "tools": [
            {
                "name": "find",
                "parameters": {"type": "object"},
                "defer_loading": True,
                "extra": {"input_examples": []},
            }
        ],
        "provider_tools": [{"type": "web_search_20260209"}],
        "config": {"top_k": 5},
        "params": {"max_tokens": 300},
        "jinja": {"trim_blocks": True},
        "cache": {"ttl": "1h", "warm_values": [{"city": "Busan"}]},
    }


def test_the_bar_jumps_to_a_far_variable_where_names_complete_and_mistakes_are_underlined(page, author):
    partials.create_partial(author.actor, "house-style", "Be brief.")
    edit(page, author, spec_of(prose(880 * 16) + "{{ post }}\n"))
    page.locator(".bar .variable").click()
    expect(page.locator(".cm-line", has_text="{{ post }}")).to_be_in_viewport()
    expect(page.locator("#summary")).to_be_in_viewport()

    for typed, name in (("{{ po", "post"), ('{% include "ho', "house-style")):
        type_at_end(page, typed)
        page.get_by_role("option", name=name).click()
    expect(text_box(page).locator(".cm-line").last).to_have_text('{{ post }}{% include "house-style" %}')
    page.keyboard.insert_text('{# {{ a }} #}{% raw %}{{ b }}{% endraw %}{"c":{"d":1}}{{ {"e":{}} }} f')
    expect(text_box(page).locator(".code-name")).to_have_text(["post", "post"])
    page.keyboard.insert_text("\n{{ post | shout }}")
    expect(page.locator("#findings")).to_contain_text("no filter named shout")
    expect(text_box(page).locator(".cm-line").last.locator(".cm-lintRange-error").first).to_be_visible()
    page.keyboard.press("Tab")
    expect(text_box(page)).not_to_be_focused()


def test_shading_moves_with_the_text_and_a_late_answer_is_dropped(page, author):
    edit(page, author, spec_of("A long line of fixed text. " * 4 + "{{ post }}"))
    held = []
    page.route("**/lint/", lambda route: held.append(route))
    text_box(page).focus()
    with page.expect_request("**/lint/"):
        page.keyboard.type("One ")
    page.keyboard.type("and two more ")
    with page.expect_request("**/lint/"):
        held[0].continue_()
    expect(page.locator("span.shade.variable")).to_have_text("{{ post }}")


@pytest.mark.parametrize("rest", ["{{ post }}", ""])
def test_korean_is_composed_at_a_breakpoint_undisturbed_by_the_server_s_answers(page, author, rest):
    edit(page, author, spec_of("규칙: " + rest))
    text_box(page).focus()
    for _ in "규칙: ":
        page.keyboard.press("ArrowRight")
    method = page.context.new_cdp_session(page)
    for steps in ("ㅎ하한", "ㄱ그글"):
        for step in steps:
            method.send("Input.imeSetComposition", {"text": step, "selectionStart": 1, "selectionEnd": 1})
            settle(page)
        method.send("Input.insertText", {"text": steps[-1]})
    save(page)
    assert text_of(author, 2) == "규칙: 한글" + rest


def test_a_draft_survives_a_reload_a_failed_save_and_an_ended_sign_in(page, author):
    edit(page, author, spec_of("Hello"))
    type_at_end(page, " again")
    review(page).get_by_label("What changed").fill("Greet twice")
    page.reload()
    expect(text_box(page)).to_have_text("Hello again")
    expect(page.locator("[data-notice=restored]")).to_be_visible()

    page.route("**/save/", lambda route: route.abort(), times=1)
    dialog = review(page)
    expect(dialog.get_by_label("What changed")).to_have_value("Greet twice")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.clear_cookies(name="sessionid")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("link", name="Sign in")).to_be_visible()
    page.problems.clear()

    sign_in(page, author)
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-notice=saved]")
    assert text_of(author, 2) == "Hello again"
    open_page(page, EDIT)
    expect(page.locator("[data-notice=restored]")).to_be_hidden()


def test_an_older_version_opens_beside_the_draft_and_a_discarded_draft_comes_back(page, author):
    publish(author, "topics", spec_of("Old"), label=None)
    edit(page, author, spec_of("New"))
    type_at_end(page, "er")
    open_page(page, EDIT + "?from=1")
    type_at_end(page, "er")
    save(page)
    assert text_of(author, 3) == "Older"
    page.get_by_role("link", name="another unsaved draft").click()
    expect(text_box(page)).to_have_text("Newer")
    page.get_by_role("button", name="Discard").click()
    expect(text_box(page)).to_have_text("Older")
    page.get_by_role("button", name="Undo").click()
    expect(text_box(page)).to_have_text("Newer")


def test_two_tabs_keep_a_draft_each(page, author):
    edit(page, author, spec_of("Hello"))
    other = page.context.new_page()
    open_page(other, EDIT)
    type_at_end(other, " there")
    expect(other.locator("#discard")).to_be_visible()
    other.close()
    type_at_end(page, " here")
    page.wait_for_url("**/?draft=*")
    open_page(page, EDIT)
    expect(text_box(page)).to_have_text("Hello there")
    page.get_by_role("link", name="another unsaved draft").click()
    expect(text_box(page)).to_have_text("Hello here")


def test_when_a_teammate_saved_first_both_changes_are_kept(page, author, admin):
    edit(page, author, spec_of("One\nTwo\nThree"))
    type_at_end(page, " mine")
    dialog = review(page)
    save_version(admin.actor, "topics", spec_of("One theirs\nTwo\nThree"), MARKUP)
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("by admin@example.com")
    expect(dialog).to_contain_text(MARKUP)
    expect(dialog.locator("mark")).to_have_text([" theirs", " mine"])
    page.problems.clear()
    assert_accessible(page)

    page.keyboard.press("Enter")
    expect(dialog.get_by_role("button", name="Combine both")).to_be_focused()
    page.keyboard.press("Enter")
    expect(dialog.locator("mark")).to_have_text([" mine"])
    dialog.get_by_role("button", name="Save version 3").click()
    page.wait_for_selector("[data-notice=saved]")
    assert text_of(author, 3) == "One theirs\nTwo\nThree mine"


def test_the_author_settles_each_place_that_both_changed(page, author, admin):
    def spec(first, second, third, **more):
        return spec_of(f"Be {first}. Cite sources.\nUse {second}.\n\nEnd with {third}.", **more)

    edit(page, author, spec("brief", "English", "a question"))
    paste(page, spec("kind", "Korean", "thanks")["messages"][0]["content"])
    schema = {"2": 2**63 + 1, "1": 1.0}
    save_version(admin.actor, "topics", spec(MARKUP, "French", "a joke", response_schema=schema))
    dialog = review(page)
    expect(dialog).to_contain_text("You both changed 3 places")
    cards = dialog.locator(".conflict")
    expect(cards.first.locator("[data-theirs]")).to_have_text(f"Be {MARKUP}.")
    cards.nth(0).get_by_label("Use yours").check()
    cards.nth(2).get_by_label("Write it anew").check()
    cards.nth(2).get_by_label("New text").fill("End well.")
    assert_sound(page)
    dialog.get_by_role("button", name="Combine both").click()
    expect(cards.nth(1).get_by_label("Use theirs")).to_be_focused()
    cards.nth(1).get_by_label("Keep both").check()
    dialog.get_by_role("button", name="Combine both").click()
    dialog.get_by_role("button", name="Save version 3").click()
    page.wait_for_selector("[data-notice=saved]")
    assert text_of(author, 3) == "Be kind. Cite sources.\nUse French.\nUse Korean.\n\nEnd well."
    assert repr(saved(author, 3).spec["response_schema"]) == repr(schema)


def test_combining_does_not_bring_back_erased_text(page, author, admin):
    save_version(author.actor, "topics", spec_of("One.\nTwo."))
    edit(page, author, spec_of("One.\nUse sk-live-4f9a7c.\nTwo."))
    paste(page, "One.\nUse sk-live-4f9a7c.\nTwo.\nMine.")
    save_version(admin.actor, "topics", spec_of("One.\nTwo."))
    erase_version(admin.actor, "topics", 2)
    dialog = review(page)
    expect(dialog).to_contain_text("differs from the newest version in 2 places")
    dialog.get_by_label("Use theirs").first.check()
    dialog.get_by_label("Use yours").last.check()
    dialog.get_by_role("button", name="Combine both").click()
    dialog.get_by_role("button", name="Save version 4").click()
    page.wait_for_selector("[data-notice=saved]")
    assert text_of(author, 4) == "One.\nTwo.\nMine."


def test_discarding_in_one_tab_leaves_the_other_tabs_draft(page, author):
    edit(page, author, spec_of("Hello"))
    type_at_end(page, " here")
    expect(page.locator("#discard")).to_be_visible()
    other = page.context.new_page()
    open_page(other, EDIT)
    page.evaluate("""() => {
        const post = BroadcastChannel.prototype.postMessage;
        BroadcastChannel.prototype.postMessage = function (m) { post.call(this, m); window.stored = true };
    }""")
    other.get_by_role("button", name="Discard").click()
    page.wait_for_function("() => window.stored")
    open_page(page, EDIT)
    expect(text_box(page)).to_have_text("Hello here")


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_save_whose_answer_was_lost_counts_as_saved(page, author, goes_on):
    edit(page, author, spec_of("Hello"))
    type_at_end(page, " again")
    page.route("**/save/", lambda route: (route.fetch(), route.abort()), times=1)
    dialog = review(page)
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be reached")
    if goes_on:
        page.keyboard.press("Escape")
        page.route("**/saved/", lambda route: route.abort())
        type_at_end(page, " and again")
        expect(page.locator("[data-notice=teammate]")).to_be_visible()
        page.reload()
        page.unroute("**/saved/")
        settle(page)
        expect(review(page).locator("mark")).to_have_text([" and again"])
        expect(dialog.get_by_role("button", name="Save version 3")).to_be_visible()
    else:
        page.keyboard.press("Enter")
        expect(dialog).to_be_hidden()
    expect(page.locator("[data-notice=saved]")).to_contain_text("Saved as version 2")
    page.problems.clear()


def test_a_viewer_reads_but_cannot_edit(page, author, viewer):
    sign_in(page, viewer)
    edit(page, author, spec_of("Hello {{ post }}"))
    type_at_end(page, "!")
    expect(text_box(page)).not_to_contain_text("!")
    expect(page.locator("#save")).to_be_hidden()
    expect(page.get_by_label("Role")).to_be_disabled()
    assert_accessible(page)


def test_a_partial_is_checked_kept_as_a_draft_and_saved(page, author):
    partials.create_partial(author.actor, "style")
    open_page(page, "/t/acme/partials/style/edit/")
    paste(page, "Be brief.\n{% if %}")
    expect(page.get_by_role("button", name="Go to line 2")).to_be_visible()
    paste(page, "Answer in {{ language }}.")
    page.reload()
    expect(page.locator("#findings code")).to_have_text("language")
    assert_sound(page)
    save(page)
    assert partials.get_partial_version(author.actor, "style", 1).content == "Answer in {{ language }}."
