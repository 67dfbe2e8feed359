"""The two kinds of file: a template's spec, and a partial's text."""

import re
from dataclasses import dataclass
from hashlib import sha256

import orjson

from ondol.errors import SpecError
from ondol.files.header import Header, read_value, split_header, write_header, write_value
from ondol.files.sections import TOOL_CALLS, Section, read_sections, write_section
from ondol.files.text import FileError
from ondol.jsontext import Json
from ondol.spec import Spec

TEMPLATE_SUFFIX = ".ondol"
PARTIAL_SUFFIX = ".partial"

_PLAIN_PARTIAL = "{% partial %}\n"


@dataclass(frozen=True, slots=True)
class TemplateFile:
    spec: Json
    header: Header
    sections: list[Section]

    def line_of(self, attr: str) -> int:
        """The line that sets a field of the spec."""
        if found := re.match(r"messages\.([0-9]+)", attr):
            return self.sections[int(found[1])].line
        return self.header.line_of(attr)


def read_template(text: str) -> TemplateFile:
    """Raises `FileError` unless the text holds a well-formed spec. It is not compiled."""
    header, offset = split_header(text)
    if header is None:
        raise FileError("A template starts with its settings between two `---` lines, `model` at least.", 1)
    if "messages" in header.fields:
        raise FileError("Messages go below the settings, under `{% user %}`.", header.line_of("messages"))
    sections = read_sections(text[offset:], text.count("\n", 0, offset) + 1)
    if not sections:
        raise FileError(
            "There is no message. Start one with a `{% user %}` line.", text.count("\n", 0, offset)
        )
    messages = [_read_message(each) for each in sections]
    file = TemplateFile({**header.fields, "messages": messages}, header, sections)
    try:
        Spec.parse(file.spec)
    except SpecError as error:
        raise FileError(error.detail, file.line_of(error.attr or "")) from None
    return file


def _read_message(section: Section) -> Json:
    if section.kind == "placeholder":
        return {"placeholder": section.text}
    if section.kind == TOOL_CALLS:
        return {TOOL_CALLS: read_value(section.text, section.line + 1)[0]}
    return {"role": section.kind, "content": section.text}


def _write_message(message: Json) -> str:
    if "placeholder" in message:
        return write_section("placeholder", message["placeholder"])
    if TOOL_CALLS in message:
        return write_section(TOOL_CALLS, write_value(message[TOOL_CALLS]))
    return write_section(message["role"], message["content"])


def write_template(spec: Json, like: TemplateFile | None = None) -> str:
    """`like` is the file that it replaces, whose comments stay."""
    fields = {name: spec[name] for name in Spec.model_fields if name in spec and name != "messages"}
    body = "\n".join(map(_write_message, spec["messages"]))
    return write_header(fields, like.header if like else None) + body


def read_partial(text: str) -> Section:
    """Reads a partial's file. The opening line may be left out unless it gives options."""
    is_opened = re.match(r"\{%[ \t]*partial\b", text)
    section, *others = read_sections(text, 1) if is_opened else read_sections(_PLAIN_PARTIAL + text, 0)
    if others:
        raise FileError("A partial is one text. It cannot start a message.", others[0].line)
    return section


def write_partial(content: str) -> str:
    return write_section("partial", content).removeprefix(_PLAIN_PARTIAL)


def digest(content: Json | str) -> str:
    """A hash of a partial's text or a spec. The order of keys counts only inside fields, as in a schema."""
    data = content if isinstance(content, str) else Spec.parse(content).to_json()
    return sha256(orjson.dumps(data)).hexdigest()[:24]
