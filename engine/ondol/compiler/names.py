"""Which names a piece of a template reads from around it, and which it sets. Follows Jinja's scopes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from jinja2 import nodes

from ondol.compiler.tree import children

STATE = "<state>"
"""Stands for all that a template can change in place: namespaces, cyclers, joiners and `loop.changed`."""

_GUARDING_TESTS = ("defined", "undefined")


class Read(NamedTuple):
    name: str
    offset: int
    guarded: bool
    macro_scopes: tuple[set[str], ...]
    """The scopes around the macro that holds this read. By the time of a call, they may have set the name."""

    @property
    def is_set_around_its_macro(self) -> bool:
        return _is_in_any(self.name, self.macro_scopes)


@dataclass
class Names:
    reads: list[Read] = field(default_factory=list)
    sets: set[str] = field(default_factory=set)
    surely_sets: set[str] = field(default_factory=set)
    callees: list[nodes.Name] = field(default_factory=list)
    prints: bool = False
    may_change_state: bool = False
    defines_macro: bool = False


def names_in(parts: Iterable[nodes.Node | None]) -> Names:
    scanner = _Scanner()
    scanner.scan_all(parts)
    return scanner.names


def _guarded_by(test: nodes.Node) -> set[str]:
    match test:
        case nodes.Name(name=name):
            return {name}
        case nodes.Test(name=name, node=operand) if name in _GUARDING_TESTS:
            return {operand.name} if isinstance(operand, nodes.Name) else set()
        case nodes.Not(node=operand):
            return _guarded_by(operand)
        case nodes.And(left=left, right=right) | nodes.Or(left=left, right=right):
            return _guarded_by(left) | _guarded_by(right)
    return set()


class _Scanner:
    def __init__(self) -> None:
        self.names = Names()
        self._bound = [self.names.surely_sets]
        self._maybe_bound = [self.names.sets]
        self._guards: list[set[str]] = []
        self._macro_scopes: tuple[set[str], ...] = ()
        self._is_captured = False

    def scan_all(self, parts: Iterable[nodes.Node | None]) -> None:
        for part in parts:
            if part is not None:
                self._scan(part)

    def _scan(self, node: nodes.Node) -> None:
        match node:
            case nodes.Output():
                self.names.prints |= not self._is_captured
                self.scan_all(node.nodes)
            case nodes.TemplateData():
                pass
            case nodes.Name(ctx="load"):
                self._read(node.name, node.lineno)
            case nodes.Name():
                self._bind(node.name)
            case nodes.If():
                self._scan_if(node)
            case nodes.For():
                self._scan(node.iter)
                with self._scope("loop"):
                    self.scan_all([node.target, node.test, *node.body])
                with self._scope():
                    self.scan_all(node.else_)
            case nodes.With():
                self.scan_all(node.values)
                with self._scope():
                    self.scan_all([*node.targets, *node.body])
            case nodes.Assign():
                self.scan_all([node.node, node.target])
            case nodes.AssignBlock():
                with self._scope(captured=True):
                    self.scan_all([*node.body, node.filter])
                self._scan(node.target)
            case nodes.FilterBlock():
                self.names.prints |= not self._is_captured
                with self._scope():
                    self.scan_all([*node.body, node.filter])
            case nodes.Macro():
                self._bind(node.name)
                self._scan_macro(node)
            case nodes.CallBlock():
                self.names.prints |= not self._is_captured
                self._scan(node.call)
                self._scan_macro(node)
            case _:
                self._scan_expression(node)

    def _scan_expression(self, node: nodes.Node) -> None:
        guards: set[str] = set()
        match node:
            case nodes.NSRef(name=name):
                self._read(name, node.lineno)
                self._read(STATE, node.lineno)
                self.names.may_change_state = True
            case nodes.Getattr(attr="changed"):
                self._read(STATE, node.lineno)
            case nodes.Call(node=callee):
                self.names.may_change_state = True
                self.names.callees += [callee] if isinstance(callee, nodes.Name) else []
            case nodes.CondExpr(test=test) | nodes.And(left=test) | nodes.Or(left=test):
                guards = _guarded_by(test)
            case nodes.Test():
                guards = _guarded_by(node)
            case nodes.Filter(name="default" | "d", node=nodes.Name(name=name)):
                guards = {name}
        self._guards.append(guards)
        self.scan_all(children(node))
        self._guards.pop()

    def _scan_if(self, node: nodes.If) -> None:
        guards: set[str] = set()
        self._guards.append(guards)
        bound_by_branch = []
        for test, body in [
            *((branch.test, branch.body) for branch in [node, *node.elif_]),
            (None, node.else_),
        ]:
            guards.update(_guarded_by(test) if test else ())
            self._bound.append(set())
            self.scan_all([test, *body])
            bound_by_branch.append(self._bound.pop())
        self._guards.pop()
        self._bound[-1].update(set.intersection(*bound_by_branch))

    def _scan_macro(self, node: nodes.Macro | nodes.CallBlock) -> None:
        self.names.defines_macro = True
        outer = self._macro_scopes
        if isinstance(node, nodes.Macro):
            self._macro_scopes = tuple(self._maybe_bound)
        with self._scope("caller", "varargs", "kwargs", captured=True):
            self.scan_all([*node.args, *node.defaults, *node.body])
        self._macro_scopes = outer

    @contextmanager
    def _scope(self, *names: str, captured: bool = False) -> Iterator[None]:
        was_captured = self._is_captured
        self._is_captured |= captured
        self._bound.append(set(names))
        self._maybe_bound.append(set())
        yield
        self._bound.pop()
        self._maybe_bound.pop()
        self._is_captured = was_captured

    def _bind(self, name: str) -> None:
        self._bound[-1].add(name)
        self._maybe_bound[-1].add(name)

    def _read(self, name: str, offset: int) -> None:
        if not _is_in_any(name, self._bound):
            guarded = _is_in_any(name, self._guards) or _is_in_any(name, self._maybe_bound)
            self.names.reads.append(Read(name, offset, guarded, self._macro_scopes))


def _is_in_any(name: str, scopes: Iterable[set[str]]) -> bool:
    for scope in scopes:  # noqa: SIM110 - `any` takes three times as long, and this runs for every name.
        if name in scope:
            return True
    return False
