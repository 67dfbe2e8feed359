"""Code that renders a template, for people to copy into their app."""

import json
import shlex
from textwrap import indent

from django.http import HttpRequest
from jinja2 import nodes

from ondol.compiler import CompiledSpec, Input
from ondol.compiler.tree import find_all
from ondol.jsontext import Json, present
from ondol.rendering.images import BLANK_IMAGE
from ondol.spec import Spec, split_model
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Label
from templates_app.public_url import public_url

LONGEST_EXAMPLE = 200
_SDKS = {
    "openai": ("import openai", "openai.OpenAI()", "responses.create"),
    "openai-chat": ("import openai", "openai.OpenAI()", "chat.completions.create"),
    "compatible": ("import openai", "openai.OpenAI()  # Set OPENAI_BASE_URL", "chat.completions.create"),
    "anthropic": ("import anthropic", "anthropic.Anthropic()", "messages.create"),
    "bedrock": ("import boto3", 'boto3.client("bedrock-runtime")', "converse"),
    "gemini": ("from google import genai", "genai.Client()", "models.generate_content"),
}
# The package under `@ai-sdk/`, its factory, and how that names a model.
_AI_SDK_PROVIDERS = {
    "openai": ("openai", "createOpenAI", "provider"),
    "openai-chat": ("openai", "createOpenAI", "provider.chat"),
    "compatible": ("openai", "createOpenAI", "provider.chat"),
    "anthropic": ("anthropic", "createAnthropic", "provider"),
    "bedrock": ("amazon-bedrock", "createAmazonBedrock", "provider"),
    "gemini": ("google", "createGoogleGenerativeAI", "provider"),
}
_AI_SDK_NOTES = {
    "compatible": " // Set OPENAI_BASE_URL",
    "bedrock": " // Set AWS_BEARER_TOKEN_BEDROCK: a signed body cannot be marked",
}
_LANGCHAIN_PROVIDERS = {"anthropic": "anthropic", "bedrock": "bedrock_converse", "gemini": "google_genai"}
_FILES = {"image": BLANK_IMAGE.as_url, "document": "data:text/plain,Example"}
_STAND_INS: Json = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def stand_in(compiled: CompiledSpec, each: Input) -> object:
    """A value of the right type, for a variable that has no example."""
    for used in find_all((s for message in compiled.attaching for s in message.body), nodes.Filter):
        if used.name in _FILES and getattr(used.node, "name", None) == each.name:
            return _FILES[used.name]
    return [] if each.is_placeholder else _STAND_INS.get(each.declared.type, f"Example {each.name}")


def snippets_for_label(request: HttpRequest, label: Label) -> Json:
    """With a value for each variable that a caller must send: its example, if that is short."""
    variables, compiled = {}, compiled_for(label.version)
    for name, each in compiled.inputs.items():
        example = each.declared.example
        if each.required:
            variables[name] = (
                stand_in(compiled, each)
                if example is None or len(str(example)) > LONGEST_EXAMPLE
                else example
            )
    return snippets(
        request, label.template.name, compiled.spec, label.version.model, variables, label=label.name
    )


def snippets(
    request: HttpRequest,
    name: str,
    spec: Spec,
    model_name: str,
    variables: Json,
    tools: object = None,
    **choice: object,
) -> Json:
    """`choice` holds any of a render's `label`, `version` and `model`. The keys are the tabs' ids.

    A framework brings tools of its own, so only the first two show `tools`.
    """
    url, direct = public_url(request), choice | present(tools=tools)
    asks = any(getattr(message, "role", None) == "user" for message in spec.messages)
    return {
        "curl": _curl(url, name, {**direct, "variables": variables}),
        "python": _python(url, name, model_name, variables, direct),
        "framework": _framework(url, name, model_name, variables, choice, asks),
        "typescript": _typescript(url, name, model_name, variables, choice, asks),
    }


def _curl(url: str, name: str, body: Json) -> str:
    return (
        f"curl {shlex.quote(f'{url}/api/v1/templates/{name}/render')} \\\n"
        '  -H "Authorization: Bearer $ONDOL_API_KEY" \\\n'
        '  -H "Content-Type: application/json" \\\n'
        f"  -d {shlex.quote(json.dumps(body, ensure_ascii=False, indent=2))}"
    )


def _python(url: str, name: str, model_name: str, variables: Json, choice: Json) -> str:
    imports, client, method = _SDKS[split_model(model_name)[0]]
    return (
        f"{imports}\nfrom ondol import Client\n\n"
        f"ondol = Client({url!r})  # Reads ONDOL_API_KEY\n"
        f"provider = {client}\n\n"
        f"{_python_render(name, variables, choice)}"
        f"reply = provider.{method}(**prompt.kwargs)\n"
        "ondol.record(prompt, reply)  # For the hit rate\n"
    )


def _python_render(name: str, variables: Json, choice: Json) -> str:
    entries = "".join(f"{key!r}: {value!r},\n" for key, value in variables.items())
    options = "".join(f", {key}={value!r}" for key, value in choice.items())
    return (
        f"variables = {{\n{indent(entries, '    ')}}}\nprompt = ondol.render({name!r}, variables{options})\n"
    )


def _framework(url: str, name: str, model_name: str, variables: Json, choice: Json, asks: bool) -> str:
    """`asks` says whether the template has a user's turn of its own."""
    dialect, model_id = split_model(model_name)
    model = f"{_LANGCHAIN_PROVIDERS.get(dialect, 'openai')}:{model_id}"
    options = ", use_responses_api=True" if dialect == "openai" else ""
    messages = "prompt.messages" if asks else "[*prompt.messages, ('user', 'Hello')]"
    return (
        "from langchain.agents import create_agent\n"
        "from langchain.chat_models import init_chat_model\nfrom ondol import Client\n\n"
        f"ondol = Client({url!r})  # Reads ONDOL_API_KEY\n"
        "ondol.instrument()  # Marks and records the calls of any framework\n\n"
        f"{_python_render(name, variables, choice)}"
        f"model = init_chat_model({model!r}{options})\n"
        "agent = create_agent(model, tools=[], system_prompt=prompt.system or None)\n"
        f"result = agent.invoke({{'messages': {messages}}})\n"
    )


def _typescript(url: str, name: str, model_name: str, variables: Json, choice: Json, asks: bool) -> str:
    dialect, model_id = split_model(model_name)
    package, factory, chooser = _AI_SDK_PROVIDERS[dialect]
    options = ", ".join(f"{key}: {json.dumps(value)}" for key, value in choice.items())
    messages = "prompt.messages" if asks else '[...prompt.messages, { role: "user", content: "Hello" }]'
    return (
        f'import {{ {factory} }} from "@ai-sdk/{package}";\n'
        'import { generateText } from "ai";\nimport { Client } from "ondol";\n\n'
        f"// Reads ONDOL_API_KEY\nconst ondol = new Client({{ url: {json.dumps(url)} }});\n"
        f"const provider = {factory}({{ fetch: ondol.fetch }});{_AI_SDK_NOTES.get(dialect, '')}\n\n"
        f"const variables = {json.dumps(variables, ensure_ascii=False, indent=2)};\n"
        f"const prompt = await ondol.render({json.dumps(name)}, variables, {{ {options} }});\n"
        "const result = await generateText({\n"
        f"  model: {chooser}({json.dumps(model_id)}),\n"
        "  system: prompt.system || undefined,\n"
        f"  messages: {messages},\n"
        "});\n"
    )
