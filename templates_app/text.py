"""Short text that people type: names, titles, reasons."""

import re

from templates_app.errors import Invalid

# PostgreSQL refuses U+0000, and a lone surrogate has no UTF-8 form.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def clean_line(text: str, attr: str, max_length: int) -> str:
    """`text` as one trimmed, non-empty line."""
    line = " ".join(text.split())
    if not line:
        raise Invalid("blank", f"The {attr} cannot be blank.", attr=attr)
    if len(line) > max_length:
        raise Invalid("max_length", f"The {attr} can have at most {max_length} characters.", attr=attr)
    if _UNSTORABLE.search(line):
        raise Invalid("invalid", f"The {attr} holds U+0000 or half of a surrogate pair.", attr=attr)
    return line
