"""Writes a syntax tree as Jinja again. Parents, and partials that were opened, become part of the text."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import inf
from typing import Any

from jinja2 import nodes
from jinja2.compiler import operators

from ondol.compiler import CompiledMessage, CompiledSpec
from ondol.compiler.hygiene import MARK
from ondol.compiler.names import names_in
from ondol.compiler.sources import Span
from ondol.compiler.tree import Group, find_all, literal_text
from ondol.jsontext import Json
from ondol.sandbox.mutable import OWN

_TAKES_A_PARTIAL = re.compile(r"\{%[-+]?\s*(include|import|from)\b(.*?)[-+]?%\}", re.DOTALL)
_OPENS_A_TAG = re.compile(r"\{(?=[{%#]|\Z)|\r")
_NEEDS_BRACKETS = (nodes.BinExpr, nodes.UnaryExpr, nodes.Concat, nodes.Compare, nodes.CondExpr, nodes.Test)


class _Tag(str):
    """A statement's tag or a comment, as opposed to text."""


class _Print(str):
    """A `{{ }}` tag."""


def without_parents(compiled: CompiledSpec) -> tuple[Json, list[str]]:
    """The spec with each message that extends written out as one text, and the partials that it took."""
    spec, writer = compiled.spec.to_json(), Writer(compiled)
    for index, message in enumerate(compiled.messages):
        if isinstance(message, CompiledMessage) and message.source.extends:
            spec["messages"][index]["content"] = writer.source(message.body)
    return spec, list(writer.copied)


