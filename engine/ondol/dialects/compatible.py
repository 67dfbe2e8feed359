"""Servers that speak plain Chat Completions and cache by themselves: vLLM, SGLang, llama.cpp, DeepSeek."""

from typing import Any

from ondol.dialects import usage as read
from ondol.dialects.endpoints import Headers, Target, bad_connection
from ondol.dialects.openai_chat import OpenAiChat
from ondol.dialects.usage import Usage, count
from ondol.jsontext import Json

_READS = (("prompt_tokens_details", "cached_tokens"), ("prompt_cache_hit_tokens",), ("timings", "cache_n"))
_WRITES = (("prompt_tokens_details", "cache_write_tokens"), ("prompt_tokens_details", "created_cache_tokens"))


class Compatible(OpenAiChat):
    name = "compatible"
    cloud_option = ""
    unreported_cache_hint = (
        "Start vLLM with `--enable-prompt-tokens-details`, or SGLang with `--enable-cache-report`."
    )

    # These servers cache tokens, so only what their chat templates print counts. A schema guides decoding.
    _keyed_settings = ("tools", "effort")
    _keyed_extras = ("tools", "reasoning_effort", "chat_template_kwargs", "cache_salt")
    _cap_field = "max_tokens"
    _warm_cap = 1
    _has_cache_options = False
    _enforces_strict_tools = False

    def _endpoint(self, target: Target) -> tuple[str, Headers]:
        if not target.base_url:
            raise bad_connection(
                "A compatible server needs a base URL, such as http://host:8000/v1.", "base_url"
            )
        return super()._endpoint(target)

    def is_bare_usage(self, raw: Any) -> bool:
        return super().is_bare_usage(raw) and ("prompt_tokens" in raw or "timings" not in raw)

    def _usage_object(self, response: Json) -> Json | None:
        """llama.cpp reports its cache beside the usage, which must carry it to be read again later."""
        usage, timings = super()._usage_object(response), read.as_object(response.get("timings"))
        return (usage or {}) | {"timings": timings} if timings else usage

    def _usage(self, usage: Json) -> Usage:
        cached, written = _first_count(usage, _READS), _first_count(usage, _WRITES)
        computed = None if "prompt_tokens" in usage else count(usage, "timings", "prompt_n")
        if computed is not None:
            return read.cache_excluded(computed, cached, None, {}, count(usage, "timings", "predicted_n"))
        total = read.input_count(usage, "prompt_tokens", self.name)
        return read.cache_included(total, cached, written, {}, count(usage, "completion_tokens"))


def _first_count(usage: Json, paths: tuple[tuple[str, ...], ...]) -> int | None:
    for path in paths:
        if (tokens := count(usage, *path)) is not None:
            return tokens
    return None
