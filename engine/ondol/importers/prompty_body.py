"""The messages of a `.prompty` file.

Prompty renders first and then looks for role lines, so a loop or a value can make messages. Ondol's messages
are fixed, and only a placeholder adds more.
"""

import re

from ondol.files.text import FileError
from ondol.importers.translate import role_for
from ondol.jsontext import Json

_ROLE_LINE = re.compile(
    r"^[^\S\n]*+#?[^\S\n]*+(system|user|assistant|developer)(\[[^\]\n]*+\])?[^\S\n]*+:[^\S\n]*+$",
    re.IGNORECASE | re.MULTILINE,
)
_HISTORY_LOOP = re.compile(
    r"\{%-?\s*+for\s++(\w++)\s++in\s++(\w++)\s*+-?%\}\s*+#?\s*+\{\{\s*+\1\.role\s*+\}\}\s*+:\s*+"
    r"\{\{\s*+\1\.content\s*+\}\}\s*+\{%-?\s*+endfor\s*+-?%\}"
)
_COMPUTED_ROLE = re.compile(r"^[ \t#]*+\{\{[^{}\n]{0,100}role[^{}\n]*+\}\}[ \t]*+:[ \t]*+$", re.MULTILINE)
_BARE_VARIABLE = re.compile(r"\{\{\s*+(\w++)\s*+\}\}")
_BLOCK_TAG = re.compile(r"\{%[-+]?\s*+(end)?(?:if|for|macro|call|filter|with|raw)\b")
_IMAGE = re.compile(r"!\[[^\]\n]{0,200}\]\(")


def messages_of(body: str, threads: list[str], notes: list[str]) -> list[Json]:
    histories = {*threads, *(found[2] for found in _HISTORY_LOOP.finditer(body))}
    body = _HISTORY_LOOP.sub(r"{{ \2 }}", body)
    if _COMPUTED_ROLE.search(body):
        raise FileError("It computes a message's role. Make that history an input of kind `thread`.")
    if _IMAGE.search(body):
        notes.append("A Markdown image stays as text. Send images in a placeholder.")
    lead, *parts = _ROLE_LINE.split(body)
    if any(parts[1::3]):
        notes.append("The attributes of role lines are left out.")
    if not parts:
        notes.append("It has no role line, so it is one user message.")
    messages: list[Json] = []
    for role, text in [("system" if parts else "user", lead), *zip(parts[::3], parts[2::3], strict=True)]:
        done = 0
        for found in _BARE_VARIABLE.finditer(text):
            if found[1] in histories:
                messages += [*_message(role, text[done : found.start()]), {"placeholder": found[1]}]
                done = found.end()
        messages += _message(role, text[done:])
    if len(messages) > 1 and any(_is_open(message.get("content", "")) for message in messages):
        raise FileError(
            "An `if` or `for` spans several messages. Keep it within one, or use a `thread` input."
        )
    if not messages:
        raise FileError("It has no text below its front matter.")
    return messages


def _message(role: str, text: str) -> list[Json]:
    return [{"role": role_for(role), "content": text.strip("\n")}] if text.strip() else []


def _is_open(text: str) -> bool:
    return sum(-1 if end else 1 for end in _BLOCK_TAG.findall(text)) < 0
