import asyncio
from uuid import UUID

import anthropic
import pytest

from ondol import AsyncClient
from ondol.client import bundles
from ondol.errors import RenderError
from ondol.render_id import peek_render_id
from templates_app.serving.canaries import end_canary, put_canary
from templates_app.serving.releases import Served
from templates_app.serving.render import render
from templates_app.usage.models import Event
from tests.support.library import prose, publish
from tests.support.programs import eventually
from tests.support.runs import chat_spec
from tests.support.usage import chat

LABEL = ("topics", "production")
POST = {"post": "Lost cat"}


def try_out(admin, spec, percent=50):
    number = publish(admin, "topics", spec, label=None).number
    put_canary(admin.actor, *LABEL, number, warm=False, percent=percent, guard=False)


def test_both_clients_choose_as_the_server_does_from_one_fetch_and_from_the_cache_folder(
    topics, admin, app, connect, gateway, tmp_path
):
    try_out(admin, chat_spec(tokens=1600))
    keys = [*range(20), "서울", UUID(int=7)]
    expected = [render(app.actor, "topics", POST, sticky_key=str(key))["version"] for key in keys]
    ondol = connect(cache_dir=tmp_path)
    assert [ondol.render("topics", POST, sticky_key=key).version for key in keys] == expected
    assert set(expected) == {ondol.render("topics", POST).version for _ in range(50)} == {1, 2}
    assert len(gateway.calls("topics")) == 1
    with pytest.raises(RenderError, match="a string or an integer"):
        ondol.render("topics", POST, sticky_key=object())

    async def during_an_outage():
        async with AsyncClient(gateway.url, app.key, cache_dir=tmp_path, timeout_s=0.2) as late:
            return [(await late.render("topics", POST, sticky_key=key)).version for key in keys]

    gateway.answers(503, {})
    assert asyncio.run(during_an_outage()) == expected


def test_a_conversation_outlasts_its_canary_with_no_fetch(admin, connect, gateway):
    publish(admin, "topics", chat(prose(1500)))
    try_out(admin, chat(prose(1600)), percent=100)
    ondol, turn = connect(refresh_s=0.05), POST | {"history": []}
    first = ondol.render("topics", turn)
    assert ondol.render("topics", turn, continues=first).version == 2
    assert not gateway.calls("version=")
    end_canary(admin.actor, *LABEL)
    eventually(lambda: ondol.render("topics", turn).version == 1)
    gateway.answers(503, {})
    later = peek_render_id(ondol.render("topics", turn, continues=first).render_id)
    assert (later.version, later.label, later.draw) == (2, "production", peek_render_id(first.render_id).draw)


def test_only_the_side_that_is_too_new_renders_on_the_server(topics, admin, ondol, gateway, monkeypatch):
    try_out(admin, chat_spec(tokens=1600))
    plain = Served.bundle
    newer = {"format": bundles.formats.NEWEST + 1}
    monkeypatch.setattr(
        Served,
        "bundle",
        lambda side: plain(side).model_copy(update=newer if side.version.number == 2 else {}),
    )
    versions = [ondol.render("topics", POST, sticky_key=key).version for key in range(12)]
    assert 0 < len(gateway.calls("/render")) == versions.count(2) < 12


def test_a_warm_covers_each_side_that_may_follow(provider, admin, ondol, gateway):
    try_out(admin, chat_spec(tokens=1600), percent=100)
    ondol.warm("topics")
    ondol.warm("topics", sticky_key="someone")
    assert [each.path.split("/")[-2] for each in gateway.calls("/warm")] == ["1", "2", "2"]
    assert ondol.run("topics", POST, sticky_key=7)["version"] == 2


def test_instrument_tells_the_sides_of_a_change_of_model_apart(provider, admin, ondol):
    try_out(admin, chat_spec("anthropic:claude-opus-5-5"))
    with ondol.instrument(), anthropic.Anthropic() as claude:
        prompts = [ondol.render("topics", POST, sticky_key=key) for key in range(6)]
        for prompt in prompts:
            model = prompt.model.partition(":")[2]
            claude.messages.create(model=model, max_tokens=9, system=prompt.system, messages=prompt.messages)
    assert ondol.flush()
    events = Event.objects.order_by("at_ms").values_list("series__number", "draw")
    assert [(number, draw < 5000) for number, draw in events] == [
        (each.version, each.version == 2) for each in prompts
    ]
    assert {each.version for each in prompts} == {1, 2}


def test_a_chat_with_no_key_keeps_its_side_between_the_client_and_the_server(admin, app, ondol):
    stable, reworded = chat(prose(1500)), chat(prose(1500))
    reworded["messages"][-1] = {"role": "user", "content": "<q>{{ post }}</q>"}
    publish(admin, "topics", stable)
    try_out(admin, reworded)
    versions = set()
    for number in range(12):
        first = ondol.render("topics", {"history": [], "post": f"Where is parcel {number}?"})
        turn = {"history": [*first.new_turns, {"role": "assistant", "content": "Soon."}], "post": "Why?"}
        assert (
            render(app.actor, "topics", turn)["version"]
            == ondol.render("topics", turn).version
            == first.version
        )
        versions.add(first.version)
    assert versions == {1, 2}
