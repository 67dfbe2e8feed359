"""The versions that a client holds: fetched once, refreshed in the background, and kept through an outage."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from ondol import formats, limits
from ondol.client.background import Background, no_fork
from ondol.client.errors import ApiError, Unreachable, is_outage
from ondol.client.folder import Folder
from ondol.client.http import Api, route
from ondol.client.notices import THREAD_NAME, Notices
from ondol.client.prompt import fresh_fields
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.release import Bundle
from ondol.rendering import Renderer
from ondol.sizes import bytes_held
from ondol.split import Split

HELD_BYTES = 192 * limits.MB
LEAST_WEIGHT_BYTES = 96_000
PRESUMED_AWAY_S = 5.0
BUNDLES_PER_THREAD = 50
MOST_THREADS = 8
SUPERSEDED_HELD_S = 24 * 3600

Choice = tuple[str, str | None, int | None, str | None]
"""A template's name, and the label, version and model asked for."""


class Head(BaseModel):
    """What a bundle of any format says of itself."""

    model_config = ConfigDict(defer_build=True)

    template: str
    version: int
    label: str | None
    format: int = formats.FIRST


class _Canary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    split: Split
    bundle: Json
    """It has a format of its own, which may be too new."""


class _Fetched(Head):
    canary: _Canary | None = None


class Local(NamedTuple):
    bundle: Bundle
    renderer: Renderer
    fresh_fields: frozenset[str] | None


@dataclass(slots=True)
class Held:
    head: Head
    local: Local | None
    """None for a bundle that is too new for this client, whose renders go through the server."""
    etag: str
    weight_bytes: int
    used_at: float
    checked_at: float = 0.0
    is_superseded: bool = False
    """Whether it is only held for the conversations that began before its label moved."""
    canary: "tuple[Split, Held] | None" = None
    """The label's other side. It is fetched, stored and dropped with this one."""

    @classmethod
    def of(cls, body: bytes, etag: str = "") -> Self:
        with no_fork:
            try:
                head = _Fetched.model_validate_json(body)
            except ValidationError:
                raise Unreachable("unreadable_bundle", "The answer is not one of Ondol's bundles.") from None
            local = None
            if head.format <= formats.NEWEST:
                with suppress(ValidationError, OndolError, KeyError):
                    bundle = Bundle.model_validate_json(body)
                    local = Local(bundle, bundle.renderer, fresh_fields(bundle.renderer.compiled.spec))
        held = cls(head, local, etag, max(bytes_held(local), LEAST_WEIGHT_BYTES), time.time())
        if canary := head.canary:
            head.canary, held.canary = None, (canary.split, cls.of(orjson.dumps(canary.bundle)))
            held.weight_bytes += held.canary[1].weight_bytes
        return held

    @property
    def sides(self) -> "list[Held]":
        return [self, self.canary[1]] if self.canary else [self]

    @property
    def last_used_at(self) -> float:
        return max(side.used_at for side in self.sides)

    def side_with(self, version: int) -> "Held | None":
        if self.head.version == version:
            return self
        return self.canary[1].side_with(version) if self.canary else None

    def serves(self, model: str) -> bool:
        return self.local is not None and self.local.bundle.model.name == model


