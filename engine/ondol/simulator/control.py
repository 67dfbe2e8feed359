"""The endpoints under /_simulator/, which steer a simulator in another process."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from .exchange import Settings
from .faults import Fault
from .wire import Response

if TYPE_CHECKING:
    from .simulator import Simulator

PREFIX = "/_simulator/"


class ClockChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    frozen: bool | None = None
    now: float | None = Field(None, ge=0, le=1e10)
    advance_s: float = Field(0, ge=0, le=1e9)


def control(simulator: "Simulator", method: str, name: str, body: Any) -> Response:
    try:
        if method == "POST":
            _change(simulator, name, body)
        return _view(simulator, name)
    except (TypeError, ValueError) as error:
        return Response({"error": str(error)}, 400)


def _change(simulator: "Simulator", name: str, body: Any) -> None:
    match name:
        case "clock":
            change = ClockChange.model_validate(body)
            if change.frozen is not None:
                simulator.clock.freeze(change.frozen)
            if change.now is not None:
                simulator.clock.set(change.now)
            simulator.clock.advance(change.advance_s)
        case "faults":
            simulator.faults.append(TypeAdapter(Fault).validate_python(asdict(Fault(**body))))
        case "settings":
            changed = asdict(replace(simulator.settings, **body))
            simulator.settings = TypeAdapter(Settings).validate_python(changed)
        case "reset":
            simulator.reset()


def _view(simulator: "Simulator", name: str) -> Response:
    match name:
        case "clock":
            return Response({"now": simulator.clock.now(), "frozen": simulator.clock.frozen})
        case "faults":
            return Response({"faults": [asdict(fault) for fault in simulator.faults if fault.times != 0]})
        case "settings":
            return Response(asdict(simulator.settings))
        case "calls" | "reset":
            return Response({"calls": [asdict(call) for call in simulator.calls]})
        case "storage":
            return Response({"caches": simulator.stored_caches, "token_hours": simulator.storage_token_hours})
    return Response({"error": "Choose from: clock, faults, settings, calls, storage, reset."}, 404)
