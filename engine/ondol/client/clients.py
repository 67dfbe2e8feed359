"""`Client` and `AsyncClient`. They differ only in how they wait."""

import asyncio
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

import httpx2

from ondol.client.bundles import Bundles, Choice, Head, Held
from ondol.client.errors import SettingsError
from ondol.client.folder import Folder
from ondol.client.http import Api, AsyncApi, route
from ondol.client.prompt import Prompt, fresh_fields, remember, unshare
from ondol.client.replies import Recording, not_recorded
from ondol.client.reports import EXIT_WAIT_S, Reports
from ondol.client.runs import AsyncRunStream, RunStream, is_run_stream
from ondol.client.streams import recorded
from ondol.errors import OndolError, RenderError
from ondol.jsontext import Json, present
from ondol.limits import SAMPLE_MB
from ondol.release import DEFAULT_LABEL, read_continues
from ondol.render_id import peek_render_id
from ondol.split import StickyKey, key_text
from ondol.tool_selection import with_tools

if TYPE_CHECKING:  # These are loaded on first use.
    from ondol.client.instrumenting.calls import Interceptor
    from ondol.client.instrumenting.libraries import Instrumentation

# The server gives a provider 600 s, and its own error should come first.
PROVIDER_TIMEOUT_S = 630.0
FLUSH_TIMEOUT_S = 30.0
PROMPTS_BEFORE_INSTRUMENT = 256

# Stands for a bundle where the previous turn came from a later release, whose ids only the server reads.
_ON_THE_SERVER = Held(Head.model_construct(template="", version=0, label=None), None, "", 0, 0.0)

Answer = TypeVar("Answer")
HttpClient = TypeVar("HttpClient")
Variables = Mapping[str, Any] | None
Tools = Sequence[str | Json] | None


class _Options(TypedDict, total=False):
    label: str | None
    version: int | None
    connection: str | None
    sticky_key: StickyKey | None


class WarmOptions(_Options, total=False):
    wait: bool


class RunOptions(_Options, total=False):
    model: str | None
    continues: Prompt | str | None
    tools: Tools


