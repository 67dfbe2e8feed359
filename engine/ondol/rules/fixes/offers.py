"""Tries each kind of fix, and keeps those that compile, take the same variables and cache more."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from jinja2 import nodes

from ondol.compiler import CompiledMessage, Text, compile_spec
from ondol.compiler.stages import redeclared
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.rules.avoidable import Avoidable
from ondol.rules.declarations import looks_faster_than
from ondol.rules.fixes import partials
from ondol.rules.fixes.rearrange import Rearranged, rearranged
from ondol.rules.fixes.slices import sliced
from ondol.rules.fixes.switches import switches_to_declare
from ondol.rules.fixes.units import Units
from ondol.rules.fixes.unparse import Writer, without_parents
from ondol.rules.order import variables_at_end
from ondol.rules.report import Fix, FixKind
from ondol.rules.survey import Survey
from ondol.spec import Spec
from ondol.tiers import Tier

_MOST_NESTED_PARTIALS = 4
_MOST_CHANGED_PARTIALS = 8


def fixes_for(survey: Survey) -> list[Fix]:
    """The fixes that leave no error: the smallest change first, and questions last.

    If a template is too large for any rearrangement to clear the error, those that cache more are offered.
    """
    units = Units(survey)
    found = (_in_partials(units), *_rearrangements(units), *_declarations(units))
    offers = [offer for offer in found if offer]
    offers.sort(key=lambda offer: (offer.leaves_error, bool(offer.fix.asks)))
    if offers and not (offers[0].leaves_error or offers[0].fix.asks):
        offers = [offer for offer in offers if offer.fix.asks or not offer.leaves_error]
    return list({offer.fix.title: offer.fix for offer in offers}.values())


class _Offer(NamedTuple):
    fix: Fix
    leaves_error: bool


class _Attempt(NamedTuple):
    after: Survey
    declared: list[str]
    copied: list[str]
    change: Rearranged | None
    units: Units


def _rearrangements(units: Units) -> Iterator[_Offer | None]:
    survey, best = units.survey, _best_attempt(units)
    if best is None:
        return
    yield _rearrangement(survey, best)
    if best.change and best.change.moved:
        change = rearranged(best.units, by_reference=True)
        if change and change != best.change and (after := _rearranged(survey, change)):
            yield _rearrangement(survey, best._replace(after=after, change=change))


def _best_attempt(units: Units) -> _Attempt | None:
    """The smallest change that clears the finding, or else the one that leaves least text uncached."""
    attempts = []
    for attempt in chain(_attempts(units), _attempts_without_parents(units.survey)):
        if not any(variables_at_end(attempt.after)):
            return attempt
        attempts.append(attempt)
    if _has_error(units.survey) and all(_has_error(each.after) for each in attempts):
        attempts += islice((each for each in _sliced_attempts(units) if not _has_error(each.after)), 1)
    allowed = units.survey.settings.stranded_tokens
    clearing = [each for each in attempts if not _has_error(each.after)] or attempts
    return min(clearing, key=lambda each: max(sum(Avoidable(each.after).runs()), allowed), default=None)


def _attempts(as_written: Units) -> Iterator[_Attempt]:
    """Candidate changes, the smallest first.

    A short closing instruction stays last, unless moving the variables past it can clear the finding.
    """
    survey = as_written.survey
    for declared in switches_to_declare(as_written):
        start = _surveyed(survey, _declared(survey, declared, changes="rarely")) if declared else survey
        if start is None:
            continue
        for strict, by_reference in ((False, False), (True, False), (True, True)):
            units = as_written if start is survey and not strict else Units(start, strict)
            units, copied = _with_partials_copied(units, strict)
            change = rearranged(units, by_reference)
            after = _rearranged(survey, change) if change else start
            if after and after is not survey:
                yield _Attempt(after, declared, copied if change else [], change, units)


def _attempts_without_parents(survey: Survey) -> Iterator[_Attempt]:
    spec, parents = without_parents(survey.compiled)
    flat = _surveyed(survey, spec) if parents else None
    if flat and flat.compiled.inputs.keys() == survey.compiled.inputs.keys():
        for attempt in _attempts(Units(flat)):
            if attempt.change:
                yield attempt._replace(copied=parents + attempt.copied)


def _sliced_attempts(as_written: Units) -> Iterator[_Attempt]:
    survey = as_written.survey
    for declared in (*switches_to_declare(as_written), as_written.avoidable.switches):
        start = _surveyed(survey, _declared(survey, declared, changes="rarely")) if declared else survey
        if start is None:
            continue
        units, tried = Units(start, strict=True, sliced=True), None
        for keeps_closing in (True, False):
            writer = Writer(start.compiled)
            change = sliced(units, writer, keeps_closing)
            if change and change != tried and (after := _rearranged(survey, change)):
                yield _Attempt(after, declared, list(writer.copied), change, units)
            tried = change


def _with_partials_copied(units: Units, strict: bool) -> tuple[Units, list[str]]:
    copied: list[str] = []
    for _ in range(_MOST_NESTED_PARTIALS):
        if not partials.in_the_way(units):
            break
        spec, names = partials.copied_in(units)
        if not (names and (after := _surveyed(units.survey, spec))):
            break
        units, copied = Units(after, strict), copied + names
    return units, list(dict.fromkeys(copied))


def _rearrangement(survey: Survey, attempt: _Attempt) -> _Offer | None:
    after, declared, copied, change, _ = attempt
    switches, verb = ("switch", "changes") if len(declared) == 1 else ("switches", "change")
    steps = [f"Declare that the {switches} {_listed(declared)} {verb} `rarely`"] if declared else []
    if change is None:
        return _offer(survey, "declare", steps[0], after)
    if copied:
        steps.append(f"Copy the text of {_listed(copied)} into this template")
    title = ". ".join([*steps, *_steps_of(change)])
    return _offer(survey, "reference" if change.referenced else "move", title, after, copies=copied)


def _steps_of(change: Rearranged) -> Iterator[str]:
    if change.moved:
        yield f"Move {_listed(change.moved)} to the end"
    if change.referenced:
        yield f"Refer to {_listed(change.referenced)} by name, with the value at the end"


def _in_partials(units: Units) -> _Offer | None:
    """Puts each partial's variables at its own end, so that no template that includes it loses a value."""
    survey, texts, steps = units.survey, {}, []
    spec = survey.compiled.spec.to_json()
    names = dict.fromkeys(source.partial or "" for source in partials.in_the_way(units))
    for name in list(names)[:_MOST_CHANGED_PARTIALS]:
        message = {"role": "user", "content": survey.compiled.partials[name]}
        alone = _compiled(survey, spec | {"messages": [message]})
        if not (alone and partials.can_be_rearranged(alone.compiled)):
            continue
        change = rearranged(Units(alone), by_reference=False)
        if change and len(change.spec["messages"]) == 1:
            ending = "\n" if message["content"].endswith("\n") else ""
            texts[name] = change.spec["messages"][0]["content"].rstrip("\n") + ending
            steps.append(f"In the partial `{name}`: {'. '.join(_steps_of(change))}")
    after = _surveyed(survey, spec, texts) if texts else None
    return _offer(survey, "partial", ". ".join(steps), after, partials=texts)


