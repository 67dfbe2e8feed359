"""Tries each kind of fix, and keeps those that compile, take the same variables and cache more."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jinja2 import nodes

from ondol.compiler import Hole, compile_spec
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.rules.declarations import looks_faster_than
from ondol.rules.fixes.rearrange import Rearranged, rearranged
from ondol.rules.fixes.units import Units
from ondol.rules.order import variables_at_end
from ondol.rules.report import Fix, FixKind
from ondol.rules.survey import Survey
from ondol.spec import Spec
from ondol.tiers import Tier


def fixes_for(survey: Survey) -> list[Fix]:
    """The best first."""
    fixes = [fix for fix in (*_rearrangements(survey), *_declarations(survey)) if fix]
    return list({fix.title: fix for fix in fixes}.values())


class _Attempt(NamedTuple):
    after: Survey
    declared: list[str]
    change: Rearranged | None
    units: Units


def _rearrangements(survey: Survey) -> Iterator[Fix | None]:
    """The mildest change that clears the finding, or else the one that strands least."""
    attempts = []
    for attempt in _attempts(survey):
        attempts.append(attempt)
        if not any(variables_at_end(attempt.after)):
            break
    if not attempts:
        return
    allowed = survey.settings.stranded_tokens
    is_cleared = not any(variables_at_end(attempts[-1].after))
    best = (
        attempts[-1]
        if is_cleared
        else min(attempts, key=lambda each: max(each.after.stranded_tokens, allowed))
    )
    yield _rearrangement(survey, best.after, best.declared, best.change)
    change = rearranged(best.units, by_reference=True) if best.change and best.change.moved else None
    if change and change != best.change:
        yield _rearrangement(survey, _surveyed(survey, change.spec), best.declared, change)


def _attempts(survey: Survey) -> Iterator[_Attempt]:
    gates, switches = _gates(survey)
    for declared in [switches, gates] if gates != switches else [switches]:
        start = _surveyed(survey, _declared(survey, declared, changes="rarely")) if declared else survey
        if start is None:
            continue
        lenient, strict = Units(start, keep_last=survey.settings.long_run), Units(start, keep_last=0)
        for units in [lenient, strict] if strict.anchor != lenient.anchor else [lenient]:
            change = rearranged(units, by_reference=False)
            after = _surveyed(survey, change.spec) if change else start
            if after and after is not survey:
                yield _Attempt(after, declared, change, units)


def _rearrangement(
    survey: Survey, after: Survey | None, declared: list[str], change: Rearranged | None
) -> Fix | None:
    if change is None:
        return _offer(survey, "declare", _declaration_title(declared), after)
    steps = [_declaration_title(declared)] if declared else []
    if change.moved:
        steps.append(f"Move {_listed(change.moved)} to the end")
    if change.referenced:
        steps.append(f"Refer to {_listed(change.referenced)} by name, with the value at the end")
    return _offer(survey, "reference" if change.referenced else "move", ". ".join(steps), after)


def _declarations(survey: Survey) -> Iterator[Fix | None]:
    inputs = survey.plan.inputs
    in_the_way = Units(survey, keep_last=survey.settings.long_run).in_the_way
    misplaced = dict.fromkeys(name for unit in in_the_way for name in unit.variables)
    names = [name for name in misplaced if not inputs[name].is_placeholder]
    for slow in [names[:1], names] if len(names) > 1 else [names]:
        if not slow or any(looks_faster_than(Tier.RARELY, inputs[name]) for name in slow):
            return
        after = _surveyed(survey, _declared(survey, slow, changes="rarely"))
        yield _offer(survey, "declare", _declaration_title(slow), after)
    first = inputs[names[0]].declared
    source, value = ("default", first.default) if first.has_default else ("example", first.example)
    if value is not None:
        after = _surveyed(survey, _declared(survey, names[:1], value=value))
        yield _offer(
            survey, "constant", f"If `{names[0]}` never changes, make its {source} a constant", after
        )


def _declaration_title(names: list[str]) -> str:
    has, it = ("has", "it") if len(names) == 1 else ("have", "them")
    return f"If {_listed(names)} {has} few values, declare {it} `rarely`"


def _gates(survey: Survey) -> tuple[list[str], list[str]]:
    """The variables that turn long text on or off, which no move helps; and those that do nothing else."""
    long = [item.piece for item in survey.tail if item.tokens > survey.settings.long_run]
    tested = {
        name.name for name in _tested_names([hole.statement for hole in long if isinstance(hole, Hole)])
    }
    inputs = [
        each for each in survey.plan.inputs.values() if each.name in tested and each.tier == Tier.REQUEST
    ]
    gates = [each.name for each in inputs if not looks_faster_than(Tier.RARELY, each)]
    if not gates:
        return [], []
    bodies = [statement for message in survey.plan.messages for statement in getattr(message, "body", ())]
    in_tests = {id(name) for name in _tested_names(bodies)}
    used_otherwise = {
        name.name for name in nodes.Template(bodies).find_all(nodes.Name) if id(name) not in in_tests
    }
    return gates, [name for name in gates if name not in used_otherwise]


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
        plan = compile_spec(Spec.parse(spec), survey.plan.partials.get)
    except OndolError:
        return None
    before = survey.plan.inputs
    if any(name not in before or each.required > before[name].required for name, each in plan.inputs.items()):
        return None
    return Survey(plan, survey.model, survey.settings)


def _offer(survey: Survey, kind: FixKind, title: str, after: Survey | None) -> Fix | None:
    if after is None or not _is_better(survey, after):
        return None
    return Fix(
        kind=kind,
        title=title,
        safe=kind in ("declare", "constant"),
        spec=after.plan.spec.to_json(),
        cacheable_before=survey.cacheable_tokens,
        cacheable_after=after.cacheable_tokens,
    )


def _is_better(before: Survey, after: Survey) -> bool:
    return after.cacheable_tokens > before.cacheable_tokens or len(after.prefixes) > len(before.prefixes)


def _listed(names: list[str]) -> str:
    shown = [f"`{name}`" for name in names[:4]] + ([f"{len(names) - 4} more"] if len(names) > 4 else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
