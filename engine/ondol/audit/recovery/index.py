"""Finds, among many groups, the few that a request could belong to."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from heapq import nsmallest
from itertools import chain
from typing import Generic, TypeVar

from ondol.audit.recovery.features import size_of

Key = TypeVar("Key")

_PROBES = 3


class Index(Generic[Key]):
    """`cores` has the phrases that all of a group's samples hold. Its rarest few lead to the group."""

    def __init__(self, cores: Mapping[Key, set[str]]) -> None:
        self.cores = cores
        self._ranks = {key: at for at, key in enumerate(sorted(cores, key=lambda key: -size_of(cores[key])))}
        self._by_probe: dict[str, list[Key]] = defaultdict(list)
        self._unprobed = [key for key, core in cores.items() if not core]
        groups = Counter(chain.from_iterable(cores.values()))
        for key, core in cores.items():
            for probe in nsmallest(_PROBES, core, lambda phrase: (groups[phrase], -len(phrase), phrase)):
                self._by_probe[probe].append(key)

    def candidates(self, phrases: set[str]) -> list[Key]:
        """The group with the most text comes first, since a shorter template may be part of a longer."""
        probed = map(self._by_probe.__getitem__, self._by_probe.keys() & phrases)
        return sorted({*self._unprobed, *chain.from_iterable(probed)}, key=self._ranks.__getitem__)

    def share(self, key: Key, phrases: set[str]) -> float:
        """How much of the group's text is among the phrases."""
        core = self.cores[key]
        return 1.0 if core <= phrases else sum(map(len, core & phrases)) / sum(map(len, core), 1)
