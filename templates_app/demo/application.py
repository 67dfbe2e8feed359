"""Plays the demo team's application: it renders, calls the simulator on a clock of its own, and reports."""

import random
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from ondol.jsontext import Json
from ondol.render_id import read_render_id
from ondol.simulator import Call, Clock, Simulator
from ondol.split import DRAWS
from templates_app.alerts import watch
from templates_app.demo import releases
from templates_app.demo.story import HOURS, Agent, Chapter, Story
from templates_app.library.models import Canary
from templates_app.serving.releases import Served, find
from templates_app.teams.access import Actor
from templates_app.usage.intake import ingest
from templates_app.usage.models import RenderCount
from templates_app.usage.times import QUARTER, to_ms

# Checking for alerts is the slow part, so it is done this seldom, and soon after each promotion.
CHECK_EVERY_HOURS = 7
FIRST_CHECK_HOURS = 1.5
GUARD_EVERY_CALLS = 40
STEP_S = (3, 20)


class Application:
    def __init__(self, actor: Actor, start: datetime) -> None:
        self._actor = actor
        self._start = start
        self._random = random.Random(1)
        self._simulator = _new_simulator()
        self._events: dict[str, list[Json]] = defaultdict(list)
        self._renders: Counter[tuple[int, int]] = Counter()
        self._checks = {start + timedelta(hours=hour) for hour in range(0, HOURS, CHECK_EVERY_HOURS)}

    def send(self, story: Story, chapter: Chapter, canary: Canary | None = None) -> None:
        """A label's calls. Nothing is stored until `report`, but for those that a guard must see."""
        served = find(self._actor, story.name, chapter.label)
        # A canary's stable side goes on with the cache that it had.
        if canary is None:
            self._simulator = _new_simulator()
        simulator = self._simulator
        self._checks.add(self._start + timedelta(hours=chapter.hours[0] + FIRST_CHECK_HOURS))
        events = self._events[story.name]
        for count, at in enumerate(self._arrivals(chapter), 1):
            simulator.clock.set(at.timestamp())
            values = {name: self._text(sentences) for name, sentences in story.sentences.items()}
            if story.agent:
                self._work(served, simulator, story.agent, values)
                continue
            draw = self._random.randrange(DRAWS) if served.canary else None
            side = served.side(draw)
            drops_markers = chapter.drops_markers and (canary is None or side is not served)
            self._call(side, simulator, values, draw=draw, drops_markers=drops_markers)
            if canary and served.canary and count % GUARD_EVERY_CALLS == 0:
                ingest.record(self._actor, events)
                events.clear()
                releases.guard(canary, at)
                served = find(self._actor, story.name, chapter.label)

    def _work(self, served: Served, simulator: Simulator, agent: Agent, values: Json) -> None:
        """One task of an agent on Claude: each reply and its tools' results go into the next render."""
        simulator.configure(
            tool_steps=self._random.randint(*agent.tool_steps), parallel_calls=2, thinking=True
        )
        steps: list[Json] = []
        render_id = None
        while True:
            render_id, reply = self._call(served, simulator, values | {agent.placeholder: steps}, render_id)
            results = [
                {"type": "tool_result", "tool_use_id": block["id"], "content": self._text(agent.results)}
                for block in reply["content"]
                if block["type"] == "tool_use"
            ]
            if not results:
                return
            steps += [
                {"role": "assistant", "content": reply["content"]},
                {"role": "user", "content": results},
            ]
            simulator.clock.advance(self._random.uniform(*STEP_S))

    def _call(
        self,
        served: Served,
        simulator: Simulator,
        values: Json,
        continues: str | None = None,
        *,
        draw: int | None = None,
        drops_markers: bool = False,
    ) -> tuple[str, Json]:
        release, at = served.release, datetime.fromtimestamp(simulator.clock.now(), UTC)
        previous = read_render_id(release.team_key, continues) if continues else None
        render = release.describe(release.ready(served.renderer, values, previous), previous, draw)
        request = _without_markers(render["request"]) if drops_markers else render["request"]
        reply = simulator.handle(render["path"], request).json
        latency_ms = self._latency_ms(simulator.calls[-1])
        self._events[release.template].append(
            {"render_id": render["render_id"], "usage": reply, "at": at, "latency_ms": latency_ms}
        )
        self._renders[served.version.pk, to_ms(at) // QUARTER * QUARTER] += 1
        return render["render_id"], reply

    def report(self) -> None:
        """In the order of time, with the checks for alerts that a worker would have made."""
        waiting = sorted(chain.from_iterable(self._events.values()), key=itemgetter("at"))
        checks = sorted(self._checks)
        for _, batch in groupby(waiting, lambda event: bisect(checks, event["at"])):
            events = list(batch)
            ingest.record(self._actor, events)
            watch.check(self._actor.team, now=events[-1]["at"])
        RenderCount.objects.bulk_create(
            RenderCount(version_id=version_id, start_ms=start_ms, renders=count)
            for (version_id, start_ms), count in self._renders.items()
        )

    def _arrivals(self, chapter: Chapter) -> Iterator[datetime]:
        hour, last = chapter.hours
        while (hour := hour + self._random.uniform(0.2, 1.8) / chapter.calls_per_hour) < last:
            yield self._start + timedelta(hours=hour)

    def _text(self, sentences: list[str]) -> str:
        body = " ".join(self._random.choices(sentences, k=self._random.randint(4, 12)))
        return f"No. {self._random.randrange(10**6)}: {body}"

    def _latency_ms(self, call: Call) -> int:
        """The simulator answers at once, so this is made up: it grows with the tokens that were not read."""
        return round((400 + (call.input_tokens - call.read_tokens) / 8) * self._random.uniform(0.8, 1.2))


def _new_simulator() -> Simulator:
    return Simulator(clock=Clock(frozen=True), log_size=1, implicit_hit_rate=0.92)


def _without_markers(value: Any) -> Any:
    """What a gateway that knows nothing of caching makes of a request."""
    if isinstance(value, dict):
        return {key: _without_markers(item) for key, item in value.items() if "cache" not in key}
    return list(map(_without_markers, value)) if isinstance(value, list) else value
