"""The kinds of value that options take, as people type them."""

import math
import re
from datetime import UTC, datetime, timedelta

import click

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_DURATION = re.compile(r"(\d{1,5}(?:\.\d+)?) ?([smhd])")


def duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text.strip())):
        raise click.BadParameter("Give a number and a unit, such as 90s, 30m, 2h or 7d.")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def moment(text: str) -> datetime:
    """So long ago, or a date. One with no zone is in UTC."""
    if _DURATION.fullmatch(text.strip()):
        return datetime.now(UTC) - duration(text)
    try:
        given = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter("Give a duration such as 2h, or a time such as 2027-01-04T09:30Z.") from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def percent(text: str) -> float:
    """A bare 0.8 could be meant as 80%, and a check against 0.8% would always pass."""
    number = amount(text.strip().removesuffix("%"))
    if 0 < number < 1 and "%" not in text:
        raise click.BadParameter(f"Write {number * 100:g}% or {number:g}%.")
    return number


def percents(text: str) -> list[float]:
    return [percent(each) for each in text.split(",")]


def amount(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise click.BadParameter(f"{text!r} is not a number from 0 up.")
    return number
