"""A placeholder's value: messages that the caller sends."""

from ondol.dialects.base import Dialect
from ondol.dialects.turns import Native
from ondol.errors import RenderError
from ondol.rendering.draft import Cell
from ondol.rendering.variables import Warnings


def history_cells(name: str, messages: object, dialect: Dialect, warnings: Warnings) -> list[Cell]:
    if messages is None:
        return []
    if not isinstance(messages, list):
        raise RenderError("wrong_type", f"`{name}` must be a list of messages.", attr=f"variables.{name}")
    cells: list[Cell] = []
    marked = []
    for index, message in enumerate(messages):
        if (
            type(message) is dict
            and type(text := message.get("content")) is str
            and message.get("role") in ("user", "assistant")
            and len(message) == 2
        ):
            if text and not text.isspace():
                cells.append(message)
            continue
        try:
            native = _adopted(message, dialect)
        except RenderError as error:
            detail = f"`{name}[{index}]`: {error.detail}"
            raise RenderError(error.code, detail, attr=f"variables.{name}.{index}") from None
        cells.append(native)
        if native.had_markers:
            marked.append(f"`{name}[{index}]`")
    if marked:
        detail = f"Ondol places the cache markers, so those in {', '.join(marked[:10])} were dropped."
        warnings.append({"code": "markers_dropped", "message": detail})
    return cells


def _adopted(message: object, dialect: Dialect) -> Native:
    if not isinstance(message, dict):
        raise RenderError("invalid_message", "a message is an object with a `role` and a `content`.")
    return dialect.adopt(message)
