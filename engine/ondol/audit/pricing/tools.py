"""A request's tools, beside its template's. A render can be given other tools, so they need not be alike."""

from typing import NamedTuple

import orjson

from ondol.audit.logged import LoggedRequest
from ondol.audit.pricing.sent import BYTES_PER_TOKEN, SentPart, json_part
from ondol.audit.pricing.shakes import ShakeFinder
from ondol.dialects.usage import dig
from ondol.jsontext import Json
from ondol.spec import Spec
from ondol.tokens import count_tokens

_MOST_SETS, _MOST_SIZES = 4, 256
_SAMPLED_BYTES = 100_000


class SentTools(NamedTuple):
    part: SentPart
    digest: int
    """The same in any order."""
    extra_tokens: int
    """Beyond those of the template's tools. It is negative if the request has only some of them."""


class ToolReader:
    def __init__(self, spec: Spec, shakes: ShakeFinder) -> None:
        self._own_bytes = sum(len(_definition(each)) for each in spec.to_json().get("tools", ()))
        self._shakes = shakes
        self._sampled_tokens, self._sampled_bytes = 1, BYTES_PER_TOKEN
        self._sets: dict[int, SentTools] = {}
        self._sizes: dict[int, int] = {}

    def read(self, request: LoggedRequest) -> SentTools:
        key = hash(orjson.dumps(request.tools))
        if key not in self._sets:
            if len(self._sets) == _MOST_SETS:
                self._sets.clear()
            part = json_part({"tools": request.tools}) if request.tools else SentPart(b"", 0)
            tools = orjson.loads(part.data)["tools"] if request.tools else []
            extra = sum(self._size(request.model, tool) for tool in tools) - self._own_bytes
            digest = self._shakes.see_tools(tools)
            self._sets[key] = SentTools(part, digest, extra * self._sampled_tokens // self._sampled_bytes)
        return self._sets[key]

    def _size(self, model: str, tool: Json) -> int:
        """As a spec would hold it. One of Gemini's has many functions, and a provider's own has none."""
        key = hash(orjson.dumps(tool))
        if key not in self._sizes:
            if len(self._sizes) == _MOST_SIZES:
                self._sizes.clear()
            functions = LoggedRequest(model, [], [tool], {}).spec_fields([]).get("tools", ())
            definitions = list(map(_definition, functions))
            for each, definition in zip(functions, definitions, strict=True):
                self._shakes.see_function(str(each.get("name")), definition)
                if self._sampled_bytes < _SAMPLED_BYTES:
                    self._sampled_tokens += count_tokens(definition.decode())
                    self._sampled_bytes += len(definition)
            self._sizes[key] = sum(map(len, definitions))
        return self._sizes[key]


def _definition(function: Json) -> bytes:
    """What a model reads of it. An empty schema counts as none, since a spec does not spell one out."""
    if function.get("defer_loading"):
        return b""
    schema = function["parameters"] if dig(function, "parameters", "properties") else None
    fields = function.get("name"), function.get("description") or "", schema
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)
