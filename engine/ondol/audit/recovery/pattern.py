"""What is recovered of one message: fixed text with holes, branches and loops. It is written out as Jinja."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from uuid import uuid4

from ondol.attachments import Kind
from ondol.importers.translate import literal

ENOUGH = 5
"""Text that fewer conversations share may be a value that they have in common, so it is never fixed."""

SENTENCE = 30
"""The characters of a short one. Less is more likely to be a name than an author's text."""

Column = dict[tuple[int, ...], str]
"""What each sample has at one place, by its index. In a loop each item is a sample, and adds its index."""


def _unnamed() -> str:
    """A name of its own, until `naming` has seen the values."""
    return uuid4().hex


@dataclass(eq=False)
class Hole:
    column: Column
    file: Kind | None = None
    name: str = field(default_factory=_unnamed)


@dataclass(eq=False)
class ItemNumber:
    first: int


@dataclass(eq=False)
class Branch:
    then: "Pattern"
    otherwise: "Pattern"
    name: str = field(default_factory=_unnamed)
    has_flag: bool = True
    """Otherwise `name` is that of a hole or a loop inside, and the branch is taken if that is not empty."""


@dataclass(eq=False)
class Loop:
    body: "Pattern"
    separator: str = ""
    name: str = field(default_factory=_unnamed)
    item: str = "item"

    @property
    def has_plain_items(self) -> bool:
        """Whether an item is one value, and not an object."""
        inside = [part for part in self.body if not isinstance(part, str | ItemNumber)]
        return len(inside) == 1 and isinstance(inside[0], Hole)


Part = str | Hole | ItemNumber | Branch | Loop
Pattern = list[Part]


def parts_of(pattern: Pattern) -> Iterator[Part]:
    for part in pattern:
        yield part
        if isinstance(part, Branch):
            yield from parts_of(part.then + part.otherwise)
        elif isinstance(part, Loop):
            yield from parts_of(part.body)


def fixed_text(pattern: Pattern) -> str:
    return "".join(part for part in parts_of(pattern) if isinstance(part, str))


def to_jinja(pattern: Pattern, loop: Loop | None = None) -> str:
    return "".join(_jinja(part, loop) for part in pattern)


def _jinja(part: Part, loop: Loop | None) -> str:
    if isinstance(part, str):
        return literal(part).replace("\r", r"{{ '\r' }}")  # Jinja would read it as a plain new line.
    if isinstance(part, ItemNumber):
        return "{{ loop.index }}" if part.first else "{{ loop.index0 }}"
    value = part.name if loop is None else loop.item if loop.has_plain_items else f"{loop.item}.{part.name}"
    if isinstance(part, Hole):
        return f"{{{{ {value} | {part.file} }}}}" if part.file else f"{{{{ {value} }}}}"
    if isinstance(part, Branch):
        otherwise = f"{{% else %}}{to_jinja(part.otherwise, loop)}" if part.otherwise else ""
        return f"{{% if {value} %}}{to_jinja(part.then, loop)}{otherwise}{{% endif %}}"
    between = part.separator and f"{{% if not loop.last %}}{_jinja(part.separator, None)}{{% endif %}}"
    return f"{{% for {part.item} in {value} %}}{to_jinja(part.body, part)}{between}{{% endfor %}}"
