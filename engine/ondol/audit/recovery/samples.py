"""A request that the first pass keeps, and which of those are steps of one conversation."""

import sys
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import orjson

from ondol.audit.logged import LoggedMessage, LoggedRequest

MOST_MESSAGES = 100
"""Of a template's own, on each side of its history."""
_BYTES_PER_JSON_BYTE = 5


class Sample(NamedTuple):
    request: LoggedRequest
    size: int
    """Roughly, its bytes in memory."""
    conversation: int = 0

    @classmethod
    def of(cls, request: LoggedRequest) -> "Sample":
        """Without what no template could have written."""
        messages = [
            LoggedMessage(each.role, "" if each.role == "tool" else each.text, {}, _digests(each.files))
            for each in request.messages
        ]
        size = sum(sys.getsizeof(each.text) + 200 for each in messages)
        size += _BYTES_PER_JSON_BYTE * len(orjson.dumps([request.tools, request.settings]))
        return cls(LoggedRequest(request.model, messages, request.tools, request.settings, request.at), size)


def _digests(files: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(str(hash(each)) for each in files)


def with_conversations(samples: list[Sample]) -> list[Sample]:
    """Thirty steps of one agent all hold its task, but that is no sign of fixed text.

    Steps begin with the same user message, or add to it, and no two have the same length. So the second
    request with one beginning and one length belongs to a second conversation, unless it is a repeat.
    """
    openings = [
        next((each.text for each in one.request.messages if each.role == "user"), "") for one in samples
    ]
    beginnings: dict[str, str] = {}
    for earlier, text in pairwise(["", *sorted(set(openings))]):
        beginnings[text] = beginnings[earlier] if earlier and text.startswith(earlier) else text
    numbered = []
    lengths = Counter[tuple[str, int]]()
    conversations: dict[int, int] = {}
    for sample, opening in zip(samples, openings, strict=True):
        messages = sample.request.messages
        whole = hash(tuple((message.text, message.files) for message in messages))
        if whole not in conversations:
            lengths[opening, len(messages)] += 1
            conversations[whole] = hash((beginnings[opening], lengths[opening, len(messages)]))
        numbered.append(sample._replace(conversation=conversations[whole]))
    return numbered


def one_of_each_conversation(samples: Iterable[Sample]) -> list[Sample]:
    return list({sample.conversation: sample for sample in samples}.values())
