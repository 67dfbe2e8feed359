"""The first pass: keeps enough requests of each template, in bounded memory, however long the log is.

An even sample of the whole log would miss a template that few requests use. So requests that belong to no
known group are all kept, and grouped whenever they become many. From then on, each of those groups keeps
only an even sample of its own.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from random import Random

from ondol import limits
from ondol.audit.logged import LoggedRequest
from ondol.audit.recovery.features import phrases_of, shingles_of, size_of
from ondol.audit.recovery.grouping import common, group
from ondol.audit.recovery.index import Index
from ondol.audit.recovery.pattern import ENOUGH, SENTENCE
from ondol.audit.recovery.samples import Sample, with_conversations

MOST_GROUPS = 2_000
FEWEST_KEPT, MOST_KEPT = 10, 100
"""Of a group's requests. Between the two, memory decides."""
_GROUPED_BYTES = 80 * limits.MB
_UNGROUPED, _UNGROUPED_BYTES = 2_000, 32 * limits.MB
_ROUNDS = ((phrases_of, True, 12), (shingles_of, True, 30), (phrases_of, False, 60))
"""The features, whether a conversation counts once, and the fewest characters that make a group."""
_FEW_LEFT = 50
_THIN = 200
"""Characters. A group that shares fewer, such as only `Question:`, may hide templates not yet seen enough."""


@dataclass(eq=False)
class SampledGroup:
    samples: list[Sample]
    core: set[str]
    """The phrases that all of its samples hold."""
    seen: int

    @cached_property
    def is_thin(self) -> bool:
        return size_of(self.core) < _THIN


def sample_groups(requests: Iterable[LoggedRequest]) -> list[SampledGroup]:
    sampler = _Sampler()
    for request in requests:
        sampler.add(request)
    sampler.regroup()
    return sampler.groups


class _Sampler:
    def __init__(self) -> None:
        self.groups: list[SampledGroup] = []
        self._index = Index[SampledGroup]({})
        self._kept = MOST_KEPT
        self._ungrouped: list[Sample] = []
        self._ungrouped_bytes = 0
        self._in_thin_groups = 0
        self._chance = 1.0
        """That an ungrouped request is kept. It falls in a log with little that repeats."""
        self._random = Random(0)

    def add(self, request: LoggedRequest) -> None:
        phrases = set(phrases_of(request))
        for each in self._index.candidates(phrases):
            if each.core and each.core <= phrases:
                if each.is_thin:
                    self._in_thin_groups += 1
                    if self._random.randrange(self._in_thin_groups) < _UNGROUPED:
                        break
                each.seen += 1
                if len(each.samples) < self._kept:
                    each.samples.append(Sample.of(request))
                elif (at := self._random.randrange(each.seen)) < len(each.samples):
                    each.samples[at] = Sample.of(request)
                return
        if self._random.random() < self._chance:
            self._ungrouped.append(sample := Sample.of(request))
            self._ungrouped_bytes += sample.size
            if self._fullness() >= 1:
                self.regroup()

    def _fullness(self) -> float:
        return max(len(self._ungrouped) / _UNGROUPED, self._ungrouped_bytes / _UNGROUPED_BYTES)

    def regroup(self) -> None:
        samples = with_conversations(
            [*(one for each in self.groups for one in each.samples), *self._ungrouped]
        )
        known = len(self.groups)
        groups, ungrouped = _grouped(samples)
        groups = sorted(groups, key=lambda each: -each.seen)[:MOST_GROUPS]
        self._kept = _GROUPED_BYTES // sum((each.samples[0].size for each in groups), 1)
        self._kept = max(FEWEST_KEPT, min(MOST_KEPT, self._kept))
        for each in groups:
            each.samples = self._thinned(each.samples)
        self.groups, self._index = groups, Index({each: each.core for each in groups})
        self._keep_ungrouped(ungrouped)
        if self._fullness() > 0.5:
            self._keep_ungrouped(self._random.sample(ungrouped, len(ungrouped) // 2))
            self._chance /= 1 if len(groups) > known else 2

    def _keep_ungrouped(self, samples: list[Sample]) -> None:
        self._ungrouped, self._ungrouped_bytes = samples, sum(sample.size for sample in samples)

    def _thinned(self, samples: list[Sample]) -> list[Sample]:
        """One step of each conversation is kept before a second of any."""
        if len(samples) <= self._kept:
            return samples
        samples = self._random.sample(samples, len(samples))
        firsts = {sample.conversation: sample for sample in samples}
        return sorted(samples, key=lambda each: firsts[each.conversation] is not each)[: self._kept]


def _grouped(samples: list[Sample]) -> tuple[list[SampledGroup], list[Sample]]:
    """The groups, and the samples that are in none.

    What phrases leave is tried by its words. Last come requests too few to recover any text from, or steps of
    too few conversations, since those too can be measured and priced.
    """
    groups = []
    for features_of, by_conversation, least in _ROUNDS:
        features = [list(map(sys.intern, features_of(each.request))) for each in samples]
        conversations = [each.conversation if by_conversation else at for at, each in enumerate(samples)]
        found = group(features, conversations, ENOUGH if by_conversation or len(samples) > _FEW_LEFT else 2)
        found = [each for each in found if _is_enough(common([features[at] for at in each]), least)]
        for indexes in found:
            members = [samples[at] for at in indexes]
            core = common([phrases_of(each.request) for each in members]) - {""}
            groups.append(SampledGroup(members, core, len(members)))
        taken = {at for indexes in found for at in indexes}
        samples = [each for at, each in enumerate(samples) if at not in taken]
    return groups, samples


def _is_enough(shared: set[str], least: int) -> bool:
    """A label is a sign of a template, however short it is."""
    return sum(map(len, shared)) >= least or (least < SENTENCE and any(each.endswith(":") for each in shared))
