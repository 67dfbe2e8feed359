"""Reduces one template's requests to records, as the second pass meets them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import orjson

from ondol.audit.logged import LoggedMessage, LoggedRequest
from ondol.audit.pricing.records import Dialogue, LoggedBill, RequestRecord, TurnEnd
from ondol.audit.pricing.sent import BYTES_PER_TOKEN, SentPart, message_part, sent_prefixes, utf8
from ondol.audit.pricing.shakes import ShakeFinder
from ondol.audit.pricing.tools import ToolReader
from ondol.catalog import Catalog, Model
from ondol.catalog.rates import STANDARD_TIERS
from ondol.compiler import CompiledMessage, CompiledSpec, Hole, Text
from ondol.compiler.names import names_in
from ondol.dialects import DIALECTS, Usage
from ondol.dialects.usage import string
from ondol.economics.cost import bill
from ondol.jsontext import Json
from ondol.rules.file_tokens import value_tokens
from ondol.sandbox.budget import RenderBudget
from ondol.sandbox.printing import to_text
from ondol.sandbox.program import ProgramError
from ondol.spec import Placeholder
from ondol.tiers import Tier
from ondol.tokens import count_each

SAMPLED_REQUESTS = 30
"""So many of a template's first requests are read for their tokens and for what shakes a prefix."""

_SAMPLED_CHARACTERS = 1000
_LAST_TURNS = 5


def variables_in(compiled: CompiledSpec, hole: Hole) -> list[str]:
    """What it prints counts as the first one's."""
    read = [] if hole.is_bare else [each.name for each in names_in([hole.statement]).reads]
    return list(dict.fromkeys(name for name in read if name in compiled.inputs)) or [hole.variable]


