"""A person's trial of a version or a draft.

Trials are rare and mostly cold, so as requests they would lower the hit rate, mislead the planner and set off
alerts. They are booked under a purpose of their own, which has a cost and is in no other figure.
"""

from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from ondol.dialects.events import failure_in, tool_call_text
from ondol.jsontext import Json
from templates_app.connections.provider import StreamEvent
from templates_app.errors import Conflict
from templates_app.library.targets import LabelTarget, connection_for, version_target
from templates_app.library.templates import get_template
from templates_app.serving.drafts import ready_draft
from templates_app.serving.releases import Served, find
from templates_app.serving.running.errors import NotAnswered
from templates_app.serving.running.run import Run
from templates_app.teams.access import Actor, Permission
from templates_app.usage.models import Purpose
from templates_app.usage.prices.pricing import price_of


@dataclass(frozen=True, slots=True)
class PlaygroundResult:
    """What the provider did not report is None."""

    latency_ms: int | None = None
    first_token_ms: int | None = None
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    uncached_cost_usd: float | None = None
    cost_at_least: bool = False
    error: str | None = None
    """Why the answer broke off."""


def try_version(
    actor: Actor,
    name: str,
    number: int,
    variables: Mapping[str, Any],
    connection: str | None = None,
    tools: list[str | Json] | None = None,
) -> Generator[str | PlaygroundResult, None, None]:
    """The answer's text and tool calls piece by piece, then the result. A refusal raises at once."""
    actor.require(Permission.RUN)
    served = find(actor, name, number=number)
    chosen = connection_for(version_target(served.version), connection)
    run = Run(served, chosen, variables, purpose=Purpose.PLAYGROUND, tools=tools)
    return _text_then_result(run, run.stream())


def try_draft(
    actor: Actor,
    name: str,
    spec: object,
    variables: Mapping[str, Any],
    connection: str | None = None,
    tools: list[str | Json] | None = None,
) -> Generator[str | PlaygroundResult, None, None]:
    """As `try_version`. The cost is booked on the template's newest version."""
    actor.require(Permission.RUN)
    release, renderer, newest = ready_draft(actor, get_template(actor, name), spec)
    if newest is None:
        raise Conflict("no_version", "Save a first version, on which a draft's cost can be booked.")
    chosen = connection_for(LabelTarget(newest), connection, release.model.name)
    run = Run(
        Served(newest, None, release, draft=renderer),
        chosen,
        variables,
        purpose=Purpose.PLAYGROUND,
        tools=tools,
    )
    return _text_then_result(run, run.stream())


def _text_then_result(
    run: Run, events: Generator[StreamEvent, None, None]
) -> Generator[str | PlaygroundResult, None, None]:
    first_token_ms, error = None, None
    try:
        with closing(events):
            for event in events:
                if event.data is None:
                    continue
                if failure := failure_in(event.data):
                    error = f"The provider broke off: {failure}"
                elif text := run.request.renderer.dialect.new_text(event.data) + tool_call_text(event.data):
                    first_token_ms = run.elapsed_ms() if first_token_ms is None else first_token_ms
                    yield text
    except NotAnswered as failed:
        error = failed.detail
    result = PlaygroundResult(run.latency_ms, first_token_ms, error=error)
    if run.usage_event:
        usage, price = run.usage_event.usage, price_of(run.usage_event, run.request.team)
        result = replace(
            result,
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=price.cost_usd,
            uncached_cost_usd=None if price.billed_only else price.uncached_usd,
            cost_at_least=price.at_least,
        )
    yield result
