"""What the simulator knows of each model. Kept apart from the catalog, so that each checks the other."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True)
class Traits:
    min_tokens: int = 1024
    explicit: bool = True  # takes markers or, on Gemini, cachedContents
    # OpenAI
    interval: int = 128  # between automatic cache points
    retentions: tuple[str, ...] = ("in_memory", "24h")  # the first is the default
    reasons: bool = True
    chat_tools_with_effort: bool = True
    # Anthropic, Bedrock and Gemini
    prefill: bool = False
    forced_tools: bool = True
    system_turns: bool = False
    nova: bool = False
    vertex_implicit_min_tokens: int = 0
    served_by: str | None = None


def _each(names: str, traits: Traits) -> dict[str, Traits]:
    return dict.fromkeys(names.split(), traits)


_AUTOMATIC = Traits(explicit=False)
OPENAI = {
    **_each("gpt-6.3-astra gpt-6.2-astra gpt-6.2-sol gpt-6.1-sol gpt-6.1-terra", Traits()),
    **_each("gpt-6-astra gpt-6-sol gpt-6-luna", Traits()),
    **_each("gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna", Traits(chat_tools_with_effort=False)),
    "gpt-5.5": replace(_AUTOMATIC, interval=2048, retentions=("24h",)),
    **_each("gpt-5.4 gpt-5.4-mini", replace(_AUTOMATIC, chat_tools_with_effort=False)),
    **_each("gpt-5.2 gpt-5.1 gpt-5 gpt-5-mini gpt-5-nano o3 o4-mini", _AUTOMATIC),
    **_each("gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini", replace(_AUTOMATIC, reasons=False)),
}
CLAUDE = {
    **_each(
        "claude-fable-5-2 claude-fable-5-1 claude-opus-5-6 claude-sonnet-5-6 claude-opus-5-5"
        " claude-sonnet-5-5",
        Traits(512, forced_tools=False, system_turns=True),
    ),
    **_each("claude-haiku-5-5 claude-opus-5", Traits(512, system_turns=True)),
    **_each("claude-sonnet-5 claude-opus-4-8 claude-sonnet-4-6", Traits(1024)),
    "claude-opus-4-7": Traits(2048),
    "claude-opus-4-6": Traits(4096),
    **_each("claude-opus-4-5 claude-haiku-4-5", Traits(4096, prefill=True)),
}
BEDROCK = {
    **{f"anthropic.{name}": traits for name, traits in CLAUDE.items()},
    "anthropic.claude-opus-4-7": Traits(4096),
    **_each(
        "amazon.nova-micro amazon.nova-lite amazon.nova-pro amazon.nova-premier amazon.nova-2-lite",
        Traits(1000, prefill=True, nova=True),
    ),
}
GEMINI = {
    **_each(
        "gemini-4-carbon gemini-4-argon gemini-4-neon gemini-4-hydrogen gemini-helium",
        Traits(4096, explicit=False),
    ),
    "gemini-3.8-flash": Traits(4096, vertex_implicit_min_tokens=6144),
    "gemini-3.7-flash": Traits(4096, vertex_implicit_min_tokens=6144, served_by="gemini-3.8-flash"),
    "gemini-3.6-flash": Traits(4096),
    **_each("gemini-3.5-flash gemini-3.5-flash-lite", Traits(4096, prefill=True)),
    "gemini-3.1-pro-preview": Traits(4096, prefill=True, vertex_implicit_min_tokens=6144),
    **_each("gemini-2.5-pro gemini-2.5-flash gemini-2.5-flash-lite", Traits(2048, prefill=True)),
}

# Any id is answered, so that a new model can be tried; it behaves like its family's cautious case.
_FAMILIES = {
    "openai": (OPENAI, _AUTOMATIC),
    "anthropic": (CLAUDE, Traits(1024)),
    "bedrock": (BEDROCK, Traits(explicit=False, prefill=True)),
    "gemini": (GEMINI, Traits(4096, explicit=False)),
}
_DECORATION = re.compile(
    r"^(.*/)?((global|us|eu|apac|jp|au|us-gov)\.)?|([-@]\d{8}|-\d{4}-\d\d-\d\d)?(-v\d+(:\d+)?)?$"
)


@lru_cache(maxsize=256)
def traits_of(family: str, model: str) -> Traits:
    """Regions, ARNs, dates and version suffixes do not change how a model behaves."""
    table, unknown = _FAMILIES[family]
    return table.get(_DECORATION.sub("", model), unknown)
