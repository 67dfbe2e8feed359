"""What shakes a prefix: text that differs between requests, though it tells the model little that is new."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import orjson

from ondol.audit.report import Changes, Shake, ShakeKind
from ondol.jsontext import Json
from ondol.rules.survey import Survey
from ondol.tiers import Tier

_SHORT_CHARACTERS = 80
_MOST_CHARACTERS = 100_000
_MOST_THINGS = 1000
_CLOCK = re.compile(r"\d?\d:\d\d|(?<![\w-])1\d{9}(?:\d{3}|\.\d+)?(?![\w-])")
_ID = re.compile(r"(?=[\w-]*\d)[\w-]{8,}", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_KEY = re.compile(r"""["']([^"'\n]{1,64})["']\s*:""")
_ITEM_END = re.compile(r"\n|, ")
_WHAT: dict[ShakeKind, str] = {
    "clock": "is a clock",
    "id": "is an id",
    "key_order": "holds JSON whose keys come in changing order",
    "item_order": "holds the same items in changing order",
}


class _Forms:
    """Notices that one thing has come in two forms, such as a set in two orders."""

    def __init__(self) -> None:
        self.changes = False
        self._seen: dict[int, int] = {}

    def see(self, thing: object, form: object) -> None:
        if len(self._seen) < _MOST_THINGS:
            self.changes |= self._seen.setdefault(hash(thing), hash(form)) != hash(form)

    def see_items(self, items: list[str]) -> None:
        self.see(tuple(sorted(items)), tuple(items))


class ShakeFinder:
    """Of one template. It keeps counts and digests, and no value."""

    def __init__(self) -> None:
        self._tools, self._tool_keys, self._functions = _Forms(), _Forms(), _Forms()
        self._looks: dict[str, Counter[str]] = defaultdict(Counter)
        self._keys: dict[str, _Forms] = defaultdict(_Forms)
        self._items: dict[str, _Forms] = defaultdict(_Forms)

    @property
    def tools_shake(self) -> bool:
        return self._tools.changes or self._tool_keys.changes

    def see_tools(self, tools: list[Json]) -> int:
        """Returns a digest that is the same for any order."""
        each = [orjson.dumps(tool, option=orjson.OPT_SORT_KEYS) for tool in tools]
        any_order = tuple(sorted(each))
        self._tools.see(any_order, tuple(each))
        for sorted_keys, tool in zip(each, tools, strict=True):
            self._tool_keys.see(sorted_keys, orjson.dumps(tool))
        return hash(any_order)

    def see_function(self, name: str, definition: bytes) -> None:
        self._functions.see(name, definition)

    def see_value(self, name: str, text: str) -> None:
        if not text or len(text) > _MOST_CHARACTERS:
            return
        look = "other"
        if len(text) <= _SHORT_CHARACTERS and len(words := text.split()) <= 8:
            is_id = len(words) <= 3 and any(_ID.fullmatch(word) and not _DATE.match(word) for word in words)
            look = "clock" if _CLOCK.search(text) else "id" if is_id else look
        self._looks[name][look] += 1
        self._keys[name].see_items(_KEY.findall(text) if ":" in text else [])
        self._items[name].see_items(_ITEM_END.split(text.strip("[]\n ")))

    def kind_of(self, name: str) -> ShakeKind | None:
        looks = self._looks[name]
        if self._keys[name].changes:
            return "key_order"
        if self._items[name].changes:
            return "item_order"
        return next((kind for kind in _WHAT if looks[kind] > 0.8 * looks.total()), None)

    def shakes(self, survey: Survey, changes: dict[str, Changes]) -> Iterator[Shake]:
        """A variable counts where something behind it could have been cached."""
        if self._tools.changes:
            yield Shake(kind="tool_order", message="The tools come in changing order, and are read first.")
        if self._tool_keys.changes:
            message = "The keys in the tools' JSON come in changing order, and the tools are read first."
            yield Shake(kind="key_order", message=message)
        if self._functions.changes:
            message = "A tool's description or schema differs between requests, and the tools are read first."
            yield Shake(kind="tool_text", message=message)
        told = set()
        for at, item in enumerate(survey.items):
            name = item.variable or ""
            if name not in changes or name in told or not (kind := self.kind_of(name)):
                continue
            told.add(name)
            later = survey.items[at + 1 :]
            tokens = sum(each.tokens for each in later)
            behind = [f"{tokens:,} fixed tokens"] if tokens > survey.settings.long_run else []
            if changes[name] == "request":
                slow = dict.fromkeys(each.variable for each in later if Tier.FIXED < each.tier < Tier.REQUEST)
                behind += [f"`{each}`" for each in slow][:3]
            if (behind and changes[name] != "rarely") or kind.endswith("order"):
                place = survey.position(item)
                where = f"on line {place.line} of message {item.segment.index + 1}"
                ahead = f", ahead of {' and '.join(behind)}" if behind else ""
                message = f"`{name}` {where} {_WHAT[kind]}{ahead}."
                yield Shake(
                    kind=kind, message=message, variable=name, index=item.segment.index, line=place.line
                )
