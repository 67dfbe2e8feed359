"""Marks one request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import orjson

from ondol import limits
from ondol.catalog.model import Model, ttl_seconds
from ondol.conversation import Checkpoint, Conversation, Difference, Marking, Part
from ondol.dialects import DIALECTS
from ondol.dialects.bodies import BODY_FORMATS, destination, likely_dialect
from ondol.dialects.fields import without_markers
from ondol.dialects.usage import dig
from ondol.errors import RenderError
from ondol.jsontext import Json
from ondol.rendering import continuity
from ondol.rendering.marking import borders, changes, markers
from ondol.rendering.pending import PendingRequest, SlowMessage, TextCell, block_digest
from ondol.rendering.renderer import Renderer, lifetime, routing_key, settings_hash
from ondol.spec import Spec
from ondol.tiers import Breakpoint, PrefixText, Tier

MODELS_PER_VERSION = 16
# Each user of an agent may have tools of their own.
SETTINGS_PER_MODEL = 1000
# Providers read a schema as text, so the order of its keys counts. That of a tool's own fields does not.
_SCHEMAS = frozenset({"parameters", "input_schema", "inputSchema", "parametersJsonSchema", "schema"})
_OF_THE_MESSAGES = frozenset({"instructions", "conversation", "previous_response_id"})
_DEFAULTS: tuple[object, ...] = (None, "auto", {"type": "auto"}, {"auto": {}}, {}, [])


class Marked(NamedTuple):
    """It has what an answer takes from a `Rendered`."""

    path: str
    request: Json
    breakpoints: tuple[Breakpoint, ...]
    conversation: Conversation | None
    marking: Marking
    config: Json
    new_turns: list[Json]
    warnings: list[dict[str, str]]


def model_name_of(body: Json, path: str | None, usual: Model) -> str:
    """The `dialect:id` that a request goes to. `usual` is the render's own model."""
    if path is None:
        dialect, model_id = likely_dialect(body, usual.dialect), ""
    elif found := destination(path):
        dialect, model_id = found
    else:
        raise RenderError("unknown_path", "`path` is not that of a call to a model.", attr="path")
    model_id = model_id or body.get("model") or (usual.id if dialect == usual.dialect else "")
    if not (model_id and isinstance(model_id, str)):
        raise RenderError("required", "The request names no model. Give its URL's `path`.", attr="path")
    return (
        f"{'compatible' if (dialect, usual.dialect) == ('openai-chat', 'compatible') else dialect}:{model_id}"
    )


def marker_for(renderer: Renderer, model: Model, team_key: bytes) -> "Marker":
    own = _markers.setdefault(renderer, {})
    if (marker := own.get(model)) is None:
        if len(own) >= MODELS_PER_VERSION:
            own.clear()
        marker = own[model] = Marker(renderer, model, team_key)
    return marker


@dataclass(slots=True)
class _Reading:
    """A request's messages, cut at the render's borders and without markers, and the same as cells."""

    messages: list[Json]
    theirs: markers.Markers
    pending: PendingRequest
    places: list[tuple[int, int]]
    """Where each cell ends, as far as the last border's message. From there on, a cell is a message."""

    def place_of(self, cell: int) -> tuple[int, int]:
        if cell < len(self.places):
            return self.places[cell]
        number = cell + len(self.messages) - len(self.pending.cells)
        return number, self.pending.dialect.messages.count_blocks(self.messages[number])


