"""A placeholder's value: messages that the caller sends."""

from collections.abc import Iterator

from ondol.dialects.base import Dialect
from ondol.errors import RenderError
from ondol.rendering.draft import Cell, text_cell
from ondol.rendering.variables import Warnings


def history_cells(
    name: str, messages: object, first: int, dialect: Dialect, warnings: Warnings
) -> Iterator[Cell]:
    """`first` is a number past those of the template's own messages and of every earlier cell."""
    if messages is None:
        return
    if not isinstance(messages, list):
        raise RenderError("wrong_type", f"`{name}` must be a list of messages.", attr=f"variables.{name}")
    marked = []
    for index, message in enumerate(messages):
        try:
            cell = _cell(first + index, message, dialect)
        except RenderError as error:
            raise RenderError(
                error.code, f"`{name}[{index}]`: {error.detail}", attr=f"variables.{name}.{index}"
            ) from None
        if not isinstance(cell.content, str) and cell.content.had_markers:
            marked.append(f"`{name}[{index}]`")
        yield cell
    if marked:
        detail = f"Ondol places the cache markers, so those in {', '.join(marked[:10])} were dropped."
        warnings.append({"code": "markers_dropped", "message": detail})


def _cell(number: int, message: object, dialect: Dialect) -> Cell:
    if not isinstance(message, dict):
        raise RenderError("invalid_message", "a message is an object with a `role` and a `content`.")
    role, content = message.get("role"), message.get("content")
    if role in ("user", "assistant") and isinstance(content, str) and len(message) == 2:
        return text_cell(number, role, content)
    if role in ("system", "developer"):
        raise RenderError("invalid_message", "a system turn belongs in the template, not in a placeholder.")
    native = dialect.adopt(message)
    return Cell(number, "assistant" if native.from_model else "user", native)
