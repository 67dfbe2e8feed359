"""The rule on Claude's cache and images. `rendering/images.py` says what the provider does."""

from collections.abc import Iterator

from ondol.compiler import Hole
from ondol.compiler.message import kinds_attached
from ondol.rendering.images import is_one_image
from ondol.rules.report import Finding
from ondol.rules.survey import Item, Survey
from ondol.tiers import Tier


def images_restart_cache(survey: Survey) -> Iterator[Finding]:
    compiled = survey.compiled
    if not (compiled.attaching and survey.model.is_claude) or compiled.spec.cache.ttl == "off":
        return
    cached = [item for item in survey.items if item.segment.tier <= Tier.HISTORY]
    in_messages = [item for item in cached if item.segment.role != "system"]
    has_history = any(item.segment.is_history for item in cached)
    tokens = sum(map(survey.size_of, in_messages))
    if not has_history and tokens <= survey.settings.stranded_tokens:
        return
    for item in survey.tail:
        if _adds_images(item) and (has_history or not is_one_image(item.piece)):
            lost = "the whole conversation" if has_history else f"the {tokens:,} cached tokens in messages"
            yield Finding(
                code="images_restart_cache",
                message=f"`{item.variable}` changes the number of images between requests, and "
                f"{survey.model.id} may then write {lost} again. Tools and system text stay cached, "
                "so keep instructions in a system message.",
                tokens=tokens or None,
                position=survey.position(item),
                variable=item.variable,
            )
            return


def _adds_images(item: Item) -> bool:
    return isinstance(item.piece, Hole) and "image" in kinds_attached([item.piece.statement])
