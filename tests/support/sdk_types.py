"""The providers' official SDKs as judges of a request body. Unknown keys fail, at any depth."""

import re
import types
import typing
import warnings
from collections import abc
from functools import cache
from urllib.parse import unquote

import orjson
import typing_extensions


def assert_valid(dialect_name, path, body):
    body = orjson.loads(orjson.dumps(body))
    problem = _JUDGES[dialect_name](path, body)
    assert not problem, f"{dialect_name} {path}: {problem}"


def _responses(path, body):
    from openai.types.responses.response_create_params import ResponseCreateParams

    assert path == "/v1/responses"
    return _mismatch(body, ResponseCreateParams, "body")


def _chat(path, body):
    from openai.types.chat.completion_create_params import CompletionCreateParams

    assert path == "/v1/chat/completions"
    return _mismatch(body, CompletionCreateParams, "body")


def _messages(path, body):
    from anthropic.types.message_create_params import MessageCreateParams

    assert path == "/v1/messages"
    return _mismatch(body, MessageCreateParams, "body")


@cache
def _fields(typed_dict):
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    return hints, {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}


def _mismatch(value, hint, where):
    """Walk the SDK's annotations, since pydantic checks `Iterable`s only when they are consumed."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in (object, typing.Any):
        return None
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return _mismatch(value, arguments[0], where)
    if origin in (typing.Union, types.UnionType):
        problems = []
        for choice in arguments:
            if not (problem := _mismatch(value, choice, where)):
                return None
            problems.append(problem)
        return max(problems, key=lambda text: len(re.findall(r"[.\[]", text.split()[0])))
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else f"{where} is not one of {arguments}"
    if typing_extensions.is_typeddict(hint):
        if not isinstance(value, dict):
            return f"{where} is not an object"
        hints, required = _fields(hint)
        if odd := (value.keys() - hints.keys()) or (required - value.keys()):
            return f"{where} has unknown or lacks required keys: {sorted(odd)}"
        return _first(_mismatch(item, hints[key], f"{where}.{key}") for key, item in value.items())
    if origin in (dict, abc.Mapping):
        if not isinstance(value, dict):
            return f"{where} is not an object"
        return _first(_mismatch(item, arguments[1], f"{where}.{key}") for key, item in value.items())
    if origin in (list, abc.Iterable, abc.Sequence):
        if not isinstance(value, list):
            return f"{where} is not a list"
        return _first(_mismatch(item, arguments[0], f"{where}[{at}]") for at, item in enumerate(value))
    return None if type(value) is hint or (hint is float and type(value) is int) else f"{where} is not {hint}"


def _first(problems):
    return next(filter(None, problems), None)


@cache
def _converse_shape():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("Converse").input_shape


def _converse(path, body):
    from botocore.validate import ParamValidator

    assert "modelId" not in body
    params = body | {"modelId": unquote(re.fullmatch(r"/model/([^/]+)/converse", path)[1])}
    report = ParamValidator().validate(params, _converse_shape())
    return report.generate_report() or _bad_enum(params, _converse_shape())


def _bad_enum(value, shape):
    """botocore's validator leaves enums to the service."""
    if shape.type_name == "structure" and not shape.is_document_type:
        return _first(_bad_enum(item, shape.members[key]) for key, item in value.items())
    if shape.type_name == "list":
        return _first(_bad_enum(item, shape.member) for item in value)
    allowed = getattr(shape, "enum", None)
    return f"{value!r} is not one of {allowed}" if allowed and value not in allowed else None


def _gemini(path, body):
    from google.genai import types as sdk

    if path.endswith(":generateContent"):
        assert re.fullmatch(r"/v1beta/models/[^/]+:generateContent", path)
        assert body["contents"]
        outside = {"systemInstruction", "tools", "toolConfig", "cachedContent", "safetySettings"}
        outside |= {"labels", "serviceTier", "store", "cacheControl"}
        if unknown := body.keys() - outside - {"contents", "generationConfig"}:
            return f"unknown keys: {sorted(unknown)}"
        checks = [(sdk.Content, content) for content in body["contents"]]
        checks += [(sdk.GenerationConfig, body.get("generationConfig", {}))]
        checks += [(sdk.GenerateContentConfig, {key: body[key] for key in outside & body.keys()})]
    elif path == "/v1beta/cachedContents":
        assert body.pop("model").startswith("models/")
        checks = [(sdk.CreateCachedContentConfig, body)]
    else:
        assert path.startswith("/v1beta/cachedContents/")
        checks = [(sdk.UpdateCachedContentConfig, body)]
    # The SDK's looser unions would take a misspelt system instruction for something else.
    checks += [(sdk.Content, body.get("systemInstruction", {}))]
    try:
        with warnings.catch_warnings(action="error"):  # An unknown enum value only warns.
            for model, data in checks:
                model.model_validate(data, by_alias=True, by_name=False)
    except (ValueError, UserWarning) as error:
        return str(error)
    return None


_JUDGES = {
    "openai": _responses,
    "openai-chat": _chat,
    "compatible": _chat,
    "anthropic": _messages,
    "bedrock": _converse,
    "gemini": _gemini,
}
