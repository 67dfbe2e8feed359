"""The stages of the compiler, in order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import nodes

from ondol.compiler.hygiene import as_written
from ondol.compiler.inputs import Input, find_inputs
from ondol.compiler.message import CompiledMessage, Hole
from ondol.compiler.parse import PartialLookup, SpecParser
from ondol.compiler.sources import Source, Sources
from ondol.errors import Position, SpecError
from ondol.sandbox.budget import LimitExceeded, RenderBudget
from ondol.sandbox.program import ProgramError
from ondol.spec import Message, Placeholder, Spec, ToolTurn
from ondol.tiers import Tier

AnyMessage = CompiledMessage | Placeholder | ToolTurn


@dataclass(frozen=True, eq=False)
class CompiledSpec:
    spec: Spec
    messages: list[AnyMessage]
    inputs: dict[str, Input]
    constants: dict[str, Any]
    """Those that the messages use."""
    partials: dict[str, str]
    sources: Sources

    @cached_property
    def attaching(self) -> list[CompiledMessage]:
        """The messages that can hold an image or a document."""
        return [each for each in self.messages if isinstance(each, CompiledMessage) and each.source.attaches]

    @cached_property
    def file_inputs(self) -> set[str]:
        """The names that may hold files: those that such a message reads, and that nothing prints whole."""
        pieces = (p for each in self.messages if isinstance(each, CompiledMessage) for p in each.pieces)
        read = {name for message in self.attaching for name in message.reads}
        return read and read - {p.variable for p in pieces if isinstance(p, Hole) and p.is_bare}

    @property
    def has_later_syntax(self) -> bool:
        """Whether the text uses what clients of the first format cannot compile."""
        return bool(self.attaching) or self.sources.has_newer_jinja

    def describe(self, error: ProgramError, source: Source) -> tuple[str, Position]:
        span = self.sources.statement_at(error.offset or source.base)
        return f"{as_written(error.reason).rstrip('.')}.", self.sources.position(span)


def compile_spec(
    spec: Spec, partials: PartialLookup = lambda name: None, *, to_run: bool = True, as_partial: bool = False
) -> CompiledSpec:
    """Raises `SpecError`. `partials` gives a partial's text by name, or None if there is none.

    `to_run=False` skips generating code. That is for a spec that will only be measured, and whose
    statements are known to compile, such as a candidate fix. `as_partial` is for a spec whose message is
    the draft of a partial.
    """
    parser = SpecParser(spec.jinja, partials, as_partial)
    sources = {
        index: parser.sources.add(message.content, index)
        for index, message in enumerate(spec.messages)
        if isinstance(message, Message)
    }
    parsed = {index: (source, parser.parse(source)) for index, source in sources.items()}
    return _compiled(spec, parsed, parser.partials, parser.sources, to_run)


def redeclared(compiled: CompiledSpec, spec: Spec) -> CompiledSpec:
    """Compiles a spec that differs from an already compiled one only in its `variables`.

    It reuses the syntax trees and generates no code, so the result is meant for measuring.
    """
    parsed = {
        index: (message.source, message.body)
        for index, message in enumerate(compiled.messages)
        if isinstance(message, CompiledMessage)
    }
    return _compiled(spec, parsed, compiled.partials, compiled.sources, to_run=False)


def _compiled(
    spec: Spec,
    parsed: dict[int, tuple[Source, list[nodes.Node]]],
    partials: dict[str, str],
    sources: Sources,
    to_run: bool,
) -> CompiledSpec:
    inputs, used = find_inputs(spec, [body for _, body in parsed.values()], sources)
    constants = {name: spec.variables[name].value for name in sorted(used - inputs.keys())}
    compiled = CompiledSpec(spec, [], inputs, constants, partials, sources)

    # A history grows with each request, so text that is made from it changes with each request.
    tiers = {name: Tier.REQUEST if each.tier == Tier.HISTORY else each.tier for name, each in inputs.items()}
    tiers |= dict.fromkeys(constants, Tier.FIXED)
    budget = RenderBudget()
    for index, message in enumerate(spec.messages):
        if not isinstance(message, Message):
            compiled.messages.append(message)
            continue
        source, body = parsed[index]
        try:
            compiled_message = CompiledMessage(message.role, source, sources, body, tiers, constants, budget)
            if to_run:
                compiled_message.generate_code()
            compiled.messages.append(compiled_message)
        except ProgramError as error:
            detail, position = compiled.describe(error, source)
            raise SpecError(error.code, detail, position=position) from None
        except (LimitExceeded, RecursionError) as error:
            reason = error if isinstance(error, LimitExceeded) else "it nests too deeply"
            raise SpecError("limit_exceeded", f"{reason}.", position=Position(index)) from None
    return compiled
