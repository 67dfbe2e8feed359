"""Published cases and hard moments, through two real web processes and the worker."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ondol.simulator import API_KEY
from tests.support.library import prose, spec_of
from tests.support.programs import eventually
from tests.support.runs import CLAUDE, LAST_CHUNK, LLAMA, chat_spec, chunk, relay, streams
from tests.support.server import Server

QUESTIONS = [f"Question {number}" for number in range(10)]
ON_A_DOCUMENT = chat_spec(
    tokens=32, user="{{ document }}\n{{ post }}", variables={"document": {"changes": "session"}}
)


@pytest.fixture(scope="module")
def second(server):
    with Server(server.home, server.env, "--only", "web") as running:
        yield running


@pytest.fixture
def apps(live_team, second):
    """An application's client for each of the two web processes."""
    eventually(lambda: second.get("/healthz"))
    return [live_team.app.api, second.client(live_team.app.key)]


def deploy(team, spec, base_url, warm=False):
    """A template with a connection of its own. Returns its path."""
    name, admin = uuid.uuid4().hex, team.admin.api
    where = {"name": name, "dialect": spec["model"].partition(":")[0], "base_url": base_url}
    admin.post("/connections", json=where | {"api_key": API_KEY, "allow_run": True}).raise_for_status()
    admin.post("/templates", json={"name": name}).raise_for_status()
    admin.post(f"/templates/{name}/versions", json={"spec": spec}).raise_for_status()
    label = {"version": 1, "connection": name, "warm": warm}
    admin.put(f"/templates/{name}/labels/production", json=label).raise_for_status()
    return f"/templates/{name}"


def post(api, path, **body):
    return api.post(path, json=body).raise_for_status()


def figures(team, path):
    return next(iter(team.admin.api.get(f"{path}/stats").raise_for_status().json()["versions"]), {})


def test_ten_questions_on_one_document_write_it_once(live_team, apps, simulator):
    path = deploy(live_team, ON_A_DOCUMENT, simulator.base_url("anthropic"))
    simulator.settings.delay_s = 0.5

    def fan_out(ask, subject):
        """The calls that wrote, and those that read."""
        variables = [{"document": prose(30_000, subject), "post": question} for question in QUESTIONS]
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(ask, range(10), variables))
        calls = simulator.calls[-10:]
        return sum(each.write_tokens > 0 for each in calls), sum(each.read_tokens > 25_000 for each in calls)

    together = threading.Barrier(10)

    def directly(number, variables):
        rendered = post(apps[number % 2], f"{path}/render", variables=variables).json()
        together.wait(60)
        simulator.handle(rendered["path"], rendered["request"])

    def through_run(number, variables):
        together.wait(60)
        post(apps[number % 2], f"{path}/run", variables=variables, stream=number % 3 == 0)

    assert fan_out(directly, "contract")[0] >= 8

    warmed = post(
        apps[0], f"{path}/versions/1/warm", variables={"document": prose(30_000, "deed")}, wait=True
    )
    assert warmed.json()["write_tokens"] > 25_000
    assert fan_out(directly, "deed") == (0, 10)

    assert fan_out(through_run, "lease") == (1, 9)
    row = figures(live_team, path)
    assert (row["requests"], row["request_hit_rate"]) == (10, 0.9)


def test_the_probe_takes_no_comfort_from_a_request_that_hits_when_it_is_repeated(
    live_team, apps, simulator, endpoint
):
    spec = spec_of(prose(5000) + "{{ post }}", CLAUDE)

    def misplace_the_breakpoint(body):
        first, *rest = body["messages"][0]["content"]
        rest[0]["cache_control"] = first.pop("cache_control")

    misplaced = deploy(live_team, spec, relay(endpoint, simulator, misplace_the_breakpoint))
    for _ in range(2):
        answer = post(apps[0], f"{misplaced}/run", variables={"post": "The same post"}).json()
    assert answer["response"]["usage"]["cache_read_input_tokens"] > 4000
    result = post(apps[1], f"{misplaced}/versions/1/probe").json()
    assert (result["caches"], result["code"]) == (False, "written_again")
    assert figures(live_team, misplaced)["requests"] == 2

    sound = deploy(live_team, spec, simulator.base_url("anthropic"), warm=True)
    result = post(apps[1], f"{sound}/versions/1/probe").json()
    assert result["caches"]
    assert result["calls"][0]["state"] == "read", "the worker warmed the very prefix that the probe sends"
    assert simulator.calls[-1].body["messages"] != simulator.calls[-2].body["messages"]


def test_events_arrive_as_they_come_and_a_hang_up_loses_no_usage(live_team, apps, endpoint):
    hung_up = threading.Event()
    steps = [chunk("First"), lambda: hung_up.wait(30), *[chunk("more " * 100)] * 1000, LAST_CHUNK]
    path = deploy(live_team, chat_spec(LLAMA), streams(endpoint, *steps))
    with apps[0].stream(
        "POST", f"{path}/run", json={"variables": {"post": "Hi"}, "stream": True}, timeout=15
    ) as answer:
        assert "First" in next(answer.iter_lines())
    hung_up.set()
    assert eventually(lambda: figures(live_team, path).get("output_tokens")) == 77


def test_renders_are_answered_while_fifty_runs_wait_for_the_provider(live_team, apps, simulator, endpoint):
    answer_now = threading.Event()
    gateway = relay(endpoint, simulator, lambda _: answer_now.wait(60))
    path = deploy(live_team, chat_spec(cache={"ttl": "off"}), gateway)
    with ThreadPoolExecutor(50) as pool:
        runs = [pool.submit(post, apps[0], f"{path}/run", variables={"post": "Hi"}) for _ in range(50)]
        try:
            # On PostgreSQL, so many could not get this far if each kept one of the pool's connections.
            eventually(lambda: len(endpoint.requests) == 50)
            post(apps[0], f"{path}/render", variables={"post": "Hi"})
            assert figures(live_team, path).get("requests", 0) == 0
            assert not any(each.done() for each in runs)
        finally:
            answer_now.set()
    assert all(each.result().json()["recorded"] for each in runs)
    assert figures(live_team, path)["requests"] == 50


def test_a_first_caller_whose_process_is_killed_strands_nobody(live_team, apps, second, simulator, endpoint):
    killed = threading.Event()
    path = deploy(live_team, chat_spec(), relay(endpoint, simulator, lambda _: killed.wait(60)))
    with ThreadPoolExecutor(31) as pool:
        first = pool.submit(post, apps[1], f"{path}/run", variables={"post": "First"})
        eventually(lambda: endpoint.requests)
        rest = [pool.submit(post, apps[0], f"{path}/run", variables={"post": "Later"}) for _ in range(30)]
        for worker in psutil.Process(second.pid_of("web")).children():
            worker.kill()
        killed.set()
    assert first.exception()
    assert all(each.result().json()["recorded"] for each in rest)
    assert sum(each.write_tokens > 0 for each in simulator.calls) == 1
