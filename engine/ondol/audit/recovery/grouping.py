"""Sorts samples into groups, one for each template.

Phrases that stand in exactly the same samples were most likely written together, and make a *block*. A
template's own text is a block. So is a partial that several templates share, an optional part, and a value
that recurs, such as a tenant's rules. Blocks nest: the partial's samples hold the template's, which hold the
tenant's. Grouping builds that tree, and cuts it where the blocks below look like templates of their own.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby, islice
from math import isqrt

from ondol.audit.recovery.difference import Difference
from ondol.audit.recovery.features import EDGE, size_of
from ondol.audit.recovery.pattern import SENTENCE

_LONGEST_COUNTED = 200
_EXAMPLES, _OUTSIDERS = 5, 10
_DEEPEST = 20

Features = Sequence[list[str]]
Indexes = tuple[int, ...]
"""Of samples, in order."""


@dataclass(eq=False)
class _Block:
    samples: Indexes
    features: set[str] = field(default_factory=set)
    likeness: int = 0
    crossings: int = 0
    """The blocks of like size that it partly overlaps, as passages do that are retrieved in any mix."""
    children: list["_Block"] = field(default_factory=list)

    @cached_property
    def size(self) -> int:
        return size_of(self.features)


def group(features: Features, conversations: Sequence[int], fewest: int) -> list[Indexes]:
    """A group has at least the `fewest` conversations. A sample may be in none."""
    return _Grouping(features, conversations, fewest).within(tuple(range(len(features))))


def _blocks(samples: Indexes, features: Features, conversations: Sequence[int], fewest: int) -> list[_Block]:
    counts = Counter(chain.from_iterable(set(features[at]) for at in samples))
    holders: dict[str, list[int]] = {feature: [] for feature, count in counts.items() if count >= fewest}
    for at in samples:
        for feature in holders.keys() & features[at]:
            holders[feature].append(at)
    by_samples: dict[Indexes, list[str]] = defaultdict(list)
    for feature, held in holders.items():
        if feature.strip(f" {EDGE}"):
            by_samples[tuple(held)].append(feature)
    blocks = [
        _Block(held, set(own))
        for held, own in by_samples.items()
        if len({conversations[at] for at in held}) >= fewest
    ]
    for block in blocks:
        block.likeness = _likeness(block, [features[at] for at in block.samples[:_EXAMPLES]], counts)
    return blocks


def _likeness(block: _Block, examples: Features, counts: Counter[str]) -> int:
    """How much it looks like a template: text in several places, at the edges, and as labels before values.

    The least example counts. A document that goes through several templates looks like that only in some.
    """
    own, everywhere = block.features, common(examples)

    def in_one(example: list[str]) -> int:
        example = [each for each in example if each.strip() and EDGE not in each]
        runs = [list(run) for is_fixed, run in groupby(example, everywhere.__contains__) if is_fixed]
        places = sum(min(_LONGEST_COUNTED, size_of(own.intersection(run))) for run in runs)
        labels = sum(run[-1] in own and run[-1].endswith((":", ">")) for run in runs)
        fixed = [each for each in example if len(each) > 8 and 3 * counts[each] >= len(block.samples)]
        return places + _LONGEST_COUNTED * (min(labels, 3) + len(own.intersection(fixed[:1] + fixed[-1:])))

    # Many requests end in a value, so last words count for half.
    edge = max((2 if each.startswith(EDGE) else 1 for each in own if EDGE in each), default=0)
    return min(map(in_one, examples)) + _LONGEST_COUNTED * edge // 2 + 2 * isqrt(block.size)


def _tree(samples: Indexes, blocks: list[_Block]) -> _Block:
    """Where two blocks overlap and neither holds the other, the one less like a template is left out."""
    around: dict[int, list[_Block]] = {at: [] for at in samples}
    accepted = []
    for block in sorted(blocks, key=lambda each: (-each.likeness, each.samples)):
        shared = Counter(chain.from_iterable(map(around.__getitem__, block.samples)))
        crossed = [
            other for other, count in shared.items() if count < min(len(other.samples), len(block.samples))
        ]
        for other in crossed:
            other.crossings += _are_alike(block, other)
        if not crossed:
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


def _are_alike(first: _Block, second: _Block) -> bool:
    sizes, counts = sorted([first.size, second.size]), sorted([len(first.samples), len(second.samples)])
    return sizes[0] > _LONGEST_COUNTED and sizes[1] < 3 * sizes[0] and counts[1] < 3 * counts[0]


def common(features: Features) -> set[str]:
    return set(features[0]).intersection(*features[1:])


class _Grouping:
    def __init__(self, features: Features, conversations: Sequence[int], fewest: int) -> None:
        self._features, self._conversations, self._fewest = features, conversations, fewest

    def within(self, samples: Indexes) -> list[Indexes]:
        root = _tree(samples, _blocks(samples, self._features, self._conversations, self._fewest))
        return [each for child in root.children for each in self._templates(child)]

    def _common(self, samples: Indexes) -> set[str]:
        return common([self._features[at] for at in samples])

    def _templates(self, block: _Block, depth: int = 0) -> list[Indexes]:
        if depth > _DEEPEST:  # The steps of one run nest as deep as it is long.
            return [block.samples]
        shared = self._common(block.samples)
        size = size_of(shared)
        differences = {
            child: self._difference(child, block, shared) for child in block.children if child.crossings < 2
        }
        rivals = sum(each.size > 0 for each in differences.values())
        below = ((self._templates(child, depth + 1), each) for child, each in differences.items())
        others = [groups for groups, each in below if len(groups) > 1 or each.is_other_template(size, rivals)]
        if not others:
            return [block.samples]
        taken = {at for groups in others for each in groups for at in each}
        rest = self.within(tuple(at for at in block.samples if at not in taken))
        # What is left may have nothing in common but an opening such as "You are".
        least = min(size + 1, SENTENCE)
        return [
            *chain.from_iterable(others),
            *(each for each in rest if size_of(self._common(each)) >= least),
        ]

    def _difference(self, block: _Block, around: _Block, shared: set[str]) -> Difference:
        inside = set(block.samples)
        others = islice((self._features[at] for at in around.samples if at not in inside), _OUTSIDERS)
        return Difference.of(
            self._features[block.samples[0]], self._common(block.samples), shared, list(others)
        )
