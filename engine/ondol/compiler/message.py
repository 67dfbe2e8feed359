"""One message, compiled: its fixed text worked out once, and holes for the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import nodes

from ondol.attachments import Attachment
from ondol.compiler.dependence import Staging, Step
from ondol.compiler.names import names_in
from ondol.compiler.sources import Source, Sources, Span
from ondol.compiler.tree import find_all, kind_attached, map_bodies
from ondol.sandbox.budget import RenderBudget
from ondol.sandbox.program import Program, ProgramError, signal
from ondol.spec import Role
from ondol.tiers import Tier

_UNWANTED = -1
ONLY_USERS_ATTACH = "providers take images and documents only in a user message"


@dataclass(slots=True)
class Text:
    text: str
    span: Span
    origin: nodes.Node
    attachment: Attachment | None = None
    """A fixed file is a piece of its own, with no text."""


@dataclass(slots=True)
class Hole:
    tier: Tier
    variable: str
    span: Span
    origin: nodes.Node
    statement: nodes.Node
    is_bare: bool
    """A bare hole prints its variable and needs no program."""


class CompiledMessage:
    """A message as `pieces`: fixed text, and the holes that a render fills.

    Only constants decide their order, so every render meets the same holes in the same order.
    """

    def __init__(
        self,
        role: Role,
        source: Source,
        sources: Sources,
        body: list[nodes.Node],
        tiers: Mapping[str, Tier],
        constants: Mapping[str, Any],
        budget: RenderBudget,
    ) -> None:
        self.role = role
        self.source = source
        self.body = body
        self._staging = Staging(body, tiers)
        self._programs: dict[Tier, Program] = {}
        self.pieces = list(self._find_pieces(sources, constants, budget))
        self.needs_program = any(map(_is_computed_live, self._staging.steps))

    def generate_code(self) -> None:
        """Generates the program now, so that a save refuses what Python cannot compile."""
        if self.needs_program:
            self._program(Tier.REQUEST)

    @cached_property
    def reads(self) -> set[str]:
        return {read.name for read in names_in(self.body).reads}

    def computed_holes(self, values: Mapping[str, Any], up_to: Tier, budget: RenderBudget) -> Iterator[str]:
        """The text of each hole that is more than a plain `{{ variable }}`.

        Holes that change more often than `up_to` come out empty, so their variables need no values.
        """
        return (text for number, text in self._program(up_to).run(values, budget) if number != _UNWANTED)

    def _find_pieces(
        self, sources: Sources, constants: Mapping[str, Any], budget: RenderBudget
    ) -> Iterator[Text | Hole]:
        steps = self._staging.steps
        if self._is_flat() and not any(map(_is_computed_once, steps)):
            sections = [(number, "") for number in range(len(steps))]
        else:
            sections = self._compile(self._to_run_once).run(constants, budget)
        for number, printed in sections:
            step = steps[number]
            span = sources.statement_at(step.statement.lineno)
            if step.tier > Tier.FIXED and step.prints:
                if self.source.attaches and self.role != "user" and kinds_attached([step.statement]):
                    raise ProgramError("unsupported_file", ONLY_USERS_ATTACH, span.start)
                yield Hole(step.tier, step.variable, span, step.origin, step.statement, step.is_bare_input)
            elif printed and budget.attached:
                for part in budget.attached.split(printed):
                    if isinstance(part, str):
                        yield Text(part, span, step.origin)
                    elif self.role == "user":
                        yield Text("", span, step.origin, part)
                    else:
                        raise ProgramError("unsupported_file", ONLY_USERS_ATTACH, span.start)
            elif text := printed or budget.print(step.text or ""):
                yield Text(text, span, step.origin)

    def _is_flat(self) -> bool:
        return all(isinstance(statement, nodes.ExprStmt) for statement in self._staging.skeleton)

    def _program(self, up_to: Tier) -> Program:
        if up_to not in self._programs:
            self._programs[up_to] = self._compile(lambda number, step: self._to_run_live(number, step, up_to))
        return self._programs[up_to]

    @staticmethod
    def _to_run_once(number: int, step: Step) -> list[nodes.Node]:
        return [signal(number), step.statement] if _is_computed_once(step) else [signal(number)]

    @staticmethod
    def _to_run_live(number: int, step: Step, up_to: Tier) -> list[nodes.Node]:
        work = [step.statement] if step.tier <= up_to else []
        if _is_computed_live(step) and step.prints:
            return [signal(number), *work]
        return [signal(_UNWANTED), *work] if step.has_effects or _is_computed_live(step) else []

    def _compile(self, fill: Callable[[int, Step], list[nodes.Node]]) -> Program:
        def filled(skeleton: list[nodes.Node]) -> list[nodes.Node]:
            body = []
            for statement in skeleton:
                match statement:
                    case nodes.ExprStmt(node=nodes.Const(value=number)):
                        body += fill(number, self._staging.steps[number])
                    case _:
                        body.append(map_bodies(statement, filled))
            return body

        body = filled(self._staging.skeleton)
        return Program(body, {read.name: None for read in names_in(body).reads if read.name.isidentifier()})


def kinds_attached(statements: Iterable[nodes.Node]) -> list[str]:
    """One entry for each use of `image` or `document`."""
    return [kind for each in find_all(statements, nodes.Filter) if (kind := kind_attached(each))]


def _is_computed_once(step: Step) -> bool:
    return step.tier == Tier.FIXED and step.text is None


def _is_computed_live(step: Step) -> bool:
    return step.tier > Tier.FIXED and not step.is_bare_input
