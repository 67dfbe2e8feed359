"""requests, which google-genai uses with client certificates, and some frameworks use too."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from ondol.client.instrumenting.answers import UsageReader
from ondol.client.instrumenting.calls import AnyCall, Interceptors, intercept, is_sending, warn
from ondol.dialects import destination


def wrap_send(_: Any, send: Callable[..., Any], active: Callable[[], Interceptors]) -> Callable[..., Any]:
    def wrapped(self: Any, request: Any, **options: Any) -> Any:
        call, marked = _begin(request, active, may_hide=options.get("stream", self.stream))
        if call is None:
            return send(self, request, **options)
        token = is_sending.set(True)
        try:
            response = send(self, marked, **options)
            while call.is_refused(response.status_code):
                response.close()
                response = send(self, _with_body(request, call.content), **options)
        finally:
            is_sending.reset(token)
        try:
            if reader := call.reader(response.status_code, response.headers):
                if options.get("stream", self.stream):
                    response.raw = _WatchedBody(response.raw, reader)
                else:
                    reader.feed(response.content)
                    reader.finish()
        except Exception as error:
            call.failed(error)
        return response

    return wrapped


def _begin(request: Any, active: Callable[[], Interceptors], may_hide: bool) -> tuple[AnyCall | None, Any]:
    try:
        if request.method != "POST" or not destination(request.url) or is_sending.get():
            return None, request
        url = urlsplit(request.url)
        call = intercept(
            active(), url.hostname or "", url.path, request.body, request.headers.items, may_hide
        )
        return call, _with_body(request, call.content if call else None)
    except Exception as error:
        warn(error)
        return None, request


def _with_body(request: Any, content: bytes | None) -> Any:
    if content is None:
        return request
    copy = request.copy()
    copy.body = content
    copy.prepare_content_length(content)
    return copy


class _WatchedBody:
    def __init__(self, raw: Any, reader: UsageReader) -> None:
        self._raw, self._reader = raw, reader

    def stream(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
        return self._reader.passing(self._raw.stream(*arguments, **options))

    def close(self) -> None:
        self._reader.finish()
        self._raw.close()

    def __iter__(self) -> Iterator[bytes]:
        return self._reader.passing(self._raw)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)
