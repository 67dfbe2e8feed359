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

from ondol import limits
from ondol.audit.auditing import audit
from ondol.audit.logs import Log
from ondol.audit.logs.records import unpacked
from ondol.catalog import Catalog, Override
from ondol.errors import OndolError
from templates_app.transfer.audit_protocol import (
    CASES,
    MOST_GROUPS,
    MOST_SECONDS,
    TOO_LARGE,
    AuditJob,
    AuditStep,
    UploadedLog,
)

_STEP_SECONDS = 0.2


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
    refuse_if_too_large(files)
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


def refuse_if_too_large(files: list[BytesIO]) -> None:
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
