"""A compiled spec, measured on one model: the facts that rules, fixes and the layout all read."""

from dataclasses import dataclass
from functools import cached_property

import orjson

from ondol.catalog.model import Model
from ondol.compiler import CompiledMessage, CompiledSpec, Hole, Text
from ondol.compiler.sources import Span
from ondol.errors import Position
from ondol.rendering import Renderer
from ondol.rendering.outline import Segment, own_tier
from ondol.rendering.pending import TOOLS, TextCell
from ondol.rules.carried import CarriedText
from ondol.rules.file_tokens import file_tokens, value_tokens
from ondol.rules.report import Layout, LayoutBreakpoint, LayoutSpan, RuleSettings, SpanKind
from ondol.sandbox.printing import to_text
from ondol.spec import Placeholder, ToolTurn
from ondol.tiers import Breakpoint, Tier
from ondol.tokens import count_each, count_tokens

_MOST_SPANS = 10_000


@dataclass(slots=True)
class Item:
    """One piece of a message, a placeholder, or a tool turn."""

    segment: Segment
    piece: Text | Hole | None
    tier: Tier = Tier.FIXED
    variable: str | None = None
    tokens: int = 0
    """Of fixed text."""
    counts_example: bool = True

    @property
    def in_tail(self) -> bool:
        return self.segment.tier >= Tier.HISTORY

    @property
    def kind(self) -> SpanKind:
        if self.in_tail:
            return "variable" if self.variable else "stranded"
        return "fixed" if self.segment.tier == Tier.FIXED else "slow"


def _count_examples_once(items: list[Item]) -> None:
    """`{{ doc.title }}` and `{{ doc.body }}` share one example. Only `{{ doc }}` prints it all each time."""
    holes = [(item, item.piece) for item in items if isinstance(item.piece, Hole)]
    counted = {hole.variable for _, hole in holes if hole.is_bare}
    for item, hole in holes:
        item.counts_example = hole.is_bare or hole.variable not in counted
        counted.add(hole.variable)


