"""Finds the templates that made a log's requests.

`sampling` keeps some requests of each kind, and has `grouping` sort them by template. For each group,
`template` tells the history from the template's own messages, `inference` finds the pattern of each message,
and `naming` names its variables. Afterwards `matching` reads the values out of any request, which also proves
that the template reproduces it.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ondol.audit.logged import LoggedRequest
from ondol.audit.recovery.features import phrases_of
from ondol.audit.recovery.index import Index
from ondol.audit.recovery.sampling import SampledGroup, sample_groups
from ondol.audit.recovery.template import Recovered
from ondol.jsontext import Json

_MOST_OF_IT = 0.7


class Match(NamedTuple):
    template: Recovered
    values: Json | None
    """None for a request that has most of the template's text, but that the template does not reproduce."""


class Templates:
    def __init__(self, groups: list[SampledGroup]) -> None:
        self._index = Index({Recovered(each.samples): each.core for each in groups})
        self.all = list(self._index.cores)
        names = Counter[str]()
        for template in self.all:
            names[template.name] += 1
            if names[template.name] > 1:
                template.name += f"-{names[template.name]}"

    def match(self, request: LoggedRequest) -> Match | None:
        phrases = set(phrases_of(request))
        nearest, most = None, _MOST_OF_IT
        for template in self._index.candidates(phrases):
            share = self._index.share(template, phrases)
            if share >= _MOST_OF_IT and (values := template.values_of(request)) is not None:
                return Match(template, values)
            if share > most and self._index.cores[template]:
                nearest, most = template, share
        return Match(nearest, None) if nearest else None


def recover(requests: Iterable[LoggedRequest]) -> Templates:
    return Templates(sample_groups(requests))
