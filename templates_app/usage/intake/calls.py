"""Reads a reported event into the one record that every dialect shares."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import orjson
import pydantic
from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError

from ondol.conversation import Conversation, Marking, Part
from ondol.dialects import DIALECTS, Usage
from ondol.dialects.base import Dialect
from ondol.dialects.usage import NO_EXTRAS
from ondol.errors import UsageError
from ondol.render_id import read_render_id
from ondol.spec import split_model
from ondol.tiers import Breakpoint
from ondol.validation import first_problem, json_reason
from templates_app.library.models import LABEL_LENGTH, NAME_LENGTH
from templates_app.usage.models import Outcome, Purpose
from templates_app.usage.times import to_ms

MAX_NAMES_BYTES = 16_000
MAX_PASSES = 200
MAX_NAME = 220

_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


# Not a `BaseModel`, whose attributes are several times slower to read.
@pydantic.dataclasses.dataclass(
    slots=True, kw_only=True, config=ConfigDict(title="Report", extra="forbid", allow_inf_nan=False)
)
class UsageReport:
    """One call to a provider. It names its render, or else its `template`, `version`, `model` and `id`."""

    usage: Any = Field(
        description="A usage object, a whole response, a batch's result line or a stream's events."
    )
    render_id: str | None = None
    id: _Text | None = Field(None, max_length=4096, description="Makes a repeat harmless.")
    at: AwareDatetime | None = Field(None, description="The call's start. By default, the render's time.")
    latency_ms: float | None = Field(None, ge=0, le=1e9, strict=True)
    served_model: _Text | None = Field(None, max_length=MAX_NAME, description="As the response names it.")
    tier: _Text | None = Field(None, max_length=MAX_NAME, description="The service tier, such as `flex`.")
    region: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")] | None = Field(
        None, description="A location of Vertex AI, or OpenAI's `us` or `eu`. By default, the connection's."
    )
    unmarked: bool | None = Field(
        None, strict=True, description="It went out as a framework built it, since Ondol was away."
    )
    template: _Text | None = Field(None, max_length=NAME_LENGTH)
    version: int | None = Field(None, ge=1, lt=2**31, strict=True)
    model: str | None = None
    label: _Text | None = Field(None, max_length=LABEL_LENGTH)


REPORT = TypeAdapter(UsageReport)


class Origin(NamedTuple):
    template: str
    version: int
    model: str
    label: str


@dataclass(slots=True)
class Call:
    id: str
    origin: Origin
    at_ms: int
    breakpoints: tuple[Breakpoint, ...] | None
    """None for a call that was rendered elsewhere."""
    usage: Usage
    served_model: str = ""
    tier: str = ""
    latency_ms: float | None = None
    dated_by: Literal["caller", "render", "report"] = "caller"
    """Where `at_ms` comes from."""
    render_id: str = ""
    rendered_ms: int | None = None
    conversation: Conversation | None = None
    marking: Marking | None = None
    """For a request that a framework built."""
    draw: int | None = None
    """What chose its side of a canary."""
    unmarked: bool = False
    """Whether Ondol could not be asked to mark it."""
    pause_s: int | None = None
    """Since the conversation's previous render."""
    purpose: Purpose = Purpose.LIVE
    outcome: Outcome | None = None
    """Given for an event that is not to be classified."""
    charge_usd: float | None = None
    """What storage cost. Calls are priced from their usage."""


def read_event(team_key: bytes, event: object, received_ms: int) -> Call:
    """Raises `UsageError`."""
    report = _validated(event)
    if report.render_id:
        at_ms, template, version, label, model, breakpoints, conversation, marking, draw = read_render_id(
            team_key, report.render_id
        )
        origin = Origin(template, version, model, label or "")
    elif report.template and report.version and report.model:
        at_ms, breakpoints = received_ms, None
        origin = Origin(report.template, report.version, report.model, report.label or "")
    else:
        raise UsageError("required", "Give `render_id`, or else `template`, `version`, `model` and `id`.")
    call = read_answer(origin, report.usage, to_ms(report.at) if report.at else at_ms, breakpoints)
    if report.render_id:
        call.render_id, call.rendered_ms, call.conversation = report.render_id, at_ms, conversation
        call.marking, call.draw = marking, draw
        # No lifetime would have let a call read a history that has changed.
        if conversation and conversation.changed in (None, Part.NEW_TURNS):
            call.pause_s = conversation.pause_s
    if not report.at:
        call.dated_by = "render" if report.render_id else "report"
    call.id = report.id or call.id or call.render_id
    if not call.id:
        raise UsageError(
            "required", "Without `render_id`, give an `id`, so that a repeat is not counted twice."
        )
    call.served_model = report.served_model or call.served_model
    call.tier = report.tier or call.tier
    call.latency_ms, call.unmarked = report.latency_ms, bool(report.unmarked)
    if report.region:
        call.usage.note(region=report.region, vertex=origin.model.startswith("gemini:"))
    elif "_vrtx_" in call.id:  # The ids of Claude's answers on Vertex AI.
        call.usage.note(vertex=True)
    return call


def read_answer(
    origin: Origin, answer: object, at_ms: int, breakpoints: tuple[Breakpoint, ...] | None
) -> Call:
    """Of a response or a stream, nothing is kept but the counts, the model and the tier."""
    reply, usage = _dialect_of(origin.model).read(answer)
    id_, served_model, tier = names = reply.id or "", reply.served_model or "", reply.tier or ""
    if id_ or served_model or tier or usage.extras is not NO_EXTRAS:
        _check_storable([*names, usage.extras.region, *[model for model, _ in usage.extras.passes]])
    return Call(id_, origin, at_ms, breakpoints, usage, served_model, tier)


def _check_storable(names: list[str | None]) -> None:
    """As JSON that every database takes."""
    try:
        text = orjson.dumps(names)
    except orjson.JSONEncodeError as error:
        raise UsageError(
            "invalid_usage", f"The usage is not valid JSON data ({json_reason(error)})."
        ) from None
    if len(text) > MAX_NAMES_BYTES or len(names) > MAX_PASSES:
        raise UsageError("invalid_usage", "The response's id, model, tier or `iterations` are far too long.")
    if b"\\u0000" in text:
        raise UsageError("invalid_usage", "The response's id, model or tier holds U+0000.")


def _validated(event: object) -> UsageReport:
    try:
        return REPORT.validator.validate_python(event)  # type: ignore[no-any-return]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        _, detail = first_problem(error)
    if not first["loc"]:
        raise UsageError("invalid", "An event is an object whose keys are text.")
    field = ascii(first["loc"][0])[1:-1][:100]
    match first["type"]:
        case "missing":
            raise UsageError("required", f"`{field}` is required.")
        case "unexpected_keyword_argument":
            known = ", ".join(each.name for each in fields(UsageReport))
            raise UsageError("unknown_field", f"`{field}` is unknown. The fields are: {known}.")
    raise UsageError("invalid", detail)


@lru_cache(maxsize=1024)
def _dialect_of(model: str) -> Dialect:
    try:
        return DIALECTS[split_model(model)[0]]
    except ValueError as error:
        raise UsageError("invalid_model", f"`model`: {error}.") from None
