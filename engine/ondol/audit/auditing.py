"""Runs both passes over a log, and puts the report together."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from math import inf

from ondol.audit.logs import Log
from ondol.audit.pricing.groups import Terms, price_group
from ondol.audit.pricing.recording import Recorder
from ondol.audit.pricing.records import RecordStore
from ondol.audit.recovery import Templates, recover
from ondol.audit.recovery.template import Recovered
from ondol.audit.report import Group, Report
from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.dialects.fields import without
from ondol.errors import SpecError
from ondol.jsontext import Json
from ondol.rules import RuleSettings
from ondol.spec import Spec

ASSUMED_CALLS_PER_HOUR = 60
"""Of the average template, in a log with no times."""

_MONTH_S = 30 * 86_400
_SHORTEST_TO_EXTEND_S = 3600
_SHARE_OF_A_PASS = 0.45
_STOCK = Catalog()
_DEFAULT_SETTINGS = RuleSettings()


class _SecondPass:
    def __init__(self, store: RecordStore, catalog: Catalog, now: float, cases: int) -> None:
        self.recorders: dict[Recovered, tuple[int, Recorder]] = {}
        self.unusable: dict[Recovered, str] = {}
        """Why Ondol would not take each, as when it is too large."""
        self.grouped = self.ungrouped = self.untimed = self.with_usage = self.batched = 0
        self.first_at, self.last_at = inf, -inf
        self._store, self._catalog, self._now, self._cases = store, catalog, now, cases

    def read(self, log: Log, templates: Templates) -> None:
        for request in log:
            match = templates.match(request)
            if match and match.template not in self.recorders and match.template not in self.unusable:
                self._start(match.template)
            if match is None or match.template in self.unusable:
                self.ungrouped += 1
                continue
            number, recorder = self.recorders[match.template]
            record = recorder.record(request, match.values)
            self._store.add(number, record)
            self.grouped += 1
            self.with_usage += record.bill is not None
            if record.at is not None:
                self.first_at, self.last_at = min(self.first_at, record.at), max(self.last_at, record.at)
            elif record.tier == "batch":
                self.batched += 1
            else:
                self.untimed += 1

    def _start(self, template: Recovered) -> None:
        try:
            compiled = compile_spec(_usable(template.spec, template.notes))
        except SpecError as error:
            self.unusable[template] = error.detail
        else:
            recorder = Recorder(compiled, self._catalog, self._now, self._cases)
            self.recorders[template] = len(self.recorders), recorder


def _usable(spec: Json, notes: list[str]) -> Spec:
    """A setting or a tool that no spec can hold does not keep the messages from being audited."""
    try:
        return Spec.parse(spec)
    except SpecError as error:
        field = (error.attr or "params").partition(".")[0]  # The error for `tool_choice` names none.
        if field not in spec or field in ("model", "messages", "variables"):
            raise
        notes.append(f"`{field}` is left out: {error.detail}")
        return _usable(without(spec, [field]), notes)


def audit(
    log: Log,
    catalog: Catalog = _STOCK,
    settings: RuleSettings = _DEFAULT_SETTINGS,
    calls_per_hour: float | None = None,
    cases: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> Report:
    """`calls_per_hour` is for requests with no time. Each group keeps the values of up to `cases` requests.

    `progress` is often given the share of the work that is done. It may raise, to stop the audit.
    """
    done, now = 0.0, time.time()

    def advance(share: float) -> None:
        nonlocal done
        done += share
        progress(min(done, 1.0))

    log.progress = lambda size: advance(_SHARE_OF_A_PASS * size / (log.size or 1))
    templates = recover(log)
    with closing(RecordStore()) as store:
        seen = _SecondPass(store, catalog, now, cases)
        seen.read(log, templates)
        rate = calls_per_hour or ASSUMED_CALLS_PER_HOUR * len(seen.recorders)
        terms = Terms(catalog, settings, now, (seen.untimed or 1) / (rate or 1))
        share_of_one = (1 - 2 * _SHARE_OF_A_PASS) / (seen.grouped or 1)
        groups = [
            price_group(template, recorder, store.slices(number), terms, lambda n: advance(n * share_of_one))
            for template, (number, recorder) in seen.recorders.items()
        ]
    groups.sort(key=_money_first)
    span_s = None
    if seen.grouped and not seen.untimed + seen.batched:
        span_s = seen.last_at - seen.first_at
    elif calls_per_hour and seen.untimed == seen.grouped:
        span_s = terms.assumed_hours * 3600
    saving = _total(each.saving_usd for each in groups)
    is_long = span_s is not None and (span_s >= _SHORTEST_TO_EXTEND_S or (span_s > 0 and seen.untimed > 0))
    return Report(
        groups=groups,
        requests=seen.grouped + seen.ungrouped,
        ungrouped=seen.ungrouped,
        unread=log.unread,
        span_s=span_s,
        assumed_calls_per_hour=rate if seen.untimed and not calls_per_hour else None,
        as_it_is_usd=_total(each.as_it_is.cost_usd for each in groups),
        with_breakpoints_usd=_total(each.with_breakpoints.cost_usd for each in groups),
        with_fix_usd=_total(each.with_fix.cost_usd for each in groups),
        saving_usd=saving,
        saving_in_30_days_usd=saving * _MONTH_S / span_s
        if saving is not None and span_s and is_long
        else None,
        notes=[
            *(_notes(seen, groups, rate, calls_per_hour is not None) if groups else ()),
            *_notes_on_ungrouped(seen),
        ],
    )


def _money_first(group: Group) -> tuple[bool, float, float, str]:
    """Those with no price come last, by the tokens that they would newly read."""
    tokens = (group.with_fix.token_hit_rate - group.as_it_is.token_hit_rate) * group.input_tokens
    return group.saving_usd is None, -(group.saving_usd or 0), -tokens, group.name


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _notes_on_ungrouped(seen: _SecondPass) -> Iterator[str]:
    for template, why in seen.unusable.items():
        yield f"Ondol cannot take the template `{template.name}`. {why}"
    if seen.ungrouped and not seen.unusable:
        yield "A request is in no template if too few others share its text, or they share only a few words."


def _notes(seen: _SecondPass, groups: list[Group], rate: float, is_given: bool) -> Iterator[str]:
    sources = {each.as_it_is_from for each in groups}
    if sources == {"usage"}:
        yield "The cost as it is comes from the logged usage. The others are estimates from a replay."
    elif sources == {"replay"}:
        yield "Every cost is an estimate from a replay. The cost as it is counts the caching that you have."
    else:
        yield "The costs are estimates from a replay. The cost as it is takes logged usage where it can."
    yield "The replay follows each provider's cache rules, at list prices. No provider was called."
    if missing := seen.grouped - seen.with_usage:
        which = f"For {missing:,} requests the log" if seen.with_usage else "The log"
        yield f"{which} has no usage, so tokens are estimated and the costs leave out the output."
    if seen.untimed:
        which = (
            "The log has no times"
            if seen.untimed == seen.grouped
            else f"{seen.untimed:,} requests have no time"
        )
        yield f"{which}. The replay assumes {rate:,g} requests an hour, at random."
    elif is_given:
        yield "The rate that was given is not used, since the log needs none."
    if unpriced := sum(each.saving_usd is None for each in groups):
        yield f"The totals leave out {unpriced:,} of {len(groups):,} templates, whose price is unknown."