class Writer:
    def __init__(self, compiled: CompiledSpec) -> None:
        self.copied: dict[str, None] = {}
        """The partials whose statements it wrote."""
        self._sources = compiled.sources
        self._options = compiled.spec.jinja
        self._comments_left: dict[int, list[Span]] = {}
        bodies = [each for message in compiled.messages for each in getattr(message, "body", ())]
        named: list[Any] = find_all(bodies, (nodes.Name, nodes.Macro))
        self._taken = {each.name for each in named} | compiled.spec.variables.keys()
        self._plain_names: dict[str, str] = {}

    def source(self, body: Iterable[nodes.Node]) -> str:
        parts: list[str] = []
        written = list(self._statements(body))
        written += [comment for base in self._comments_left for comment in self._comments(base, inf)]
        for kind, run in groupby(written, type):
            found = list(run)
            parts += [_OPENS_A_TAG.sub(_printed, "".join(found))] if kind is str else found
        return "".join(map(self._keeping_spaces, ["", *parts], parts, [*parts[1:], ""]))

    def _keeping_spaces(self, before: str, part: str, after: str) -> str:
        """The text is trimmed already, so the spec's options must not trim it again."""
        if not isinstance(part, _Tag):
            return part
        left = self._options.lstrip_blocks and before.rpartition("\n")[2].isspace()
        right = self._options.trim_blocks and after.startswith("\n")
        return f"{part[:2]}{'+' * left}{part[2:-2]}{'+' * right}{part[-2:]}"

    def _statements(self, body: Iterable[nodes.Node]) -> Iterator[str]:
        for statement in body:
            if not statement.lineno:
                yield from self._statement(statement)
                continue
            source = self._sources.at(statement.lineno)
            self.copied |= dict.fromkeys([source.partial] if source.partial else [])
            yield from self._comments(source.base, statement.lineno)
            tag = isinstance(statement, (nodes.With, Group)) and _TAKES_A_PARTIAL.match(
                source.text, statement.lineno - source.base
            )
            # A partial cannot see a name that had to be changed.
            if tag and not any(
                MARK in read.name and read.name != OWN for read in names_in([statement]).reads
            ):
                yield _Tag(f"{{% {tag[1]} {tag[2].strip()} %}}")
            else:
                yield from self._statement(statement)

    def _comments(self, base: int, before: float) -> Iterator[str]:
        """Those of the text that starts at `base`. The tree has none, so they are found by their offsets."""
        source = self._sources.at(base)
        if base not in self._comments_left:
            self._comments_left[base] = [each for each in source.inert[::-1] if source.cut(each)[1] == "#"]
        left = self._comments_left[base]
        while left and left[-1].end <= before:
            yield _Tag(f"{{# {source.cut(left.pop())[2:-2].strip('-+').strip()} #}}")

    def _statement(self, node: nodes.Node) -> Iterator[str]:
        write = self.expression
        match node:
            case nodes.Output(nodes=[value]):
                text = literal_text(node)
                yield _Print(f"{{{{ {write(value)} }}}}") if text is None else text
            case nodes.Assign(target=nodes.Name(name=name)) if name == f"ondol{MARK}unused":
                yield _Tag(f"{{% do {write(node.node)} %}}")
            case nodes.Assign():
                yield _Tag(f"{{% set {write(node.target)} = {write(node.node)} %}}")
            case nodes.AssignBlock():
                through = f" | {write(node.filter)}" if node.filter else ""
                yield from self._block("set", write(node.target) + through, node.body)
            case nodes.If():
                others = [(f"elif {self._no_condition(each.test)}", each.body) for each in node.elif_]
                yield from self._block("if", self._no_condition(node.test), node.body, others, node.else_)
            case nodes.For():
                header = f"{write(node.target)} in {self._no_condition(node.iter)}"
                header += (f" if {write(node.test)}" if node.test else "") + " recursive" * node.recursive
                yield from self._block("for", header, node.body, otherwise=node.else_)
            case nodes.With() if node.targets or names_in(node.body).sets:
                pairs = zip(node.targets, node.values, strict=True)
                header = ", ".join(f"{write(target)} = {write(value)}" for target, value in pairs)
                yield from self._block("with", header, node.body)
            case nodes.With() | Group():
                yield from self._statements(node.body)
            case nodes.FilterBlock():
                yield from self._block("filter", write(node.filter), node.body)
            case nodes.Macro():
                yield from self._block(
                    "macro", f"{self._name(node.name)}({self._signature(node)})", node.body
                )
            case nodes.CallBlock():
                signature = f"({self._signature(node)}) " if node.args else ""
                yield from self._block("call", signature + write(node.call), node.body)
            case _:
                raise NotImplementedError(node)

    def _block(
        self,
        keyword: str,
        header: str,
        body: list[nodes.Node],
        others: Iterable[tuple[str, list[nodes.Node]]] = (),
        otherwise: list[nodes.Node] | None = None,
    ) -> Iterator[str]:
        for tag, inside in [
            (f"{keyword} {header}", body),
            *others,
            *[("else", otherwise or [])] * bool(otherwise),
        ]:
            yield _Tag(f"{{% {tag.strip()} %}}")
            yield from self._statements(inside)
        yield _Tag(f"{{% end{keyword} %}}")

    def _signature(self, macro: nodes.Macro | nodes.CallBlock) -> str:
        defaults = [""] * (len(macro.args) - len(macro.defaults))
        defaults += [f"={self.expression(each)}" for each in macro.defaults]
        return ", ".join(
            self._name(arg.name) + default for arg, default in zip(macro.args, defaults, strict=True)
        )

    def expression(self, node: nodes.Node) -> str:
        write, operand = self.expression, self._operand
        match node:
            case nodes.Name(name=name):
                return self._name(name)
            case nodes.NSRef(name=name, attr=attr):
                return f"{self._name(name)}.{attr}"
            case nodes.Const(value=value):
                return "none" if value is None else json.dumps(value, ensure_ascii=False)
            case nodes.Tuple(items=items):
                return f"({', '.join(map(write, items))}{',' * (len(items) == 1)})"
            case nodes.List(items=items):
                return f"[{', '.join(map(write, items))}]"
            case nodes.Dict(items=pairs):
                return f"{{{', '.join(f'{write(pair.key)}: {write(pair.value)}' for pair in pairs)}}}"
            case nodes.Getattr():
                return f"{self._primary(node.node)}.{node.attr}"
            case nodes.Getitem():
                return f"{self._primary(node.node)}[{write(node.arg)}]"
            case nodes.Slice():
                return ":".join(operand(each) if each else "" for each in (node.start, node.stop, node.step))
            case nodes.Call(node=nodes.Name(name=name), args=[value]) if name == OWN:
                return write(value)
            case nodes.Call():
                return f"{self._primary(node.node)}({self._arguments(node)})"
            case nodes.Filter() | nodes.Test():
                joint = " | " if isinstance(node, nodes.Filter) else " is "
                call = f"{node.name}({arguments})" if (arguments := self._arguments(node)) else node.name
                return operand(node.node) + joint + call if node.node else call
            case nodes.BinExpr():
                return f"{operand(node.left)} {node.operator} {operand(node.right)}"
            case nodes.UnaryExpr():
                return f"{node.operator} {self._primary(node.node)}"
            case nodes.Concat():
                return " ~ ".join(map(operand, node.nodes))
            case nodes.Compare():
                rest = (f" {operators[each.op]} {operand(each.expr)}" for each in node.ops)
                return operand(node.expr) + "".join(rest)
            case nodes.CondExpr():
                otherwise = f" else {operand(node.expr2)}" if node.expr2 else ""
                return f"{operand(node.expr1)} if {operand(node.test)}{otherwise}"
        raise NotImplementedError(node)

    def _arguments(self, call: nodes.Call | nodes.Filter | nodes.Test) -> str:
        written = [*map(self.expression, call.args)]
        written += [f"{each.key}={self.expression(each.value)}" for each in call.kwargs]
        starred = (("*", call.dyn_args), ("**", call.dyn_kwargs))
        return ", ".join(written + [stars + self.expression(each) for stars, each in starred if each])

    def _bracketed(self, node: nodes.Node, kinds: tuple[type[nodes.Node], ...]) -> str:
        if isinstance(node, nodes.Call) and getattr(node.node, "name", None) == OWN:
            node = node.args[0]
        return f"({self.expression(node)})" if isinstance(node, kinds) else self.expression(node)

    def _no_condition(self, node: nodes.Node) -> str:
        return self._bracketed(node, (nodes.CondExpr,))

    def _operand(self, node: nodes.Node) -> str:
        return self._bracketed(node, _NEEDS_BRACKETS)

    def _primary(self, node: nodes.Node) -> str:
        return self._bracketed(node, (*_NEEDS_BRACKETS, nodes.Filter))

    def _name(self, name: str) -> str:
        """The compiler's `tone·7` becomes a name that an author could have written."""
        if MARK not in name:
            return name
        if name not in self._plain_names:
            plain = name.replace(MARK, "_")
            while plain in self._taken:
                plain += "_"
            self._taken.add(plain)
            self._plain_names[name] = plain
        return self._plain_names[name]


def _printed(character: re.Match[str]) -> str:
    return f"{{{{ {json.dumps(character[0])} }}}}"
