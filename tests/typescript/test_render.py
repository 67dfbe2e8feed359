import random
import time

import pytest

from ondol.errors import OndolError
from ondol.release import NamedCache
from ondol.render_id import read_render_id
from templates_app.serving import releases
from templates_app.serving.render import render
from templates_app.teams.keys import revoke_key
from templates_app.usage import renders
from tests.support.engine import HISTORY, MODELS, RARELY, assistant, system, user
from tests.support.files import data_url, png
from tests.support.library import call, prose, publish
from tests.support.programs import eventually
from tests.support.runs import GEMINI, chat_spec, figures
from typescript import write_schema

POST = {"post": "Lost cat"}
RENDER = "return ondol.render('topics', variables)"
RENDER_EACH = """
const outcomes = [];
for (const [name, variables] of cases) outcomes.push(await ondol.render(name, variables).catch(failure));
return outcomes;
"""
DECLARED = {
    "tenant": RARELY,
    "doc": {"changes": "session", "default": ""},
    "note": {"type": "string", "default": "None."},
    "count": {"type": "integer", "default": 3},
    "brand": {"value": "Ondol"},
}
TEXTS = ["", "", " ", "\n\n", "Label: ", '<b>&"\\', "서울 ", "$& $1", "{{ brand }}", "{{ brand|upper }}"]
VALUES = [
    *["", " ", "\n", "\x1f", "\x85", "\ufeff", "\u3000", "alpha", "beta\n", " gamma ", "{{ 7*7 }}", "$&"],
    *['"}], "x": "\\', "\x00\u2028", "한글 🙂", 0, -7, 2.5, 1e-7, 1e21, 2**53, True, None, [], {}],
    *[{"b": [1, None, "é\n\x7f"], "a": {"10": 1, "9": 0.1}, "__proto__": 1}, {"🙂": 1, "\uff01": 2}],
]
TOOL = {"name": "find", "parameters": {"type": "object", "properties": {"__proto__": {"type": "string"}}}}


def generated_spec(rng, model):
    roles = rng.choice(
        [
            [system],
            [user],
            [system, user],
            [system, system, user],
            [user, assistant, user],
            [system, user, system],
        ]
    )
    holes = [name for name in ("tenant", "doc", "post", "note", "count", "post") if rng.random() < 0.6]
    contents = [prose(100) * (rng.random() < 0.8), *[""] * (len(roles) - 1)]
    for at, name in zip(sorted(rng.choices(range(len(roles)), k=len(holes))), holes, strict=True):
        contents[at] += f"{rng.choice(TEXTS)}{{{{ {name} }}}}{rng.choice(TEXTS)}"
    messages = [role(content or "Hello.") for role, content in zip(roles, contents, strict=True)]
    tools = [] if model == MODELS["openai-chat"] else [TOOL] * rng.randrange(2)
    return {"model": model, "messages": messages, "variables": DECLARED, "tools": tools}


def generated_variables(rng):
    chances = {"tenant": 0.95, "post": 0.95, "doc": 0.5, "note": 0.3, "count": 0.1, "brand": 0.1}
    return {name: rng.choice(VALUES) for name, chance in chances.items() if rng.random() < chance}


def comparable(answer, team):
    """With what its id says, but for the time, in place of the id."""
    return answer | {"render_id": read_render_id(bytes(team.key), answer["render_id"])[1:]}


def on_the_server(app, variables, name="topics"):
    return comparable(render(app.actor, name, variables, plain=True), app.team)


def test_the_types_are_those_of_the_openapi_schema():
    assert write_schema.TARGET.read_text() == write_schema.source(), "Run `make format`."


