"""Whether a version caches on a connection, shown by two calls with different tails.

The same request sent twice would prove nothing: it hits even when the breakpoint stands after the variables.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ondol.catalog import Model
from ondol.dialects import DIALECTS
from ondol.dialects.turns import Block, Turn, Turns
from ondol.dialects.usage import Diagnosis
from ondol.errors import RenderError, UsageError
from ondol.jsontext import Json
from ondol.release import enforce
from ondol.rendering import Renderer
from ondol.rendering.images import with_stand_in_images
from templates_app.library.compiled_versions import renderer_for
from templates_app.library.targets import connection_for, version_target
from templates_app.library.verdicts import errors_of
from templates_app.library.versions import get_version
from templates_app.serving.running import capacity
from templates_app.serving.running.errors import provider_errors_passed_on
from templates_app.teams.access import Actor, Permission
from templates_app.warming.explicit_caches import for_runs, holding
from templates_app.warming.models import Trigger, WarmCall, ttls_for
from templates_app.warming.sending import calls, warm_ups
from templates_app.warming.sending.prefixes import WarmablePrefix


@dataclass(frozen=True, slots=True)
class Probe:
    connection: str
    caches: bool | None
    """None where the provider does not say."""
    code: str
    detail: str
    calls: list[WarmCall] = field(default_factory=list)
    diagnosis: Diagnosis | None = None
    """The provider's own comparison of the two calls."""

    @property
    def cost_usd(self) -> float | None:
        costs = [call.cost_usd for call in self.calls if call.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.calls) else None

    @property
    def cost_at_least(self) -> bool:
        return any(call.cost_at_least for call in self.calls)


