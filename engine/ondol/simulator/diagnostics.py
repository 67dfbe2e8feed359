"""Why a request could not reuse an earlier one's prefix."""

from dataclasses import dataclass

from .prompt import Point, Prompt

MEMORY_S = 3600


@dataclass(slots=True)
class Snapshot:
    at: float
    facets: dict[str, int]  # by the reason to give when one differs, in order of precedence
    prefix: Point

    @classmethod
    def of(cls, at: float, prefix: Point, **facets: object) -> "Snapshot":
        return cls(at, {reason: hash(repr(value)) for reason, value in facets.items()}, prefix)

    def is_forgotten(self, now: float) -> bool:
        return now - self.at > MEMORY_S

    def difference(self, later: "Snapshot", prompt: Prompt, content_reason: str) -> str | None:
        for reason, value in self.facets.items():
            if later.facets.get(reason) != value:
                return reason
        return None if self.prefix in prompt.points else content_reason
