from ondol.render_id import peek_render_id
from templates_app.serving.render import render
from templates_app.usage.models import Event
from tests.engine.client.test_canaries import POST, try_out
from tests.engine.test_split import VECTORS
from tests.support.engine import RARELY
from tests.support.library import prose, publish, spec_of
from tests.support.runs import chat_spec

RENDER_EACH = """
const prompts = [];
for (const stickyKey of keys) prompts.push(await ondol.render('topics', variables, { stickyKey }));
return prompts;
"""
KEYS = [*range(12), "서울"]


def test_the_draws_are_the_server_s(node, project):
    code = """
    const { drawOf } = await load(module);
    return vectors.map(({ seed, lasting, key, variables }) => drawOf({ seed, lasting }, key, variables));
    """
    module = (project / "node_modules" / "ondol" / "dist" / "split.js").as_uri()
    assert node(code, module=module, vectors=VECTORS) == [each["draw"] for each in VECTORS]


def test_each_side_renders_as_on_the_server_and_only_logic_goes_there(node, admin, app, gateway):
    def sent_to_the_server():
        prompts = node(RENDER_EACH, keys=KEYS, variables=variables)
        for key, prompt in zip(KEYS, prompts, strict=True):
            expected = render(app.actor, "topics", variables, sticky_key=key)
            assert prompt["request"] == expected["request"]
            assert peek_render_id(prompt["render_id"])[1:] == peek_render_id(expected["render_id"])[1:]
        on_canary = sum(prompt["version"] > 1 for prompt in prompts)
        assert 0 < on_canary < len(KEYS)
        return len(gateway.calls("/render")), on_canary

    variables, slow = POST | {"tenant": "Acme"}, {"variables": {"tenant": RARELY}}
    publish(admin, "topics", spec_of(prose(1500) + "{{ tenant }}{{ post }}", **slow))
    try_out(admin, spec_of(prose(1600) + "{{ tenant }}{{ post }}", **slow))
    assert sent_to_the_server()[0] == 0
    assert [each.command for each in gateway.calls("/prerender")] == ["GET", "POST", "POST"]

    try_out(admin, spec_of(prose(1600) + "{{ tenant }}{{ post|upper }}", **slow))
    node("globalThis.ondol = connect({ timeoutMs: 20000 })")
    calls, on_canary = sent_to_the_server()
    assert calls == on_canary
    assert node.error_of(RENDER_EACH, keys=[1.5], variables=variables)["attr"] == "sticky_key"


def test_fetch_tells_the_sides_of_a_change_of_model_apart(topics, node, admin):
    try_out(admin, chat_spec("anthropic:claude-opus-5-5", tokens=1500))
    code = """
    const { default: Anthropic } = await load("@anthropic-ai/sdk");
    const baseURL = process.env.ANTHROPIC_BASE_URL.replace("/v1", "");
    const claude = new Anthropic({ fetch: ondol.fetch, baseURL });
    const prompts = [];
    for (const stickyKey of keys) prompts.push(await ondol.render("topics", variables, { stickyKey }));
    for (const { model, system, messages } of prompts)
      await claude.messages.create({ model: model.split(":")[1], max_tokens: 9, system, messages });
    await ondol.flush();
    return prompts.map((each) => each.version);
    """
    versions = node(code, keys=KEYS[:6], variables=POST)
    assert list(Event.objects.order_by("at_ms").values_list("series__number", flat=True)) == versions
    assert set(versions) == {1, 2}