class Bundles(Background):
    def __init__(self, api: Api, folder: Folder | None, refresh_s: float) -> None:
        self.held: dict[Choice, Held] = {}
        """Read with no lock. On a miss, call `load`."""
        self._api = api
        self._folder = folder
        self._away_until = 0.0
        self._notices = Notices()
        super().__init__(refresh_s)

    def _reset(self) -> None:
        super()._reset()
        self._lock = threading.Lock()
        self._loading: dict[Choice, Future[Held]] = {}

    def load(self, choice: Choice) -> Held:
        """One thread fetches, and those that ask meanwhile share its bundle or its error."""
        own: Future[Held] = Future()
        with self._lock:
            if held := self.held.get(choice):
                return held
            loading = self._loading.setdefault(choice, own)
        if loading is own:
            try:
                own.set_result(self._first(choice))
            except BaseException as error:
                own.set_exception(error)
            finally:
                self._loading.pop(choice, None)
        return loading.result()

    @property
    def _server_is_away(self) -> bool:
        return time.monotonic() < self._away_until

    def _first(self, choice: Choice) -> Held:
        self.start()
        # With the server known to be away, a start would otherwise wait out one time-out per template.
        if self._server_is_away and (saved := self._saved(choice)):
            return saved
        try:
            return self._fetch(choice)
        except OndolError as error:
            if is_outage(error) and (saved := self._saved(choice)):
                self._notices.warn("rendering from the cache folder. %s", error.detail)
                return saved
            raise

    def _saved(self, choice: Choice) -> Held | None:
        if self._folder and (body := self._folder.read(choice)):
            with suppress(Unreachable):
                return self._keep(choice, Held.of(body))
        return None

    def _fetch(self, choice: Choice, held: Held | None = None) -> Held:
        name, label, version, model = choice
        server = self._api.server
        known = {"If-None-Match": held.etag} if held and held.etag else {}
        request = server.request(
            "GET",
            route("templates", name, "bundle"),
            query={"label": label, "version": version, "model": model},
            headers={formats.HEADER: str(formats.NEWEST)} | known,
        )
        try:
            response = self._api.send(request)
            self._away_until = 0.0
            if held and response.status_code == 304:
                return held
            server.data(response)
        except Unreachable:
            self._away_until = time.monotonic() + PRESUMED_AWAY_S
            raise
        except ApiError as error:
            if not is_outage(error):
                self._heed(choice, error)
            raise
        fresh = Held.of(response.content, response.headers.get("etag", ""))
        if fresh.local is None:
            self._notices.warn(
                "`%s` is too new for this client, so the server renders it. Upgrade `ondol`.", name
            )
        if held:
            fresh.used_at, fresh.is_superseded = held.last_used_at, held.is_superseded
            for side in held.sides:
                if not fresh.side_with(side.head.version):
                    self._keep_for_conversations(side)
        if self._folder:
            self._folder.write(choice, response.content)
        return self._keep(choice, fresh)

    def _keep_for_conversations(self, held: Held) -> None:
        """So that they go on with no fetch, even if the server goes away right after the move."""
        if held.local and held.local.renderer.has_history:
            bundle = held.local.bundle
            choice = (bundle.template, None, bundle.version, bundle.model.name)
            if choice not in self.held:
                if self._folder:
                    self._folder.write(choice, bundle.model_dump_json().encode())
                self._keep(choice, replace(held, is_superseded=True, canary=None))

    def _heed(self, choice: Choice, error: ApiError) -> None:
        """What Ondol has taken back is forgotten, so that no later outage brings it back."""
        with self._lock:
            if error.status == 401:
                if self._folder:
                    self._folder.clear()
                self.held.clear()
            elif error.status == 404:
                if self._folder:
                    self._folder.remove(choice)
                self.held.pop(choice, None)

    def _keep(self, choice: Choice, held: Held) -> Held:
        with self._lock:
            self.held[choice] = held
            excess = sum(each.weight_bytes for each in self.held.values()) - HELD_BYTES
            while excess > 0 and len(self.held) > 1:
                stalest = min(self.held.keys() - {choice}, key=lambda other: self.held[other].last_used_at)
                excess -= self.held.pop(stalest).weight_bytes
        return held

    def _step(self) -> None:
        with self._lock:
            due = [] if self._stopped else sorted(self.held.items(), key=lambda item: item[1].checked_at)
        count = min(len(due) // BUNDLES_PER_THREAD + 1, MOST_THREADS)
        # Not an executor, whose threads would hold up the program's exit during an outage.
        others = [
            threading.Thread(target=self._refresh, name=THREAD_NAME, args=[due[n::count]], daemon=True)
            for n in range(1, count)
        ]
        for thread in others:
            thread.start()
        self._refresh(due[::count])
        for thread in others:
            thread.join()

    def _refresh(self, due: list[tuple[Choice, Held]]) -> None:
        for choice, held in due:
            if self.held.get(choice) is not held:
                continue
            if held.is_superseded and held.used_at < time.time() - SUPERSEDED_HELD_S:
                with self._lock:
                    self.held.pop(choice, None)
                continue
            held.checked_at = time.monotonic()
            try:
                self._fetch(choice, held)
            except OndolError as error:
                if choice not in self.held:
                    self._notices.warn("`%s` no longer renders. %s", choice[0], error.detail)
                    continue
                self._notices.warn("serving the last good version of `%s`. %s", choice[0], error.detail)
                if self._server_is_away:
                    return

    def _after_fork(self) -> None:
        super()._after_fork()
        if self.held and not self._stopped:
            self.start()
