import pytest
from google.genai import errors, types

from ondol.simulator import Simulator
from tests.engine.simulator.bodies import EXAMPLE, GENERATE, SCHEMA, gemini, refusal_of, text, tokens_of, turn
from tests.support.simulator import gemini_client, vertex_client

MODEL = "gemini-3.8-flash"
CACHES = "/v1beta/cachedContents"
ON_VERTEX = f"/v1/projects/%s/locations/global/publishers/google/models/{MODEL}:generateContent"


@pytest.fixture(params=[gemini_client, vertex_client])
def client(request, simulator):
    simulator.settings.implicit_hit_rate = 1
    return request.param(simulator)


def ask(client, **config):
    return client.models.generate_content(model=MODEL, contents="Why?", config=config)


def store(client, **config):
    return client.caches.create(model=MODEL, config={"system_instruction": text(5000), **config})


def test_a_repeated_prefix_is_read_implicitly(client):
    config = {"system_instruction": text(7000)}
    first = ask(client, **config)
    assert first.usage_metadata.cached_content_token_count is None
    chunks = list(client.models.generate_content_stream(model=MODEL, contents="How?", config=config))
    assert "".join(chunk.text for chunk in chunks) == first.text
    assert chunks[-1].usage_metadata.cached_content_token_count == 6912
    assert ask(client, response_mime_type="application/json", response_json_schema=SCHEMA).parsed == EXAMPLE
    assert client.models.count_tokens(model=MODEL, contents=text(10)).total_tokens == 13


def test_a_stored_cache_lives_until_its_expiry_which_only_an_update_moves(simulator, client):
    cache = store(client, ttl="600s")
    assert cache.usage_metadata.total_token_count == 5000
    simulator.clock.advance(599)
    usage = ask(client, cached_content=cache.name).usage_metadata
    assert (usage.cached_content_token_count, usage.prompt_token_count) == (5000, 5004)
    assert client.caches.get(name=cache.name).expire_time == cache.expire_time
    extended = client.caches.update(name=cache.name, config={"ttl": "1201s"})
    assert (extended.expire_time - cache.create_time).total_seconds() == pytest.approx(1800)
    simulator.clock.advance(5000)
    with pytest.raises(errors.ClientError) as gone:
        ask(client, cached_content=cache.name)
    expected = (400, "Invalid resource state") if client.vertexai else (403, "CachedContent not found")
    assert (gone.value.code, gone.value.message[: len(expected[1])]) == expected
    assert (simulator.stored_caches, simulator.storage_token_hours) == ([], pytest.approx(2500))


def test_caches_are_listed_in_pages_and_deleted(client):
    names = [store(client).name for _ in range(4)]
    client.caches.delete(name=names[0])
    assert [cache.name for cache in client.caches.list(config={"page_size": 2})] == names[1:]
    with pytest.raises(errors.ClientError):
        client.caches.get(name=names[0])


def test_a_bad_key_is_400_on_the_gemini_api_and_401_on_vertex(simulator):
    good, bad = gemini_client(simulator), gemini_client(simulator, "invalid")
    assert f"models/{MODEL}" in [model.name for model in good.models.list()]
    with pytest.raises(errors.ClientError, match=r"400.*API_KEY_INVALID"):
        ask(bad)
    with pytest.raises(errors.ClientError, match="401 UNAUTHENTICATED"):
        ask(vertex_client(simulator, token="invalid"))


def test_answers_fit_the_sdks_types_with_no_unknown_key(sim):
    tools = [{"functionDeclarations": [{"name": "find", "parametersJsonSchema": SCHEMA}]}]
    body = gemini(tools=tools, toolConfig={"functionCallingConfig": {"mode": "ANY"}})
    answer = types.GenerateContentResponse.model_validate(
        sim.handle(GENERATE.replace("3.8", "3.7"), body).json
    )
    assert (answer.function_calls[0].args, answer.model_version) == (EXAMPLE, MODEL)
    stored = sim.handle(CACHES, gemini(model=f"models/{MODEL}")).json
    assert types.CachedContent.model_validate(stored).name == sim.stored_caches[0]


def test_implicit_hits_come_at_the_seeded_rate():
    def hits(seed):
        sim = Simulator(seed=seed, implicit_hit_rate=0.6)
        return [
            sim.handle(GENERATE, gemini()).json["usageMetadata"].get("cachedContentTokenCount")
            for _ in range(300)
        ]

    assert hits(1) == hits(1) != hits(2)
    assert 150 < sum(map(bool, hits(1))) < 210


def test_vertex_has_a_higher_implicit_minimum_and_isolates_projects(sim):
    assert [tokens_of(sim, ON_VERTEX % "one", gemini())[0] for _ in range(2)] == [0, 0]
    reads = [tokens_of(sim, ON_VERTEX % project, gemini(tokens=7000))[0] for project in ("one", "two", "one")]
    assert reads == [0, 0, 6912]


def test_cache_control_off_stops_writes_but_not_reads(sim):
    off = gemini(cacheControl={"mode": "OFF"})
    assert [tokens_of(sim, GENERATE, body)[0] for body in (off, gemini(), off)] == [0, 0, 4992]
    assert "cacheControl" in refusal_of(sim, ON_VERTEX % "one", off)


def test_refusals_name_their_cause(sim):
    cache = gemini(model=f"models/{MODEL}")
    name = sim.handle(CACHES, cache).json["name"]
    using = {"cachedContent": name, "contents": [turn("Why?")]}
    assert "min_total_token_count=4096" in refusal_of(sim, CACHES, cache | gemini(tokens=4000))
    assert "models/ID" in refusal_of(sim, CACHES, cache | {"model": MODEL})
    assert "duration" in refusal_of(sim, CACHES, cache | {"ttl": "1h"})
    assert "system_instruction" in refusal_of(sim, GENERATE, gemini(cachedContent=name))
    assert "the same" in refusal_of(sim, GENERATE.replace("3.8", "3.6"), using)
    assert "model turn" in refusal_of(sim, GENERATE, gemini(contents=[turn("a"), turn("b", "model")]))
    assert sim.handle(CACHES, cache | {"model": "models/gemini-4-neon"}).status == 404
    assert sim.handle(f"/v1beta/{name}", {"contents": []}, method="PATCH").status == 400
