"""Variables that turn fixed text on or off. Declared slow, they get a cache entry for each outcome."""

from collections.abc import Iterator

from jinja2 import nodes

from ondol.compiler import Hole
from ondol.rules.declarations import looks_faster_than
from ondol.rules.fixes.units import Units
from ondol.rules.survey import Survey
from ondol.tiers import Tier

_MOST_SMALL_SWITCHES = 2  # Each one doubles the cache entries.


def switches_to_declare(survey: Survey) -> list[list[str]]:
    """The sets to try, mildest first: those that are only ever tested, then those that are printed too."""
    holes = [(item.piece, item.tokens) for item in survey.tail if isinstance(item.piece, Hole)]
    if all(hole.is_bare for hole, _ in holes):
        return [[]]
    long = [hole.statement for hole, tokens in holes if tokens > survey.settings.long_run]
    bodies = [statement for message in survey.plan.messages for statement in getattr(message, "body", ())]
    in_tests = {id(name) for name in _tested_names(bodies)}
    printed = {name.name for name in nodes.Template(bodies).find_all(nodes.Name) if id(name) not in in_tests}

    # No move helps where the text is long, and a move would tear a few words out of their sentence.
    of_long_text = {name.name for name in _tested_names(long)}
    switches = _declarable(survey, of_long_text | _small_switches(survey, printed - of_long_text))
    only_tested = [name for name in switches if name not in printed]
    return [switches] if only_tested == switches else [only_tested, switches]


def _small_switches(survey: Survey, printed: set[str]) -> set[str]:
    units = Units(survey, keep_last=survey.settings.long_run).in_the_way
    of_fixed_text = [unit for unit in units if unit.statement and printed.isdisjoint(unit.variables)]
    names = {name for unit in of_fixed_text for name in unit.variables}
    return names if len(names) <= _MOST_SMALL_SWITCHES else set()


def _declarable(survey: Survey, names: set[str]) -> list[str]:
    return [
        name
        for name, each in survey.plan.inputs.items()
        if name in names and each.tier == Tier.REQUEST and not looks_faster_than(Tier.RARELY, each)
    ]


def _tested_names(body: list[nodes.Node]) -> Iterator[nodes.Name]:
    for branch in nodes.Template(body).find_all((nodes.If, nodes.CondExpr)):
        yield from nodes.Template([branch.test]).find_all(nodes.Name)  # type: ignore[attr-defined]
