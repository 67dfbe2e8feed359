"""Which provider answers which path."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from .exchange import ErrorShape, Exchange, Handler
from .providers import (
    anthropic,
    bedrock,
    cached_contents,
    chat,
    compatible,
    gemini,
    google,
    openai,
    responses,
)
from .wire import Refusal, Response


@dataclass(frozen=True)
class Route:
    dialect: str
    error: ErrorShape
    handler: Handler

    def answer(self, exchange: Exchange) -> Response:
        try:
            return self.handler(exchange)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            # Providers read the JSON as it should be; what is not so is the caller's mistake.
            raise Refusal(f"Malformed request body: {type(error).__name__}: {error}") from error


def _not_found(exchange: Exchange) -> Response:
    raise Refusal(f"The simulator has no endpoint {exchange.call.method} {exchange.call.path}.", 404)


_OPENAI = "(?:/v1|(?P<azure>/openai)(?:/v1)?)"
_VERTEX = "/v1(?:beta1)?/(?P<vertex>projects/[^/]+/locations/[^/]+)"
_VERTEX_CLAUDE = f"{_VERTEX}/publishers/anthropic/models/(?P<model>[^/:]+)"
_GOOGLE = f"(?:/v1|/v1beta|{_VERTEX})"
_GEMINI_MODEL = f"(?:/v1|/v1beta|{_VERTEX}/publishers/google)/models/(?P<model>[^/:]+)"
_CACHE = f"{_GOOGLE}/cachedContents/(?P<cache>[^/]+)"
_BEDROCK_MODEL = "/model/(?P<model>[^/]+)"
_TABLE: dict[tuple[str, ErrorShape], dict[str, Handler]] = {
    ("anthropic", anthropic.error): {
        "POST /v1/messages": anthropic.messages,
        "POST /v1/messages/count_tokens": anthropic.count,
        f"POST {_VERTEX_CLAUDE}:(?:rawPredict|streamRawPredict)": anthropic.messages,
    },
    ("openai", openai.error): {
        f"POST {_OPENAI}/responses": responses.create,
        f"POST {_OPENAI}/responses/input_tokens": responses.count,
        f"GET {_OPENAI}/models": openai.models,
    },
    ("openai-chat", openai.error): {
        f"POST {_OPENAI}/chat/completions": chat.create,
        "POST (?P<azure>/openai)/deployments/(?P<model>[^/]+)/chat/completions": chat.create,
    },
    ("compatible", openai.error): {
        "POST /compatible/v1/chat/completions": compatible.create,
        "GET /compatible/v1/models": compatible.models,
    },
    ("bedrock", bedrock.error): {
        f"POST {_BEDROCK_MODEL}/converse(?P<stream>-stream)?": bedrock.converse,
        f"POST {_BEDROCK_MODEL}/count-tokens": bedrock.count,
        "GET /foundation-models": bedrock.models,
        "GET /async-invoke": bedrock.async_invocations,
    },
    ("gemini", google.error): {
        f"POST {_GEMINI_MODEL}:(?P<action>generateContent|streamGenerateContent)": gemini.generate,
        f"POST {_GEMINI_MODEL}:countTokens": gemini.count,
        "GET /v1beta/models": gemini.models,
        f"POST {_GOOGLE}/cachedContents": cached_contents.create,
        f"GET {_GOOGLE}/cachedContents": cached_contents.list_all,
        f"GET {_CACHE}": cached_contents.get,
        f"PATCH {_CACHE}": cached_contents.update,
        f"DELETE {_CACHE}": cached_contents.delete,
    },
}
_ROUTES = [
    (re.compile(pattern), Route(dialect, error, handler))
    for (dialect, error), handlers in _TABLE.items()
    for pattern, handler in handlers.items()
]


def find_route(method: str, path: str, headers: dict[str, str]) -> tuple[Route, dict[str, str]]:
    line = f"{method} {path}"
    if line == "GET /v1/models":  # three providers have this path
        if "anthropic-version" in headers:
            return Route("anthropic", anthropic.error, anthropic.models), {}
        if "x-goog-api-key" in headers:
            return Route("gemini", google.error, gemini.models), {}
    for pattern, route in _ROUTES:
        if match := pattern.fullmatch(line):
            return route, {name: unquote(part) for name, part in match.groupdict().items() if part}
    return Route("", openai.error, _not_found), {}
