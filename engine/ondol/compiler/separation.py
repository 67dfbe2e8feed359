"""Tells the text of a message that a request decides from the text that it does not.

`Staging` keeps a statement whole unless every render runs it the same way. This goes further, to learn what
another layout could cache. Slow variables count as fixed here, so it looks inside their branches and loops.
It also looks inside the text that a `set` holds, that `~` joins, or that a filter such as `trim` passes on::

    {% set intro %}Help {{ name }}.{% endset %}{% if formal %}{{ intro | trim }}{% endif %}

If `formal` is slow, `Help ` and `.` are fixed steps, and only `{{ name }}` is a per-request one.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler.dependence import Dependence, Staging
from ondol.compiler.names import STATE, names_in
from ondol.compiler.tree import Group, literal_text
from ondol.tiers import Tier

# Each part of a text comes through these as it would by itself, but for white space.
_PASSING_FILTERS = ("trim", "indent", "lower", "upper", "safe", "string")
_MOST_HELD_USES = 300  # Each `set` can double them.


class _HeldText(NamedTuple):
    body: list[nodes.Node]
    bindings: dict[str, Dependence | None]
    """Of its own name and of those that it reads. It can stand for the name while none is set again."""


class Separation(Staging):
    def __init__(self, body: list[nodes.Node], fast: Iterable[str]) -> None:
        """`fast` names the variables that change with each request."""
        self.staged: dict[int, nodes.Node] = {}
        """What became of each statement in the skeleton, by its id."""
        self.stateful: set[int] = set()
        """The ids of the steps' statements that use a namespace or the like."""
        self._held: dict[str, _HeldText] = {}
        self._held_uses = count()
        super().__init__(body, dict.fromkeys(fast, Tier.REQUEST))

    def _stage_all(self, body: Iterable[nodes.Node]) -> list[nodes.Node]:
        body = list(body)
        staged = super()._stage_all(body)
        for name in names_in(each for each in body if isinstance(each, (nodes.Macro, Group))).sets:
            self._macros.pop(name, None)  # Past its branch or scope, a macro may not be defined.
        return staged

    def _stage(self, statement: nodes.Node) -> nodes.Node:
        if literal_text(statement) is not None:
            return super()._stage(statement)
        names = names_in([statement])
        late, state = self._dependence_of(names).late, self._scopes[0][STATE]
        staged = self.staged[id(statement)] = super()._stage(statement)
        if isinstance(statement, nodes.Macro):
            self._macros[statement.name] = statement, len(self._scopes)
            self._scopes[0][STATE] = state  # Only a call can change it.
        elif STATE in late:
            self.stateful.add(id(statement))
        elif body := _text_held_by(statement):
            reads = late.union(read.name for read in names.reads)
            if reads.isdisjoint(names.sets):
                bindings = {name: self._binding(name) for name in reads | names.sets}
                self._held |= dict.fromkeys(names.sets, _HeldText(body, bindings))
        return staged

    def _binding(self, name: str) -> Dependence | None:
        return next((scope[name] for scope in reversed(self._scopes) if name in scope), None)

    def _open(self, statement: nodes.Node, read: Dependence) -> nodes.Node | None:
        match statement:
            case nodes.FilterBlock(filter=passing) if passing.node is None and self._passes_on(passing):
                with self._scope():
                    return nodes.FilterBlock(self._stage_all(statement.body), passing)
            case nodes.Output(nodes=[value]) if spelled := self._spelled_out(value):
                return self._stage(spelled)
        return super()._open(statement, read)

    def _open_with(self, statement: nodes.With) -> nodes.With:
        targets = names_in(statement.targets).sets
        if statement.values[1:] and any(
            read.name in targets for read in names_in(statement.values[1:]).reads
        ):
            return super()._open_with(statement)
        # No target hides what a later value reads, so the values need not be held under other names first.
        sets = [
            nodes.Assign(
                nodes.Name(target.name, "store") if isinstance(target, nodes.Name) else target, value
            )
            for target, value in zip(statement.targets, statement.values, strict=True)
        ]
        with self._scope():
            return nodes.With([], [], self._stage_all([*sets, *statement.body]))

    def _passes_on(self, used: nodes.Filter) -> bool:
        arguments = [*used.args, *used.kwargs, used.dyn_args, used.dyn_kwargs]
        takes_text = used.name == "trim" and any(arguments)
        return used.name in _PASSING_FILTERS and not takes_text and not names_in(arguments).reads

    def _spelled_out(self, value: nodes.Node) -> nodes.Node | None:
        """A statement that prints the same as `{{ value }}`, part by part."""
        match value:
            case nodes.Name(name=name) if (held := self._held.get(name)) and self._has_room():
                is_current = all(self._binding(each) is binding for each, binding in held.bindings.items())
                if is_current and next(self._held_uses) < _MOST_HELD_USES:
                    return nodes.With([], [], held.body)
            case nodes.Concat() | nodes.Add() if _is_text(value):
                return nodes.With([], [], list(_prints_of(value)))
            case nodes.CondExpr(test=test, expr1=first, expr2=second) if self._is_constant(test):
                return nodes.If(test, list(_prints_of(first)), [], list(_prints_of(second)) if second else [])
            case nodes.Filter(node=nodes.Node() as inner) if self._passes_on(value):
                if self._spelled_out(inner) or (isinstance(inner, nodes.Call) and self._inlined(inner)):
                    bare = nodes.Filter(None, value.name, value.args, value.kwargs, None, None)
                    return nodes.FilterBlock([nodes.Output([inner])], bare)
        return None


def step_number(part: nodes.Node) -> int | None:
    """Of the step that a part of a skeleton stands for. None for a statement that was opened."""
    match part:
        case nodes.ExprStmt(node=nodes.Const(value=int(number))):
            return number
    return None


def bodies_of(opened: nodes.Node) -> list[list[nodes.Node]]:
    branches = [opened, *getattr(opened, "elif_", ())]
    return [getattr(each, field) for each in branches for field in ("body", "else_") if hasattr(each, field)]


def _text_held_by(statement: nodes.Node) -> list[nodes.Node] | None:
    match statement:
        case nodes.AssignBlock(target=nodes.Name(), filter=None):
            return statement.body
        case nodes.AssignBlock(target=nodes.Name(), filter=nodes.Filter() as used):
            return [nodes.FilterBlock(statement.body, used)]
        case nodes.Assign(target=nodes.Name(), node=value) if _is_text(value):
            return list(_prints_of(value))
    return None


def _is_text(value: nodes.Node) -> bool:
    match value:
        case nodes.Concat() | nodes.Const(value=str()):
            return True
        case nodes.Add(left=left, right=right):
            return _is_text(left) or _is_text(right)
    return False


def _prints_of(value: nodes.Node) -> Iterator[nodes.Output]:
    match value:
        case nodes.Const(value=str(text)):
            yield nodes.Output([nodes.TemplateData(text)])
        case nodes.Concat(nodes=parts):
            yield from (each for part in parts for each in _prints_of(part))
        case nodes.Add(left=left, right=right) if _is_text(value):
            yield from (*_prints_of(left), *_prints_of(right))
        case _:
            yield nodes.Output([value])
