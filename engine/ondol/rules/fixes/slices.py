"""The fix that always works: each message is written twice, and each copy keeps half of what it prints.

The first copy keeps the fixed text and stays in place. The second keeps the per-request values and goes to
the end. It repeats every `set`, branch and loop that they depend on, so no value can change::

    {% if formal %}{% set who = name | title %}Greet {{ who }}. (long rules){% endif %}

    {% if formal %}Greet <who/>. (long rules){% endif %}
    {% if formal %}{% set who = name | title %}<who>{{ who }}</who>{% endif %}

That rewrites whole messages, so it is tried only where moving single statements cannot clear the error.
"""

from collections import defaultdict
from collections.abc import Iterator

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.dependence import Step
from ondol.compiler.hygiene import MARK, as_written, discarded
from ondol.compiler.names import STATE, names_in
from ondol.compiler.separation import Separation, bodies_of, step_number
from ondol.compiler.tree import literal_text, map_bodies
from ondol.jsontext import Json
from ondol.rules.fixes.cuts import Tags
from ondol.rules.fixes.rearrange import Rearranged, destination_of
from ondol.rules.fixes.units import Unit, Units
from ondol.rules.fixes.unparse import Writer
from ondol.rules.survey import Item
from ondol.sandbox.budget import LimitExceeded
from ondol.tiers import Tier

_Body = list[nodes.Node]


def sliced(units: Units, writer: Writer, keeps_closing: bool) -> Rearranged | None:
    """Slices each message up to the anchor's, and moves the placeholders among them behind it.

    With `keeps_closing`, a closing question such as `Q: {{ q }}` stays as it is written, and last.
    """
    survey, anchor = units.survey, units.anchor
    if anchor is None:
        return None
    end = max(at for at, item in enumerate(survey.items) if item.segment.index == anchor.index)
    fast = [item for item in survey.items[: end + 1] if item.tier >= Tier.HISTORY]
    holes = [item for item in fast if item.piece]
    placeholders = [item for item in fast if not item.piece and item.segment.index != anchor.index]

    to, offset = destination_of(units, [unit for unit in units.misplaced if unit.statement])
    follows_anchor = offset is not None and to == anchor.index
    # Only a sliced message keeps its names to itself, so no other can take the ending in.
    shares_message = follows_anchor and not placeholders and any(item.segment.index == to for item in holes)
    head, closing = _split(anchor, offset) if keeps_closing and shares_message and offset else (None, "")

    spec, tags, ending = survey.compiled.spec.to_json(), Tags(survey.compiled), ""
    fast_names = [name for name, each in survey.compiled.inputs.items() if each.tier >= Tier.HISTORY]
    for index in dict.fromkeys(item.segment.index for item in holes):
        message = survey.compiled.messages[index]
        assert isinstance(message, CompiledMessage)
        body = head if head and index == to else message.body
        try:
            halves = _Halves(Separation(body, fast_names), tags)
        except (LimitExceeded, RecursionError):
            return None
        spec["messages"][index]["content"] = writer.source([halves.fixed()])
        ending += writer.source([halves.per_request()])

    if shares_message:
        spec["messages"][to]["content"] += f"\n{ending}\n\n{closing}" if closing else f"\n{ending}"
    else:
        spec["messages"] = _with_new_turn(units, spec["messages"], to + follows_anchor, ending, placeholders)
    spec["messages"] = [each for each in spec["messages"] if "content" not in each or each["content"].strip()]
    if head:
        holes = [item for item in holes if item.segment.index != to or _comes_from(item, head)]
    moved, referenced = (
        [*dict.fromkeys(item.variable or "" for item in each)] for each in (placeholders, holes)
    )
    return Rearranged(spec, moved, referenced)


def _split(anchor: Unit, offset: int) -> tuple[_Body | None, str]:
    """Its message's statements before `offset`, and the text after it. None if that needs their names."""
    message = anchor.message
    if message.source.extends or offset == len(message.source.text):
        return None, ""
    head = [each for each in message.body if anchor.bounds_of(each)[0] < offset]
    if names_in(head).sets & {read.name for read in names_in(message.body[len(head) :]).reads}:
        return None, ""
    if overlap := message.source.text[offset : anchor.bounds_of(head[-1])[1]]:
        text = literal_text(head[-1]) or ""
        if not text.endswith(overlap):
            return None, ""
        head[-1] = _text(text.removesuffix(overlap))
    return head, message.source.text[offset:]


def _comes_from(item: Item, body: _Body) -> bool:
    return any(item.piece and item.piece.origin is statement for statement in body)