def _declarations(units: Units) -> Iterator[_Offer | None]:
    survey, inputs = units.survey, units.survey.compiled.inputs
    misplaced = dict.fromkeys(name for unit in units.in_the_way for name in unit.variables)
    names = [name for name in misplaced if not inputs[name].is_placeholder]
    if not names or looks_faster_than(Tier.RARELY, inputs[names[0]]):
        return
    first = _surveyed(survey, _declared(survey, names[:1], changes="rarely"))
    # With other variables close behind it, the first one by itself gains next to nothing.
    gain = first.cacheable_tokens - survey.cacheable_tokens if first else 0
    helps_alone = len(names) == 1 or gain > survey.settings.long_run
    if helps_alone:
        yield _ask_how_often(units, names[:1], first)
    if len(names) > 1 and not any(looks_faster_than(Tier.RARELY, inputs[name]) for name in names):
        yield _ask_how_often(units, names, _surveyed(survey, _declared(survey, names, changes="rarely")))
    if helps_alone:
        yield _offer_constant(survey, names[0])


def _ask_how_often(units: Units, names: list[str], after: Survey | None) -> _Offer | None:
    if set(names) <= set(units.avoidable.switches):
        return None
    title = f"How often {'does' if len(names) == 1 else 'do'} {_listed(names)} change?"
    return _offer(units.survey, "declare", title, after, asks=names)


