"""LangChain's prompts, as `dumps` and LangSmith write them, and in the older form of `prompt.save`."""

import re
from typing import Any

from ondol.files.text import FileError
from ondol.importers.braces import from_python
from ondol.importers.handlebars import Handlebars
from ondol.importers.requests import Content
from ondol.importers.settings import settings_for
from ondol.importers.tool_turns import with_tool_turns
from ondol.importers.translate import Variables, left_out, literal, mapping_in, role_for, text_in
from ondol.jsontext import Json

_OLD_CLASSES = {"prompt": "PromptTemplate", "few_shot": "FewShotPromptTemplate", "chat": "ChatPromptTemplate"}
_MESSAGE = re.compile(r"(System|Human|AI|Chat)Message(PromptTemplate)?")


def is_langchain(data: Any) -> bool:
    match data:
        case {"lc": 1, "id": list()} | {"manifest": {"lc": 1}} | {"_type": str()}:
            return True
    return isinstance(data, dict) and data.keys() >= {"input_variables", "template"}


def spec_of_langchain(data: Json, role: str, fallback: str, notes: list[str]) -> Json:
    """`role` is that of a prompt which is plain text."""
    prompt, model = data.get("manifest", data), None
    kind, fields = _object(prompt)
    if kind in ("RunnableSequence", "PromptPlayground"):
        middle = fields.get("middle")
        prompt, model, *rest = fields.get("first"), *_items(middle), fields.get("last")
        notes += left_out("Steps", [_object(step)[0] for step in rest])
    reader = _Reader(notes)
    messages = reader.messages(prompt, role)
    settings = _model_settings(model)
    if schema := mapping_in(_object(prompt)[1], "schema_"):
        settings["response_format"] = {"type": "json_schema", "schema": schema}
    names = [settings.pop(field, None) for field in ("model", "model_name", "model_id")]
    spec = settings_for(next(filter(None, names), None), settings, fallback, notes) | {"messages": messages}
    declared = reader.content.constants | reader.defaults
    return spec | ({"variables": declared} if declared else {})


def _object(given: Any) -> tuple[str, Json]:
    """An object's class and its arguments."""
    match given:
        case {"type": "not_implemented", "id": [*_, str(kind)]}:
            raise FileError(f"LangChain did not save its `{kind[:60]}`. Write that part as plain messages.")
        case {"id": [*_, str(kind)], "kwargs": dict(fields)}:
            return kind, fields
        case dict():
            kind = text_in(given, "_type") or "prompt"
            return _OLD_CLASSES.get(kind, kind), given
    raise FileError("A part of this LangChain prompt is not an object.")


def _items(given: Any) -> list[Any]:
    return given if isinstance(given, list) else []


def _model_settings(model: Any) -> Json:
    if model is None:
        return {}
    kind, fields = _object(model)
    if kind == "RunnableBinding":
        return _model_settings(fields.get("bound")) | mapping_in(fields, "kwargs")
    own = {name: value for name, value in fields.items() if name != "model_kwargs"}
    return own | mapping_in(fields, "model_kwargs")


