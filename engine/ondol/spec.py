"""The spec of a version: one schema for the API, the files and the client."""

import re
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)

from ondol.errors import SpecError
from ondol.jsontext import Json, present, why_not_json
from ondol.validation import first_problem

Role = Literal["system", "user", "assistant"]
JsonType = Literal["any", "string", "number", "integer", "boolean", "array", "object"]
DIALECT_NAMES = ("openai", "openai-chat", "anthropic", "bedrock", "gemini", "compatible")
TOOL_MODES = ("auto", "required", "none")

_ProviderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_PYTHON_TYPES: dict[JsonType, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "array": (list, tuple),
    "object": (dict,),
}


def split_model(name: str) -> tuple[str, str]:
    """Split `dialect:id` at the first colon."""
    dialect, _, model_id = name.partition(":")
    if dialect not in DIALECT_NAMES or not re.fullmatch(r"[!-~]{1,200}", model_id):
        raise ValueError(
            f"a model is written `dialect:id` with no spaces, such as `anthropic:claude-sonnet-5-5`, "
            f"and the dialects are {', '.join(DIALECT_NAMES)}"
        )
    return dialect, model_id


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Message(_Part):
    role: Role
    content: str


class Placeholder(_Part):
    """Stands for a list of messages that the caller sends, such as a conversation's history."""

    placeholder: str = Field(pattern=r"^[^\W\d]\w*$")


class ToolCall(_Part):
    """One call in an example. It is sent as it stands: none of its fields is a template."""

    text: str = Field("", description="What the assistant says before it.")
    name: _ProviderName
    arguments: Json = {}
    result: Any = Field(description="What the tool returned: text, or any other JSON value.")

    @property
    def arguments_text(self) -> str:
        return orjson.dumps(self.arguments).decode()

    @property
    def result_text(self) -> str:
        return self.result if isinstance(self.result, str) else orjson.dumps(self.result).decode()


class ToolTurn(_Part):
    """An example of the assistant calling tools at once, and of their results."""

    tool_calls: list[ToolCall] = Field(min_length=1, max_length=100)


class Variable(_Part):
    type: JsonType = "any"
    description: str = ""
    changes: Literal["rarely", "session", "request"] | None = None
    value: Any = Field(None, description="Makes the variable a constant, folded into the fixed text.")
    default: Any = None
    example: Any = None

    @property
    def is_constant(self) -> bool:
        return "value" in self.model_fields_set

    @property
    def has_default(self) -> bool:
        return "default" in self.model_fields_set

    def accepts(self, value: object) -> bool:
        return self.type == "any" or type(value) in _PYTHON_TYPES[self.type]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.is_constant and (self.changes or self.has_default):
            raise ValueError("a constant has a `value` alone, with no `changes` and no `default`")
        for field in ("value", "default", "example"):
            given = getattr(self, field)
            if given is not None and not self.accepts(given):
                raise ValueError(f"its `{field}` is not of type {self.type}")
        return self


class Tool(_Part):
    name: _ProviderName
    description: str = ""
    parameters: Json = {"type": "object", "properties": {}}
    strict: bool = False
    defer_loading: bool = Field(False, description="The model sees it only once a tool search finds it.")
    extra: Json = Field({}, description="The provider's own fields of a tool, such as `input_examples`.")

    @property
    def definition(self) -> Json:
        """What fingerprints hold. Later fields count only where they are used, so stored ones stay valid."""
        return self.model_dump(
            exclude={name for name in ("defer_loading", "extra") if not getattr(self, name)}
        )


class Params(_Part):
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    stop: list[str] = []
    effort: str | None = Field(None, description="Reasoning effort, such as `low` or `high`.")
    tool_choice: str | None = Field(None, description="`auto`, `required`, `none`, or a tool's name.")
    extra: Json = Field({}, description="The provider's own fields, merged into the body as they are.")


class Cache(_Part):
    ttl: str = Field("auto", pattern=r"^(auto|off|[1-9][0-9]{0,5}[smh])$")
    warm_values: list[Json] = Field([], max_length=100)


class JinjaOptions(_Part):
    trim_blocks: bool = False
    lstrip_blocks: bool = False


def _kind_of_message(item: object) -> str:
    fields = item if isinstance(item, dict) else getattr(item, "__dict__", ())
    return (
        "<placeholder>" if "placeholder" in fields else "<tools>" if "tool_calls" in fields else "<message>"
    )


class Spec(_Part):
    model: str
    messages: list[
        Annotated[
            Annotated[Message, Tag("<message>")]
            | Annotated[Placeholder, Tag("<placeholder>")]
            | Annotated[ToolTurn, Tag("<tools>")],
            Discriminator(_kind_of_message),
        ]
    ] = Field(min_length=1, max_length=1000)
    variables: dict[str, Variable] = {}
    tools: list[Tool] = []
    provider_tools: list[Annotated[Json, Field(min_length=1)]] = Field(
        [], description="The provider's own tools, such as web search, each as its API takes it."
    )
    response_schema: Json | None = None
    response_schema_name: _ProviderName | None = None
    response_schema_description: str | None = None
    params: Params = Params()
    cache: Cache = Cache()
    jinja: JinjaOptions = JinjaOptions()
    config: Json = Field({}, description="Your own settings. A render returns them, and no model sees them.")

    @field_validator("model")
    @classmethod
    def _names_a_dialect(cls, model: str) -> str:
        split_model(model)
        return model

    @model_validator(mode="after")
    def _tools_are_consistent(self) -> Self:
        names = {tool.name for tool in self.tools}
        own = [tool["name"] for tool in self.provider_tools if isinstance(tool.get("name"), str)]
        if len(names.union(own)) < len(self.tools) + len(own):
            raise ValueError("two tools have the same name")
        choice = self.params.tool_choice
        if choice and not ((names or self.provider_tools) and choice in (*TOOL_MODES, *names, *own)):
            raise ValueError(f"`params.tool_choice` is `{choice}`, but the spec has no such tool")
        return self

    @classmethod
    def parse(cls, data: object) -> Self:
        """Validate decoded JSON, or raise a `SpecError` that names the first field at fault."""
        if problem := why_not_json(data):
            raise SpecError("invalid_spec", f"The spec {problem}.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            attr, detail = first_problem(error)
            raise SpecError("invalid_spec", detail, attr=attr) from None

    @property
    def histories(self) -> list[str]:
        """The placeholders that hold a growing conversation, as every one does unless declared otherwise."""
        names = [each.placeholder for each in self.messages if isinstance(each, Placeholder)]
        return [
            name
            for name in names
            if not (declared := self.variables.get(name))
            or (declared.changes in (None, "session") and not declared.is_constant)
        ]

    @property
    def has_json_settings(self) -> bool:
        """Whether a request holds lists and objects of the author's beside its messages."""
        return (
            bool(self.tools or self.provider_tools or self.params.extra) or self.response_schema is not None
        )

    @property
    def tool_turns(self) -> dict[int, ToolTurn]:
        """By their index among the messages."""
        return {index: each for index, each in enumerate(self.messages) if type(each) is ToolTurn}

    @property
    def response_schema_labels(self) -> Json:
        """The schema's `name` and `description`, where the author gave them."""
        name, description = self.response_schema_name, self.response_schema_description
        return present(name=name, description=description) if name or description else {}

    def to_json(self) -> Json:
        """The fields that the author set, with the keys of schemas in the author's order."""
        return self.model_dump(exclude_unset=True)
