"""The prefixes that a recorded request would have under a spec, worked out with no text to render.

The survey says where the spec's breakpoints stand. A prefix's key is made of the digests of the variables
before it, and its length of their sizes. A conversation is marked as `PendingRequest` marks it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ondol.audit.pricing.recording import variables_in
from ondol.audit.pricing.records import RequestRecord
from ondol.audit.pricing.scale import TokenScale
from ondol.compiler import Hole
from ondol.economics.policy import AUTOMATIC
from ondol.economics.prefix_cache import Prefix
from ondol.rules.survey import Item, Survey
from ondol.tiers import Tier

Ttls = Mapping[Tier, str | None]
"""None for a tier with no marker."""


class _Stretch(NamedTuple):
    """Consecutive items of a spec."""

    fixed_tokens: float
    per_byte: list[tuple[int, float]]
    """The slot of each variable that it prints, and its tokens for each of that variable's bytes."""
    slots: list[int]
    """Of all the variables that it reads."""

    def tokens(self, record: RequestRecord) -> float:
        return self.fixed_tokens + sum([record.sizes[slot] * tokens for slot, tokens in self.per_byte])


def fixed_tokens_of(survey: Survey) -> int:
    """Text inside a loop or a branch is left out: a record counts it as a variable's."""
    return survey.setting_tokens + sum(item.tokens for item in survey.items if not item.variable)