class _Reader:
    def __init__(self, notes: list[str]) -> None:
        self.defaults: Json = {}
        self._notes, self._variables = notes, Variables(notes)
        self.content = Content(literal, notes)

    def messages(self, given: Any, role: str) -> list[Json]:
        kind, fields = _object(given)
        if kind not in ("ChatPromptTemplate", "StructuredPrompt"):
            self._notes.append(f"It is one {role} message.")
            return [{"role": role, "content": self._text(given)}]
        self._keep_defaults(fields)
        turns = [self._turn(each) for each in _items(fields.get("messages"))]
        return [dict(turn) for turn in with_tool_turns(turns, self._notes)]

    def _turn(self, given: Any) -> Json:
        """A message of the spec, or a tool call or result for `with_tool_turns`."""
        kind, fields = _object(given)
        if kind == "ToolMessage":
            return fields | {"role": "tool"}
        return fields if kind == "AIMessage" and fields.get("tool_calls") else self._message(given)

    def _message(self, given: Any) -> Json:
        kind, fields = _object(given)
        if kind == "MessagesPlaceholder":
            name = self._variables.name(text_in(fields, "variable_name"))
            self.defaults |= {name: {"default": []}} if fields.get("optional") else {}
            self._notes += left_out("Fields", ["n_messages"] if fields.get("n_messages") else [])
            return {"placeholder": name}
        if not (found := _MESSAGE.fullmatch(kind)):
            raise FileError(
                f"It holds a `{kind[:60]}`, or a message of no stated role. Save it with `dumps`."
            )
        self._notes += left_out(
            "Fields", [name for name in ("additional_kwargs", "name") if fields.get(name)]
        )
        role = role_for(text_in(fields, "role") if found[1] == "Chat" else found[1])
        if not found[2]:
            return {"role": role, "content": self.content.jinja(fields.get("content"))}
        parts = fields.get("prompt")
        return {"role": role, "content": self.content.joined(map(self._text, _items(parts) or [parts]))}

    def _text(self, given: Any) -> str:
        kind, fields = _object(given)
        if paths := [name for name, value in fields.items() if name.endswith("_path") and value]:
            raise FileError(
                f"`{paths[0][:40]}` names another file, which an import never reads. Paste it in."
            )
        self._keep_defaults(fields)
        if kind == "PromptTemplate":
            return self._jinja(fields.get("template"), fields)
        if kind == "ImagePromptTemplate":
            image = mapping_in(fields, "template")
            self._notes += left_out("Fields", [name for name in image if name != "url"])
            return self.content.file(self._jinja(image.get("url"), fields), "image")
        if kind != "FewShotPromptTemplate":
            raise FileError(f"LangChain's `{kind[:60]}` is no prompt that Ondol reads.")
        if not isinstance(examples := fields.get("examples"), list):
            raise FileError("Its examples come from another file or a selector. List them in `examples`.")
        # LangChain fills in the examples, joins all the pieces, and then formats the whole once more.
        pieces = [fields.get("prefix"), *(_example(fields, each) for each in examples), fields.get("suffix")]
        separator = str(fields.get("example_separator", "\n\n"))
        return self._jinja(separator.join(str(piece) for piece in pieces if piece), fields)

    def _jinja(self, text: Any, fields: Json) -> str:
        language = text_in(fields, "template_format") or "f-string"
        if not isinstance(text, str):
            raise FileError("A prompt has no `template` text.")
        if language == "f-string":
            return from_python(text, self._variables)
        if language == "mustache":
            self._notes.append("Values are no longer escaped as HTML, as Mustache did.")
            return Handlebars(self._variables, self._notes, {}).text(text)
        if language != "jinja2":
            raise FileError(f"Its `template_format` is `{language[:40]}`. Rewrite it in Jinja.")
        return text.removesuffix("\n")

    def _keep_defaults(self, fields: Json) -> None:
        self._notes += left_out("Fields", ["output_parser"] if fields.get("output_parser") else [])
        for name, value in mapping_in(fields, "partial_variables").items():
            if isinstance(value, dict) and "lc" in value:
                self._notes.append(f"The program computed `{name[:100]}`, so a render must now pass it.")
            else:
                self.defaults[self._variables.name(name)] = {"default": value}


def _example(fields: Json, values: Any) -> str:
    prompt = _object(fields.get("example_prompt"))[1]
    template = prompt.get("template")
    if not isinstance(template, str) or prompt.get("template_format", "f-string") != "f-string":
        raise FileError("Its `example_prompt` is no f-string. Write the examples out in the text.")

    def filled(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        if not isinstance(values, dict) or found[1] not in values:
            raise FileError(f"An example has no `{found[1][:40]}`.")
        return str(values[found[1]])

    return re.sub(r"\{\{|\}\}|\{([^{}]*+)\}", filled, template)