class Marker:
    """One version, made ready for the requests that go to one model."""

    def __init__(self, renderer: Renderer, model: Model, team_key: bytes) -> None:
        self._spec: Spec = renderer.compiled.spec
        self._model, self._team_key = model, team_key
        self._dialect, self._format = DIALECTS[model.dialect], BODY_FORMATS[model.dialect]
        self._is_own_model, self._has_history = model.name == renderer.model.name, renderer.has_history
        self._own_fixed, self._fixed_cells = renderer.fixed_fingerprint, renderer.fixed_cells
        self._own_settings = settings_hash(team_key, model, self._dialect.cache_keys(self._spec, model))
        ignored = _OF_THE_MESSAGES | ({"prompt_cache_key"} if model.routes_by_key else set())
        self._keyed = {path: path.split(".") for path in _keyed_fields(model) if path not in ignored}
        self._keyed_tops = list(dict.fromkeys(keys[0] for keys in self._keyed.values()))
        own_body = self._dialect.body(self._spec, model, [])
        self._own_keys, self._own_tools = self._keys(own_body), _normal(self._format.tools_in(own_body))
        self._scope = f"{self._own_settings.hexdigest()}{self._own_fixed}"
        self._settings: dict[int, tuple[Any, Difference | None]] = {}
        self._provider_keeps_history = False

    def mark(
        self, text: PrefixText, body: Json, ttls: Mapping[str, str], alter: bool, path: str | None = None
    ) -> Marked | None:
        """None if `text` is not in `body`. Without `alter`, the breakpoints are those that it has already."""
        form, model = self._dialect.messages, self._model
        messages, theirs = markers.take_off(form, model, self._format.messages_in(body))
        if not (found := borders.find(form, messages, text)):
            return None
        reading = self._read(messages, theirs, found)
        pending = reading.pending
        bare, tools_ttl = self._without_tool_markers(body)
        settings, differs = self._settings_of(bare)

        before = changes.previous_end(pending)
        goes_on = self._end_conversation(bare, reading, before, has_own_settings=differs is None)
        fingerprints = pending.fingerprints(
            settings, [0, before or 0, len(pending.cells)] if goes_on else [0]
        )
        if goes_on and ttls.get(str(Tier.HISTORY)) == "off":
            ttls = {}  # See `continuity.is_under_way`.
        points = pending.breakpoints(fingerprints, partial(lifetime, self._spec, model, ttls))
        fixed = points[0].fingerprint if points and points[0].tier is Tier.FIXED else fingerprints[0]
        if differs is None and self._own_fixed and fixed != self._own_fixed:
            differs = Difference.TEXT

        # Text that is moved out of `instructions` would stay in a stored history, and be sent twice.
        self._provider_keeps_history |= self._format.history_is_stored(body)
        request = body
        if not model.markers:
            is_marked_to_end = False
            if alter and (key := routing_key(self._spec, model, body, fixed)):
                request = body | {"prompt_cache_key": key}
        elif self._provider_keeps_history:
            points, is_marked_to_end = self._automatic(points), True
        else:
            points = points if alter else tuple(point._replace(ttl=None) for point in points)
            placed, points, is_marked_to_end = self._place(body, reading, points)
            if alter:
                request = self._write(body, bare, tools_ttl, reading, placed)

        changed = None
        if changes.is_new_prefix(self._scope, fixed):
            front = _front(form.blocks(messages[found.start.message]), messages, found.start)
            changed = changes.in_prefix(self._scope, fingerprints[0], self._format.tools_in(bare), front)
        conversation = None
        if goes_on:
            in_history, pause_s = changes.in_history(self._scope, pending, before, fingerprints)
            changed = changed or in_history
            checkpoints = (Checkpoint(Part.TOOLS, 0, fingerprints[0][: continuity.DIGEST_LENGTH]),)
            replies = continuity.count_replies(pending)
            conversation = Conversation(checkpoints, replies, is_marked_to_end, pause_s, changed)
        path, marking = path or self._dialect.path(model), Marking(differs, changed)
        return Marked(path, request, points, conversation, marking, self._spec.config, [], [])

    def _end_conversation(
        self, body: Json, reading: _Reading, before: int | None, has_own_settings: bool
    ) -> bool:
        """Whether a next call will repeat this one. If so, a prefix now ends where the request does."""
        pending = reading.pending
        if has_own_settings and self._was_rendered_here(reading, before):
            return self._has_history and len(reading.theirs) > len(pending.borders)
        goes_on = (
            before is not None or self._format.history_is_stored(body) or self._format.may_call_tools(body)
        )
        if goes_on:
            pending.end_conversation(len(pending.cells))
        return goes_on

    def _automatic(self, points: tuple[Breakpoint, ...]) -> tuple[Breakpoint, ...]:
        """Left to itself, OpenAI marks the end of the instructions and of the request."""
        ttl = self._model.ttls[0]
        first = [point._replace(ttl=ttl) for point in points[:1] if point.tier < Tier.HISTORY]
        return (*first, Breakpoint(Tier.HISTORY, "", ttl))

    def _read(self, messages: list[Json], theirs: markers.Markers, found: borders.Found) -> _Reading:
        """Up to the last border each block is a cell, so that its fingerprints can equal a render's own."""
        form = self._dialect.messages
        pending = PendingRequest(self._dialect, self._model, [], [])
        reading = _Reading(messages.copy(), theirs, pending, [])
        ends = {spot: tier for tier, spot in reversed(found.borders.items()) if tier < Tier.HISTORY}
        head = max(ends).message + 1 if ends else 0
        for number, message in enumerate(messages[:head]):
            blocks: list[Json] = []
            for at, block in enumerate(form.blocks(message)):
                tiers = {spot.character: tier for spot, tier in ends.items() if spot[:2] == (number, at)}
                pieces = borders.cut(block, list(tiers)) if tiers else [block]
                if len(pieces) > 1:
                    reading.theirs = _shifted(reading.theirs, number, len(blocks), len(pieces) - 1)
                first_cell, characters = len(pending.cells), 0
                for piece in pieces:
                    blocks.append(piece)
                    pending.cells.append(self._cell(message, piece, first_cell))
                    reading.places.append((number, len(blocks)))
                    if tiers and (characters := characters + len(piece.get("text", ""))) in tiers:
                        pending.end_prefix(tiers[characters])
            if not blocks:
                pending.cells.append(SlowMessage(message, orjson.dumps(message)))
                reading.places.append((number, form.count_blocks(message)))
            elif len(blocks) > form.count_blocks(message) and form.takes_marker(self._model, message):
                reading.messages[number] = message | {form.blocks_field: blocks}
        pending.history_start = len(pending.cells)
        pending.cells += map(_in_one_form, messages[head:])
        pending.history_ends = (len(pending.cells),)
        return reading

    def _cell(self, message: Json, block: Json, number: int) -> TextCell | SlowMessage:
        form = self._dialect.messages
        role = form.role(message)
        is_text = isinstance(block.get("text"), str) and block.keys() <= {"type", "text"}
        if is_text and message.get("role") == form.write_text(self._model, role, "")["role"]:
            text = block["text"]
            # The version's own fixed text has been hashed already.
            own = (cell.digest for cell in self._fixed_cells if cell.text == text and cell.role == role)
            return TextCell(number, role, text, next(own, b""))
        return SlowMessage(message | {form.blocks_field: [block]}, block_digest(message.get("role"), block))

    def _was_rendered_here(self, reading: _Reading, before: int | None) -> bool:
        """A render's own request is marked already, and knows better than the wire what will come back."""
        places = {reading.place_of(end) for end, _ in reading.pending.borders}
        has_more = bool(reading.theirs.keys() - places)
        is_complete = has_more if self._has_history else before is None
        return bool(places) and places <= reading.theirs.keys() and is_complete

    def _place(
        self, body: Json, reading: _Reading, points: tuple[Breakpoint, ...]
    ) -> tuple[markers.Markers, tuple[Breakpoint, ...], bool]:
        """Our markers and theirs, the breakpoints that they make, and whether one stands at the very end."""
        form, model, pending = self._dialect.messages, self._model, reading.pending
        places = [reading.place_of(end) for end, _ in pending.ends]
        ours = {place: point.ttl for place, point in zip(places, points, strict=True) if point.ttl}
        theirs, last = reading.theirs, reading.place_of(len(pending.cells) - 1)
        automatic = self._format.automatic_marker(body)
        if automatic and form.takes_marker(model, reading.messages[-1]):
            theirs = theirs | {last: markers.lifetime_in({"cache_control": automatic}, model)}
        final = markers.combined(ours, theirs)

        if final != ours:
            points = tuple(
                point._replace(ttl=final.get(place)) for place, point in zip(places, points, strict=True)
            )
        if final and max(final) > max(places, default=(0, 0)):
            points += (Breakpoint(Tier.HISTORY, "", final[max(final)]),)
        return final, points, last in final and form.takes_marker_at_end(model, reading.messages[-1])

    def _write(
        self, body: Json, bare: Json, tools_ttl: str | None, reading: _Reading, placed: markers.Markers
    ) -> Json:
        """The tools keep the framework's marker if there is room, and no later one lives longer."""
        fits = tools_ttl and all(ttl_seconds(ttl) <= ttl_seconds(tools_ttl) for ttl in placed.values())
        keeps_tools = fits and len(placed) < limits.BREAKPOINTS
        messages = markers.put_on(self._dialect.messages, self._model, reading.messages, placed)
        marked = self._format.with_messages(body if keeps_tools else bare, messages)
        return self._format.only_explicit(marked, self._model)

    def _without_tool_markers(self, body: Json) -> tuple[Json, str | None]:
        """With the lifetime of the marker on its tools, if they have exactly one."""
        tools, field = self._format.tools_in(body), self._format.tools_path[0]
        if not (tools and self._model.markers and markers.may_be_marked(tools)):
            return body, None
        marked = [tool for tool in tools if without_markers(tool)[1]]
        ttl = markers.lifetime_in(marked, self._model) if len(marked) == 1 else None
        return body | without_markers({field: body[field]})[0], ttl

    def _settings_of(self, body: Json) -> tuple[Any, Difference | None]:
        """The keyed hash of all that the cache keys on beside the messages, and how it differs."""
        given = hash(orjson.dumps([*map(body.get, self._keyed_tops)]))
        if (known := self._settings.get(given)) is None:
            keys, differs = self._keys(body), None
            if not self._is_own_model:
                differs = Difference.MODEL
            elif orjson.dumps(_normal(self._format.tools_in(body))) != orjson.dumps(self._own_tools):
                differs = Difference.TOOLS
            elif keys != self._own_keys:
                differs = Difference.SETTINGS
            elif self._model.explicit_cache:
                differs = Difference.NAMES_NO_CACHE
            is_own = keys == self._own_keys and not self._model.explicit_cache
            settings = self._own_settings if is_own else settings_hash(self._team_key, self._model, keys)
            if len(self._settings) >= SETTINGS_PER_MODEL:
                self._settings.clear()
            known = self._settings[given] = settings, differs
        return known

    def _keys(self, body: Json) -> str:
        return orjson.dumps(_normal({path: dig(body, *keys) for path, keys in self._keyed.items()})).decode()