def test_generated_renders_equal_the_server_s_in_every_dialect(node, gateway, admin, app):
    rng, cases = random.Random(0), []
    for number, model in enumerate([*MODELS.values()] * 2):
        publish(admin, f"t{number}", generated_spec(rng, model))
        cases += [(f"t{number}", generated_variables(rng)) for _ in range(10)]

    for (name, variables), outcome in zip(cases, node(RENDER_EACH, cases=cases), strict=True):
        try:
            expected = on_the_server(app, variables, name)
        except OndolError as error:
            assert (outcome.get("code"), outcome.get("attr")) == (error.code, error.attr), (name, variables)
        else:
            assert "render_id" in outcome, outcome
            assert comparable(outcome, app.team) == expected, (name, variables)
    assert len(gateway.calls("/render")) < len(cases) / 3


def test_renders_need_no_network_go_on_through_an_outage_and_are_counted(node, topics, gateway, admin, app):
    node(RENDER, variables=POST)
    gateway.answers(503)
    prompts = node(RENDER_EACH, cases=[("topics", {"post": f"Post {number}"}) for number in range(50)])

    assert comparable(prompts[7], app.team) == on_the_server(app, {"post": "Post 7"})
    assert len({prompt["render_id"] for prompt in prompts}) == 50
    at_ms = read_render_id(bytes(app.team.key), prompts[-1]["render_id"]).at_ms
    assert at_ms == pytest.approx(time.time() * 1000, abs=10_000)
    assert gateway.calls("/render") == []
    assert node.error_of(RENDER, variables={"psot": "Hi"})["code"] == "missing_variable"

    node("await ondol.flush()")
    gateway.mend()
    eventually(lambda: node("await ondol.flush()") or renders.flush() or figures(admin)["renders"] == 51 + 1)


def test_a_slow_value_is_fetched_once_with_its_lifetime_and_a_new_one_renders_in_an_outage(
    node, gateway, admin, app, monkeypatch
):
    messages = [system(prose(100) + "{{ tenant }}"), user("{{ post }}")]
    publish(admin, "topics", chat_spec() | {"messages": messages, "variables": {"tenant": RARELY}})
    acme, globex = POST | {"tenant": "Acme"}, POST | {"tenant": "Globex"}
    points = on_the_server(app, acme)["render_id"][4]
    chosen = {"fixed": "1h", points[1].fingerprint: "1h"}
    monkeypatch.setattr(releases, "ttls_for", lambda *_: chosen)
    call(admin, "PUT", "templates/topics/labels/canary", {"version": 1, "warm": False})
    canary = "return ondol.render('topics', variables, { label: 'canary' })"

    prompts = [node(canary, variables=acme) for _ in range(3)]
    assert [block["cache_control"].get("ttl") for block in prompts[2]["request"]["system"]] == ["1h", "1h"]
    assert [each.command for each in gateway.calls("prerender")] == ["GET", "POST"]

    gateway.answers(503)
    prompt = node(canary, variables=globex)
    assert prompt["request"] == render(app.actor, "topics", globex, "canary")["request"]
    assert [point.fingerprint for point in comparable(prompt, app.team)["render_id"][4]] == [
        points[0].fingerprint
    ]


def test_in_an_outage_generated_renders_with_blanks_never_seen_equal_the_server_s(node, gateway, admin, app):
    rng, cases = random.Random(1), []
    texts = ["", "", "", "\ufeff", "alpha", " beta\n"]
    for number, model in enumerate([*MODELS.values()] * 2):
        publish(admin, f"t{number}", generated_spec(rng, model))
        cases += [
            (f"t{number}", {name: rng.choice(texts) for name in ("tenant", "doc", "post", "note")})
            for _ in range(10)
        ]
    node(RENDER_EACH, cases=[(name, dict.fromkeys(values, "Seen")) for name, values in cases[::10]])
    gateway.answers(503)

    for (name, variables), outcome in zip(cases, node(RENDER_EACH, cases=cases), strict=True):
        try:
            expected = on_the_server(app, variables, name)
        except OndolError as error:
            assert outcome.get("code") == error.code, (name, variables)
        else:
            for field in ("request", "system", "messages", "prefix_text"):
                assert outcome.get(field) == expected[field], (name, variables, outcome.get("message"))


