"""Some requests have text that the others lack. Is that another template, or a branch or a value in this one?

A log cannot always tell. Two templates that differ in one paragraph look just like one with a branch, and
come back as that. A template that is nearly all one `if` and `else` comes back as two.
"""

import re
from collections import Counter
from math import inf
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from ondol.audit.recovery.features import EDGE, size_of
from ondol.audit.recovery.pattern import SENTENCE

_NAME = 16
_MOST_COMPARED = 300
_MOST_USES_OF_A_FLAG = 4


class Difference(NamedTuple):
    size: int
    """The characters of the text."""
    places: int
    """The stretches of it, between shared text."""
    unlabelled: int
    """Those that do not directly follow a label or a tag."""
    has_holes: bool
    opens: bool
    closes: bool
    """Whether it is the first of the request's fixed text, and whether the last."""
    is_framed: bool
    """Whether there is shared text on both sides."""

    @classmethod
    def of(
        cls, example: list[str], everywhere: set[str], shared: set[str], others: list[list[str]]
    ) -> "Difference":
        """`example` is one of these requests, which all hold `everywhere`. The `others` hold `shared`."""
        rivals = [each for each in others[0] if each not in shared][:_MOST_COMPARED]
        beyond = everywhere - shared
        # What many of the others have too is a common phrase of the values.
        elsewhere = Counter(each for other in others for each in beyond.intersection(other))
        own = {each for each in beyond if 4 * elsewhere[each] <= len(others) and not _has_twin(each, rivals)}
        # A value that is printed twice is in one place.
        firsts = dict(zip(reversed(example), range(len(example) - 1, -1, -1), strict=True))
        example = [
            each
            for at, each in enumerate(example)
            if each.strip() and EDGE not in each and (each not in beyond or firsts[each] == at)
        ]
        kinds = "".join(_kind(each, shared, own, everywhere) for each in example)
        least = min(SENTENCE, size_of(shared) // 8 + 5)
        places = [
            found.span()
            for found in re.finditer("[ov-]+", kinds)
            if size_of(own.intersection(example[found.start() : found.end()])) >= least
        ]
        labels = (at for at, each in enumerate(example) if each.rstrip().endswith(":"))
        return cls(
            size=size_of(own),
            places=len(places),
            unlabelled=sum(not re.match("l-*o", kinds[max(0, start - 1) :]) for start, _ in places),
            has_holes=any(re.search("o-*v[v-]*o", kinds[start:end]) for start, end in places)
            or any(kinds.startswith("ov", at) for at in labels),
            opens=bool(example) and example[0] in beyond,
            closes=bool(re.search("o[v-]*$", kinds)),
            is_framed=bool(places) and places[0][0] > 0 and places[-1][1] < len(kinds),
        )

    def is_other_template(self, shared: int, rivals: int) -> bool:
        """`shared` is the size of the text in common. `rivals` counts this difference and the others."""
        if not self.size or self._is_like_values(shared, rivals):
            return False
        return shared < SENTENCE or self.size > shared * self._telling_share(rivals)

    def _is_like_values(self, shared: int, rivals: int) -> bool:
        """A value has no holes and stands in a frame, mostly behind a label. It is often one of many."""
        if self.has_holes or not (self.is_framed or shared > 3 * SENTENCE):
            return False
        if not self.unlabelled:
            return self.places <= 1 or rivals > 2
        return rivals > 2 and self.unlabelled == 1 and self.size < 2 * shared

    def _telling_share(self, rivals: int) -> float:
        """How large it must be beside the shared text. The less it is shaped like a branch, the smaller.

        The figures were set on public templates: `benchmarks/recovery.py` shows what a change does.
        """
        is_spread = self.places > 1
        if rivals == 1:  # It could be an optional part.
            return 2 if self.opens or is_spread else inf
        if (self.has_holes and (self.closes or rivals > 2)) or (self.opens and self.closes and is_spread):
            return 0.02
        if (self.opens and is_spread) or self.places > _MOST_USES_OF_A_FLAG:
            return 0.25
        if self.unlabelled > 1 or not self.is_framed:
            return 1
        return 2 if is_spread else 4


def _has_twin(phrase: str, rivals: list[str]) -> bool:
    """As a sentence has that holds a tenant's name."""
    most = min(_NAME, len(phrase) // 2)
    return bool(process.extractOne(phrase, rivals, scorer=Levenshtein.distance, score_cutoff=most))


def _kind(feature: str, shared: set[str], own: set[str], everywhere: set[str]) -> str:
    """A shared label, other shared text, own text, what varies, or a dash for text that says too little."""
    if feature in shared and (feature.rstrip().endswith((":", ">")) or feature.startswith("#")):
        return "l"
    if feature in shared and len(feature) > 12:
        return "s"
    return "o" if feature in own else "-" if feature in everywhere else "v"
