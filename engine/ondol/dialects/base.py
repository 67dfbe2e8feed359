"""What a dialect is given, and what it must do.

The renderer decides where prefixes end. A dialect only writes those decisions in a provider's wire format.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ondol.catalog.model import Model
from ondol.dialects.endpoints import Headers, HttpRequest, Options
from ondol.dialects.fields import clashes, merged, without, without_markers
from ondol.dialects.streams import Decoder, ServerSentEvents
from ondol.dialects.usage import Diagnosis, Reply, Usage, dig, invalid, objects
from ondol.jsontext import Json
from ondol.spec import Message, Role, Spec, Tool

DEFAULT_MAX_TOKENS = 4096
WARM_TAIL = "."


@dataclass(slots=True)
class Block:
    """Text that is never blank. With a `ttl`, a breakpoint stands at its end."""

    text: str
    ttl: str | None = None


@dataclass(slots=True)
class Turn:
    role: Role
    blocks: list[Block]

    @property
    def text(self) -> str:
        return "".join([block.text for block in self.blocks])


@dataclass(slots=True)
class Native:
    """A caller's message in the dialect's own format. With a `ttl`, a breakpoint stands at its end."""

    message: Json
    from_model: bool
    """Whether the model wrote it, as with tool calls and thinking."""
    markable: bool
    had_markers: bool
    """Whether the caller's own cache markers were taken out of `message`."""
    ttl: str | None = None


@dataclass(frozen=True, slots=True)
class Refusal:
    """A part of the spec that the model answers with an error."""

    attr: str
    reason: str


Turns = Sequence[Turn | Native]


class Dialect(ABC):
    name: ClassVar[str]
    system_first: ClassVar[bool]
    """Whether system text travels in a field of its own, ahead of every other message."""
    marks_assistant: ClassVar[bool]
    """Whether a breakpoint may stand on assistant text."""
    looks_back: ClassVar[bool]
    """Whether a breakpoint also finds entries that earlier requests wrote a few blocks before it."""
    cloud_option: ClassVar[str] = ""
    """The connection option that sends calls to a cloud, Azure or Vertex, and not to the provider itself."""
    unreported_cache_hint: ClassVar[str] = "Report the provider's usage object whole, with its cache fields."
    """What to do when usage says nothing of the cache."""

    _keyed_settings: ClassVar[tuple[str, ...]]
    _keyed_extras: ClassVar[tuple[str, ...]]
    _reserved: ClassVar[frozenset[str]]
    """Fields that `params.extra` may never hold, beside those that `_settings` writes."""
    _defaults: ClassVar[Json] = {}
    """Fields that `params.extra` may replace."""
    _sdk_arguments: ClassVar[frozenset[str]]
    _usage_fields: ClassVar[tuple[str, ...]] = ("usage",)

    # Requests

    @abstractmethod
    def path(self, model: Model) -> str: ...

    @abstractmethod
    def adopt(self, message: Json) -> Native:
        """Take a placeholder's message that is more than a role and a string. Never alters the argument.

        Raises `RenderError` for a system turn, or for what cannot be one of this dialect's messages.
        """

    @abstractmethod
    def _settings(self, spec: Spec, model: Model) -> Json:
        """The body without the conversation and `params.extra`."""

    @abstractmethod
    def _conversation(self, model: Model, turns: Turns) -> Json: ...

    def body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        """The live request. Blocks carry a `ttl` only if `model.markers`; a turn without one is one block."""
        body = self._settings(spec, model)
        if spec.params.extra:
            body = merged(body, without_markers(without(spec.params.extra, self._reserved))[0])
        for key, value in self._defaults.items():
            body.setdefault(key, value)
        body.update(self._conversation(model, turns))
        return body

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
            "tools": [tool.model_dump() for tool in spec.tools] or None,
            "response_schema": spec.response_schema,
            "effort": params.effort,
            "tool_choice": None if params.tool_choice == "auto" else params.tool_choice,
        }
        keys = {name: settings[name] for name in self._keyed_settings}
        keys |= {f"extra.{path}": dig(params.extra, *path.split(".")) for path in self._keyed_extras}
        return {name: value for name, value in keys.items() if value is not None}

    def refusals(self, spec: Spec, model: Model) -> list[Refusal]:
        return [
            *_refused_turns(self, spec, model),
            *self._refusals(spec, model),
            *self._bad_extras(spec, model),
        ]

    def _refusals(self, spec: Spec, model: Model) -> Iterable[Refusal]:
        return ()

    def _bad_extras(self, spec: Spec, model: Model) -> Iterator[Refusal]:
        allowed = {}
        for key, value in spec.params.extra.items():
            if without_markers({key: value})[1]:
                yield Refusal(f"params.extra.{key}", "Ondol places the cache markers itself.")
            elif key in self._reserved:
                yield Refusal(f"params.extra.{key}", f"Ondol decides `{key}` itself.")
            else:
                allowed[key] = value
        for path in clashes(self._settings(spec, model), allowed):
            yield Refusal(f"params.extra.{path}", f"Ondol writes `{path}` itself, from the spec.")

    def sdk_kwargs(self, model: Model, body: Json) -> Json:
        """The arguments of the official SDK's call that sends `body`."""
        if body.keys() <= self._sdk_arguments:
            return dict(body)
        extra = without(body, self._sdk_arguments)
        return without(body, extra) | {"extra_body": extra}

    # Sending

    @abstractmethod
    def endpoint(
        self,
        base_url: str | None,
        path: str,
        api_key: str | None,
        options: Options,
        stream: bool = False,
        model_id: str = "",
    ) -> tuple[str, Headers]:
        """The URL and headers. Azure and Claude on Vertex need the body's `model_id` for the URL."""

    def http_request(
        self,
        base_url: str | None,
        path: str,
        body: Json | None,
        api_key: str | None,
        options: Options,
        stream: bool = False,
    ) -> HttpRequest:
        """All that it takes to send a rendered body on one connection. Never alters `body`."""
        url, headers = self.endpoint(base_url, path, api_key, options, stream, dig(body, "model") or "")
        if body is None:
            return HttpRequest(url, headers, None)
        if options.get(self.cloud_option):
            body = self._for_cloud(body, options)
        return HttpRequest(url, headers, self.streaming(body) if stream else body)

    def _for_cloud(self, body: Json, options: Options) -> Json:
        return body

    def streaming(self, body: Json) -> Json:
        """The same request, answered as a stream that includes its usage."""
        return body | {"stream": True}

    def with_diagnostics(self, model: Model, body: Json, previous_id: str | None) -> Json:
        """Ask the provider, if it can, to compare this request with an earlier one. The first passes None."""
        return body

    # Answers

    def decoder(self) -> Decoder:
        return ServerSentEvents()

    def events(self, chunks: Iterable[bytes]) -> Iterator[Json]:
        decoder = self.decoder()
        for chunk in chunks:
            yield from decoder.feed(chunk)
        yield from decoder.close()

    @abstractmethod
    def _fold(self, events: list[Json]) -> Json:
        """As much of the plain response as `_reply` and `diagnosis` read."""

    @abstractmethod
    def _reply(self, response: Json) -> Reply: ...

    @abstractmethod
    def _usage(self, usage: Json) -> Usage: ...

    def _response(self, raw: Any) -> Json:
        if isinstance(raw, list):
            return self._fold(objects(raw))
        if not isinstance(raw, dict):
            raise invalid("Expected a usage object, a whole response or a list of stream events.")
        return raw

    def reply(self, raw: Any) -> Reply:
        """Read a response, or the list of a stream's events."""
        return self._reply(self._response(raw))

    def usage(self, raw: Any) -> Usage:
        """Read a usage object, a whole response, or the list of a stream's events."""
        usage = raw if self.is_bare_usage(raw) else self.reply(raw).usage
        if not usage:
            where = "The stream ended before its usage" if isinstance(raw, list) else "The usage is empty"
            raise invalid(f"{where}: there are no token counts in the {self.name} dialect.")
        return self._usage(usage)

    def is_bare_usage(self, raw: Any) -> bool:
        """Whether this is no response and no stream, and so can only be a usage object."""
        return isinstance(raw, dict) and raw.keys().isdisjoint(self._usage_fields)

    def tier(self, usage: Any) -> str | None:
        """The service tier, where the provider's usage object itself names it."""
        return None

    def diagnosis(self, raw: Any) -> Diagnosis | None:
        """The answer to `with_diagnostics`, if the provider gave one."""
        return None


