"""From a body in any dialect to a `LoggedRequest`."""

from functools import lru_cache

from ondol.audit.logged import UNKNOWN, LoggedMessage, LoggedRequest
from ondol.audit.logs.entries import Entry
from ondol.dialects import DIALECTS
from ondol.dialects.bodies import BODY_FORMATS, likely_dialect
from ondol.importers.models import model_for

_NOT_SETTINGS = frozenset(
    {
        "model",
        "modelId",
        "messages",
        "system",
        "input",
        "instructions",
        "contents",
        "systemInstruction",
        "tools",
    }
)


def request_of(entry: Entry, fallback: str | None) -> LoggedRequest:
    body = entry.body
    dialect = likely_dialect(body, "")
    model = _model(body.get("model") or entry.model or fallback or UNKNOWN, dialect)
    form, messages = DIALECTS[dialect].messages, []
    for each in BODY_FORMATS[dialect].messages_in(body):
        text = form.text(each)
        messages.append(LoggedMessage(form.role(each) if text else "tool", text, each))
    settings = {name: value for name, value in body.items() if name not in _NOT_SETTINGS}
    tools = BODY_FORMATS[dialect].tools_in(body)
    return LoggedRequest(model, messages, tools, settings, entry.time, entry.response, entry.session)


@lru_cache(maxsize=1024)
def _model(given: str, dialect: str) -> str:
    return model_for(given, None if dialect == "openai-chat" else dialect, [])
