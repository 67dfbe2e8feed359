"""Cuts texts into what comes before a list, its items, and what follows it.

Where each item begins is known, but not where the last one ends. The other items show how an item closes,
such as with `</doc>` and a blank line. What the last item lacks of that is the separator.
"""

from typing import NamedTuple

from ondol.audit.recovery.alignment import common_end, common_start
from ondol.audit.recovery.pattern import Column


class Listing(NamedTuple):
    head: Column
    items: Column
    separator: str
    rest: Column


def cut_list(column: Column, starts: dict[str, list[int]]) -> Listing:
    """`starts` has the offsets of the items in each text that has any."""
    head, rest = dict(column), dict.fromkeys(column, "")
    items: Column = {}
    lasts: Column = {}
    for key, text in column.items():
        if at := starts.get(text):
            head[key], lasts[key] = text[: at[0]], text[at[-1] :]
            items |= {(*key, nth): text[start : at[nth + 1]] for nth, start in enumerate(at[:-1])}
    separator, ends = _ends(lasts, set(items.values()))
    items = {key: text.removesuffix(separator) for key, text in items.items()}
    for key, text in lasts.items():
        items[*key, len(starts[column[key]]) - 1], rest[key] = text[: ends[key]], text[ends[key] :]
    # Where the list is empty, the text that follows it elsewhere is still in the head.
    after, *others = {rest[key] for key in lasts}
    if not others and all(text.endswith(after) for text in column.values()):
        head |= {key: column[key].removesuffix(after) for key in column if key not in lasts}
        rest = dict.fromkeys(column, after)
    return Listing(head, items, separator, rest)


def _ends(lasts: Column, others: set[str]) -> tuple[str, dict[tuple[int, ...], int]]:
    """The separator, and where each last item ends."""
    closing = common_end(others)
    mark = closing.rstrip(", \n")
    if mark and all(mark in text for text in lasts.values()):
        closing = closing[len(mark) :]
        ends = {key: text.rindex(mark) + len(mark) for key, text in lasts.items()}
    elif not any("\n" in text.removesuffix(closing) for text in others):
        ends = {key: len(text.partition("\n")[0]) for key, text in lasts.items()}
    else:
        after = common_end(set(lasts.values()))
        ends = {key: len(text) - len(after) for key, text in lasts.items()}
    also_last = len(common_start({closing, *(text[ends[key] :] for key, text in lasts.items())}))
    return closing[also_last:], {key: end + also_last for key, end in ends.items()}