def test_in_an_outage_a_block_of_spaces_is_left_out(node, gateway, admin, app):
    messages = [system(prose(100) + "{{ tenant }}"), system("{{ doc }}"), user("{{ post }}")]
    publish(admin, "topics", chat_spec() | {"messages": messages, "variables": DECLARED})
    node(RENDER, variables=POST | {"tenant": "Acme", "doc": "Terms"})
    gateway.answers(503)
    globex = POST | {"tenant": "Globex", "doc": " \n"}
    assert node(RENDER, variables=globex)["request"] == on_the_server(app, globex)["request"]


@pytest.mark.parametrize("act", ["label", "key"])
def test_with_a_cache_folder_it_starts_in_an_outage_but_not_with_what_was_withdrawn(
    node, topics, gateway, admin, app, tmp_path, act
):
    start, folder = "ondol = connect({ cacheDir, refreshMs }); " + RENDER, tmp_path / "new" / "cache"
    given = {"cacheDir": str(folder), "variables": POST, "refreshMs": 60_000}
    before = node(start, **given)
    (own,) = folder.iterdir()
    assert own.stat().st_mode & 0o077 == 0
    assert not any(text in file.read_text() for file in own.iterdir() for text in (app.key, "Lost cat"))

    gateway.answers(503)
    assert node(start, **given | {"refreshMs": 30})["request"] == before["request"]
    assert "from the cache folder" in str(node("return warnings"))
    gateway.mend()
    publish(admin, "topics", chat_spec(tokens=100))
    eventually(lambda: node(RENDER, variables=POST)["version"] == 2)
    node("await ondol.close()")

    if act == "label":
        call(admin, "DELETE", "templates/topics/labels/production")
    else:
        revoke_key(admin.actor, app.actor.key_id)
    assert node.error_of(start, **given)["name"] == "ApiError"
    gateway.answers(503)
    assert node.error_of(start, **given)["name"] == "Unreachable"


def test_a_damaged_or_unusable_cache_folder_fails_no_render(node, topics, gateway, tmp_path):
    start = "ondol = connect({ cacheDir }); " + RENDER
    node(start, cacheDir=str(tmp_path), variables=POST)
    (file,) = tmp_path.glob("*/*.json")
    file.write_text(file.read_text()[:100])
    assert node(start, cacheDir=str(file), variables=POST)["version"] == 1
    assert "cache folder cannot be used" in str(node("return warnings"))
    gateway.answers(503)
    assert node.error_of(start, cacheDir=str(tmp_path), variables=POST)["name"] == "Unreachable"


def test_a_gemini_cache_is_named_only_while_it_lives(node, gateway, admin, app, monkeypatch):
    publish(admin, "topics", chat_spec(GEMINI, 100), label="other")
    fingerprint = render(app.actor, "topics", POST, "other")["cache"]["fingerprint"]
    cache = NamedCache(name="cachedContents/a", expires_at=time.time() + 600)
    monkeypatch.setattr(releases.holding, "named_caches", lambda *_: {fingerprint: cache})
    call(admin, "PUT", "templates/topics/labels/production", {"version": 1, "warm": False})

    assert node(RENDER, variables=POST)["request"] == on_the_server(app, POST)["request"]
    assert node(RENDER, variables=POST)["request"]["cachedContent"] == cache.name
    node("const now = Date.now; Date.now = () => now() + 601_000")
    assert "systemInstruction" in node(RENDER, variables=POST)["request"]


