"""Works out how often the result of each statement can change.

A breakpoint belongs before the first text that can change, and the tag that prints a text does not always
show that. So variables are followed through `set`, `if`, `for`, macros and partials, and a statement gets
the tier of the fastest-changing variable that it depends on. Take this message::

    {% set who = name|title %}{% if formal %}Dear {{ who }}{% endif %}

`who` depends on `name`, so it changes with each request. If `formal` is a variable too, the whole `if` is
one step, and none of it can be cached. If `formal` is a constant, every render takes the same branch, so
the statements inside become steps of their own: `Dear ` is fixed text, and a breakpoint can follow it.
A breakpoint never stands inside a step.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from jinja2 import nodes
from jinja2.compiler import find_undeclared

from ondol import limits
from ondol.compiler.hygiene import MARK
from ondol.compiler.imports import is_imported
from ondol.compiler.names import STATE, Names, names_in
from ondol.compiler.tree import Group, literal_text, map_bodies
from ondol.sandbox.budget import LimitExceeded
from ondol.sandbox.environment import STATEFUL_GLOBALS
from ondol.sandbox.program import signal
from ondol.tiers import Tier

_MOST_LOOKUPS = 500_000
_MOST_STEPS_BEFORE_MACROS_STAY_WHOLE = 5_000


class Dependence(NamedTuple):
    tier: Tier = Tier.FIXED
    variable: str = ""
    """The fastest variable behind the value."""
    late: frozenset[str] = frozenset()
    """Names to look up again at each use: a macro reads its surroundings when called, and state moves on."""
    imported: nodes.Node | None = None
    """What an `import` gave this name: the partial's own name for it, or an object of all of those."""

    def joined(self, other: "Dependence") -> "Dependence":
        faster = other if other.tier > self.tier else self
        return Dependence(faster.tier, faster.variable, self.late | other.late)


_FIXED = Dependence()
_STATEFUL = Dependence(late=frozenset({STATE}))
Scope = dict[str, Dependence]


class Step(NamedTuple):
    statement: nodes.Node
    origin: nodes.Node
    """The message's own top-level statement that leads here."""
    tier: Tier = Tier.FIXED
    variable: str = ""
    prints: bool = True
    has_effects: bool = False
    is_bare_input: bool = False
    """Whether it is `{{ variable }}` and no more."""

    @property
    def text(self) -> str | None:
        return literal_text(self.statement)


def reads_implicit_names(macro: nodes.Macro) -> bool:
    """Whether it reads a name that Jinja supplies, as judged by a helper of Jinja's that is not public."""
    return bool(find_undeclared(macro.body, ("caller", "varargs", "kwargs", "loop")))


