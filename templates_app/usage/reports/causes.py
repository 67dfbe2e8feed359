"""Finds the cause of each miss, from many calls' outcomes.

Calls are grouped by series and outcome. Most outcomes have one cause, but some depend on the other groups: 3
calls in 100 that wrote a new value are first writes, while 90 in 100 mean an unstable variable.

Each group's input is also divided up. The prefix is what could have been read, and its unread part is the
miss. After it come stranded text, which is fixed but stands behind a variable, and the tail, which changes
with each request.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from templates_app.usage.models import (
    COLD_WRITES,
    ESTIMATE_ERROR,
    LOST_TURNS,
    SHOWS_PREFIX,
    UNCOUNTED,
    WITHOUT_USAGE,
    Outcome,
    Purpose,
    Series,
)
from templates_app.usage.reports.lineage import Lineage
from templates_app.usage.rollups import Cell, Sums, total

# From so many writes that hardly any read follows, a broken cache is as likely as a harmless reason.
SUSPECT_WRITES = 25
UNSTABLE_VALUES = 20
# The share of calls that bring a new value, from which a slow variable is not slow.
UNSTABLE_SHARE = {Outcome.NEW_VALUE: 0.3, Outcome.NEW_SESSION: 0.8}


class Cause(StrEnum):
    MODEL_CHANGED = "model_changed"
    FIRST_WRITE = "first_write"
    PREFIX_CHANGED = "prefix_changed"
    MARKER_DROPPED = "marker_dropped"
    UNMARKED = "unmarked"
    BELOW_MINIMUM = "below_minimum"
    EXPIRED = "expired"
    COLD_BURST = "cold_burst"
    UNSTABLE_VARIABLE = "unstable_variable"
    CONVERSATION_CHANGED = "conversation_changed"
    STEPS_UNCACHED = "steps_uncached"
    TOOLS_REORDERED = "tools_reordered"
    TEXT_IN_FRONT = "text_in_front"
    IMAGES_CHANGED = "images_changed"
    BEST_EFFORT = "best_effort"
    UNKNOWN = "unknown"
    # Never misses, but not read either.
    TAIL = "tail"
    STRANDED = "stranded"
    CACHE_OFF = "cache_off"


UNAVOIDABLE = frozenset({Cause.TAIL, Cause.FIRST_WRITE, Cause.PREFIX_CHANGED})

_PLAIN = {
    Outcome.BURST: Cause.COLD_BURST,
    Outcome.OVERRUN: Cause.MARKER_DROPPED,
    Outcome.UNMARKED: Cause.UNMARKED,
    Outcome.SHORT: Cause.BELOW_MINIMUM,
    Outcome.OFF: Cause.CACHE_OFF,
    Outcome.HISTORY_CHANGED: Cause.CONVERSATION_CHANGED,
    Outcome.TURN_REPLACED: Cause.CONVERSATION_CHANGED,
    Outcome.STEPS_UNCACHED: Cause.STEPS_UNCACHED,
    Outcome.TOOLS_REORDERED: Cause.TOOLS_REORDERED,
    Outcome.TEXT_IN_FRONT: Cause.TEXT_IN_FRONT,
}


class CallGroup(NamedTuple):
    """One series' calls with one purpose and outcome, and how their input divides."""

    series: Series
    outcome: Outcome
    sums: Sums
    prefix_tokens: int
    estimated: bool
    cause: Cause | None
    """Why the prefix was missed, a new model aside. None where nothing is known to have been."""
    new_model: bool
    purpose: Purpose = Purpose.LIVE
    new_tokens: int = 0
    """The newest turns of conversations. They were written, but none could have been read: they are tail."""

    @property
    def is_requests(self) -> bool:
        """Whether these are live calls that gave their usage."""
        return self.purpose is Purpose.LIVE and self.outcome not in WITHOUT_USAGE

    @property
    def is_counted(self) -> bool:
        """Whether these are requests with cache counts, which make up the hit rates."""
        return self.purpose is Purpose.LIVE and self.outcome not in UNCOUNTED

    @property
    def missed_tokens(self) -> int:
        return self.prefix_tokens - self.sums.read_tokens

    @property
    def stranded_tokens(self) -> int:
        after_prefix = self.sums.input_tokens - self.prefix_tokens - self.new_tokens
        return min(after_prefix, self.sums.requests * self.series.stranded_tokens)

    @property
    def tail_tokens(self) -> int:
        return self.sums.input_tokens - self.prefix_tokens - self.stranded_tokens

    def premium_usd(self, tokens: int) -> float:
        """What so many plain input tokens cost above reading them."""
        return (self.sums.uncached_usd - self.sums.floor_usd) * tokens / max(self.sums.input_tokens, 1)

    @property
    def missed_usd(self) -> float:
        """What these calls cost above calls that read their whole prefix."""
        if not self.new_tokens:
            return self._unread_usd
        return self._unread_usd * self.missed_tokens / (self.missed_tokens + self.new_tokens)

    @property
    def tail_usd(self) -> float:
        """What the tail costs above reading it."""
        new_usd = self._unread_usd - self.missed_usd
        return self.premium_usd(self.tail_tokens - self.new_tokens) + new_usd

    @property
    def _unread_usd(self) -> float:
        plain_tokens = self.sums.input_tokens - self.prefix_tokens - self.new_tokens
        return max(self.sums.cost_usd - self.sums.floor_usd - self.premium_usd(plain_tokens), 0.0)

    @property
    def avoidable_cause(self) -> Cause | None:
        if self.cause and self.new_model:
            return Cause.MODEL_CHANGED
        return None if self.cause in UNAVOIDABLE else self.cause

    @property
    def wasted_usd(self) -> float:
        stranded_usd = self.premium_usd(self.stranded_tokens) if self.series.stranded_tokens else 0.0
        return stranded_usd + (self.missed_usd if self.avoidable_cause else 0.0)


