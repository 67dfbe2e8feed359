"""Puts the patterns of neighbouring columns together, without borders that only chance drew."""

from ondol.audit.recovery.pattern import ENOUGH, SENTENCE, Hole, Pattern


def joined(pattern: Pattern) -> Pattern:
    result: Pattern = []
    for part in pattern:
        match result[-2:], part:
            case [*_, str(last)], str():
                result[-1] = last + part
            case [*_, Hole() as last], Hole():
                result[-1] = _one_hole(last, "", part)
            case [Hole() as last, str(between)], Hole() if _may_be_chance(last, between, part):
                result[-2:] = [_one_hole(last, between, part)]
            case _ if part:
                result.append(part)
    return result


def _one_hole(first: Hole, between: str, second: Hole) -> Hole:
    return Hole({key: text + between + second.column[key] for key, text in first.column.items()})


def _may_be_chance(first: Hole, between: str, second: Hole) -> bool:
    """A value's own punctuation can be regular, and a few long values always have some words in common."""
    if not between.strip(" .,"):
        return True
    pairs = {(text, second.column[key]) for key, text in first.column.items()}
    change_together = len(pairs) <= min(len(set(side)) for side in zip(*pairs, strict=True)) + 1
    if not change_together or 2 * len(pairs) > len(first.column) or len(between) >= SENTENCE:
        return False
    is_long = any(len(text) > 3 * SENTENCE for pair in pairs for text in pair)
    return not between.strip(" .\n") or (is_long and len(pairs) < 2 * ENOUGH)
