"""Orders of turns. None is certain to be refused, since a caller can still add a turn to the request."""

from collections.abc import Iterator
from dataclasses import replace

from ondol.dialects import DIALECTS
from ondol.rules.refusals.request import Refusal, Request
from ondol.spec import Message


def refused_turns(request: Request) -> Iterator[Refusal]:
    return (replace(refusal, certain=False) for refusal in _refused_turns(request))


def _refused_turns(request: Request) -> Iterator[Refusal]:
    model = request.model
    roles = [each.role if isinstance(each, Message) else "placeholder" for each in request.spec.messages]
    spoken = [index for index, role in enumerate(roles) if role != "system"]
    # A system prompt alone is for a framework, which adds the turns.
    if (
        DIALECTS[model.dialect].system_first
        and spoken
        and all(roles[index] == "assistant" for index in spoken)
    ):
        yield Refusal("messages", f"{model.id} needs a user message beside the system text.")
    elif spoken and roles[spoken[-1]] == "assistant":
        reason = "refuses a request that ends with the assistant."
        yield from request.refusing("assistant_last", f"messages.{spoken[-1]}", reason)
    if spoken and (roles[spoken[0]] == "assistant" or spoken[0] in request.spec.tool_turns):
        reason = "refuses a conversation that starts with the assistant."
        yield from request.refusing("assistant_first", f"messages.{spoken[0]}", reason)
