"""A local render, as its caller gets it."""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Self

import orjson

from ondol.catalog.model import Model
from ondol.dialects import DIALECTS
from ondol.jsontext import Json
from ondol.spec import Placeholder, Spec

_CONVERSATION = frozenset({"system", "messages", "instructions", "input", "systemInstruction", "contents"})


@dataclass(slots=True)
class Prompt:
    """The fields of the API's answer to a render. All of it is the caller's own to change."""

    render_id: str = field(repr=False)
    template: str
    version: int
    model: str
    path: str
    request: Json = field(repr=False)
    """The provider's HTTP body, ready to send to `path`."""
    cache: Json
    warnings: list[dict[str, str]]
    _model: Model = field(repr=False)
    _kwargs: Json | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, answer: Json, model: Model) -> Self:
        return cls(*_answered_fields(answer), model)  # type: ignore[call-arg]

    @property
    def kwargs(self) -> Json:
        """The arguments of the official SDK's call, made from `request` when first asked for."""
        if self._kwargs is None:
            self._kwargs = DIALECTS[self._model.dialect].sdk_kwargs(self._model, self.request)
        return self._kwargs


def fresh_fields(spec: Spec) -> frozenset[str] | None:
    """A request's fields that hold none of the spec's own lists and objects. None if that is all of them."""
    declared = (
        spec.variables.get(each.placeholder) for each in spec.messages if isinstance(each, Placeholder)
    )
    if any(each.value or each.default for each in declared if each):
        return frozenset()
    if spec.tools or spec.response_schema is not None or spec.params.extra:
        return _CONVERSATION.difference(spec.params.extra)
    return None


def unshare(request: Json, fresh: frozenset[str]) -> None:
    """Copies the other fields. The prompt's text is spared, since that would cost more than the render."""
    request |= orjson.loads(
        orjson.dumps({name: value for name, value in request.items() if name not in fresh})
    )


# Faster than passing them by name.
_answered_fields = itemgetter(*(name for name in Prompt.__match_args__ if not name.startswith("_")))
