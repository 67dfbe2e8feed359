"""One compiled spec, made ready for one model."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice, takewhile
from types import MappingProxyType
from typing import Any

import orjson

from ondol.catalog.model import Model, nearest_ttl
from ondol.compiler import CompiledMessage, CompiledSpec, Input
from ondol.conversation import Conversation, Difference, Marking
from ondol.dialects import DIALECTS
from ondol.dialects.turns import Native, PackedTurns, Turn
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.render_id import RenderFacts
from ondol.rendering import continuity
from ondol.rendering.filling import fill
from ondol.rendering.images import with_stand_in_images
from ondol.rendering.outline import outline
from ondol.rendering.pending import TOOLS, FileCell, PendingRequest, TextCell, message_of
from ondol.rendering.variables import Warnings, bind, encoded
from ondol.spec import Placeholder, Spec
from ondol.tiers import A_FILE, Breakpoint, PrefixText, Tier

_NO_CHOICE: Mapping[str, str] = MappingProxyType({})


@dataclass(slots=True)
class Rendered:
    path: str
    request: Json
    breakpoints: tuple[Breakpoint, ...]
    warnings: Warnings
    _turns: PackedTurns
    _pending: PendingRequest
    config: Json
    differs: Difference | None
    conversation: Conversation | None = None
    """None for a template with no history."""

    @property
    def marking(self) -> Marking | None:
        return Marking(self.differs, None) if self.differs else None

    @property
    def turns(self) -> list[Turn | Native]:
        return self._pending.unpacked(self._turns)

    @property
    def new_turns(self) -> list[Json]:
        """What the template put after the first history, as it is sent but for the markers."""
        added = self._pending.added
        return (
            orjson.loads(orjson.dumps([each for *_, messages in added for each in messages])) if added else []
        )

    @property
    def system(self) -> str:
        """The text of the system messages that open the request, with an empty line between them."""
        return "\n\n".join(
            turn.text for turn in takewhile(_is_system_text, self.turns) if isinstance(turn, Turn)
        )

    @property
    def messages(self) -> list[Json]:
        """The other turns, without markers. One of plain text is `{"role": ..., "content": text}`."""
        return [self._plain_message(turn) for turn in dropwhile(_is_system_text, self.turns)]

    def _plain_message(self, turn: Turn | Native) -> Json:
        if isinstance(turn, Native):
            return turn.message
        if turn.has_files:
            return self._pending.dialect.messages.write(self._pending.model, turn.unmarked)
        return {"role": turn.role, "content": turn.text}

    @property
    def prefix_text(self) -> PrefixText:
        return _prefix_text(self._pending)

    @property
    def plain(self) -> Json:
        """What a framework is given, and the texts by which to know the request that it builds from that."""
        texts = [text for text, _ in self.prefix_text if text != A_FILE]
        return {"system": self.system, "messages": self.messages, "prefix_text": texts}

    @property
    def history_bytes(self) -> int:
        return self._pending.history_bytes


def _prefix_text(pending: PendingRequest) -> PrefixText:
    form, text = pending.dialect.messages, []
    for start, (end, tier) in zip([TOOLS, *dict(pending.borders)], pending.borders, strict=False):
        for cell in pending.cells[start + 1 : end + 1]:
            piece = cell.text if isinstance(cell, TextCell) else form.text(message_of(cell))
            if piece and not piece.isspace():
                text.append((piece, tier))
            elif text and isinstance(cell, FileCell):
                text.append((A_FILE, tier))
    if text:
        return tuple(text)
    own = (cell.text for cell in pending.cells if isinstance(cell, TextCell) and cell.text.strip())
    return tuple((piece, Tier.REQUEST) for piece in islice(own, 1))


def _is_system_text(turn: Turn | Native) -> bool:
    return isinstance(turn, Turn) and turn.role == "system"


class Renderer:
    """Safe to share between threads. `ttls` holds the planner's lifetimes, by fingerprint or by tier."""

    def __init__(self, compiled: CompiledSpec, model: Model, team_key: bytes = b"") -> None:
        self.compiled = compiled
        self.model = model
        self.differs: Difference | None = None
        """Set where it stands for a version with a render's own tools."""
        self.dialect = DIALECTS[model.dialect]
        self.outline = outline(compiled, model)
        self.has_history = any(segment.is_history for segment in self.outline)
        self._path = self.dialect.path(model)
        self._settings = settings_hash(team_key, model, self.dialect.cache_keys(compiled.spec, model))
        self._empty_body = _body_maker(compiled.spec, model)
        self._config = compiled.spec.config
        self._warnings: Warnings = []
        self._fixed = self.new_request()
        fixed = [segment for segment in self.outline if segment.tier == Tier.FIXED]
        fill(self._fixed, compiled, fixed, compiled.constants, Tier.FIXED, self._warnings)
        self._changing = self.outline[len(fixed) :]
        self._placeholders = [each.placeholder for each in compiled.messages if isinstance(each, Placeholder)]
        self._prefixes_are_fixed = not any(segment.ends_prefix for segment in self._changing)
        self._fixed_points = dict[str, str](), self.breakpoints(self._fixed)
        self._routing_key = routing_key(
            compiled.spec, model, compiled.spec.params.extra, self.fixed_fingerprint
        )
        self._ends_with_user = bool(self.outline) and self.outline[-1].role == "user"

    def render(
        self,
        variables: Mapping[str, Any],
        ttls: Mapping[str, str] = _NO_CHOICE,
        previous: RenderFacts | None = None,
    ) -> Rendered:
        """`previous` is the render that this one continues."""
        warnings = self._warnings.copy()
        values = bind(self.compiled, self.compiled.inputs, variables, warnings)
        pending, conversation = self._fixed.copy(), None
        fill(pending, self.compiled, self._changing, values, Tier.REQUEST, warnings)
        if self.has_history:
            points, conversation = self._conversation_breakpoints(pending, values, ttls, previous, warnings)
        else:
            for name in self._placeholders:
                encoded(name, values.get(name))
            points = (
                self._fixed_breakpoints(ttls) if self._prefixes_are_fixed else self.breakpoints(pending, ttls)
            )
        turns = pending.turns(points)
        self._check_asks_something(pending, turns)
        body = self.dialect.filled(self._empty_body(), self.model, turns)
        if self._placeholders:
            self.dialect.check_messages(body)
        if conversation and conversation.has_unchecked_thinking:
            # Callers that send `request` by themselves would not send a header with it.
            tolerant, headers = self.dialect.dropping_stale_thinking(body)
            body = body if headers else tolerant
        return self._finish(body, pending, points, warnings, turns, conversation)

    def prefix_text(self, variables: Mapping[str, Any]) -> PrefixText:
        """As a render's, but with no fingerprints and no body."""
        pending, values = self._fixed.copy(), bind(self.compiled, self.compiled.inputs, variables, [])
        fill(pending, self.compiled, self._changing, values, Tier.REQUEST, [])
        return _prefix_text(pending)

    def _conversation_breakpoints(
        self,
        pending: PendingRequest,
        values: Mapping[str, Any],
        ttls: Mapping[str, str],
        previous: RenderFacts | None,
        warnings: Warnings,
    ) -> tuple[tuple[Breakpoint, ...], Conversation]:
        parts = continuity.parts_of(pending)
        pending.end_conversation(continuity.repeated_cells(pending))
        try:
            fingerprints = pending.fingerprints(self._settings, [*parts, *continuity.checked_cells(previous)])
        except orjson.JSONEncodeError:
            for name in self._placeholders:
                encoded(name, values.get(name))  # Says which of them it is.
            raise
        is_off = self.model.markers and ttls.get(str(Tier.HISTORY)) == "off"
        if is_off and continuity.is_under_way(pending, previous):
            ttls = _NO_CHOICE  # The planner saw only calls that were far apart, and these are not.
        points = pending.breakpoints(fingerprints, partial(lifetime, self.compiled.spec, self.model, ttls))
        conversation = continuity.conversation_of(pending, parts, fingerprints, previous)
        if conversation.changed:
            warnings.append(continuity.change_warning(self.compiled, self.outline, conversation.changed))
        if conversation.stale:
            pending.leave_out_thinking(*conversation.stale)
        return points, conversation

    def warm(
        self, variables: Mapping[str, Any] | None = None, ttls: Mapping[str, str] = _NO_CHOICE
    ) -> Rendered | None:
        """The call that caches the prefix as far as `variables` reach, if there is anything to cache."""
        variables, warnings = variables or {}, self._warnings.copy()
        slow = self.slow_inputs()
        depth = max((slow[name].tier for name in variables if name in slow), default=Tier.FIXED)
        values = bind(
            self.compiled,
            {name: each for name, each in slow.items() if each.tier <= depth},
            variables,
            warnings,
        )
        pending = self._fixed.copy()
        segments = [each for each in self._changing if each.tier <= depth]
        fill(pending, self.compiled, segments, values, depth, warnings)
        if pending.history_ends:
            pending.end_conversation(pending.history_ends[-1])
        points = self.breakpoints(pending, ttls)
        while points and self.model.markers and points[-1].ttl is None:
            points = points[:-1]
        if not points or self.compiled.spec.cache.ttl == "off":
            return None
        del pending.ends[len(points) :]
        del pending.cells[pending.ends[-1][0] + 1 :]
        turns = pending.turns(points)
        sent = with_stand_in_images(self.compiled, self.model, points[-1].tier, pending.unpacked(turns))
        body = self.dialect.warm_body(self.compiled.spec, self.model, sent)
        return self._finish(body, pending, points, warnings, turns)

    def _finish(
        self,
        body: Json,
        pending: PendingRequest,
        points: tuple[Breakpoint, ...],
        warnings: Warnings,
        turns: PackedTurns,
        conversation: Conversation | None = None,
    ) -> Rendered:
        if points and pending.ends[0][0] == TOOLS and points[0].ttl:
            self.dialect.mark_tools(body, points[0].ttl)
        if self._routing_key:
            body["prompt_cache_key"] = self._routing_key
        return Rendered(
            self._path, body, points, warnings, turns, pending, self._config, self.differs, conversation
        )

    @property
    def fixed_cells(self) -> list[TextCell]:
        return [cell for cell in self._fixed.cells if isinstance(cell, TextCell)]

    @property
    def fixed_fingerprint(self) -> str | None:
        points = self._fixed_points[1]
        return points[0].fingerprint if points else None

    def new_request(self) -> PendingRequest:
        marks_tools = self.dialect.marks_tools(self.compiled.spec, self.model)
        return PendingRequest(self.dialect, self.model, [], [(TOOLS, Tier.FIXED)] if marks_tools else [])

    def slow_inputs(self) -> dict[str, Input]:
        """The inputs of the messages that hold a prefix, without those that change per request."""
        names: set[str] = set()
        for segment in self.outline:
            if segment.tier < Tier.REQUEST:
                message = segment.message
                if isinstance(message, Placeholder):
                    names.add(message.placeholder)
                elif isinstance(message, CompiledMessage):
                    names |= message.reads
        return {
            name: each
            for name, each in self.compiled.inputs.items()
            if name in names and each.tier < Tier.REQUEST
        }

    def breakpoints(
        self, pending: PendingRequest, ttls: Mapping[str, str] = _NO_CHOICE
    ) -> tuple[Breakpoint, ...]:
        return pending.breakpoints(
            pending.fingerprints(self._settings), partial(lifetime, self.compiled.spec, self.model, ttls)
        )

    def _fixed_breakpoints(self, ttls: Mapping[str, str]) -> tuple[Breakpoint, ...]:
        """Those of the last render, unless the planner has chosen anew."""
        chosen, points = self._fixed_points
        if ttls != chosen:
            points = self.breakpoints(self._fixed, ttls)
            self._fixed_points = dict(ttls), points
        return points

    def _check_asks_something(self, pending: PendingRequest, turns: PackedTurns) -> None:
        last = turns[-1] if turns else None
        role = pending.role(last[-1]) if isinstance(last, list) else last.role if last else None
        if role == "user" or (role and not self._ends_with_user):
            return
        if role == "system" and not (self.dialect.system_first and isinstance(last, Turn)):
            return
        detail = "With these variables the prompt has no text in its last message, and providers refuse that."
        raise RenderError("empty_message", detail, attr="variables")


