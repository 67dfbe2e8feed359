"""A template that is ready for `run`, and its answers decoded."""

import orjson

from ondol.dialects.streams import ServerSentEvents
from ondol.simulator import API_KEY
from templates_app.connections.connections import create_connection
from tests.support.library import call, prose, publish

MODELS = (
    "anthropic:claude-sonnet-5-5",
    "openai:gpt-6.2-sol",
    "openai-chat:gpt-6.2-sol",
    "bedrock:global.anthropic.claude-sonnet-5-5",
    "gemini:gemini-3.8-flash",
    "compatible:llama",
)
CLAUDE, GPT, _, _, GEMINI, LLAMA = MODELS


def chat_spec(model=CLAUDE, tokens=6000, user="{{ post }}", **more):
    messages = [{"role": "system", "content": prose(tokens)}, {"role": "user", "content": user}]
    return {"model": model, "messages": messages, **more}


def ready(admin, provider, spec=None, **connection):
    """Publishes `topics`, on a connection to the simulator or to a URL."""
    spec = spec or chat_spec()
    dialect = spec["model"].partition(":")[0]
    base_url = provider if isinstance(provider, str) else provider.base_url(dialect)
    fields = {"name": "main", "api_key": API_KEY, "base_url": base_url, "allow_run": True} | connection
    made = create_connection(admin.actor, dialect, **fields)
    publish(admin, "topics", spec)
    return made


def ask(person, post="Lost cat", status=None, **body):
    return call(person, "POST", "templates/topics/run", {"variables": {"post": post}} | body, status)


def open_stream(person, post="Lost cat"):
    body = orjson.dumps({"variables": {"post": post}, "stream": True})
    return person.api.generic("POST", "/api/v1/templates/topics/run", body, "application/json")


def events_of(chunks):
    return ServerSentEvents().feed(b"".join(chunks))


def relay(endpoint, simulator, change=lambda body: None):
    """A gateway in front of the simulator, which shows each body to `change` on its way."""

    def script(request):
        body = orjson.loads(request.body)
        change(body)
        answer = simulator.handle(request.path, body)
        request.answer(answer.status, answer.json)

    endpoint.script = script
    return endpoint.url


def streams(endpoint, *steps):
    """Has the endpoint send these events. A function among them is called when its turn comes."""

    def script(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/event-stream")
        request.end_headers()
        for step in steps:
            if callable(step):
                step()
            else:
                request.wfile.write(b"data: %s\n\n" % orjson.dumps(step))

    endpoint.script = script
    return endpoint.url


def chunk(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


LAST_CHUNK = {"choices": [], "usage": {"prompt_tokens": 6000, "completion_tokens": 77}}


def figures(admin):
    (row,) = call(admin, "GET", "templates/topics/stats")["versions"]
    return row
