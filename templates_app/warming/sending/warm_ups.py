"""Warms a version: before a label moves to it, on request, or on a schedule.

A warm-up sends one warm call for each prefix of the version. From the top down, this module follows a
promotion: `warm_before_move` stores a job and enqueues it, a worker takes it up in `work_on`, and
`warm_prefix` hands each call to `calls.send`. `warm_version` can also do the same work in the caller's
process.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

from celery import shared_task
from django.utils import timezone

from ondol.errors import OndolError, RenderError
from ondol.release import enforce
from ondol.rendering import Renderer
from templates_app.concurrency import waiting
from templates_app.concurrency.claims import claim
from templates_app.concurrency.jobs import enqueue, within_share
from templates_app.connections.models import Connection
from templates_app.connections.provider import ProviderError
from templates_app.errors import Conflict, DomainError, NotFound, first_or_404
from templates_app.library.compiled_versions import renderer_for
from templates_app.library.labels import get_label
from templates_app.library.models import Version
from templates_app.library.targets import LabelTarget, connection_for, target_for, version_target
from templates_app.library.verdicts import errors_of
from templates_app.teams.access import Actor, Permission
from templates_app.usage import differences
from templates_app.warming.explicit_caches import holding
from templates_app.warming.models import Trigger, WarmCall, WarmUp, ttls_for
from templates_app.warming.planner import stored_plans
from templates_app.warming.results import WarmResult, WarmState
from templates_app.warming.sending import backoff, calls
from templates_app.warming.sending.prefixes import WarmablePrefix, kept_values, light_versions

MOVE_WAITS_S = 10.0
POLL_S = 0.05
MOST_ATTEMPTS = 5
# A job that a dead worker held is taken up again after this.
CLAIM = holding.CLAIM
# A job that is older than this is dropped: by now, live calls have warmed the cache.
TOO_LATE = timedelta(minutes=15)


def warm_before_move(target: LabelTarget) -> WarmResult:
    """Has a worker warm the version, and waits a while. Whatever comes of it, the label may move."""
    deadline = time.monotonic() + MOVE_WAITS_S
    try:
        connection = connection_for(target)
    except OndolError as error:
        return WarmResult.of_error(error)
    job = create_job(target.version, connection, Trigger.PROMOTION)
    if not enqueue(run_warm_up, job.pk):
        return WarmResult(
            WarmState.QUEUED, "The task queue is away. The warm follows once it is back.", id=job.pk
        )
    while True:
        result = (WarmUp.objects.filter(pk=job.pk).first() or job).current_result
        if result.state != WarmState.QUEUED:
            return result
        if time.monotonic() >= deadline:
            detail = f"The warm takes over {MOVE_WAITS_S:g} s, and goes on in the background."
            return replace(result, state=WarmState.TIMED_OUT, code=WarmState.TIMED_OUT, detail=detail)
        waiting.sleep(POLL_S)


def create_job(version: Version, connection: Connection, trigger: Trigger) -> WarmUp:
    """Stores a job that is due now. If one for the same version is still waiting, that is returned."""
    now = timezone.now()
    queued = WarmUp.objects.filter(version=version, connection=connection, attempts=0, due_at__isnull=False)
    return queued.filter(created_at__gt=now - TOO_LATE / 2).first() or WarmUp.objects.create(
        version=version, connection=connection, purpose=trigger, created_at=now, due_at=now
    )


@shared_task
def run_warm_up(job_id: int) -> None:
    team_id = WarmUp.objects.filter(pk=job_id).values_list("connection__team", flat=True).first()
    within_share(team_id, work_on, job_id)


def work_on(job_id: int) -> None:
    """Harmless for a job that is done, not yet due, or in another worker's hands."""
    now, row = timezone.now(), WarmUp.objects.filter(pk=job_id)
    job = row.filter(due_at__lte=now).select_related("connection").first()
    if job is None or not claim(row.filter(due_at=job.due_at), "due_at", CLAIM, attempts=job.attempts + 1):
        return
    try:
        if now - job.created_at > TOO_LATE or job.attempts >= MOST_ATTEMPTS:
            raise Conflict("too_late", "No worker could warm it in time.")
        prefixes = prefixes_of(light_versions().get(pk=job.version_id), job.connection)
    except DomainError as error:
        row.update(due_at=None, result=asdict(WarmResult.of_error(error)))
        return

    done, total, retry_at = job.prefixes_done, None, None
    if done:  # A retry goes on where the last attempt failed, and keeps its counts.
        total = replace(WarmResult(**job.result), state=WarmState.WARM, code=None)
    for result, again_at in _warm_each(prefixes[done:], Trigger(job.purpose)):
        total, retry_at = total.plus(result) if total else result, again_at
        done += not retry_at
        row.update(due_at=timezone.now() + CLAIM, prefixes_done=done, result=asdict(total))
    may_retry = retry_at and job.attempts + 1 < MOST_ATTEMPTS and retry_at - job.created_at < TOO_LATE
    row.update(due_at=retry_at if may_retry else None)


