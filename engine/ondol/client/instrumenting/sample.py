"""Writes provider calls to a local file for `ondol audit`, when asked to.

The sample is every call until the file is full. Whether a call finds the cache warm depends on the time since
the one before, so a sample of one call in ten would show misses that never happened.
"""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from ondol.client.errors import SettingsError
from ondol.client.instrumenting.answers import UsageReader, answer_type
from ondol.client.notices import Notices
from ondol.dialects import DIALECTS, destination
from ondol.errors import OndolError
from ondol.jsontext import Json, present
from ondol.limits import MB

_PROMPT_FIELDS = frozenset(
    {"messages", "input", "contents", "system", "instructions", "systemInstruction", "system_instruction"}
)
# Remote tools and gateways take credentials in the body. A remote tool's address may hold one too.
_MAY_BE_SECRET = re.compile(
    r"authori[sz]|authenti|auth_?config|headers|api_?key|access_?key|secret|credential|password"
    r"|(^|_)token$|connection_?string|server_url|mcp_servers|^aws_",
    re.IGNORECASE,
)
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_OWNER_ONLY = 0o600

_notices = Notices()


class Sample:
    """Processes may share its file, since each line is appended in one write."""

    def __init__(self, path: str | os.PathLike[str], most_mb: float) -> None:
        if not most_mb > 0:
            raise SettingsError("invalid_setting", "`sample_mb` must be above 0.")
        self.path, self._most_bytes, self.is_full = Path(path).expanduser().resolve(), most_mb * MB, False
        try:
            os.close(os.open(self.path, _APPEND, _OWNER_ONLY))
            if stat.S_ISREG(self.path.stat().st_mode):
                self.path.chmod(_OWNER_ONLY)
        except OSError as error:
            detail = f"The sample cannot be written to {self.path}: {error.strerror}."
            raise SettingsError("invalid_setting", detail) from None

    def add(self, line: bytes) -> None:
        if self.is_full:
            return
        try:
            with os.fdopen(os.open(self.path, _APPEND, _OWNER_ONLY), "ab", buffering=0) as file:
                self.is_full = os.fstat(file.fileno()).st_size + len(line) > self._most_bytes
                if self.is_full:
                    _notices.warn("the sample in %s is full, so no more is written to it.", self.path)
                else:
                    file.write(line)
        except OSError as error:
            self.is_full = True
            _notices.warn("the sample in %s ends here: %s.", self.path, error.strerror)


class SampledCall:
    """It has the methods of a `Call`, and changes nothing."""

    content = None

    def __init__(self, samples: list[Sample], path: str, body: Json) -> None:
        self._samples, self._path, self._at = samples, path, datetime.now(UTC)
        self.body = body

    def is_refused(self, status: int) -> bool:
        return False

    def reader(self, status: int, headers: Mapping[str, str]) -> UsageReader | None:
        return UsageReader(self, answer_type(self.body, self._path, headers)) if 200 <= status < 300 else None

    def began(self, event: Json) -> None:
        pass

    def finish(self, answer: object) -> None:
        """The line has no header, no host and no query, any of which may hold a key, and no output."""
        request = {
            name: value if name in _PROMPT_FIELDS else _without_secrets(value)
            for name, value in self.body.items()
            if not _MAY_BE_SECRET.search(name)
        }
        line = present(time=self._at, url=self._path, request=request, response=self._usage_in(answer))
        with suppress(orjson.JSONEncodeError):  # It nests deeper than any provider takes.
            for sample in self._samples:
                sample.add(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def failed(self, error: Exception) -> None:
        self.finish(None)

    def _usage_in(self, answer: object) -> Json | None:
        target = destination(self._path)
        assert target
        try:
            reply = DIALECTS[target.dialect].reply(orjson.loads(answer) if type(answer) is bytes else answer)
        except (OndolError, orjson.JSONDecodeError):
            return None
        if not reply.usage:
            return None
        tier = {"serviceTier": {"type": reply.tier}} if target.dialect == "bedrock" and reply.tier else {}
        return present(model=reply.served_model, service_tier=reply.tier, usage=reply.usage) | tier


active: list[Sample] = []
"""Replaced and never changed, so that a call reads it with no lock."""


def sampled_call(path: str, content: bytes) -> SampledCall | None:
    """None if no sample has room, or if another kind of service has such a path."""
    if not (samples := [each for each in active if not each.is_full]) or not (target := destination(path)):
        return None
    try:
        body = orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
    if _PROMPT_FIELDS.isdisjoint(body) or not (target.model_id or "model" in body or "/deployments/" in path):
        return None
    return SampledCall(samples, path.partition("?")[0], body)


def _without_secrets(value: Any) -> Any:
    """A schema's `properties` name no credential, whatever they are called."""
    if isinstance(value, list):
        return [_without_secrets(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: each if name in ("properties", "$defs") else _without_secrets(each)
        for name, each in value.items()
        if not _MAY_BE_SECRET.search(name)
    }
