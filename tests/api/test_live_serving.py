"""Real server processes, with leases of their real length."""

from tests.support.browser import watched_page
from tests.support.library import LONG, spec_of
from tests.support.server import Server

LABEL = "/templates/topics/labels/production"


def test_every_process_serves_a_move_once_it_has_returned(server, live_team):
    editor = live_team.editor.api
    editor.post("/templates", json={"name": "topics"}).raise_for_status()
    for edition in (1, 2):
        editor.post("/templates/topics/versions", json={"spec": spec_of(f"{edition}{LONG}{{{{ post }}}}")})

    with Server(server.home, server.env, "--only", "web") as second:
        apps = [live_team.app.api, second.client(live_team.app.key)]

        def served():
            answers = [
                app.post("/templates/topics/render", json={"variables": {"post": "Hi"}}) for app in apps
            ]
            return [answer.json().get("version", answer.status_code) for answer in answers]

        for number in (1, 2):
            editor.put(LABEL, json={"version": number, "warm": False}).raise_for_status()
            assert served() == [number, number]
        editor.post(f"{LABEL}/rollback").raise_for_status()
        assert served() == [1, 1]
        editor.delete(LABEL).raise_for_status()
        assert served() == [404, 404]


def test_the_reference_opens_in_a_browser_from_our_own_host(browser, server):
    with watched_page(browser, server.url) as page:
        page.goto("/api/v1/docs")
        page.get_by_text("/api/v1/templates/{name}/render").click()
        page.get_by_text("render_id").first.wait_for()
        assert not page.locator(".errors-wrapper").count()
