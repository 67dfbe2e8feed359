"""Users whose tools differ are cached, and their statistics are true."""

import pytest

from ondol.errors import RenderError
from ondol.render_id import peek_render_id
from templates_app.serving.render import render
from templates_app.warming.sending.sizes import estimated_tokens
from tests.support.conversations import BARE, Conversations, spec_of, unmarked
from tests.support.engine import CATALOG, MARKING, MODELS
from tests.support.library import call, prose, publish
from tests.support.wire import PROVIDER_TOOLS

TOOLS = [{"name": f"tool_{number}", "description": prose(300, f"item {number}")} for number in range(9)]


def causes_for(app, lists):
    for tools in lists * 3:
        app.ask({"q": app.words(1500)}, tools=tools)
    return app.causes()


@pytest.mark.parametrize("dialect", MARKING)
@pytest.mark.parametrize("by_name", [True, False])
def test_eight_users_each_write_once_or_share_one_cache(admin, dialect, by_name):
    app = Conversations(admin, spec_of(MODELS[dialect], [BARE], tools=TOOLS))
    lists = [
        [tool["name"] if by_name else tool | {"name": "own"} for tool in TOOLS[n : n + 1]] for n in range(8)
    ]
    causes = causes_for(app, lists)
    assert causes.keys() <= {"first_write", "tail"}
    assert causes["first_write"]["requests"] == (1 if by_name and "openai" in dialect else 8)


@pytest.mark.parametrize("dialect", MODELS)
def test_the_model_calls_only_the_chosen_tools(admin, dialect):
    app = Conversations(admin, spec_of(MODELS[dialect], [BARE], "Be brief.", tools=TOOLS[:2]), tool_steps=1)
    _, reply, _ = app.ask({"q": "?"}, tools=["tool_1"])
    assert "tool_1" in str(reply) and "tool_0" not in str(reply)


def test_a_list_too_short_to_cache_is_no_dropped_marker(admin):
    app = Conversations(admin, spec_of(MODELS["anthropic"], [BARE], "Be brief.", tools=TOOLS))
    assert "marker_dropped" not in causes_for(app, [None, [], [{"name": "own"}]])


def test_a_dropped_marker_still_shows_where_the_prefix_is_long(admin):
    app = Conversations(admin, spec_of(MODELS["anthropic"], [BARE]))
    app.alter = unmarked
    assert "marker_dropped" in causes_for(app, [[{"name": "own"}]])


def test_a_render_returns_the_config_and_does_not_send_it(admin):
    Conversations(admin, spec_of(MODELS["anthropic"], [BARE], config={"top_k": 5}))
    answer = call(admin, "POST", "templates/agent/render", {"variables": {"q": "?"}})
    assert answer["config"] == {"top_k": 5} and "top_k" not in str(answer["request"])


def test_a_providers_tool_is_not_sent_to_another_provider(admin):
    search = {"type": "web_search_20260209", "name": "web_search"}
    app = Conversations(admin, spec_of(MODELS["anthropic"], [BARE], provider_tools=[search]))
    assert app.ask({"q": "?"}, tools=[])[0]["request"]["tools"] == [search]
    with pytest.raises(RenderError, match="written for `anthropic`"):
        render(admin.actor, "agent", {"q": "?"}, model=MODELS["openai"])


def test_users_whose_deferred_tools_differ_read_the_warmed_prefix_and_the_planner_knows_its_size(site):
    site.connect()
    tools = [tool | {"defer_loading": True, "description": prose(2000)} for tool in TOOLS]
    spec = spec_of(MODELS["anthropic"], [BARE], tools=tools, provider_tools=[PROVIDER_TOOLS["anthropic"]])
    publish(site.admin, "agent", spec)
    written = call(site.admin, "POST", "templates/agent/versions/1/warm", {"wait": True})["write_tokens"]
    estimate = estimated_tokens(site.simulator.calls[-1].body, CATALOG.model(spec["model"]))
    assert 4000 < written < estimate < 1.5 * written < 10_000
    for tool in tools[:3]:
        body = {"variables": {"q": "?"}, "tools": [tool["name"]]}
        made = call(site.admin, "POST", "templates/agent/render", body)
        usage = site.simulator.handle(made["path"], made["request"]).json["usage"]
        assert (usage["cache_read_input_tokens"], peek_render_id(made["render_id"]).marking) == (
            written,
            None,
        )
