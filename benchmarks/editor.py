"""What a keystroke costs the browser in a prompt of 1 MB, beside a short one. The target is twice as much."""

import tempfile
from typing import Any

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import print_table
from tests.support.browser import launch
from tests.support.editor import open_page, text_box
from tests.support.server import Server

TYPED = "the quick brown fox jumps over the dog "
LINE = "Rule 1: read the post with care, and name its one main topic.\n"
PROMPTS = {
    "2 KB": LINE * 32,
    "1 MB": LINE * 17_000,
    "1 MB, a tag in every tenth line": (LINE * 9 + "{% if true %}" + LINE + "{% endif %}") * 1700,
    "1 MB on one line": LINE.replace("\n", " ") * 17_000,
}


def keystroke_ms(page: Page, place: str) -> float:
    """CPU time of the page's main thread, layout and painting included."""
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_ms() -> float:
        metrics: Any = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(float(each["value"]) for each in metrics if each["name"] == "TaskDuration")

    text_box(page).press(f"ControlOrMeta+{place}")
    page.wait_for_timeout(3000)
    before = busy_ms()
    page.keyboard.type(TYPED, delay=60)
    return (busy_ms() - before) / len(TYPED)


def main() -> None:
    environment = {"DATABASE_URL": "", "CELERY_BROKER_URL": ""}
    with (
        tempfile.TemporaryDirectory() as home,
        Server(home, environment) as server,
        sync_playwright() as driver,
    ):
        team = server.new_team()
        page = launch(driver).new_page(base_url=server.url)
        team.editor.sign_in(page)
        times = {}
        for number, (title, text) in enumerate(PROMPTS.items()):
            messages = [{"role": "user", "content": text + "{{ post }}"}]
            spec = {"model": "anthropic:claude-sonnet-5-5", "messages": messages}
            team.editor.api.post("/templates", json={"name": f"t{number}"}).raise_for_status()
            team.editor.api.post(f"/templates/t{number}/versions", json={"spec": spec}).raise_for_status()
            open_page(page, f"/t/{team.slug}/templates/t{number}/edit/")
            times[title] = [keystroke_ms(page, place) for place in ("Home", "End")]
    short = max(times["2 KB"])
    rows = [
        [title, *(f"{ms:.1f}" for ms in each), f"{max(each) / short:.1f}×"] for title, each in times.items()
    ]
    print_table(["Prompt", "ms a key, at the start", "At the end", "Against the short one"], rows)


if __name__ == "__main__":
    main()
