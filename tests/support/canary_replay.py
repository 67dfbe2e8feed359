"""Plays one canary through the real renders, intake, planner and guard, on a clock of its own.

The simulator would take too long for a thousand of them, so `CountingProvider` stands in for it. It has a
cache, but only counts tokens: the texts that are rendered are short, and their lengths are drawn.
"""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

import time_machine

from ondol.catalog.model import ttl_seconds
from ondol.render_id import RenderFacts, peek_render_id
from ondol.split import DRAWS
from ondol.tiers import Tier
from templates_app.guard import watch
from templates_app.guard.judgement import judge
from templates_app.library import versions
from templates_app.library.models import Canary
from templates_app.serving.canaries import put_canary
from templates_app.serving.releases import find
from templates_app.usage.intake import ingest
from templates_app.warming.planner import stored_plans
from tests.support.library import prose, publish

START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
CLAUDE, GPT, GEMINI = "anthropic:claude-sonnet-5-5", "openai:gpt-5.6-terra", "gemini:gemini-3.8-flash"
FIXED_TOKENS, TENANT_TOKENS = 5000, 2500
AUTOMATIC_TTL_S = 300
PLANNED_AFTER = (100, 400, 1600)
"""Reports since the canary started."""


@dataclass(frozen=True)
class Workload:
    """What an application sends, whichever version serves it."""

    arrivals: Callable[[Random], list[float]]
    """In seconds. Where there are `turns`, each begins a conversation."""
    model: str = CLAUDE
    users: int = 0
    """Each has a `sticky_key`, and lengths of their own. The nth sends an nth as much as the first."""
    tenants: int = 0
    """Values of a slow variable. With users, each belongs to one."""
    turns: int = 1
    """The mean number of calls in a conversation."""
    pause_s: float = 40
    tail_tokens: int = 250
    output_tokens: int = 60
    spread: float = 0.5
    """Of those two log-normal lengths, from call to call and again from user to user."""
    hit_chance: float = 1
    machines: int = 1
    """Calls go to one at random, and each has a cache of its own."""
    latency_s: float = 2
    report_every_s: float = 1
    """Each of four processes reports on its own."""
    outages: bool = False
    """Now and then the provider loses its cache, and calls are ten times as long as they catch up."""
    old_clients: float = 0
    """The share of calls from another application, with short inputs, that knows no canaries."""


@dataclass(frozen=True)
class Change:
    """How the canary's version differs."""

    model: str | None = None
    prompt: float = 1.01
    output: float = 1
    dropped: float = 0
    """The share of its calls that lose their markers."""
    clock: str | None = None
    """The name of a session variable that comes first, and is new in each call."""
    ttl: str = "auto"
    settings: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Played:
    canary: Canary
    calls: int
    """Of the canary."""
    health: str | None
    """At the end, if it is still running."""


def spec_for(workload, change=None):
    change = change or Change(prompt=1)
    system = prose(round(FIXED_TOKENS * change.prompt)) + f"Edition {change.prompt}."
    variables = {}
    if change.clock:
        system = f"It is {{{{ {change.clock} }}}}.\n{system}"
        variables[change.clock] = {"changes": "session"}
    if workload.tenants:
        system += "\n{{ tenant }}"
        variables["tenant"] = {"changes": "rarely"}
    history = [{"placeholder": "history"}] if workload.turns > 1 else []
    return {
        "model": change.model or workload.model,
        "messages": [
            {"role": "system", "content": system},
            *history,
            {"role": "user", "content": "{{ post }}"},
        ],
        "variables": variables,
        "cache": {"ttl": change.ttl},
    }


