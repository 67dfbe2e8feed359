"""Token counts. They are estimates for every model: the encoding is o200k_base."""

from collections.abc import Iterable


def count_each(texts: Iterable[str]) -> list[int]:
    import toktok  # Here, as its vocabulary takes 64 MB that a render never needs.

    counts: list[int] = toktok.batch_count(texts, "o200k_base", threads=1)
    return counts


def count_tokens(text: str) -> int:
    return count_each([text])[0]