def test_logic_histories_and_odd_values_go_to_the_server(node, topics, gateway, admin, app):
    publish(admin, "logic", chat_spec(tokens=100, user="{{ post|upper }}"))
    publish(admin, "chat", chat_spec() | {"messages": [system(prose(100)), HISTORY, user("{{ post }}")]})
    logic, chat = node(RENDER_EACH, cases=[("logic", POST), ("chat", POST | {"history": []})])
    assert comparable(logic, app.team) == on_the_server(app, POST, "logic")
    assert (chat["system"], chat["messages"]) == (prose(100), [user("Lost cat")])

    dated = node("return ondol.render('topics', { post: new Date(0), gone: undefined })")
    assert (dated["messages"], dated["warnings"]) == ([user("1970-01-01T00:00:00.000Z")], [])
    for value in ("NaN", "new Map()", "1n", "[Infinity]"):
        assert node.error_of(f"await ondol.render('topics', {{ post: {value} }})")["code"] == "invalid_value"
    assert node.error_of("await ondol.render('topics', { post: '\\ud83d' })")["name"] == "ApiError"
    assert node.error_of("await ondol.render('../keys')")["code"] == "invalid_name"
    assert node.error_of("await ondol.render('missing')")["code"] == "not_found"
    assert node.error_of("connect({ url: 'localhost:8000' })")["code"] == "invalid_url"

    gateway.answers(503)
    assert (
        node.error_of("await ondol.render('topics', { post: 'x'.repeat(2 ** 24) })")["name"] == "Unreachable"
    )


def test_a_prompt_is_the_caller_s_own_to_change(node, topics):
    change = "(await ondol.render('topics', variables)).request.system[0].cache_control.type = 'other';"
    assert node(change + RENDER, variables=POST)["request"]["system"][0]["cache_control"]["type"] != "other"


@pytest.mark.parametrize("act", ["label", "key"])
def test_a_move_arrives_in_the_background_and_what_is_withdrawn_stops_rendering(
    node, topics, gateway, admin, app, act
):
    node("ondol = connect({ refreshMs: 30 });" + RENDER, variables=POST)
    eventually(lambda: any(getattr(each, "status", None) == 304 for each in gateway.calls("prerender")))
    publish(admin, "topics", chat_spec(tokens=100))
    eventually(lambda: node(RENDER, variables=POST)["version"] == 2)

    gateway.answers(404, {"type": "client_error", "errors": [{"code": "not_found", "detail": "Not here."}]})
    eventually(lambda: "last good version" in str(node("return warnings")))
    assert node(RENDER, variables=POST)["version"] == 2

    gateway.mend()
    if act == "label":
        call(admin, "DELETE", "templates/topics/labels/production")
    else:
        revoke_key(admin.actor, app.actor.key_id)
    eventually(lambda: "no longer renders" in str(node("return warnings")))
    gateway.answers(503)
    assert node.error_of(RENDER, variables=POST)["name"] == "Unreachable"


def test_a_render_takes_tools_and_returns_the_config(node, admin):
    publish(admin, "topics", chat_spec() | {"tools": [TOOL], "config": {"search": {"top_k": 5}}})
    local = node(RENDER, variables=POST)
    chosen = node("return ondol.render('topics', variables, { tools: [{ name: 'zoom' }] })", variables=POST)

    assert local["config"] == chosen["config"] == {"search": {"top_k": 5}}
    assert [tool["name"] for tool in chosen["request"]["tools"]] == ["zoom"]


def test_bytes_are_files_and_tool_turns_render_locally(node, admin):
    photo = data_url(png() + bytes(20_000))
    publish(admin, "files", chat_spec(user="{{ photos | map('image') | join }}"))
    served = call(admin, "POST", "templates/files/render", {"variables": {"photos": [photo] * 3}})
    program = """
    const bytes = Buffer.from(base64, 'base64');
    return ondol.render('files', { photos: [bytes, new Uint8Array(bytes), new Uint8Array(bytes).buffer] });
    """
    assert node(program, base64=photo.partition(",")[2])["request"] == served["request"]
    assert "is a Blob" in str(node.error_of("return ondol.render('files', { photos: [new Blob([])] })"))

    spec = chat_spec(tools=[TOOL])
    spec["messages"][1:1] = [user("Hi"), {"tool_calls": [{"name": "find", "result": "Found"}]}]
    publish(admin, "topics", spec)
    assert call(admin, "GET", "templates/topics/prerender")["prerender"]
    served = call(admin, "POST", "templates/topics/render", {"variables": POST})
    assert node(RENDER, variables=POST)["request"] == served["request"]