def _body_maker(spec: Spec, model: Model) -> Callable[[], Json]:
    """The settings are written once. Tools and schemas can be long, so requests share them: alter none."""
    body = DIALECTS[model.dialect].empty_body(spec, model)
    return body.copy if spec.has_json_settings else partial(orjson.loads, orjson.dumps(body))


def settings_hash(team_key: bytes, model: Model, keys: object) -> hashlib.blake2b:
    """The start of every fingerprint. `keys` is all that the cache keys on beside model and messages."""
    return hashlib.blake2b(orjson.dumps([model.name, keys]), key=team_key, digest_size=16)


def routing_key(spec: Spec, model: Model, fields: Json, fixed: str | None) -> str | None:
    """OpenAI's older models take no markers, but send calls with one key to one machine.

    The key is `fixed`, the fixed prefix's fingerprint: one that changed any faster would split that prefix's
    cache. A request whose `fields` have a key or a `user`, by which OpenAI routes too, gets none.
    """
    has_own = fields.keys() & {"prompt_cache_key", "user"}
    return fixed if model.routes_by_key and spec.cache.ttl != "off" and not has_own else None


def lifetime(spec: Spec, model: Model, chosen: Mapping[str, str], tier: Tier, fingerprint: str) -> str | None:
    """That of a breakpoint's marker, if it gets one. `chosen` holds the planner's lifetimes."""
    ttl, offered = spec.cache.ttl, model.ttls
    if not model.markers:
        return None
    if ttl == "auto":
        ttl = chosen.get(fingerprint) or (chosen and chosen.get(str(tier))) or offered[0]
    return None if ttl == "off" else nearest_ttl(ttl, offered)
