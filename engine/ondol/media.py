"""An image's size and a PDF's pages, read from their bytes with no decoder."""

import re
import struct
import zlib
from contextlib import suppress

from ondol import limits

_JPEG_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,500}?stream\r?\n", re.DOTALL)
_MOST_UNPACKED_BYTES = 8 * limits.MB


def image_size(image: bytes) -> tuple[int, ...] | None:
    """Width and height, from the header of a PNG, a GIF, a WebP or a JPEG."""
    with suppress(struct.error):
        if image.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", image, 16)
        if image.startswith(b"GIF"):
            return struct.unpack_from("<HH", image, 6)
        if image.startswith(b"RIFF"):
            return _webp_size(image)
        at = 2
        while image.startswith(b"\xff\xd8") and image[at : at + 1] == b"\xff":
            marker, length = struct.unpack_from(">BH", image, at + 1)
            if marker in _JPEG_FRAMES:
                return struct.unpack_from(">HH", image, at + 5)[::-1]
            at += 1 if marker == 0xFF else 2 + length  # A marker may be padded with 0xFF.
    return None


def _webp_size(image: bytes) -> tuple[int, ...] | None:
    match image[12:16]:
        case b"VP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", image, 26))
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", image, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", image, 24))
    return None


def count_pages(pdf: bytes) -> int | None:
    """None where they cannot be counted, as in an encrypted file. A page that was edited counts twice."""
    pages, room = len(_PAGE.findall(pdf)), _MOST_UNPACKED_BYTES
    starts = [found.end() for found in _OBJECT_STREAM.finditer(pdf)]
    for start, end in zip(starts, [*starts[1:], len(pdf)], strict=False):
        try:
            objects = zlib.decompressobj().decompress(pdf[start:end], room)
        except zlib.error:
            return None
        pages, room = pages + len(_PAGE.findall(objects)), room - len(objects)
        if not room:
            return None
    return pages or None
