"""What the browser, the web process and `audit_process` tell each other about an audit, and its limits."""

from pydantic import BaseModel, ConfigDict, Field

from ondol import limits
from ondol.audit.report import Report
from ondol.jsontext import Json
from ondol.rules import RuleSettings

MOST_SECONDS = 600
MOST_GROUPS = 50
CASES = 20
TOO_LARGE = (
    f"The page audits up to {limits.AUDIT_UPLOAD_BYTES // limits.MB} MB, counted unpacked. "
    "For a larger log, run `ondol audit LOG` on your own machine."
)


class UploadedLog(BaseModel):
    name: str = Field(max_length=1000)
    size: int = Field(ge=0)


class AuditCall(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    files: list[UploadedLog] = Field(min_length=1, max_length=limits.IMPORT_FILES, fail_fast=True)
    model: str | None = None
    calls_per_hour: float | None = Field(None, ge=0.001)
    cases: bool = False


class AuditJob(BaseModel):
    call: AuditCall
    overrides: list[Json]
    settings: RuleSettings


class AuditStep(BaseModel):
    """Progress, until the last has the report or a failure."""

    done: float = 0
    report: Report | None = None
    """With no more than `MOST_GROUPS` groups. Its totals are those of all."""
    groups: int = 0
    cases: list[list[Json]] = []
    """For each of the report's groups."""
    failure: str | None = None
    fault: str | None = None
    """For the server's log: an error's type and places, without its text, which could quote a request."""