class _Shared:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        cache_dir: str | os.PathLike[str] | None = None,
        refresh_s: float = 5.0,
        timeout_s: float = 5.0,
        max_queued_events: int = 100_000,
    ) -> None:
        """`url`, `api_key` and `cache_dir` default to ONDOL_URL, ONDOL_API_KEY and ONDOL_CACHE_DIR."""
        if not (refresh_s > 0 and timeout_s > 0 and max_queued_events > 0):
            detail = "`refresh_s`, `timeout_s` and `max_queued_events` must be above 0."
            raise SettingsError("invalid_setting", detail)
        self._api = Api(url, api_key, timeout_s)
        self._server = self._api.server
        self._async_api = AsyncApi(self._server)
        cache_dir = os.environ.get("ONDOL_CACHE_DIR") if cache_dir is None else cache_dir
        folder = Folder(cache_dir, self._server) if cache_dir else None
        self._bundles = Bundles(self._api, folder, refresh_s)
        self._reports = Reports(self._api, folder, max_queued_events)
        self._stop = weakref.finalize(self, _stop, self._bundles, self._reports)
        self._stop.atexit = False
        self._earlier_prompts: deque[weakref.ref[Prompt]] = deque(maxlen=PROMPTS_BEFORE_INSTRUMENT)
        self._is_instrumented = False

    @property
    def lost_events(self) -> int:
        """How many recorded calls were unreadable, rejected, or dropped from a full queue."""
        return self._reports.lost

    def record(
        self,
        prompt: Prompt | str,
        answer: Answer,
        *,
        at: datetime | None = None,
        latency_ms: float | None = None,
        tier: str | None = None,
        region: str | None = None,
    ) -> Answer:
        """Report a call's usage in the background. It never waits and never raises.

        `prompt` may be its `render_id`, as stored with a batch.
        Returns `answer`. For a stream that is a stand-in, which the caller reads in its place.
        """
        try:
            if not self._stop.alive:
                raise _closed()
            self._reports.start()
            if isinstance(prompt, str):
                render_id, model = prompt, peek_render_id(prompt).model
            else:
                render_id, model = prompt.render_id, prompt.model
            recording = Recording(self._reports, render_id, model, at, latency_ms, self, tier, region)
            if self._is_instrumented:
                recording.observed = self._interceptor.observed
            answer = recorded(answer, recording)
        except Exception as error:
            not_recorded(self._reports, error)
        return answer

    def instrument(
        self, *, sample: str | os.PathLike[str] | None = None, sample_mb: float = SAMPLE_MB
    ) -> "Instrumentation":
        """From now on, mark and record each provider call in this process that holds the text of a render.

        It lasts until the client is closed or, as a context manager, to the end of the block.
        With `sample`, it also does what `ondol.instrument` does.
        """
        from ondol.client.instrumenting.libraries import Instrumentation
        from ondol.client.instrumenting.sample import Sample

        file = None if sample is None else Sample(sample, sample_mb)
        return Instrumentation(self._begin_instrumenting(), self, file)

    def attach(self, http: HttpClient) -> HttpClient:
        """As `instrument`, for just this client of httpx2, httpx or boto3, or session of requests."""
        from ondol.client.instrumenting.libraries import attach

        interceptors = {self._begin_instrumenting(): self}
        attach(http, lambda: interceptors if self._stop.alive else {})
        return http

    @property
    def _interceptor(self) -> "Interceptor":
        """Made on first use. Threads that race for it get the same one."""
        if "_made_interceptor" not in vars(self):
            from ondol.client.instrumenting.calls import Interceptor

            vars(self).setdefault("_made_interceptor", Interceptor(self._bundles, self._reports))
        interceptor: Interceptor = vars(self)["_made_interceptor"]
        return interceptor

    def _begin_instrumenting(self) -> "Interceptor":
        if not self._stop.alive:
            raise _closed()
        self._is_instrumented = True
        for reference in self._earlier_prompts.copy():
            if prompt := reference():
                remember(prompt)
        return self._interceptor

    def _load(self, choice: Choice, continues: str | None) -> Held:
        if not self._stop.alive:
            raise _closed()
        return self._find(choice, continues, self._bundles.load) or _ON_THE_SERVER

    def _find(
        self, choice: Choice, continues: str | None, get: Callable[[Choice], Held | None]
    ) -> Held | None:
        """The bundle for a render. A conversation stays on its version and model, unless another is named."""
        name, _, version, model = choice
        try:
            previous = None if continues is None else read_continues(None, name, continues)
        except RenderError as error:
            if error.code != "newer_render_id":
                raise
            return _ON_THE_SERVER
        if previous is None or version not in (None, previous.version):
            return get(choice)
        pinned = name, None, previous.version, model or previous.model
        if previous.label and pinned not in self._bundles.held:
            with suppress(OndolError):  # The label may be gone, or the server away.
                held = get((name, previous.label, None, model))
                side = held and held.side_with(previous.version)
                if side and side.serves(model or previous.model):
                    return side
        return get(pinned)

    def _prompt(
        self,
        choice: Choice,
        held: Held,
        variables: Variables,
        continues: str | None,
        tools: Tools,
        sticky_key: StickyKey | None,
    ) -> Prompt | httpx2.Request:
        """The render, or the request for it where only the server can make it."""
        if type(variables) is not dict:
            variables = _as_dict(variables)
        if sticky_key is not None and type(sticky_key) is not str:
            sticky_key = key_text(sticky_key)
        draw = None
        if held.canary and continues is None:
            split, canary = held.canary
            if (draw := split.draw(sticky_key, variables)) < split.canary_draws:
                held = canary
        if held.local is None:
            return self._render_request(held, choice, variables, continues, tools, sticky_key, draw)
        bundle, renderer, fresh = held.local
        if tools is not None:
            renderer = with_tools(renderer, tools, bundle.team_key)
            fresh = fresh_fields(renderer.compiled.spec)
        previous = None if continues is None else read_continues(bundle.team_key, bundle.template, continues)
        rendered = bundle.ready(renderer, variables, previous)
        answer = bundle.describe(rendered, previous, draw)
        if fresh is not None:
            unshare(answer["request"], fresh)
        held.used_at = now = time.time()
        self._reports.count_render(bundle.template, bundle.version, now)
        prompt = Prompt.of(answer, renderer.model, rendered.conversation, rendered)
        if self._is_instrumented:
            self._interceptor.index.add(
                choice, held, rendered.prefix_text, previous.draw if previous else draw
            )
        else:  # Nothing of it is kept unless it turns out to be meant for a framework.
            prompt._remember = lambda: self._interceptor.index.add(choice, held, rendered.prefix_text, draw)
            self._earlier_prompts.append(weakref.ref(prompt))
        return prompt

    def _render_request(
        self,
        held: Held,
        choice: Choice,
        variables: Json,
        continues: str | None,
        tools: Tools,
        sticky_key: StickyKey | None,
        draw: int | None,
    ) -> httpx2.Request:
        name, label, version, model = choice
        held.used_at = time.time()
        body = present(
            variables=variables,
            label=label,
            version=version,
            model=model,
            continues=continues,
            tools=tools,
            sticky_key=sticky_key,
            draw=draw,
            plain=True,
        )
        return self._server.request("POST", route("templates", name, "render"), body)

    def _warm_requests(self, held: Held, variables: Variables, options: WarmOptions) -> list[httpx2.Request]:
        """One for each side of a canary that a render may take. The first one's answer counts."""
        values, sides, sticky_key = _as_dict(variables), held.sides, _key_in(options)
        if held.canary and sticky_key:
            split, canary = held.canary
            sides = [canary if split.draw(sticky_key, values) < split.canary_draws else held]
        chosen = options | {"label": held.head.label, "version": None, "sticky_key": None}
        body = present(variables=values or None, **chosen)
        paths = (
            route("templates", held.head.template, "versions", side.head.version, "warm") for side in sides
        )
        return [self._server.request("POST", path, body, timeout_s=PROVIDER_TIMEOUT_S) for path in paths]

    def _run_request(
        self, name: str, variables: Variables, stream: bool, options: RunOptions
    ) -> httpx2.Request:
        chosen = options | {"continues": _render_id(options.get("continues")), "sticky_key": _key_in(options)}
        body = present(variables=_as_dict(variables), stream=stream, **chosen)
        return self._server.request(
            "POST", route("templates", name, "run"), body, timeout_s=PROVIDER_TIMEOUT_S
        )

    def _close(self) -> None:
        if self._is_instrumented:
            from ondol.client.instrumenting.libraries import close_all

            close_all(self._interceptor)
        self._stop()
        self._bundles.held.clear()
        self._reports.finish(EXIT_WAIT_S)
        self._api.close()


