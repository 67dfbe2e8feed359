"""Ondol: prompt templates that keep LLM prompt caches warm."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ondol.client.clients import AsyncClient, Client
    from ondol.client.errors import ApiError, SettingsError, Unreachable
    from ondol.client.instrumenting.libraries import instrument
    from ondol.client.prompt import Prompt
    from ondol.errors import OndolError, RenderError

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "OndolError",
    "Prompt",
    "RenderError",
    "SettingsError",
    "Unreachable",
    "instrument",
]

# Loaded on first use, so that importing one part of the engine does not load the client.
_HOMES = ("errors", "client.errors", "client.prompt", "client.clients", "client.instrumenting.libraries")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'ondol' has no attribute {name!r}")
    homes = (import_module(f"ondol.{home}") for home in _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