def _with_new_turn(units: Units, messages: list[Json], at: int, text: str, leaving: list[Item]) -> list[Json]:
    """An agent's steps that are `leaving` follow the turn. Other histories precede it, in their order."""
    slots, earlier, steps = [[message] for message in messages] + [[]], list[Json](), list[Json]()
    for item in leaving:
        (steps if units.survey.continues_last_turn(item) else earlier).append(slots[item.segment.index].pop())
    slots[at][:0] = [{"role": "user", "content": text}, *steps]
    later_histories = (unit.index for unit in units.after_anchor if unit.is_history)
    slots[next(later_histories, at)][:0] = earlier
    return [message for slot in slots for message in slot]


class _Halves:
    def __init__(self, separation: Separation, tags: Tags) -> None:
        self._separation = separation
        self._steps = separation.steps
        self._around = dict(_read_around(separation.skeleton, set()))
        self._tags = {
            number: tags.new(_name_of(step))
            for number, step in enumerate(self._steps)
            if step.tier > Tier.FIXED and step.prints
        }

    def fixed(self) -> nodes.Node:
        kept = {
            n: [step.statement] for n, step in enumerate(self._steps) if step.prints and n not in self._tags
        }
        references: dict[int, _Body] = {number: [_text(f"<{tag}/>")] for number, tag in self._tags.items()}
        return self._half(kept, references, Tier.FIXED)

    def per_request(self) -> nodes.Node:
        kept = {
            number: [_text(f"\n<{tag}>"), self._steps[number].statement, _text(f"</{tag}>")]
            for number, tag in self._tags.items()
        }
        return self._half(kept, {}, Tier.REQUEST)

    def _needs(self, number: int) -> set[str]:
        statement = self._steps[number].statement
        state = {STATE} if id(statement) in self._separation.stateful else set()
        return self._around[number] | _names_read(statement) | state

    def _half(self, kept: dict[int, _Body], references: dict[int, _Body], up_to: Tier) -> nodes.Node:
        """The message with only these steps, and with those up to that tier which set what they need."""
        setters: dict[str, list[int]] = defaultdict(list)
        for number, step in enumerate(self._steps):
            if step.has_effects and step.tier <= up_to:
                names = names_in([step.statement])
                changes_state = names.may_change_state and id(step.statement) in self._separation.stateful
                for name in names.sets | ({STATE} if changes_state else set()):
                    setters[name].append(number)
        wanted = [name for number in kept for name in self._needs(number)]
        wanted += [name for number in references for name in self._around[number]]
        for name in wanted:  # The list grows.
            for number in setters.pop(name, ()):
                kept[number] = kept.get(number) or _silent([self._steps[number].statement])
                wanted += self._needs(number)
        kept |= references

        def filled(skeleton: _Body) -> _Body:
            body: _Body = []
            for part in skeleton:
                if (number := step_number(part)) is not None:
                    body += kept.get(number, [])
                elif any(bodies_of(opened := map_bodies(part, filled))):
                    body.append(opened)
            return body

        return nodes.With([], [], filled(self._separation.skeleton))


def _read_around(skeleton: _Body, outer: set[str]) -> Iterator[tuple[int, set[str]]]:
    """Each step's number, with the names that the branches and loops around it read."""
    for part in skeleton:
        if (number := step_number(part)) is not None:
            yield number, outer
            continue
        around = outer | _names_read(map_bodies(part, lambda _: []))
        for body in bodies_of(part):
            yield from _read_around(body, around)


def _names_read(statement: nodes.Node) -> set[str]:
    return {read.name for read in names_in([statement]).reads}


def _name_of(step: Step) -> str:
    match step.statement:
        case nodes.Output(nodes=[nodes.Name(name=name)]):
            return as_written(name)
    return step.variable


def _silent(body: _Body) -> _Body:
    """The statements with their effects, and without their text."""
    kept: _Body = []
    for statement in body:
        names = names_in([statement])
        if not names.prints:
            kept.append(statement)
        elif names.sets or names.may_change_state:
            match statement:
                case nodes.Output(nodes=[value]):
                    kept.append(discarded(value, 0))
                case nodes.If() | nodes.For(recursive=False):
                    kept.append(map_bodies(statement, _silent))
                case _:
                    kept.append(nodes.AssignBlock(nodes.Name(f"unused{MARK}", "store"), None, [statement]))
    return kept


def _text(text: str) -> nodes.Output:
    return nodes.Output([nodes.TemplateData(text)])
