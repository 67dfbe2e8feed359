"""A time as logs write it."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_EARLIEST_S, _LATEST_S = 1.5e9, 4e9
_NUMBER = re.compile(r"[0-9]{10,19}(\.[0-9]+)?")


def seconds(time: object) -> float | None:
    """Since 1970. A time with no zone counts as UTC, which keeps the gaps between requests right."""
    if isinstance(time, str):
        return _from_text(time.strip())
    if isinstance(time, int | float):
        # Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a year with LLMs in it.
        for per_second in (1, 1e3, 1e6, 1e9):
            if _EARLIEST_S <= time / per_second < _LATEST_S:
                return time / per_second
    return None


def _from_text(text: str) -> float | None:
    if _NUMBER.fullmatch(text):
        return seconds(float(text))
    if ":" not in text and "T" not in text:  # A bare date would put all of a day's requests in one moment.
        return None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            parsed = parse(text.removesuffix(" UTC"))
        except (ValueError, OverflowError):
            continue
        at = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
        return at if _EARLIEST_S <= at < _LATEST_S else None
    return None