class Client(_Shared):
    """Make one for the whole program: it is safe to share between threads and across a fork."""

    def render(
        self,
        name: str,
        variables: Variables = None,
        *,
        label: str | None = None,
        version: int | None = None,
        model: str | None = None,
        continues: Prompt | str | None = None,
        tools: Tools = None,
        sticky_key: StickyKey | None = None,
    ) -> Prompt:
        """The provider's request. Only the first call for a label or version waits for the server.

        `continues` is the previous turn's prompt or render id, whose version and model this one keeps.
        `tools` are this call's functions: names of the version's, and definitions of your own.
        `sticky_key`, such as a user's id, keeps its renders on one side of a canary.
        """
        choice, continues = _choice(name, label, version, model), _render_id(continues)
        held = (continues is None and self._bundles.held.get(choice)) or self._held(choice, continues)
        made = self._prompt(choice, held, variables, continues, tools, sticky_key)
        if isinstance(made, Prompt):
            return made
        return Prompt.from_server(self._server.data(self._api.send(made)))

    def warm(self, name: str, variables: Variables = None, **options: Unpack[WarmOptions]) -> Json:
        """Have the server cache the prefix, as far as these slow `variables` reach."""
        held = self._held(_choice(name, options.get("label"), options.get("version"), None))
        answers = [self._api.send(each) for each in self._warm_requests(held, variables, options)]
        return self._server.data(answers[0])

    @overload
    def run(
        self,
        name: str,
        variables: Variables = None,
        *,
        stream: Literal[False] = False,
        **options: Unpack[RunOptions],
    ) -> Json: ...

    @overload
    def run(
        self, name: str, variables: Variables = None, *, stream: Literal[True], **options: Unpack[RunOptions]
    ) -> RunStream: ...

    def run(
        self, name: str, variables: Variables = None, *, stream: bool = False, **options: Unpack[RunOptions]
    ) -> Json | RunStream:
        """Have the server render, call the provider and record the usage. It is never sent twice."""
        response = self._api.send(self._run_request(name, variables, stream, options), is_run_stream)
        return RunStream(self._server, response) if stream else self._server.data(response)

    def flush(self, timeout_s: float = FLUSH_TIMEOUT_S) -> bool:
        """Wait for the server to take what was recorded. False if some is still queued after `timeout_s`."""
        return self._reports.flush(timeout_s)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _held(self, choice: Choice, continues: str | None = None) -> Held:
        return self._find(choice, continues, self._bundles.held.get) or self._load(choice, continues)


