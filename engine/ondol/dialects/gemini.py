"""Google's generateContent, on the Gemini API and on Vertex. Explicit caches are in `explicit_caches`."""

from ondol.catalog.model import Model
from ondol.dialects import fields
from ondol.dialects import usage as read
from ondol.dialects.base import Dialect
from ondol.dialects.endpoints import Headers, Options, Target, json_headers, vertex_origin, vertex_parent
from ondol.dialects.explicit_caches import COLLECTION, ExplicitCacheApi, google_model_name
from ondol.dialects.messages.gemini import GeminiMessages
from ondol.dialects.schemas import declaration, provider_tools, with_labels
from ondol.dialects.turns import Turns, with_tail
from ondol.dialects.usage import dig
from ondol.jsontext import Json, present
from ondol.spec import Spec

_TOOL_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}

# The wire's names, and the SDK's for the same fields.
_SDK_NAMES = {
    "systemInstruction": "system_instruction",
    "tools": "tools",
    "toolConfig": "tool_config",
    "cachedContent": "cached_content",
}
_SDK_GENERATION_NAMES = {
    "maxOutputTokens": "max_output_tokens",
    "temperature": "temperature",
    "topP": "top_p",
    "stopSequences": "stop_sequences",
    "thinkingConfig": "thinking_config",
    "responseMimeType": "response_mime_type",
    "responseJsonSchema": "response_json_schema",
}


class Gemini(Dialect):
    name = "gemini"
    messages = GeminiMessages(name)
    system_first = True
    marks_assistant = True  # Nothing is marked, so a prefix can end anywhere.
    cloud_option = "project"
    listing_path = COLLECTION

    _keyed_settings = ("tools", "tool_choice")
    keyed_fields = ("tools", "toolConfig")
    _reserved = frozenset(
        {"model", "contents", "systemInstruction", "cachedContent"}
        | {"system_instruction", "cached_content", "generation_config", "tool_config"}
    )

    def __init__(self) -> None:
        self.explicit_caches = ExplicitCacheApi(self.body)

    def path(self, model: Model) -> str:
        return f"/v1beta/{google_model_name(model.id)}:generateContent"

    def _settings(self, spec: Spec, model: Model) -> Json:
        params = spec.params
        body: Json = {}
        if spec.tools:
            functions = [declaration(tool, "parametersJsonSchema") for tool in spec.tools]
            body["tools"] = [{"functionDeclarations": functions}]
        if spec.provider_tools:
            body["tools"] = [*body.get("tools", ()), *provider_tools(spec)]
        if choice := params.tool_choice:
            mode = _TOOL_MODES.get(choice)
            calling = {"mode": mode} if mode else {"mode": "ANY", "allowedFunctionNames": [choice]}
            body["toolConfig"] = {"functionCallingConfig": calling}
        schema = spec.response_schema
        if generation := present(
            maxOutputTokens=params.max_tokens,
            temperature=params.temperature,
            topP=params.top_p,
            stopSequences=list(params.stop) or None,
            thinkingConfig={"thinkingLevel": params.effort.upper()} if params.effort else None,
            responseMimeType=None if schema is None else "application/json",
            responseJsonSchema=None if schema is None else with_labels(schema, spec.response_schema_labels),
        ):
            body["generationConfig"] = generation
        return body

    def _conversation(self, system: list[Json], messages: list[Json]) -> Json:
        if not system:
            return {"contents": messages}
        return {"systemInstruction": {"parts": [each["parts"][0] for each in system]}, "contents": messages}

    def warm_body(self, spec: Spec, model: Model, turns: Turns) -> Json:
        body = self.body(spec, model, with_tail(model, turns))
        return fields.merged({"generationConfig": {"maxOutputTokens": 1}}, body)

    def output_cap(self, body: Json) -> int | None:
        cap: int | None = dig(body, "generationConfig", "maxOutputTokens")
        return cap

    def sdk_kwargs(self, model: Model, body: Json) -> Json:
        generation = read.as_object(body.get("generationConfig")) or {}
        config = {sdk: body[wire] for wire, sdk in _SDK_NAMES.items() if wire in body}
        config |= {sdk: generation[wire] for wire, sdk in _SDK_GENERATION_NAMES.items() if wire in generation}
        extra = fields.without(body, (*_SDK_NAMES, "contents", "generationConfig"))
        if other_generation := fields.without(generation, _SDK_GENERATION_NAMES):
            extra["generationConfig"] = other_generation
        if extra:
            config["http_options"] = {"extra_body": extra}
        return {"model": model.id, "contents": body["contents"], "config": config}

    def _endpoint(self, target: Target) -> tuple[str, Headers]:
        root, path = "https://generativelanguage.googleapis.com", target.path
        if target.options.get(self.cloud_option):
            root, path = vertex_origin(target.options), _vertex_path(path, target.options)
        if target.stream:
            path = path.removesuffix(":generateContent") + ":streamGenerateContent?alt=sse"
        return target.url(root, path), json_headers(target.api_key, "x-goog-api-key")

    def _for_cloud(self, body: Json, options: Options) -> Json:
        if "model" not in body:  # Only the call that creates a cache names its model in the body.
            return body
        return body | {"model": f"{vertex_parent(options)}/publishers/google/{body['model']}"}

    def streaming(self, body: Json) -> Json:
        return body


def _vertex_path(path: str, options: Options) -> str:
    resource = path.removeprefix("/v1beta/")
    if resource.startswith("projects/"):
        return f"/v1/{resource}"
    publisher = "publishers/google/" if resource.startswith("models") else ""
    return f"/v1/{vertex_parent(options)}/{publisher}{resource}"
