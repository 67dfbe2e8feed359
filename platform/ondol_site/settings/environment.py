"""Reading the environment. A wrong value ends the start with one line that names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import environ
from django.core.exceptions import ImproperlyConfigured

from ondol_site.home import default_home

env = environ.Env()

ONDOL_HOME = Path(env.str("ONDOL_HOME", "") or default_home()).expanduser().resolve()
try:
    ONDOL_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
except OSError as error:
    raise SystemExit(f"Cannot use {ONDOL_HOME} as ONDOL_HOME: {error.strerror}.") from None


@contextmanager
def must_be(name: str, wanted: str) -> Iterator[None]:
    """A parser's own message is left out, since it may quote a password."""
    try:
        yield
    except (ValueError, ImproperlyConfigured):
        raise SystemExit(f"{name} must be {wanted}.") from None


def whole_number(name: str, default: int, least: int = 1) -> int:
    with must_be(name, f"a whole number, {least} or more"):
        number = int(env.str(name, "") or default)
        if number < least:
            raise ValueError
    return number


def one_of(name: str, default: str, *others: str) -> str:
    choice: str = env.str(name, "").strip().lower() or default
    if choice not in (default, *others):
        raise SystemExit(f"{name} must be one of: {', '.join((default, *others))}.")
    return choice