def prefixes_of(version: Version, connection: Connection) -> list[WarmablePrefix]:
    """The fixed text and each of `warm_values`, at the planner's TTLs. Raises `Conflict` if there is none."""
    if difference := differences.why_unread(version):
        raise Conflict("other_prefix", differences.in_words(difference))
    stored_plans.refresh(version.template_id)
    renderer, ttls = renderer_for(version), ttls_for(version, version.model)
    found = {}
    for index, values in kept_values(renderer).items():
        try:
            rendered = renderer.warm(values, ttls)
        except RenderError as error:
            raise Conflict("bad_warm_values", f"`cache.warm_values.{index}`: {error.detail}") from None
        if rendered:
            found[rendered.breakpoints[-1].fingerprint] = WarmablePrefix(
                version, renderer, rendered, connection
            )
    if not found:
        raise nothing_to_warm(renderer, ttls)
    if renderer.model.explicit_cache:
        return list(found.values())
    # A longer prefix writes the fixed text on its way.
    longer = [prefix for prefix in found.values() if len(prefix.rendered.breakpoints) > 1]
    return longer or list(found.values())


def nothing_to_warm(renderer: Renderer, ttls: dict[str, str]) -> Conflict:
    if renderer.compiled.spec.cache.ttl == "off":
        return Conflict("caching_off", "The spec sets `cache.ttl` to `off`, so there is nothing to warm.")
    if "off" in ttls.values():
        return Conflict("caching_off", "Calls are too rare for a cache to pay, so the planner turned it off.")
    return Conflict(
        "no_prefix", "No fixed text stands before the first variable, so there is nothing to warm."
    )


def _warm_each(
    prefixes: list[WarmablePrefix], trigger: Trigger
) -> Iterator[tuple[WarmResult, datetime | None]]:
    """Yields each prefix's result and, after a failure, when to retry. Stops at the first failure."""
    for prefix in prefixes:
        try:
            yield warm_prefix(prefix, trigger), None
        except calls.ERRORS as error:
            if error.code == "below_minimum" and prefix is not prefixes[-1]:
                continue
            yield WarmResult.of_error(error), _retry_at(prefix, error)
            return


def _retry_at(prefix: WarmablePrefix, error: DomainError | ProviderError) -> datetime | None:
    if not (isinstance(error, ProviderError) and error.retryable):
        return None
    soonest = timezone.now() + backoff.asked_pause(error)
    return max(soonest, backoff.retry_at(prefix.connection.pk, prefix.end.fingerprint) or soonest)


def warm_prefix(prefix: WarmablePrefix, trigger: Trigger) -> WarmResult:
    """Returns once the cache is readable. It is tried once, and raises `calls.ERRORS` if that fails."""
    if hold_s := holding.hold_seconds(prefix):
        call = holding.hold_from_now(prefix, trigger, hold_s)
        if call is None:
            return WarmResult(WarmState.WARM, "The explicit cache exists already.")
        return _result_of(call, prefix.model.min_tokens)
    bodies = prefix.renderer.dialect.warm_calls(prefix.model, prefix.rendered.request)
    sent = (calls.send(prefix, trigger, body).call for body in bodies)
    return reduce(WarmResult.plus, (_result_of(call, prefix.model.min_tokens) for call in sent))


