"""Takes variables out of their messages.

A labelled block goes whole. Any other variable leaves `<name/>` in its place.
"""

import re
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage, CompiledSpec
from ondol.compiler.names import names_in
from ondol.compiler.tree import find_all
from ondol.rules.fixes.units import Unit, Units

_FEWEST_USES_OF_A_DELIMITER = 4
_ELEMENT = re.compile(r"</([\w-]+)>|<([\w-]+)/>")
_DOTTED_NAME = re.compile(r"\{\{-?\s*([\w.]+)\s*(?:\||-?\}\})")


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Tags:
    """Names for the elements that hold values. No two are the same, and none is one of the author's."""

    def __init__(self, compiled: CompiledSpec) -> None:
        texts = [each.source.text for each in compiled.messages if isinstance(each, CompiledMessage)]
        found = _ELEMENT.findall("\n".join([*texts, *compiled.partials.values()]))
        self._authors = {closed or empty for closed, empty in found}
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def new(self, name: str) -> str:
        tag = name = f"{name}_value" if name in self._authors else name
        while tag in self._taken or tag in self._authors:
            self._uses[name] += 1
            tag = f"{name}_{self._uses[name] + 1}"
        self._taken.add(tag)
        return tag


class Cuts:
    def __init__(self, units: Units, leaving: list[Unit], by_reference: bool) -> None:
        self.taken: dict[int, list[str]] = defaultdict(list)
        """Each message's text for the end of the prompt, in its old order."""
        self.moved: list[str] = []
        self.referenced: list[str] = []
        self._units = units
        self._sets_of = cache(lambda message: names_in(message.body).sets)
        self._edits: dict[int, list[_Edit]] = defaultdict(list)
        self._tag_of_value: dict[tuple[str, int | None], str] = {}
        self._elements: set[str] = set()
        self._tags = Tags(units.survey.compiled)
        self._movable: dict[int, set[int]] = defaultdict(set)
        # A value that is printed again and again, as a delimiter in examples is, has no label of its own.
        uses = Counter(unit.source for unit in leaving)
        for unit in [] if by_reference else leaving:
            if uses[unit.source] < _FEWEST_USES_OF_A_DELIMITER:
                self._movable[unit.index].add(unit.bounds[0])
        for unit in leaving:
            self._take(unit)

    def has_edited(self, index: int) -> bool:
        return bool(self._edits[index])

    def remainder(self, index: int, split_at: int | None = None) -> tuple[str, str]:
        """What is left of a message, before and after `split_at`."""
        message = self._units.survey.compiled.messages[index]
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
        if unit.stays and unit.only_prints_in_partial:
            self._give_references(unit)
            return
        if unit.stays:
            for output in unit.nested_prints:
                names = (each.name for each in find_all([output], nodes.Name))
                self._refer(unit, output, next(name for name in names if name in unit.variables))
            return
        blocks = self._units.blocks_of(unit.message)
        movable = self._movable[unit.index]
        block = blocks.labelled_block(unit.bounds, unit.statement, movable) if movable else None
        if block is None and not isinstance(unit.statement, nodes.Output):
            block = blocks.own_lines(unit.bounds) if unit.carries_long_text and movable else None
        if block and block[0] >= edited_to:
            edits.append(_Edit(*block, blocks.stand_in(block)))
            self.taken[unit.index].append(text[slice(*block)].strip("\n"))
            self.moved += unit.variables
        else:
            self._refer(unit, unit.statement, unit.variables[0])

    def _give_references(self, unit: Unit) -> None:
        """The partial stays as it is, and gets `<name/>` for each value."""
        given = (f'{name} = "<{self._at_the_end(unit, name)}/>"' for name in unit.variables)
        source = unit.source
        left, right = (sign if sign in "+-" else "" for sign in (source[2], source[-3]))
        text = f"{{%{left} with {', '.join(given)} %}}{source}{{% endwith {right}%}}"
        self._edits[unit.index].append(_Edit(*unit.bounds, text))

    def _refer(self, unit: Unit, part: nodes.Node, variable: str) -> None:
        """`part` is the unit's statement, or a tag inside it."""
        tag = self._at_the_end(unit, variable, part)
        self._edits[unit.index].append(_Edit(*unit.bounds_of(part), f"<{tag}/>"))

    def _at_the_end(self, unit: Unit, variable: str, part: nodes.Node | None = None) -> str:
        """Puts `part`, or else the variable, in an element at the end, and gives that element's name."""
        assert unit.statement
        value = unit.message.source.text[slice(*unit.bounds_of(part))] if part else f"{{{{ {variable} }}}}"
        names = [each.name for each in find_all([part], nodes.Name)] if part else [variable]
        # Only a caller's variable means the same in every message.
        key = (value, None if self._sets_of(unit.message).isdisjoint(names) else unit.index)
        if key not in self._tag_of_value:
            dotted = _DOTTED_NAME.match(value)
            self._tag_of_value[key] = self._tags.new(dotted[1].replace(".", "_") if dotted else variable)
        tag, gap = self._tag_of_value[key], "\n" if "\n" in value else ""
        element = f"<{tag}>{gap}{value}{gap}</{tag}>"
        guarded = _under_its_conditions(unit, unit.statement, part, element) if part else element
        if self._elements.isdisjoint((element, guarded)):
            self._elements.add(guarded)
            self.taken[unit.index].append(guarded)
        self.referenced.append(variable)
        return tag


def _under_its_conditions(unit: Unit, around: nodes.Node, part: nodes.Node, text: str) -> str:
    """`text` inside the bare tags of each `if` around `part`: a value that a branch hides stays hidden."""
    if around is part:
        return text
    branches = [around, *getattr(around, "elif_", ())]
    inside = [each for branch in branches for each in getattr(branch, "body", ())]
    inside += getattr(around, "else_", ())
    holder = next(each for each in reversed(inside) if each.lineno <= part.lineno)
    text = _under_its_conditions(unit, holder, part, text)
    if not isinstance(around, nodes.If):
        return text
    source, (done, end), pieces = unit.message.source.text, unit.bounds_of(around), []
    for each in inside:
        start, stop = unit.bounds_of(each)
        pieces += [source[done:start].strip(), text if each is holder else ""]
        done = stop
    return "".join(pieces) + source[done:end].strip()
