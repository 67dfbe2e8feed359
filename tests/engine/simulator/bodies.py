"""Request bodies written by hand, so that these tests owe nothing to the dialects."""

import json

SCHEMA = {
    "type": "object",
    "properties": {"label": {"enum": ["spam", "ham"]}, "why": {"type": "string"}},
    "required": ["label", "why"],
    "additionalProperties": False,
}
EXAMPLE = {"label": "spam", "why": "simulated"}


def text(tokens, word="abc"):
    return f"{word} " * tokens


def block(content, ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": content, **marker}


def user(content):
    return {"role": "user", "content": content}


def claude(question="Why?", tokens=2000, ttl="5m", **fields):
    system = [block(text(tokens), ttl)]
    return {
        "model": "claude-sonnet-5",
        "max_tokens": 64,
        "system": system,
        "messages": [user(question)],
    } | fields


def part(content, marked=True, kind="input_text", **marker):
    breakpoint_ = {"prompt_cache_breakpoint": {"mode": "explicit", **marker}} if marked else {}
    return {"type": kind, "text": content, **breakpoint_}


def developer(*parts):
    return {"role": "developer", "content": list(parts)}


def gpt(question="Why?", tokens=2000, options=None, **fields):
    return {
        "model": "gpt-6.2-sol",
        "prompt_cache_options": {"mode": "explicit"} | (options or {}),
        "input": [developer(part(text(tokens))), user(question)],
    } | fields


def chat(question="Why?", **fields):
    return {
        "model": "gpt-5.6-terra",
        "prompt_cache_options": {"mode": "explicit"},
        "messages": [developer(part(text(2000), kind="text")), user(question)],
    } | fields


def plain_chat(model, question="Why?", tokens=2000, **fields):
    return {
        "model": model,
        "messages": [{"role": "system", "content": text(tokens)}, user(question)],
    } | fields


def point(**fields):
    return {"cachePoint": {"type": "default", **fields}}


def converse(question="Why?", tokens=2000, **fields):
    return {"system": [{"text": text(tokens)}, point()], "messages": [user([{"text": question}])]} | fields


def turn(content, role="user"):
    return {"role": role, "parts": [{"text": content}]}


def gemini(question="Why?", tokens=5000, **fields):
    return {"systemInstruction": {"parts": [{"text": text(tokens)}]}, "contents": [turn(question)]} | fields


MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
CHAT = "/v1/chat/completions"
COMPATIBLE = "/compatible/v1/chat/completions"
CONVERSE = "/model/global.anthropic.claude-sonnet-5/converse"
GENERATE = "/v1beta/models/gemini-3.8-flash:generateContent"
EVERY_DIALECT = {
    MESSAGES: claude(),
    RESPONSES: gpt(),
    CHAT: chat(),
    COMPATIBLE: plain_chat("qwen"),
    CONVERSE: converse(),
    GENERATE: gemini(),
}


def tokens_of(simulator, path, body, **options):
    """Send a body in process, and return the tokens read and written."""
    response = simulator.handle(path, json.loads(json.dumps(body)), **options)
    assert response.status == 200, response.json
    call = simulator.calls[-1]
    return call.read_tokens, call.write_tokens


def refusal_of(simulator, path, body):
    assert simulator.handle(path, body).status == 400
    return simulator.calls[-1].error