class AsyncClient(_Shared):
    """`Client` for asyncio. `record` is not awaited, since it never waits."""

    async def render(
        self,
        name: str,
        variables: Variables = None,
        *,
        label: str | None = None,
        version: int | None = None,
        model: str | None = None,
        continues: Prompt | str | None = None,
        tools: Tools = None,
        sticky_key: StickyKey | None = None,
    ) -> Prompt:
        choice, continues = _choice(name, label, version, model), _render_id(continues)
        held = await self._held(choice, continues)
        made = self._prompt(choice, held, variables, continues, tools, sticky_key)
        if isinstance(made, Prompt):
            return made
        return Prompt.from_server(self._server.data(await self._async_api.send(made)))

    async def warm(self, name: str, variables: Variables = None, **options: Unpack[WarmOptions]) -> Json:
        held = await self._held(_choice(name, options.get("label"), options.get("version"), None))
        answers = [await self._async_api.send(each) for each in self._warm_requests(held, variables, options)]
        return self._server.data(answers[0])

    @overload
    async def run(
        self,
        name: str,
        variables: Variables = None,
        *,
        stream: Literal[False] = False,
        **options: Unpack[RunOptions],
    ) -> Json: ...

    @overload
    async def run(
        self, name: str, variables: Variables = None, *, stream: Literal[True], **options: Unpack[RunOptions]
    ) -> AsyncRunStream: ...

    async def run(
        self, name: str, variables: Variables = None, *, stream: bool = False, **options: Unpack[RunOptions]
    ) -> Json | AsyncRunStream:
        response = await self._async_api.send(
            self._run_request(name, variables, stream, options), is_run_stream
        )
        return AsyncRunStream(self._server, response) if stream else self._server.data(response)

    async def flush(self, timeout_s: float = FLUSH_TIMEOUT_S) -> bool:
        return await asyncio.to_thread(self._reports.flush, timeout_s)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)
        await self._async_api.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _held(self, choice: Choice, continues: str | None = None) -> Held:
        held = self._find(choice, continues, self._bundles.held.get)
        return held or await asyncio.to_thread(self._load, choice, continues)


def _choice(name: str, label: str | None, version: int | None, model: str | None) -> Choice:
    return name, DEFAULT_LABEL if label is None and version is None else label, version, model


def _render_id(render: object) -> str | None:
    if isinstance(render, Prompt):
        return render.render_id
    if not isinstance(render, str | None):
        raise RenderError("invalid", "`continues` must be a prompt or its `render_id`.", attr="continues")
    return render


def _key_in(options: _Options) -> str | None:
    sticky_key = options.get("sticky_key")
    return None if sticky_key is None else key_text(sticky_key)


def _as_dict(variables: Variables) -> Json:
    if not isinstance(variables, Mapping | None):
        raise RenderError("invalid", "`variables` must be a dict of names and values.", attr="variables")
    return dict(variables or {})


def _closed() -> OndolError:
    return OndolError("closed", "This client has been closed.")


def _stop(bundles: Bundles, reports: Reports) -> None:
    bundles.stop()
    reports.stop()
