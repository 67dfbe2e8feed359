"""Rules on what this model takes."""

from collections.abc import Iterator

from ondol.errors import Position
from ondol.rendering.outline import in_wire_order
from ondol.rendering.renderer import nearest_ttl
from ondol.rules.report import Finding
from ondol.rules.survey import Survey


def refused_setting(survey: Survey) -> Iterator[Finding]:
    spec, model = survey.plan.spec, survey.model
    for refusal in survey.renderer.dialect.refusals(spec, model):
        # A caller can still add a turn to the request, but no setting can be right.
        severity = "warning" if refusal.attr.startswith("messages") else "error"
        yield Finding(code="refused_setting", severity=severity, message=refusal.reason, attr=refusal.attr)
    ttl = spec.cache.ttl
    if ttl in ("auto", "off") or model.offers(ttl):
        return
    instead = f"`{nearest_ttl(ttl, model.ttls)}` is used" if model.markers else "it is ignored"
    yield Finding(
        code="refused_setting",
        message=f"{model.id} offers no `{ttl}` cache lifetime, so {instead}.",
        attr="cache.ttl",
    )


def system_moved(survey: Survey) -> Iterator[Finding]:
    for place, (index, _) in enumerate(in_wire_order(survey.plan, survey.renderer.dialect)):
        if index != place:
            yield Finding(
                code="system_moved",
                message=f"The {survey.model.dialect} dialect sends all system text first, "
                "so this message is read before the ones above it.",
                position=Position(index),
            )
            return


def unknown_model(survey: Survey) -> Iterator[Finding]:
    if not survey.model.known:
        yield Finding(
            code="unknown_model",
            message=f"`{survey.model.name}` is not in the catalog, "
            "so it has no price and gets its dialect's safest request. "
            "An admin can say which model it behaves like.",
            attr="model",
        )
