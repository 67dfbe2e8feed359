"""Rewrites a spec so that what changes with each request comes after the last text worth caching.

A labelled block moves whole. Any other variable leaves `<name/>` in its place, and its value goes to the end.
Text only ever stays in its role or becomes a user's.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.names import STATE, names_in
from ondol.jsontext import Json
from ondol.rules.fixes.blocks import Blocks, Bounds
from ondol.rules.fixes.units import Unit, Units
from ondol.tiers import Tier

_DOTTED_NAME = re.compile(r"\{\{-?\s*([\w.]+)\s*(?:\||-?\}\})")


@dataclass
class Rearranged:
    spec: Json
    moved: list[str]
    referenced: list[str]


def rearranged(units: Units, by_reference: bool) -> Rearranged | None:
    """None where nothing can move, or a move could change a value."""
    misplaced = [unit for unit in units.all[: units.anchor + 1] if unit.tier >= Tier.HISTORY]
    if misplaced and misplaced[-1] is units.all[units.anchor] and misplaced[-1].statement is None:
        misplaced.pop()
    texts = [unit for unit in misplaced if unit.statement]
    if not misplaced or any(unit.message.role == "assistant" for unit in texts) or not _values_hold(texts):
        return None
    editor = _Editor(units)
    movable = defaultdict(set)
    for unit in texts:
        movable[unit.index].add(unit.bounds[0])
    for unit in texts:
        editor.take(unit, set() if by_reference else movable[unit.index])
    spec = editor.finish(texts, [unit for unit in misplaced if unit.statement is None])
    return Rearranged(spec, list(editor.moved), list(editor.referenced))


def _values_hold(units: list[Unit]) -> bool:
    """Whether no later statement sets what these read, or reads what they set."""
    for index in {unit.index for unit in units}:
        moving = {id(unit.statement): unit for unit in units if unit.index == index}
        reads, sets = set[str](), set[str]()
        for statement in next(iter(moving.values())).message.body:
            names = moving[id(statement)].names if id(statement) in moving else names_in([statement])
            read = {each.name for each in names.reads}
            if id(statement) in moving:
                reads |= read
                sets |= names.sets
            elif reads & (names.sets | (read if STATE in read else set())) or (
                sets & read and not names.prints
            ):
                return False
    return True


class _Editor:
    def __init__(self, units: Units) -> None:
        self.moved: dict[str, None] = {}
        self.referenced: dict[str, None] = {}
        self._units = units
        self._plan = units.survey.plan
        self._edits: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._taken: list[tuple[int, str]] = []
        self._tags: dict[str, str] = {}
        self._tag_uses: dict[str, int] = defaultdict(int)
        self._blocks = cache(lambda message: Blocks(message, self._plan.sources))

    def take(self, unit: Unit, movable: set[int]) -> None:
        assert unit.statement
        edits, text = self._edits[unit.index], unit.message.source.text
        if edits and edits[-1][1] > unit.bounds[0]:  # It went with the block before.
            self.moved |= dict.fromkeys(unit.variables)
        elif unit.is_long and unit.nested_prints:
            for output in unit.nested_prints:
                span = self._plan.sources.statement_at(output.lineno)
                start, end = (offset - unit.message.source.base for offset in span)
                name = next(each.name for each in output.find_all(nodes.Name) if each.name in unit.variables)
                is_optional = isinstance(output.nodes[0], nodes.Name) and not self._plan.inputs[name].required
                value = f"{{{{ {name} | default('') }}}}" if is_optional else text[start:end]
                self._refer(unit.index, (start, end), value, name)
        elif block := self._blocks(unit.message).labelled_block(unit.bounds, unit.statement, movable):
            edits.append((*block, ""))
            self._taken.append((unit.index, text[slice(*block)].strip("\n")))
            self.moved |= dict.fromkeys(unit.variables)
        else:
            self._refer(unit.index, unit.bounds, text[slice(*unit.bounds)], unit.variables[0])

    def _refer(self, index: int, bounds: Bounds, value: str, variable: str) -> None:
        if value not in self._tags:
            name = match[1].replace(".", "_") if (match := _DOTTED_NAME.match(value)) else variable
            self._tag_uses[name] += 1
            tag = self._tags[value] = name if self._tag_uses[name] == 1 else f"{name}_{self._tag_uses[name]}"
            gap = "\n" if "\n" in value else ""
            self._taken.append((index, f"<{tag}>{gap}{value}{gap}</{tag}>"))
        self._edits[index].append((*bounds, f"<{self._tags[value]}/>"))
        self.referenced[variable] = None

    def finish(self, texts: list[Unit], placeholders: list[Unit]) -> Json:
        spec = self._plan.spec.to_json()
        target, cut = self._destination({unit.message.role for unit in texts})
        gathered = self._definitions(texts, target) + "\n\n".join(text for _, text in self._taken)
        leaving = {unit.index: spec["messages"][unit.index] for unit in placeholders}
        self.moved |= dict.fromkeys(message["placeholder"] for message in leaving.values())
        messages = []
        for index, message in enumerate([*spec["messages"], {"role": "user", "content": ""}]):
            if index == target:
                role = message.get("role", "user") if cut is not None else "user"
                head, rest = self._edited(index, cut) if cut is not None else ("", "")
                tail = "\n\n".join(filter(None, [gathered, rest]))
                parts = (
                    [head, *leaving.values(), tail] if leaving else ["\n\n".join(filter(None, [head, tail]))]
                )
                messages += [
                    {"role": role, "content": part} if isinstance(part, str) else part for part in parts
                ]
            if index not in leaving and (index != target or cut is None):
                messages.append(
                    message | {"content": self._edited(index)[0]} if self._edits[index] else message
                )
        spec["messages"] = [message for message in messages if message.get("content", "placeholder").strip()]
        return spec

    def _edited(self, index: int, cut: int | None = None) -> tuple[str, str]:
        message = self._plan.messages[index]
        assert isinstance(message, CompiledMessage)
        text, parts, done = message.source.text, [], 0
        for start, end, replacement in self._edits[index]:
            parts += [text[done:start], replacement]
            done = end
        cut = len(text) if cut is None else max(cut, done)
        return ("".join(parts) + text[done:cut]).rstrip("\n"), text[cut:]

    def _destination(self, roles: set[str]) -> tuple[int, int | None]:
        """A message and a place in its text, or None for a new user message ahead of it."""
        anchor, later = self._units.all[self._units.anchor], self._units.all[self._units.anchor + 1 :]
        last = next(
            (unit for unit in reversed(later) if unit.tier == Tier.HISTORY and not unit.statement), anchor
        )
        if last.statement and (anchor.message.role == "user" or roles == {anchor.message.role}):
            following = next(
                (u.bounds for u in later if u.index == anchor.index and u.tier == Tier.REQUEST), None
            )
            after = anchor.bounds[0 if anchor.tier == Tier.FIXED else 1]
            return anchor.index, self._blocks(anchor.message).place_for_variables(after, following)
        for index in range(last.index + 1, len(self._plan.messages)):
            if getattr(self._plan.messages[index], "role", None) == "user":
                return index, 0
        ends_with_prefill = getattr(self._plan.messages[-1], "role", None) == "assistant"
        return max(len(self._plan.messages) - ends_with_prefill, last.index + 1), None

    def _definitions(self, texts: list[Unit], target: int) -> str:
        """The `set` and `macro` statements that text needs once it leaves its message."""
        needed = []
        for index in sorted({unit.index for unit in texts} - {target}):
            leaving = [unit for unit in texts if unit.index == index]
            message, wanted = leaving[0].message, {read.name for unit in leaving for read in unit.names.reads}
            own: list[nodes.Node] = []
            for statement in reversed(message.body):
                names = names_in([statement])
                read = {each.name for each in names.reads}
                if not names.prints and (wanted & names.sets or (wanted & read and STATE in read)):
                    own.append(statement)
                    wanted |= read
            needed += [
                message.source.cut(self._plan.sources.statement_at(each.lineno)) for each in reversed(own)
            ]
        return "".join(needed)
