"""The process that audits an uploaded log. It loads no Django, and holds the log in memory alone.

It reads an `AuditJob` as one line, then the files. It writes an `AuditStep` a line.
"""

import faulthandler
import os
import sys
import time
import traceback
import zlib
from contextlib import suppress
from io import BytesIO

from pydantic import BaseModel, ConfigDict, Field

from ondol import limits
from ondol.audit.report import Report
from ondol.catalog import Catalog, Override
from ondol.errors import OndolError
from ondol.jsontext import Json
from ondol.rules import RuleSettings

MOST_SECONDS = 600
MOST_GROUPS = 50
CASES = 20
TOO_LARGE = (
    f"The page audits up to {limits.AUDIT_UPLOAD_BYTES // limits.MB} MB, counted unpacked. "
    "For a larger log, run `ondol audit LOG` on your own machine."
)

_STEP_SECONDS = 0.2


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


def main() -> None:
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
    if hasattr(os, "nice"):
        os.nice(5)  # Lower still, it would hardly advance on a busy server.
    try:
        _tell(_audited(AuditJob.model_validate_json(sys.stdin.buffer.readline())))
    except OndolError as error:
        _tell(AuditStep(failure=error.detail))
    except Exception as error:
        _tell(AuditStep(fault="".join([*traceback.format_tb(error.__traceback__), type(error).__name__])))


def _audited(job: AuditJob) -> AuditStep:
    files = [_read(each) for each in job.call.files]
    # Not at the top, since the web process imports this module for its models.
    from ondol.audit.auditing import audit
    from ondol.audit.logs import Log

    _refuse_if_too_large(files)
    told_at = 0.0

    def progress(done: float) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > _STEP_SECONDS:
            told_at = time.monotonic()
            _tell(AuditStep(done=done))

    catalog = Catalog(map(Override.model_validate, job.overrides))
    cases = CASES if job.call.cases else 0
    report = audit(
        Log(files, job.call.model), catalog, job.settings, job.call.calls_per_hour, cases, progress
    )
    count, report.groups = len(report.groups), report.groups[:MOST_GROUPS]
    return AuditStep(done=1, report=report, groups=count, cases=[group.cases for group in report.groups])


def _read(upload: UploadedLog) -> BytesIO:
    content = sys.stdin.buffer.read(upload.size)
    if len(content) < upload.size:
        raise OndolError("invalid", "The upload broke off. Try again.")
    file = BytesIO(content)
    file.name = upload.name
    return file


def _refuse_if_too_large(files: list[BytesIO]) -> None:
    from ondol.audit.logs.records import unpacked

    size = 0
    for file in map(unpacked, files):
        with suppress(EOFError, OSError, zlib.error):  # The report says that the file is damaged.
            while chunk := file.read(limits.MB):
                size += len(chunk)
                if size > limits.AUDIT_UPLOAD_BYTES:
                    raise OndolError("body_too_large", TOO_LARGE)


def _tell(step: AuditStep) -> None:
    sys.stdout.buffer.write(step.model_dump_json().encode() + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
