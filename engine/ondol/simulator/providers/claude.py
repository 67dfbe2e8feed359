"""Rules that Claude keeps on its own API and on Bedrock."""

from itertools import pairwise

from ..models import Traits
from ..prompt import Prompt
from ..wire import Refusal

MAX_MARKERS = 4
TTLS = ("5m", "1h")
STOP_REASONS = {"end": "end_turn", "length": "max_tokens", "tool": "tool_use"}


def roles(traits: Traits) -> tuple[str, ...]:
    return ("user", "assistant", "system") if traits.system_turns else ("user", "assistant")


def check_markers(prompt: Prompt) -> None:
    if (count := len(prompt.markers)) > MAX_MARKERS:
        raise Refusal(f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {count}.")
    if any((first.ttl, second.ttl) == ("5m", "1h") for first, second in pairwise(prompt.markers)):
        raise Refusal("A ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.")


def check_model(traits: Traits, last_role: str, forces_tool: bool) -> None:
    if last_role == "assistant" and not traits.prefill:
        raise Refusal("This model does not support assistant message prefill. End with a user message.")
    if forces_tool and not traits.forced_tools:
        raise Refusal("tool_choice: types 'any' and 'tool' are not supported on this model.")


def check_schema(schema: object) -> None:
    """Two of the rules for an output schema: objects are closed, and numbers and strings have no bounds."""
    if not isinstance(schema, dict):
        return
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        raise Refusal("For 'object' type, 'additionalProperties' must be explicitly set to false.")
    if bounds := sorted(schema.keys() & {"minimum", "maximum", "minLength", "maxLength"}):
        raise Refusal(f"These properties of a schema are not supported: {', '.join(bounds)}.")
    properties = schema.get("properties")
    for child in [schema.get("items"), *(properties.values() if isinstance(properties, dict) else ())]:
        check_schema(child)