def call_groups(cells: Iterable[Cell], lineage: Lineage) -> list[CallGroup]:
    parts: dict[int, dict[Outcome, Sums]] = defaultdict(dict)
    others = []
    for _, series_id, purpose, outcome, sums in cells:
        if purpose is Purpose.LIVE and outcome not in WITHOUT_USAGE:
            own = parts[series_id]
            own[outcome] = total([own[outcome], sums]) if outcome in own else sums
        else:
            others.append(CallGroup(lineage.series[series_id], outcome, sums, 0, False, None, False, purpose))
    return [
        group for pk, own in parts.items() for group in _groups_of_series(lineage.series[pk], own, lineage)
    ] + others


def _groups_of_series(
    series: Series, outcomes: Mapping[Outcome, Sums], lineage: Lineage
) -> Iterable[CallGroup]:
    counted = {outcome: sums for outcome, sums in outcomes.items() if outcome not in UNCOUNTED}
    read = sum(sums.read_tokens for sums in counted.values())
    hit_rate = read / max(sum(sums.input_tokens for sums in counted.values()), 1)
    new_model = hit_rate <= 2 / 3 and lineage.fell_with_model(series, hit_rate)

    # A call that cached nothing does not show its prefix: take it to be as long as the others'.
    shown_tokens = lineage.shown_tokens(series)
    shown = [sums for outcome, sums in counted.items() if outcome in SHOWS_PREFIX]
    usual: float = shown_tokens or series.cacheable_tokens
    if shown:
        usual = sum(map(_cached, shown)) / sum(sums.requests for sums in shown)
    elif series.is_conversation and not shown_tokens:
        whole = total(outcomes.values())
        usual = max(usual, whole.input_tokens / max(whole.requests, 1) - series.tail_tokens)

    for outcome, sums in outcomes.items():
        each = series.cacheable_tokens if outcome is Outcome.SHORT else usual
        prefix = _cached(sums) if outcome in SHOWS_PREFIX else round(each * sums.requests)
        if outcome in LOST_TURNS:
            prefix = _earlier_turns(outcome, sums, lineage.turn_tokens(series))
        elif outcome is Outcome.NEW_TURN and (sums.hits or sums.requests < SUSPECT_WRITES):
            prefix = sums.read_tokens
        prefix = min(max(prefix, sums.read_tokens), sums.input_tokens)
        missed = outcome is not Outcome.UNREPORTED and prefix > sums.read_tokens
        cause = _cause(series, outcome, counted, lineage) if missed else None
        is_turn = outcome in LOST_TURNS or outcome is Outcome.NEW_TURN
        new_tokens = max(min(_cached(sums), sums.input_tokens) - prefix, 0) if is_turn else 0
        estimated = shown_tokens is None or outcome in LOST_TURNS
        yield CallGroup(series, outcome, sums, prefix, estimated, cause, new_model, new_tokens=new_tokens)