def with_tail(model: Model, turns: Turns) -> Turns:
    """A prefix as a whole request: it ends in user text that is not cached."""
    last = turns[-1] if turns else None
    if isinstance(last, Native) and not last.from_model:
        return turns
    if isinstance(last, Turn) and last.role == "user":
        return [*turns[:-1], Turn("user", [*last.blocks, Block(WARM_TAIL)])] if model.markers else turns
    return [*turns, Turn("user", [Block(WARM_TAIL)])]


def present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def declaration(tool: Tool, schema_field: str, schema: Json | None = None) -> Json:
    """A tool's name, description and schema, as every dialect writes them."""
    declared: Json = {"name": tool.name}
    if tool.description:
        declared["description"] = tool.description
    declared[schema_field] = schema or tool.parameters
    if tool.strict:
        declared["strict"] = True
    return declared


def _refused_turns(dialect: Dialect, spec: Spec, model: Model) -> Iterator[Refusal]:
    roles = {
        index: message.role if isinstance(message, Message) else "placeholder"
        for index, message in enumerate(spec.messages)
    }
    spoken = [index for index, role in roles.items() if role != "system"]
    if dialect.system_first and all(roles[index] == "assistant" for index in spoken):
        yield Refusal("messages", f"{model.id} needs a user message beside the system text.")
    elif "assistant_last" in model.refuses and spoken and roles[spoken[-1]] == "assistant":
        yield Refusal(f"messages.{spoken[-1]}", f"{model.id} refuses a request that ends with the assistant.")
    if "forced_tool" in model.refuses and spec.params.tool_choice not in (None, "", "auto", "none"):
        yield Refusal("params.tool_choice", f"{model.id} cannot be forced to call a tool. Use `auto`.")
