import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from ondol.simulator import API_KEY
from templates_app.connections.connections import create_connection
from templates_app.library import templates
from templates_app.library.models import Version
from templates_app.serving.render import render
from tests.support.access import MARKUP
from tests.support.browser import assert_sound, sign_in
from tests.support.editor import open_page, paste, settle
from tests.support.library import LONG, publish, spec_of
from tests.support.programs import program

PLAYGROUND = "/t/acme/templates/topics/playground/"


@pytest.fixture
def playground(page, admin, editor, simulator):
    url = simulator.base_url("anthropic")
    create_connection(admin.actor, "anthropic", name="Main", api_key=API_KEY, base_url=url, allow_run=True)
    variables = {"post": {"type": "string", "example": MARKUP}, "facts": {"default": "None"}}
    publish(editor, "topics", spec_of(LONG + "{{ post }} {{ facts | tojson }}", variables=variables))
    sign_in(page, editor)
    open_page(page, PLAYGROUND)


def test_the_request_is_the_api_s_in_any_dialect_and_the_copied_curl_gives_it_too(page, playground, editor):
    expect(page.get_by_label("post")).to_have_value(MARKUP)
    expect(page.locator(".passage.variable")).to_contain_text(MARKUP)
    variables = {"post": "It's $HOME `id`", "facts": {"2": 9007199254740993, "1": 1.0}}
    page.get_by_label("post").fill(variables["post"])
    page.get_by_label("facts").fill(json.dumps(variables["facts"]))
    open_page(page, PLAYGROUND)
    page.get_by_label("Show for").select_option("gemini:gemini-2.5-pro")
    settle(page)

    expected = render(editor.actor, "topics", variables, model="gemini:gemini-2.5-pro")["request"]
    assert json.loads(page.locator("#request [data-copy]").get_attribute("data-copy")) == expected
    program("curl")
    environment = {"PATH": os.environ["PATH"], "ONDOL_API_KEY": editor.key}
    printed = subprocess.check_output(page.locator("#curl pre").text_content(), shell=True, env=environment)
    assert json.loads(printed)["request"] == expected


def test_the_copied_python_calls_the_provider(page, playground, editor, simulator):
    environment = {
        "ONDOL_API_KEY": editor.key,
        "ANTHROPIC_API_KEY": API_KEY,
        "ANTHROPIC_BASE_URL": simulator.base_url("anthropic"),
    }
    code = page.locator("#python pre").text_content()
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    (call,) = simulator.calls
    assert call.write_tokens > 4000 and MARKUP in str(call.body)


def test_a_run_streams_its_reply_the_second_reads_the_cache_and_the_probe_agrees(page, playground, simulator):
    page.get_by_label("post").press("ControlOrMeta+Enter")
    expect(page.locator("#outcome")).to_contain_text("Run again to read it")
    expect(page.locator("#reply")).not_to_be_empty()
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text(f"{simulator.calls[0].write_tokens:,} of")
    assert_sound(page)
    page.get_by_role("button", name="Probe the cache").click()
    expect(page.locator("#outcome")).to_contain_text("This version caches")

    simulator.fail("broken_stream")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#outcome .callout.danger")).to_be_visible()
    simulator.fail("rate_limit")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#failure")).to_contain_text("rate")
    page.problems.clear()


def test_a_draft_is_previewed_and_run_before_it_is_saved(page, playground, simulator):
    open_page(page, "/t/acme/templates/topics/edit/?from=1")
    paste(page, "A draft about {{ city }}")
    page.get_by_role("link", name="Try", exact=True).click()
    expect(page.locator("#prompt")).to_contain_text("Example city")
    expect(page.get_by_role("tab")).to_have_text(["Prompt", "Request"])
    page.get_by_label("city").fill("Seoul")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text("Read from the cache")
    assert [block["text"] for block in simulator.calls[0].body["messages"][0]["content"]] == [
        "A draft about ",
        "Seoul",
    ]
    assert Version.objects.count() == 1
    page.locator("summary", has_text="Your draft").click()
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_label("post")).to_have_value(MARKUP)


def test_before_the_first_save_there_is_nothing_to_try_until_there_is_a_draft(page, editor):
    templates.create_template(editor.actor, "topics")
    sign_in(page, editor)
    open_page(page, PLAYGROUND)
    expect(page.get_by_text("Nothing to try yet")).to_be_visible()
    page.get_by_role("link", name="Open the editor").click()
    settle(page)
    paste(page, "{% if %}")
    page.get_by_role("link", name="Playground").click()
    expect(page.locator("#notes")).to_contain_text("This does not render.")
