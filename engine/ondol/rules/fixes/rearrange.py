"""Rewrites a spec so that what changes with each request comes after the last text worth caching.

Text only ever stays in its role or becomes a user's, and the turns of a conversation keep their order.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.names import STATE, names_in
from ondol.compiler.stages import AnyMessage
from ondol.compiler.tree import literal_text
from ondol.jsontext import Json
from ondol.rules.fixes.cuts import Cuts
from ondol.rules.fixes.units import Unit, Units
from ondol.sandbox.environment import STATEFUL_GLOBALS
from ondol.spec import ToolTurn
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


class _Use(NamedTuple):
    statement: nodes.Node
    reads: set[str]
    changes: set[str]
    prints: bool


def rearranged(units: Units, by_reference: bool) -> Rearranged | None:
    """The spec with its misplaced variables at the end.

    None if nothing can move, or if a move could change a value or the order of a conversation.
    """
    misplaced = units.misplaced
    texts = [unit for unit in misplaced if unit.statement]
    placeholders = [unit for unit in misplaced if not unit.statement]
    # The model's own words stay in its turn, so there only a value can leave.
    if not misplaced or (not by_reference and any(unit.message.role == "assistant" for unit in texts)):
        return None
    if any(unit.is_long and not unit.stays and unit.includes_long_text for unit in texts):
        return None
    if any(unit.is_history for unit in placeholders) and any(unit.is_history for unit in units.after_anchor):
        return None

    destination = destination_of(units, texts)
    if not all(_keeps_values(leaving, destination) for leaving in _by_message(texts)):
        return None
    cuts = Cuts(units, texts, by_reference)
    paragraphs = _with_definitions(units, _by_message(texts), cuts, destination)
    if paragraphs is None:
        return None

    text = "\n\n".join(paragraphs)
    definitions = _for_second_half(units, texts, destination) if placeholders else ""
    if definitions is None:
        return None
    spec = units.survey.compiled.spec.to_json()
    leaving = {unit.index: spec["messages"][unit.index] for unit in placeholders}
    spec["messages"] = _rewritten(spec["messages"], cuts, destination, leaving, definitions + text)
    moved = [*cuts.moved, *(message["placeholder"] for message in leaving.values())]
    return Rearranged(spec, list(dict.fromkeys(moved)), list(dict.fromkeys(cuts.referenced)))


def _by_message(units: list[Unit]) -> list[list[Unit]]:
    groups: dict[int, list[Unit]] = {}
    for unit in units:
        groups.setdefault(unit.index, []).append(unit)
    return list(groups.values())


def _uses(message: CompiledMessage) -> list[_Use]:
    """The names that each statement reads and changes.

    All mutable objects count as one name, `STATE`, since one namespace may go by several names.
    """
    uses, stateful = [], {STATE, *STATEFUL_GLOBALS}
    for statement in message.body:
        if literal_text(statement) is not None:
            continue
        names = names_in([statement])
        reads, changes = {read.name for read in names.reads}, names.sets
        if reads & stateful:
            stateful |= set() if isinstance(statement, nodes.AssignBlock) else names.sets
            reads.add(STATE)
            changes = changes | {STATE} if names.may_change_state else changes
        uses.append(_Use(statement, reads, changes, names.prints))
    return uses


def _keeps_values(leaving: list[Unit], destination: _Destination) -> bool:
    """Whether the move leaves every value as it was.

    `{{ n }}` cannot move past `{% set n = 2 %}`, nor can a `set` move past a statement that uses its name.
    A statement that only gives up its values stays, and so does all that it sets.
    """
    first, moving = leaving[0], {id(unit.statement) for unit in leaving}
    stop = destination.offset if destination.message == first.index else None
    emptied = {id(unit.statement) for unit in leaving if unit.stays}
    moved_reads, moved_changes, left_behind = set[str](), set[str](), set[str]()
    for statement, reads, changes, _ in _uses(first.message):
        if id(statement) in moving:
            left_behind |= changes if id(statement) in emptied else set()
            if reads & left_behind:
                return False
            moved_reads |= reads
            moved_changes |= changes
        elif stop is not None and first.bounds_of(statement)[0] >= stop:
            break
        elif moved_reads & changes or moved_changes & (reads | changes):
            return False
    return True


def _with_definitions(
    units: Units, groups: list[list[Unit]], cuts: Cuts, destination: _Destination
) -> list[str] | None:
    """What each message gives up, with a copy of the `set` and `macro` statements that it needs elsewhere.

    None if a name that it reads would mean something else where it goes.
    """
    shadowed, stays_in = set[str](), None
    if destination.offset is not None:
        stays_in = units.survey.compiled.messages[destination.message]
        assert isinstance(stays_in, CompiledMessage)
        # Text that goes in at the start is past before the message sets anything.
        shadowed = names_in(stays_in.body).sets if destination.offset else set()
    paragraphs = []
    for leaving in groups:
        first = leaving[0]
        text = "\n\n".join(cuts.taken[first.index])
        if first.message is not stays_in:
            definitions = _definitions(first.message, [unit.statement for unit in leaving])
            if definitions is None:
                return None
            names = names_in([*definitions, *(unit.statement for unit in leaving)])
            if shadowed & ({read.name for read in names.reads} - {STATE}):
                return None
            if text and names.sets:
                copies = "".join(first.message.source.text[slice(*first.bounds_of(d))] for d in definitions)
                text = f"{{% with %}}{copies}{text}{{% endwith %}}"
        paragraphs.append(text)
    return list(filter(None, paragraphs))


def _for_second_half(units: Units, texts: list[Unit], destination: _Destination) -> str | None:
    """The definitions to repeat where a placeholder is moved into the middle of a message, and splits it."""
    if destination.offset is None:
        return ""
    unit = next((unit for unit in units.all if unit.index == destination.message), None)
    if unit is None:
        return None
    second_half = [each for each in unit.message.body if unit.bounds_of(each)[0] >= destination.offset]
    moved = [each.statement for each in texts if each.index == unit.index]
    definitions = _definitions(unit.message, [*moved, *second_half])
    if definitions is None:
        return None
    return "".join(unit.message.source.text[slice(*unit.bounds_of(each))] for each in definitions)


def _definitions(message: CompiledMessage, leaving: Iterable[nodes.Node | None]) -> list[nodes.Node] | None:
    """The `set` and `macro` statements that text needs once it leaves its message. None if one prints too."""
    moving, wanted = set(map(id, leaving)), set[str]()
    needed: list[nodes.Node] = []
    for statement, reads, changes, prints in reversed(_uses(message)):
        if id(statement) in moving:
            wanted |= reads
        elif wanted & changes:
            if prints:
                return None
            needed.append(statement)
            wanted |= reads
    return needed[::-1]


def destination_of(units: Units, texts: list[Unit]) -> _Destination:
    anchor, messages = units.anchor, units.survey.compiled.messages
    assert anchor
    last = next((unit for unit in reversed(units.after_anchor) if unit.is_history), anchor)
    all_roles = [_role(message) for message in messages]
    question = _open_question(all_roles, last.index)
    is_example = question is not None and "assistant" in all_roles[last.index : question]
    # An example that has its answer takes in no text from other messages.
    if last.statement and (
        all(
            unit.index == anchor.index or unit.message.role == anchor.message.role == "system"
            for unit in texts
        )
        or (anchor.message.role == "user" and not is_example)
    ):
        same_message = [unit for unit in units.after_anchor if unit.index == anchor.index]
        following = next((unit.bounds for unit in same_message if unit.tier == Tier.REQUEST), None)
        after = anchor.bounds[0 if anchor.tier == Tier.FIXED else 1]
        return _Destination(
            anchor.index, units.blocks_of(anchor.message).place_for_variables(after, following)
        )
    if question is not None:
        return _Destination(question, 0)
    ends_with_prefill = getattr(messages[-1], "role", None) == "assistant"
    return _Destination(max(len(messages) - ends_with_prefill, last.index + 1), None)


def _role(message: AnyMessage) -> str | None:
    return "assistant" if isinstance(message, ToolTurn) else getattr(message, "role", None)


def _open_question(roles: list[str | None], after: int) -> int | None:
    """The first of the user messages past `after` that follow the last example's answer."""
    question = None
    for index in range(len(roles) - 1, after, -1):
        if roles[index] == "user":
            question = index
        elif roles[index] == "assistant" and question is not None:
            break
    return question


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
    return [each for slot in slots for each in slot if "content" not in each or each["content"].strip()]


def _edited(message: Json, index: int, cuts: Cuts) -> Json:
    return message | {"content": cuts.remainder(index)[0]} if cuts.has_edited(index) else message


def _message(role: str, *paragraphs: str) -> Json:
    return {"role": role, "content": "\n\n".join(filter(None, paragraphs))}
