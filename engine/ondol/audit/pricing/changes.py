"""How often each variable really changes.

A variable is `rarely` if its values come back in other conversations, and `session` if they come back at all.
One breakpoint serves all the variables of a tier, so it is their values taken together that must come back.
Four variables with five values each may make 625 prefixes. So the largest variables are taken first, and
another joins them only if the combinations stay few.
"""

from collections.abc import Sequence

from ondol.audit.pricing.conversations import conversations_of
from ondol.audit.pricing.recording import Recorder, digest
from ondol.audit.pricing.records import RequestRecord
from ondol.audit.report import Changes, MeasuredVariable
from ondol.economics.planner import ENOUGH_REQUESTS
from ondol.rules.declarations import looks_faster_than
from ondol.tiers import Tier

MOST_RARE_VALUES = 200
CONVERSATIONS_PER_RARE_VALUE = 3
REPEATS_OF_A_SESSION = 0.4
"""The share of requests whose values came before. A breakpoint pays from about 0.22."""
STEADY_IN_A_SESSION = 0.9
"""The share of later turns that keep the values."""
ENOUGH_LATER_TURNS = 5

_NEARLY_ALL = 0.9
_EMPTY = frozenset(map(digest, (None, "", [])))


def _is_new_when_given(values: Sequence[int]) -> bool:
    """An optional note is empty again and again, but that does not make it slow."""
    given = [each for each in values if each not in _EMPTY]
    return 1 < len(given) < len(values) and len(set(given)) > len(given) * _NEARLY_ALL


def measure(recorder: Recorder, records: Sequence[RequestRecord]) -> list[MeasuredVariable]:
    """`records` are those that the template reproduces."""
    count, conversations = len(records), conversations_of(records)
    separate = len(set(conversations))
    later_turns = count - separate
    rows = [each.digests for each in records if each.digests]
    columns = [[row[slot] for row in rows] for slot in range(len(recorder.names))]
    clocks = {name for name in recorder.names if recorder.shakes.kind_of(name) == "clock"}
    sizes = [sum(each.sizes[slot] for each in records) for slot in range(len(columns))]

    def is_steady(values: Sequence[int]) -> bool:
        switches = len(set(zip(conversations, values, strict=True))) - separate
        return switches <= later_turns * (1 - STEADY_IN_A_SESSION)

    def is_rare(values: Sequence[int], name: str) -> bool:
        most = min(MOST_RARE_VALUES, separate / CONVERSATIONS_PER_RARE_VALUE)
        return separate >= ENOUGH_REQUESTS and len(set(values)) <= most and name not in clocks

    def is_of_session(values: Sequence[int], name: str) -> bool:
        if later_turns >= ENOUGH_LATER_TURNS:
            return is_steady(values)
        most = count * (1 - REPEATS_OF_A_SESSION)
        return count >= ENOUGH_REQUESTS and len(set(values)) <= most and name not in clocks

    found: dict[str, Changes] = {}
    together = [0] * count
    tiers: tuple[Changes, ...] = "rarely", "session"
    for changes, fits in zip(tiers, (is_rare, is_of_session), strict=True):
        for slot in sorted(range(len(columns)), key=lambda slot: -sizes[slot]):
            name = recorder.names[slot]
            if name in found or looks_faster_than(Tier[changes.upper()], recorder.compiled.inputs[name]):
                continue
            if _is_new_when_given(columns[slot]):
                continue
            joined = list(map(hash, zip(together, columns[slot], strict=True)))
            if fits(joined, name):
                found[name], together = changes, joined

    seen = f"{count:,} requests" + (
        f" of {separate:,} conversation{'s' * (separate > 1)}" if later_turns else ""
    )
    seen += ", which is too few to tell" if count < ENOUGH_REQUESTS else ""
    values = {name: len(set(column)) for name, column in zip(recorder.names, columns, strict=True)}
    return [
        MeasuredVariable(
            name=name,
            changes=found.get(name, "request"),
            evidence=f"{values[name]:,} value{'s' * (values[name] != 1)} in {seen}",
        )
        for name in recorder.names
    ]
