"""A local render, as its caller gets it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Self

import orjson

from ondol.catalog.model import Model
from ondol.conversation import Conversation
from ondol.dialects import DIALECTS
from ondol.errors import OndolError, UsageError
from ondol.jsontext import Json
from ondol.render_id import peek_render_id
from ondol.rendering import Rendered
from ondol.spec import Placeholder, Spec

_CONVERSATION = frozenset({"system", "messages", "instructions", "input", "systemInstruction", "contents"})


@dataclass(slots=True, weakref_slot=True)
class Prompt:
    """The fields of the API's answer to a render. All of it is the caller's own to change.

    The messages of a history are the caller's own objects where they needed no change, not copies.
    """

    render_id: str = field(repr=False)
    template: str
    version: int
    model: str
    path: str
    request: Json = field(repr=False)
    """The provider's HTTP body, ready to send to `path`."""
    new_turns: list[Json] = field(repr=False)
    """What the template put after the history, as it is sent. Append it to the history."""
    config: Json = field(repr=False)
    """The spec's `config`."""
    cache: Json
    warnings: list[dict[str, str]]
    _model: Model = field(repr=False)
    _conversation: Conversation | None = field(repr=False)
    _plain: Rendered | Json = field(repr=False, compare=False)
    """The render itself, or the server's answer."""
    _kwargs: Json | None = field(default=None, repr=False, compare=False)
    _remember: Callable[[], None] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(
        cls, answer: Json, model: Model, conversation: Conversation | None, plain: Rendered | Json
    ) -> Self:
        return cls(*_answered_fields(answer), model, conversation, plain)  # type: ignore[call-arg]

    @classmethod
    def from_server(cls, answer: Json) -> Self:
        dialect, _, model_id = answer["model"].partition(":")
        conversation = None
        with suppress(UsageError):  # The id may be in a newer format too.
            conversation = peek_render_id(answer["render_id"]).conversation
        answer.setdefault("config", {})  # An older server sends none.
        return cls.of(answer, Model(dialect, model_id, False, False, (), None), conversation, answer)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A copy or a pickle is plain data, with no tie to the client."""
        answered = (getattr(self, name) for name in self.__match_args__ if not name.startswith("_"))
        plain = self._plain
        if isinstance(plain, Rendered):
            plain = {"system": plain.system, "messages": plain.messages}
        return type(self), (*answered, self._model, self._conversation, plain, self._kwargs)

    @property
    def system(self) -> str:
        """The system text, for a framework. `Client.instrument` then puts the breakpoints on the wire."""
        remember(self)
        return self._plain.system if isinstance(self._plain, Rendered) else self._plain["system"]

    @property
    def messages(self) -> list[Json]:
        """The turns that follow `system`, without markers."""
        remember(self)
        return self._plain.messages if isinstance(self._plain, Rendered) else self._plain["messages"]

    @property
    def kwargs(self) -> Json:
        """The arguments of the official SDK's call, made from `request` when first asked for."""
        if self._kwargs is None:
            if not (dialect := DIALECTS.get(self._model.dialect)):
                detail = f"This client is too old for `{self.model}`. Upgrade it, or send `request` yourself."
                raise OndolError("client_too_old", detail)
            body, headers = self.request, None
            if self._conversation and self._conversation.has_unchecked_thinking:
                body, headers = dialect.dropping_stale_thinking(body)
            self._kwargs = dialect.sdk_kwargs(self._model, body)
            if headers:
                self._kwargs["extra_headers"] = headers
        return self._kwargs


def remember(prompt: Prompt) -> None:
    """Tell its client of its text, if it was rendered before `instrument`."""
    add, prompt._remember = prompt._remember, None
    if add:
        add()


def fresh_fields(spec: Spec) -> frozenset[str] | None:
    """A request's fields that hold none of the spec's own lists and objects. None if that is all of them."""
    declared = (
        spec.variables.get(each.placeholder) for each in spec.messages if isinstance(each, Placeholder)
    )
    if spec.tool_turns or any(each.value or each.default for each in declared if each):
        return frozenset()
    if spec.has_json_settings:
        return _CONVERSATION.difference(spec.params.extra)
    return None


def unshare(request: Json, fresh: frozenset[str]) -> None:
    """Copies the other fields. The prompt's text is spared, since that would cost more than the render."""
    request |= orjson.loads(
        orjson.dumps({name: value for name, value in request.items() if name not in fresh})
    )


# Faster than passing them by name.
_answered_fields = itemgetter(*(name for name in Prompt.__match_args__ if not name.startswith("_")))
