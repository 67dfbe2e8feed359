import pytest

from templates_app.library import templates
from tests.support.library import LONG, publish, spec_of
from tests.support.runs import chat_spec, chunk, ready, streams

PLAYGROUND = "/t/acme/templates/topics/playground/"


def test_the_playground_says_what_it_lacks(site, editor):
    def ask(call, **trial):
        return editor.pages.post(f"{PLAYGROUND}{call}/", trial, "application/json").json()

    spec = spec_of("{{ post }}" + LONG)
    publish(editor, "topics", spec, label=None)
    for trial in ({"version": 1}, {"draft": spec}):
        assert "needs a connection" in ask("inputs", **trial)["html"]
        assert "Put variables at the end" in ask("preview", **trial)["notes"]
    site.connect()
    assert "Run needs “Allow runs”" in ask("inputs", version=1)["html"]
    site.connect(name="runs", allow_run=True)
    assert "Run needs" not in ask("inputs", version=1)["html"]


@pytest.mark.parametrize("model", [None, "openai:gpt-5.6-terra"])
def test_a_draft_gives_the_request_that_it_will_give_once_saved(editor, model):
    def request_of(**trial):
        trial |= {"values": {"post": '"Hello"'}, "model": model}
        return editor.pages.post(PLAYGROUND + "preview/", trial, "application/json").json()["request"]

    templates.create_template(editor.actor, "topics")
    draft = request_of(draft=spec_of())
    publish(editor, "topics", spec_of(), label=None)
    assert draft == request_of(version=1)


def test_another_models_request_is_shown_without_the_settings_that_it_refuses(editor):
    spec = spec_of() | {"model": "openai-chat:gpt-4o", "params": {"temperature": 0.2, "max_tokens": 77}}
    publish(editor, "topics", spec, label=None)
    as_typed = {"params": {"temperature": "0.2", "max_tokens": "77"}}
    for trial in ({"version": 1}, {"draft": spec | as_typed}):
        trial |= {"values": {"post": '"Hello"'}, "model": "anthropic:claude-sonnet-5-5"}
        shown = editor.pages.post(PLAYGROUND + "preview/", trial, "application/json").json()
        assert '"max_tokens": 77' in shown["request"] and "temperature" not in shown["request"]
        assert "Shown without <code>params.temperature</code>." in shown["notes"]


@pytest.mark.parametrize("cached", [None, 0])
def test_a_cost_without_cache_counts_is_called_an_estimate(admin, endpoint, cached):
    usage = {"prompt_tokens": 900, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": cached}}
    ready(admin, endpoint.url, chat_spec("openai-chat:gpt-4o"))
    streams(endpoint, chunk("Pets"), {"choices": [], "usage": usage})
    trial = {"version": 1, "values": {"post": '"Hello"'}}
    shown = b"".join(admin.pages.post(PLAYGROUND + "run/", trial, "application/json").streaming_content)
    assert b"$0.0023" in shown
    assert (b">est.<" in shown) == (cached is None)
