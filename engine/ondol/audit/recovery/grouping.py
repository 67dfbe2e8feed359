"""Sorts samples into groups, one for each template.

Phrases that stand in exactly the same samples were most likely written together, and make a *block*. A
template's own text is a block. So is a partial that several templates share, an optional part, and a value
that recurs, such as a tenant's rules. Blocks nest: the partial's samples hold the template's, which hold the
tenant's. Grouping builds that tree, and cuts it where the blocks below look like templates of their own.

A log cannot always tell. Two templates that differ in one paragraph look just like one with a branch or a
variable, and come back as that. A template that is all one `if` and `else` comes back as two.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ondol.audit.recovery.features import EDGE
from ondol.audit.recovery.pattern import ENOUGH

_LONGEST_COUNTED = 200
_SENTENCE = 30
_MOST_COMPARED = 300

Features = Sequence[list[str]]
Group = tuple[int, ...]
"""The indexes of its samples, in order."""


@dataclass(eq=False)
class _Block:
    samples: Group
    features: set[str] = field(default_factory=set)
    likeness: int = 0
    children: list["_Block"] = field(default_factory=list)


def group(features: Features, conversations: Sequence[int]) -> list[Group]:
    """A sample may be in none."""
    return _Grouping(features, conversations).within(tuple(range(len(features))))


def _blocks(samples: Group, features: Features, conversations: Sequence[int]) -> list[_Block]:
    counts = Counter(chain.from_iterable(set(features[at]) for at in samples))
    holders: dict[str, list[int]] = {feature: [] for feature, count in counts.items() if count >= ENOUGH}
    for at in samples:
        for feature in holders.keys() & features[at]:
            holders[feature].append(at)
    by_samples: dict[Group, list[str]] = defaultdict(list)
    for feature, held in holders.items():
        if feature.strip(f" {EDGE}"):
            by_samples[tuple(held)].append(feature)
    blocks = [
        _Block(held, set(own))
        for held, own in by_samples.items()
        if len({conversations[at] for at in held}) >= ENOUGH
    ]
    for block in blocks:
        block.likeness = _likeness(block, features[block.samples[0]], counts)
    return blocks


def _likeness(block: _Block, example: list[str], counts: Counter[str]) -> int:
    """How much it looks like a template: text in several places and at the edges, and not one long run."""
    runs = groupby(example, lambda feature: counts[feature] >= len(block.samples))
    lengths = (
        sum(len(each) for each in run if each in block.features) for is_common, run in runs if is_common
    )
    edges = sum(EDGE in feature for feature in block.features)
    return sum(min(length, _LONGEST_COUNTED) for length in lengths) + edges * _LONGEST_COUNTED // 2


def _tree(samples: Group, blocks: list[_Block]) -> _Block:
    """Where two blocks overlap and neither holds the other, the one less like a template is left out."""
    around: dict[int, list[_Block]] = {at: [] for at in samples}
    accepted = []
    for block in sorted(blocks, key=lambda each: (-each.likeness, each.samples)):
        shared = Counter(chain.from_iterable(map(around.__getitem__, block.samples)))
        if all(count in (len(other.samples), len(block.samples)) for other, count in shared.items()):
            accepted.append(block)
            for at in block.samples:
                around[at].append(block)
    root = _Block(samples)
    innermost = dict.fromkeys(samples, root)
    for block in sorted(accepted, key=lambda each: -len(each.samples)):
        innermost[block.samples[0]].children.append(block)
        for at in block.samples:
            innermost[at] = block
    return root


def common(features: Features) -> set[str]:
    return set(features[0]).intersection(*features[1:])


def size_of(features: Iterable[str]) -> int:
    return sum(len(feature) for feature in features if EDGE not in feature)


class _Own(NamedTuple):
    """The text that a block has beyond the block around it."""

    size: int
    places: int
    """The stretches of it, between shared text, that are more than a name or a date."""
    is_like_values: bool


class _Grouping:
    def __init__(self, features: Features, conversations: Sequence[int]) -> None:
        self._features, self._conversations = features, conversations

    def within(self, samples: Group) -> list[Group]:
        root = _tree(samples, _blocks(samples, self._features, self._conversations))
        return [each for child in root.children for each in self._templates(child)]

    def _common(self, samples: Group) -> set[str]:
        return common([self._features[at] for at in samples])

    def _templates(self, block: _Block) -> list[Group]:
        shared = self._common(block.samples)
        size = size_of(shared)
        others, is_several = [], False
        for child in block.children:
            groups, own = self._templates(child), self._own(child, block, shared)
            is_own = not own.is_like_values and own.size > (size / 10 if own.places > 1 else 2 * size)
            if is_own or len(groups) > 1:
                others.append(groups)
                # Alone, it could be an optional part.
                is_several |= len(groups) > 1 or size < _SENTENCE or (own.places > 1 and own.size > size)
        taken = {at for groups in others for each in groups for at in each}
        if not taken or not (is_several or len(others) > 1):
            return [block.samples]
        rest = tuple(at for at in block.samples if at not in taken)
        found = [
            each for each in self.within(rest) if size_of(self._common(each)) >= min(size + 1, _SENTENCE)
        ]
        return [*chain.from_iterable(others), *found]

    def _own(self, block: _Block, around: _Block, shared: set[str]) -> _Own:
        inside = set(block.samples)
        outsider = self._features[next(at for at in around.samples if at not in inside)]
        rivals = [each for each in outsider if each not in shared][:_MOST_COMPARED]
        everywhere = self._common(block.samples)
        example = [each for each in self._features[block.samples[0]] if each.strip() and EDGE not in each]
        # A sentence with a tenant's name in it has a near twin in the other requests.
        own = {
            each
            for each in everywhere - shared
            if not process.extractOne(each, rivals, scorer=fuzz.ratio, score_cutoff=75)
        }
        least = min(_SENTENCE, size_of(shared) // 8 + 5)
        places, unlabelled, has_holes, last = 0, 0, False, ""
        for is_shared, run in groupby(
            example, lambda each: each in shared and (len(each) > 12 or each[-1] in ":>")
        ):
            texts = list(run)
            if is_shared:
                last = texts[-1]
            elif size_of(own.intersection(texts)) >= least:
                places += 1
                unlabelled += not (last.endswith((":", ">")) or last.startswith("#"))
                fixed = "".join("f" if each in everywhere else "v" for each in texts)
                has_holes |= "fv" in fixed and (
                    "v" in fixed.strip("v") or any(each[-1] == ":" for each in own.intersection(texts))
                )
        is_like_values = not has_holes and (
            unlabelled == 0 < places or (unlabelled == 1 < places and example[0] in shared)
        )
        return _Own(size_of(own), places, is_like_values)
