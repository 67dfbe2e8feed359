"""Reads a request that someone else built: where it is going, and where it keeps its messages and tools.

No method alters its argument.
"""

import re
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

from ondol.catalog.model import Model
from ondol.dialects.fields import without
from ondol.dialects.openai_common import in_explicit_mode
from ondol.dialects.usage import dig
from ondol.jsontext import Json

_PATHS = (
    ("anthropic", re.compile(r"/v1/messages$")),
    (
        "anthropic",
        re.compile(r"/publishers/anthropic/models/(?!count-tokens)([^/]+):(?:streamR|r)awPredict$"),
    ),
    ("anthropic", re.compile(r"/model/(.*anthropic\..+)/invoke(?:-with-response-stream)?$")),
    ("openai", re.compile(r"/responses$")),
    ("openai-chat", re.compile(r"/chat/completions$")),
    ("bedrock", re.compile(r"/model/(.+)/converse(?:-stream)?$")),
    ("gemini", re.compile(r"/models/([^/]+):(?:streamG|g)enerateContent$")),
)


class Destination(NamedTuple):
    dialect: str
    model_id: str
    """Empty where the body names the model."""


@lru_cache(maxsize=256)
def destination(path: str) -> Destination | None:
    """What a URL's path says of a call. None if it is not one that asks a model for an answer."""
    path = unquote(path.partition("?")[0]).rstrip("/")
    for dialect, pattern in _PATHS:
        if found := pattern.search(path):
            return Destination(dialect, found.group(1) if pattern.groups else "")
    return None


def likely_dialect(body: Json, usual: str) -> str:
    """For a body that comes without its path. Chat Completions and Claude's can look alike."""
    if "contents" in body:
        return "gemini"
    if "messages" not in body:
        return "openai"
    if "model" not in body and "anthropic_version" not in body:
        return "bedrock"
    if "system" in body or "anthropic_version" in body:
        return "anthropic"
    has_system_turn = dig(next(iter(body["messages"]), None), "role") in ("system", "developer")
    return "anthropic" if usual == "anthropic" and not has_system_turn else "openai-chat"


class BodyFormat:
    """Chat Completions, which has one list of messages."""

    tools_path: ClassVar[tuple[str, ...]] = ("tools",)
    choice_path: ClassVar[tuple[str, ...]] = ("tool_choice",)

    def messages_in(self, body: Json) -> list[Json]:
        """In the order in which the provider reads them, with the system text as a first message."""
        return list(body["messages"])

    def with_messages(self, body: Json, messages: list[Json]) -> Json:
        return body | {"messages": messages}

    def tools_in(self, body: Json) -> list[Json]:
        return dig(body, *self.tools_path) or []

    def may_call_tools(self, body: Json) -> bool:
        """Not if the one tool that it must call only gives the answer its form."""
        tools, choice = self.tools_in(body), dig(body, *self.choice_path)
        mode = (choice.get("type") or next(iter(choice), None)) if isinstance(choice, dict) else choice
        is_forced = mode in ("tool", "function") or (mode in ("any", "required") and len(tools) == 1)
        return bool(tools) and mode != "none" and not is_forced

    def automatic_marker(self, body: Json) -> Json | None:
        """The setting with which the request asks the provider to mark its end."""
        options = body.get("prompt_cache_options")
        return options if dig(options, "mode") == "implicit" else body.get("cache_control")

    def only_explicit(self, body: Json, model: Model) -> Json:
        """Cached only as far as its markers."""
        return in_explicit_mode(without(body, ("cache_control",)) if "cache_control" in body else body, model)

    def history_is_stored(self, body: Json) -> bool:
        """Whether the provider holds the earlier turns, so that the request brings only the new one."""
        return False


class ResponsesBody(BodyFormat):
    def messages_in(self, body: Json) -> list[Json]:
        items = body.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        first = [{"role": "developer", "content": body["instructions"]}] if body.get("instructions") else []
        return [*first, *items]

    def with_messages(self, body: Json, messages: list[Json]) -> Json:
        """`instructions` takes no marker, so marked text goes as the developer message that it stands for."""
        if not body.get("instructions"):
            return body | {"input": messages}
        if isinstance(messages[0]["content"], str):
            return body | {"input": messages[1:]}
        return without(body, ("instructions",)) | {"input": messages}

    def history_is_stored(self, body: Json) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))


class ClaudeBody(BodyFormat):
    def messages_in(self, body: Json) -> list[Json]:
        first = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return [*first, *body["messages"]]

    def with_messages(self, body: Json, messages: list[Json]) -> Json:
        if not body.get("system"):
            return body | {"messages": messages}
        return body | {"system": messages[0]["content"], "messages": messages[1:]}


class ConverseBody(ClaudeBody):
    tools_path = ("toolConfig", "tools")
    choice_path = ("toolConfig", "toolChoice")


class GeminiBody(BodyFormat):
    """It takes no markers, so it is only read."""

    def messages_in(self, body: Json) -> list[Json]:
        system = body.get("systemInstruction") or body.get("system_instruction")
        messages: list[Any] = [system | {"role": "system"}] if system else []
        messages += body["contents"] if isinstance(body["contents"], list) else [body["contents"]]
        return [
            each | {"parts": [each["parts"]]} if isinstance(each.get("parts"), dict) else each
            for each in messages
        ]


BODY_FORMATS: dict[str, BodyFormat] = {
    "openai": ResponsesBody(),
    "openai-chat": BodyFormat(),
    "compatible": BodyFormat(),
    "anthropic": ClaudeBody(),
    "bedrock": ConverseBody(),
    "gemini": GeminiBody(),
}
