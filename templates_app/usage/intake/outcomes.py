"""Gives each call its outcome: what it did with the cache, and what is known of why.

A provider reports only how many tokens were read and written. The rest comes from the prefix's `timeline`.
Take five calls with one prefix and a 5-minute TTL:

    12:00:00  writes  FIRST_WRITE  no call had used the prefix
    12:00:01  writes  BURST        the first call had not yet answered
    12:01:00  reads   HIT
    12:02:00  writes  REWRITE      the prefix should have been there
    12:20:00  writes  EXPIRED      the gap was longer than the TTL

The outcome is stored with the event, and never changes. It does not say what to fix, since that takes many
calls: one new value of a variable is a new tenant, while a new one in each call is a mistake.
`reports/causes.py` decides that.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ondol.catalog.model import Model, ttl_seconds
from ondol.conversation import Difference, Part
from ondol.dialects import Usage
from ondol.tiers import Breakpoint, Tier
from templates_app.usage.intake import turns
from templates_app.usage.intake.calls import Call
from templates_app.usage.intake.timeline import CacheState, Timeline
from templates_app.usage.models import ESTIMATE_ERROR, Outcome, Purpose, Series
from templates_app.usage.times import MINUTE, SECOND

# Providers leave a few closing tokens uncached even when they write a whole prompt.
CLOSING_TOKENS = 8
# Automatic caches publish no lifetime. This is the shortest that any is known to have.
AUTOMATIC_TTL_MS = 5 * MINUTE
# How long a write may last when its latency is not reported: so long, and more for a long prompt.
SLOW_WRITE_MS = 10 * SECOND
TOKENS_READ_PER_MS = 10
CLOCK_ERROR_MS = 100
OPENING_REQUESTS = 50

_FIRST_WRITES = {
    Tier.FIXED: Outcome.FIRST_WRITE,
    Tier.RARELY: Outcome.NEW_VALUE,
    Tier.SESSION: Outcome.NEW_SESSION,
}
_FRAMEWORK_FAULTS: dict[Part | None, Outcome] = {
    Part.TOOL_ORDER: Outcome.TOOLS_REORDERED,
    Part.TEXT_IN_FRONT: Outcome.TEXT_IN_FRONT,
}
_WITHOUT_OUR_MARKERS = frozenset({Outcome.IGNORED, Outcome.OVERRUN, Outcome.REWRITE})
_MISSED = frozenset({*_FIRST_WRITES.values(), Outcome.MISS, Outcome.COLD_MISS})


def breakpoints_of(call: Call, series: Series, model: Model) -> tuple[Breakpoint, ...]:
    """A call that was rendered elsewhere has no fingerprints: its version stands in for the fixed text."""
    if call.breakpoints is not None:
        return call.breakpoints
    if series.last_tier is None:
        return ()
    ttl = next(iter(call.usage.writes_by_ttl), None) or asked_ttl(series, model)
    fixed = Breakpoint(Tier.FIXED, f"{series.version_id}:{series.model}", ttl if model.markers else None)
    return (fixed,) if series.last_tier == Tier.FIXED else (fixed, Breakpoint(Tier.HISTORY, "", fixed.ttl))


def asked_ttl(series: Series, model: Model) -> str | None:
    """What a call that was rendered elsewhere is taken to have asked for."""
    if series.ttl == "off":
        return None
    return series.ttl if series.ttl in model.ttls else next(iter(model.ttls), None)


class _CachedLength(NamedTuple):
    """How much of a call the provider cached, which shows whether the marker stood where we put it.

    Say that a prefix of 5,000 tokens is followed by a post of 200. With its marker, each call caches 5,000
    and leaves 200. Without, a provider that places its own caches 5,200, and another number in the next call.
    A very short post looks the same in one call, but there the cached length never changes.
    """

    cached: int
    uncached: int
    took_the_tail: bool
    """Whether text follows the last marker, and yet next to nothing was left uncached."""

    @classmethod
    def of(cls, call: Call, series: Series, marks: Sequence[Breakpoint]) -> "_CachedLength":
        cached = (call.usage.cache_read_tokens or 0) + (call.usage.cache_write_tokens or 0)
        uncached = call.usage.input_tokens - cached
        is_whole = uncached <= CLOSING_TOKENS and call.purpose is Purpose.LIVE
        return cls(cached, uncached, is_whole and _has_tail(call, series, marks))

    def overruns(self, prefix_tokens: int | None) -> bool:
        """Whether it is more than the prefix, whose length earlier calls may have shown."""
        if prefix_tokens is None:
            return self.took_the_tail and self.uncached <= 0
        if self.took_the_tail:
            return self.cached != prefix_tokens
        return self.cached > prefix_tokens * 1.02 + CLOSING_TOKENS

    def note_on(self, prefix: Timeline | None, series: Series, written: int) -> None:
        """Notes the prefix's length. A count that may hold a tail shows only how long it is at most."""
        if prefix:
            prefix.tokens = (
                min(self.cached, prefix.tokens or self.cached) if self.took_the_tail else self.cached
            )
        if not self.took_the_tail or (self.uncached and not written):
            series.shown_tokens = self.cached


