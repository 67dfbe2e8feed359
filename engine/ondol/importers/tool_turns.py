"""Tool calls and their results, as OpenAI's two APIs and Anthropic's write them, as a spec's tool turns."""

from itertools import zip_longest
from typing import Any

import orjson

from ondol.files.text import FileError
from ondol.importers.translate import left_out, texts_in
from ondol.jsontext import Json

_THINKING = ("thinking", "redacted_thinking", "reasoning")


class ImportedToolTurn(dict[str, Any]):
    """A finished message of the spec, among turns that are still to be translated."""


def with_tool_turns(turns: list[Any], notes: list[str]) -> list[Any]:
    """The same turns, with each round of calls and its results joined into an `ImportedToolTurn`."""
    reader = _Reader(notes)
    for turn, following in zip_longest(turns, turns[1:]):
        reader.read(turn, following)
    reader.end_round()
    return reader.turns


class _Reader:
    def __init__(self, notes: list[str]) -> None:
        self.turns: list[Any] = []
        self._notes = notes
        self._round: list[Json] = []
        self._said: list[str] = []
        """The assistant's text before the next call."""
        self._waiting: list[tuple[object, Json]] = []
        """The round's calls that have no result yet, with their ids."""

    def read(self, turn: Any, following: Any = None) -> None:
        match turn:
            case {"type": "reasoning"}:
                self._notes.append("The model's thinking is left out.")
            case {"role": "assistant", "content": content} if _type_of(following) == "function_call":
                self._said = texts_in(content)
            case {"type": "function_call"}:
                self._call(turn.get("call_id"), turn)
            case {"type": "function_call_output"}:
                self._result(turn.get("call_id"), turn.get("output"))
            case {"role": "tool"}:
                self._result(turn.get("tool_call_id"), turn.get("content"))
            case {"tool_calls": [*calls]} if calls:
                self._said = texts_in(turn.get("content"))
                for call in calls:
                    if not isinstance(call, dict) or not isinstance(call.get("function", call), dict):
                        raise FileError("A tool call must be an object with a `name` and `arguments`.")
                    self._call(call.get("id"), call.get("function", call))
            case {"content": [*blocks]} if any(
                _type_of(each) in ("tool_use", "tool_result") for each in blocks
            ):
                self._read_blocks(turn, blocks)
            case _:
                self.end_round()
                self.turns.append(turn)

    def _read_blocks(self, turn: Json, blocks: list[Any]) -> None:
        others: list[Any] = []
        for block in blocks:
            if (kind := _type_of(block)) == "tool_use":
                self._said, others = _only_text(others), []
                self._call(block.get("id"), block)
            elif kind == "tool_result":
                self._notes += left_out(
                    "Fields of tool results", ["is_error"] if block.get("is_error") else []
                )
                self._result(block.get("tool_use_id"), block.get("content"))
            elif kind in _THINKING:
                self._notes.append("The model's thinking is left out.")
            else:
                others.append(block)
        if others and self._waiting and turn.get("role") == "assistant":
            last = self._round[-1]
            last["text"] = "\n\n".join(filter(None, [last.get("text"), *_only_text(others)]))
            self._notes.append("Text that followed a tool call now stands before it.")
        elif others:
            self.read(turn | {"content": others})

    def _call(self, call_id: object, fields: Json) -> None:
        if not self._waiting:
            self.end_round()
        given = next((fields[name] for name in ("arguments", "input", "args") if name in fields), None)
        try:
            arguments = orjson.loads(given) if given and isinstance(given, str) else given or {}
        except orjson.JSONDecodeError:
            raise FileError(
                f"The arguments of a call of `{fields.get('name')!s:.64}` are not JSON."
            ) from None
        call = {"text": text} if (text := "\n\n".join(filter(None, self._said))) else {}
        self._said = []
        self._round.append(call | {"name": fields.get("name"), "arguments": arguments})
        self._waiting.append((call_id, self._round[-1]))

    def _result(self, call_id: object, content: Any) -> None:
        at = next((at for at, (waiting, _) in enumerate(self._waiting) if waiting == call_id), None)
        if at is None:
            raise FileError("A tool's result follows no call with its id.")
        is_blocks = isinstance(content, list)
        result = "\n\n".join(_only_text(content)) if is_blocks else "" if content is None else content
        self._waiting.pop(at)[1]["result"] = result

    def end_round(self) -> None:
        if self._waiting:
            name = self._waiting[0][1]["name"]
            raise FileError(f"The call of `{name!s:.64}` has no result, and providers refuse that. Add one.")
        if self._round:
            self.turns.append(ImportedToolTurn(tool_calls=self._round))
            self._notes.append(
                "Tool calls and their results are fixed examples, in which nothing is filled in."
            )
            self._round = []


def _type_of(block: object) -> object:
    return block.get("type") if isinstance(block, dict) else None


def _only_text(blocks: list[Any]) -> list[str]:
    if len(texts := texts_in(blocks)) < len(blocks):
        raise FileError("A tool call or result holds more than text. Send it in a placeholder's history.")
    return texts
