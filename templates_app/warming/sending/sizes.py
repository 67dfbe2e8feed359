"""How many tokens a warm call has, with no tokenizer: its vocabulary would cost each worker 64 MB."""

import math
from collections.abc import Iterator
from string import ascii_lowercase
from typing import NamedTuple

import orjson

from ondol.attachments import Attachment
from ondol.catalog import Model
from ondol.dialects.usage import dig
from ondol.jsontext import Json
from ondol.rules.file_tokens import billed_tokens

BYTES_PER_TOKEN = 4
# Providers add text of their own for tools and schemas.
HIDDEN_TOKENS = 1000
# No model is known to bill more for one image, or to take a longer input.
IMAGE_TOKENS = 50_000
LONGEST_INPUT_TOKENS = 2_000_000
# Five times a usual page, with its picture.
PAGE_TOKENS = 10_000

_USUAL_FILE_TOKENS = 1500
_TEXT_FORMATS = ("txt", "md", "csv", "html")
_INLINE_FIELDS = ("data", "bytes", "file_data", "image_url", "url")
_PAIRED = (ascii_lowercase + " ").encode()
# What a part of a message is called in each dialect: by its `type`, or else by its only key.
_IMAGES = frozenset({"image", "image_url", "input_image", "computer_screenshot"})
_FILES = frozenset({
    "document", "file", "input_file", "audio", "input_audio", "audio_url", "video", "input_video",
    "video_url", "fileData", "file_data", "inlineData", "inline_data", "item_reference",
})  # fmt: skip


class _FilePart(NamedTuple):
    part: Json
    is_image: bool
    inline: Attachment | None
    """Its content, if that is in the request and of a known type."""

    def most_tokens(self, model: Model) -> int:
        if self.is_image:
            is_measured = self.inline and self.inline.pixels and model.max_image_tokens
            tokens = (
                billed_tokens(model, self.inline) if self.inline and is_measured else model.max_image_tokens
            )
            return min(2 * tokens + 100, IMAGE_TOKENS) if tokens else IMAGE_TOKENS
        if self.inline and self.inline.is_text:
            return self.inline.size
        return PAGE_TOKENS * self.inline.pages if self.inline and self.inline.pages else LONGEST_INPUT_TOKENS


def estimated_tokens(body: Json, model: Model) -> int:
    """Enough for the planner, which only weighs a prefix against a ping's few tokens of its own."""
    files = _files_in(body)
    deferred = [tool for tool in body.get("tools") or () if dig(tool, "defer_loading")]
    not_text = [*deferred, *(file.part for file in files)]
    text_bytes = len(orjson.dumps(body)) - sum(len(orjson.dumps(part)) for part in not_text)
    in_files = sum(billed_tokens(model, file.inline) if file.inline else _USUAL_FILE_TOKENS for file in files)
    return round(text_bytes / BYTES_PER_TOKEN * (model.token_factor or 1)) + in_files


def most_text_tokens(body: Json) -> int:
    """A token has at least one byte, and digits or rare scripts can come close to that.

    Vocabularies hold the pairs of small letters and spaces, so three of those make two tokens at most.
    """
    return _most_tokens(body) - sum(_most_tokens(file.part) for file in _files_in(body)) + HIDDEN_TOKENS


def _most_tokens(value: Json) -> int:
    text = orjson.dumps(value)
    others = len(text.translate(None, _PAIRED))
    return others + math.ceil((len(text) - others) * 2 / 3)


def most_file_tokens(body: Json, model: Model) -> int:
    """Generous where a file can be measured. Of any other, neither its bytes nor its address say anything."""
    return min(sum(file.most_tokens(model) for file in _files_in(body)), LONGEST_INPUT_TOKENS)


def has_unread_files(body: Json) -> bool:
    """Whether it has a file that Ondol cannot see, such as one behind a URL, which may change."""
    return not all(file.inline for file in _files_in(body))


def _files_in(body: Json) -> list[_FilePart]:
    return list(_files([body.get(name) for name in ("messages", "input", "contents")]))


def _files(value: object) -> Iterator[_FilePart]:
    if isinstance(value, list):
        for item in value:
            yield from _files(item)
    elif isinstance(value, dict):
        names = {value["type"]} if isinstance(value.get("type"), str) else set(value)
        if names & _IMAGES or (names & _FILES and _media_type(value).startswith("image/")):
            yield _FilePart(value, True, _inline(value))
        elif names & _FILES and dig(value, "source", "type") not in ("text", "content"):
            yield _FilePart(value, False, _inline(value))
        else:
            yield from _files(list(value.values()))


def _inline(fields: Json, is_text: bool = False) -> Attachment | None:
    """Each dialect has the content under a name of its own, as a `data:` URL or as bare base64."""
    is_text |= fields.get("format") in _TEXT_FORMATS or str(fields.get("mimeType")).startswith("text/")
    for name, value in fields.items():
        file = None
        if isinstance(value, dict):
            file = _inline(value, is_text)
        elif name in _INLINE_FIELDS:
            file = Attachment.of_any_kind(f"data:;base64,{value}" if is_text else value)
        if file and file.data:
            return file
    return None


def _media_type(part: Json) -> str:
    """Gemini has one kind of part for all files."""
    types = (dig(data, key) for data in part.values() for key in ("mimeType", "mime_type"))
    return str(next(filter(None, types), ""))
