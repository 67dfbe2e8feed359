"""A dialect writes bodies, as here; addresses them, as a `Router`; and reads answers, as an `AnswerReader`.

The renderer decides where prefixes end. A dialect only writes those decisions in a provider's wire format.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from ondol.catalog.model import Model
from ondol.dialects.answers import AnswerReader
from ondol.dialects.endpoints import Headers, Router
from ondol.dialects.explicit_caches import ExplicitCacheApi
from ondol.dialects.fields import clashes, merged, without, without_markers
from ondol.dialects.messages.base import MessageFormat
from ondol.dialects.turns import PackedTurns, Turn, Turns
from ondol.dialects.usage import dig
from ondol.jsontext import Json
from ondol.spec import Spec

DEFAULT_MAX_TOKENS = 4096


class Dialect(Router, AnswerReader):
    messages: ClassVar[MessageFormat]
    system_first: ClassVar[bool]
    """Whether system text travels in a field of its own, ahead of every other message."""
    marks_assistant: ClassVar[bool]
    """Whether a breakpoint may stand on assistant text."""
    look_back_blocks: ClassVar[int] = 1
    """How many blocks a breakpoint searches for an earlier request's entry, with the one that it ends."""
    defers_tools: ClassVar[bool] = False
    """Whether a tool can be kept out of the prompt until a tool search finds it."""
    explicit_caches: ExplicitCacheApi | None = None
    """For a provider that stores a prefix on request, under a name."""

    _keyed_settings: ClassVar[tuple[str, ...]]
    keyed_fields: ClassVar[tuple[str, ...]]
    """The fields of a body, beside model and messages, that the provider's cache keys on."""
    _reserved: ClassVar[frozenset[str]]
    """Fields that `params.extra` may never hold, beside those that `_settings` writes."""
    _defaults: ClassVar[Json] = {}
    """Fields that `params.extra` may replace."""
    _sdk_arguments: ClassVar[frozenset[str]]

    @abstractmethod
    def path(self, model: Model) -> str: ...

    @abstractmethod
    def _settings(self, spec: Spec, model: Model) -> Json:
        """The body without the conversation and `params.extra`."""

    @abstractmethod
    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        """The fields of the body that hold them. `system` is empty unless the dialect is `system_first`."""

    def body(self, spec: Spec, model: Model, turns: PackedTurns) -> Json:
        return self.filled(self.empty_body(spec, model), model, turns)

    def empty_body(self, spec: Spec, model: Model) -> Json:
        """All but the conversation."""
        body = self._settings(spec, model)
        if spec.params.extra:
            body = merged(body, without_markers(without(spec.params.extra, self._reserved))[0])
        for key, value in self._defaults.items():
            body.setdefault(key, value)
        return body

    def filled(self, body: Json, model: Model, turns: PackedTurns) -> Json:
        """Puts the conversation into an empty body."""
        system: list[Json] = []
        messages: list[Json] = []
        for turn in turns:
            if isinstance(turn, Turn):
                is_apart = self.system_first and turn.role == "system"
                (system if is_apart else messages).append(self.messages.write(model, turn))
            elif isinstance(turn, list):
                messages += turn
            else:
                messages.append(
                    self.messages.marked(model, turn.message, turn.ttl) if turn.ttl else turn.message
                )
        body.update(self._conversation(system, messages))
        return body

    def check_messages(self, body: Json) -> None:
        """Raises `RenderError` if a placeholder's messages do not fit the rest of the request."""

    def dropping_stale_thinking(self, body: Json) -> tuple[Json, Headers]:
        """The request and its headers, asking Claude to drop thinking whose prefix has changed."""
        return body, {}

    def allowing(self, spec: Spec, names: list[str]) -> Json | str | None:
        """The `tool_choice` that leaves the model only these functions and keeps the cache, if any does."""
        return None

    def marks_tools(self, spec: Spec, model: Model) -> bool:
        """Whether this request has tools, and a breakpoint may stand on them."""
        return False

    def mark_tools(self, body: Json, ttl: str) -> None:
        raise NotImplementedError

    @abstractmethod
    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        """The cheapest request that caches `turns`, which end where the last prefix to warm ends."""

    def warm_calls(self, model: Model, warm_body: Json) -> list[Json]:
        """The bodies to send, one after the other, to fill a cold cache."""
        return [warm_body]

    @abstractmethod
    def output_cap(self, body: Json) -> int | None:
        """The most output tokens that a request can be billed for, if it sets a limit."""

    def cache_keys(self, spec: Spec, model: Model) -> Json:
        """The settings beside model and messages that the provider's cache keys on, by their spec names."""
        params = spec.params
        settings = {
            "tools": self._keyed_tools(spec) or None,
            "response_schema": spec.response_schema,
            "effort": params.effort,
            "tool_choice": None if params.tool_choice == "auto" else params.tool_choice,
        }
        keys = {name: settings[name] for name in self._keyed_settings}
        if keys.get("response_schema") is not None:
            keys |= {f"response_schema_{name}": text for name, text in spec.response_schema_labels.items()}
        keys |= {f"extra.{path}": dig(params.extra, *path.split(".")) for path in self.keyed_fields}
        return {name: value for name, value in keys.items() if value is not None}

    def _keyed_tools(self, spec: Spec) -> list[Json]:
        return [*(tool.definition for tool in spec.tools), *spec.provider_tools]

    def overruled_extras(self, spec: Spec, model: Model) -> Iterator[tuple[str, str]]:
        """Each path in `params.extra` that `body` leaves out, and why."""
        allowed = {}
        for key, value in spec.params.extra.items():
            if without_markers({key: value})[1]:
                yield key, "Ondol places the cache markers itself."
            elif key in self._reserved:
                yield key, f"Ondol decides `{key}` itself."
            else:
                allowed[key] = value
        for path in clashes(self._settings(spec, model), allowed):
            yield path, f"Ondol writes `{path}` itself, from the spec."

    def sdk_kwargs(self, model: Model, body: Json) -> Json:
        """The arguments of the official SDK's call that sends `body`."""
        if body.keys() <= self._sdk_arguments:
            return dict(body)
        extra = without(body, self._sdk_arguments)
        return without(body, extra) | {"extra_body": extra}

    def with_diagnostics(self, model: Model, body: Json, previous_id: str | None) -> Json:
        """Ask the provider, if it can, to compare this request with an earlier one. The first passes None."""
        return body
