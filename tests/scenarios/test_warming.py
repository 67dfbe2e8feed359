"""Published cases, through the real server and its worker. Past traffic is sent on the simulator's clock."""

import time
from datetime import UTC, datetime
from itertools import count

import pytest

from ondol.dialects import DIALECTS
from ondol.simulator import API_KEY
from tests.support.library import prose
from tests.support.programs import eventually

MINUTE, HOUR, DAY = 60, 3600, 86_400
_numbers = count()


class Application:
    """Has a template and a connection of its own."""

    def __init__(self, team, simulator, spec, **connection):
        self.admin, self.api, self.simulator = team.admin.api, team.app.api, simulator
        self.name, self.dialect = f"case-{next(_numbers)}", spec["model"].partition(":")[0]
        self.path = f"/templates/{self.name}"
        where = {"name": self.name, "dialect": self.dialect, "base_url": simulator.base_url(self.dialect)}
        self.post("/connections", where | {"api_key": API_KEY} | connection)
        self.post("/templates", {"name": self.name})
        self.post(f"{self.path}/versions", {"spec": spec})
        label = {"version": 1, "connection": self.name, "warm": False}
        self.admin.put(f"{self.path}/labels/production", json=label).raise_for_status()

    def post(self, path, body):
        return self.admin.post(path, json=body).raise_for_status().json()

    def render(self, **variables):
        answer = self.api.post(f"{self.path}/render", json={"variables": {"post": "Hello"} | variables})
        return answer.raise_for_status().json()

    def call_at(self, times, **variables):
        """Returns what the provider billed for each call."""
        events, billed = [], []
        for at in times:
            answer = self.render(**variables)
            self.simulator.clock.set(at)
            response = self.simulator.handle(answer["path"], answer["request"])
            assert response.status == 200, response.json
            usage = DIALECTS[self.dialect].reply(response.json).usage
            billed.append(DIALECTS[self.dialect].usage(usage))
            events.append({"render_id": answer["render_id"], "usage": usage, "at": iso(at)})
        assert self.post("/usage", {"events": events})["accepted"] == len(events)
        return billed

    def stats(self, since):
        answer = self.admin.get(f"{self.path}/stats", params={"since": iso(since)})
        return answer.raise_for_status().json()["versions"][0]

    def wait_for_ttl(self, ttl):
        """Only the worker's planning changes what a render says."""
        eventually(lambda: self.render()["cache"]["ttl"] == ttl)

    def policy(self):
        return self.admin.get(f"{self.path}/warming").raise_for_status().json()["prefixes"][0]


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def spec_with(model, fixed_tokens, *between):
    messages = [{"role": "system", "content": prose(fixed_tokens)}, *between]
    return {"model": model, "messages": [*messages, {"role": "user", "content": "{{ post }}"}]}


def hit_rate(billed):
    return sum(bool(usage.cache_read_tokens) for usage in billed) / len(billed)


def test_batches_with_pauses_get_the_long_ttl_and_the_hit_rate_that_was_forecast(live_team, simulator):
    app = Application(live_team, simulator, spec_with("bedrock:global.anthropic.claude-sonnet-5-5", 15_000))
    post, start = prose(2000, "item"), (time.time() - DAY) // HOUR * HOUR

    def batches(first_at):
        return [first_at + batch * 20 * MINUTE + 2 * call for batch in range(6) for call in range(10)]

    assert hit_rate(app.call_at(batches(start), post=post)) == 0.9
    app.wait_for_ttl("1h")
    forecast = app.post("/forecast", {"template": app.name})
    assert (forecast["recommended"]["ttl"], forecast["recommended"]["keep_alives"]) == ("1h", 0)

    app.call_at(batches(start + 3 * HOUR), post=post)
    after = app.stats(start + 3 * HOUR)
    assert after["request_hit_rate"] >= 0.98
    assert after["ceiling"] == pytest.approx(0.88, abs=0.01)
    for rate in ("request_hit_rate", "token_hit_rate"):
        assert forecast["recommended"][rate] == pytest.approx(after[rate], abs=0.01)


def test_a_chat_that_implicit_caching_never_hits_gets_an_explicit_cache(live_team, simulator):
    simulator.settings.implicit_hit_rate = 0
    spec = spec_with("gemini:gemini-3.8-flash", 6000, {"placeholder": "history"})
    app, start = Application(live_team, simulator, spec), time.time() - MINUTE

    assert hit_rate(chat(app, start)) == 0
    before = app.stats(start - HOUR)
    assert before["token_hit_rate"] == 0
    assert "best_effort" in [miss["cause"] for miss in before["misses"]]

    app.admin.patch(f"/connections/{app.name}", json={"shares_project": True}).raise_for_status()
    name = eventually(lambda: app.render(history=[])["request"].get("cachedContent"))
    after = chat(app, start + 30)
    assert min(usage.cache_read_tokens / usage.input_tokens for usage in after) > 0.95
    assert simulator.stored_caches == [name]
    assert app.stats(start - HOUR)["warm_cost_usd"] > 0


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", "openai:gpt-6.2-sol"])
def test_with_markers_each_turn_of_a_chat_reads_the_previous_requests_history(live_team, simulator, model):
    app = Application(live_team, simulator, spec_with(model, 6000, {"placeholder": "history"}))
    turns = chat(app, time.time() - MINUTE)
    cached = [usage.cache_read_tokens + usage.cache_write_tokens for usage in turns]
    assert [usage.cache_read_tokens for usage in turns[1:]] == cached[:-1]
    assert cached[-1] > cached[2]


def chat(app, start):
    history, billed = [], []
    for turn in range(12):
        billed += app.call_at([start + turn], history=history, post=f"Question {turn}")
        history += [{"role": "user", "content": f"Question {turn}"}, {"role": "assistant", "content": "Yes."}]
    return billed


def test_calls_that_are_too_rare_show_a_loss_and_get_the_cheapest_remedy(live_team, simulator):
    remedies = {20 * MINUTE: ("1h", 0), 90 * MINUTE: ("1h", 1), DAY: ("off", 0)}
    apps, now = {}, time.time()
    for gap in remedies:
        app = apps[gap] = Application(
            live_team, simulator, spec_with("anthropic:claude-sonnet-5-5", 4000 + gap // 100)
        )
        app.call_at([now - 3 * HOUR - gap * ago for ago in range(12, 0, -1)])
        before = app.stats(now - 20 * DAY)
        assert before["cost_usd"] > 1.2 * before["uncached_cost_usd"]
    for gap, (ttl, keep_alives) in remedies.items():
        apps[gap].wait_for_ttl(None if ttl == "off" else ttl)
        assert (apps[gap].policy()["ttl"], apps[gap].policy()["keep_alives"]) == (ttl, keep_alives)
    assert apps[DAY].call_at([now - HOUR])[0].cache_write_tokens == 0

    # A call 54 minutes ago is due its ping now, and only that ping carries the entry to the next call.
    app, called_at = apps[90 * MINUTE], time.time() - 54 * MINUTE + 1
    app.call_at([called_at])
    simulator.clock.set(called_at + 54 * MINUTE)
    eventually(lambda: any(sent.warm for sent in simulator.calls))
    assert app.call_at([called_at + 90 * MINUTE])[0].cache_read_tokens
    (ping,) = [sent for sent in simulator.calls if sent.warm]
    assert (ping.write_tokens, ping.output_tokens) == (0, 0)
