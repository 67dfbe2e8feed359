"""Puts our wrappers around the HTTP libraries' public ways of sending, and takes them off again."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import MethodType
from typing import Any, Self

from ondol.client.errors import SettingsError
from ondol.client.instrumenting import aiohttp_sessions, boto_clients, httpx_clients, requests_sessions
from ondol.client.instrumenting import sample as samples
from ondol.client.instrumenting.calls import Interceptor, Interceptors, warn
from ondol.client.instrumenting.sample import Sample
from ondol.limits import SAMPLE_MB

_METHODS = (
    ("httpx2", "Client", "send", httpx_clients.wrap_send),
    ("httpx2", "AsyncClient", "send", httpx_clients.wrap_async_send),
    ("httpx", "Client", "send", httpx_clients.wrap_send),
    ("httpx", "AsyncClient", "send", httpx_clients.wrap_async_send),
    ("requests", "Session", "send", requests_sessions.wrap_send),
    ("aiohttp", "ClientSession", "request", aiohttp_sessions.wrap_request),
    ("aiohttp", "ClientSession", "post", aiohttp_sessions.wrap_post),
    ("botocore.endpoint", "Endpoint", "make_request", boto_clients.wrap_make_request),
)

_lock = threading.RLock()
_open: list["Instrumentation"] = []
_active: Interceptors = {}
"""Replaced and never changed, so that a call reads it with no lock."""
_wrapped: dict[tuple[type, str], tuple[Any, Any]] = {}
"""By class and method's name: the original and our wrapper."""


class Instrumentation:
    """What `instrument` returns. It lasts until it or its client is closed, or its `with` block ends."""

    def __init__(self, interceptor: Interceptor | None, client: object, sample: Sample | None = None) -> None:
        self.interceptor, self.client, self.sample = interceptor, client, sample
        with _lock:
            _open.append(self)
            _update()

    def close(self) -> None:
        _close(lambda each: each is self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def instrument(*, sample: str | os.PathLike[str], sample_mb: float = SAMPLE_MB) -> Instrumentation:
    """From now on, add each provider call of this process to the file `sample`, for `ondol audit`.

    It needs no server and no key, and changes no call. It stops once the file holds `sample_mb` megabytes.
    """
    return Instrumentation(None, None, Sample(sample, sample_mb))


def close_all(interceptor: Interceptor) -> None:
    _close(lambda each: each.interceptor is interceptor)


def attach(http: Any, active: Callable[[], Interceptors]) -> None:
    """Instruments this one object."""
    if hasattr(getattr(http, "meta", None), "events"):
        boto_clients.add_hooks(http, active)
        return
    kinds = {(each.__module__.partition(".")[0], each.__name__) for each in type(http).__mro__}
    for module, class_name, name, wrap in _METHODS:
        if name == "send" and (module, class_name) in kinds:
            http.send = MethodType(wrap(import_module(module), _current_send(http), active), http)
            return
    detail = "`attach` takes a client of httpx2, httpx or boto3, or a session of requests."
    raise SettingsError("invalid_setting", detail)


def _current_send(http: Any) -> Callable[..., Any]:
    """Its class's is looked up at each call, since `instrument` may wrap or unwrap that later."""
    own = vars(http).get("send")
    return lambda self, request, **options: (own or MethodType(type(self).send, self))(request, **options)


def _close(is_meant: Callable[[Instrumentation], bool]) -> None:
    with _lock:
        _open[:] = [each for each in _open if not is_meant(each)]
        _update()


def _update() -> None:
    global _active
    _active = {each.interceptor: each.client for each in _open if each.interceptor}
    samples.active = list({each.sample.path: each.sample for each in _open if each.sample}.values())
    if _open:
        _wrap_all()
    # Where another library has wrapped our wrapper since, ours stays and passes everything on.
    for (owner, name), (original, wrapper) in list(_wrapped.items() if not _open else ()):
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, original)
            del _wrapped[owner, name]


def _wrap_all() -> None:
    """A library that is installed is imported now, since a framework may import it later."""
    for module_name, class_name, name, wrap in _METHODS:
        try:
            module = import_module(module_name)
            owner = getattr(module, class_name)
            if (owner, name) not in _wrapped:
                original = getattr(owner, name)
                wrapper = wraps(original)(wrap(module, original, lambda: _active))
                setattr(owner, name, wrapper)
                _wrapped[owner, name] = original, wrapper
        except ImportError:
            continue
        except Exception as error:
            warn(error)
