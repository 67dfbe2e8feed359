"""Walks Jinja's syntax tree. Jinja's own walkers are slow enough to take most of a lint's time."""

import copy
from collections.abc import Callable, Iterable
from typing import TypeVar

from jinja2 import nodes

from ondol.attachments import KINDS

Kind = TypeVar("Kind", bound=nodes.Node)

Group = nodes.ScopedEvalContextModifier
"""The statements that an `extends` or an `import` stands for. Unlike `with`, it is no scope.

Jinja allows no new node types. It makes this one only for `autoescape`, which templates cannot use.
"""


def children(node: nodes.Node) -> list[nodes.Node]:
    found = []
    for field in node.fields:
        value = getattr(node, field, None)
        if isinstance(value, nodes.Node):
            found.append(value)
        elif isinstance(value, list):
            found += value
    return found


def find_all(parts: Iterable[nodes.Node], kinds: type[Kind] | tuple[type[Kind], ...]) -> list[Kind]:
    """The nodes of this type among `parts` and inside them, in the order of the text."""
    found, to_come = [], list(parts)[::-1]
    while to_come:
        node = to_come.pop()
        if isinstance(node, kinds):
            found.append(node)
        to_come += children(node)[::-1]
    return found


def literal_text(statement: nodes.Node) -> str | None:
    if isinstance(statement, nodes.Output) and isinstance(statement.nodes[0], nodes.TemplateData):
        return statement.nodes[0].data
    return None


def kind_attached(node: nodes.Node) -> str | None:
    """`image` or `document`, if the node uses that filter, as in `x | image` or `xs | map("image")`."""
    if not isinstance(node, nodes.Filter):
        return None
    name = getattr(node.args[0], "value", None) if node.name == "map" and node.args else node.name
    return name if name in KINDS else None


def rebuilt(node: Kind, change: Callable[[nodes.Node], nodes.Node]) -> Kind:
    """A copy of a node, with each of its children changed."""
    changed = object.__new__(type(node))
    vars(changed).update(vars(node))
    for field in node.fields:
        value = getattr(node, field, None)
        if isinstance(value, nodes.Node):
            setattr(changed, field, change(value))
        elif isinstance(value, list):
            setattr(changed, field, [change(child) for child in value])
    return changed


def map_bodies(statement: nodes.Node, change: Callable[[list[nodes.Node]], list[nodes.Node]]) -> nodes.Node:
    """A copy of an `if`, `for` or `with` statement, with each of its bodies changed."""
    changed = copy.copy(statement)
    for field in ("body", "else_"):
        if hasattr(statement, field):
            setattr(changed, field, change(getattr(statement, field)))
    if isinstance(changed, nodes.If):
        changed.elif_ = [nodes.If(b.test, change(b.body), [], [], lineno=b.lineno) for b in changed.elif_]
    return changed
