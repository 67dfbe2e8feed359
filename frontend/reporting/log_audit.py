"""An audit's report, as the Import page shows it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from frontend.diffs import DiffSection, spec_diff
from ondol.audit.report import Group, Price
from ondol.jsontext import Json
from templates_app.transfer.audit_protocol import AuditStep
from templates_app.transfer.request_logs import FoundTemplate

_TAG = re.compile(r"(\{\{.{0,300}?\}\}|\{%.{0,300}?%\})", re.DOTALL)
_KEPT_CHARACTERS = 240
_MOST_TAGS = 100


class Bar(NamedTuple):
    label: str
    price: Price
    share: float
    """Of the dearest of the three. With no price, of the input that is not read from the cache."""


class ShownGroup(NamedTuple):
    group: Group
    bars: list[Bar]
    messages: list[tuple[str, list[tuple[str, str]]]]
    """Each one's role, and its pieces by kind: `text`, `tag` or `fold`."""
    fix: list[DiffSection]
    cases: int
    to_save: str
    """JSON that the browser sends back as it is, since parsing it there would reorder a schema's keys."""


def shown_report(step: AuditStep) -> dict[str, Any]:
    if not (report := step.report):
        return {"failure": step.failure}
    return {
        "report": report,
        "count": step.groups,
        "groups": [_shown(*pair) for pair in zip(report.groups, step.cases, strict=True)],
    }


def _shown(group: Group, cases: list[Json]) -> ShownGroup:
    dearest = max(price.cost_usd or 0 for price in group.prices.values())
    bars = [
        Bar(label, price, (price.cost_usd or 0) / dearest if dearest else 1 - price.token_hit_rate)
        for label, price in group.prices.items()
    ]
    messages = [
        (each["role"], list(_pieces(each["content"])))
        if "role" in each
        else ("messages", [("tag", each["placeholder"])])
        for each in group.spec["messages"]
    ]
    found = FoundTemplate(spec=group.spec, fixed_spec=group.fixed_spec, fix=group.fix, cases=cases)
    fix = spec_diff(group.spec, group.fixed_spec) if group.fixed_spec else []
    return ShownGroup(group, bars, messages, fix, len(cases), found.model_dump_json())


def _pieces(source: str) -> Iterator[tuple[str, str]]:
    """The middle of long fixed text is left out, so that the variables are in view."""
    for at, piece in enumerate(_TAG.split(source, _MOST_TAGS)):
        if at % 2:
            yield "tag", piece
        elif len(piece) <= 3 * _KEPT_CHARACTERS:
            yield "text", piece
        else:
            yield "text", piece[:_KEPT_CHARACTERS]
            yield "fold", f"{len(piece) - 2 * _KEPT_CHARACTERS:,} more characters"
            yield "text", piece[-_KEPT_CHARACTERS:]
