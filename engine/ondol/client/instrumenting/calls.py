"""One provider call that holds a render's text, whichever HTTP library sends it."""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from math import inf
from typing import Any

import orjson

from ondol.client.bundles import Bundles
from ondol.client.instrumenting.answers import UsageReader, answer_type
from ondol.client.instrumenting.index import Entry, RenderIndex, Texts
from ondol.client.instrumenting.observed import ObservedCalls
from ondol.client.instrumenting.sample import SampledCall, sampled_call
from ondol.client.instrumenting.thinking import conversation_key, without_thinking
from ondol.client.notices import Notices
from ondol.client.replies import Recording, not_recorded
from ondol.client.reports import Reports
from ondol.dialects import DIALECTS
from ondol.dialects.bodies import BODY_FORMATS, destination
from ondol.dialects.messages.base import MessageFormat
from ondol.dialects.usage import dig
from ondol.errors import OndolError
from ondol.jsontext import Json, loads
from ondol.rendering.marking import model_name_of
from ondol.rendering.marking.borders import NEARBY_MESSAGES

REFUSALS = (400, 422)
LEFT_ALONE_S = 600.0
MOST_CONVERSATIONS = 10_000

_BODY_DIGESTS = frozenset(
    {"content-digest", "content-md5", "digest", "signature", "x-amz-content-sha256", "x-content-sha256"}
)
_SIGNATURE = re.compile(r"\S*(?:AWS4|HMAC|Signature)")
# Usage does not name the region, which changes the price at OpenAI, on Vertex AI and through InvokeModel.
_REGION = re.compile(r"^(us|eu)\.api\.openai\.com/|/locations/([a-z0-9-]+)/|/model/(\w+)\.anthropic.*/invoke")

is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
"""True while a call goes out, since one HTTP library may hand it to another."""
_notices = Notices()


@dataclass(eq=False)
class Interceptor:
    """What instrumentation needs of one client."""

    bundles: Bundles
    reports: Reports
    index: RenderIndex = field(default_factory=RenderIndex)
    observed: ObservedCalls = field(default_factory=ObservedCalls)
    left_alone_until: dict[tuple[str, str], float] = field(default_factory=dict)
    """By address and model, where a marked request was refused and the original was not."""
    stale_messages: dict[int, int | None] = field(default_factory=dict)
    """By conversation: how many first messages go without their thinking, or None if it must go unmarked."""


class Attempt(Enum):
    MARKED = auto()
    ORIGINAL = auto()
    WITHOUT_THINKING = auto()


