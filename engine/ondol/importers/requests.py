"""The body of a call to OpenAI or Anthropic."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ondol.files.text import FileError
from ondol.importers.braces import fields_in
from ondol.importers.settings import settings_for
from ondol.importers.tool_turns import ImportedToolTurn, with_tool_turns
from ondol.importers.translate import Variables, file_filter, left_out, listed, role_for, texts_in
from ondol.jsontext import Json

PROMPT_FIELDS = ("messages", "system", "input", "instructions")

_TEXT_TYPES = ("text", "input_text", "output_text")
_ONE_VARIABLE = re.compile(r"\{\{ (\w++) \}\}")


def spec_of_request(body: Json, fallback: str, notes: list[str]) -> Json:
    turns = body.get("messages", body.get("input"))
    if "messages" not in body and isinstance(turns, str):
        turns = [{"role": "user", "content": turns}]
    if not isinstance(turns, list):
        raise FileError("The request's messages are not a list.")
    lead = [
        {"role": "system", "content": body[field]} for field in ("system", "instructions") if body.get(field)
    ]
    variables = Variables(notes)
    content = Content(variables.translate, notes)
    turns = lead + with_tool_turns(turns, notes)
    messages = [content.message(turn) for turn in turns]
    if fields := fields_in("\n".join(text for turn in turns for text in texts_in(turn.get("content")))):
        notes.append(f"Single braces stay as text, as they were sent: {listed(fields)}.")
    if names := ", ".join(f"`{name}`" for name in list(variables.originals)[:20]):
        notes.append(f"Read as variables: {names}.")
    else:
        notes.append("It has no variable yet. Replace the text that changes with `{{ name }}`.")
    dialect = "openai" if "messages" not in body else "anthropic" if "system" in body else None
    settings = {name: value for name, value in body.items() if name not in ("model", *PROMPT_FIELDS)}
    spec = settings_for(body.get("model"), settings, fallback, notes, dialect) | {"messages": messages}
    return spec | ({"variables": content.constants} if content.constants else {})


class Content:
    """Turns the messages of one prompt into Jinja. `translate` does so for a piece of text."""

    def __init__(self, translate: Callable[[str], str], notes: list[str]) -> None:
        self.constants: Json = {}
        """The variables that hold its files."""
        self._translate, self._notes = translate, notes
        self._files: set[str] = set()

    def message(self, turn: Any) -> Json:
        match turn:
            case ImportedToolTurn():
                return dict(turn)
            case {"role": str(role), "content": content}:
                self._note_others(turn, "role", "content", "id")
                return {"role": role_for(role), "content": self.jinja(content)}
        raise FileError("A message needs a `role` and `content`.")

    def jinja(self, content: Any) -> str:
        """A message's content: a string, or blocks of text and files."""
        return self.joined(map(self._block, content if isinstance(content, list) else [content]))

    def joined(self, blocks: Iterable[str]) -> str:
        pieces: list[str] = []
        for block in filter(None, blocks):
            if (
                pieces
                and self._files.isdisjoint((pieces[-1], block))
                and "\n" not in (pieces[-1][-1], block[0])
            ):
                self._notes.append("A blank line now parts text blocks that followed one another.")
                pieces.append("\n\n")
            pieces.append(block)
        return "".join(pieces)

    def file(self, url: str, kind: str) -> str:
        """`url` is Jinja. One that holds no variable becomes a constant, which the editor shows as a file."""
        if found := _ONE_VARIABLE.fullmatch(url):
            value = found[1]
        elif len(pieces := _ONE_VARIABLE.split(url)) > 1:
            parts = (piece if at % 2 else repr(piece) for at, piece in enumerate(pieces) if piece)
            value = f"({' ~ '.join(parts)})"
        else:
            value = f"{kind}_{len(self.constants) + 1}"
            self.constants[value] = {"value": url}
            self._notes.append(f"A file is the constant `{value}`. Remove its `value` to pass one each time.")
        self._files.add(jinja := f"{{{{ {value} | {kind} }}}}")
        return jinja

    def _block(self, block: Any) -> str:
        match block:
            case str(text):
                return self._translate(text)
            case {"type": kind, "text": str(text)} if kind in _TEXT_TYPES:
                self._note_others(block, "text")
                return self._translate(text)
            case {"type": str(kind)} if kind not in _TEXT_TYPES:
                url, as_file = self._file_in(block)
                return self.file(self._translate(url), as_file)
        raise FileError("A message's content must be text, or blocks with a `type` and a `text`.")

    def _file_in(self, block: Json) -> tuple[str, str]:
        """The URL of an image's or a document's block, and its filter."""
        inner = block.get(block["type"])
        fields = block | inner if isinstance(inner, dict) else block
        self._note_others(fields, block["type"], "source", "url", "image_url", "file_url", "file_data")
        kind = "image" if "image" in block["type"] else "document"
        match fields:
            case {"source": {"type": "base64", "media_type": str(media_type), "data": str(data)}}:
                return f"data:{media_type};base64,{data}", file_filter(media_type)
            case (
                {"source": {"url": str(url)}}
                | {"url": str(url)}
                | {"image_url": str(url)}
                | {"file_url": str(url)}
                | {"file_data": str(url)}
            ) if not re.search("audio|video", block["type"]):
                return url, kind
        raise FileError(
            f"A template holds text, and files by URL or in base64. Send this `{block['type'][:40]}` block "
            "in a placeholder."
        )

    def _note_others(self, fields: Json, *read: str) -> None:
        others = [name for name, value in fields.items() if value and name not in (*read, "type")]
        self._notes += left_out("Fields of messages", others)
