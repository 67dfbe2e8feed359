"""A prompt as the things that a fix can move: each message's top-level statements, and placeholders."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from jinja2 import nodes

from ondol.compiler import CompiledMessage, Hole
from ondol.compiler.names import Names, names_in
from ondol.compiler.tree import find_all
from ondol.rules.avoidable import Avoidable
from ondol.rules.fixes.blocks import Blocks
from ondol.rules.survey import Item, Survey
from ondol.tiers import Tier

INCLUDE = re.compile(r"""\{%[-+]?\s*include\s+["']([^"']+)["']""")

_LABEL_TOKENS = 12
_SPACING_FILTERS = ("trim", "indent")


@dataclass(eq=False)
class Unit:
    survey: Survey
    index: int
    statement: nodes.Node | None
    long_run: int
    items: list[Item] = field(default_factory=list)
    tokens: int = 0
    """Of the fixed text that some layout could cache."""

    @property
    def message(self) -> CompiledMessage:
        message = self.survey.compiled.messages[self.index]
        assert isinstance(message, CompiledMessage)
        return message

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Its start and end in the message's text."""
        assert self.statement
        return self.bounds_of(self.statement)

    @property
    def source(self) -> str:
        return self.message.source.text[slice(*self.bounds)]

    def bounds_of(self, statement: nodes.Node) -> tuple[int, int]:
        start, end = self.survey.compiled.sources.statement_at(statement.lineno)
        return start - self.message.source.base, end - self.message.source.base

    @cached_property
    def tier(self) -> Tier:
        return max(item.tier for item in self.items)

    @property
    def is_history(self) -> bool:
        return self.statement is None and self.tier == Tier.HISTORY

    @property
    def is_long(self) -> bool:
        return self.tokens > self.long_run

    @property
    def carries_long_text(self) -> bool:
        return sum(item.tokens for item in self.items) > self.survey.settings.long_run

    @property
    def includes_long_text(self) -> bool:
        """Whether it is a partial with long fixed text of its own, which a move would take along."""
        sources = self.survey.compiled.sources
        of_partials = (
            item.tokens
            for item in self.items
            if item.piece and not item.variable and sources.at(item.piece.span.start).partial
        )
        return sum(of_partials) > self.survey.settings.long_run

    @cached_property
    def names(self) -> Names:
        return names_in([self.statement] if self.statement else [])

    @cached_property
    def variables(self) -> list[str]:
        """The variables that it depends on and that change with each request."""
        inputs = self.survey.compiled.inputs
        found = dict.fromkeys(
            [*(item.variable for item in self.items), *(read.name for read in self.names.reads)]
        )
        return [name for name in found if name and name in inputs and inputs[name].tier >= Tier.HISTORY]

    @property
    def stays(self) -> bool:
        """Whether its long text can stay in place while its values are taken out."""
        return self.is_long and bool(self.nested_prints or self.only_prints_in_partial)

    @cached_property
    def only_prints_in_partial(self) -> bool:
        """Whether it is an `include` whose per-request variables are only ever a plain `{{ name }}`."""
        holes = [
            item.piece for item in self.items if isinstance(item.piece, Hole) and item.tier == Tier.REQUEST
        ]
        if not (holes and all(hole.is_bare for hole in holes) and INCLUDE.match(self.source)):
            return False
        reads = [read for read in self.names.reads if read.name in self.variables]
        return len(reads) == len({id(hole.statement) for hole in holes})

    @cached_property
    def nested_prints(self) -> list[nodes.Node]:
        """The tags, branches and loops inside it that print per-request variables, to take out one by one.

        Empty unless each can stand alone, and the unit uses such variables nowhere else.
        """
        if self.statement is None or isinstance(self.statement, nodes.Output):
            return []
        compiled = self.survey.compiled
        from_outside = {read.offset for read in self.names.reads}
        fast = {read.offset: read.name for read in self.names.reads if read.name in self.variables}
        prints, covered = [], set()
        for part in _printed_as_they_are([self.statement], set(fast)):
            names = names_in([part])
            offsets = {read.offset for read in names.reads}
            if (
                offsets & fast.keys()
                and offsets <= from_outside
                and self.names.sets.isdisjoint(read.name for read in names.reads)
                and not (names.sets or part is self.statement or compiled.sources.at(part.lineno).partial)
            ):
                prints.append(part)
                covered |= offsets
        return prints if covered >= fast.keys() and set(fast.values()) == set(self.variables) else []


def _printed_as_they_are(body: list[nodes.Node], fast: set[int]) -> Iterator[nodes.Node]:
    """The statements whose text reaches the prompt unchanged. `fast` holds the offsets of per-request names.

    That leaves out what a macro or a `set` captures, a loop's `else`, and what a filter rewrites. A branch or
    a loop over per-request data counts as one statement.
    """

    def reads_fast(*parts: nodes.Node | None) -> bool:
        return any(name.lineno in fast for name in find_all([each for each in parts if each], nodes.Name))

    for statement in body:
        match statement:
            case nodes.Output():
                yield statement
            case nodes.If() if reads_fast(statement.test, *(branch.test for branch in statement.elif_)):
                yield statement
            case nodes.For() if reads_fast(statement.iter, statement.test):
                yield statement
            case nodes.If():
                yield from _printed_as_they_are([*statement.body, *statement.elif_, *statement.else_], fast)
            case nodes.For() | nodes.With():
                yield from _printed_as_they_are(statement.body, fast)
            case nodes.FilterBlock(filter=nodes.Filter(node=None, name=name)) if name in _SPACING_FILTERS:
                yield from _printed_as_they_are(statement.body, fast)


class Units:
    """A prompt's units, in order.

    `anchor` is the last one worth caching, so a fix moves per-request variables to after it. A short closing
    instruction does not count as worth caching, and so can stay last, unless `strict` counts all but labels.
    Text in a unit that is itself per-request counts if its values can be taken out, or with `sliced` always.
    """

    def __init__(self, survey: Survey, strict: bool = False, sliced: bool = False) -> None:
        self.survey = survey
        self.avoidable = Avoidable(survey)
        long_run = _LABEL_TOKENS if strict else survey.settings.long_run
        self.blocks_of = cache(lambda message: Blocks(message, survey.compiled.sources))
        self.all: list[Unit] = []
        for item in survey.items:
            if survey.continues_last_turn(item):
                continue
            index, statement = item.segment.index, item.piece.origin if item.piece else None
            if not self.all or self.all[-1].index != index or self.all[-1].statement is not statement:
                self.all.append(Unit(survey, index, statement, long_run))
            self.all[-1].items.append(item)
            self.all[-1].tokens += self.avoidable.tokens_of(item)
        self.anchor_at = self._find_anchor(strict, sliced)

    @property
    def anchor(self) -> Unit | None:
        return self.all[self.anchor_at] if self.anchor_at >= 0 else None

    @property
    def after_anchor(self) -> list[Unit]:
        return self.all[self.anchor_at + 1 :]

    @property
    def misplaced(self) -> list[Unit]:
        """The units that must move to after the anchor. If that is a history, earlier histories stay."""
        units = self._fast_up_to(self.anchor_at)
        anchor = self.anchor
        if anchor and anchor.is_history:
            units = [unit for unit in units if not unit.is_history]
        return [unit for unit in units if unit.statement or unit is not anchor]

    @property
    def in_the_way(self) -> list[Unit]:
        """The per-request units that keep long text from being cached."""
        long = (at for at, unit in enumerate(self.all) if unit.carries_long_text)
        return self._fast_up_to(max([self.anchor_at, *long]))

    def _fast_up_to(self, last: int) -> list[Unit]:
        return [unit for unit in self.all[: last + 1] if unit.tier >= Tier.HISTORY]

    def _find_anchor(self, strict: bool, sliced: bool) -> int:
        fast = (at for at, unit in enumerate(self.all) if unit.tier == Tier.REQUEST)
        first_fast = next(fast, len(self.all))
        settings = self.survey.settings
        keep_last, label = 0 if strict else settings.long_run, min(_LABEL_TOKENS, settings.stranded_tokens)
        tokens_from_here = run = 0
        for at, unit in reversed(list(enumerate(self.all))):
            if unit.tier == Tier.REQUEST and not (unit.tokens > label if sliced else unit.stays):
                run = 0
                continue  # None of its text can stay in the prefix.
            tokens_from_here += unit.tokens
            run = run * strict + unit.tokens  # Many short examples make a long text too.
            is_slow_after_fast = unit.tier > Tier.FIXED and at > first_fast
            if is_slow_after_fast or (tokens_from_here > keep_last and run > label):
                return at
        return -1
