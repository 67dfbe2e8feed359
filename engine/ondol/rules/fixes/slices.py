"""The fix that always works: each message is written twice, and each copy keeps half of what it prints.

The first copy keeps the fixed text and stays in place. The second keeps the per-request values and goes to
the end. It repeats every `set`, branch and loop that they depend on, so no value can change::

    {% if formal %}{% set who = name | title %}Greet {{ who }}. (long rules){% endif %}

    {% if formal %}Greet <who/>. (long rules){% endif %}
    {% if formal %}{% set who = name | title %}<who>{{ who }}</who>{% endif %}

That rewrites whole messages, so it is tried only where moving single statements cannot clear the error.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from jinja2 import nodes

from ondol.compiler import CompiledMessage
from ondol.compiler.dependence import Step
from ondol.compiler.hygiene import MARK, as_written, discarded
from ondol.compiler.names import STATE, names_in
from ondol.compiler.separation import Separation
from ondol.compiler.tree import find_all, map_bodies
from ondol.jsontext import Json
from ondol.rules.fixes.cuts import Tags
from ondol.rules.fixes.rearrange import Rearranged, destination_of
from ondol.rules.fixes.units import Units
from ondol.rules.fixes.unparse import Writer
from ondol.tiers import Tier

_Body = list[nodes.Node]


def sliced(units: Units, writer: Writer) -> Rearranged | None:
    survey, anchor = units.survey, units.anchor
    if anchor is None:
        return None
    end = max(at for at, item in enumerate(survey.items) if item.segment.index == anchor.index)
    fast = [item for item in survey.items[: end + 1] if item.tier >= Tier.HISTORY]
    spec = survey.compiled.spec.to_json()
    slots: list[list[Json]] = [[message] for message in spec["messages"]] + [[]]

    tags, endings = Tags(), []
    fast_names = {name for name, each in survey.compiled.inputs.items() if each.tier >= Tier.HISTORY}
    for index in dict.fromkeys(item.segment.index for item in fast if item.piece):
        message = survey.compiled.messages[index]
        assert isinstance(message, CompiledMessage)
        halves = _Halves(Separation(message.body, fast_names), tags)
        slots[index] = [{"role": message.role, "content": writer.source([halves.fixed()])}]
        endings.append(writer.source([halves.per_request()]))
    text = "".join(endings)

    placeholders = [item for item in fast if not item.piece and item.segment.index != anchor.index]
    earlier = [
        slots[item.segment.index].pop() for item in placeholders if not survey.continues_last_turn(item)
    ]
    steps = [slots[item.segment.index].pop() for item in placeholders if survey.continues_last_turn(item)]
    texts = [unit for unit in units.misplaced if unit.statement]
    index, offset = destination_of(units, texts)
    is_in_place = offset is not None and index == anchor.index
    if is_in_place and endings and not placeholders and any(item.segment.index == index for item in fast):
        slots[index][0]["content"] += "\n" + text
    else:
        slots[index + is_in_place][:0] = [{"role": "user", "content": text}, *steps]
        later = (unit.index for unit in units.after_anchor if unit.is_history)
        slots[next(later, index + is_in_place)][:0] = earlier
    spec["messages"] = [each for slot in slots for each in slot if each.get("content", "-").strip()]
    moved = [item.variable or "" for item in placeholders]
    return Rearranged(spec, moved, list(dict.fromkeys(item.variable or "" for item in fast if item.piece)))


class _Halves:
    def __init__(self, separation: Separation, tags: Tags) -> None:
        self._separation = separation
        self._tags: dict[int, str] = {}
        for step in separation.steps:
            if step.tier > Tier.FIXED and step.prints:
                self._tags[id(step)] = tags.new(_name_of(step))

    def fixed(self) -> nodes.Node:
        def printed(step: Step) -> _Body:
            if step.tier > Tier.FIXED:
                return [_text(f"<{self._tags[id(step)]}/>")]
            return [step.statement]

        return self._half(printed, Tier.FIXED)

    def per_request(self) -> nodes.Node:
        def printed(step: Step) -> _Body:
            tag = self._tags.get(id(step))
            return [_text(f"\n<{tag}>"), step.statement, _text(f"</{tag}>")] if tag else []

        return self._half(printed, Tier.REQUEST)

    def _half(self, printed: Callable[[Step], _Body], up_to: Tier) -> nodes.Node:
        """What `printed` makes of each step that prints, and the steps up to that tier which those need."""
        separation = self._separation
        kept = {id(step): printed(step) for step in separation.steps if step.prints}
        setters: dict[str, list[Step]] = defaultdict(list)
        for step in separation.steps:
            if step.has_effects and step.tier <= up_to:
                names = names_in([step.statement])
                changes_state = names.may_change_state and id(step.statement) in separation.stateful
                for name in names.sets | ({STATE} if changes_state else set()):
                    setters[name].append(step)

        def filled(skeleton: _Body) -> _Body:
            body: _Body = []
            for part in skeleton:
                if step := separation.step_at(part):
                    body += kept.get(id(step), [])
                elif _has_statements(opened := map_bodies(part, filled)):
                    body.append(opened)
            return body

        while True:
            body = filled(separation.skeleton)
            named: list[Any] = find_all(body, (nodes.Name, nodes.NSRef))
            wanted = {each.name for each in named if getattr(each, "ctx", "load") == "load"}
            if any(id(each) in separation.stateful for each in find_all(body, nodes.Stmt)):
                wanted.add(STATE)
            needed = [step for name in wanted & setters.keys() for step in setters.pop(name)]
            if not needed:
                return nodes.With([], [], body)
            for step in needed:
                kept[id(step)] = kept.get(id(step)) or _silent([step.statement])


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


def _has_statements(opened: nodes.Node) -> bool:
    return any(
        getattr(each, field, None)
        for each in [opened, *getattr(opened, "elif_", ())]
        for field in ("body", "else_")
    )


def _text(text: str) -> nodes.Output:
    return nodes.Output([nodes.TemplateData(text)])
