"""Chromium against a live server. With `page`, a test fails on a console error or a call to another host."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from django.conf import settings
from playwright.sync_api import sync_playwright

from tests.support.programs import program

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
# Only the rules that can fail a test, on the first rows of each list: the later ones repeat them.
RUN_AXE = """([only, skip]) => axe.run(
    {exclude: ["tbody tr:nth-child(n + 6)", ".diff-line.same:nth-child(n + 6)", ...skip]},
    {
        runOnly: only ?? axe._audit.rules
            .filter(rule => rule.enabled && !rule.tags.includes("experimental"))
            .filter(rule => ["serious", "critical"].includes(rule.impact))
            .map(rule => rule.id),
        resultTypes: ["violations"],
        preload: false,
    },
).then(results => results.violations)"""
RULES_OF_THEME_AND_WIDTH = [
    "color-contrast",
    "link-in-text-block",
    "scrollable-region-focusable",
    "button-name",
    "link-name",
    "summary-name",
]


def launch(playwright):
    """The headless shell opens a page for a fraction of what the whole browser takes."""
    path = program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(
        executable_path=path, args=["--disable-gpu", "--disable-software-rasterizer"]
    )


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running on this thread, which Django takes for asynchronous code.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        chromium = launch(playwright)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser, live_server):
    """`page.problems` lists what will fail the test. Clear it after a step that expects an error status."""
    with watched_page(browser, live_server.url) as page:
        yield page


@contextmanager
def watched_page(browser, url):
    context = browser.new_context(
        base_url=url, viewport={"width": 1440, "height": 900}, reduced_motion="reduce"
    )
    context.set_default_timeout(15_000)
    page = context.new_page()
    page.origin = url
    page.problems = problems = []
    own = (url, "data:", "blob:")
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []


def sign_in(page, person):
    session = person.pages.cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies([{"name": session.key, "value": session.value, "url": page.origin}])


def assert_accessible(page, rules=None, skip=()):
    """axe finds no serious or critical violation in the page as it stands."""
    if not page.evaluate("'axe' in window"):
        page.context.new_cdp_session(page).send("Runtime.evaluate", {"expression": AXE.read_text()})
    serious = [
        f"{violation['id']} at {node['target']}: {node['failureSummary']}"
        for violation in page.evaluate(RUN_AXE, [rules, list(skip)])
        for node in violation["nodes"]
    ]
    assert not serious, "\n".join([page.url, *serious])


def assert_sound(page, skip=()):
    """The page is accessible in both themes, and never scrolls sideways from 390 to 1920 px."""
    size = page.viewport_size
    for width, theme in ((1440, "light"), (1920, None), (900, None), (390, "dark")):
        # Painting is the slow part, and a low window has little to paint.
        page.set_viewport_size({"width": width, "height": size["height"] if theme else 50})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{page.url} at {width} px"
        if theme:
            page.emulate_media(color_scheme=theme)
            assert_accessible(page, RULES_OF_THEME_AND_WIDTH if theme == "dark" else None, skip)
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(size)