_markers: WeakKeyDictionary[Renderer, dict[Model, Marker]] = WeakKeyDictionary()


def _keyed_fields(model: Model) -> tuple[str, ...]:
    """Behind a gateway, the cache is that of the model's maker.

    A version's own fingerprints leave the maker's fields out, and must stay as they are. So these only tell a
    request whose schema or tool choice is not the version's.
    """
    own = DIALECTS[model.dialect].keyed_fields
    if model.dialect != "compatible":
        return own
    if model.claude_markers:
        return (*own, "response_format", "tool_choice")
    return (*own, *DIALECTS["openai-chat"].keyed_fields) if model.openai_markers else own


def _normal(value: Any) -> Any:
    """Settings with their keys in order, and without those that only spell out a default."""
    if isinstance(value, list):
        return [_normal(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: each if key in _SCHEMAS else _normal(each)
        for key, each in sorted(value.items())
        if each not in _DEFAULTS
        and (key, each) not in (("type", "custom"), ("strict", False), ("description", ""))
    }


def _in_one_form(message: Json) -> Json:
    """A framework turns a string into a block to mark it, and back again once its marker has moved on."""
    content = message.get("content")
    if type(content) is list and len(content) == 1 and len(block := content[0]) == 2 and "type" in block:
        return message | {"content": block["text"]} if "text" in block else message
    return message


def _shifted(theirs: markers.Markers, number: int, at: int, added: int) -> markers.Markers:
    """After block `at` of a message has become `added` more."""
    return {
        (message, count + added if message == number and count > at else count): ttl
        for (message, count), ttl in theirs.items()
    }


def _front(blocks: list[Json], messages: list[Json], start: borders.Spot) -> bytes:
    own = blocks[start.block]["text"][: start.character]
    return orjson.dumps([messages[: start.message], blocks[: start.block], own])
