"""Claude's cache of the messages starts anew when images are added or removed, even after the breakpoint.

Tools and system text are spared. So a prefix that reaches into the messages is warmed with as many images
as the template adds after it, and the rule `images_restart_cache` warns where that number varies.
"""

from jinja2 import nodes

from ondol.attachments import Attachment
from ondol.catalog.model import Model
from ondol.compiler import CompiledSpec, Hole, Text
from ondol.compiler.message import kinds_attached
from ondol.dialects.turns import Block, Turn, Turns
from ondol.rendering.outline import outline
from ondol.tiers import Tier

BLANK_IMAGE = Attachment(
    "image",
    "image/png",
    data="iVBORw0KGgoAAAANSUhEUgAAAAgAAAAIAQAAAADsdIMmAAAADElEQVR42mP4z4ACAT/QB/lnLUmhAAAAAElFTkSuQmCC",
)


def with_stand_in_images(compiled: CompiledSpec, model: Model, tier: Tier, prefix: Turns) -> Turns:
    """`prefix` ends with the text of `tier`."""
    if not (compiled.attaching and prefix and prefix[-1].role != "system" and model.is_claude):
        return prefix
    later = [segment for segment in outline(compiled, model) if segment.tier > tier]
    count = sum(_count_images(compiled, piece) for segment in later for piece in segment.pieces)
    if not count:
        return prefix
    last, images = prefix[-1], [Block("", None, BLANK_IMAGE)] * count
    if isinstance(last, Turn) and last.role == "user":
        return [*prefix[:-1], Turn("user", [*last.blocks, *images])]
    return [*prefix, Turn("user", images)]


def _count_images(compiled: CompiledSpec, piece: Text | Hole) -> int:
    """A loop has as many as its variable's example or default. Without one, each filter counts once."""
    if isinstance(piece, Text):
        return bool(piece.attachment and piece.attachment.kind == "image")
    filters = kinds_attached([piece.statement]).count("image")
    if not filters or is_one_image(piece):
        return filters
    declared = compiled.inputs[piece.variable].declared
    sample = declared.default if declared.example is None else declared.example
    return _images_in(sample) or filters


def is_one_image(piece: Text | Hole | None) -> bool:
    match piece:
        case Hole(statement=nodes.Output(nodes=[nodes.Filter(name="image")])):
            return True
    return False


def _images_in(value: object) -> int:
    if isinstance(value, list | dict):
        return sum(map(_images_in, value.values() if isinstance(value, dict) else value))
    file = Attachment.of_any_kind(value)
    return bool(file and file.kind == "image")
