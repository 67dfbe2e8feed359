"""The body of a call to OpenAI or Anthropic."""

from typing import Any

from ondol.files.text import FileError
from ondol.importers.settings import settings_for
from ondol.importers.translate import Variables, role_for
from ondol.jsontext import Json

PROMPT_FIELDS = ("messages", "system", "input", "instructions")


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
    messages = [_message(turn, variables) for turn in lead + turns]
    if names := ", ".join(f"`{name}`" for name in list(variables.originals)[:20]):
        notes.append(f"Read as variables: {names}.")
    else:
        notes.append("It has no variable yet. Replace the text that changes with `{{ name }}`.")
    dialect = "openai" if "messages" not in body else "anthropic" if "system" in body else None
    settings = {name: value for name, value in body.items() if name not in ("model", *PROMPT_FIELDS)}
    return settings_for(body.get("model"), settings, fallback, notes, dialect) | {"messages": messages}


def _message(turn: Any, variables: Variables) -> Json:
    match turn:
        case {"role": str(role), "content": content} if not turn.get("tool_calls"):
            return {"role": role_for(role), "content": variables.translate(text_of(content))}
    raise FileError("A template holds text messages only. Send tool calls in a placeholder's history.")


def text_of(content: Any) -> str:
    """A message's content: a string, or blocks of text."""
    texts = []
    for block in content if isinstance(content, list) else [content]:
        match block:
            case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
                texts.append(text)
            case {"type": str(kind)} if kind not in ("text", "input_text", "output_text"):
                raise FileError(f"A template holds text only. Send `{kind[:40]}` blocks in a placeholder.")
            case _:
                raise FileError("A message's content must be text, or blocks with a `type` and a `text`.")
    return "".join(texts)
