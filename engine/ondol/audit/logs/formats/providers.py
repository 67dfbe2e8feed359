"""The dialect behind a provider's name, as LiteLLM and OpenTelemetry write it."""

import re
from functools import lru_cache

# These serve several makers' models, or are named after the SDK that was used. The model's id tells more.
_SAYS_LITTLE = re.compile(
    r"|openai.*|anthropic|azure.*|az\..*|gcp\..*|google.*|gemini|vertex.*|litellm.*|langchain"
)


@lru_cache(maxsize=256)
def dialect_of(provider: str) -> str | None:
    provider = provider.lower()
    if "bedrock" in provider or provider == "aws":
        return "bedrock"
    return None if _SAYS_LITTLE.fullmatch(provider) else "compatible"
