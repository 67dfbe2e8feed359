"""Parses a message into Jinja's syntax tree, within the spec's limits of size and nesting.

Each tag and each run of text becomes a statement of its own, and each `include`, `extends` and `import` is
replaced by what it takes from its partial.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import NoReturn

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import Lexer, Token, TokenStream
from jinja2.parser import Parser

from ondol import limits
from ondol.compiler.hygiene import discarded
from ondol.compiler.imports import imported
from ondol.compiler.inheritance import Inheritance, Layer
from ondol.compiler.mutation import changes_in_place, with_own_values
from ondol.compiler.sources import Source, Sources, Span
from ondol.compiler.tree import Group, children, find_all, kind_attached, literal_text
from ondol.errors import SpecError
from ondol.sandbox.budget import NUMBER_BITS
from ondol.sandbox.environment import SANDBOX
from ondol.spec import JinjaOptions

PartialLookup = Callable[[str], str | None]

_UNSUPPORTED_TAGS = {
    "autoescape": "prompts are never escaped",
    "print": "write `{{ value }}`",
    "break": "shorten the loop instead, as in `for x in xs[:5]`",
    "continue": "filter the loop instead, as in `for x in xs if x.shown`",
}
_LEAVES = (nodes.Output, nodes.Name, nodes.Const, nodes.TemplateData)
_MAY_BE_AT_FAULT = frozenset(
    {nodes.Getattr, nodes.Getitem, nodes.Filter, nodes.Name, nodes.Test, nodes.Const}
)
_OWN_FILTER = ": if it is your application's own, apply it to the value before you pass that"
_NO_RANDOMNESS = "random text would break the cache; pass the value as a variable"


@cache
def fast_lexer(trim_blocks: bool, lstrip_blocks: bool) -> Lexer:
    """A lexer of our own that looks for a tag only at braces, where Jinja's looks at every character.

    It replaces one of that lexer's private rules. The tokens are the same, and without it a lint of plain
    text takes over twice the CPU time.
    """
    lexer = Lexer(
        Environment(trim_blocks=trim_blocks, lstrip_blocks=lstrip_blocks, keep_trailing_newline=True)
    )
    next_tag = lexer.rules["root"][0]
    pattern = next_tag.pattern.pattern.replace("(.*?)", r"([^{]*+(?:\{[^{]*+)*?)", 1)
    lexer.rules["root"][0] = next_tag._replace(pattern=re.compile(pattern, next_tag.pattern.flags))
    return lexer


class SpecParser:
    """Parses the messages of one spec, which share its limits."""

    def __init__(self, options: JinjaOptions, find_partial: PartialLookup, as_partial: bool = False) -> None:
        self.sources = Sources(as_partial)
        self.partials: dict[str, str] = {}
        self.lexer = fast_lexer(options.trim_blocks, options.lstrip_blocks)
        self.symbols = 0
        self._find_partial = find_partial
        self._calls: list[nodes.Node] = []
        """The calls and filters of the message that is being parsed."""

    def parse(self, source: Source) -> list[nodes.Node]:
        try:
            body, self._calls = _Parser(self, source, ()).whole(), []
            for statement in body:
                if literal_text(statement) is None:
                    self._check(statement, statement.lineno, 1)
            source.attaches = any(map(kind_attached, self._calls))
            if any(map(changes_in_place, self._calls)):
                body, self.sources.has_newer_jinja = with_own_values(body, self.sources), True
        except TemplateSyntaxError as error:
            raise self.error("syntax_error", (error.message or "").rstrip("."), error.lineno) from None
        except RecursionError:
            raise self._too_deep(source.base) from None
        return body

    def partial_text(self, name: str) -> str | None:
        if name not in self.partials and (text := self._find_partial(name)) is not None:
            self.partials[name] = text
        return self.partials.get(name)

    def error(self, code: str, reason: str, offset: int) -> SpecError:
        return SpecError(
            code, f"{reason}.", position=self.sources.position(self.sources.statement_at(offset))
        )

    def _too_deep(self, offset: int) -> SpecError:
        return self.error(
            "limit_exceeded", f"it nests deeper than the limit of {limits.NESTING} levels", offset
        )

    def _check(self, node: nodes.Node, offset: int, depth: int) -> None:
        offset = node.lineno or offset
        if type(node) in _MAY_BE_AT_FAULT and (reason := _fault_of(node)):
            raise self.error("syntax_error", reason, offset)
        if depth > limits.NESTING and not isinstance(node, _LEAVES):
            raise self._too_deep(offset)
        if type(node) in (nodes.Call, nodes.Filter):
            self._calls.append(node)
        for child in children(node):
            self._check(child, offset, depth + 1)


def _fault_of(node: nodes.Node) -> str | None:
    match node:
        case nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str(name))) if _is_internal(name):
            return f"`{name}` is one of Python's internals, which templates cannot reach"
        case nodes.Filter(name="random"):
            return f"there is no `random` filter: {_NO_RANDOMNESS}"
        case nodes.Name(name="lipsum"):
            return f"there is no `lipsum`: {_NO_RANDOMNESS}"
        case nodes.Name(name="self"):
            return "`self` is reserved by Jinja; give the variable another name"
        case nodes.Filter(name=name) if name not in SANDBOX.filters:
            hint = _suggestion(name, list(SANDBOX.filters)) or _OWN_FILTER
            return f"there is no filter named `{name}`{hint}"
        case nodes.Test(name=name) if name not in SANDBOX.tests:
            return f"there is no test named `{name}`{_suggestion(name, list(SANDBOX.tests))}"
        case nodes.Const(value=int(number)) if number.bit_length() > NUMBER_BITS:
            return f"the number is beyond the limit of {NUMBER_BITS:,} bits"
        case nodes.Const(value=float(number)) if number == float("inf"):
            return "the number is too large"
    return None


def _is_internal(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _suggestion(name: str, names: list[str]) -> str:
    return "".join(f" (did you mean `{match}`?)" for match in get_close_matches(name, names, n=1))


class _Parser(Parser):
    """Jinja's parser, made to record offsets and to put partials in place. This is its only use."""

    def __init__(self, spec: SpecParser, source: Source, includers: tuple[str, ...]) -> None:
        super().__init__(SANDBOX, "")
        self._spec = spec
        self._source = source
        self._includers = includers
        self._offset = source.base
        self._tag_starts: list[int] = []
        self._tag_ends: list[int] = []
        self._open_tags: list[int] = []
        self._blocks: dict[int, nodes.Block] = {}
        self._includes: set[int] = set()
        self._parent: tuple[nodes.Extends, _Parser] | None = None
        self.stream = TokenStream(self._tokens(), None, None)

    def whole(self) -> list[nodes.Node]:
        """The text's statements, with its blocks filled in."""
        layers = self._layers()
        if self._parent is None and not (self._blocks and _prints_a_block(layers[0].body)):
            return layers[0].body
        self._spec.sources.has_newer_jinja = True
        is_complete = bool(self._parent) and not self._spec.sources.is_in_partial(self._source.base)
        body = Inheritance(layers, self._count_symbol, is_complete).resolved()
        if self._parent is None:
            return body
        return [Group([], body, lineno=self._parent[0].lineno)]

    def _layers(self) -> list[Layer]:
        """This text and its parents."""
        body = self.subparse()
        if self._parent is None:
            return [Layer(body, [], self._blocks, self._includes)]
        tag, parent = self._parent
        at = next(at for at, statement in enumerate(body) if statement is tag)
        return [Layer(body[:at], body[at + 1 :], self._blocks, self._includes), *parent._layers()]

    def _tokens(self) -> Iterator[Token]:
        try:
            yield from self._spec.lexer.wrap(self._located_tokens())
        except TemplateSyntaxError as error:
            raise TemplateSyntaxError((error.message or "").partition(" at ")[0], self._offset) from None
        except ValueError:
            raise TemplateSyntaxError("the number is too long", self._offset) from None

    def _located_tokens(self) -> Iterator[tuple[int, str, str]]:
        text, base, index, opened_at = self._source.text, self._source.base, 0, 0
        for _, kind, value in self._spec.lexer.tokeniter(text, None):
            # The lexer skips nothing but white space that a tag strips.
            index = text.index(value, index)
            start = base + index
            index += len(value)
            self._offset = base + index
            if kind == "whitespace":
                continue
            self._count_symbol(start)
            if kind in ("variable_begin", "block_begin"):
                self._tag_starts.append(start)
            elif kind in ("variable_end", "block_end"):
                self._tag_ends.append(start + len(value.rstrip()))
            elif kind in ("comment_begin", "raw_begin"):
                opened_at = start
            elif kind in ("comment_end", "raw_end"):
                self._source.inert.append(Span(opened_at, start + len(value.rstrip())))
            yield start, kind, value

    def _count_symbol(self, offset: int) -> int:
        self._spec.symbols += 1
        if self._spec.symbols > limits.SOURCE_SYMBOLS:
            reason = f"the template has more than the limit of {limits.SOURCE_SYMBOLS:,} Jinja symbols"
            raise self._spec.error("limit_exceeded", reason, offset or self._source.base)
        return self._spec.symbols

    def _tag_at(self, offset: int) -> Span:
        index = bisect_right(self._tag_starts, offset) - 1
        return Span(self._tag_starts[index], self._tag_ends[index] if index < len(self._tag_ends) else offset)

    def _place(self, statement: nodes.Node, span: Span) -> nodes.Node:
        statement.lineno = span.start
        self._spec.sources.ends[span.start] = span.end
        return statement

    def subparse(self, end_tokens: tuple[str, ...] | None = None) -> list[nodes.Node]:
        body = []
        for statement in super().subparse(end_tokens):
            if not isinstance(statement, nodes.Output):
                body.append(statement)
                continue
            for child in statement.nodes:
                if isinstance(child, nodes.TemplateData):
                    span = Span(child.lineno, child.lineno + len(child.data))
                    if child.data == self._source.text:
                        child.data = self._source.text  # Or a long instruction would be held twice.
                else:
                    span = self._tag_at(child.lineno)
                body.append(self._place(nodes.Output([child]), span))
        return body

    def parse_expression(self, with_condexpr: bool = True) -> nodes.Expr:
        """A shortcut for a tag that holds just one name, as most do."""
        token = self.stream.current
        if token.type == "name" and token.value != "not" and self.stream.look().type == "variable_end":
            return self.parse_primary()
        return super().parse_expression(with_condexpr)

    def parse_statement(self) -> nodes.Node:
        keyword = self.stream.current
        if keyword.value in _UNSUPPORTED_TAGS:
            self.fail(f"`{keyword.value}` is not supported: {_UNSUPPORTED_TAGS[keyword.value]}")
        self._open_tags.append(self._tag_at(keyword.lineno).start)
        statement = self._parse_do() if keyword.value == "do" else super().parse_statement()
        assert isinstance(statement, nodes.Node)
        span = Span(self._open_tags.pop(), self._tag_at(self.stream.current.lineno).end)
        self._place(statement, span)
        match statement:
            case nodes.Include():
                statement = self._included(statement, span)
            case nodes.Import() | nodes.FromImport():
                self._spec.sources.has_newer_jinja = True
                name, parser = self._partial(statement, span)
                statement = imported(statement, name, parser.whole(), self._count_symbol(span.start))
            case nodes.Extends():
                if self._open_tags or self._parent:
                    self.fail("`extends` can stand only once, and inside no other tag", span.start)
                self._parent, self._source.extends = (statement, self._partial(statement, span)[1]), True
        return self._place(statement, span)

    def _parse_do(self) -> nodes.Assign:
        self._spec.sources.has_newer_jinja = True
        at = next(self.stream).lineno
        return discarded(self.parse_tuple(), at)

    def parse_block(self) -> nodes.With:  # type: ignore[override]
        """Unless `Inheritance` replaces it, a block is only a scope."""
        block = super().parse_block()
        scope = nodes.With([], [], block.body)
        self._blocks[id(scope)] = block
        return scope

    def fail_eof(self, end_tokens: tuple[str, ...] | None = None, lineno: int | None = None) -> NoReturn:
        """Points at the tag that was never closed, not at the end of the text."""
        super().fail_eof(end_tokens, self._open_tags[-1])

    def _included(self, tag: nodes.Include, span: Span) -> nodes.With:
        """A partial sees the names around its tag and keeps its own to itself, as `with` does."""
        if not tag.with_context:
            self.fail("`without context` is not supported: a partial sees the names around it", span.start)
        scope = nodes.With([], [], self._partial(tag, span)[1].whole())
        self._includes.add(id(scope))
        return scope

    def _partial(
        self, tag: nodes.Include | nodes.Extends | nodes.Import | nodes.FromImport, span: Span
    ) -> tuple[str, "_Parser"]:
        if not (isinstance(tag.template, nodes.Const) and isinstance(tag.template.value, str)):
            self.fail("write the tag with the name in quotes, so that the partial can be pinned", span.start)
        name = tag.template.value
        chain = (*self._includers, name)
        if name in self._includers:
            raise self._spec.error(
                "partial_cycle", f"partials include each other: {' → '.join(chain)}", span.start
            )
        text = self._spec.partial_text(name)
        if text is None and not getattr(tag, "ignore_missing", False):
            raise self._spec.error("unknown_partial", f"there is no partial named `{name}`", span.start)
        source = self._spec.sources.add(
            text or "", self._source.message, name, self._source.included_at or span
        )
        return name, _Parser(self._spec, source, chain)


def _prints_a_block(body: list[nodes.Node]) -> bool:
    return any(name.name == "self" for name in find_all(body, nodes.Name))
