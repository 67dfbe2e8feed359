"""A simulated LLM provider that caches prompts by the real providers' rules.

It reads wire JSON only and imports nothing else from the engine: a simulator that shared the dialects'
layout code would repeat their mistakes instead of exposing them.
"""

from .clock import Clock
from .exchange import Call
from .prompt import count_tokens
from .simulator import API_KEY, Simulator
from .wire import Response

__all__ = ["API_KEY", "Call", "Clock", "Response", "Simulator", "count_tokens"]
