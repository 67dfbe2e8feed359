"""Calls to a provider over a connection. They are tried once: whether to retry is the caller's decision."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import orjson
from django import db
from django.db import transaction
from django.utils import timezone

from ondol.dialects import DIALECTS
from ondol.dialects.endpoints import Headers
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.simulator import API_KEY, Simulator
from ondol.simulator.simulator import BASE_PATHS
from templates_app.connections import failures, sender, signing
from templates_app.connections.encryption import Unreadable
from templates_app.connections.failures import ProviderError
from templates_app.connections.models import Connection
from templates_app.teams.lease import mark_changed

__all__ = ["Answer", "ProviderError", "Stream", "StreamEvent", "call", "note_error", "stream"]
_SIMULATOR_HOST = "simulator.invalid"


@dataclass(frozen=True, slots=True)
class Answer:
    body: Json
    latency_ms: int


@dataclass(frozen=True, slots=True)
class StreamEvent:
    data: Json | None
    """None for the `[DONE]` that ends a Chat Completions stream."""

    def sse(self) -> bytes:
        kind = (self.data or {}).get("type")
        is_named = kind and isinstance(kind, str) and kind.isprintable()
        heading = f"event: {kind}\n".encode() if is_named else b""
        return b"%sdata: %s\n\n" % (heading, b"[DONE]" if self.data is None else orjson.dumps(self.data))


class Stream:
    """The provider's events as they arrive. Close it to hang up early."""

    def __init__(self, connection: Connection, response: sender.Response) -> None:
        self._connection = connection
        self._response = response
        self._ending = b""

    def __iter__(self) -> Iterator[StreamEvent]:
        with closing(self), _failures_noted(self._connection):
            try:
                yield from map(StreamEvent, DIALECTS[self._connection.dialect].events(self._chunks()))
            except OndolError as error:
                raise ProviderError("bad_response", error.detail, maybe_billed=True) from None
        if self._ending.rstrip().endswith(b"[DONE]"):
            yield StreamEvent(None)

    def _chunks(self) -> Iterator[bytes]:
        for chunk in self._response:
            self._ending = self._ending[-16:] + chunk[-16:]
            yield chunk

    def close(self) -> None:
        self._response.close()


def call(
    connection: Connection,
    path: str,
    body: Json | None,
    *,
    method: str = "POST",
    headers: Headers | None = None,
    timeout_s: float = 60,
) -> Answer:
    """`headers` are the render's own."""
    started = time.monotonic()
    with _failures_noted(connection):
        response = _open(connection, _Request(method, path, body, headers, streaming=False), timeout_s)
        try:
            answer = orjson.loads(response.read() or b"{}")
        except orjson.JSONDecodeError:
            answer = None
        if not isinstance(answer, dict):
            raise _unexpected(response, "a JSON object")
    return Answer(answer, round((time.monotonic() - started) * 1000))


def stream(
    connection: Connection, path: str, body: Json, *, headers: Headers | None = None, timeout_s: float = 600
) -> Stream:
    """Takes the plain request's path and body. Raises before the first event if the provider refuses."""
    with _failures_noted(connection):
        response = _open(connection, _Request("POST", path, body, headers, streaming=True), timeout_s)
        content_type = response.headers.get("content-type", "")
        if "event-stream" not in content_type and "eventstream" not in content_type:
            response.close()
            raise _unexpected(response, "a stream of events")
    return Stream(connection, response)


def note_error(connection: Connection, detail: str) -> None:
    """Shows a fault on the connection, or with an empty `detail` clears it."""
    if not detail and not connection.last_error:
        return
    connection.last_error, connection.last_error_at = detail, timezone.now() if detail else None
    # The call's own outcome matters more than this note.
    with suppress(db.OperationalError), transaction.atomic():
        if connection.shares_project:  # Renders name its caches only while it has no fault.
            mark_changed(connection.team)
        Connection.objects.filter(pk=connection.pk).update(
            last_error=detail, last_error_at=connection.last_error_at
        )


class _Request(NamedTuple):
    method: str
    path: str
    body: Json | None
    headers: Headers | None
    streaming: bool


