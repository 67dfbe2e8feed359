"""How many templates `ondol audit` recovers from a shuffled log that they made.

    python -m benchmarks.recovery FOLDER...

Each folder holds Jinja templates, one message to a `.j2` file, and in `partials/` what they include. Values
are made up as a template asks for them: a branch is taken 3 times in 5, and a list has 1 to 5 items.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from typing import Any, NamedTuple

import jinja2
from jinja2 import meta, nodes

from benchmarks.harness import print_table
from ondol.audit.logged import LoggedMessage, LoggedRequest
from ondol.audit.recovery import recover
from ondol.audit.recovery.pattern import ENOUGH

REQUESTS, WHOLE = 30, 0.95
WORDS = re.findall(r"(?<=\s)[A-Za-z]+[,.]?(?=\s)", " ".join(topics.values()))


def prose(rng: Random, name: str) -> str:
    """A few words or a paragraph of Python's help, as the variable's name decides."""
    size = rng.randint(1, 3) if Random(name).random() < 0.4 else rng.randint(8, 60)
    start = rng.randrange(len(WORDS) - size)
    return " ".join(WORDS[start : start + size])


class Anything:
    """It can be printed, tested, compared, looped over and looked into, and keeps to its answers."""

    def __init__(self, rng: Random, name: str) -> None:
        self._rng, self._name = rng, name
        self._answers: dict[object, Any] = {}

    def _answer(self, question: object, make: Callable[[], Any]) -> Any:
        return (
            self._answers[question]
            if question in self._answers
            else self._answers.setdefault(question, make())
        )

    def _items(self) -> list["Anything"]:
        size = self._answer(len, lambda: self._rng.randint(1, 5))
        return [self._answer(at, lambda: Anything(self._rng, f"{self._name}[]")) for at in range(size)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "jinja")):
            raise AttributeError(name)
        if name == "items":
            return lambda: [(each.key, each) for each in self._items()]
        return self[name]

    def __getitem__(self, key: object) -> Any:
        return self._answer(str(key), lambda: Anything(self._rng, f"{self._name}.{key}"))

    def __call__(self, *args: object, **kwargs: object) -> "Anything":
        return self

    def __str__(self) -> str:
        return str(self._answer(str, lambda: prose(self._rng, self._name)))

    def __bool__(self) -> bool:
        return bool(self._answer(bool, lambda: self._rng.random() < 0.6))

    def __eq__(self, other: object) -> bool:
        return bool(self[f"== {other}"])

    def __iter__(self) -> Iterator["Anything"]:
        return iter(self._items())

    def __len__(self) -> int:
        return len(self._items())

    __contains__ = __gt__ = __lt__ = __ge__ = __le__ = __eq__
    __hash__ = object.__hash__


class Original(NamedTuple):
    requests: list[LoggedRequest]
    lines: set[str]
    """Of its fixed text, those that enough of its requests hold."""


def originals(folder: Path) -> Iterator[Original]:
    """One that needs its project's own filters, or has next to no fixed text, is passed over."""
    loader = jinja2.FileSystemLoader(folder / "partials")
    jinja = jinja2.Environment(loader=loader, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, **_: f'"{value}"'
    for path in sorted(folder.glob("*.j2")):
        rng = Random(path.name)
        try:
            trees = [jinja.parse(source := path.read_text())]
            for tree in trees:
                included = meta.find_referenced_templates(tree)
                trees.extend(jinja.parse(loader.get_source(jinja, str(name))[0]) for name in included)
            names = sorted(set().union(*map(meta.find_undeclared_variables, trees)))
            template = jinja.from_string(source)
            texts = [template.render({name: Anything(rng, name) for name in names}) for _ in range(REQUESTS)]
        except (jinja2.TemplateError, TypeError, ValueError):
            continue
        fixed = (each.data for tree in trees for each in tree.find_all(nodes.TemplateData))
        lines = {line.strip() for text in fixed for line in text.splitlines() if len(line.strip()) > 2}
        lines = {line for line in lines if sum(line in text for text in texts) >= ENOUGH}
        if size(lines) >= 20 and all(map(str.strip, texts)):
            turns = ([("system", text), ("user", prose(rng, "asked"))] for text in texts)
            messages = ([LoggedMessage(role, text, {}) for role, text in each] for each in turns)
            yield Original([LoggedRequest("openai:gpt-5.4", each, [], {}) for each in messages], lines)


def size(lines: set[str]) -> int:
    return sum(map(len, lines))


def share_found(lines: set[str], source: str) -> float:
    """Of the words, those that stand in the source with two of their neighbours."""
    text = re.sub(r"\{\{ '(.*?)' \}\}|\{\{.*?\}\}|\{%.*?%\}", lambda tag: tag[1] or "", source)
    found = 0
    for words in (line.split(" ") for line in lines):
        starts = [at for at in range(max(1, len(words) - 2)) if " ".join(words[at : at + 3]) in text]
        found += len({each for at in starts for each in range(at, min(at + 3, len(words)))})
    return found / sum(len(line.split(" ")) for line in lines)


def row(title: str, chosen: list[Original]) -> tuple[str, ...]:
    log = [request for original in chosen for request in original.requests]
    Random(0).shuffle(log)
    templates = recover(log)
    matches = [list(map(templates.match, original.requests)) for original in chosen]
    sizes = Counter(match.template for each in matches for match in each if match)
    alone = whole = 0
    for original, each in zip(chosen, matches, strict=True):
        template, *others = {match and match.template for match in each}
        if template and not others and sizes[template] == REQUESTS:
            alone += 1
            source = "\n".join(message["content"] for message in template.spec["messages"])
            whole += share_found(original.lines, source) >= WHOLE
    reproduced = sum(bool(match and match.values is not None) for each in matches for match in each)
    return (
        title,
        str(len(chosen)),
        str(alone),
        f"{whole} ({whole / len(chosen):.0%})",
        f"{reproduced / len(log):.1%}",
    )


def main() -> None:
    found = (original for folder in sys.argv[1:] for original in originals(Path(folder)))
    everything = list({frozenset(each.lines): each for each in found}.values())
    distinct: list[Original] = []
    for each in everything:
        if not any(
            2 * size(each.lines & other.lines) > min(size(each.lines), size(other.lines))
            for other in distinct
        ):
            distinct.append(each)
    print_table(
        ("In one log", "Templates", "As one group", "With 95% of the text", "Requests reproduced"),
        [
            row("Templates that share under half of their text", distinct),
            row("With their near copies", everything),
        ],
    )


if __name__ == "__main__":
    main()
