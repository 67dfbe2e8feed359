"""Which of a template's requests belong to one conversation."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from ondol.audit.pricing.records import RequestRecord

K = TypeVar("K", bound=Hashable)


def conversations_of(records: Sequence[RequestRecord]) -> list[int]:
    """A number for each record's conversation, in any order of the records.

    The log may name it. If not, a request follows the one whose history its own begins with. Where old turns
    are dropped, it follows the one that ends with its own exchange before last. A first turn has no history,
    so it is known by its last message or by a value that no other first turn has.
    """
    dialogues = {at: each.dialogue for at, each in enumerate(records) if each.dialogue}
    by_history = _unique(
        (key, at)
        for at, each in dialogues.items()
        for key in {each.key, *(end.key for end in each.ends[-1:])}
    )
    by_exchange = _unique((each.last_exchange, at) for at, each in dialogues.items() if each.replies)
    openers = _unique(
        (value, at)
        for at, each in dialogues.items()
        if not each.replies
        for value in {*(records[at].digests or ())}
    )
    named: dict[int, int] = {}
    earlier = list(range(len(records)))

    def first_of(at: int) -> int:
        while earlier[at] != at:
            earlier[at] = earlier[earlier[at]]
            at = earlier[at]
        return at

    for at, record in enumerate(records):
        if record.session is not None:
            earlier[at] = named.setdefault(record.session, at)
        elif (dialogue := record.dialogue) and dialogue.replies:
            found = [by_history.get(end.key) for end in reversed(dialogue.ends)]
            if dialogue.replies == 1:
                found += map(openers.get, (*dialogue.opening, *(record.digests or ())))
            else:
                found.append(by_exchange.get(dialogue.exchange_before))
            earlier[at] = next((each for each in found if each is not None and first_of(each) != at), at)
    return [first_of(at) for at in range(len(records))]


def _unique(pairs: Iterable[tuple[K, int]]) -> dict[K, int | None]:
    """A key that several have, as that of a greeting, tells nothing."""
    found: dict[K, int | None] = {}
    for key, at in pairs:
        found[key] = None if key in found else at
    return found
