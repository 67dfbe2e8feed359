"""Roughly how many tokens a model bills for a file. docs/files.md gives the source of each figure."""

from math import ceil

from ondol.attachments import PDF, Attachment
from ondol.catalog.model import Model
from ondol.sandbox.printing import to_text
from ondol.tokens import count_tokens

_USUAL_SIZE = (1024, 768)
"""For an image whose size cannot be read, such as one behind a URL."""
_USUAL_MOST_IMAGE_TOKENS = 3000
_BYTES_PER_TOKEN = 4
_PAGE_TOKENS = 2000
_GEMINI_IMAGE_TOKENS, _GEMINI_PAGE_TOKENS = 1120, 560
_BYTES_PER_PAGE = 50_000


def file_tokens(model: Model, file: Attachment) -> int:
    """In the o200k tokens in which all layouts are counted."""
    if file.is_text and file.data:
        return count_tokens(file.content.decode(errors="replace"))
    return round(billed_tokens(model, file) / (model.token_factor or 1))


def billed_tokens(model: Model, file: Attachment) -> int:
    """In the model's own tokens. A document behind a URL counts as one page."""
    if file.kind == "image":
        return _image_tokens(model, *(file.pixels or _USUAL_SIZE))
    if file.url or file.media_type == PDF:
        pages = file.pages or max(1, file.size // _BYTES_PER_PAGE)
        return pages * (_GEMINI_PAGE_TOKENS if model.dialect == "gemini" else _PAGE_TOKENS)
    return file.size // _BYTES_PER_TOKEN


def value_tokens(model: Model, value: object) -> int:
    """Of a value whose URLs are files. As text, a photo in base64 would count a hundred times too much."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return sum(value_tokens(model, item) for item in items)
    file = Attachment.of_any_kind(value)
    return file_tokens(model, file) if file else count_tokens(to_text(value))


def _image_tokens(model: Model, width: int, height: int) -> int:
    """A model bills square patches, and scales an image down that has too many."""
    if model.dialect == "gemini":
        return _GEMINI_IMAGE_TOKENS
    side, each = (28, 1.0) if model.is_claude else (32, 1.2)
    tokens = ceil(ceil(width / side) * ceil(height / side) * each)
    return min(tokens, model.max_image_tokens or _USUAL_MOST_IMAGE_TOKENS)
