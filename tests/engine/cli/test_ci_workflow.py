"""The manual's CI workflow, run from its own text."""

import os
import threading
import time
from types import SimpleNamespace

import httpx2
import pytest

from tests.support.command import ondol
from tests.support.library import call
from tests.support.manual import follow
from tests.support.runs import chat_spec, ready
from tests.support.server import ROOT
from tests.support.usage import claude_usage, event

LABEL = "templates/topics/labels/production"


@pytest.fixture
def application(live_server, admin):
    """Once the canary runs, reports its calls and completes it, as the guard would half an hour later."""

    def serve():
        with httpx2.Client(
            base_url=f"{live_server.url}/api/v1", headers=admin.headers, trust_env=False
        ) as api:
            while not (stop.is_set() or api.get(f"{LABEL}/canary").is_success):
                time.sleep(0.2)
            api.post("usage", json={"events": [event(claude_usage(read=4800), 2) for _ in range(30)]})
            api.post(f"{LABEL}/canary/complete", json={"warm": False})

    stop, thread = threading.Event(), threading.Thread(target=serve)
    yield thread
    stop.set()
    thread.join()


def test_it_tests_releases_and_rolls_back(
    live_server, admin, editor, simulator, eager_tasks, application, tmp_path, monkeypatch
):
    ready(admin, simulator, chat_spec(tokens=5000))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONDOL_URL", live_server.url)
    monkeypatch.setenv("ONDOL_API_KEY", editor.key)
    ondol("pull")
    file = tmp_path / "prompts/topics.ondol"
    file.write_text(file.read_text().replace("Rule 1:", "Rule one:"))
    page = (ROOT / "docs/how-to/ci.md").read_text()
    stricter = """
```console
$ sed s/80%/99%/ release.sh > stricter.sh; sh stricter.sh prompts/topics.ondol Again; echo "Exit code $?"
 unchanged  topics production  It is on version 2 already.
…
rolled back  topics production  It serves version 1. It was on version 2.
Exit code 1
```
"""
    application.start()
    server = SimpleNamespace(url=live_server.url, env=dict(os.environ))
    outputs = follow(f"```sh\ncd ~\n```\n{page}{stricter}", server, tmp_path)
    assert "passed  topics" in outputs[2]
    assert call(admin, "GET", LABEL)["version"] == 1