class CountingProvider:
    def __init__(self, workload, random):
        self.workload, self.random = workload, random
        self.entries = {}
        """By machine and prefix: from when it can be read, and until when."""

    def usage(self, model, prefixes, tokens, output, at, is_dropped):
        """`prefixes` are the key, length and TTL of each, shortest first. A TTL of None is no marker."""
        is_automatic = model == GEMINI
        usable = [] if is_dropped else [each for each in prefixes if each[2] or is_automatic]
        machine, read, written = self.random.randrange(self.workload.machines) if is_automatic else 0, 0, 0
        is_lucky = not is_automatic or self.random.random() < self.workload.hit_chance
        for key, length, ttl in usable:
            ready, until = self.entries.get((machine, key), (0, 0))
            if ready <= at < until and is_lucky:
                read = length
            ready = ready if at < until else at + self.workload.latency_s
            self.entries[machine, key] = ready, at + (ttl_seconds(ttl) if ttl else AUTOMATIC_TTL_S)
        if is_automatic:
            return {
                "promptTokenCount": tokens,
                "cachedContentTokenCount": read,
                "candidatesTokenCount": output,
            }
        written = usable[-1][1] - read if usable else 0
        if model.startswith("openai:"):
            details = {"cached_tokens": read, "cache_write_tokens": tokens if is_dropped else written}
            return {"input_tokens": tokens, "input_tokens_details": details, "output_tokens": output}
        return {
            "input_tokens": tokens - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }


@dataclass
class _Conversation:
    number: int
    user: int | None
    tenant: int
    turns_left: int
    scale: float
    is_old_client: bool
    lengths: list[int] = field(default_factory=list)
    """Of its history at each call so far."""
    history: list[dict] = field(default_factory=list)
    previous: RenderFacts | None = None
    draw: int | None = None