def _offer_constant(survey: Survey, name: str) -> _Offer | None:
    declared = survey.compiled.inputs[name].declared
    source, value = ("default", declared.default) if declared.has_default else ("example", declared.example)
    if value is None:
        return None
    after = _surveyed(survey, _declared(survey, [name], value=value))
    title = f"If `{name}` never changes, make its {source} a constant"
    return _offer(survey, "constant", title, after, asks=[name])


def _declared(survey: Survey, names: Iterable[str], **declaration: Any) -> Json:
    spec = survey.compiled.spec.to_json()
    replaced = ("changes", "default", "example") if "value" in declaration else ()
    variables = spec.setdefault("variables", {})
    for name in names:
        kept = {key: value for key, value in variables.get(name, {}).items() if key not in replaced}
        variables[name] = kept | declaration
    return spec


def _compiled(survey: Survey, spec: Json, new_partials: dict[str, str] | None = None) -> Survey | None:
    try:
        new = Spec.parse(spec)
        if new.messages == survey.compiled.spec.messages and not new_partials:
            compiled = redeclared(survey.compiled, new)
        else:
            compiled = compile_spec(new, (survey.compiled.partials | (new_partials or {})).get, to_run=False)
        return Survey(compiled, survey.model, survey.settings)
    except OndolError:
        return None


def _surveyed(survey: Survey, spec: Json, new_partials: dict[str, str] | None = None) -> Survey | None:
    """None unless the spec compiles, and asks no more of its callers than before."""
    before, after = survey.compiled.inputs, _compiled(survey, spec, new_partials)
    if after is None or any(
        name not in before or each.required > before[name].required
        for name, each in after.compiled.inputs.items()
    ):
        return None
    return after if set(_extending(after)) <= set(_extending(survey)) else None


def _rearranged(survey: Survey, change: Rearranged) -> Survey | None:
    """Providers refuse a blank last message, so moved branches and loops are never all that it holds."""
    after = _surveyed(survey, change.spec)
    if after and _may_end_blank(after) and not _may_end_blank(survey):
        *others, last = change.spec["messages"]
        last = last | {"content": f"<context>\n{last['content']}\n</context>"}
        return _surveyed(survey, change.spec | {"messages": [*others, last]})
    return after


def _may_end_blank(survey: Survey) -> bool:
    last = survey.compiled.messages[-1]
    return isinstance(last, CompiledMessage) and not any(
        piece.text.strip() if isinstance(piece, Text) else isinstance(piece.statement, nodes.Output)
        for piece in last.pieces
    )


def _extending(survey: Survey) -> list[str]:
    """The messages that cannot be edited as they are: any text outside their blocks is dropped."""
    messages = (each for each in survey.compiled.messages if isinstance(each, CompiledMessage))
    return [message.source.text for message in messages if message.source.extends]


def _offer(survey: Survey, kind: FixKind, title: str, after: Survey | None, **more: Any) -> _Offer | None:
    if after is None or not _is_better(survey, after):
        return None
    is_question = "asks" in more
    fix = Fix(
        kind=kind,
        title=title,
        safe=kind == "declare" and not is_question,
        spec=after.compiled.spec.to_json(),
        cacheable_before=survey.cacheable_tokens,
        cacheable_after=(survey if is_question else after).cacheable_tokens,
        **more,
    )
    return _Offer(fix, _has_error(after))


def _has_error(survey: Survey) -> bool:
    return any(finding.severity == "error" for finding in variables_at_end(survey))


def _is_better(before: Survey, after: Survey) -> bool:
    return (
        after.cacheable_tokens > before.cacheable_tokens
        or len(after.prefixes) > len(before.prefixes)
        or (_has_error(before) and not _has_error(after))
    )


def _listed(names: list[str]) -> str:
    shown = [f"`{name}`" for name in names[:4]] + ([f"{len(names) - 4} more"] if len(names) > 4 else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
