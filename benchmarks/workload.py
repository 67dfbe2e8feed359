"""The prompt that benchmarks use: a 60 KB fixed instruction and an 8 KB post."""

from itertools import count
from random import Random
from typing import Any

MODEL = "anthropic:claude-sonnet-5-5"
_WORDS = "the a post topic neighbour park lost found sale notice when then choose only one rule never"


def prose(size: int, seed: int = 0) -> str:
    random, words = Random(seed), _WORDS.split()
    lines = (" ".join(random.choices(words, k=14)).capitalize() + ".\n" for _ in range(size // 40 + 1))
    return "".join(lines)[:size]


INSTRUCTION = prose(60_000)
TAIL = "<post>{{ post }}</post>"
VARIABLES = {"post": prose(8_000, seed=1)}
_serials = count()


def fresh_variables() -> dict[str, str]:
    return {"post": f"{next(_serials)} {VARIABLES['post']}"}


def spec(instruction: str = INSTRUCTION, tail: str = TAIL, model: str = MODEL) -> dict[str, Any]:
    messages = [{"role": "system", "content": instruction}, {"role": "user", "content": tail}]
    return {"model": model, "messages": messages}
