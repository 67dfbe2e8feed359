"""Failures on request."""

from dataclasses import dataclass

from .wire import Refusal

KINDS = ("rate_limit", "spend_cap", "server_error", "hang", "broken_stream")


@dataclass
class Fault:
    kind: str
    times: int | None = 1  # None: until the faults are cleared
    dialect: str | None = None
    path: str = ""  # only calls whose path holds this
    status: int = 500  # of a server_error
    retry_after_s: int = 1  # of a rate_limit
    hang_s: float = 3600

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"Unknown fault {self.kind!r}. Choose from: {', '.join(KINDS)}.")

    def strikes(self, dialect: str, path: str) -> bool:
        if self.times == 0 or self.dialect not in (None, dialect) or self.path not in path:
            return False
        if self.times is not None:
            self.times -= 1
        return True

    def refuse(self) -> None:
        """A broken stream is the one fault that lets the request through."""
        match self.kind:
            case "rate_limit":
                raise Refusal("Simulated rate limit. Try again later.", 429, code="rate_limit_exceeded")
            case "spend_cap":
                raise Refusal("Simulated spend limit reached.", 429, code="insufficient_quota")
            case "server_error":
                raise Refusal("Simulated server error.", self.status)
            case "hang":
                raise Refusal("Simulated time-out.", 504)
