"""aiohttp, which google-genai's asynchronous client prefers where it is installed."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import Any
from urllib.parse import urlsplit

from ondol.client.instrumenting.answers import UsageReader
from ondol.client.instrumenting.calls import AnyCall, Interceptors, intercept, is_sending, warn
from ondol.dialects import destination

Send = Callable[..., Any]


def wrap_request(_: Any, request: Send, active: Callable[[], Interceptors]) -> Send:
    def wrapped(self: Any, method: str, url: Any, **options: Any) -> Any:
        if method.upper() != "POST" or not (call := _begin(url, options, active)):
            return request(self, method, url, **options)
        return _Sending(_send(call, lambda chosen: request(self, method, url, **chosen), options))

    return wrapped


def wrap_post(_: Any, post: Send, active: Callable[[], Interceptors]) -> Send:
    def wrapped(self: Any, url: Any, **options: Any) -> Any:
        if not (call := _begin(url, options, active)):
            return post(self, url, **options)
        return _Sending(_send(call, lambda chosen: post(self, url, **chosen), options))

    return wrapped


def _begin(url: Any, options: dict[str, Any], active: Callable[[], Interceptors]) -> AnyCall | None:
    try:
        if not destination(address := str(url)) or is_sending.get():
            return None
        parts, headers = urlsplit(address), dict(options.get("headers") or ())
        content = options.get("data") if options.get("json") is None else json.dumps(options["json"])
        return intercept(active(), parts.hostname or "", parts.path, content, headers.items, may_hide=False)
    except Exception as error:
        warn(error)
        return None


async def _send(call: AnyCall, send: Send, options: dict[str, Any]) -> Any:
    token = is_sending.set(True)
    try:
        while True:
            try:
                response = await send(_with_body(options, call.content))
            except Exception as error:  # With `raise_for_status`, a refusal is raised.
                if call.is_refused(getattr(error, "status", 0)):
                    continue
                raise
            if not call.is_refused(response.status):
                break
            response.release()
    finally:
        is_sending.reset(token)
    try:
        if reader := call.reader(response.status, response.headers):
            response.content = _WatchedContent(response.content, reader)
    except Exception as error:
        call.failed(error)
    return response


def _with_body(options: dict[str, Any], content: bytes | None) -> dict[str, Any]:
    if content is None:
        return options
    given = dict(options.get("headers") or ()).items()
    headers = {name: value for name, value in given if name.lower() != "content-length"}
    if "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json"
    return options | {"json": None, "data": content, "headers": headers}


class _Sending(Coroutine[Any, Any, Any]):
    """Like aiohttp's own, it can be awaited or entered."""

    def __init__(self, sending: Coroutine[Any, Any, Any]) -> None:
        self._sending = sending

    def __await__(self) -> Generator[Any, None, Any]:
        return self._sending.__await__()

    def send(self, value: Any) -> Any:
        return self._sending.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._sending.throw(*exception)

    def close(self) -> None:
        self._sending.close()

    async def __aenter__(self) -> Any:
        self._response = await self._sending
        return await self._response.__aenter__()

    async def __aexit__(self, *exception: object) -> None:
        await self._response.__aexit__(*exception)


class _WatchedContent:
    def __init__(self, content: Any, reader: UsageReader) -> None:
        self._content, self._reader = content, reader

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._each(self._content)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._content, name)

        async def read(*arguments: Any, **options: Any) -> Any:
            return self._seen(await found(*arguments, **options))

        if name.startswith("iter_"):
            return lambda *arguments: self._each(found(*arguments))
        return read if name.startswith("read") and name != "read_nowait" else found

    async def _each(self, pieces: Any) -> AsyncIterator[Any]:
        async for piece in pieces:
            yield self._seen(piece)
        self._reader.finish()

    def _seen(self, piece: Any) -> Any:
        self._reader.feed(piece[0] if isinstance(piece, tuple) else piece)
        if self._content.at_eof():
            self._reader.finish()
        return piece
