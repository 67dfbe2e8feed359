"""One group's template: which of a request's messages are its own, and which are history."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from ondol.audit.logged import LoggedMessage, LoggedRequest
from ondol.audit.recovery.inference import infer
from ondol.audit.recovery.matching import Matcher
from ondol.audit.recovery.naming import HISTORY, name_variables, words_of
from ondol.audit.recovery.pattern import (
    ENOUGH,
    Branch,
    Column,
    Hole,
    Loop,
    Pattern,
    fixed_text,
    parts_of,
    to_jinja,
)
from ondol.audit.recovery.samples import MOST_MESSAGES, Sample, one_of_each_conversation
from ondol.audit.recovery.settings import common_fields
from ondol.audit.recovery.whole_values import masked, restored
from ondol.importers.translate import name_for
from ondol.jsontext import Json

_STUDIED_FIRST = 30
_TOO_FEW = f"It has under {ENOUGH} different requests or conversations, too few to tell which text is fixed."
_NO_SYSTEM = LoggedMessage("system", "", {})


class _Message(NamedTuple):
    at: int
    """Its index in a request. Behind the history, that counts from the end."""
    role: str
    pattern: Pattern


def _messages_of(request: LoggedRequest) -> list[LoggedMessage]:
    """A system message that renders blank is not sent, so every request is read as having one."""
    messages = request.messages
    return messages if messages and messages[0].role == "system" else [_NO_SYSTEM, *messages]


class Recovered:
    def __init__(self, samples: Sequence[Sample]) -> None:
        requests = [sample.request for sample in samples]
        evidence = [sample.request for sample in one_of_each_conversation(samples)]
        read = self._study(requests, evidence[:: len(evidence) // _STUDIED_FIRST or 1])
        if None in read and len(evidence) >= 2 * _STUDIED_FIRST:
            read = self._study(requests, evidence)
        name_variables(((each.role, each.pattern) for each in self._own), list(filter(None, read)))
        fixed = "\n".join(fixed_text(each.pattern) for each in self._own)
        self.name = name_for("-".join(list(dict.fromkeys(words_of(fixed[:500])))[:3]) or "prompt", 40)
        self.notes = [_TOO_FEW] if len(evidence) < ENOUGH else []
        self.spec = self._spec(common_fields(evidence, self.notes))
        for part in (part for each in self._own for part in parts_of(each.pattern)):
            if isinstance(part, Hole):
                part.column = {}  # The samples' values.

    def _study(self, requests: list[LoggedRequest], evidence: list[LoggedRequest]) -> list[Json | None]:
        """Infers the messages from the evidence, and returns the values of all the requests."""
        rows = list(map(_messages_of, requests))
        self._before, self._after, self._has_history = _layout(
            rows, list(map(_messages_of, evidence)), _days(evidence)
        )
        self._own = self._before + self._after
        self._matchers = [Matcher(each.pattern) for each in self._own]
        return list(map(self.values_of, requests))

    def _spec(self, fields: Json) -> Json:
        before, after = (
            [{"role": each.role, "content": to_jinja(each.pattern)} for each in side if each.pattern]
            for side in (self._before, self._after)
        )
        variables: Json = {}
        for each in self._own:
            _declare(each.pattern, variables, is_optional=False)
        history = [{"placeholder": HISTORY}] if self._has_history else []
        spec = {"model": fields["model"], "messages": [*before, *history, *after]}
        return spec | ({"variables": variables} if variables else {}) | fields

    def values_of(self, request: LoggedRequest) -> Json | None:
        """Those that render its messages byte for byte, if any do."""
        messages = _messages_of(request)
        spare = len(messages) - len(self._own)
        if spare < 0 or (spare and not self._has_history):
            return None
        values: Json = {}
        for own, matcher in zip(self._own, self._matchers, strict=True):
            message = messages[own.at]
            if message.role != own.role or not matcher.read(message, values):
                return None
        if self._has_history:
            first = len(self._before)
            values[HISTORY] = [message.native for message in messages[first : first + spare]]
        return values


def _days(requests: list[LoggedRequest]) -> set[date]:
    """On which they were sent, in any time zone."""
    times = [at + hours * 3600 for request in requests if (at := request.at) for hours in (-12, 0, 14)]
    return {datetime.fromtimestamp(at, UTC).date() for at in times}


def _layout(
    rows: list[list[LoggedMessage]], evidence: list[list[LoggedMessage]], days: set[date]
) -> tuple[list[_Message], list[_Message], bool]:
    """The messages before the history, those after it, and whether there is one."""

    def own(places: range) -> list[_Message]:
        found = []
        for at in places:
            role, *others = {row[at].role for row in rows}
            if others or role == "tool":
                break
            column: Column = {
                (nth,): text for nth, text in enumerate(masked([row[at].text for row in evidence]))
            }
            found.append(_Message(at, role, restored(infer(column), days)))
        return found

    shortest = min(MOST_MESSAGES, *map(len, rows))
    before = own(range(shortest))
    if all(len(row) == len(before) for row in rows) and all(
        _has_text(each) for each in before if each.role == "assistant"
    ):
        return before, [], False
    # In a conversation, the template's messages are those with fixed text, and the user's newest.
    after: list[_Message] = []
    for each in own(range(-1, -shortest, -1)):
        if each.role == "assistant" or (after and not _has_text(each)):
            break
        after.insert(0, each)
    while len(before) > 1 and (
        not (_has_text(before[-1]) or before[-1].role == "system")
        or (len(before) + len(after) > shortest and _size(before[-1]) <= _size(after[0]) + 10)
    ):
        before.pop()
    return before, after[max(0, len(before) + len(after) - shortest) :], True


def _size(message: _Message) -> int:
    return len(fixed_text(message.pattern).strip(" \n.?!,"))


def _has_text(message: _Message) -> bool:
    return _size(message) > 0


def _declare(pattern: Pattern, variables: Json, *, is_optional: bool) -> None:
    """A variable that only some requests print has an empty default."""
    for part in pattern:
        if isinstance(part, Hole | Loop):
            kind, empty = ("string", "") if isinstance(part, Hole) else ("array", list[str]())
            if part.name not in variables or not is_optional:
                variables[part.name] = {"type": kind} | ({"default": empty} if is_optional else {})
        elif isinstance(part, Branch):
            if part.has_flag:
                variables[part.name] = {"type": "boolean", "default": False}
            _declare(part.then + part.otherwise, variables, is_optional=True)