class SpecPrefixes:
    """`found` is the survey of the spec that made the records, and `names` are its variables."""

    def __init__(
        self, survey: Survey, found: Survey, names: list[str], scale: TokenScale, replays_turns: bool
    ) -> None:
        self.survey, self._scale = survey, scale
        model, items = survey.model, survey.items
        self._variables = _variables_by_item(survey, names)
        self._uses = Counter(read[0] for read in _variables_by_item(found, names).values())
        uses = Counter(read[0] for read in self._variables.values())
        # A fix adds a little text, and may print once what was printed twice.
        self._added = _Stretch(
            (fixed_tokens_of(survey) - fixed_tokens_of(found)) * scale.per_fixed_token,
            [
                (slot, scale.per_byte[slot] * (uses[slot] / before - 1))
                for slot, before in self._uses.items()
                if uses[slot] not in (0, before)
            ],
            [],
        )
        histories = [at for at, item in enumerate(items) if item.segment.is_history]
        head = histories[0] if histories else len(items)
        if model.markers:
            ends = [
                (point.tier, len(before)) for point, before in survey.prefixes if point.tier < Tier.HISTORY
            ]
        else:
            holes = [at for at in range(head) if items[at].variable]
            ends = [(Tier.REQUEST if number else Tier.FIXED, at) for number, at in enumerate([*holes, head])]
        starts = [0, *(end for _, end in ends)]
        self._borders = [
            (tier, self._stretch(items[start:end])) for start, (tier, end) in zip(starts, ends, strict=False)
        ]
        self._setting_tokens = survey.setting_tokens * scale.per_fixed_token
        self._before_history = self._stretch(items[starts[-1] : head])
        self._between = self._stretch(items[head : histories[-1]] if histories else [])
        after = items[histories[-1] + 1 :] if histories else []
        self._after = self._stretch(after)
        # A turn that the fix rewrote is not the one that the next request's history holds.
        self._is_rewritten = _after_history(survey) != _after_history(found)
        self._marks_end = not after or not model.markers or (replays_turns and not self._is_rewritten)
        self._has_tail = bool(after)
        self._marks_replies = (
            survey.renderer.dialect.marks_assistant or model.claude_markers or not model.markers
        )

    @property
    def tiers(self) -> list[Tier]:
        """Of the prefixes that come before a conversation's."""
        return [tier for tier, _ in self._borders]

    @property
    def fixed_tokens(self) -> int:
        """Of the prefix that every request shares."""
        shared = [stretch.fixed_tokens for tier, stretch in self._borders[:1] if tier == Tier.FIXED]
        return round(self._setting_tokens + shared[0]) if shared else 0

    def of(self, record: RequestRecord, tokens: int, ttls: Ttls) -> tuple[int, list[Prefix]]:
        """The request's tokens under this spec, given those that it had, and its prefixes."""
        digests, tokens = record.digests or [], max(1, tokens + round(self._added.tokens(record)))
        key = record.tools
        length = self._setting_tokens + record.extra_tool_tokens * self._scale.per_fixed_token
        prefixes: list[Prefix] = []
        for tier, stretch in self._borders:
            key = hash((key, *[digests[slot] for slot in stretch.slots]))
            length += stretch.tokens(record)
            prefixes.append((key, min(round(length), tokens), ttls.get(tier)))
        if record.dialogue:
            key = hash((key, *[digests[slot] for slot in self._before_history.slots]))
            prefixes += self._of_conversation(record, key, tokens, ttls.get(Tier.HISTORY))
        if self.survey.model.markers:
            return tokens, prefixes
        step = self.survey.model.cache_step_tokens
        return tokens, [(key, length - length % step, AUTOMATIC) for key, length, _ in prefixes]

    def _of_conversation(
        self, record: RequestRecord, head: int, tokens: int, ttl: str | None
    ) -> list[Prefix]:
        assert record.dialogue and record.digests is not None
        ends, whole = record.dialogue.ends, record.dialogue.key
        late = head
        if self._is_rewritten and self._between.slots:
            late = hash((head, *[record.digests[slot] for slot in self._between.slots]))
        last = tokens - self._after.tokens(record)
        first = last - self._between.tokens(record)
        markable = [end for end in ends if self._marks_replies or not end.is_reply]
        marked = (*markable[-1:], *[end for end in markable if end.in_first_history][-1:])
        prefixes: list[Prefix] = []
        if self._before_history.fixed_tokens or self._before_history.slots:
            # While the history is empty, its marker stands on what comes before it.
            length = round(first - record.sizes[-1] * self._scale.per_byte[-1])
            prefixes.append((head, length, None if any(end.in_first_history for end in markable) else ttl))
        for end in markable:
            key, left, _, is_early = end
            length = round((first if is_early else last) - left * self._scale.per_byte[-1])
            prefixes.append((hash((head if is_early else late, key)), length, ttl if end in marked else None))
        if self._has_tail and (self._marks_end or not any(end.is_reply for end in ends)):
            own = [record.digests[slot] for slot in self._after.slots] if self._is_rewritten else []
            prefixes.append((hash((late, whole, *own)), tokens, ttl))
        return prefixes

    def _stretch(self, items: Sequence[Item]) -> _Stretch:
        reads = [self._variables[id(item)] for item in items if id(item) in self._variables]
        per_byte = [(slot, self._scale.per_byte[slot] / (self._uses[slot] or 1)) for slot, *_ in reads]
        slots = dict.fromkeys(slot for read in reads for slot in read)
        fixed_tokens = sum(item.tokens for item in items if not item.variable)
        return _Stretch(fixed_tokens * self._scale.per_fixed_token, per_byte, list(slots))


def _variables_by_item(survey: Survey, names: list[str]) -> dict[int, list[int]]:
    """The slots that each hole reads, by the item's id."""
    holes = ((item, item.piece) for item in survey.items if isinstance(item.piece, Hole))
    read = {id(item): variables_in(survey.compiled, hole) for item, hole in holes}
    return {item: [names.index(name) for name in own] for item, own in read.items()}


def _after_history(survey: Survey) -> list[object]:
    messages = survey.compiled.spec.messages
    return [messages[each.index] for each in survey.renderer.outline if each.follows_history]


def replays_turns(records: Sequence[RequestRecord]) -> bool:
    """Whether histories hold the last turn as it was sent, and not the bare question."""
    dialogues = [each.dialogue for each in records if each.dialogue]
    wholes = {each.key for each in dialogues}
    return any(end.key in wholes for each in dialogues for end in each.ends)
