"""Rules on what this model takes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from ondol.catalog.model import Model, nearest_ttl
from ondol.errors import Position
from ondol.rendering.outline import in_wire_order
from ondol.rules.refusals import refusals
from ondol.rules.report import Finding
from ondol.rules.survey import Survey
from ondol.spec import Spec

RETIREMENT_NOTICE_DAYS = 30
_MOST_SHOWN = 20
_JINJA = re.compile(r"\{\{-?\s*[^\W\d][^{}\n]{0,100}\}\}|\{%-?\s*(?:if|for|include)\b[^{}\n]{0,100}%\}")


def refused_setting(survey: Survey) -> Iterator[Finding]:
    spec, model = survey.compiled.spec, survey.model
    yield from refusals_found(spec, model)
    ttl = spec.cache.ttl
    if ttl in ("auto", "off") or model.offers(ttl):
        return
    instead = f"`{nearest_ttl(ttl, model.ttls)}` is used" if model.markers else "it is ignored"
    yield Finding(
        code="refused_setting",
        message=f"{model.id} offers no `{ttl}` cache lifetime, so {instead}.",
        attr="cache.ttl",
    )


def refusals_found(spec: Spec, model: Model) -> Iterator[Finding]:
    for refusal in refusals(spec, model):
        severity = "error" if refusal.certain else "warning"
        yield Finding(code="refused_setting", severity=severity, message=refusal.reason, attr=refusal.attr)


def jinja_in_setting(survey: Survey) -> Iterator[Finding]:
    spec = survey.compiled.spec
    fields: dict[str, object] = {}
    for number, tool in enumerate(spec.tools):
        fields |= {
            f"tools.{number}.description": tool.description,
            f"tools.{number}.parameters": tool.parameters,
        }
    fields |= {"provider_tools": spec.provider_tools, "response_schema": spec.response_schema}
    fields["response_schema_description"] = spec.response_schema_description
    fields |= {f"messages.{index}": turn.model_dump() for index, turn in spec.tool_turns.items()}
    tags = ((attr, tag) for attr, value in fields.items() if value and (tag := _first_tag(value)))
    for attr, tag in islice(tags, _MOST_SHOWN):
        advice = "Put the value in a message"
        if attr.startswith("tools."):
            advice += ", which keeps the tools cached, or pass the finished tool in the render's `tools`"
        yield Finding(
            code="jinja_in_setting",
            message=f"Only a message's text is a template, so the model gets `{tag}` as it stands. {advice}.",
            attr=attr,
        )


def _first_tag(value: object) -> str | None:
    if isinstance(value, str):
        return found[0] if (found := _JINJA.search(value)) else None
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, map(_first_tag, children)), None)


def system_moved(survey: Survey) -> Iterator[Finding]:
    for place, (index, _) in enumerate(in_wire_order(survey.compiled, survey.model)):
        if index != place:
            why = f"The {survey.model.dialect} dialect sends all system text first"
            if survey.model.late_system:
                why = "This system text is cached better at the front"
            yield Finding(
                code="system_moved",
                message=f"{why}, so this message is read before the ones above it.",
                position=Position(index),
            )
            return


def unknown_model(survey: Survey) -> Iterator[Finding]:
    if not survey.model.known:
        yield Finding(code="unknown_model", message=unknown_notice(survey.model), attr="model")


def unknown_notice(model: Model) -> str:
    treatment = f"takes the rules of {model.like}" if model.like else "gets its dialect's safest request"
    advice = "An admin can say which model it behaves like."
    if "claude" in model.id and model.dialect in ("openai", "openai-chat"):
        advice = f"For Claude through a gateway, write `compatible:{model.id}`."
    elif model.dialect == "openai" and "openai/gpt-" in model.id:
        advice = f"For GPT through a gateway, write `compatible:{model.id}`."
    return f"`{model.name}` is not in the catalog, so it has no price and {treatment}. {advice}"


def retiring_model(survey: Survey) -> Iterator[Finding]:
    if notice := retirement_notice(survey.model):
        yield Finding(code="retiring_model", message=notice, attr="model")


def retirement_notice(model: Model) -> str | None:
    if model.retires is None:
        return None
    days_left = (model.retires - datetime.now(UTC).date()).days
    if days_left > RETIREMENT_NOTICE_DAYS:
        return None
    return (
        f"{model.id} {'retires' if days_left > 0 else 'was retired'} on {model.retires}. "
        "From that day its provider refuses calls, or answers with another model. Move to a newer one."
    )