class Classifier:
    """Takes one batch of calls in the order of their starts, and updates the timelines and series."""

    def __init__(self, timelines: dict[str, Timeline], received_ms: int) -> None:
        self.timelines = timelines
        self.received_ms = received_ms

    def outcome(self, call: Call, series: Series, model: Model, points: tuple[Breakpoint, ...]) -> Outcome:
        if call.at_ms > series.newest_ms:
            series.newest_ms = call.at_ms
        if call.outcome is not None:
            return call.outcome
        usage = call.usage
        if usage.cache_write_tokens is None and _paid_for_the_prefix_in_full(usage, series, model):
            usage.cache_read_tokens = usage.cache_write_tokens = 0
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        marks = _marked(points)
        if read is None:
            self._note_use(call, points, None)
            outcome = Outcome.UNREPORTED
        elif model.markers and (read or written):
            outcome = self._cached(call, series, model, marks, read)
        elif model.markers and (written == 0 or not marks):
            outcome = self._not_cached(call, series, points, model.min_tokens or 0)
        else:
            outcome = self._automatic(call, series, points, read)
        if call.purpose is Purpose.LIVE:
            if call.unmarked and outcome in _WITHOUT_OUR_MARKERS:
                outcome = Outcome.UNMARKED
            elif call.marking and call.marking.changed in _FRAMEWORK_FAULTS and outcome in _MISSED:
                outcome = _FRAMEWORK_FAULTS[call.marking.changed]
            elif (call.conversation or series.has_steps) and outcome in turns.REFINED and not usage.summed:
                outcome = turns.refined(outcome, call, series, model, points, self.timelines)
            _note_call(series, call)
        return outcome

    def _automatic(self, call: Call, series: Series, points: Sequence[Breakpoint], read: int) -> Outcome:
        """For a provider that caches without markers, or that reports no writes."""
        # A few tokens, such as a chat template's opening, are read on any call.
        if read and read * 2 >= min(series.fixed_tokens, call.usage.input_tokens):
            return self._hit(call, points)
        states = self._note_use(call, points, call.at_ms + int(call.latency_ms or 0))
        return (
            Outcome.MISS
            if next(iter(states.values()), CacheState.WARM) is CacheState.WARM
            else Outcome.COLD_MISS
        )

    def _not_cached(
        self, call: Call, series: Series, points: tuple[Breakpoint, ...], minimum: int
    ) -> Outcome:
        """For a model that takes markers, when the call neither read nor wrote."""
        marks, fixed_may_be_short = _marked(points), series.fixed_tokens < minimum * ESTIMATE_ERROR
        # Where the planner gives up on a slow variable, it may leave a marker on a few words before that.
        if not marks or (fixed_may_be_short and marks[-1].tier is Tier.FIXED and marks != points):
            return Outcome.OFF
        if call.usage.input_tokens < minimum:
            return Outcome.SHORT
        # A prefix with values or other tools may be too short, though others of this version were cached.
        last = self.timelines.get(marks[-1].fingerprint)
        has_short_values = marks[-1].tier is not Tier.FIXED and fixed_may_be_short
        has_short_tools = call.marking is not None and call.marking.differs is Difference.SHORT_RENDER_TOOLS
        may_be_short = (has_short_values or has_short_tools) and not (last and last.tokens)
        is_all_marked = (
            call.conversation and call.conversation.is_marked_to_end and marks[-1].tier is Tier.HISTORY
        )
        return Outcome.MISS if may_be_short and not is_all_marked else Outcome.IGNORED

    def _cached(
        self, call: Call, series: Series, model: Model, marks: Sequence[Breakpoint], read: int
    ) -> Outcome:
        """For a model that takes markers, when the call read or wrote. `marks` are the marked breakpoints."""
        written = call.usage.cache_write_tokens or 0
        if not marks:
            return Outcome.OVERRUN if written else Outcome.HIT
        if call.usage.summed:  # Its counts show no prefix's length, nor which of its turns wrote.
            return self._hit(call, marks) if read else self._why_written(call, marks, 0, False)

        length = _CachedLength.of(call, series, marks)
        prefix = self.timelines.get(marks[-1].fingerprint)
        if written and call.purpose is Purpose.LIVE and length.overruns(prefix.tokens if prefix else None):
            return Outcome.OVERRUN
        length.note_on(prefix, series, written)
        if not written:
            return self._hit(call, marks)

        # Fixed text below the model's minimum has no entry of its own, so a first turn finds nothing to read.
        minimum = model.min_tokens or 0
        is_surely_short = series.fixed_tokens * ESTIMATE_ERROR < minimum
        is_surely_long = series.fixed_tokens >= minimum * ESTIMATE_ERROR
        if is_surely_short and not read and [mark.tier for mark in marks[:2]] == [Tier.FIXED, Tier.HISTORY]:
            self._note_use(call, marks, None)
            return Outcome.NEW_TURN
        outcome = self._why_written(call, marks, read, fixed_caches=is_surely_long)
        return Outcome.OVERRUN if outcome is Outcome.REWRITE and length.took_the_tail else outcome

    def _hit(self, call: Call, points: Sequence[Breakpoint]) -> Outcome:
        self._note_use(call, points, None)
        return Outcome.HIT

    def _why_written(self, call: Call, marks: Sequence[Breakpoint], read: int, fixed_caches: bool) -> Outcome:
        if read and len(marks) > 1:
            self._note_use(call, marks[:1], None)
            marks = marks[1:]
        states = self._note_use(call, marks, self._answered_ms(call))
        for tier, state in states.items():
            if state is CacheState.NEW:
                return _FIRST_WRITES[tier]
            if state is CacheState.EXPIRED:
                return Outcome.EXPIRED
            if state is not CacheState.WARM:
                burst = self._burst(call, state)
                # That a value is new is a fact, which goes before a guess.
                if burst is not Outcome.BURST and states.get(Tier.RARELY) is CacheState.NEW:
                    return Outcome.NEW_VALUE
                if burst is not Outcome.BURST and read and states.get(Tier.SESSION) is CacheState.NEW:
                    return Outcome.NEW_SESSION
                return burst
        missed_fixed_text = fixed_caches and Tier.FIXED in states
        return (
            Outcome.NEW_TURN if marks[-1].tier >= Tier.HISTORY and not missed_fixed_text else Outcome.REWRITE
        )

    def _answered_ms(self, call: Call) -> int:
        latest_ms = call.at_ms + SLOW_WRITE_MS + call.usage.input_tokens // TOKENS_READ_PER_MS
        if call.dated_by == "report":
            return latest_ms
        if call.latency_ms is None:
            return min(latest_ms, max(self.received_ms, call.at_ms + 1))
        return call.at_ms + int(call.latency_ms) + 1

    def _burst(self, call: Call, state: CacheState) -> Outcome:
        """How sure it is that the call raced the first write. Proof takes its own start and latency."""
        if call.dated_by == "report" or (call.latency_ms is None and state is CacheState.STILL_BEING_WRITTEN):
            return Outcome.TOGETHER
        timed = call.dated_by == "caller" and call.latency_ms is not None
        proven = timed and self._answered_ms(call) <= self.received_ms + CLOCK_ERROR_MS
        return Outcome.BURST if proven else Outcome.LIKELY_BURST

    def _note_use(
        self, call: Call, points: Sequence[Breakpoint], answered_ms: int | None
    ) -> dict[Tier, CacheState]:
        """Adds the call to its prefixes' timelines, and returns the state that it should have found."""
        states = {}
        for tier, fingerprint, ttl in points:
            # A conversation's end is new on every call, so it has no timeline.
            if tier >= Tier.HISTORY:
                break
            line = self.timelines[fingerprint]
            states[tier] = line.touch(call.at_ms, _lifetime_ms(ttl), answered_ms)
            if call.purpose is Purpose.LIVE and call.at_ms > (line.called_ms or 0):
                # A clock that runs ahead would put off the next keep-alive.
                latest_ms = self.received_ms - int(call.latency_ms or 0)
                at_ms = latest_ms if call.at_ms > self.received_ms else call.at_ms
                line.called_ms = max(at_ms, line.called_ms or 0)
        return states


