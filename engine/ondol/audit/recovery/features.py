"""The pieces of a request by which it is grouped with others, and later given to its template."""

from collections.abc import Iterable

from ondol.audit.logged import LoggedRequest

EDGE = "\0"
"""Opens a feature that is the first words of a message, or closes one that is its last."""
_OTHER_ENDS = ">。：」"
_EDGE_CHARACTERS = 60
_LONGEST_READ = 50_000


def _texts(request: LoggedRequest) -> list[str]:
    """Of the messages that a template is most likely to have written: not a history's."""
    messages = request.messages
    texts = []
    for message in messages:
        texts.append(message.text)
        if message.role != "system":
            break
    if len(texts) < len(messages) and messages[-1].role in ("user", "system"):
        texts.append(messages[-1].text)
    return [
        text if len(text) < 2 * _LONGEST_READ else f"{text[:_LONGEST_READ]}\n{text[-_LONGEST_READ:]}"
        for text in texts
    ]


def phrases_of(request: LoggedRequest) -> list[str]:
    """Its lines, cut at each sentence and label, in their order. It takes a few microseconds a kilobyte."""
    phrases = []
    for text in _texts(request):
        first, last = text[:_EDGE_CHARACTERS].split(None, 2)[:2], text[-_EDGE_CHARACTERS:].split()[-2:]
        phrases.append(EDGE + " ".join(first)[:16])
        lines = text.replace(". ", ".\n").replace(": ", ":\n")
        for end in _OTHER_ENDS:
            lines = lines.replace(end, end + "\n")
        phrases += lines.split("\n")
        phrases.append(" ".join(last)[-16:] + EDGE)
    return phrases


def shingles_of(request: LoggedRequest) -> list[str]:
    """Each word with the two after it. They find a template that has a variable in every sentence."""
    shingles: list[str] = []
    for text in _texts(request):
        words = (text if len(text) < 2000 else f"{text[:1000]} {text[-1000:]}").split(" ")
        shingles += map(" ".join, zip(words, words[1:], words[2:], strict=False))
    return shingles


def size_of(features: Iterable[str]) -> int:
    return sum(len(feature) for feature in features if EDGE not in feature)