def probe(
    actor: Actor,
    name: str,
    number: int,
    connection: str | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Probe:
    """Its calls are warm calls: logged, within the daily budget, and in no hit rate.

    `variables` are the slow ones, whose text is part of the prefix. Without any, the spec's own are used.
    """
    version = get_version(actor, name, number, Permission.WARM)
    enforce(errors_of(version))
    chosen = connection_for(version_target(version), connection)
    renderer, ttls = renderer_for(version), ttls_for(version, version.model)
    rendered = renderer.warm(variables or _sample_values(renderer), ttls)
    if rendered is None:
        why = warm_ups.nothing_to_warm(renderer, ttls)
        return Probe(chosen.name, False, why.code, why.detail)
    prefix = WarmablePrefix(version, renderer, rendered, chosen, private=bool(variables))
    with capacity.slot(actor.team.pk), provider_errors_passed_on():
        return _send(*_with_explicit_cache(prefix))


def _send(prefix: WarmablePrefix, cache_name: str | None, made: list[WarmCall]) -> Probe:
    model, dialect = prefix.model, prefix.renderer.dialect
    # Clouds that resell a model are not known to take the field.
    has_diagnostics = not prefix.connection.options.get(dialect.cloud_option)
    previous_id = diagnosis = None
    sent = []
    for _ in range(3 if model.warm == "two_calls" else 2):
        body = _body(prefix, cache_name)
        if has_diagnostics:
            body = dialect.with_diagnostics(model, body, previous_id)
        call, response = calls.send(prefix, Trigger.PROBE, body)
        sent.append(call)
        with suppress(UsageError):
            previous_id, diagnosis = dialect.reply(response).id, dialect.diagnosis(response)
    verdict = _judge(model, sent[0], sent[-1], diagnosis)
    return Probe(prefix.connection.name, *verdict, made + sent, diagnosis)


def _sample_values(renderer: Renderer) -> Json:
    """The first of `warm_values`, with the other slow variables' examples where those are enough."""
    slow = renderer.slow_inputs()
    examples = {name: each.declared.example for name, each in slow.items() if each.declared.example}
    kept = next(iter(renderer.compiled.spec.cache.warm_values), {})
    for values in (examples | kept, kept):
        with suppress(RenderError):
            renderer.warm(values)
            return values
    return {}


def _with_explicit_cache(prefix: WarmablePrefix) -> tuple[WarmablePrefix, str | None, list[WarmCall]]:
    """Where live calls would name a cache: the prefix that it holds, its name, and the call that made it."""
    fixed = prefix.renderer.warm()
    for held in (prefix, replace(prefix, rendered=fixed)) if fixed else (prefix,):
        if hold_s := holding.hold_seconds(held):
            try:
                call = holding.hold_from_now(held, Trigger.PROBE, hold_s)
            except calls.ERRORS:
                break  # Live calls go in full then, too.
            if cache := for_runs.caches_for(held).get(held.end.fingerprint):
                return held, cache.name, [call] if call else []
    return prefix, None, []


def _body(prefix: WarmablePrefix, cache_name: str | None) -> Json:
    """A real call with the least output: a provider may treat its warm-only calls differently."""
    spec, model, turns = prefix.renderer.compiled.spec, prefix.model, _with_new_tail(prefix)
    dialect = prefix.renderer.dialect
    if cache_name and dialect.explicit_caches:
        capped = spec.model_copy(update={"params": spec.params.model_copy(update={"max_tokens": 1})})
        if named := dialect.explicit_caches.naming(capped, model, prefix.rendered.turns, turns, cache_name):
            return named
    return dialect.warm_body(spec, replace(model, warm="short_call"), turns)


def _with_new_tail(prefix: WarmablePrefix) -> Turns:
    """Random text where a live call has its first changing value, so that no sample values are needed."""
    tail = f"{secrets.token_hex(6)} is a test. Reply with OK."
    outline, tier = prefix.renderer.outline, prefix.end.tier
    *earlier, last = with_stand_in_images(prefix.renderer.compiled, prefix.model, tier, prefix.rendered.turns)
    shared_messages = {each.index for each in outline if each.tier <= tier}
    in_mid_message = any(each.index in shared_messages for each in outline if each.tier > tier)
    if in_mid_message and isinstance(last, Turn) and last.role != "assistant":
        longer = Turn(last.role, [*last.blocks, Block(tail)])
        return [*earlier, longer if prefix.model.markers else longer.unmarked]
    return [*earlier, last, Turn("user", [Block(tail)])]


def _judge(
    model: Model, first: WarmCall, last: WarmCall, diagnosis: Diagnosis | None
) -> tuple[bool | None, str, str]:
    """Whether it caches, a code and a reason. Only usage is proof: a diagnosis adds to the reason."""
    total, read = last.input_tokens, last.read_tokens
    if not total or read is None:
        hint = DIALECTS[model.dialect].unreported_cache_hint if model.dialect == "compatible" else ""
        return None, "not_reported", f"The provider does not say what it cached. {hint}".strip()
    counted = f"With a different tail, the last call read {read:,} of its {total:,} input tokens."
    # An automatic cache reads a few tokens on any call, such as a chat template's opening.
    if read * 2 >= total:
        return True, "caches", f"This version caches. {counted}"
    code, reason = _why_not(model, first, last, total)
    said = f" The provider's own diagnosis is `{diagnosis.reason}`." if diagnosis else ""
    return False, code, f"{reason} {counted}{said}"


def _why_not(model: Model, first: WarmCall, last: WarmCall, total: int) -> tuple[str, str]:
    if first.write_tokens and last.write_tokens:
        if model.markers:
            return "written_again", (
                "Each call wrote the prefix anew. A gateway may move the breakpoint, change the prefix, "
                "or spread calls over accounts or regions that share no cache."
            )
        return "written_again", (
            "Each call wrote its whole prompt: the provider's own breakpoint falls after the variables. "
            "If the model takes explicit breakpoints, an admin can say which model it behaves like."
        )
    if model.min_tokens and total < model.min_tokens:
        return "below_minimum", f"The prefix is under this model's minimum of {model.min_tokens:,} tokens."
    if model.markers and not (first.write_tokens or first.read_tokens or last.write_tokens):
        if model.min_tokens is None:
            return "unknown", (
                "Nothing was written. The prefix may be under this model's minimum, which the catalog "
                "does not have, or something on the way drops the cache marker."
            )
        return "marker_dropped", (
            "The prefix is long enough, yet nothing was written. Something between Ondol and the model, "
            "such as a gateway, drops the cache marker."
        )
    if model.best_effort:
        remedy = (
            " An explicit cache always hits. It needs a connection that allows `run` or shares its project, "
            "and the warm log says if one could not be made."
        )
        return "best_effort", "This provider promises no hits." + (remedy if model.explicit_cache else "")
    return "unknown", "The prefix was not read back, and the usage does not show why."