class Staging:
    """Splits a message into `steps`.

    `skeleton` is the message's tree with each step replaced by a `signal` of its number. Running that shows
    which steps a render meets, and in which order.
    """

    def __init__(self, body: list[nodes.Node], tiers: Mapping[str, Tier]) -> None:
        self.steps: list[Step] = []
        self._tiers = tiers
        self._scopes: list[Scope] = [{STATE: _FIXED}]
        self._macros: dict[str, tuple[nodes.Macro, int]] = {}
        """Those that can be inlined, each with the number of scopes around it."""
        self._inlining: list[str] = []
        self._lookups = 0
        self.skeleton = []
        for statement in body:
            self._origin = statement
            self.skeleton.append(self._stage(statement))

    def _stage_all(self, body: Iterable[nodes.Node]) -> list[nodes.Node]:
        return [self._stage(statement) for statement in body]

    def _stage(self, statement: nodes.Node) -> nodes.Node:
        if literal_text(statement) is not None:
            return self._add(Step(statement, self._origin))
        if name := self._bare_input(statement):
            return self._add(Step(statement, self._origin, self._tiers[name], name, is_bare_input=True))
        if isinstance(statement, Group):
            return self._open_group(statement)
        names = names_in([statement])
        read = self._dependence_of(names)
        if read.tier > Tier.FIXED and (opened := self._open(statement, read)):
            return opened
        if names.defines_macro:
            read = read.joined(Dependence(late=frozenset(name for name, *_ in names.reads)))
        if isinstance(statement, nodes.Macro):
            read = Dependence(late=read.late)
        changes_state = names.may_change_state and STATE in read.late
        self._bind(names, read)
        if changes_state:
            self._scopes[0][STATE] = self._scopes[0][STATE].joined(read)
        if isinstance(statement, nodes.Macro) and statement is self._origin:
            self._macros[statement.name] = statement, 1
        has_effects = bool(names.sets) or changes_state
        return self._add(Step(statement, self._origin, read.tier, read.variable, names.prints, has_effects))

    def _add(self, step: Step) -> nodes.Node:
        self.steps.append(step)
        return signal(len(self.steps) - 1)

    def _bare_input(self, statement: nodes.Node) -> str | None:
        if isinstance(statement, nodes.Output) and isinstance(printed := statement.nodes[0], nodes.Name):
            name = printed.name
            if name in self._tiers and not any(name in scope for scope in self._scopes):
                return name
        return None

    def _bind(self, names: Names, value: Dependence) -> None:
        for name in names.sets:
            self._scopes[-1][name] = (
                value if name in names.surely_sets else value.joined(self._value_of(name))
            )
            self._macros.pop(name, None)

    def _value_of(self, name: str) -> Dependence:
        if name == STATE:
            return _STATEFUL
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        return self._outer_value_of(name)

    def _outer_value_of(self, name: str) -> Dependence:
        if name in self._tiers:
            return Dependence(self._tiers[name], name)
        return _STATEFUL if name in STATEFUL_GLOBALS else _FIXED

    def _dependence_of(self, names: Names) -> Dependence:
        values = [self._value_of(name) for name, *_ in names.reads]
        late: set[str] = set()
        for value in values:  # The list grows by what each late name stands for now, in any scope.
            self._lookups += 1 + len(value.late) // 16
            if self._lookups > _MOST_LOOKUPS:
                raise LimitExceeded(
                    f"following its names takes more than the limit of {_MOST_LOOKUPS:,} look-ups"
                )
            for name in value.late - late:
                late.add(name)
                values.append(self._scopes[0].get(name) or self._outer_value_of(name))
                values.extend(scope[name] for scope in self._scopes[1:] if name in scope)
        fastest = max(values, key=lambda value: value.tier, default=_FIXED)
        return Dependence(fastest.tier, fastest.variable, frozenset(late))

    def _is_constant(self, *expressions: nodes.Node) -> bool:
        read = self._dependence_of(names_in(expressions))
        return read.tier == Tier.FIXED and STATE not in read.late

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    def _open(self, statement: nodes.Node, read: Dependence) -> nodes.Node | None:
        match statement:
            case nodes.If() if self._is_constant(
                statement.test, *(branch.test for branch in statement.elif_)
            ):
                return self._open_if(statement)
            case nodes.For(recursive=False) if STATE not in read.late:
                return self._open_for(statement)
            case nodes.With():
                return self._open_with(statement)
            case nodes.Output(nodes=[nodes.Call() as call]) if inlined := self._inlined(call):
                self._inlining.append(self._macro_name(call.node))
                opened = self._open_with(inlined)
                self._inlining.pop()
                return opened
        return None

    def _open_group(self, group: Group) -> Group:
        staged = []
        for statement in group.body:
            staged.append(self._stage(statement))
            match statement:
                case nodes.Macro(name=name) if group is self._origin or MARK in name:
                    self._macros[name] = statement, len(self._scopes)
                case nodes.Assign(target=nodes.Name(name=name), node=value) if is_imported(statement):
                    self._scopes[-1][name] = self._scopes[-1][name]._replace(imported=value)
        return Group([], staged)

    def _macro_name(self, callee: nodes.Node) -> str:
        """The name under which a macro was defined, if `callee` may be one."""
        value: nodes.Node | None = None
        match callee:
            case nodes.Name(name=name):
                value = self._value_of(name).imported
                if value is None:
                    return name
            case nodes.Getattr(node=nodes.Name(name=name), attr=key):
                if isinstance(module := self._value_of(name).imported, nodes.Dict):
                    value = next((pair.value for pair in module.items if pair.key.as_const() == key), None)
        return value.name if isinstance(value, nodes.Name) and MARK in value.name else ""

    def _open_if(self, statement: nodes.If) -> nodes.If:
        before = self._scopes[-1]
        outcomes: list[Scope] = []

        def stage_branch(body: list[nodes.Node]) -> list[nodes.Node]:
            self._lookups += len(before) // 16
            self._scopes[-1] = dict(before)
            staged = self._stage_all(body)
            outcomes.append(self._scopes[-1])
            if STATE in before:
                before[STATE] = before[STATE].joined(self._scopes[-1][STATE])
            self._scopes[-1] = before
            return staged

        opened = map_bodies(statement, stage_branch)
        for name in names_in([statement]).sets:
            before[name] = reduce(
                Dependence.joined, [scope.get(name) or self._value_of(name) for scope in outcomes]
            )
        assert isinstance(opened, nodes.If)
        return opened

    def _open_for(self, statement: nodes.For) -> nodes.Node | None:
        header = nodes.For(statement.target, statement.iter, [], [], statement.test, False)
        if not self._is_constant(header):
            return None
        item = self._dependence_of(names_in([statement.iter]))
        opened = copy.copy(statement)
        with self._scope():
            self._bind(names_in([statement.target, nodes.Name("loop", "store")]), item)
            opened.body = self._stage_all(statement.body)
        with self._scope():
            opened.else_ = self._stage_all(statement.else_)
        return opened

    def _open_with(self, statement: nodes.With) -> nodes.With:
        # All values are taken before any target is set, as one target may hide what another's value reads.
        hold, give, line = [], [], statement.lineno
        for index, (target, value) in enumerate(zip(statement.targets, statement.values, strict=True)):
            held = f"ondol\u00b7{index}"
            hold.append(nodes.Assign(nodes.Name(held, "store"), value, lineno=line))
            give.append(
                nodes.Assign(copy.deepcopy(target).set_ctx("store"), nodes.Name(held, "load"), lineno=line)
            )
        with self._scope():
            return nodes.With([], [], self._stage_all([*hold, *give, *statement.body]))

    def _has_room(self) -> bool:
        """Inlining can double the steps at each level, so it stops at some point."""
        is_deep = len(self._scopes) > limits.NESTING // 4
        return not is_deep and len(self.steps) <= _MOST_STEPS_BEFORE_MACROS_STAY_WHOLE

    def _inlined(self, call: nodes.Call) -> nodes.With | None:
        """A plain call of a top-level or imported macro, as the `with` block that does the same."""
        name = self._macro_name(call.node)
        if name not in self._macros or call.dyn_args or call.dyn_kwargs:
            return None
        macro, depth = self._macros[name]
        if name in self._inlining or not self._has_room():
            return None
        sees = {name, *(read.name for read in names_in([macro]).reads)}
        if any(not sees.isdisjoint(scope) for scope in self._scopes[depth:]):
            return None
        if reads_implicit_names(macro):
            return None
        parameters = [parameter.name for parameter in macro.args]
        given = [
            *zip(parameters, call.args, strict=False),
            *((keyword.key, keyword.value) for keyword in call.kwargs),
        ]
        defaults = zip(reversed(parameters), reversed(macro.defaults), strict=False)
        given += [
            (key, value)
            for key, value in defaults
            if key not in dict(given) and isinstance(value, nodes.Const)
        ]
        if len(call.args) > len(parameters) or sorted(key for key, _ in given) != sorted(parameters):
            return None
        targets = [nodes.Name(key, "param") for key, _ in given]
        return nodes.With(targets, [value for _, value in given], macro.body, lineno=call.lineno)
