import asyncio
import subprocess
import sys
import time

import orjson
import pytest
import time_machine

from ondol import ApiError, AsyncClient, Client, RenderError, SettingsError
from ondol.client import bundles
from ondol.errors import OndolError
from ondol.render_id import read_render_id
from ondol.simulator import API_KEY
from ondol.tiers import Tier
from templates_app.connections.connections import create_connection
from templates_app.library.partials import create_partial, save_partial_version
from templates_app.warming.models import Decision
from tests.support.files import CONTRACT, PHOTO, pdf, png
from tests.support.generated import Generator
from tests.support.library import LONG, call, publish, refusal, spec_of
from tests.support.programs import eventually
from tests.support.racing import race
from tests.support.runs import CLAUDE, GEMINI, MODELS, chat_spec, ready
from tests.support.wire import SCHEMA, TOOLS

OLD_CHAT = "openai-chat:gpt-5.2"  # It takes tools, unlike GPT-6.
POST = {"post": "Lost cat"}


def test_generated_templates_render_or_fail_as_they_do_on_the_server(ondol, admin):
    outcomes = []
    for number in range(24):
        generator, name = Generator(f"client {number}", files=True), f"generated-{number}"
        spec = generator.spec(MODELS[number % len(MODELS)])
        for partial, content in generator.partials.items():
            if not admin.team.partials.filter(name=partial).exists():
                create_partial(admin.actor, partial)
            save_partial_version(admin.actor, partial, content)
        publish(admin, name, spec, label=None)
        for values in [generator.values() for _ in range(3)] + [{"pots": 1}, generator.values() | {"x": 1}]:
            body = {"variables": values, "version": 1}
            served = admin.api.post(f"/api/v1/templates/{name}/render", body, "application/json").json()
            try:
                prompt = ondol.render(name, values, version=1)
            except RenderError as error:
                assert served["errors"][0].items() >= {"code": error.code, "detail": error.detail}.items()
                outcomes.append(error.code)
                continue
            ids = served.pop("render_id"), prompt.render_id
            assert orjson.dumps({key: getattr(prompt, key) for key in served}) == orjson.dumps(served)
            assert len({read_render_id(bytes(admin.team.key), each)[1:] for each in ids}) == 1
            outcomes.append("rendered")
    assert outcomes.count("rendered") > 50 and "missing_variable" in outcomes


def test_bytes_and_paths_make_the_same_request_here_and_on_the_server(ondol, admin, tmp_path):
    (contract := tmp_path / "contract.pdf").write_bytes(pdf(2))
    publish(admin, "files", spec_of(LONG + "{{ photo | image }}{{ contract | document }}"))
    files = {"photo": png(), "contract": contract}
    served = call(
        admin, "POST", "templates/files/render", {"variables": {"photo": PHOTO, "contract": CONTRACT}}
    )
    assert ondol.render("files", files).request == served["request"]
    sent = orjson.loads(ondol._server.request("POST", "", {"variables": files}).content)
    assert call(admin, "POST", "templates/files/render", sent)["request"] == served["request"]

    publish(admin, "names", spec_of("{{ contract }}"))
    assert "takes no file there" in refusal(admin, "POST", "templates/names/render", sent, 400)["detail"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [("{{ a }}", "takes no file there"), ("{{ a.photo | image }} {{ a.name }}", "a file cannot be printed")],
)
def test_a_path_that_would_be_printed_is_refused_by_render_run_and_warm(
    ondol, admin, simulator, tmp_path, source, cause
):
    ready(admin, simulator)
    (path := tmp_path / "secret.txt").write_text("Secret")
    publish(admin, "files", spec_of(LONG + source + "{{ q }}", variables={"a": {"changes": "session"}}))
    for send in (ondol.render, ondol.run, ondol.warm):
        with pytest.raises(OndolError, match=cause):
            send("files", {"a": {"photo": PHOTO, "name": path}, "q": "?"})
    assert not simulator.calls


def test_run_and_warm_send_a_paths_file(ondol, admin, simulator, tmp_path):
    ready(admin, simulator)
    (path := tmp_path / "contract.pdf").write_bytes(pdf(2))
    source = LONG + "{{ a[0] | document }}{{ q }}"
    publish(admin, "files", spec_of(source, variables={"a": {"changes": "session"}}))
    written = ondol.warm("files", {"a": [path]})["write_tokens"]
    usage = ondol.run("files", {"a": [path], "q": "?"})["response"]["usage"]
    assert usage["cache_read_input_tokens"] == written > 0
    assert simulator.calls[-1].body == ondol.render("files", {"a": [path], "q": "?"}).request


def test_a_template_with_files_is_not_prerendered(admin):
    publish(admin, "files", spec_of("{{ sample | image }}{{ post }}", variables={"sample": {"value": PHOTO}}))
    assert call(admin, "GET", "templates/files/prerender")["prerender"] is None


def test_a_version_that_breaks_the_rule_is_refused_as_on_the_server(ondol, admin):
    publish(admin, "early", spec_of("{{ post }}" + LONG), label=None)
    with pytest.raises(RenderError) as local:
        ondol.render("early", POST, version=1)
    served = refusal(admin, "POST", "templates/early/render", {"variables": POST, "version": 1}, 409)
    assert (local.value.code, local.value.detail) == ("variables_at_end", served["detail"])


def test_many_threads_share_one_fetch_and_later_renders_make_no_call(ondol, topics, gateway):
    prompts = race(*[lambda: ondol.render("topics", POST)] * 12)
    prompts.append(ondol.render("topics", POST, label="production"))
    assert len({prompt.render_id for prompt in prompts}) == 13
    assert len(gateway.calls("bundle")) == 1