class Recorder:
    def __init__(self, compiled: CompiledSpec, catalog: Catalog, now: float, most_cases: int) -> None:
        self.compiled = compiled
        self.names = [name for name, each in compiled.inputs.items() if not each.is_placeholder]
        self.models = Counter[str]()
        self.untimed = Counter[str]()
        self.reproduced = self.logged_in_part = 0
        self.shakes = ShakeFinder()
        self.cases: dict[int, Json] = {}
        self._catalog, self._now, self._most_cases = catalog, now, most_cases
        self._holes = [
            [
                (each.is_bare, self.names.index(variables_in(compiled, each)[0]))
                for each in (message.pieces if isinstance(message, CompiledMessage) else ())
                if isinstance(each, Hole)
            ]
            for message in compiled.messages
        ]
        self._has_text = [
            isinstance(message, CompiledMessage)
            and any(
                isinstance(each, Text) and (each.text.strip() or each.attachment) for each in message.pieces
            )
            for message in compiled.messages
        ]
        self._files = [(slot, name) for slot, name in enumerate(self.names) if name in compiled.file_inputs]
        self._tools = ToolReader(compiled.spec, self.shakes)
        self._sampled = [[1.0, BYTES_PER_TOKEN] for _ in range(len(self.names) + 1)]

    @property
    def tokens_per_byte(self) -> list[float]:
        """For each of a record's `sizes`, in the sample."""
        return [tokens / size for tokens, size in self._sampled]

    def record(self, request: LoggedRequest, values: Mapping[str, Any] | None) -> RequestRecord:
        at, answer = request.at, request.answer()
        model = self._catalog.model(request.model)
        tier = answer[0].tier if answer else string(request.settings.get("service_tier"))
        tier = "batch" if request.is_batch else None if tier in STANDARD_TIERS else tier
        usage = answer[1] if answer and answer[1].input_tokens else None
        self.models[model.name] += 1
        self.untimed[model.name] += at is None
        # The provider adds text of its own: what it has stored, or a server tool's further turns.
        is_partial = request.names_stored_text or bool(usage and (usage.summed or usage.extras.turns != 1))
        self.logged_in_part += is_partial
        tools = self._tools.read(request)
        parts = [message_part(message, model) for message in request.messages]
        digests, sizes, dialogue = None, list[int](), None
        if values is not None and (printed := self._printed(values)) is not None:
            digests, sizes, dialogue = self._measure(request, values, printed, parts, model)
        return RequestRecord(
            at=at,
            model=model.name,
            tier=tier,
            session=hash(request.session) if request.session else None,
            size=tools.part.size + sum([part.size for part in parts]),
            sent=sent_prefixes(request, [tools.part, *parts], model),
            tools=tools.digest,
            extra_tool_tokens=tools.extra_tokens,
            digests=digests,
            sizes=sizes,
            keeps_its_cost=digests is None or is_partial,
            bill=self._bill(usage, model, tier, at or self._now) if usage else None,
            dialogue=dialogue,
        )

    def _bill(self, usage: Usage, model: Model, tier: str | None, at: float) -> LoggedBill:
        billed = bill(
            usage,
            lambda other, tokens: self._catalog.rates(
                model.name if other is None else f"{model.dialect}:{other}", at, tokens, tier
            ),
        )
        cost, uncached = (billed.cost_usd, billed.uncached_usd) if billed else (None, None)
        return LoggedBill(usage.input_tokens, usage.cache_read_tokens, cost, uncached)

    def _printed(self, values: Mapping[str, Any]) -> list[list[str]] | None:
        """The text of each message's holes. None if Ondol would refuse to render that much."""
        printed, names = [], self.names
        try:
            for message, holes in zip(self.compiled.messages, self._holes, strict=True):
                if isinstance(message, CompiledMessage) and message.needs_program:
                    computed = message.computed_holes(values, Tier.REQUEST, RenderBudget())
                printed.append(
                    [
                        to_text(values.get(names[slot])) if is_bare else next(computed)
                        for is_bare, slot in holes
                    ]
                )
        except ProgramError:
            return None
        return printed

    def _measure(
        self,
        request: LoggedRequest,
        values: Mapping[str, Any],
        printed: list[list[str]],
        parts: list[SentPart],
        model: Model,
    ) -> tuple[list[int], list[int], Dialogue | None]:
        self.reproduced += 1
        digests = [digest(values.get(name)) for name in self.names]
        sizes = [0] * (len(digests) + 1)
        histories, start = [], 0
        for index, (message, texts) in enumerate(zip(self.compiled.messages, printed, strict=True)):
            for (_, slot), text in zip(self._holes[index], texts, strict=True):
                sizes[slot] += len(text) if text.isascii() else len(utf8(text))
            if isinstance(message, Placeholder):
                stop = min(start + len(values.get(message.placeholder) or ()), len(parts))
                histories.append(range(start, stop))
                start = stop
            else:
                start += self._has_text[index] or any(text.strip() for text in texts)
        for slot, name in self._files:
            sizes[slot] = value_tokens(model, values.get(name)) * BYTES_PER_TOKEN
        sizes[-1] = sum([parts[at].size for history in histories for at in history])
        dialogue = _dialogue(request.messages, parts, histories, model) if histories else None
        if self.reproduced <= SAMPLED_REQUESTS:
            last = [
                parts[at].data
                for history in histories
                for at in history[-2:]
                if not request.messages[at].files
            ]
            self._sample(printed, last)
        if len(self.cases) < self._most_cases:
            self.cases.setdefault(hash((*digests, dialogue)), dict(values))
        return digests, sizes, dialogue

    def _sample(self, printed: list[list[str]], turns: list[bytes]) -> None:
        samples = [(-1, data[:_SAMPLED_CHARACTERS].decode(errors="ignore")) for data in turns]
        for holes, texts in zip(self._holes, printed, strict=True):
            for (_, slot), text in zip(holes, texts, strict=True):
                if (slot, self.names[slot]) not in self._files:
                    self.shakes.see_value(self.names[slot], text)
                    samples.append((slot, text[:_SAMPLED_CHARACTERS]))
        counts = count_each([utf8(text).decode() for _, text in samples])
        for (slot, text), tokens in zip(samples, counts, strict=True):
            self._sampled[slot][0] += tokens
            self._sampled[slot][1] += len(utf8(text))


def digest(value: object) -> int:
    return hash(value if type(value) is str else orjson.dumps(value))


def _dialogue(
    messages: list[LoggedMessage], parts: list[SentPart], histories: list[range], model: Model
) -> Dialogue:
    """It keeps the last ends of turns, in the first history and after it: no other can be marked or read."""
    role, first = DIALECTS[model.dialect].messages.role, histories[0]
    start, stop = first.start, histories[-1].stop
    replies = [
        each.role == "assistant" or (each.role == "tool" and role(each.native) == "assistant")
        for each in messages
    ]
    left = sum([parts[at].size for history in histories for at in history])
    early: list[tuple[int, int, bool, bool]] = []
    late: list[tuple[int, int, bool, bool]] = []
    exchanges: list[int | None] = [None, None]
    key = opening = 0
    for at in range(start, len(parts)):
        key = hash((key, parts[at].data))
        opening = opening or key
        if at >= stop:
            continue
        for history in histories:
            left -= parts[at].size * (at in history)
        if replies[at] and at + 1 < len(parts) and not replies[at + 1]:
            exchanges.append(hash((parts[at].data, parts[at + 1].data)))
        if at + 1 in (first.stop, stop) or replies[at] != replies[at + 1]:
            (early if at in first else late).append((key, left, replies[at], at in first))
    first_digests = (opening, digest(messages[start].text)) if start < len(messages) else ()
    ends = tuple(map(TurnEnd._make, (*early[-_LAST_TURNS:], *late[-_LAST_TURNS:])))
    return Dialogue(ends, key, first_digests, exchanges[-1], exchanges[-2])
