"""A streamed `run`: the provider's events, as the server passes them on."""

from collections.abc import AsyncIterator, Iterator
from typing import Self

import httpx2

from ondol.client.http import Server, api_error
from ondol.dialects.streams import ServerSentEvents
from ondol.jsontext import Json


def is_run_stream(response: httpx2.Response) -> bool:
    return response.is_success and "ondol-render-id" in response.headers


class _Run:
    def __init__(self, server: Server, response: httpx2.Response) -> None:
        """An answer that is no stream must have been read."""
        if not is_run_stream(response):
            server.data(response)
            raise server.stranger(response)
        self.render_id = response.headers["ondol-render-id"]
        self.version = int(response.headers["ondol-version"])
        self.model = response.headers["ondol-model"]
        self._server = server
        self._response = response
        self._decoder = ServerSentEvents()

    def _events(self, chunk: bytes) -> Iterator[Json]:
        for event in self._decoder.feed(chunk):
            if error := api_error(event, 502, {}):
                raise error
            yield event


class RunStream(_Run):
    """Iterate over it. As a context manager, it hangs up when the block ends."""

    def __iter__(self) -> Iterator[Json]:
        with self, self._server.reaching():
            for chunk in self._response.iter_bytes():
                yield from self._events(chunk)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()


class AsyncRunStream(_Run):
    async def __aiter__(self) -> AsyncIterator[Json]:
        async with self:
            with self._server.reaching():
                async for chunk in self._response.aiter_bytes():
                    for event in self._events(chunk):
                        yield event

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._response.aclose()