class Survey:
    def __init__(self, compiled: CompiledSpec, model: Model, settings: RuleSettings) -> None:
        self.compiled = compiled
        self.model = model
        self.settings = settings
        self.renderer = Renderer(compiled, model)
        self.items = self._measure()
        self.tail = [item for item in self.items if item.in_tail]
        self.stranded_tokens = sum(item.tokens for item in self.tail)
        self.setting_tokens = self._count_settings()
        self.all_fixed_tokens = self.setting_tokens + sum(item.tokens for item in self.items)
        self.prefixes = self._find_prefixes()
        """Each breakpoint, with the items before it."""

    @property
    def cacheable_tokens(self) -> int:
        before = [items for point, items in self.prefixes if point.tier < Tier.HISTORY]
        return self.setting_tokens + sum(item.tokens for item in before[-1]) if before else 0

    def position(self, item: Item) -> Position:
        if not item.piece:
            return Position(item.segment.index)
        return self.compiled.sources.position(item.piece.span, item.piece.origin.lineno)

    def end_of(self, prefix: list[Item]) -> Position:
        """A prefix of tools alone ends where the first message starts."""
        return (
            self.position(prefix[-1])
            if prefix
            else Position(self.items[0].segment.index if self.items else 0)
        )

    def continues_last_turn(self, item: Item) -> bool:
        """A history that follows the last user message holds an agent's steps, and belongs where it is."""
        return item.tier == Tier.HISTORY and self._last_question < item.segment.index

    @cached_property
    def _last_question(self) -> int:
        """The last user message's index if it changes with each request, or else the message count."""
        of_user = [item for item in self.items if item.segment.role == "user"]
        last = [item for item in of_user if item.segment.index == of_user[-1].segment.index]
        asks = any(item.tier == Tier.REQUEST for item in last)
        return last[0].segment.index if asks else len(self.compiled.messages)

    def size_of(self, item: Item) -> int:
        return item.tokens + (self.example_tokens.get(item.variable or "", 0) if item.counts_example else 0)

    @cached_property
    def example_tokens(self) -> dict[str, int]:
        declared = {name: each.declared for name, each in self.compiled.inputs.items()}
        samples = {
            name: each.default if each.example is None else each.example for name, each in declared.items()
        }
        samples = {name: sample for name, sample in samples.items() if sample is not None}
        files = self.compiled.file_inputs & samples.keys()
        texts = {name: to_text(sample) for name, sample in samples.items() if name not in files}
        counts = dict(zip(texts, count_each(texts.values()), strict=True))
        return counts | {name: value_tokens(self.model, samples[name]) for name in files}

    def constant_tokens(self, name: str) -> int:
        if (value := self.compiled.constants.get(name)) is None:
            return 0
        has_files = name in self.compiled.file_inputs
        return value_tokens(self.model, value) if has_files else count_tokens(to_text(value))

    def layout(self) -> Layout:
        totals = dict.fromkeys(["fixed", "slow", "variable"], 0)
        for item in self.items:
            kind = "variable" if item.in_tail else item.kind
            totals[kind] += self.size_of(item) - (item.tokens if item.in_tail else 0)
        breakpoints = [
            LayoutBreakpoint(
                tier=str(point.tier),
                position=self.end_of(items),
                tokens=self.setting_tokens + sum(map(self.size_of, items)),
                ttl=point.ttl,
            )
            for point, items in self.prefixes
        ]
        used = dict.fromkeys(item.variable for item in self.items)
        return Layout(
            prefix_tokens=breakpoints[0].tokens if breakpoints else 0,
            cacheable_tokens=self.cacheable_tokens,
            fixed_tokens=self.setting_tokens + totals["fixed"],
            slow_tokens=totals["slow"],
            variable_tokens=totals["variable"],
            stranded_tokens=self.stranded_tokens,
            unsized=[name for name in used if name and name not in self.example_tokens],
            min_tokens=self.model.min_tokens,
            spans=self._spans(),
            breakpoints=breakpoints,
        )

    def _measure(self) -> list[Item]:
        items, texts = [], {}
        carried: dict[int, CarriedText] = {}
        for segment in self.renderer.outline:
            message = segment.message
            if isinstance(message, Placeholder):
                name, tier = message.placeholder, own_tier(self.compiled, message)
                items.append(Item(segment, None, tier, name if tier > Tier.FIXED else None))
                texts[len(items) - 1] = to_text(self.compiled.constants.get(name))
            elif isinstance(message, ToolTurn):
                texts[len(items)] = to_text(
                    [call.model_dump(exclude_defaults=True) for call in message.tool_calls]
                )
                items.append(Item(segment, None))
            for piece in segment.pieces:
                assert isinstance(message, CompiledMessage)
                if isinstance(piece, Text) and piece.attachment:
                    items.append(Item(segment, piece, tokens=file_tokens(self.model, piece.attachment)))
                    continue
                if isinstance(piece, Text):
                    texts[len(items)] = piece.text
                    items.append(Item(segment, piece))
                    continue
                items.append(Item(segment, piece, piece.tier, piece.variable))
                if not piece.is_bare:
                    if segment.index not in carried:
                        carried[segment.index] = CarriedText(message.body, self.constant_tokens)
                    items[-1].tokens = carried[segment.index].tokens_in(piece.statement)
        for index, tokens in zip(texts, count_each(texts.values()), strict=True):
            items[index].tokens = tokens
        _count_examples_once(items)
        return items

    def _count_settings(self) -> int:
        spec = self.compiled.spec
        loaded = [
            tool for tool in spec.tools if not (tool.defer_loading and self.renderer.dialect.defers_tools)
        ]
        tools = [
            tool.model_dump(include={"name", "description", "parameters"}) | tool.extra for tool in loaded
        ]
        parts = [*tools, *spec.provider_tools, spec.response_schema, spec.response_schema_labels]
        return sum(count_tokens(orjson.dumps(part).decode()) for part in parts if part)

    def _find_prefixes(self) -> list[tuple[Breakpoint, list[Item]]]:
        """Where a render puts its breakpoints, when no variable is empty."""
        outline = self.renderer.outline
        pending = self.renderer.new_request()
        for segment in outline:
            text = "".join(part if isinstance(part, str) else "value" for part in segment.parts) or "messages"
            pending.cells.append(TextCell(segment.index, segment.role or "user", text))
            if segment.ends_prefix:
                pending.end_prefix(segment.tier)
            elif segment.is_history:
                pending.add_messages(segment, [])
        if pending.history_ends:
            # The turn after the history is marked only if callers replay it, which no spec tells.
            pending.end_conversation(pending.history_ends[-1])
        counts = {id(item.segment): count for count, item in enumerate(self.items, 1)}
        ends = [[] if end == TOOLS else self.items[: counts[id(outline[end])]] for end, _ in pending.ends]
        return list(zip(self.renderer.breakpoints(pending), ends, strict=True))

    def _spans(self) -> list[LayoutSpan]:
        # A loop meets the same text again, and all of a partial lies at its tag.
        tokens: dict[tuple[int, Span | None, SpanKind, str | None], tuple[Item, int | None]] = {}
        for item in self.items:
            piece = item.piece
            span = self.compiled.sources.in_message(piece.span, piece.origin.lineno) if piece else None
            key = (item.segment.index, span, item.kind, item.variable)
            is_sized = not item.variable or item.variable in self.example_tokens
            first, before = tokens.get(key, (item, 0))
            tokens[key] = first, (before or 0) + self.size_of(item) if is_sized else None
            if len(tokens) == _MOST_SPANS:
                break
        return [
            LayoutSpan(kind=item.kind, position=self.position(item), tokens=count, variable=item.variable)
            for item, count in tokens.values()
        ]
