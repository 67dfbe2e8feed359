"""Usage keeps time as whole milliseconds since 1970, so that every database cuts buckets the same way."""

from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.utils import timezone

SECOND = 1000
MINUTE = 60 * SECOND
QUARTER = 15 * MINUTE
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def now_ms() -> int:
    return to_ms(timezone.now())


def horizon_ms() -> int:
    """Raw events that started before this are refused, and deleted."""
    return now_ms() - int(settings.ONDOL_USAGE_RETENTION_DAYS) * DAY