@lru_cache(maxsize=1024)
def _marked(points: tuple[Breakpoint, ...]) -> tuple[Breakpoint, ...]:
    return tuple(point for point in points if point.ttl)


@lru_cache(maxsize=64)
def _lifetime_ms(ttl: str | None) -> int:
    return ttl_seconds(ttl) * SECOND if ttl else AUTOMATIC_TTL_MS


def _paid_for_the_prefix_in_full(usage: Usage, series: Series, model: Model) -> bool:
    """Claude's usage may leave out the cache counts of a call with no marker.

    Its input count has no cached tokens in it, so one that is as long as the prefix shows a miss.
    """
    counts_apart = usage.all_uncached and model.known and model.hosted
    holds_prefix = usage.input_tokens * 2 >= series.fixed_tokens > 0
    return counts_apart and holds_prefix and not usage.cache_read_tokens


def _has_tail(call: Call, series: Series, marks: Sequence[Breakpoint]) -> bool:
    """Whether text follows the last marker. A conversation is often marked to its very end."""
    if marks[-1].tier < Tier.HISTORY:
        return series.has_tail
    return call.conversation is not None and not call.conversation.is_marked_to_end


def _note_call(series: Series, call: Call) -> None:
    if series.first_ms is None or call.at_ms < series.first_ms:
        series.first_ms = call.at_ms
    if series.last_ms is None or call.at_ms > series.last_ms:
        series.last_ms = call.at_ms
    if call.marking and call.marking.differs:
        series.difference = call.marking.differs
    elif call.at_ms > (series.readable_ms or 0):
        series.readable_ms = call.at_ms
    if call.conversation:  # A framework can make one of any template.
        series.last_tier = Tier.HISTORY
    if call.breakpoints and call.breakpoints[0].tier is Tier.FIXED:
        series.fingerprint = call.breakpoints[0].fingerprint
    if call.usage.cache_read_tokens is not None:
        series.requests += 1
        series.input_tokens += call.usage.input_tokens
        series.read_tokens += call.usage.cache_read_tokens
        if series.requests <= OPENING_REQUESTS and series.input_tokens:
            series.opening_hit_rate = series.read_tokens / series.input_tokens
