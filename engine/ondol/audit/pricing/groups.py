"""From one template's records to its part of the report."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from ondol.audit.logged import UNKNOWN
from ondol.audit.pricing.as_it_is import Sums
from ondol.audit.pricing.changes import measure
from ondol.audit.pricing.conversations import conversations_of
from ondol.audit.pricing.recording import Recorder
from ondol.audit.pricing.records import RequestRecord
from ondol.audit.pricing.replays import ModelReplay
from ondol.audit.recovery.template import Recovered
from ondol.audit.report import Changes, Group, Price
from ondol.catalog import Catalog, Model
from ondol.compiler import CompiledSpec, compile_spec
from ondol.compiler.stages import redeclared
from ondol.jsontext import Json
from ondol.release import WAIVABLE
from ondol.rules import Finding, Fix, RuleSettings, lint
from ondol.rules.survey import Survey
from ondol.spec import Spec

WORTH_A_FIX = 0.01
"""The share of the cost that a fix must save, unless the spec has an error without it."""
BATCH_CALLS_PER_HOUR = 3600
_SMALL_BYTES = 500


@dataclass(frozen=True)
class Terms:
    """What all the groups of an audit are priced under."""

    catalog: Catalog
    settings: RuleSettings
    now: float
    assumed_hours: float
    """How long the requests with no time are taken to span."""


class _Candidate(NamedTuple):
    compiled: CompiledSpec
    fix: Fix | None


def price_group(
    template: Recovered,
    recorder: Recorder,
    slices: Iterator[list[RequestRecord]],
    terms: Terms,
    priced: Callable[[int], None],
) -> Group:
    """`priced` is given the number of requests that are done since its last call."""
    first = next(slices)
    reproduced = [each for each in first if each.digests is not None]
    variables = measure(recorder, reproduced)
    changes = {each.name: each.changes for each in variables}
    model = terms.catalog.model(recorder.compiled.spec.model)
    found = Survey(_declared(recorder.compiled, changes), model, terms.settings)
    errors, fix = _lint(found.compiled, model, terms.settings)
    fixes = [fix, _fix_past_small_values(found, recorder, reproduced, changes)]
    candidates = [
        _Candidate(found.compiled, None),
        *(_Candidate(compile_spec(Spec.parse(each.spec), to_run=False), each) for each in fixes if each),
    ]
    notes = [*template.notes, *_notes_on_records(recorder, first, reproduced)]
    replays = _replay(recorder, found, candidates, chain([first], slices), terms, priced)

    sent = [each.as_it_is for each in replays]
    is_priced = any(each.unpriced < each.requests for each in sent)
    prices = [_price([each.planned(spec) for each in replays], is_priced) for spec in range(len(candidates))]
    best = 1 if errors and fix else 0
    for spec in range(best + 1, len(candidates)):
        if _weight(prices[spec]) < _weight(prices[best]) * (1 - WORTH_A_FIX):
            best = spec
    chosen, with_fix = candidates[best].fix, prices[best]
    as_it_is = _price([each.sums for each in sent], is_priced)
    requests, from_usage = recorder.models.total(), sum(each.from_usage for each in sent)
    ttls, keep_alives = max(replays, key=lambda each: each.as_it_is.requests).lifetimes(best)
    notes += [f"Mend this first: {each.message}" for each in errors if not (chosen and each.code == WAIVABLE)]
    notes += chain.from_iterable(map(_notes_on_replay, replays))
    if _weight(as_it_is) < _weight(with_fix) * (1 - WORTH_A_FIX):
        notes.append(
            "It does better as it is. The replay starts with a cold cache, and sees only this template."
        )
    return Group(
        name=template.name,
        requests=requests,
        not_reproduced=requests - recorder.reproduced,
        models=dict(recorder.models.most_common()),
        spec=found.compiled.spec.to_json(),
        variables=variables,
        shakes=list(recorder.shakes.shakes(found, changes)),
        fix=chosen and chosen.title,
        fixed_spec=chosen and chosen.spec,
        refused=bool(errors),
        input_tokens=sum(each.sums.input_tokens for each in sent),
        uncached_usd=sum(each.uncached_usd for each in sent) if is_priced else None,
        as_it_is=as_it_is,
        as_it_is_from="usage" if from_usage == requests else "both" if from_usage else "replay",
        with_breakpoints=_price([each.with_breakpoints() for each in replays], is_priced),
        with_fix=with_fix,
        saving_usd=(as_it_is.cost_usd or 0) - (with_fix.cost_usd or 0) if is_priced else None,
        ttls=ttls,
        keep_alives=keep_alives,
        notes=list(dict.fromkeys(notes)),
        cases=list(recorder.cases.values()),
    )


def _declared(compiled: CompiledSpec, changes: dict[str, Changes]) -> CompiledSpec:
    spec = compiled.spec.to_json()
    variables: Json = spec.setdefault("variables", {}) if changes else {}
    for name, how_often in changes.items():
        variables[name] = variables.get(name, {}) | {"changes": how_often}
    return redeclared(compiled, Spec.parse(spec))


def _lint(compiled: CompiledSpec, model: Model, settings: RuleSettings) -> tuple[list[Finding], Fix | None]:
    """The errors, and the first fix that needs no guess."""
    findings = lint(compiled, model, settings).findings
    offers = (fix for each in findings for fix in (each.fix, *each.other_fixes) if fix and not fix.asks)
    return [each for each in findings if each.severity == "error"], next(offers, None)


def _fix_past_small_values(
    found: Survey, recorder: Recorder, records: list[RequestRecord], changes: dict[str, Changes]
) -> Fix | None:
    """Lint accepts a slow variable ahead of long fixed text, which is then written again for each value.

    If the value is as short as a customer's name, it may cost less to pay for it with each request.
    """
    small: dict[str, Changes] = {}
    behind = 0
    for item in reversed(found.items):
        name = item.variable or ""
        if behind > found.settings.stranded_tokens and changes.get(name, "request") != "request":
            slot = recorder.names.index(name)
            if sum(each.sizes[slot] for each in records) < _SMALL_BYTES * len(records):
                small[name] = "request"
        behind += 0 if name else item.tokens
    return _lint(_declared(found.compiled, small), found.model, found.settings)[1] if small else None


def _replay(
    recorder: Recorder,
    found: Survey,
    candidates: list[_Candidate],
    slices: Iterator[list[RequestRecord]],
    terms: Terms,
    priced: Callable[[int], None],
) -> list[ModelReplay]:
    """Each model and service tier has a cache of its own. Requests with no time are a traffic apart."""
    replays: dict[tuple[str, str | None, bool], ModelReplay] = {}
    for records in slices:
        apart = defaultdict(list)
        for record in records:
            apart[record.model, record.tier, record.at is None].append(record)
        for key, own in apart.items():
            if key not in replays:
                model = _with_retention(terms.catalog.model(key[0]), found.compiled.spec)
                surveys = [
                    found
                    if each.fix is None and model == found.model
                    else Survey(each.compiled, model, terms.settings)
                    for each in candidates
                ]
                rate = recorder.untimed[key[0]] / terms.assumed_hours
                rate = BATCH_CALLS_PER_HOUR if key[1] == "batch" else rate
                replays[key] = ModelReplay(recorder, surveys, terms.catalog, terms.now, rate, own)
            replays[key].add(own)
        priced(len(records))
    return list(replays.values())


def _with_retention(model: Model, spec: Spec) -> Model:
    """OpenAI's `24h`, which is all that GPT-5.5 has, typically lasts 30 idle minutes."""
    is_long = spec.params.extra.get("prompt_cache_retention") == "24h" or model.id.startswith("gpt-5.5")
    return replace(model, idle_ttl="30m") if is_long and not model.markers else model