class Call:
    def __init__(
        self, interceptor: Interceptor, client: object, entry: Entry, body: Json, host: str, path: str
    ) -> None:
        self._interceptor, self._client, self._entry = interceptor, client, entry
        self._body, self._path, self._address, self._draw = body, path, host + path, entry.draw
        self.content: bytes | None = None
        """What to send in place of the original body, if anything."""
        self.sampled: SampledCall | None = None
        self._attempt, self._hides_usage = Attempt.MARKED, False

    def prepare(self, may_alter: bool, may_hide: bool) -> bool:
        """False if the engine does not find the render's text after all."""
        body = self._body_to_mark() if may_alter else None
        if not (request := self._mark(body or self._body, may_alter=body is not None)):
            return False
        is_chat_stream = request.get("stream") is True and self._path.endswith("/chat/completions")
        if is_chat_stream and body and may_hide and not dig(request, "stream_options", "include_usage"):
            options = (request.get("stream_options") or {}) | {"include_usage": True}
            request, self._hides_usage = request | {"stream_options": options}, True
        if request is not self._body:
            self.content = orjson.dumps(request)
        return True

    def is_refused(self, status: int) -> bool:
        """Whether to send again, with the new `content`.

        A gateway may not take what we added, so the original goes next. If that is refused too, Claude's
        thinking may be bound to text that we once cut elsewhere, and the last attempt leaves it out.
        """
        if status not in REFUSALS:
            return False
        try:
            if self._attempt is Attempt.MARKED and self.content is not None:
                self._attempt, self.content, self._hides_usage = Attempt.ORIGINAL, None, False
                with suppress(Exception):  # Only the render id is at stake.
                    self._mark(self._body, may_alter=False)
                return True
            if self._attempt is Attempt.ORIGINAL and self._conversation is not None:
                self._attempt = Attempt.WITHOUT_THINKING
                body = without_thinking(self._form, self._body, len(self._body["messages"]))
                if (request := self._mark(body, may_alter=True)) and self._is_cut(body, request):
                    self.content = orjson.dumps(request)
                    return True
        except Exception as error:
            warn(error)
        return False

    def reader(self, status: int, headers: Mapping[str, str]) -> UsageReader | None:
        """For the answer's body. None for an error, which counts nothing."""
        if not 200 <= status < 300:
            return None
        if self._attempt is not Attempt.MARKED:
            self._remember_what_was_accepted()
        self._request_id = headers.get("x-amzn-requestid")
        self._interceptor.observed.began(self._template, self._request_id)
        return UsageReader(self, answer_type(self._body, self._path, headers), self._hides_usage)

    def began(self, event: Json) -> None:
        with suppress(OndolError):
            reply = DIALECTS[self._model.partition(":")[0]].reply([event])
            self._interceptor.observed.began(self._template, reply.id)

    def finish(self, answer: object) -> None:
        if self.sampled:
            if self.content:  # The usage is that of the marked request.
                self.sampled.body = orjson.loads(self.content)
            self.sampled.finish(answer)
        reports, source = self._interceptor.reports, self._entry.source
        latency_ms = round((time.perf_counter() - self._began_s) * 1000, 1)
        region = _REGION.search(self._address)
        recording = Recording(reports, self._render_id, self._model, self._at, latency_ms, self._client)
        recording.id, recording.region = self._request_id, region and region[region.lastindex or 0]
        recording.on_usage = partial(self._interceptor.observed.ended, self._template)
        recording.stream_advice = "The caller left it early, or it broke."
        reports.start()
        recording.finish(answer)
        # Each further call that a render serves counts as a render, or the share reported would pass 100%.
        if source.unused_renders > 0:
            source.unused_renders -= 1
        else:
            reports.count_render(self._template, source.held.head.version, time.time())

    def failed(self, error: Exception) -> None:
        not_recorded(self._interceptor.reports, error)

    @property
    def _template(self) -> str:
        return self._entry.source.held.head.template

    @property
    def _target(self) -> tuple[str, str]:
        return self._address, str(self._body.get("model"))

    @property
    def _dialect(self) -> str:
        target = destination(self._path)
        assert target
        return target.dialect

    @property
    def _form(self) -> MessageFormat:
        return DIALECTS[self._dialect].messages

    @property
    def _conversation(self) -> int | None:
        return conversation_key(self._form, self._body)

    def _body_to_mark(self) -> Json | None:
        """None if earlier refusals have shown that it must go as it is."""
        left_alone, stale = self._interceptor.left_alone_until, self._interceptor.stale_messages
        if not (left_alone or stale):
            return self._body
        if (conversation := self._conversation) is None:
            return None if left_alone.get(self._target, 0) > time.monotonic() else self._body
        count = stale.get(conversation, 0)
        return None if count is None else without_thinking(self._form, self._body, count)

    def _remember_what_was_accepted(self) -> None:
        """What one conversation's thinking is bound to says nothing of other calls."""
        warn_of, stale = self._interceptor.reports.notices.warn, self._interceptor.stale_messages
        if len(stale) >= MOST_CONVERSATIONS:
            stale.clear()
        if (conversation := self._conversation) is None:
            self._interceptor.left_alone_until[self._target] = time.monotonic() + LEFT_ALONE_S
            warn_of("%s refused a marked request, so calls to it go unmarked for now.", self._address)
        elif self._attempt is Attempt.ORIGINAL:
            stale[conversation] = None
            warn_of("%s refused a marked request, so its conversation goes on unmarked.", self._address)
        else:
            stale[conversation] = len(self._body["messages"])
            warn_of("%s refused a conversation's earlier thinking, so it goes on without.", self._address)

    def _is_cut(self, body: Json, marked: Json) -> bool:
        """If not, the refusal is none of our doing, and is the caller's to see."""
        before, after = (_texts_in(each, self._dialect, len(self._entry.text))[0] for each in (body, marked))
        return before != after

    def _mark(self, body: Json, may_alter: bool) -> Json | None:
        source = self._entry.source
        held = self._interceptor.bundles.held.get(source.choice)
        if (fresh := held and held.side_with(source.held.head.version)) and fresh.local:
            source.held, fresh.used_at = fresh, time.time()  # It has the planner's latest lifetimes.
        assert source.held.local
        bundle, renderer, _ = source.held.local
        answer = bundle.mark(renderer, self._entry.text, body, self._path, alter=may_alter, draw=self._draw)
        if answer:
            self._render_id, self._model = answer["render_id"], answer["model"]
            self._at, self._began_s = datetime.now(UTC), time.perf_counter()
        return answer and answer["request"]


