"""Rules on the order of a prompt (fixed text first, then ever faster variables), and the prefix it leaves."""

from collections.abc import Iterator

from jinja2 import nodes

from ondol.compiler import Hole
from ondol.rules.avoidable import Avoidable
from ondol.rules.report import Finding
from ondol.rules.survey import Item, Survey
from ondol.tiers import Tier

_HOW_OFTEN = {
    Tier.RARELY: "changes rarely",
    Tier.SESSION: "changes per session",
    Tier.HISTORY: "could be cached",
}


def variables_at_end(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings
    if survey.stranded_tokens <= settings.long_run:
        return
    runs = list(Avoidable(survey).runs())
    stranded, longest_run = sum(runs), max(runs)
    if stranded <= settings.stranded_tokens and longest_run <= settings.long_run:
        yield from _long_statement(survey)
        return
    first = survey.tail[0]
    is_error = stranded > settings.stranded_tokens and survey.all_fixed_tokens >= settings.cacheable_tokens
    changes = "changes" if first.piece else "grows"
    allowance = f": at most {settings.stranded_tokens} such tokens are allowed" if is_error else ""
    has_steps = survey.continues_last_turn(survey.tail[-1])
    calls = "for every new question" if has_steps else "on every call"
    yield Finding(
        code="variables_at_end",
        severity="error" if is_error else "warning",
        message=f"{_name(survey, first)} {changes} with each request, so the {stranded:,} fixed tokens "
        f"after it are paid in full {calls}. Put variables at the end{allowance}.",
        tokens=stranded,
        position=survey.position(first),
        variable=first.variable,
    )


def _long_statement(survey: Survey) -> Iterator[Finding]:
    """No fix caches text that per-request data chooses or rewrites. But its author may know a way."""
    for item in survey.tail:
        if not isinstance(item.piece, Hole) or item.tokens < survey.settings.cacheable_tokens:
            continue
        if isinstance(item.piece.statement, nodes.For) or item.tier != Tier.REQUEST:
            continue
        where, advice = "in its branch", "If it has few values, declare it `rarely`."
        if not isinstance(item.piece.statement, nodes.If):
            where, advice = "that are worked out with it", "Print that text by itself, ahead of the value."
        yield Finding(
            code="variables_at_end",
            message=f"{_name(survey, item)} changes with each request, so the {item.tokens:,} fixed "
            f"tokens {where} are paid in full. {advice}",
            tokens=item.tokens,
            position=survey.position(item),
            variable=item.variable,
        )
        return


def slow_after_fast(survey: Survey) -> Iterator[Finding]:
    fastest, reported = None, set()
    for item in survey.items:
        if survey.continues_last_turn(item):
            continue
        if fastest is None or item.tier > fastest.tier:
            fastest = item
        elif Tier.FIXED < item.tier < fastest.tier and item.variable not in reported:
            consequence = "so it gets no breakpoint of its own"
            if item.tier == Tier.HISTORY:
                consequence = "so it is written anew whenever that value changes within a conversation"
            yield Finding(
                code="slow_after_fast",
                message=f"{_name(survey, item)} {_HOW_OFTEN[item.tier]}, "
                f"but stands after `{fastest.variable}`, which changes faster, {consequence}.",
                tokens=survey.size_of(item) or None,
                position=survey.position(item),
                variable=item.variable,
            )
        reported.add(item.variable)


def _name(survey: Survey, item: Item) -> str:
    if item.piece is None:
        return f"The placeholder `{item.variable}`"
    position = survey.position(item)
    inside = f" (in the partial `{position.partial}`)" if position.partial else ""
    return f"`{item.variable}` on line {position.line}{inside}"


def no_prefix(survey: Survey) -> Iterator[Finding]:
    if survey.prefixes or not survey.items or survey.compiled.spec.cache.ttl == "off":
        return
    first = next((item for item in survey.items if item.variable), survey.items[0])
    yield Finding(
        code="no_prefix",
        message="There is no cacheable prefix: no text that can take a breakpoint comes before "
        + (f"`{first.variable}`." if first.variable else "the end."),
        tokens=survey.all_fixed_tokens,
        position=survey.position(first),
        variable=first.variable,
    )


def below_minimum(survey: Survey) -> Iterator[Finding]:
    model = survey.model
    if not survey.prefixes or model.min_tokens is None or survey.compiled.spec.cache.ttl == "off":
        return
    point, items = survey.prefixes[-1]
    has_unsized = any(item.variable and item.variable not in survey.example_tokens for item in items)
    if point.tier == Tier.HISTORY or has_unsized:
        return  # The caller's values may well make it long enough.
    tokens = survey.setting_tokens + sum(map(survey.size_of, items))
    own_tokens = round(tokens * (model.token_factor or 1))
    if own_tokens < model.min_tokens:
        yield Finding(
            code="below_minimum",
            message=f"The prefix has about {own_tokens:,} tokens, and {model.id} caches none "
            f"under {model.min_tokens:,}. It will be billed in full, with no error.",
            tokens=own_tokens,
            position=survey.end_of(items),
        )


def variable_in_system(survey: Survey) -> Iterator[Finding]:
    if not survey.model.explicit_cache or survey.compiled.spec.cache.ttl == "off":
        return
    for item in survey.items:
        if item.tier > Tier.RARELY and item.segment.role == "system":
            yield Finding(
                code="variable_in_system",
                message=f"An explicit cache on {survey.model.id} holds all of the system text, "
                f"so `{item.variable}` there rules one out, and the full request is sent. "
                "Move it to a user message.",
                tokens=survey.cacheable_tokens,
                position=survey.position(item),
                variable=item.variable,
            )
            return