def _price(sums: list[Sums], is_priced: bool) -> Price:
    read, tokens = sum(each.read_tokens for each in sums), sum(each.input_tokens for each in sums)
    cost = sum(each.cost_usd for each in sums) if is_priced else None
    return Price(cost_usd=cost, token_hit_rate=read / tokens)


def _weight(price: Price) -> float:
    """With no price, the share of tokens that is not read stands in for it."""
    return 1 - price.token_hit_rate if price.cost_usd is None else price.cost_usd


def _notes_on_records(
    recorder: Recorder, first: list[RequestRecord], reproduced: list[RequestRecord]
) -> Iterator[str]:
    if len(first) < recorder.models.total():
        yield (
            f"How often variables change, and the lifetimes, come from a sample: the first {len(first):,} "
            "requests. All are replayed."
        )
    if count := recorder.logged_in_part:
        yield (
            f"For {count:,} of the requests, the provider adds text that the log does not hold: "
            "stored turns, a named cache or a server tool's turns. They keep their cost."
        )
    has_history = any(each.dialogue and each.dialogue.ends for each in reproduced)
    if has_history and len(set(conversations_of(reproduced))) == len(reproduced):
        yield "No request continues another. If the log leaves turns out, the history would save more."


def _notes_on_replay(replay: ModelReplay) -> Iterator[str]:
    model, unpriced, reliability = replay.model, replay.as_it_is.unpriced, replay.as_it_is.reliability
    if unpriced:
        at_tier = f" at the `{replay.tier}` tier" if replay.tier else ""
        why = "The log names no model" if model.id == UNKNOWN else f"{model.name} has no known price{at_tier}"
        yield f"{why}, so no cost counts {unpriced:,} of the requests."
    elif replay.tier == "batch":
        yield "These are Batch prices. A batch is replayed at a request a second, and promises no hits."
    if replay.is_at_least:
        yield f"{model.id} has a charge that cannot be known, so each cost is at least this."
    if not replay.has_cache:
        yield f"Bedrock has no cache for {'a batch' if model.markers else model.id}."
    elif replay.is_too_short:
        yield f"{model.id} caches no prefix under {model.min_tokens:,} tokens, and the template's is shorter."
    elif reliability is not None:
        yield f"{model.id} caches by itself. As in the log, {reliability:.0%} of possible hits count."
    elif not model.markers and model.id != UNKNOWN:
        yield f"{model.id} caches by itself and promises no hits. Every possible hit counts."
