"""Tells stranded text that another layout could cache from text that none could.

In `{% for doc in docs %}Title: {{ doc.title }}{% endfor %}`, the request decides how often `Title:` appears,
so it is paid for in full wherever the loop stands. So is a short label that must stay with its value. The
text of `{% if formal %}…{% endif %}` can be cached, though, if `formal` is a switch: a variable that only
chooses among texts, and so makes few prefixes whatever its values are.

What counts here is what `Separation` finds to be fixed, and `fixes.slices` can cache just that. So every
error has a fix.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from jinja2 import nodes

from ondol.compiler import CompiledMessage, Hole, Text
from ondol.compiler.separation import Separation, bodies_of, step_number
from ondol.compiler.tree import find_all
from ondol.rules.carried import CarriedText
from ondol.rules.declarations import looks_faster_than
from ondol.rules.survey import Item, Survey
from ondol.sandbox.budget import LimitExceeded
from ondol.tiers import Tier

_LABEL_TOKENS = 16
_BETWEEN_ELEMENTS = re.compile(r"\s*</[\w-]+>\s*(<[\w-]+>\s*)?")


class Avoidable:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._messages: dict[int, _SeparableText | None] = {}

    def tokens_of(self, item: Item) -> int:
        """Its fixed text, without what per-request data repeats, hides or rewrites."""
        if isinstance(item.piece, Text) and item.in_tail and _BETWEEN_ELEMENTS.fullmatch(item.piece.text):
            return 0
        if not (item.tokens and isinstance(item.piece, Hole) and item.tier == Tier.REQUEST):
            return item.tokens
        index, message = item.segment.index, item.segment.message
        assert isinstance(message, CompiledMessage)
        if index not in self._messages:
            self._messages[index] = self._separable(message)
        separable = self._messages[index]
        tokens = separable.tokens_in(item.piece.statement) if separable else None
        return item.tokens if tokens is None else min(tokens, item.tokens)

    def runs(self) -> Iterator[int]:
        """The tokens of each passage in the tail, but for the labels of per-request values."""
        run = 0
        for item in self._survey.tail:
            if item.tier < Tier.HISTORY:
                run += self.tokens_of(item)
                continue
            yield from (tokens for tokens in (run, self.tokens_of(item)) if tokens > _LABEL_TOKENS)
            run = 0
        yield run

    @cached_property
    def switches(self) -> list[str]:
        """The per-request variables that are never printed, only tested or compared with a literal."""
        compiled = self._survey.compiled
        bodies = [each for message in compiled.messages for each in getattr(message, "body", ())]
        used = _used_beyond_tests(bodies)
        return [
            name
            for name, each in compiled.inputs.items()
            if each.tier == Tier.REQUEST
            and not (name in used or each.is_placeholder or looks_faster_than(Tier.RARELY, each))
        ]

    def _separable(self, message: CompiledMessage) -> "_SeparableText | None":
        inputs = self._survey.compiled.inputs
        data = {name for name, each in inputs.items() if each.tier >= Tier.HISTORY}.difference(self.switches)
        try:
            separation = Separation(message.body, data)
        except (LimitExceeded, RecursionError):
            return None
        statements = [step.statement for step in separation.steps]
        return _SeparableText(separation, CarriedText(statements, self._survey.constant_tokens))


class _SeparableText:
    """Counts the text of a message's fixed steps, but for the labels of its per-request ones."""

    def __init__(self, separation: Separation, carried: CarriedText) -> None:
        self._separation = separation
        self._carried = carried

    def tokens_in(self, statement: nodes.Node) -> int | None:
        """None if the statement is a fixed step, or lies in one."""
        part = self._separation.staged.get(id(statement))
        number = step_number(part) if part else None
        is_fixed = number is not None and self._separation.steps[number].tier == Tier.FIXED
        return None if part is None or is_fixed else self._total([part])

    def _total(self, parts: list[nodes.Node]) -> int:
        runs = [0]
        for tokens in self._tokens(parts):
            if tokens is None:
                runs.append(0)
            else:
                runs[-1] += tokens
        return sum(run for run in runs if run > _LABEL_TOKENS)

    def _tokens(self, parts: list[nodes.Node]) -> Iterator[int | None]:
        """None stands for a per-request value."""
        for part in parts:
            if (number := step_number(part)) is not None:
                step = self._separation.steps[number]
                if step.prints and not _BETWEEN_ELEMENTS.fullmatch(step.text or ""):
                    yield self._carried.tokens_in(step.statement) if step.tier == Tier.FIXED else None
            elif isinstance(part, (nodes.If, nodes.For)):
                yield from (max(map(self._total, bodies_of(part))), None)
            else:
                yield from self._tokens(bodies_of(part)[0])


def _used_beyond_tests(body: list[nodes.Node]) -> set[str]:
    """After `{% set shown = examples | default(true) %}`, `examples` is used only if `shown` is."""
    branches: list[Any] = find_all(body, (nodes.If, nodes.CondExpr))
    excused = {id(name) for branch in branches for name in _only_tested(branch.test)}
    sources: dict[str, list[str]] = defaultdict(list)
    for each in find_all(body, nodes.Assign):
        if isinstance(each.target, nodes.Name):
            names = [name for name in _only_tested(each.node) if id(name) not in excused]
            sources[each.target.name] += [name.name for name in names]
            excused.update(map(id, names))
    used = [
        name.name for name in find_all(body, nodes.Name) if name.ctx == "load" and id(name) not in excused
    ]
    for name in used:  # The list grows.
        used += sources.pop(name, ())
    return set(used)


def _only_tested(test: nodes.Node) -> list[nodes.Name]:
    """The names in a condition whose parts each read just one variable. `a > b` has none."""
    match test:
        case nodes.And() | nodes.Or():
            return _only_tested(test.left) + _only_tested(test.right)
        case nodes.Not():
            return _only_tested(test.node)
    names = find_all([test], nodes.Name)
    return names if len({each.name for each in names}) == 1 else []
