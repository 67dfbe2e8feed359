"""Rewrites a spec so that what changes with each request comes after the last text worth caching.

Text only ever stays in its role or becomes a user's, and the turns of a conversation keep their order.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler.names import STATE, names_in
from ondol.jsontext import Json
from ondol.rules.fixes.cuts import Cuts
from ondol.rules.fixes.units import Unit, Units
from ondol.tiers import Tier


@dataclass
class Rearranged:
    spec: Json
    moved: list[str]
    referenced: list[str]


class _Destination(NamedTuple):
    message: int
    offset: int | None
    """In the text of that message, or None for a new user message ahead of it."""


def rearranged(units: Units, by_reference: bool) -> Rearranged | None:
    """None where nothing can move, or a move could change a value or the order of a conversation."""
    misplaced = units.misplaced
    texts = [unit for unit in misplaced if unit.statement]
    placeholders = [unit for unit in misplaced if not unit.statement]
    if not misplaced or any(unit.message.role == "assistant" for unit in texts):
        return None
    if any(unit.is_history for unit in placeholders) and any(unit.is_history for unit in units.after_anchor):
        return None
    if not all(map(_keeps_values, _by_message(texts))):
        return None

    cuts = Cuts(units.survey.plan, texts, by_reference)
    destination = _destination(units, cuts, {unit.message.role for unit in texts})
    definitions = [_definitions(each) for each in _by_message(texts) if each[0].index != destination.message]
    text = "".join(definitions) + "\n\n".join(cuts.taken)
    spec = units.survey.plan.spec.to_json()
    leaving = {unit.index: spec["messages"][unit.index] for unit in placeholders}
    spec["messages"] = _rewritten(spec["messages"], cuts, destination, leaving, text)
    moved = [*cuts.moved, *(message["placeholder"] for message in leaving.values())]
    return Rearranged(spec, list(dict.fromkeys(moved)), list(dict.fromkeys(cuts.referenced)))


def _by_message(units: list[Unit]) -> list[list[Unit]]:
    groups: dict[int, list[Unit]] = {}
    for unit in units:
        groups.setdefault(unit.index, []).append(unit)
    return list(groups.values())


def _keeps_values(leaving: list[Unit]) -> bool:
    """Whether no later statement of their message sets what these read, or passes on what they set."""
    moving = {id(unit.statement): unit for unit in leaving}
    moved_reads, moved_sets = set[str](), set[str]()
    for statement in leaving[0].message.body:
        unit = moving.get(id(statement))
        names = unit.names if unit else names_in([statement])
        reads = {read.name for read in names.reads}
        changes = (names.sets | reads) if STATE in reads else names.sets
        if unit:
            moved_reads |= reads
            moved_sets |= names.sets
        elif moved_reads & changes or (moved_sets & reads and not names.prints):
            return False
    return True


def _definitions(leaving: list[Unit]) -> str:
    """The `set` and `macro` statements that text needs once it leaves its message."""
    first = leaving[0]
    wanted = {read.name for unit in leaving for read in unit.names.reads}
    needed: list[nodes.Node] = []
    for statement in reversed(first.message.body):
        names = names_in([statement])
        reads = {read.name for read in names.reads}
        if not names.prints and (wanted & names.sets or (wanted & reads and STATE in reads)):
            needed.append(statement)
            wanted |= reads
    return "".join(first.message.source.text[slice(*first.bounds_of(each))] for each in reversed(needed))


def _destination(units: Units, cuts: Cuts, roles: set[str]) -> _Destination:
    anchor, messages = units.anchor, units.survey.plan.messages
    assert anchor
    last = next((unit for unit in reversed(units.after_anchor) if unit.is_history), anchor)
    if last.statement and (anchor.message.role == "user" or roles == {anchor.message.role}):
        same_message = [unit for unit in units.after_anchor if unit.index == anchor.index]
        following = next((unit.bounds for unit in same_message if unit.tier == Tier.REQUEST), None)
        after = anchor.bounds[0 if anchor.tier == Tier.FIXED else 1]
        return _Destination(
            anchor.index, cuts.blocks_of(anchor.message).place_for_variables(after, following)
        )
    all_roles = [getattr(message, "role", None) for message in messages]
    if "user" in all_roles[last.index + 1 :]:
        return _Destination(all_roles.index("user", last.index + 1), 0)
    ends_with_prefill = all_roles[-1] == "assistant"
    return _Destination(max(len(messages) - ends_with_prefill, last.index + 1), None)


def _rewritten(
    old: list[Json], cuts: Cuts, destination: _Destination, leaving: dict[int, Json], text: str
) -> list[Json]:
    """The messages without what was cut, and with the placeholders `leaving` and `text` at `destination`."""
    slots = [[] if index in leaving else [_edited(message, index, cuts)] for index, message in enumerate(old)]
    placeholders, index = list(leaving.values()), destination.message
    if destination.offset is None:
        slots.insert(index, [*placeholders, _message("user", text)])
    else:
        role = old[index]["role"]
        before, after = cuts.remainder(index, destination.offset)
        if placeholders:
            slots[index] = [_message(role, before), *placeholders, _message(role, text, after)]
        else:
            slots[index] = [_message(role, before, text, after)]
    return [each for slot in slots for each in slot if "placeholder" in each or each["content"].strip()]


def _edited(message: Json, index: int, cuts: Cuts) -> Json:
    return message | {"content": cuts.remainder(index)[0]} if cuts.has_edited(index) else message


def _message(role: str, *paragraphs: str) -> Json:
    return {"role": role, "content": "\n\n".join(filter(None, paragraphs))}