def _result_of(call: WarmCall, min_tokens: int | None) -> WarmResult:
    minimum = f" The model's minimum is {min_tokens:,}." if min_tokens else ""
    state, detail = {
        "read": (WarmState.WARM, f"The cache was already warm, with {call.read_tokens or 0:,} tokens."),
        "written": (WarmState.WARM, f"{call.write_tokens or 0:,} tokens were written to the cache."),
        "created": (WarmState.WARM, f"An explicit cache of {call.input_tokens or 0:,} tokens was created."),
        "extended": (WarmState.WARM, "The explicit cache was extended."),
        "sent": (WarmState.SENT, "The prefix was sent. This provider does not say whether it cached it."),
        "not_cached": (
            WarmState.NOT_CACHED,
            f"None of the {call.input_tokens or 0:,} tokens was cached.{minimum}",
        ),
    }[call.state]
    code = state if state == WarmState.NOT_CACHED else None
    spent = call.read_tokens, call.write_tokens, call.cost_usd
    return WarmResult(state, detail, code, 409, 1, *spent, cost_at_least=call.cost_at_least)


def warm_version(
    actor: Actor,
    version: Version,
    connection: str | None = None,
    variables: Mapping[str, Any] | None = None,
    wait: bool = False,
    label: str | None = None,
) -> WarmResult:
    """Warms the prefix of these `variables`, or else the fixed text and the spec's `warm_values`.

    A caller's values are used here and now, since a queue would store them. Raises if there is no
    connection or nothing to warm; what goes wrong after that is in the result.
    """
    actor.require(Permission.WARM)
    if version.template.team_id != actor.team.pk:
        raise NotFound("not_found", "There is no such version.")
    enforce(errors_of(version))
    if label is not None and not connection:
        labelled = get_label(actor, version.template.name, label, Permission.WARM)
        chosen = connection_for(LabelTarget(version, target_for(labelled, version).connection_id))
    else:
        chosen = connection_for(version_target(version), connection)
    if variables:
        renderer, ttls = renderer_for(version), ttls_for(version, version.model)
        rendered = renderer.warm(variables, ttls)
        if rendered is None:
            raise nothing_to_warm(renderer, ttls)
        prefix = WarmablePrefix(version, renderer, rendered, chosen, private=True)
        result, warnings = warm_now([prefix], Trigger.REQUEST), list(rendered.warnings)
        slow = renderer.slow_inputs()
        if prefix.end.tier < max((slow[name].tier for name in variables if name in slow), default=0):
            message = "Only the text before these values was warmed: live calls do not cache them either."
            warnings.append({"code": "values_not_cached", "message": message})
        return replace(result, warnings=warnings)
    prefixes = prefixes_of(version, chosen)
    if wait:
        return warm_now(prefixes, Trigger.REQUEST)
    job = create_job(version, chosen, Trigger.REQUEST)
    enqueue(run_warm_up, job.pk)
    return job.current_result


def get_warm_up(actor: Actor, job_id: int) -> WarmResult:
    """How the job with a result's `id` is getting on."""
    actor.require(Permission.FETCH)
    jobs = WarmUp.objects.filter(version__template__team=actor.team)
    job = first_or_404(jobs.filter(pk=job_id), "There is no such warm-up.")
    return job.current_result


def warm_now(prefixes: list[WarmablePrefix], trigger: Trigger) -> WarmResult:
    return reduce(WarmResult.plus, (result for result, _ in _warm_each(prefixes, trigger)))


def due_ids() -> list[int]:
    return list(WarmUp.objects.filter(due_at__lte=timezone.now()).values_list("pk", flat=True))
