"""Why it missed: each cause with its tokens, its cost, what was seen, and the next step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ondol.dialects import DIALECTS
from ondol.spec import split_model
from ondol.tiers import Tier
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Version
from templates_app.usage import differences
from templates_app.usage.grouping import grouped
from templates_app.usage.models import WARMING, Outcome, Purpose, Series
from templates_app.usage.reports.causes import CallGroup, Cause
from templates_app.usage.reports.figures import percent, usd
from templates_app.usage.reports.lineage import Lineage, hit_rate_of

TITLES = {
    Cause.MODEL_CHANGED: "The model changed",
    Cause.FIRST_WRITE: "First write",
    Cause.PREFIX_CHANGED: "A new version changed the prefix",
    Cause.MARKER_DROPPED: "The marker was dropped",
    Cause.UNMARKED: "Sent unmarked while Ondol was away",
    Cause.BELOW_MINIMUM: "Below the model's minimum",
    Cause.EXPIRED: "Expired between calls",
    Cause.COLD_BURST: "Parallel calls on a cold cache",
    Cause.UNSTABLE_VARIABLE: "A slow variable is not slow",
    Cause.CONVERSATION_CHANGED: "The conversation was changed",
    Cause.STEPS_UNCACHED: "Tool steps were not cached",
    Cause.TOOLS_REORDERED: "The tools came in another order",
    Cause.TEXT_IN_FRONT: "Changing text came before the template's",
    Cause.IMAGES_CHANGED: "The number of images may have changed",
    Cause.BEST_EFFORT: "The provider promises no hits",
    Cause.UNKNOWN: "Unknown",
    Cause.TAIL: "Per-request text",
    Cause.STRANDED: "Fixed text after a variable",
    Cause.CACHE_OFF: "Caching is off",
}

NEXT_STEPS = {
    Cause.FIRST_WRITE: "Nothing to fix: each prefix is written once.",
    Cause.PREFIX_CHANGED: (
        "Nothing to fix: each new prefix is written once. A promotion that warms the cache first, through a "
        "connection, keeps live calls from waiting for that."
    ),
    Cause.MARKER_DROPPED: (
        "Send the rendered request unchanged. Look for a gateway, SDK or wrapper that rebuilds the messages "
        "or leaves out the cache fields."
    ),
    Cause.UNMARKED: (
        "Nothing to fix if the outage is over. If it goes on, check that the application reaches Ondol, and "
        "raise the TypeScript client's `markTimeoutMs`."
    ),
    Cause.BELOW_MINIMUM: "Put more fixed text before the first variable, or use a model that needs less.",
    Cause.EXPIRED: (
        "Set `cache.ttl` to `auto`, which picks the cheapest of a longer TTL, keep-alive calls and no cache. "
        "The forecast shows each."
    ),
    Cause.COLD_BURST: "Call `warm` with `wait` before sending calls in parallel, or send them through `run`.",
    Cause.UNSTABLE_VARIABLE: (
        "Take out of its value whatever differs on each call, or declare it `request` and move it to the "
        "end. If the values are tenants that will come back, this passes by itself."
    ),
    Cause.CONVERSATION_CHANGED: (
        "Only append to a conversation: replay each render's `new_turns`, and keep the variables before the "
        "history as they are. The render's warning names what changed. Under a framework, look for trimming, "
        "summaries or tools that change between steps."
    ),
    Cause.STEPS_UNCACHED: (
        "Upgrade the Python client if it is old, and do not declare the steps' placeholder `request`. "
        "Send the rendered request unchanged, with its last cache marker."
    ),
    Cause.TOOLS_REORDERED: (
        "Sort the tools before you hand them to the framework. A set, or an MCP server, may list them in "
        "another order each time."
    ),
    Cause.TEXT_IN_FRONT: (
        "Find what your code or the framework puts first, such as the time or a user's name, and move it "
        "after the template's text."
    ),
    Cause.IMAGES_CHANGED: (
        "Claude writes its cache of the messages again when images are added or removed. Move the "
        "instructions to a system message, which stays cached, or send as many images each time."
    ),
    Cause.BEST_EFFORT: "For dependable hits use a model that takes breakpoints, or an explicit Gemini cache.",
    Cause.UNKNOWN: (
        "Run the probe. Check that all callers share one provider account and region, and that none alters "
        "the tools or settings."
    ),
    Cause.TAIL: "Nothing to fix, unless one of these variables changes less often than declared.",
    Cause.STRANDED: "Move it before the first per-request variable. The editor offers the fix.",
    Cause.CACHE_OFF: "The spec turns it off. The forecast tells whether a cache would pay.",
}
# The same, for a version that leaves its TTL to the planner.
_NEXT_STEPS_IF_PLANNED = NEXT_STEPS | {
    Cause.EXPIRED: (
        "The planner already picks the TTL and the keep-alives, and lets a cache expire where that is "
        "cheapest. The Warming tab shows its choice, and anything that holds keep-alives back."
    ),
    Cause.CACHE_OFF: "The planner found the calls too rare for a cache to pay. The Warming tab says why.",
}
_NEXT_STEP_IF_HISTORY_MISSED = (
    "Pass `continues` to each render. Ondol can then tell a changed history from a long pause."
)

# What calls with each outcome did, after "12 of 50 requests (24%)".
_SEEN = {
    Outcome.HIT: "read only part of the prefix",
    Outcome.FIRST_WRITE: "wrote the prefix for the first time",
    Outcome.NEW_VALUE: "wrote a new value of a slow variable",
    Outcome.NEW_SESSION: "wrote a new value of a session variable",
    Outcome.HISTORY_CHANGED: "did not begin with the request that they continued",
    Outcome.TURN_REPLACED: "brought the last question back in other words than were sent",
    Outcome.HISTORY_MISSED: "read none of their conversation's earlier turns, and paid to write them again",
    Outcome.STEPS_UNCACHED: "paid in full for tool steps that an earlier call had sent",
    Outcome.TOOLS_REORDERED: "had the tools of an earlier call, but in another order",
    Outcome.TEXT_IN_FRONT: "had other text in front of the template's than earlier calls had",
    Outcome.EXPIRED: "came after a gap longer than the TTL, and paid to write the prefix again",
    Outcome.BURST: "started before the first write had answered, and each paid to write",
    Outcome.LIKELY_BURST: "came right after the first write, and each paid to write",
    Outcome.TOGETHER: "wrote the prefix again, and lack the `at` or `latency_ms` that would tell why",
    Outcome.REWRITE: "wrote a prefix that should have been in the cache",
    Outcome.OVERRUN: "wrote past the prefix, as a provider does when it places the breakpoint itself",
    Outcome.IGNORED: "neither read nor wrote the cache",
    Outcome.UNMARKED: "went out without markers, since Ondol did not answer in time to place them",
    Outcome.MISS: "read nothing from the cache",
    Outcome.COLD_MISS: "read nothing after a pause",
    Outcome.SHORT: "were too short to cache",
    Outcome.OFF: "were rendered with no marker",
}
# The same, where the outcome's usual cause is in doubt.
_SEEN_IF_UNKNOWN = _SEEN | {
    Outcome.EXPIRED: "wrote again after a gap in the reports, but most renders are not reported",
    Outcome.NEW_TURN: "wrote all of their prefix, and none read any",
    Outcome.LIKELY_BURST: (
        "wrote the prefix again, and hardly any read it. Only a call's own `at` and `latency_ms` tell "
        "parallel calls from a broken cache"
    ),
}


@dataclass(frozen=True, slots=True)
class Miss:
    cause: Cause
    title: str
    requests: int
    request_share: float
    tokens: int
    cost_usd: float | None
    """What was paid above reading these tokens."""
    detail: str
    next_step: str


def misses_of(groups: Sequence[CallGroup], lineage: Lineage) -> list[Miss]:
    """The causes, largest first, then stranded text and the tail: together, every token not read."""
    calls = [group for group in groups if group.is_counted]
    requests = sum(group.sums.requests for group in calls)
    missed = [group for group in calls if group.cause]
    by_cause = grouped(missed, lambda group: Cause.MODEL_CHANGED if group.new_model else group.cause)

    misses = []
    for cause, with_cause in by_cause.items():
        with_cause.sort(key=lambda group: -group.missed_tokens)
        amounts = [(group, group.missed_tokens, group.missed_usd) for group in with_cause]
        steps = _NEXT_STEPS_IF_PLANNED if with_cause[0].series.ttl == "auto" else NEXT_STEPS
        is_history = with_cause[0].outcome is Outcome.HISTORY_MISSED and cause is not Cause.IMAGES_CHANGED
        step = _NEXT_STEP_IF_HISTORY_MISSED if is_history else steps[with_cause[0].cause or cause]
        misses.append(_miss(cause, amounts, requests, _detail(cause, with_cause, calls, lineage), step))
    misses.sort(key=lambda miss: -miss.tokens)

    stranded = [(group, group.stranded_tokens, group.premium_usd(group.stranded_tokens)) for group in calls]
    tail = [(group, group.tail_tokens, group.tail_usd) for group in calls]
    said = "change with each request", NEXT_STEPS[Cause.TAIL]
    if any(group.new_tokens for group in calls):
        said = (
            "are a conversation's newest turn",
            "Nothing to fix: each turn is new once, and read from then on.",
        )
    for cause, parts, (what, step) in (
        (Cause.STRANDED, stranded, ("are fixed text, paid for in full", NEXT_STEPS[Cause.STRANDED])),
        (Cause.TAIL, tail, said),
    ):
        if amounts := [part for part in parts if part[1]]:
            detail = f"About {round(sum(part[1] for part in amounts) / requests):,} tokens a request {what}."
            misses.append(_miss(cause, amounts, requests, detail, step))
    return misses


def note_on(groups: Sequence[CallGroup]) -> str | None:
    """What the figures leave out."""
    notes = []
    live = [group for group in groups if group.purpose is Purpose.LIVE]
    if silent := [group for group in live if group.outcome is Outcome.UNREPORTED]:
        hint = DIALECTS[split_model(silent[0].series.model)[0]].unreported_cache_hint
        count = sum(group.sums.requests for group in silent)
        notes.append(f"{count:,} requests came with no cache counts, and are left out of the hit rates.")
        if any(group.sums.priced > group.sums.billed_only for group in silent):
            notes.append("They are priced as uncached, so the cost and the saving are estimates.")
        notes.append(hint)
    if lost := sum(group.sums.requests for group in live if group.outcome is Outcome.LOST):
        runs = "1 run" if lost == 1 else f"{lost:,} runs"
        notes.append(f"{runs} ended with no usage, as after a time-out, so the bill may be above this cost.")
    if any(group.sums.at_least for group in groups):
        notes.append(
            "The bill is at least this cost. Some calls may have a charge that usage does not show, such as "
            "code execution, or Vertex AI's for cache writes or for a region that the report does not name."
        )
    if any(group.sums.billed_only for group in live):
        notes.append("A gateway gave the cost of a model with no list price, so the saving is unknown.")
    unpriced = {group.purpose for group in groups if group.sums.priced < group.sums.requests}
    if unpriced & WARMING:
        notes.append("Some warming has no known cost, so the net saving is unknown too.")
    if Purpose.PLAYGROUND in unpriced:
        notes.append("The playground's cost is unknown, since a call there gave no usage or has no price.")
    if Purpose.TEST in unpriced:
        notes.append("The cost of test runs is unknown, since a call of one gave no usage or has no price.")
    newest = max((group.series for group in live), key=lambda series: series.last_ms or 0, default=None)
    if newest and (difference := differences.difference_of(newest)):
        notes.append(differences.in_words(difference))
    if any(group.series.reprice_before_ms for group in groups):
        notes.append("Prices have changed, and older calls are still being priced again.")
    return " ".join(filter(None, notes)) or None


def _miss(
    cause: Cause, amounts: list[tuple[CallGroup, int, float]], of: int, detail: str, next_step: str
) -> Miss:
    requests = sum(group.sums.requests for group, _, _ in amounts)
    priced = requests == sum(group.sums.priced - group.sums.billed_only for group, _, _ in amounts)
    return Miss(
        cause=cause,
        title=TITLES[cause],
        requests=requests,
        request_share=requests / of,
        tokens=sum(tokens for _, tokens, _ in amounts),
        cost_usd=usd(sum(cost for _, _, cost in amounts)) if priced else None,
        detail=detail,
        next_step=next_step,
    )


def _detail(cause: Cause, with_cause: list[CallGroup], calls: list[CallGroup], lineage: Lineage) -> str:
    largest, series = with_cause[0], with_cause[0].series
    requests = sum(group.sums.requests for group in calls)
    before = lineage.before(series)
    if cause is Cause.UNSTABLE_VARIABLE:
        return _unstable(largest, calls)
    if cause is Cause.MODEL_CHANGED and before:
        others = grouped(with_cause, lambda group: group.cause).items()
        seen = " ".join(f"{TITLES[other]}: {_detail(other, own, calls, lineage)}" for other, own in others)
        old, new = percent(hit_rate_of(before)), percent(series.opening_hit_rate or 0)
        # The old model may have kept most of the calls, as it does beside a fallback or a canary.
        if (before.last_ms or 0) * 2 > (series.first_ms or 0) + (series.last_ms or 0):
            return f"The hit rate is {new} on `{series.model}`, against {old} on `{before.model}`. {seen}"
        when = f"when `{series.model}` took over from `{before.model}`"
        return f"The hit rate fell from {old} to {new} {when}. {seen}"
    counts: dict[Outcome, int] = defaultdict(int)
    for group in with_cause:
        counts[group.outcome] += group.sums.requests
    wording = _SEEN_IF_UNKNOWN if cause is Cause.UNKNOWN else _SEEN
    seen = " ".join(
        f"{count:,} of {requests:,} requests ({percent(count / requests)}) {wording[outcome]}."
        for outcome, count in counts.items()
    )
    if cause is Cause.BELOW_MINIMUM:
        return (
            f"{seen} The prefix has about {largest.prefix_tokens // largest.sums.requests:,} tokens, and "
            f"`{series.model}` caches from {lineage.model(series).min_tokens:,}."
        )
    if cause is Cause.PREFIX_CHANGED and before:
        return f"{seen} Version {series.number} has another prefix than version {before.number}."
    return seen


def slow_names(series: Series, *tiers: Tier) -> list[str]:
    inputs = compiled_for(Version.objects.get(pk=series.version_id)).inputs.values()
    return [f"`{one.name}`" for one in inputs if one.tier in tiers]


def _unstable(group: CallGroup, calls: list[CallGroup]) -> str:
    tier = Tier.RARELY if group.outcome is Outcome.NEW_VALUE else Tier.SESSION
    names = slow_names(group.series, tier) or ["An erased variable"]
    own = [call for call in calls if call.series.version_id == group.series.version_id]
    values = sum(call.sums.requests for call in own if call.outcome in (group.outcome, Outcome.FIRST_WRITE))
    subject = f"{names[0]} is" if len(names) == 1 else f"{', '.join(names)} are"
    return (
        f"{subject} declared {tier}, but {'had' if len(names) == 1 else 'together had'} {values:,} values "
        f"in {sum(call.sums.requests for call in own):,} requests."
    )
