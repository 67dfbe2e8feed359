"""A file's body: texts, each under a line such as `{% user %}`.

That line looks like a Jinja tag so that a mistyped one cannot pass for text: it fails to compile.
"""

import re
from dataclasses import dataclass
from itertools import islice

import orjson

from ondol.files.text import FileError

TOOL_CALLS = "tool_calls"
"""The kind of a section that opens with `{% assistant tool_calls %}`. Its text is YAML."""

_KINDS = "system|user|assistant|placeholder|partial"
_LOOKALIKE = re.compile(rf"^(?=\\*+\{{%[ \t]*+(?:{_KINDS})\b)", re.MULTILINE)
_DISARMED = re.compile(rf"^\\(?=\\*+\{{%[ \t]*+(?:{_KINDS})\b)", re.MULTILINE)
_OPENER = re.compile(rf"^\{{%[ \t]*+({_KINDS})\b(.*)\n?", re.MULTILINE)
_OPTIONS = re.compile(r'(?:\s+(?!end=)(?P<word>[^\s%]+))?(?:\s+end=(?P<end>"(?: |\\[nt])*+"))?\s*%\}\s*')
# What editors and git would change, hide or take for a sign of a binary file.
_FRAGILE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_ESCAPE = re.compile(r"\\(\\|r|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|)")
_BLANKS = " \t\n"


@dataclass(frozen=True, slots=True)
class Section:
    kind: str
    text: str
    """For a placeholder, its name."""
    line: int
    """That of its opening tag."""
    escaped: bool = False

    def locate(self, line: int, column: int) -> tuple[int, int]:
        """A place in the text, as the compiler counts, as the file's own line and column."""
        if self.kind in ("placeholder", TOOL_CALLS):
            return self.line, 1
        breaks = list(islice(re.finditer(r"\r\n?|\n", self.text), line - 1))
        offset = (breaks[-1].end() if breaks else 0) + column - 1
        start = self.text.rfind("\n", 0, offset) + 1
        before = _escape(self.text[start:offset]) if self.escaped else self.text[start:offset]
        shift = 1 if _LOOKALIKE.match(self.text, start) else 0
        return self.line + 1 + self.text.count("\n", 0, offset), len(before) + shift + 1


def read_sections(body: str, first_line: int) -> list[Section]:
    lead, *parts = _OPENER.split(body)
    if lead.strip():
        line = first_line + lead[: -len(lead.lstrip())].count("\n")
        raise FileError(
            "Text must stand under a `{% system %}`, `{% user %}` or `{% assistant %}` line.", line
        )
    sections, line = [], first_line + lead.count("\n")
    for kind, options, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        sections.append(_section(kind, options, text, line))
        line += 1 + text.count("\n")
    return sections


def _section(kind: str, options: str, text: str, line: int) -> Section:
    found = _OPTIONS.fullmatch(options) if len(options) < 100_000 else None
    if kind == "placeholder":
        if not (found and found["word"]) or found["end"]:
            raise FileError("Write a placeholder as `{% placeholder NAME %}`, alone on its line.", line)
        if text.strip():
            raise FileError("A placeholder has no text. Start a message under it with `{% user %}`.", line)
        return Section(kind, found["word"], line)
    if kind == "assistant" and found and found["word"] == TOOL_CALLS and not found["end"]:
        return Section(TOOL_CALLS, text, line)
    if not found or found["word"] not in (None, "escaped"):
        raise FileError(
            f'Write `{{% {kind} %}}` alone on its line. It takes only `escaped` and `end="\\n"`.', line
        )
    text = _DISARMED.sub("", text.rstrip(_BLANKS))
    if found["word"]:
        text = _ESCAPE.sub(lambda escape: _unescape(escape, line), text)
    return Section(kind, text + orjson.loads(found["end"] or '""'), line, bool(found["word"]))


def write_section(kind: str, text: str) -> str:
    if kind == "placeholder":
        return f"{{% placeholder {text} %}}\n"
    if kind == TOOL_CALLS:
        return f"{{% assistant {TOOL_CALLS} %}}\n{text}"
    body, options = text.rstrip(_BLANKS), ""
    end = text[len(body) :]
    if _FRAGILE.search(body):
        body, options = _escape(body), " escaped"
    if end:
        options += f" end={orjson.dumps(end).decode()}"
    body = _LOOKALIKE.sub(r"\\", body)
    return f"{{% {kind}{options} %}}\n" + (body and f"{body}\n")


def _escape(text: str) -> str:
    text = text.replace("\\", "\\\\").replace("\r", "\\r")
    return _FRAGILE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _unescape(escape: re.Match[str], opened_at: int) -> str:
    code = escape[1]
    if not code:
        line = opened_at + 1 + escape.string.count("\n", 0, escape.start())
        raise FileError("In `escaped` text a backslash starts `\\\\`, `\\r` or `\\uXXXX`.", line)
    return {"\\": "\\", "r": "\r"}.get(code) or chr(int(code[1:], 16))