AnyCall = Call | SampledCall
Interceptors = Mapping[Interceptor, object]
"""Each with its client."""


def intercept(
    interceptors: Interceptors,
    host: str,
    path: str,
    content: object,
    headers: Callable[[], Iterable[tuple[str, str]]],
    may_hide: bool = True,
) -> AnyCall | None:
    """For a POST to a path that has a `destination`. None if its body holds no render and no sample wants it.

    `may_hide` says whether the library lets us take a chunk out of a stream.
    """
    if isinstance(content, str):
        content = content.encode()
    if not isinstance(content, bytes) or content[:64].lstrip()[:1] != b"{":
        return None
    sampled = sampled_call(path, content)
    if call := _with_a_render(interceptors, host, path, content, headers, may_hide):
        call.sampled = sampled
    return call or sampled


def _with_a_render(
    interceptors: Interceptors,
    host: str,
    path: str,
    content: bytes,
    headers: Callable[[], Iterable[tuple[str, str]]],
    may_hide: bool,
) -> Call | None:
    likely = [each for each in interceptors if each.index.may_be_in(content)]
    if not likely or not (target := destination(path)):
        return None
    body = _decoded(content)
    try:
        texts, leading = _texts_in(body, target.dialect, max(each.index.most_pieces for each in likely))
    except (LookupError, TypeError, AttributeError):  # Another kind of service has such a path.
        return None
    matches = [(match, each) for each in likely if (match := each.index.find(texts, leading))]
    if not matches:
        return None
    match, interceptor = max(matches, key=lambda pair: pair[0].rank)
    call = Call(
        interceptor,
        interceptors[interceptor],
        _for_model(interceptor, match.entry, body, path),
        body,
        host,
        path,
    )
    return call if call.prepare(not _is_signed(headers()), may_hide) else None


def _for_model(interceptor: Interceptor, entry: Entry, body: Json, path: str) -> Entry:
    """Where a canary changes the model and not the text, only the call's model tells the sides apart."""

    def fits(each: Entry) -> bool:
        assert each.source.held.local
        model = each.source.held.local.bundle.model
        return model_name_of(body, path, model) == model.name

    held = interceptor.bundles.held.get(entry.source.choice)
    if not (held and held.canary) or fits(entry):
        return entry
    sides = (each for each in entry.twins() if held.side_with(each.source.held.head.version))
    return next(filter(fits, sides), entry)


def warn(error: Exception) -> None:
    # Another error's text could quote the request.
    reason = error.detail if isinstance(error, OndolError) else f"It raised {type(error).__name__}."
    _notices.warn("instrumentation failed, so a call went out as it was. %s", reason)


def _decoded(content: bytes) -> Any:
    """A model may write a number that orjson would round, such as a parcel's. That is kept as text."""
    try:
        return loads(content)
    except orjson.JSONDecodeError:
        kept = orjson.Fragment
        return json.loads(content, parse_int=kept, parse_float=kept, parse_constant=kept)


def _texts_in(body: Json, dialect: str, most_pieces: int) -> tuple[Texts, int]:
    """The blocks that can hold a render's text, and how many of them come before the model has spoken."""
    form, texts, leading = DIALECTS[dialect].messages, Texts(), None
    stop = inf
    for number, message in enumerate(BODY_FORMATS[dialect].messages_in(body)):
        if number >= stop:
            break
        if message.get("role") not in ("tool", "function"):
            texts += [
                (number, text) for each in form.blocks(message) if type(text := each.get("text")) is str
            ]
        if leading is None and form.role(message) == "assistant":
            leading, stop = len(texts), number + most_pieces * NEARBY_MESSAGES
    return texts, len(texts) if leading is None else leading


def _is_signed(headers: Iterable[tuple[str, str]]) -> bool:
    return any(
        (name := key.lower()) in _BODY_DIGESTS or (name == "authorization" and _SIGNATURE.match(value))
        for key, value in headers
    )
