"""Times other libraries' local renders for `benchmarks.client`. It runs in their own virtual environment.

For each line of input, a library's name, it prints the CPU microseconds of one render.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks import workload

Render = Callable[[dict[str, str]], Any]


def cpu_us(render: Render, calls: int) -> float:
    """No input comes twice, so that no library answers from a cache of results."""
    inputs = [workload.fresh_variables() for _ in range(calls)]
    start = time.thread_time()
    for variables in inputs:
        render(variables)
    return (time.thread_time() - start) / calls * 1e6


def langfuse() -> Render:
    """The prompt object alone, with no Langfuse client and so no network."""
    from langfuse.api import ChatMessage, Prompt_Chat
    from langfuse.model import ChatPromptClient

    messages = [ChatMessage(**message) for message in workload.spec()["messages"]]
    prompt = ChatPromptClient(
        Prompt_Chat(name="big", version=1, prompt=messages, config={}, labels=[], tags=[])
    )
    return lambda variables: prompt.compile(**variables)


def banks() -> Render:
    from banks import Prompt

    marked = f'{{{{ {workload.INSTRUCTION!r} | cache_control("ephemeral") }}}}'
    prompt = Prompt(
        f'{{% chat role="system" %}}{marked}{{% endchat %}}\n'
        f'{{% chat role="user" %}}{workload.TAIL}{{% endchat %}}'
    )
    assert prompt.chat_messages(workload.VARIABLES)[0].content[0].cache_control
    return lambda variables: prompt.chat_messages(variables)


def main() -> None:
    peers = {"langfuse": (langfuse(), 1000), "banks": (banks(), 40)}
    for render, _ in peers.values():
        whole = repr(render(workload.VARIABLES))
        assert all(
            repr(text.strip())[1:-1] in whole for text in (workload.INSTRUCTION, *workload.VARIABLES.values())
        )
    for line in sys.stdin:
        print(cpu_us(*peers[line.strip()]), flush=True)


if __name__ == "__main__":
    main()
