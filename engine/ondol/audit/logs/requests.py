"""From an entry to a `LoggedRequest`: which form its body has, and which model it went to."""

import re
from functools import lru_cache
from typing import Any

import orjson

from ondol.audit.logged import UNKNOWN, LoggedRequest
from ondol.audit.logs.entries import MALFORMED, OTHER_CALL, Entry, Unreadable
from ondol.audit.logs.messages import logged_message
from ondol.audit.logs.translation import translated
from ondol.catalog import Catalog
from ondol.dialects.bodies import BODY_FORMATS
from ondol.errors import SpecError
from ondol.importers.models import model_for
from ondol.jsontext import Json

_CHAT = "openai-chat"
_DIALECTS_BY_FORM = {
    _CHAT: (_CHAT, "compatible", "anthropic", "bedrock", "gemini"),
    "anthropic": ("anthropic", "bedrock"),
}
"""The dialects whose models may be logged in a form that is not their own."""
_NOT_SETTINGS = frozenset(
    {"model", "modelId", "tools", "messages", "system", "input", "instructions", "contents"}
    | {"systemInstruction", "system_instruction", "anthropic_version", "schemaVersion"}
)
_GIVES_NO_ANSWER = re.compile(r"embed|moderation|rerank|\btts\b|whisper|dall-e|gpt-image", re.IGNORECASE)


def request_of(entry: Entry, fallback: str | None) -> LoggedRequest:
    body = entry.body
    try:
        orjson.dumps([[body]])  # orjson reads deeper JSON than it writes, and later steps write parts of it.
    except orjson.JSONEncodeError:
        raise Unreadable("Its JSON is nested too deeply.") from None
    form = _CHAT if entry.is_rewritten else _form(body)
    if form == "gemini":
        body = _as_sent_to_gemini(body)
    served = entry.response if type(entry.response) is dict else {}
    model = _model(
        _name(body.get("model") or body.get("modelId") or entry.model),
        _name(served.get("model") or served.get("modelVersion")),
        fallback,
        form,
        entry.dialect,
    )
    if model is None:
        raise Unreadable(OTHER_CALL)
    dialect = model.partition(":")[0]
    natives = BODY_FORMATS["anthropic" if entry.is_rewritten else form].messages_in(body)
    if dialect not in (form, "compatible"):
        natives = translated(natives, dialect)
    blocks_field = "parts" if dialect == "gemini" else "content"
    messages = [logged_message(native, blocks_field) for native in natives]
    tools = body.get("tools") or BODY_FORMATS[form].tools_in(body)
    if not messages or type(tools) is not list or (tools and any(type(tool) is not dict for tool in tools)):
        raise Unreadable(MALFORMED)
    settings = {name: value for name, value in body.items() if name not in _NOT_SETTINGS}
    if form == "bedrock" and tools:
        settings["toolConfig"] = {
            name: value for name, value in body["toolConfig"].items() if name != "tools"
        }
    session = str(entry.session) if entry.session else None
    return LoggedRequest(
        model, messages, tools, settings, entry.time, entry.response, session, entry.is_batch
    )


def _form(body: Json) -> str:
    """Claude's body with no `system` counts as Chat Completions, which translates to itself."""
    if "contents" in body:
        return "gemini"
    if "messages" not in body:
        return "openai"
    content = body["messages"][0].get("content")
    if type(content) is list and content and "type" not in content[0]:
        return "bedrock"
    return "anthropic" if "system" in body or "anthropic_version" in body else _CHAT


def _as_sent_to_gemini(body: Json) -> Json:
    """The SDK's arguments, which people log too, have a `config`, and take text in place of messages."""
    if isinstance(body.get("config"), dict):
        body = {name: value for name, value in (body | body["config"]).items() if name != "config"}
    given = body["contents"] if isinstance(body["contents"], list) else [body["contents"]]
    if any(isinstance(each, str) for each in given):
        parts = [{"text": each} if isinstance(each, str) else each for each in given]
        body = body | {"contents": [{"role": "user", "parts": parts}]}
    if isinstance(body.get("tools"), dict):  # The API takes a single item in place of a list.
        body = body | {"tools": [body["tools"]]}
    for name in ("systemInstruction", "system_instruction"):
        if isinstance(body.get(name), str):
            body = body | {name: {"parts": [{"text": body[name]}]}}
    return body


def _name(given: Any) -> str:
    return given if type(given) is str and len(given) < 300 else ""


@lru_cache(maxsize=1024)
def _model(asked: str, served: str, fallback: str | None, form: str, dialect: str | None) -> str | None:
    """None for a model that gives no answer. A deployment's name yields to the model that answered."""
    if _GIVES_NO_ANSWER.search(asked):
        return None
    names = [name for given in (asked, served) if given and (name := _spelt(given, form, dialect))]
    known = (name for name in names if Catalog().model(name).known)
    name = next(known, None) or next(iter(names), None)
    if not name and fallback:
        name = _spelt(fallback, form, dialect, must_fit=True)
    usual = dialect if dialect in _DIALECTS_BY_FORM.get(form, ()) else form
    return name or f"{usual}:{UNKNOWN}"


def _spelt(given: str, form: str, dialect: str | None, must_fit: bool = False) -> str | None:
    given = re.sub(r"^(.*/)?models/(?=gemini|claude|gemma)", "", given.strip())
    try:
        name = model_for(given, None if dialect == _CHAT else dialect, [])
        guess, _, model_id = name.partition(":")
        if dialect == _CHAT and guess == "anthropic":  # Only a gateway takes Claude's calls at that path.
            name = f"compatible:{given}"
        elif guess not in _DIALECTS_BY_FORM.get(form, (form,)):
            if must_fit and not (guess.startswith("openai") and form.startswith("openai")):
                return None
            name = f"{form}:{model_id}"
        return Catalog().model(name).name
    except SpecError:
        return None
