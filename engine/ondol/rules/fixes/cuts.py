"""Takes variables out of their messages.

A labelled block goes whole. Any other variable leaves `<name/>` in its place.
"""

import re
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage, Plan
from ondol.rules.fixes.blocks import Blocks, Bounds
from ondol.rules.fixes.units import Unit

_DOTTED_NAME = re.compile(r"\{\{-?\s*([\w.]+)\s*(?:\||-?\}\})")


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Cuts:
    def __init__(self, plan: Plan, units: list[Unit], by_reference: bool) -> None:
        self.taken: list[str] = []
        """The text for the end of the prompt, in its old order."""
        self.moved: list[str] = []
        self.referenced: list[str] = []
        self.blocks_of = cache(lambda message: Blocks(message, plan.sources))
        self._plan = plan
        self._edits: dict[int, list[_Edit]] = defaultdict(list)
        self._tag_of_value: dict[str, str] = {}
        self._name_uses: Counter[str] = Counter()
        self._movable: dict[int, set[int]] = defaultdict(set)
        for unit in [] if by_reference else units:
            self._movable[unit.index].add(unit.bounds[0])
        for unit in units:
            self._take(unit)

    def has_edited(self, index: int) -> bool:
        return bool(self._edits[index])

    def remainder(self, index: int, split_at: int | None = None) -> tuple[str, str]:
        """What is left of a message, before and after `split_at`."""
        message = self._plan.messages[index]
        assert isinstance(message, CompiledMessage)
        text, parts, done = message.source.text, [], 0
        for start, end, replacement in self._edits[index]:
            parts += [text[done:start], replacement]
            done = end
        split_at = len(text) if split_at is None else max(split_at, done)
        return ("".join(parts) + text[done:split_at]).rstrip("\n"), text[split_at:]

    def _take(self, unit: Unit) -> None:
        assert unit.statement
        edits, text = self._edits[unit.index], unit.message.source.text
        edited_to = edits[-1].end if edits else 0
        if edited_to > unit.bounds[0]:  # It went with the block before.
            self.moved += unit.variables
            return
        if unit.is_long and unit.nested_prints:
            for output in unit.nested_prints:
                self._refer_to_nested(unit, output)
            return
        blocks = self.blocks_of(unit.message)
        block = blocks.labelled_block(unit.bounds, unit.statement, self._movable[unit.index])
        if block and block[0] >= edited_to:
            edits.append(_Edit(*block, blocks.stand_in(block)))
            self.taken.append(text[slice(*block)].strip("\n"))
            self.moved += unit.variables
        else:
            self._refer(unit.index, unit.bounds, text[slice(*unit.bounds)], unit.variables[0])

    def _refer_to_nested(self, unit: Unit, output: nodes.Output) -> None:
        bounds = unit.bounds_of(output)
        name = next(each.name for each in output.find_all(nodes.Name) if each.name in unit.variables)
        value = unit.message.source.text[slice(*bounds)]
        if isinstance(output.nodes[0], nodes.Name) and not self._plan.inputs[name].required:
            value = f"{{{{ {name} | default('') }}}}"  # It leaves the `if` that guarded it.
        self._refer(unit.index, bounds, value, name)

    def _refer(self, index: int, bounds: Bounds, value: str, variable: str) -> None:
        if value not in self._tag_of_value:
            tag = self._tag_of_value[value] = self._new_tag(value, variable)
            gap = "\n" if "\n" in value else ""
            self.taken.append(f"<{tag}>{gap}{value}{gap}</{tag}>")
        self._edits[index].append(_Edit(*bounds, f"<{self._tag_of_value[value]}/>"))
        self.referenced.append(variable)

    def _new_tag(self, value: str, variable: str) -> str:
        name = match[1].replace(".", "_") if (match := _DOTTED_NAME.match(value)) else variable
        self._name_uses[name] += 1
        return name if self._name_uses[name] == 1 else f"{name}_{self._name_uses[name]}"
