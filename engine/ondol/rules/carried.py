"""Counts the fixed text inside a hole, which is paid for in full on each call.

That is the words in a branch or a loop, and those of a macro or a constant that the hole prints.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from jinja2 import nodes

from ondol.compiler.imports import is_imported
from ondol.compiler.tree import Group, find_all
from ondol.tokens import count_tokens

# Filters that give a small part of their input, or something else about it.
_SHRINKING = {"attr", "count", "first", "last", "length", "map", "max", "min", "sum", "truncate", "wordcount"}
_SHRINKING |= {"reject", "rejectattr", "select", "selectattr"}


class CarriedText:
    """Counts only the longest branch and one turn of a loop, and leaves out a table's entries."""

    def __init__(self, body: list[nodes.Node], constant_tokens: Callable[[str], int]) -> None:
        self._constant_tokens = constant_tokens
        self._known: dict[str, int] = {}
        self._definitions: dict[str, list[list[nodes.Node]]] = defaultdict(list)
        self._holes: dict[int, int] = {}
        self._tokens_of = cache(count_tokens)
        statements = [each for each in body if not isinstance(each, nodes.Output)]
        for node in find_all(statements, (nodes.Macro, nodes.Assign, nodes.AssignBlock)):
            match node:
                case (
                    nodes.Macro(name=name, body=inside)
                    | nodes.AssignBlock(target=nodes.Name(name=name), body=inside)
                ):
                    self._definitions[name].append(inside)
                case nodes.Assign(target=nodes.Name(name=name), node=nodes.Dict() as module) if is_imported(
                    node
                ):
                    for pair in module.items:
                        self._definitions[f"{name}.{pair.key.as_const()}"].append([pair.value])
                case nodes.Assign(target=nodes.Name(name=name), node=value):
                    self._definitions[name].append([value])

    def tokens_in(self, statement: nodes.Node) -> int:
        if id(statement) not in self._holes:
            try:
                self._holes[id(statement)] = self._count(statement)
            except RecursionError:
                self._holes[id(statement)] = 0  # A chain of hundreds of definitions: not worth refusing.
        return self._holes[id(statement)]

    def _sum(self, parts: Iterable[nodes.Node | None]) -> int:
        return sum(self._count(part) for part in parts if part is not None)

    def _count(self, node: nodes.Node) -> int:
        match node:
            case nodes.TemplateData(data=text) | nodes.Const(value=str(text)):
                return self._tokens_of(text.encode(errors="replace").decode())
            case nodes.Name(name=name):
                return self._behind(name)
            case nodes.Output(nodes=parts) | nodes.Concat(nodes=parts) | nodes.FilterBlock(body=parts):
                return self._sum(parts)
            case nodes.If():
                return max(self._sum(node.else_), *(self._sum(branch.body) for branch in [node, *node.elif_]))
            case nodes.CondExpr():
                return max(self._count(node.expr1), self._sum([node.expr2]))
            case nodes.For():
                return max(
                    self._sum(node.body if node.test else [node.iter, *node.body]), self._sum(node.else_)
                )
            case nodes.With() | Group():
                return self._sum(node.body)
            case nodes.CallBlock():
                return self._sum([node.call, *node.body])
            case nodes.Add() | nodes.Mod():
                return self._sum([node.left, node.right])
            case nodes.Filter() if node.name not in _SHRINKING:
                return self._sum([node.node])
            case nodes.Getattr(node=nodes.Name(name=name), attr=key):
                return self._behind(f"{name}.{key}")
            case nodes.Call(node=callee) if isinstance(callee, nodes.Name) or self._is_imported(callee):
                return self._sum([node.node, *node.args, *(keyword.value for keyword in node.kwargs)])
            case nodes.Call(node=nodes.Getattr(attr="format" | "replace" | "strip", node=text_node)):
                return self._count(text_node)
        return 0

    def _is_imported(self, callee: nodes.Node) -> bool:
        match callee:
            case nodes.Getattr(node=nodes.Name(name=name), attr=key):
                return f"{name}.{key}" in self._definitions
        return False

    def _behind(self, name: str) -> int:
        if name not in self._known:
            self._known[name] = self._constant_tokens(name)
            self._known[name] = max([self._known[name], *map(self._sum, self._definitions.get(name, ()))])
        return min(self._known[name], 10**9)
