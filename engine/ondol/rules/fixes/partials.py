"""Per-request variables inside a long partial. It must stay where it is, so its text has to change."""

import re
from typing import Any

from jinja2 import nodes

from ondol.compiler import CompiledMessage, CompiledSpec
from ondol.compiler.mutation import changes_in_place
from ondol.compiler.sources import Source, Sources, Span
from ondol.compiler.tree import find_all
from ondol.jsontext import Json
from ondol.rules.fixes.units import INCLUDE, Units

_DEFINES_A_MACRO = re.compile(r"\{%[-+]?\s*(macro|import|from|extends)\b")
_HAS_BLOCKS = re.compile(r"\{%[-+]?\s*(block|extends)\b")
_SETS_A_NAME = re.compile(r"\{%[-+]?\s*(set|macro|import|from)\b")


def in_the_way(units: Units) -> list[Source]:
    """The inclusions of partials that read a per-request variable, in statements with long text."""
    sources = units.survey.compiled.sources
    reading = (
        sources.at(read.offset)
        for unit in units.all
        if unit.statement and unit.is_long
        for read in unit.names.reads
        if read.name in unit.variables
    )
    return list({source.base: source for source in reading if source.partial}.values())


def can_be_rearranged(alone: CompiledSpec) -> bool:
    """Whether a partial, compiled as a message, shows all that its order decides.

    It does not if a template can fill its blocks, or if it changes a template's namespace, list or joiner.
    """
    (message,) = alone.messages
    assert isinstance(message, CompiledMessage)
    for node in find_all(message.body, nodes.Node):
        match node:
            case nodes.NSRef(name=name) | nodes.Call(node=nodes.Name(name=name)) if name in alone.inputs:
                return False
            case nodes.Call(node=nodes.Getattr(attr=method)) if method == "next" or changes_in_place(node):
                return False
    return not _HAS_BLOCKS.search(message.source.text)


def _in_own_scope(text: str) -> str:
    """What a partial sets is not seen outside it."""
    return f"{{% with %}}{text}{{% endwith %}}" if _SETS_A_NAME.search(text) else text


def _shares_a_name(sources: Sources, message: CompiledMessage, tag: Span) -> bool:
    """Whether the partial at `tag` sets a name that the rest of the message uses."""
    sets, outside = set(), set()
    names: list[Any] = find_all(message.body, (nodes.Name, nodes.NSRef))
    for name in names:
        if sources.at(name.lineno).included_at != tag:
            outside.add(name.name)
        elif getattr(name, "ctx", "") == "store":
            sets.add(name.name)
    return not sets.isdisjoint(outside)


def copied_in(units: Units) -> tuple[Json, list[str]]:
    """The spec with the text of those partials in place of their `include` tags, and their names.

    One that only prints its variables stays linked, since it can be given their references.
    """
    compiled, copied = units.survey.compiled, []
    spec = compiled.spec.to_json()
    tags = {(source.included_at, source.message) for source in in_the_way(units) if source.included_at}
    linked = {unit.statement.lineno for unit in units.all if unit.statement and unit.only_prints_in_partial}
    texts: dict[int, str] = {}
    for tag, index in sorted(tags, reverse=True):
        message = compiled.messages[index]
        assert isinstance(message, CompiledMessage)
        if tag.start in linked or not (include := INCLUDE.match(message.source.cut(tag))):
            continue
        text, partial = texts.get(index, message.source.text), compiled.partials[include[1]]
        if _DEFINES_A_MACRO.search(partial) or _shares_a_name(compiled.sources, message, tag):
            partial = _in_own_scope(partial)
        start, end = (offset - message.source.base for offset in tag)
        spec["messages"][index]["content"] = texts[index] = text[:start] + partial + text[end:]
        copied.append(include[1])
    return spec, copied[::-1]
