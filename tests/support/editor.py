"""Driving the editor and the playground in a browser."""

from playwright.sync_api import expect


def open_page(page, path):
    page.goto(path)
    settle(page)


def settle(page):
    """Waits until the server's answer about the text as it stands is on the page."""
    page.wait_for_selector("body[data-loaded]:not([data-checking])")


def text_box(page, message=0):
    return page.locator(".prompt .cm-content").nth(message)


def paste(page, text, message=0):
    """Replaces the text of a message."""
    text_box(page, message).focus()
    page.keyboard.press("ControlOrMeta+a")
    text_box(page, message).evaluate(
        """(box, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
        }""",
        text,
    )
    settle(page)


def type_over(box, text):
    box.press("ControlOrMeta+a")
    box.page.keyboard.insert_text(text)


def type_at_end(page, text, message=0):
    text_box(page, message).focus()
    page.keyboard.press("ControlOrMeta+End")
    page.keyboard.type(text)


def review(page):
    """Opens the Save dialog by keyboard, and returns it once it shows the changes."""
    page.keyboard.press("ControlOrMeta+s")
    expect(page.locator("#review[open] [data-body] .spinner")).to_have_count(0, timeout=15_000)
    return page.locator("#review")


def save(page, message=""):
    review(page)
    page.keyboard.type(message)
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-notice=saved]")
