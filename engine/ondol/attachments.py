"""An image or a document in a message, as `{{ photo | image }}` puts it there. No URL is ever fetched."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path, PurePosixPath
from string import ascii_letters, digits
from typing import Any, Literal, NoReturn
from urllib.parse import unquote_to_bytes, urlsplit

from ondol import limits
from ondol.jsontext import from_sdk
from ondol.media import count_pages, image_size

Kind = Literal["image", "document"]
KINDS: tuple[Kind, ...] = ("image", "document")

FROM_PATH = ";from=path;base64,"
PDF = "application/pdf"
COMMON_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

# Not `mimetypes`, whose answers differ between machines, as the request and its fingerprint then would.
EXTENSIONS = {
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/gif": "gif",
    "image/webp": "webp",
    "image/heic": "heic",
    "image/heif": "heif",
    "image/svg+xml": "svg",
    "image/tiff": "tiff",
    "image/bmp": "bmp",
    PDF: "pdf",
    "text/plain": "txt",
    "text/markdown": "md",
    "text/csv": "csv",
    "text/html": "html",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_BY_EXTENSION = {extension: name for name, extension in EXTENSIONS.items()} | {"jpg": "image/jpeg"}
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb".{0,1024}?%PDF-\d", re.DOTALL),
}
_UNKNOWN_TYPE = "application/octet-stream"
_BASE64_DIGITS = f"{ascii_letters}{digits}+/".encode()
_START_BASE64 = 2048
"""Enough for any signature, and most headers."""
_HEADER_BASE64 = 2**19
"""Enough to pass a JPEG's thumbnail and colour profile, and reach its size."""
_NOT_A_FILE = (
    "it takes an https, s3, gs or `data:` URL. In Python it also takes a `pathlib.Path`, or the bytes of "
    "a PNG, JPEG, GIF, WebP or PDF file"
)
_DATA_URL = re.compile(r"data:([\w.+-]{1,99}/[\w.+-]{1,99})?(?:;[\w-]+=[^;,]{0,200})*(;base64)?,", re.I)
_URL = re.compile(r"(?:https?|s3|gs)://[^\s/]\S*", re.I)


@dataclass(frozen=True)
class Attachment:
    kind: Kind
    media_type: str | None
    """None for a URL that does not end in a known extension."""
    url: str = ""
    data: str = ""
    """In base64, for a file that has no `url`."""

    @classmethod
    def parse(cls, kind: Kind, value: object) -> "Attachment":
        """Raises `ValueError`, with a reason that never quotes the value."""
        value = value.data_url if isinstance(value, File) else value.strip() if isinstance(value, str) else ""
        if header := _DATA_URL.match(value):
            data = value[header.end() :]
            data = data if header[2] else b64encode(unquote_to_bytes(data)).decode()
            attachment = cls(kind, *_read_base64((header[1] or "text/plain").lower(), data))
        elif _URL.fullmatch(value):
            attachment = cls(kind, _type_by_name(urlsplit(value).path), value)
        elif _is_known_base64(value):  # As the client sends bytes.
            attachment = cls(kind, *_read_base64(_UNKNOWN_TYPE, value))
        else:
            raise ValueError(_NOT_A_FILE)
        is_image = (attachment.media_type or kind).startswith("image")
        if is_image != (kind == "image"):
            advice = "so use `image`" if is_image else "which is no image"
            raise ValueError(f"the file is {attachment.media_type}, {advice}")
        return attachment

    @classmethod
    def of_any_kind(cls, value: object) -> "Attachment | None":
        """For a value that may be a file, where no filter says of which kind."""
        for kind in KINDS:
            with suppress(ValueError):
                return cls.parse(kind, value)
        return None

    @cached_property
    def pixels(self) -> tuple[int, ...] | None:
        sizes = (image_size(b64decode(self.data[:length])) for length in (_START_BASE64, _HEADER_BASE64))
        return next(filter(None, sizes), None)

    @cached_property
    def pages(self) -> int | None:
        return count_pages(self.content) if self.media_type == PDF else None

    @cached_property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"

    @property
    def scheme(self) -> str:
        return self.url.partition(":")[0].lower() or "data"

    @property
    def content(self) -> bytes:
        return b64decode(self.data)

    @property
    def size(self) -> int:
        return len(self.data) * 3 // 4 - self.data[-2:].count("=")

    @property
    def extension(self) -> str:
        return EXTENSIONS.get(self.media_type or "", "")

    @property
    def is_text(self) -> bool:
        return (self.media_type or "").startswith("text/")


def _is_known_base64(text: str) -> bool:
    try:
        return bool(_type_by_content(b64decode(text[:64], validate=True)))
    except ValueError:
        return False


def _read_base64(label: str, data: str) -> tuple[str, str, str]:
    """A provider refuses a file under another's type, so its first bytes count for more than its label."""
    if not _is_base64(data):
        data = "".join(data.split())  # The `base64` command breaks its lines.
        if not _is_base64(data):
            raise ValueError("the `data:` URL does not hold valid base64")
    if not data:
        raise ValueError("the file is empty")
    found = None if label.startswith("text/") else _type_by_content(b64decode(data[:_START_BASE64]))
    if not found and label in _SIGNATURES:
        raise ValueError(f"the file is labelled {label}, but its bytes are not that")
    return found or label, "", data


def _is_base64(text: str) -> bool:
    """Several times faster than decoding it."""
    padding = text.encode(errors="replace").translate(None, _BASE64_DIGITS).decode()
    return len(text) % 4 == 0 and padding in ("", "=", "==") and text.endswith(padding)


def _type_by_content(content: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(content)), None)


def _type_by_name(path: str) -> str | None:
    return _BY_EXTENSION.get(PurePosixPath(path).suffix[1:].lower())


class File:
    """The content of a caller's path. Only `image` and `document` can read it.

    Were it a string, a template that prints a path for its name would give the file away.
    """

    def __init__(self, data_url: str) -> None:
        self.data_url = data_url

    def __str__(self) -> NoReturn:
        raise TypeError("a file cannot be printed")


def from_python(value: object) -> Any:
    """For orjson's `default`: a path stands for its file, which goes as a `data:` URL that says so."""
    if isinstance(value, File):
        return value.data_url
    if not isinstance(value, PathLike):
        return from_sdk(value)
    with Path(value).open("rb") as file:
        content = file.read(limits.RENDERED_CHARACTERS + 1)
    if len(content) > limits.RENDERED_CHARACTERS:
        raise OSError(f"the file is over the limit of {limits.RENDERED_CHARACTERS // limits.MB} MB")
    media_type = _type_by_name(Path(value).name) or _UNKNOWN_TYPE
    return f"data:{media_type}{FROM_PATH}{b64encode(content).decode()}"


def with_files(value: Any) -> Any:
    """JSON data, with a `File` for each URL that `from_python` made of a path."""
    if isinstance(value, dict):
        return {key: with_files(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_files(each) for each in value]
    was_path = isinstance(value, str) and value.startswith("data:") and FROM_PATH in value[:150]
    return File(value) if was_path else value
