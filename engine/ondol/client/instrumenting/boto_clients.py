"""botocore. A body is marked once for the whole call, before any attempt is signed."""

from collections.abc import Callable, Iterator
from inspect import iscoroutinefunction
from typing import Any, Self
from urllib.parse import urlsplit

from ondol.client.instrumenting.answers import UsageReader
from ondol.client.instrumenting.calls import AnyCall, Interceptors, intercept, warn
from ondol.dialects import destination
from ondol.jsontext import Json

_KEY = "ondol"
"""In a call's context, it holds our `Call` and the original body."""


def wrap_make_request(
    _: Any, make_request: Callable[..., Any], active: Callable[[], Interceptors]
) -> Callable[..., Any]:
    def wrapped(self: Any, operation_model: Any, request_dict: Json) -> Any:
        context = request_dict.get("context", {})
        is_ours = _KEY not in context and destination(request_dict["url_path"])
        # aiobotocore's calls are recorded as they pass through aiohttp.
        if not is_ours or iscoroutinefunction(self.create_request):
            return make_request(self, operation_model, request_dict)
        _mark(request_dict, context, active)
        response = make_request(self, operation_model, request_dict)
        while _replace_if_refused(response, request_dict) is not None:
            response = make_request(self, operation_model, request_dict)
        _watch(response[0], response[1], context)
        return response

    return wrapped


def add_hooks(client: Any, active: Callable[[], Interceptors]) -> None:
    hooks = {
        "before-call": lambda params, context, **_: _mark(params, context, active),
        "needs-retry": lambda response, request_dict, **_: _replace_if_refused(response, request_dict),
        "after-call": lambda http_response, parsed, context, **_: _watch(http_response, parsed, context),
    }
    for event, hook in hooks.items():
        client.meta.events.register(f"{event}.bedrock-runtime", hook)


def _mark(request: Json, context: Json, active: Callable[[], Interceptors]) -> None:
    try:
        if _KEY in context or not destination(request["url_path"]):
            return
        host = urlsplit(request["url"]).hostname or ""
        if call := intercept(active(), host, request["url_path"], request["body"], request["headers"].items):
            context[_KEY] = call, request["body"]
            request["body"] = call.content or request["body"]
    except Exception as error:
        warn(error)


def _replace_if_refused(response: Any, request: Json) -> int | None:
    """As a `needs-retry` hook answers: the seconds to wait before another attempt, or None for none."""
    call, original = request["context"].get(_KEY, (None, None))
    if not (call and response and call.is_refused(response[0].status_code)):
        return None
    request["body"] = call.content or original
    return 0


def _watch(response: Any, parsed: Json, context: Json) -> None:
    call: AnyCall | None = context.pop(_KEY, [None])[0]
    if call is None:
        return
    try:
        if (reader := call.reader(response.status_code, response.headers)) is None:
            return
        if field := next((name for name in ("stream", "body") if name in parsed), None):
            watched = _WatchedBody if hasattr(parsed[field], "read") else _WatchedEvents
            parsed[field] = watched(parsed[field], reader)
        else:
            reader.feed(response.content)
            reader.finish()
    except Exception as error:
        call.failed(error)


class _WatchedEvents:
    def __init__(self, source: Any, reader: UsageReader) -> None:
        self._source, self._reader = source, reader

    def __iter__(self) -> Iterator[Any]:
        for event in self._source:
            self._reader.add(event)
            yield event
        self._reader.finish()

    def close(self) -> None:
        self._reader.finish()
        self._source.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


class _WatchedBody(_WatchedEvents):
    """InvokeModel's answer."""

    def read(self, amt: int | None = None) -> bytes:
        chunk = self._reader.feed(self._source.read(amt))
        if amt is None or (amt and not chunk):
            self._reader.finish()
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        return self._reader.passing(self._source)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
