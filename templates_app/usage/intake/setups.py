"""Keeps what a series' events have in common out of their rows.

A call's setup is its served model, its service tier and its breakpoints. Nearly all calls of a series have
one of a few, so the series lists them, a line of JSON each, and an event holds only the line's number:

    ["claude-sonnet-5-5","standard",[[0,"9f2c...","1h"],[2,"","5m"],[3,"","5m"]]]

A fingerprint that changes with a variable's value is left blank there. The event has a column for that of the
`rarely` tier and one for the `session` tier; those of later tiers are new in every call, and are not kept.
Once the list is full, an event holds the JSON itself.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson

from ondol.tiers import Breakpoint, Tier

MOST_CHARACTERS = 16_000
FINGERPRINT_COLUMNS = {Tier.RARELY: "rarely_fingerprint", Tier.SESSION: "session_fingerprint"}

_HEX = re.compile("[0-9a-f]{32}")


class Setup(NamedTuple):
    served_model: str
    tier: str
    breakpoints: tuple[Breakpoint, ...] | None


class Setups:
    """One series' list."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._lines = text.split("\n")[:-1]
        self._numbers = {line: str(number) for number, line in enumerate(self._lines)}

    @property
    def is_full(self) -> bool:
        return len(self.text) >= MOST_CHARACTERS

    def all(self) -> list[Setup]:
        return list(map(_parsed, self._lines))

    def served_models(self) -> set[str]:
        return {setup.served_model for setup in self.all()}

    def note_model(self, served_model: str) -> None:
        """One that took a part in a call, such as an advisor: its price bears on the series too."""
        self.pack(served_model, "", None)

    def pack(
        self, served_model: str, tier: str, breakpoints: tuple[Breakpoint, ...] | None, live: bool = True
    ) -> tuple[str, bytes | None, bytes | None]:
        """The event's `setup` and its two fingerprints. Only live calls keep any: each draft has new ones."""
        line, rarely, session = _split(served_model, tier, breakpoints, live)
        if line not in self._numbers and not self.is_full:
            self._numbers[line] = str(len(self._lines))
            self._lines.append(line)
            self.text += f"{line}\n"
        return self._numbers.get(line, line), rarely, session

    def unpack(self, setup: str, rarely: bytes | None = None, session: bytes | None = None) -> Setup:
        shared = _parsed(self._lines[int(setup)] if setup.isdigit() else setup)
        if not (rarely or session):
            return shared
        own = {Tier.RARELY: rarely, Tier.SESSION: session}
        points = tuple(
            Breakpoint(
                tier, value.hex() if (value := own.get(tier)) and not fingerprint else fingerprint, ttl
            )
            for tier, fingerprint, ttl in shared.breakpoints or ()
        )
        return Setup(shared.served_model, shared.tier, points)


@lru_cache(maxsize=1024)
def _split(
    served_model: str, service_tier: str, breakpoints: Sequence[Breakpoint] | None, live: bool
) -> tuple[str, bytes | None, bytes | None]:
    points, own = [], {}
    for tier, fingerprint, ttl in breakpoints or ():
        if tier >= Tier.HISTORY or not live:
            fingerprint = ""
        elif tier and tier not in own and _HEX.fullmatch(fingerprint):
            own[tier], fingerprint = bytes.fromhex(fingerprint), ""
        points.append((tier, fingerprint, ttl))
    line = orjson.dumps([served_model, service_tier, None if breakpoints is None else points]).decode()
    return line, own.get(Tier.RARELY), own.get(Tier.SESSION)


@lru_cache(maxsize=1024)
def _parsed(line: str) -> Setup:
    served_model, service_tier, points = orjson.loads(line)
    breakpoints = None if points is None else tuple(Breakpoint(Tier(tier), *rest) for tier, *rest in points)
    return Setup(served_model, service_tier, breakpoints)