def test_the_first_fetch_does_not_hold_up_the_event_loop(topics, gateway, app):
    async def main():
        async with AsyncClient(gateway.url, app.key) as ondol:
            renders = asyncio.gather(*[ondol.render("topics", POST) for _ in range(5)])
            await asyncio.sleep(0)
            loop_ran.append(True)
            return await renders

    loop_ran = []
    gateway.script = lambda request: eventually(lambda: loop_ran, 3) and gateway.pass_on(request)
    assert [prompt.version for prompt in asyncio.run(main())] == [1] * 5
    assert len(gateway.calls("bundle")) == 1


def test_it_follows_the_label_and_the_planner_by_etag(connect, topics, gateway, admin, caplog):
    caplog.set_level("INFO", "httpx2")
    ondol = connect(refresh_s=0.05)
    assert ondol.render("topics", POST).cache["ttl"] == "5m"
    eventually(lambda: 304 in [getattr(each, "status", None) for each in gateway.calls("bundle")])

    Decision.objects.create(template=topics.template, model=CLAUDE, tier=Tier.FIXED, ttl="1h", keep_alives=0)
    publish(admin, "topics", chat_spec(tokens=1600))

    eventually(lambda: ondol.render("topics", POST).version == 2)
    assert ondol.render("topics", POST).request["system"][0]["cache_control"]["ttl"] == "1h"
    assert caplog.text.count(f"GET {gateway.url}/") == 1, "Checks in the background stay out of the log"


def test_it_names_geminis_cache_until_that_expires(ondol, admin, simulator, eager_tasks):
    url = simulator.base_url("gemini")
    create_connection(admin.actor, "gemini", name="main", api_key=API_KEY, base_url=url, shares_project=True)
    publish(admin, "topics", chat_spec(GEMINI), warm=True)
    assert [ondol.render("topics", POST).kwargs["config"]["cached_content"]] == simulator.stored_caches
    with time_machine.travel(time.time() + 86400):
        assert ondol.render("topics", POST).request.keys() == {"systemInstruction", "contents"}


def spoil(value):
    for child in list(value.values() if isinstance(value, dict) else value):
        if isinstance(child, dict | list):
            spoil(child)
    value.clear()


@pytest.mark.parametrize(
    "more",
    [
        {"params": {"stop": ["END"]}},
        {"tools": TOOLS},
        {"response_schema": SCHEMA},
        {"params": {"extra": {"metadata": {"tags": ["a"]}}}},
        {"variables": {"history": {"default": [{"role": "user", "parts": [{"text": "Hi"}]}]}}},
    ],
    ids=lambda more: orjson.dumps(more).decode()[:20],
)
def test_changing_one_prompt_never_alters_a_later_one(ondol, admin, more):
    spec = chat_spec(tokens=20, **more)
    if "variables" in more:
        spec["messages"].insert(1, {"placeholder": "history"})
    publish(admin, "topics", spec | {"model": GEMINI})
    for model in [GEMINI] if "variables" in more else [*(m for m in MODELS if "openai" not in m), OLD_CHAT]:
        first = ondol.render("topics", POST, model=model)
        before = orjson.dumps([first.request, first.kwargs, first.cache, first.warnings])
        spoil([first.request, first.kwargs, first.cache, first.warnings])
        second = ondol.render("topics", POST, model=model)
        assert orjson.dumps([second.request, second.kwargs, second.cache, second.warnings]) == before


def test_the_least_recently_used_version_makes_room(ondol, admin, gateway, monkeypatch):
    monkeypatch.setattr(bundles, "HELD_BYTES", 2 * bundles.LEAST_WEIGHT_BYTES)
    for name in "abc":
        publish(admin, name, chat_spec(tokens=20))
    for name in "abacab":
        ondol.render(name, POST)
    assert [each.path.split("/")[4] for each in gateway.calls("bundle")] == list("abcb")


def test_mistakes_are_named(ondol, topics, admin):
    with pytest.raises(ApiError) as unknown:
        ondol.render("nothing", POST)
    assert (
        unknown.value.detail
        == call(admin, "GET", "templates/nothing/bundle", status=404)["errors"][0]["detail"]
    )
    with pytest.raises(ApiError, match="not both"):
        ondol.render("topics", POST, label="production", version=1)
    with pytest.raises(RenderError, match="must be a dict"):
        ondol.render("topics", "Lost cat")
    with pytest.raises(RenderError, match="`post` is not JSON data"):
        ondol.render("topics", {"post": object()})


@pytest.mark.parametrize(
    ("url", "key", "code"),
    [
        ("", "k", "no_url"),
        ("host:8000", "k", "invalid_url"),
        ("http://h", "", "no_api_key"),
        ("http://h", "é", "invalid_api_key"),
    ],
)
def test_bad_settings_are_refused_at_once(url, key, code):
    with pytest.raises(SettingsError) as error:
        Client(url, key)
    assert error.value.code == code


def test_a_program_loads_no_django_tokenizer_or_price_table_and_reports_at_exit(topics, gateway, app, admin):
    program = f"""
import sys
from ondol import Client
ondol = Client({gateway.url!r}, {app.key!r})
ondol.record(ondol.render("topics", dict(post="Lost cat")), dict(input_tokens=9, output_tokens=1))
print([name for name in sys.modules if name.startswith(("django", "toktok", "genai_prices", "ondol.tokens"))])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[]\n", "")
    assert call(admin, "GET", "templates/topics/stats")["versions"][0]["requests"] == 1
