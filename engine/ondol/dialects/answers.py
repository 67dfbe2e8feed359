"""The part of a dialect that reads responses, streams and usage."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from ondol.dialects.streams import Decoder, ServerSentEvents
from ondol.dialects.usage import Diagnosis, Reply, Usage, invalid, objects
from ondol.jsontext import Json


class AnswerReader(ABC):
    name: ClassVar[str]
    unreported_cache_hint: ClassVar[str] = "Report the provider's usage object whole, with its cache fields."
    """What to do when usage says nothing of the cache."""
    _usage_fields: ClassVar[tuple[str, ...]] = ("usage",)

    def decoder(self) -> Decoder:
        return ServerSentEvents()

    def events(self, chunks: Iterable[bytes]) -> Iterator[Json]:
        decoder = self.decoder()
        for chunk in chunks:
            yield from decoder.feed(chunk)
        yield from decoder.close()

    @abstractmethod
    def _fold(self, events: list[Json]) -> Json:
        """As much of the plain response as `_reply` and `diagnosis` read."""

    @abstractmethod
    def _reply(self, response: Json) -> Reply: ...

    @abstractmethod
    def _usage(self, usage: Json) -> Usage: ...

    def _response(self, raw: Any) -> Json:
        if isinstance(raw, list):
            return self._fold(objects(raw))
        if not isinstance(raw, dict):
            raise invalid("Expected a usage object, a whole response or a list of stream events.")
        return raw

    def reply(self, raw: Any) -> Reply:
        """Read a response, or the list of a stream's events."""
        return self._reply(self._response(raw))

    def usage(self, raw: Any) -> Usage:
        """Read a usage object, a whole response, or the list of a stream's events."""
        usage = raw if self.is_bare_usage(raw) else self.reply(raw).usage
        if not usage:
            where = "The stream ended before its usage" if isinstance(raw, list) else "The usage is empty"
            raise invalid(f"{where}: there are no token counts in the {self.name} dialect.")
        return self._usage(usage)

    def is_bare_usage(self, raw: Any) -> bool:
        """Whether this is no response and no stream, and so can only be a usage object."""
        return isinstance(raw, dict) and raw.keys().isdisjoint(self._usage_fields)

    def tier(self, usage: Any) -> str | None:
        """The service tier, where the provider's usage object itself names it."""
        return None

    def diagnosis(self, raw: Any) -> Diagnosis | None:
        """The answer to `with_diagnostics`, if the provider gave one."""
        return None