def _open(connection: Connection, request: _Request, timeout_s: float) -> sender.Response:
    if connection.team.simulated:
        response, token = _simulate(connection, request), None
    else:
        response, token = _send(connection, request, timeout_s)
    if response.status >= 300:
        text = response.read().decode(errors="replace")
        # Some servers quote the key that they refuse, and AWS quotes the headers that it signed.
        for secret in (connection.api_key, connection.session_token, token or ""):
            if len(secret) >= 6:
                text = text.replace(secret, "[key]")
        caches = DIALECTS[connection.dialect].explicit_caches
        cache_gone = caches is not None and caches.is_gone(request.path, request.body, response.status, text)
        raise failures.from_answer(response.status, response.headers, text, cache_gone)
    note_error(connection, "")
    return response


def _send(connection: Connection, request: _Request, timeout_s: float) -> tuple[sender.Response, str | None]:
    """Also gives the access token that was sent, if any."""
    deadline = time.monotonic() + timeout_s
    if isinstance(connection.api_key, Unreadable):
        detail = "The stored key was encrypted with a secret that this server does not have. Enter it again."
        raise ProviderError("bad_key", detail)
    token = _access_token(connection.api_key, connection.options, timeout_s)
    url, headers, content = _signed_request(connection, request, token)
    left_s = round(deadline - time.monotonic(), 1) or timeout_s
    sent = sender.send(request.method, url, headers=headers, body=content, timeout_s=left_s, streaming=True)
    return sent, token


def _signed_request(
    connection: Connection, request: _Request, token: str | None
) -> tuple[str, Headers, bytes | None]:
    key, options = connection.api_key, connection.options
    signed = "access_key_id" in options
    url, headers, body = DIALECTS[connection.dialect].http_request(
        connection.base_url or None,
        request.path,
        request.body,
        None if signed or token else key,
        options,
        request.streaming,
        request.headers,
    )
    content = None if body is None else orjson.dumps(body)
    if signed:
        headers |= signing.sigv4_headers(request.method, url, content, options, key, connection.session_token)
    elif token:
        headers["authorization"] = f"Bearer {token}"
    return url, headers, content


def _access_token(key: str, options: Json, timeout_s: float) -> str | None:
    if "client_id" in options:
        names = options["tenant_id"], options["client_id"]
        return signing.entra_application(*names, key, options.get("authority")).token(timeout_s)
    if signing.is_service_account(key):
        return signing.service_account(key).token(timeout_s)
    return key if "azure" in options and signing.is_entra_token(key) else None


def _unexpected(response: sender.Response, wanted: str) -> ProviderError:
    detail = f"The answer is not {wanted}. Check the connection's address."
    return ProviderError("bad_response", detail, status=response.status, maybe_billed=True)


@contextmanager
def _failures_noted(connection: Connection) -> Iterator[None]:
    try:
        try:
            yield
        except sender.SendError as error:
            raise ProviderError(
                error.code, error.detail, retryable=error.retryable, maybe_billed=error.maybe_received
            ) from None
    except ProviderError as error:
        if error.code in failures.LASTING:
            note_error(connection, error.lasting_note)
        raise


def _simulate(connection: Connection, request: _Request) -> sender.Response:
    """Answers a demo team's call in this process. Whatever its connection says, no socket is opened."""
    base_url = f"https://{_SIMULATOR_HOST}{BASE_PATHS[connection.dialect]}"
    url, headers, body = DIALECTS[connection.dialect].http_request(
        base_url, request.path, request.body, API_KEY, {}, request.streaming, request.headers
    )
    said = simulator_of(connection.team_id).handle(url, body, method=request.method, headers=headers)
    if said.events is None:
        kind, content = "application/json", orjson.dumps(said.json)
    else:
        kind = said.framing.content_type
        content = b"".join(map(said.framing.frame, said.events)) + said.framing.ending
    return sender.ready(_SIMULATOR_HOST, said.status, said.headers | {"content-type": kind}, content)


@lru_cache(maxsize=16)
def simulator_of(team_id: int) -> Simulator:
    """Each process has its own, so a worker's warm call does not reach the playground's cache."""
    return Simulator(log_size=1)
