"""Rewrites a spec so that what changes with each request comes after the last text worth caching.

Text only ever stays in its role or becomes a user's, and the turns of a conversation keep their order.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.names import STATE, names_in
from ondol.compiler.tree import literal_text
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

    destination = _destination(units, {unit.message.role for unit in texts})
    definitions = _carried_definitions(units, _by_message(texts), destination)
    if definitions is None:
        return None

    cuts = Cuts(units, texts, by_reference)
    text = definitions + "\n\n".join(cuts.taken)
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
        if literal_text(statement) is not None:
            continue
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


def _carried_definitions(units: Units, groups: list[list[Unit]], destination: _Destination) -> str | None:
    """None if a name would mean one thing where the text is now, and another where it goes."""
    sets, reads, text = set[str](), set[str](), ""
    if destination.offset is not None:
        message = units.survey.plan.messages[destination.message]
        assert isinstance(message, CompiledMessage)
        groups = [leaving for leaving in groups if leaving[0].message is not message]
        if groups:
            names = names_in(message.body)
            # Text that goes in at the start is past before the message sets anything.
            sets, reads = names.sets if destination.offset else set(), {read.name for read in names.reads}
    for leaving in groups:
        definitions = _definitions(leaving)
        names = names_in([*definitions, *(unit.statement for unit in leaving)])
        own_reads = {read.name for read in names.reads} - {STATE}
        if names.sets & (sets | reads) or own_reads & sets:
            return None
        sets, reads = sets | names.sets, reads | own_reads
        first = leaving[0]
        text += "".join(first.message.source.text[slice(*first.bounds_of(each))] for each in definitions)
    return text


def _definitions(leaving: list[Unit]) -> list[nodes.Node]:
    """The `set` and `macro` statements that text needs once it leaves its message."""
    first = leaving[0]
    wanted = {read.name for unit in leaving for read in unit.names.reads}
    needed: list[nodes.Node] = []
    for statement in reversed(first.message.body):
        if isinstance(statement, nodes.Output):
            continue
        names = names_in([statement])
        reads = {read.name for read in names.reads}
        if not names.prints and (wanted & names.sets or (wanted & reads and STATE in reads)):
            needed.append(statement)
            wanted |= reads
    return needed[::-1]


def _destination(units: Units, roles: set[str]) -> _Destination:
    anchor, messages = units.anchor, units.survey.plan.messages
    assert anchor
    last = next((unit for unit in reversed(units.after_anchor) if unit.is_history), anchor)
    if last.statement and (anchor.message.role == "user" or roles == {anchor.message.role}):
        same_message = [unit for unit in units.after_anchor if unit.index == anchor.index]
        following = next((unit.bounds for unit in same_message if unit.tier == Tier.REQUEST), None)
        after = anchor.bounds[0 if anchor.tier == Tier.FIXED else 1]
        return _Destination(
            anchor.index, units.blocks_of(anchor.message).place_for_variables(after, following)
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
