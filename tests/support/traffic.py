"""Applications with prompts built in code, the logs that they write, and the same traffic through Ondol.

The simulator bills both, so an audit of the log can be held against what its own specs then cost.
"""

import random
import re
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from unittest import mock

import orjson

from ondol.audit.auditing import audit
from ondol.audit.logs import Log
from ondol.audit.recovery import recover
from ondol.catalog import Catalog, Override, ttl_seconds
from ondol.compiler import compile_spec
from ondol.dialects import DIALECTS
from ondol.economics.cost import cost_usd, uncached_cost_usd
from ondol.economics.policy import next_ping_at
from ondol.rendering import Renderer
from ondol.simulator import Clock, Simulator, count_tokens
from ondol.spec import Spec

START = datetime(2027, 1, 2, tzinfo=UTC).timestamp()
CATALOG = Catalog()
_WORDS = re.findall(
    r"\w+",
    """account address after amount answer before billing card change check claim customer damage date
    delivery detail discount email every fault first free gift help invoice item label late limit
    message never note number offer order parcel payment policy price product reason receipt refund
    repair reply return sale service size stock store support team ticket tracking warranty week
    when with""",
)


def words(rng, size):
    return " ".join(rng.choices(_WORDS, k=size))


def rules(rng, size):
    return "\n".join(words(rng, 12).capitalize() + "." for _ in range(size // 12))


def tool_step(dialect, call_id, result):
    arguments = {"order": call_id}
    if dialect == "anthropic":
        call = {"type": "tool_use", "id": call_id, "name": "find", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    if dialect == "bedrock":
        call = {"toolUse": {"toolUseId": call_id, "name": "find", "input": arguments}}
        answer = {"toolResult": {"toolUseId": call_id, "content": [{"text": result}]}}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    if dialect == "gemini":
        call = {"functionCall": {"name": "find", "args": arguments}, "thoughtSignature": "c2ln"}
        answer = {"functionResponse": {"name": "find", "response": {"text": result}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [answer]}]
    function = {"name": "find", "arguments": orjson.dumps(arguments).decode()}
    if dialect == "openai":
        answer = {"type": "function_call_output", "call_id": call_id, "output": result}
        return [{"type": "function_call", "call_id": call_id, **function}, answer]
    call = {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    return [call, {"role": "tool", "tool_call_id": call_id, "content": result}]


@dataclass
class App:
    """`kind` is one of `KINDS`. `gap_s` is the mean time between its conversations' starts."""

    kind: str
    model: str
    gap_s: float
    seed: int = 0
    conversations: int = 30
    size: int | None = None
    """Of the fixed text, in words."""
    caching: str = "default"
    """Or `automatic`, which asks Claude to cache up to each request's end, or `markers` of its own."""

    KINDS = (
        "single",
        "variable first",
        "clock",
        "tenants",
        "list",
        "chat",
        "chat with a clock",
        "named chat",
        "chat with sources",
        "agent with a clock",
        "agent",
    )

    CACHING = ("default", "automatic", "markers")

    def __post_init__(self):
        self.dialect = self.model.partition(":")[0]
        rng = random.Random(f"{self.kind} {self.seed}")
        least = 4000 if self.dialect == "gemini" else 1000
        text = rules(rng, self.size or rng.randint(least, least + 2000))
        system = {
            "variable first": "Document: {{ document }}\n\n" + text,
            "clock": "Current time: {{ now }}\n\n" + text,
            "tenants": text + "\n\n<policy>\n{{ policy }}\n</policy>",
            "chat with a clock": "Current time: {{ now }}\n\n" + text,
            "agent with a clock": "Current time: {{ now }}\n\n" + text,
            "named chat": "Customer: {{ customer }}\n\n" + text,
        }.get(self.kind, text)
        asked = "Question: {{ question }}"
        if self.kind in ("list", "chat with sources"):
            asked = "Sources:\n{% for each in sources %}<source>{{ each }}</source>\n{% endfor %}\n" + asked
        messages = [{"role": "system", "content": system}, {"role": "user", "content": asked}]
        self.spec = {
            "model": self.model,
            "messages": messages,
        }
        self.spec["cache"] = {"ttl": "auto" if self.caching == "markers" else "off"}
        if "chat" in self.kind:
            messages.insert(1, {"placeholder": "history"})
        if "agent" in self.kind:
            messages.append({"placeholder": "history"})
            parameters = {"type": "object", "properties": {"order": {"type": "string"}}}
            self.spec["tools"] = [
                {"name": name, "description": words(rng, 30), "parameters": parameters}
                for name in ("find", "close")
            ]
            if self.dialect == "openai-chat":
                self.spec["params"] = {"effort": "none"}
        self.calls = sorted(self._calls(rng), key=lambda call: call[0])

    def _calls(self, rng):
        policies, ids, start = [rules(rng, rng.randint(300, 900)) for _ in range(3)], count(), START
        for _ in range(self.conversations):
            at = start = start + rng.expovariate(1 / self.gap_s)
            values = {
                "customer": f"{words(rng, 1).title()} {rng.getrandbits(24):x}",
                "document": words(rng, rng.randint(30, 300)),
                "policy": rng.choice(policies),
                "sources": [words(rng, rng.randint(20, 80)) for _ in range(rng.randint(1, 5))],
                "question": words(rng, rng.randint(5, 60)) + "?",
                "history": [],
            }
            for _ in range(rng.randint(2, 6) if "agent" in self.kind or "chat" in self.kind else 1):
                yield at, values | {"now": datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")}
                said = words(rng, rng.randint(30, 250))
                if "agent" in self.kind:
                    at += rng.uniform(2, 10)
                    values["history"] = values["history"] + tool_step(self.dialect, f"call_{next(ids)}", said)
                else:
                    at += rng.uniform(5, 30) + rng.expovariate(1 / min(self.gap_s, 200))
                    turns = [("user", f"Question: {values['question']}"), ("assistant", said)]
                    values["history"] = values["history"] + [{"role": r, "content": c} for r, c in turns]
                    values["sources"] = [words(rng, rng.randint(20, 80)) for _ in range(rng.randint(1, 5))]
                    values["question"] = words(rng, rng.randint(5, 60)) + "?"

    def lines(self):
        """Each request with its time and the simulator's answer."""
        renderer, simulator = renderer_of(self.spec), _simulator()
        for at, values in self.calls:
            rendered = renderer.render(values)
            body = dict(rendered.request)
            if self.caching != "markers":
                body.pop("prompt_cache_options", None)
            if self.caching == "automatic" and self.dialect == "anthropic":
                body["cache_control"] = {"type": "ephemeral"}
            answer = _send(simulator, at, rendered.path, body)
            yield {"time": at, "model": renderer.model.id, "request": body, "response": answer}


def renderer_of(spec):
    return Renderer(compile_spec(Spec.parse(spec)), CATALOG.model(spec["model"]))


def _simulator():
    return Simulator(clock=Clock(START, frozen=True), implicit_hit_rate=1, log_size=1)


def _send(simulator, at, path, body):
    simulator.clock.advance(at - simulator.clock.now())
    answer = simulator.handle(path, body)
    assert answer.status == 200, answer.json
    return answer.json


def write_log(path, lines, without=(), seed=0):
    """Shuffled, and `without` those fields."""
    lines = [{name: value for name, value in line.items() if name not in without} for line in lines]
    random.Random(seed).shuffle(lines)
    path.write_bytes(b"".join(orjson.dumps(line) + b"\n" for line in lines))
    return path


def billed(model, answers, output=True):
    """The cost of answers, each with its time, and their cost with no cache."""
    cost = uncached = 0
    for at, answer in answers:
        usage = DIALECTS[model.partition(":")[0]].usage(answer)
        usage.output_tokens *= output
        rates = CATALOG.rates(model, at, usage.input_tokens)
        cost, uncached = cost + cost_usd(usage, rates), uncached + uncached_cost_usd(usage, rates)
    return cost, uncached


def through_ondol(spec, calls, ttls=None, keep_alives=0):
    """The simulator's answers to renders of `spec`, and to the pings between them."""
    renderer, simulator, ttls = renderer_of(spec), _simulator(), ttls or {}
    answers, pings, used_at = [], [], None
    for at, values in calls:
        touched_at = used_at
        while used_at and keep_alives:
            touched_at = next_ping_at(ttl_seconds(ttls["fixed"]), keep_alives, used_at, touched_at)
            if touched_at is None or touched_at >= at:
                break
            ping = renderer.warm({}, ttls)
            pings.append((touched_at, _send(simulator, touched_at, ping.path, ping.request)))
        rendered, used_at = renderer.render(values, ttls), at
        answers.append((at, _send(simulator, at, rendered.path, rendered.request)))
    return answers, pings


def errors_of(app, path, knows="usage"):
    """By what share each of the audit's three costs misses the simulator's bill.

    The audit `knows` the logged `usage`, or only the simulator's `tokenizer`, or `nothing` of its counts.
    In the last case each cost is taken as a share of that with no cache.
    """
    lines, with_usage = list(app.lines()), knows == "usage"
    log = Log([write_log(path, lines, without=() if with_usage else ["response"])])
    with ExitStack() as stack:
        catalog = CATALOG
        if knows == "tokenizer":
            counted = mock.patch("toktok.batch_count", lambda texts, *_, **__: list(map(count_tokens, texts)))
            stack.enter_context(counted)
            catalog = Catalog(
                [Override.model_validate({"model": app.model, "capabilities": {"token_factor": 1}})]
            )
        (group,) = audit(log, catalog).groups
    assert (group.requests, group.not_reproduced) == (len(lines), 0)
    templates = recover(log)
    calls = sorted(((each.at, templates.match(each).values) for each in log), key=lambda call: call[0])
    as_it_is, uncached = billed(app.model, [(line["time"], line["response"]) for line in lines], with_usage)
    marked, _ = through_ondol(group.spec, calls)
    fixed, pings = through_ondol(group.fixed_spec or group.spec, calls, group.ttls, group.keep_alives)
    real = (
        as_it_is,
        billed(app.model, marked, with_usage)[0],
        billed(app.model, fixed, with_usage)[0] + billed(app.model, pings)[0],
    )
    scale = uncached / group.uncached_usd if knows == "nothing" else 1
    prices = group.as_it_is, group.with_breakpoints, group.with_fix
    return [price.cost_usd * scale / usd - 1 for price, usd in zip(prices, real, strict=True)]