def _earlier_turns(outcome: Outcome, sums: Sums, turn_tokens: int | None) -> int:
    """About how much these calls could have read. Usage does not tell the newest turn from the rest."""
    is_written = sums.write_tokens and outcome is not Outcome.STEPS_UNCACHED
    unread = sums.write_tokens if is_written else sums.input_tokens - sums.read_tokens
    if outcome is Outcome.TURN_REPLACED:
        # One question is paid for twice, and it is about as long as the one that is being asked.
        return sums.read_tokens + min(unread // 2, sums.input_tokens - _cached(sums) or unread)
    # From its third call on, a conversation repeats at least half of itself.
    newest = unread // 2 if turn_tokens is None else min(turn_tokens * sums.requests, unread // 2)
    return sums.read_tokens + unread - newest


def _cached(sums: Sums) -> int:
    return sums.read_tokens + sums.write_tokens


def _cause(series: Series, outcome: Outcome, counted: Mapping[Outcome, Sums], lineage: Lineage) -> Cause:
    sums = counted[outcome]
    match outcome:
        case Outcome.FIRST_WRITE:
            before = lineage.before(series)
            if not before or before.model != series.model:
                return Cause.FIRST_WRITE
            kept = series.fingerprint and series.fingerprint == before.fingerprint
            return Cause.FIRST_WRITE if kept else Cause.PREFIX_CHANGED
        case Outcome.NEW_VALUE | Outcome.NEW_SESSION:
            requests = sum(each.requests for each in counted.values())
            unstable = sums.requests >= max(UNSTABLE_VALUES, requests * UNSTABLE_SHARE[outcome])
            return Cause.UNSTABLE_VARIABLE if unstable else Cause.FIRST_WRITE
        case Outcome.LIKELY_BURST:
            starts = sum(counted[other].requests for other in COLD_WRITES & counted.keys())
            unread = sum(each.hits for each in counted.values()) * 4 < sums.requests
            suspect = unread and sums.requests >= SUSPECT_WRITES * max(starts, 1)
            return Cause.UNKNOWN if suspect else Cause.COLD_BURST
        case Outcome.EXPIRED:
            return Cause.UNKNOWN if lineage.is_partly_reported(series) else Cause.EXPIRED
        case Outcome.REWRITE | Outcome.HISTORY_MISSED if lineage.images_vary(series):
            return Cause.IMAGES_CHANGED
        case Outcome.IGNORED:
            if lineage.has_cached(series) or _is_clearly_long(series, sums, lineage):
                return Cause.MARKER_DROPPED
            return Cause.BELOW_MINIMUM if _is_short(series, sums, lineage) else Cause.UNKNOWN
        case Outcome.MISS | Outcome.COLD_MISS | Outcome.HIT:
            if not lineage.has_cached(series) and _is_short(series, sums, lineage):
                return Cause.BELOW_MINIMUM
            return Cause.BEST_EFFORT if lineage.model(series).best_effort else Cause.UNKNOWN
    return _PLAIN.get(outcome, Cause.UNKNOWN)


def _is_short(series: Series, sums: Sums, lineage: Lineage) -> bool:
    longest = sums.input_tokens / sums.requests if series.is_conversation else _fixed_tokens(series, sums)
    return 0 < longest < (lineage.model(series).min_tokens or 0)


def _is_clearly_long(series: Series, sums: Sums, lineage: Lineage) -> bool:
    return 0 < (lineage.model(series).min_tokens or 0) * ESTIMATE_ERROR <= _fixed_tokens(series, sums)


def _fixed_tokens(series: Series, sums: Sums) -> float:
    """No prefix outgrows its prompt."""
    return min(series.cacheable_tokens, sums.input_tokens / sums.requests)
