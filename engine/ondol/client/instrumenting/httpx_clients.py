"""httpx and httpx2, which have one interface. Every official SDK but boto3 sends through one of them."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from typing import Any

from ondol.client.instrumenting.answers import UsageReader
from ondol.client.instrumenting.calls import AnyCall, Interceptors, intercept, is_sending, warn
from ondol.dialects import destination

Send = Callable[..., Any]


def wrap_send(httpx: Any, send: Send, active: Callable[[], Interceptors]) -> Send:
    def wrapped(self: Any, request: Any, **options: Any) -> Any:
        call, marked = _begin(httpx, request, active)
        if call is None:
            return send(self, request, **options)
        token = is_sending.set(True)
        try:
            response = send(self, marked, **options)
            while call.is_refused(response.status_code):
                response.close()
                response = send(self, _with_body(httpx, request, call.content), **options)
        finally:
            is_sending.reset(token)
        return _watched(httpx, response, call)

    return wrapped


def wrap_async_send(httpx: Any, send: Send, active: Callable[[], Interceptors]) -> Send:
    async def wrapped(self: Any, request: Any, **options: Any) -> Any:
        call, marked = _begin(httpx, request, active)
        if call is None:
            return await send(self, request, **options)
        token = is_sending.set(True)
        try:
            response = await send(self, marked, **options)
            while call.is_refused(response.status_code):
                await response.aclose()
                response = await send(self, _with_body(httpx, request, call.content), **options)
        finally:
            is_sending.reset(token)
        return _watched(httpx, response, call)

    return wrapped


def _begin(httpx: Any, request: Any, active: Callable[[], Interceptors]) -> tuple[AnyCall | None, Any]:
    try:
        if request.method != "POST" or not destination(path := request.url.path) or is_sending.get():
            return None, request
        call = intercept(active(), request.url.host, path, request.content, request.headers.items)
        return call, _with_body(httpx, request, call.content if call else None)
    except httpx.RequestNotRead:  # A body that is itself a stream can be read only once.
        return None, request
    except Exception as error:
        warn(error)
        return None, request


def _with_body(httpx: Any, request: Any, content: bytes | None) -> Any:
    if content is None:
        return request
    stream = httpx.ByteStream(content)
    copy = httpx.Request(
        "POST", request.url, headers=request.headers, stream=stream, extensions=request.extensions
    )
    if "content-length" in copy.headers:
        copy.headers["Content-Length"] = str(len(content))
    copy.read()
    return copy


def _watched(httpx: Any, response: Any, call: AnyCall) -> Any:
    try:
        if (reader := call.reader(response.status_code, response.headers)) is None:
            return response
        if not response.is_stream_consumed:
            response.stream = _stream_class(httpx)(response, reader)
            return response
        hides_usage = reader.hides_usage
        content = b"".join(reader.passing([response.content]))
        if hides_usage:
            _drop_encoding(response.headers)
            return httpx.Response(
                response.status_code,
                headers=response.headers,
                content=content,
                request=response.request,
                extensions=response.extensions,
            )
    except Exception as error:
        call.failed(error)
    return response


def _drop_encoding(headers: Any) -> None:
    headers.pop("content-encoding", None)
    headers.pop("content-length", None)


@cache
def _stream_class(httpx: Any) -> type:
    class WatchedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        """A compressed answer is passed on decompressed, by a second response that takes over its stream."""

        def __init__(self, response: Any, reader: UsageReader) -> None:
            self._stream, self._reader, self._compressed = response.stream, reader, None
            if encoding := response.headers.get("content-encoding"):
                headers = {"content-encoding": encoding}
                self._compressed = httpx.Response(
                    200, headers=headers, stream=self._stream, request=response.request
                )
            if encoding or reader.hides_usage:
                _drop_encoding(response.headers)

        def __iter__(self) -> Iterator[bytes]:
            return self._reader.passing(self._compressed.iter_bytes() if self._compressed else self._stream)

        def __aiter__(self) -> AsyncIterator[bytes]:
            chunks = self._compressed.aiter_bytes() if self._compressed else self._stream
            return self._reader.passing_async(chunks)

        def close(self) -> None:
            self._reader.finish()
            (self._compressed or self._stream).close()

        async def aclose(self) -> None:
            self._reader.finish()
            await (self._compressed or self._stream).aclose()

    return WatchedStream
