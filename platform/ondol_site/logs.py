"""Log lines, as text or JSON, that hold no key, link token or caller's value."""

import logging
import traceback
from datetime import UTC, datetime

import orjson
from django.db import InterfaceError, OperationalError

# These speak of the machine. Any other exception's message may quote a value, so only its type is kept.
_TELLING = (OSError, OperationalError, InterfaceError, ImportError)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": _message(record).encode(errors="replace").decode(),
        }
        if record.exc_info and record.exc_info[1]:
            entry["exception"] = _trace(record.exc_info[1])
        if self.as_json:
            return orjson.dumps(entry | {"pid": record.process}).decode()
        return "{time} {level} {logger}: {message}\n{0}".format(entry.get("exception", ""), **entry).rstrip()


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    request = getattr(record, "request", None)
    if path := getattr(request, "path", None):
        # Set-up, invitation and reset links hold their secret in the path.
        match = getattr(request, "resolver_match", None)
        return message.replace(path.encode("unicode_escape").decode(), f"/{match.route if match else '...'}")
    return message


def _trace(error: BaseException) -> str:
    parts: list[str] = []
    cause: BaseException | None = error
    while cause and len(parts) < 5:
        said = f": {cause}" if isinstance(cause, _TELLING) else ""
        parts.append(f"{''.join(traceback.format_tb(cause.__traceback__))}{type(cause).__name__}{said}")
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return "\nwhich led to\n".join(reversed(parts)).encode(errors="replace").decode()
