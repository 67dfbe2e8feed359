"""Other tools' names, variables and text, in Ondol's terms."""

import re
import unicodedata
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ondol.files.text import FileError
from ondol.jsontext import Json
from ondol.validation import first_problem

Shape = TypeVar("Shape", bound=BaseModel)

_OPENS_A_TAG = re.compile(r"\{++[%#]|\{\{++|\{\Z")
_VARIABLE = re.compile(r"\{\{\s*+(\w[\w .:/-]{0,99}+)\s*+\}\}")
_RESERVED = re.compile(
    "[Tt]rue|[Ff]alse|[Nn]one|and|or|not|if|else|in|is|self|loop|caller|varargs|kwargs|"
    "range|dict|namespace|cycler|joiner|lipsum"
)
_STAYS_AS_TEXT = {
    "{{": "Double braces that hold no name stay as text.",
    "{% ": "Jinja's tags stay as text, as they were sent. Edit the template if they were meant to run.",
}
PROVIDER_KEY = re.compile(r"\bsk-(?:ant-|proj-|svcacct-|(?=[A-Za-z0-9]{32}))[\w-]{20}")
_MOST_LISTED = 20
_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant"}


def shaped(shape: type[Shape], data: object) -> Shape:
    """Validates data against a model. The error names the field, but not its value: that may be secret."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise FileError(first_problem(error)[1]) from None


def mapping_in(fields: Json, name: str) -> Json:
    return value if isinstance(value := fields.get(name), dict) else {}


def text_in(fields: Json, name: str) -> str:
    return value.strip() if isinstance(value := fields.get(name), str) else ""


def texts_in(content: Any) -> list[str]:
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def listed(names: Iterable[str]) -> str:
    shown = [f"`{name[:60]}`" for name in names]
    more = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def left_out(what: str, names: list[str]) -> list[str]:
    """A note, or none if there are no names."""
    return [f"{what} left out: {listed(names)}."] if names else []


def file_filter(media_type: str) -> str:
    if media_type.startswith(("audio", "video")):
        raise FileError(f"A template holds images and documents, but no `{media_type[:40]}`.")
    return "image" if media_type.startswith("image") else "document"


def name_for(original: str, length: int = 128) -> str:
    """A valid template name. Slashes make folders, and a hash keeps it unique if letters were lost."""
    if len(original) <= length and re.fullmatch(r"[a-z0-9][a-z0-9._-]*", original):
        return original
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", original).lower() if not unicodedata.combining(c)
    )
    folders = (re.sub(r"[^a-z0-9._-]+", "-", part).strip("-._") for part in plain.split("/"))
    name = ".".join(filter(None, folders))
    is_whole = name and len(name) <= length and not any(c.isalnum() and not c.isascii() for c in plain)
    return name if is_whole else with_hash(name or "prompt", original, length)


def with_hash(name: str, original: str, length: int = 128) -> str:
    return f"{name[: length - 7]}-{sha256(original.encode()).hexdigest()[:6]}"


def role_for(role: str) -> str:
    role = _ROLES.get(role.lower(), role.lower())
    if role not in ("system", "user", "assistant"):
        raise FileError(f"A template holds no `{role[:40]}` message. Send it in a placeholder's history.")
    return role


def literal(text: str) -> str:
    """Jinja source that renders as `text`."""
    return _OPENS_A_TAG.sub(lambda found: f"{{{{ '{found[0]}' }}}}", text)


class Variables:
    """Translates the variables of one prompt, in which any name may stand between `{{` and `}}`."""

    def __init__(self, notes: list[str]) -> None:
        self.originals: dict[str, str] = {}
        self._notes = notes

    def name(self, original: str) -> str:
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", original))
        name = f"{name}_" if _RESERVED.fullmatch(name) else name if name.isidentifier() else f"_{name}"
        if (other := self.originals.get(name)) is None and name != original:
            self._notes.append(f"The variable `{original[:100]}` is now `{name[:100]}`.")
        if other not in (None, original):
            raise FileError(f"The variables `{other}` and `{original}` would both be `{name}`. Rename one.")
        self.originals[name] = original
        return name

    def translate(self, text: str) -> str:
        pieces = _VARIABLE.split(text)
        between = " ".join(pieces[::2])
        self._notes += [note for sign, note in _STAYS_AS_TEXT.items() if sign in between]
        pieces[::2] = map(literal, pieces[::2])
        pieces[1::2] = (f"{{{{ {self.name(name.rstrip())} }}}}" for name in pieces[1::2])
        return "".join(pieces)
