"""Whether going from one version to another restarts the cache, and why.

Versions are compared without values: each hole is replaced by a stand-in text, and two holes get the same
stand-in if they would print the same.
"""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import zip_longest
from os.path import commonprefix
from typing import NamedTuple

import orjson
from jinja2 import nodes
from pydantic import BaseModel, Field

from ondol.catalog.model import Model
from ondol.compiler import CompiledMessage, CompiledSpec, Hole, Text
from ondol.compiler.names import names_in
from ondol.compiler.sources import Span
from ondol.compiler.tree import find_all, literal_text
from ondol.dialects import DIALECTS
from ondol.errors import Position
from ondol.rendering.outline import Segment, outline
from ondol.rendering.placeholders import tool_messages
from ondol.spec import Placeholder, ToolTurn
from ondol.tiers import Tier


class Change(BaseModel):
    kind: str = Field(description="`model`, `tools`, `tool_order`, `text`, or a setting such as `effort`.")
    message: str
    position: Position | None = None


class Comparison(BaseModel):
    restarts: bool
    changes: list[Change] = Field(description="Each reason for the restart.")
    newly_required: list[str] = Field(
        description="Variables that callers need not send today, and then must."
    )


def compare(old: CompiledSpec, old_model: Model, new: CompiledSpec, new_model: Model) -> Comparison:
    changes = []
    if old_model.name != new_model.name:
        message = (
            f"The model changes from `{old_model.name}` to `{new_model.name}`, and each has its own cache."
        )
        changes.append(Change(kind="model", message=message))
    changes += [*_setting_changes(old, new, new_model), *_text_change(old, new, new_model)]
    newly_required = [
        name
        for name, each in new.inputs.items()
        if each.required and not (name in old.inputs and old.inputs[name].required)
    ]
    return Comparison(restarts=bool(changes), changes=changes, newly_required=newly_required)


def _setting_changes(old: CompiledSpec, new: CompiledSpec, model: Model) -> Iterator[Change]:
    # Behind a gateway, the cache is that of the model's maker.
    upstream = "anthropic" if model.claude_markers else "openai-chat" if model.openai_markers else None
    dialect = DIALECTS[upstream or model.dialect]
    before, after = (dialect.cache_keys(compiled.spec, model) for compiled in (old, new))
    for name in dict.fromkeys([*before, *after]):
        # As bytes, because the order of keys counts.
        if orjson.dumps(before.get(name)) == orjson.dumps(after.get(name)):
            continue
        if name == "tools" and _tool_set(old) == _tool_set(new):
            yield Change(kind="tool_order", message="The tools are the same, but their order changes.")
        else:
            what = "The order of keys in " if before.get(name) == after.get(name) else ""
            yield Change(kind=name, message=f"{what}`{name}` changes, and the cache is keyed on it.")


def _tool_set(compiled: CompiledSpec) -> set[bytes]:
    spec = compiled.spec
    return {*(orjson.dumps(tool.definition) for tool in spec.tools), *map(orjson.dumps, spec.provider_tools)}


class _Cached(NamedTuple):
    """What a provider sees of one segment, with a stand-in for each hole."""

    segment: Segment
    texts: list[str]


def _cached(compiled: CompiledSpec, other: CompiledSpec, model: Model) -> Iterator[_Cached]:
    stand_ins = StandIns(compiled, other.inputs)
    for segment in outline(compiled, model):
        message = segment.message
        if segment.tier >= Tier.HISTORY:
            return
        if isinstance(message, Placeholder):
            yield _Cached(segment, [stand_ins.of_name(message.placeholder)])
        elif isinstance(message, ToolTurn):
            yield _Cached(segment, [repr(tool_messages(DIALECTS[model.dialect], segment.index, message))])
        else:
            pieces = segment.pieces
            yield _Cached(
                segment, [_fixed(p) if isinstance(p, Text) else stand_ins.of_hole(message, p) for p in pieces]
            )


