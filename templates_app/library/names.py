"""What templates, partials, labels and tags may be called."""

import re
from difflib import get_close_matches
from typing import Any

from django.db.models import QuerySet

from templates_app.errors import Invalid, NotFound
from templates_app.library.models import LABEL_LENGTH, NAME_LENGTH
from templates_app.text import clean_line, storable

NAME_PATTERN = "[a-z0-9][a-z0-9._-]*"
NOTE_LENGTH = 2000

_NAME = re.compile(NAME_PATTERN)
_LIKE_A_VERSION = re.compile(r"v?[0-9]+")


def check_name(name: str, attr: str = "name", max_length: int = NAME_LENGTH) -> str:
    if len(name) > max_length or not _NAME.fullmatch(name):
        raise Invalid(
            "invalid_name",
            f"A {attr} has at most {max_length} lower-case letters, digits, dots, hyphens and underscores, "
            "and starts with a letter or a digit.",
            attr=attr,
        )
    return name


def check_label(label: str) -> str:
    if _LIKE_A_VERSION.fullmatch(check_name(label, "label", LABEL_LENGTH)):
        raise Invalid(
            "invalid_name",
            f"`{label}` reads as a version number. A label is a name, such as `production`.",
            attr="label",
        )
    return label


def optional_line(text: str, attr: str, max_length: int) -> str:
    return clean_line(text, attr, max_length) if text.strip() else ""


def clean_note(text: str, attr: str) -> str:
    if len(text) > NOTE_LENGTH:
        raise Invalid("max_length", f"The {attr} can have at most {NOTE_LENGTH} characters.", attr=attr)
    return storable(text.strip())


def no_such(kind: str, name: str, known: QuerySet[Any]) -> NotFound:
    """Suggests one of its neighbours in the alphabet: comparing with thousands of names is slow."""
    name = storable(name[:NAME_LENGTH])
    names, lower = known.order_by("name").values_list("name", flat=True), name.lower()
    neighbours = [*names.filter(name__gte=lower)[:100], *names.filter(name__lt=lower).reverse()[:100]]
    close = get_close_matches(lower, neighbours, n=1, cutoff=0.75)
    hint = f" Did you mean `{close[0]}`?" if close else ""
    return NotFound("not_found", f"There is no {kind} named `{name}`.{hint}")
