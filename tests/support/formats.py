"""One call in each format: 10,000 tokens of input, of which 9,000 read and 500 written, and 10 of output."""

CLAUDE = {
    "input_tokens": 500,
    "cache_read_input_tokens": 9000,
    "cache_creation_input_tokens": 500,
    "output_tokens": 10,
}
_CACHED = {"cached_tokens": 9000, "cache_write_tokens": 500}
_TOTALS = {"input_tokens": 10_000, "output_tokens": 10}
CHAT = {"prompt_tokens": 10_000, "completion_tokens": 10, "prompt_tokens_details": _CACHED}
RESPONSES = _TOTALS | {"input_tokens_details": _CACHED}
LANGCHAIN = _TOTALS | {"input_token_details": {"cache_read": 9000, "cache_creation": 500}}
_HOUR = {"ephemeral_1h_input_tokens": 500}
_PYDANTIC_AI = _TOTALS | {"cache_read_tokens": 9000, "cache_write_tokens": 500, "cache_write_1h_tokens": 500}
_SPAN = {
    "gen_ai.input.messages": "secret",
    "gen_ai.usage.input_tokens": 10_000,
    "gen_ai.usage.output_tokens": 10,
    "gen_ai.usage.cache_read.input_tokens": 9000,
    "gen_ai.usage.cache_creation.input_tokens": 500,
}

_OTLP = [
    {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
    for key, value in _SPAN.items()
]

FRAMEWORKS = {
    "LangChain": LANGCHAIN,
    "LangChain by TTL": _TOTALS | {"input_token_details": {"cache_read": 9000, "cache_creation": 0} | _HOUR},
    "LangChain's message": {"content": "secret", "usage_metadata": LANGCHAIN, "response_metadata": {}},
    "Pydantic AI": _PYDANTIC_AI | {"details": CLAUDE, "cost": "0.1"},
    "Pydantic AI's response": {"parts": [{"content": "secret"}], "usage": _PYDANTIC_AI, "model_name": None},
    "LiteLLM": CHAT
    | {
        "total_tokens": 10_010,
        "cache_read_input_tokens": 9000,
        "cache_creation_input_tokens": 500,
        "prompt_tokens_details": {"cached_tokens": 9000, "cache_creation_token_details": _HOUR},
    },
    "Agents SDK": RESPONSES | {"requests": 1, "total_tokens": 10_010},
    "AI SDK": {
        "inputTokens": 10_000,
        "inputTokenDetails": {"noCacheTokens": 500, "cacheReadTokens": 9000, "cacheWriteTokens": 500},
        "outputTokens": 10,
    },
    "OpenTelemetry": _SPAN,
    "OpenTelemetry's span": {"name": "chat", "attributes": _SPAN},
    "OTLP's span": {"name": "chat", "spanId": "eee19b7ec3c1b174", "attributes": _OTLP},
    "OTLP's attributes": _OTLP,
    "OTLP with numbers": [{"key": key, "value": {"int_value": value}} for key, value in _SPAN.items()],
    "OpenTelemetry with Claude's count": _SPAN | {"gen_ai.usage.input_tokens": 500},
}


def iteration(kind, uncached, read=0, written=0, output=0, **more):
    cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"type": kind, "input_tokens": uncached, "output_tokens": output} | cached | more