def _fixed(piece: Text) -> str:
    return f"\0{hash(piece.attachment)}\0" if piece.attachment else piece.text


def _text_change(old: CompiledSpec, new: CompiledSpec, model: Model) -> Iterator[Change]:
    position = None
    for before, after in zip_longest(_cached(old, new, model), _cached(new, old, model)):
        if after is None:
            break
        text, old_text = "".join(after.texts), "".join(before.texts) if before else ""
        is_same_role = before is not None and before.segment.role == after.segment.role
        shared = commonprefix([text, old_text]) if is_same_role else ""  # noqa: RUF071
        position = _position(new, after, len(shared))
        if not is_same_role or text != old_text:
            break
    else:
        return
    if position:
        where = f"line {position.line} of message {position.message + 1}"
        where += f" (the partial `{position.partial}`)" if position.partial else ""
        yield Change(kind="text", message=f"The cached text changes from {where}.", position=position)
    else:
        yield Change(kind="text", message="The new version has no cached text.")


def _position(compiled: CompiledSpec, cached: _Cached, at: int) -> Position:
    """Of the character `at` in the segment, or of its end."""
    position = Position(cached.segment.index)
    for piece, text in zip(cached.segment.pieces, cached.texts, strict=False):
        start, end = piece.span
        if at < len(text) or piece is cached.segment.pieces[-1]:
            is_as_written = compiled.sources.at(start).cut(piece.span) == text
            return compiled.sources.position(Span(start + at, end) if is_as_written else piece.span)
        at -= len(text)
    return position


class StandIns:
    """The stand-ins of one version's holes.

    A `rarely` or `session` variable that the other version lacks is taken as renamed. It is known by its
    position among such variables, so renaming `lang` to `language` changes no stand-in.
    """

    def __init__(self, compiled: CompiledSpec, other_inputs: Collection[str]) -> None:
        self._compiled = compiled
        slow = (name for name, each in compiled.inputs.items() if each.tier < Tier.HISTORY)
        self._turns = {name: at for at, name in enumerate(n for n in slow if n not in other_inputs)}
        self.of_name = cache(self._of_name)
        self._own_names = cache(_own_names)
        self._logic = cache(self._logic_so_far)

    def of_hole(self, message: CompiledMessage, hole: Hole) -> str:
        reads = {read.name for read in names_in([hole.statement]).reads}
        stands_alone = hole.is_bare or reads.isdisjoint(self._own_names(message))
        logic = 0 if stands_alone else self._logic(message)[id(hole.origin)]
        return f"\0{hash((self._of_tree(hole.statement), logic))}\0"

    def _logic_so_far(self, message: CompiledMessage) -> dict[int, int]:
        """For each top-level tag, a hash of it and of those before it."""
        hashes, so_far = {}, 0
        for statement in message.body:
            if literal_text(statement) is None:
                hashes[id(statement)] = so_far = hash((so_far, self._of_tree(statement)))
        return hashes

    def _of_tree(self, value: object) -> object:
        if isinstance(value, nodes.Name):
            return self.of_name(value.name)
        if isinstance(value, nodes.Node):
            return type(value), *(self._of_tree(field) for _, field in value.iter_fields())
        return tuple(map(self._of_tree, value)) if isinstance(value, list) else repr(value)

    def _of_name(self, name: str) -> str:
        if name in self._compiled.constants:
            return repr(self._compiled.constants[name])
        if name not in self._compiled.inputs:
            return name
        return f"{self._turns.get(name, name)} {self._compiled.inputs[name].declared.default!r}"


def _own_names(message: CompiledMessage) -> set[str]:
    """Every name that the message sets, in any scope."""
    stored = {name.name for name in find_all(message.body, nodes.Name) if name.ctx != "load"}
    return {"loop", *stored, *(macro.name for macro in find_all(message.body, nodes.Macro))}
