"""The prompt that benchmarks use: a 60 KB fixed instruction and an 8 KB post."""

from base64 import b64encode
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


def photo(size: int, seed: int = 0) -> str:
    """The header of a JPEG of 1,024 by 768 pixels, and then noise."""
    content = b"\xff\xd8\xff\xc0\x00\x11\x08\x03\x00\x04\x00" + Random(seed).randbytes(size)
    return f"data:image/jpeg;base64,{b64encode(content).decode()}"


def with_tools(count: int, instruction: str = INSTRUCTION) -> dict[str, Any]:
    """Tools of 1 KB each, and an example turn that calls the first."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [{"name": f"find_{n}", "description": prose(900, n), "parameters": schema} for n in range(count)]
    calls = {"tool_calls": [{"name": "find_0", "arguments": {"query": "cat"}, "result": prose(300)}]}
    made = spec(instruction)
    made["messages"][1:1] = [{"role": "user", "content": "A lost cat."}, calls]
    return made | {"tools": tools}
