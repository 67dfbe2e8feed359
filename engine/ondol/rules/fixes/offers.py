"""Tries each kind of fix, and keeps those that compile, take the same variables and cache more."""

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import nodes

from ondol.compiler import Hole, compile_spec
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.rules.declarations import looks_faster_than
from ondol.rules.fixes.rearrange import rearranged
from ondol.rules.fixes.units import Units
from ondol.rules.report import Fix
from ondol.rules.survey import Survey
from ondol.spec import Spec
from ondol.tiers import Tier


def fixes_for(survey: Survey) -> list[Fix]:
    """The best first."""
    return [fix for fix in (*_rearrangements(survey), *_declarations(survey)) if fix]


def _rearrangements(survey: Survey) -> Iterator[Fix | None]:
    switches = _switches(survey)
    start = (_surveyed(survey, _declared(survey, switches, changes="rarely")) if switches else None) or survey
    units = Units(start)
    for by_reference in (False, True):
        result = rearranged(units, by_reference)
        if result is None:
            if start is not survey:
                yield _offer(survey, "declare", _declaration_title(switches), start.plan.spec.to_json())
            return
        steps = [f"declare {_listed(switches)} `rarely`"] if start is not survey else []
        if result.moved:
            steps.append(f"move {_listed(result.moved)} to the end")
        if result.referenced:
            steps.append(f"refer to {_listed(result.referenced)} by name, with the value at the end")
        title = ", then ".join(steps)
        yield _offer(
            survey, "reference" if result.referenced else "move", title[0].upper() + title[1:], result.spec
        )
        if not result.moved:
            return


def _declarations(survey: Survey) -> Iterator[Fix | None]:
    inputs = survey.plan.inputs
    misplaced = dict.fromkeys(name for unit in Units(survey).in_the_way for name in unit.variables)
    names = [name for name in misplaced if not inputs[name].is_placeholder]
    if not names or looks_faster_than(Tier.RARELY, inputs[names[0]]):
        return
    yield _offer(
        survey, "declare", _declaration_title(names[:1]), _declared(survey, names[:1], changes="rarely")
    )
    if len(names) > 1 and not any(looks_faster_than(Tier.RARELY, inputs[name]) for name in names):
        yield _offer(survey, "declare", _declaration_title(names), _declared(survey, names, changes="rarely"))
    declared = inputs[names[0]].declared
    value = declared.default if declared.has_default else declared.example
    if value is not None:
        title = f"If `{names[0]}` never changes, make its {'default' if declared.has_default else 'example'} a constant"
        yield _offer(survey, "constant", title, _declared(survey, names[:1], value=value))


def _declaration_title(names: list[str]) -> str:
    return f"If {_listed(names)} {'has' if len(names) == 1 else 'have'} few values, declare that with `changes: rarely`"


def _switches(survey: Survey) -> list[str]:
    """Variables that only turn long text on or off. Whatever their values, they make few different prefixes."""
    tested: dict[int, str] = {}
    gates: set[str] = set()
    for item in survey.tail:
        if isinstance(item.piece, Hole) and item.tokens > survey.settings.long_run:
            gates.update(name.name for name in _tested_names([item.piece.statement]))
    bodies = [statement for message in survey.plan.messages for statement in getattr(message, "body", ())]
    if gates:
        tested = {id(name): name.name for name in _tested_names(bodies)}
        gates -= {name.name for name in nodes.Template(bodies).find_all(nodes.Name) if id(name) not in tested}
    return [name for name, each in survey.plan.inputs.items() if name in gates and each.tier == Tier.REQUEST]


def _tested_names(body: list[nodes.Node]) -> Iterator[nodes.Name]:
    for branch in nodes.Template(body).find_all((nodes.If, nodes.CondExpr)):
        yield from nodes.Template([branch.test]).find_all(nodes.Name)  # type: ignore[attr-defined]


def _declared(survey: Survey, names: Iterable[str], **declaration: Any) -> Json:
    spec = survey.plan.spec.to_json()
    for name in names:
        before = spec.setdefault("variables", {}).get(name, {})
        dropped = ("changes", "default", "example") if "value" in declaration else ()
        spec["variables"][name] = {
            key: value for key, value in before.items() if key not in dropped
        } | declaration
    return spec


def _surveyed(survey: Survey, spec: Json) -> Survey | None:
    try:
        return Survey(compile_spec(Spec.parse(spec), survey.plan.partials.get), survey.model, survey.settings)
    except OndolError:
        return None


def _offer(survey: Survey, kind: Any, title: str, spec: Json) -> Fix | None:
    after = _surveyed(survey, spec)
    if after is None or not _is_better(survey, after):
        return None
    inputs = survey.plan.inputs
    if any(
        name not in inputs or each.required > inputs[name].required
        for name, each in after.plan.inputs.items()
    ):
        return None
    return Fix(
        kind=kind,
        title=title,
        safe=kind in ("declare", "constant"),
        spec=spec,
        cacheable_before=survey.cacheable_tokens,
        cacheable_after=after.cacheable_tokens,
    )


def _is_better(before: Survey, after: Survey) -> bool:
    return after.cacheable_tokens > before.cacheable_tokens or len(after.prefixes) > len(before.prefixes)


def _listed(names: list[str]) -> str:
    shown = [f"`{name}`" for name in names[:4]] + ([f"{len(names) - 4} more"] if len(names) > 4 else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