class Replay:
    """`growth` spaces the guard's checks: one comes whenever the reports have grown by that share."""

    def __init__(self, person, name, workload, change, seed, growth=0.1):
        self.person, self.name, self.workload, self.change = person, name, workload, change
        self.random, self.seed, self.growth = Random(seed), seed, growth
        self.provider = CountingProvider(workload, self.random)
        # Ondol's estimates of a text's tokens are no provider's own counts.
        self.token_error = {model: self.random.uniform(0.85, 1.25) for model in (CLAUDE, GPT, GEMINI)}
        self.scales, self.waiting, self.order = {}, [], itertools.count()
        self.served = self.canary = self.outage = None
        self.calls = self.reported = 0
        self.weights = list(
            itertools.accumulate(1 / n for n in range(1, (workload.users or workload.tenants) + 1))
        )

    def play(self, percent=10, most_calls=2500):
        """The canary starts after a tenth of the calls."""
        arrivals = self.workload.arrivals(self.random)[: most_calls // self.workload.turns]
        due = [(START + at - arrivals[0], n, None) for n, at in enumerate(arrivals)]
        with time_machine.travel(START, tick=False) as traveller:
            publish(self.person, self.name, spec_for(self.workload))
            version = versions.save_version(
                self.person.actor, self.name, spec_for(self.workload, self.change)
            )
            self._fetch()
            while due and (self.canary is None or self.canary.state == Canary.State.RUNNING):
                at, number, conversation = heapq.heappop(due)
                traveller.move_to(at)
                if self.canary is None and number >= len(arrivals) // 10:
                    self._report(at)
                    self._plan()
                    settings = {"percent": percent} | self.change.settings
                    put = put_canary(
                        self.person.actor,
                        self.name,
                        "production",
                        version.number,
                        None,
                        False,
                        True,
                        **settings,
                    )
                    self.canary, self.reported = put.canary, 0
                    self._fetch()
                conversation = conversation or self._begin(number)
                self._call(conversation, at)
                if conversation.turns_left:
                    pause = self.workload.latency_s + self.workload.pause_s * self.random.lognormvariate(0, 1)
                    heapq.heappush(due, (at + pause, number, conversation))
                if self.canary and (not due or self._are_ready(at, 1 + (100 + self.reported) * self.growth)):
                    self._check(at)
            is_running = self.canary.state == Canary.State.RUNNING
            return Played(self.canary, self.calls, judge(self.canary).health if is_running else None)

    def _begin(self, number):
        work, random = self.workload, self.random
        [who] = random.choices(range(len(self.weights)), cum_weights=self.weights) if self.weights else [0]
        scale = random.lognormvariate(0, work.spread) if work.users or work.turns > 1 else 1
        turns = 1 + int(random.expovariate(1 / (work.turns - 0.5))) if work.turns > 1 else 1
        return _Conversation(
            number,
            who if work.users else None,
            who % (work.tenants or 1),
            turns,
            self.scales.setdefault(who, scale) if work.users else scale,
            random.random() < work.old_clients,
        )

    def _call(self, talk, at):
        work, random, change = self.workload, self.random, self.change
        values = {"post": f"Post {talk.number}", "tenant": f"Tenant {talk.tenant}", "history": talk.history}
        if change.clock:
            values[change.clock] = f"{at:.6f}"
        if talk.previous is None and self.served.canary and not talk.is_old_client:
            key = f"{self.seed}-{talk.user}"
            split = self.served.canary.split
            talk.draw = random.randrange(DRAWS) if talk.user is None else split.draw(key, values)
        served = self.served.side(talk.draw)
        renderer, is_canary = served.renderer, served is not self.served
        needed = {name: values[name] for name in renderer.compiled.inputs}
        rendered = served.release.ready(renderer, needed, talk.previous)
        render_id = served.release.describe(rendered, talk.previous, talk.draw)["render_id"]
        self.calls += is_canary

        scale = talk.scale * self._surge(at) * (0.2 if talk.is_old_client else 1)
        tail = 20 + round(work.tail_tokens * scale * random.lognormvariate(0, work.spread))
        output = work.output_tokens * scale * random.lognormvariate(0, work.spread)
        output = min(round(output * (change.output if is_canary else 1)), 60_000)
        fixed = round(served.version.cacheable_tokens or FIXED_TOKENS)
        fixed = round(fixed * (served.release.model.token_factor or 1) * self.token_error[served.model_name])
        slow = fixed + (TENANT_TOKENS if work.tenants else 0)
        earlier = talk.lengths[-1] if talk.lengths else 0
        tokens = slow + earlier + min(tail, 150_000 - earlier)
        prefixes = self._prefixes(rendered.breakpoints, talk, fixed, slow, is_canary and change.clock)
        is_dropped = is_canary and random.random() < change.dropped
        usage = self.provider.usage(served.model_name, prefixes, tokens, output, at, is_dropped)

        event = {"render_id": render_id, "usage": usage, "latency_ms": work.latency_s * 1000}
        every = work.report_every_s
        phase = random.randrange(4) * every / 4
        ready = (at + work.latency_s - phase) // every * every + every + phase
        heapq.heappush(self.waiting, (ready, next(self.order), event))
        talk.turns_left -= 1
        if talk.turns_left:
            talk.previous = peek_render_id(render_id)
            talk.lengths.append(min(earlier + tail + output, 140_000))
            talk.history = [*talk.history, {"role": "user", "content": values["post"]}, _REPLY]

    def _prefixes(self, breakpoints, talk, fixed, slow, has_clock):
        found = [
            (point.fingerprint, fixed if point.tier is Tier.FIXED else slow, point.ttl)
            for point in breakpoints
            if point.tier < Tier.HISTORY and (point.tier > Tier.FIXED or not has_clock)
        ]
        turns = [point.ttl for point in breakpoints if point.tier is Tier.HISTORY][-1:]
        return found + [
            ((found[-1][0], talk.number, length), slow + length, ttl)
            for ttl in turns
            for length in talk.lengths[-2:]
        ]

    def _surge(self, at):
        if not self.workload.outages:
            return 1
        if self.outage is None and self.random.random() < 0.003:
            self.outage = self.random.randint(20, 200)
            self.provider.entries.clear()
        if self.outage is not None:
            self.outage = self.outage - 1 or None
        return 1 if self.outage is None else 10

    def _are_ready(self, at, count):
        return len(self.waiting) >= count and sum(ready <= at for ready, _, _ in self.waiting) >= count

    def _report(self, at):
        events = []
        while self.waiting and self.waiting[0][0] <= at:
            events.append(heapq.heappop(self.waiting)[2])
        # Each process's reports come in a batch of their own, and so out of order.
        for batch in (events[::2], events[1::2]) if self.workload.report_every_s > 1 else (events,):
            assert ingest.record(self.person.actor, batch).accepted == len(batch)
        self.reported += len(events)

    def _plan(self):
        stored_plans.refresh(self.person.team.templates.get(name=self.name).pk)

    def _check(self, at):
        before = self.reported
        self._report(at)
        if any(before < count <= self.reported for count in PLANNED_AFTER):
            self._plan()
        watch.check()
        self.canary.refresh_from_db()
        self._fetch()

    def _fetch(self):
        self.served = find(self.person.actor, self.name)


_REPLY = {"role": "assistant", "content": "Noted."}
