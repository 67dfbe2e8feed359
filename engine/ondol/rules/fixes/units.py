"""A prompt as the things that a fix can move: each message's top-level statements, and placeholders."""

from dataclasses import dataclass, field
from functools import cached_property

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.names import Names, names_in
from ondol.rules.survey import Item, Survey
from ondol.tiers import Tier

_LABEL_TOKENS = 12


@dataclass(eq=False)
class Unit:
    survey: Survey
    index: int
    statement: nodes.Node | None
    items: list[Item] = field(default_factory=list)

    @property
    def message(self) -> CompiledMessage:
        message = self.survey.plan.messages[self.index]
        assert isinstance(message, CompiledMessage)
        return message

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Its start and end in the message's text."""
        assert self.statement
        start, end = self.survey.plan.sources.statement_at(self.statement.lineno)
        return start - self.message.source.base, end - self.message.source.base

    @cached_property
    def tier(self) -> Tier:
        return max(item.tier for item in self.items)

    @cached_property
    def tokens(self) -> int:
        return sum(item.tokens for item in self.items)

    @property
    def is_long(self) -> bool:
        return self.tokens > self.survey.settings.long_run

    @cached_property
    def names(self) -> Names:
        return names_in([self.statement] if self.statement else [])

    @cached_property
    def variables(self) -> list[str]:
        """Those behind it that change with each request."""
        inputs = self.survey.plan.inputs
        found = dict.fromkeys(
            [*(item.variable for item in self.items), *(read.name for read in self.names.reads)]
        )
        return [name for name in found if name and name in inputs and inputs[name].tier >= Tier.HISTORY]

    @cached_property
    def nested_prints(self) -> list[nodes.Output]:
        """Its `{{ … }}` tags of per-request variables, if they can stand alone and are its only ones."""
        if self.statement is None or isinstance(self.statement, nodes.Output):
            return []
        plan = self.survey.plan
        from_outside = {read.offset for read in self.names.reads if read.name in plan.inputs}
        fast = {read.offset: read.name for read in self.names.reads if read.name in self.variables}
        prints, covered = [], set()
        for output in self.statement.find_all(nodes.Output):
            offsets = {name.lineno for name in output.find_all(nodes.Name)}
            if (
                offsets & fast.keys()
                and offsets <= from_outside
                and not plan.sources.at(output.lineno).partial
            ):
                prints.append(output)
                covered |= offsets
        return prints if covered >= fast.keys() and set(fast.values()) == set(self.variables) else []


class Units:
    """`anchor` is the last unit worth caching. Up to `keep_last` tokens of fixed text are left after it."""

    def __init__(self, survey: Survey, keep_last: int) -> None:
        self.survey = survey
        self.all: list[Unit] = []
        for item in survey.items:
            index, statement = item.stretch.index, item.piece.origin if item.piece else None
            if not self.all or self.all[-1].index != index or self.all[-1].statement is not statement:
                self.all.append(Unit(survey, index, statement))
            self.all[-1].items.append(item)
        self.anchor = self._find_anchor(keep_last)

    @property
    def in_the_way(self) -> list[Unit]:
        """What keeps long text from being cached."""
        last = max([self.anchor, *(at for at, unit in enumerate(self.all) if unit.is_long)])
        return [unit for unit in self.all[: last + 1] if unit.tier >= Tier.HISTORY]

    def _find_anchor(self, keep_last: int) -> int:
        first_fast = next(
            (at for at, unit in enumerate(self.all) if unit.tier == Tier.REQUEST), len(self.all)
        )
        after = 0
        for at in reversed(range(len(self.all))):
            unit = self.all[at]
            if unit.tier == Tier.REQUEST and not (unit.is_long and unit.nested_prints):
                continue
            after += unit.tokens
            if (unit.tier > Tier.FIXED and at > first_fast) or (
                after > keep_last and unit.tokens > _LABEL_TOKENS
            ):
                return at
        return -1
