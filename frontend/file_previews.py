"""An image or a document as a page shows it, in place of its base64."""

import hashlib
from typing import NamedTuple

from ondol.attachments import COMMON_IMAGES, Attachment


class FilePreview(NamedTuple):
    caption: str
    source: str
    """For an `<img>`. Empty for a document, and for a URL, which a page never loads."""

    @classmethod
    def of(cls, file: Attachment) -> "FilePreview":
        if file.url:
            return cls(f"{file.kind}: {file.url}", "")
        digest = hashlib.sha256(file.data.encode()).hexdigest()[:6]
        caption = f"{file.media_type}, {-(-file.size // 1024):,} KB, {digest}"
        return cls(caption, file.as_url if file.media_type in COMMON_IMAGES else "")


def without_files(value: object, found: list[FilePreview]) -> object:
    """With a caption in place of each `data:` URL in base64. Their previews are added to `found`."""
    if isinstance(value, list):
        return [without_files(each, found) for each in value]
    if isinstance(value, dict):
        return {key: without_files(each, found) for key, each in value.items()}
    is_inline = isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200]
    if is_inline and (file := Attachment.of_any_kind(value)):
        found.append(FilePreview.of(file))
        return f"<{found[-1].caption}>"
    return value
