"""How the OpenAPI schema is made."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers

from ondol.jsontext import Json


class Error(serializers.Serializer[Any]):
    """Some codes add fields of their own, such as `newest` for `stale_parent`."""

    code = serializers.CharField(help_text="For programs.")
    detail = serializers.CharField(help_text="For people.")
    attr = serializers.CharField(allow_null=True, help_text="The path of the field at fault.")
    position = serializers.DictField(required=False, help_text="`message` (from 0), `line` and `column`.")


class Failure(serializers.Serializer[Any]):
    type = serializers.ChoiceField(["validation_error", "client_error", "server_error"])
    errors = Error(many=True)  # type: ignore[assignment]


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Json | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            operation["summary"] = operation["operationId"].replace("_", " ").capitalize()
            operation["tags"] = [tag.capitalize() for tag in operation["tags"]]
            content = {"application/json": {"schema": self.resolve_serializer(Failure(), "response").ref}}
            operation["responses"]["default"] = {"description": "Any failure.", "content": content}
        return operation

    def get_serializer_name(self, serializer: serializers.Serializer[Any], direction: Any) -> str:
        """The suffix only tells a serializer from its model. Generated clients should not inherit it."""
        return super().get_serializer_name(serializer, direction).removesuffix("Shape")


class KeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "api.authentication.KeyAuthentication"
    name = "key"

    def get_security_definition(self, auto_schema: AutoSchema) -> Json:
        return {"type": "http", "scheme": "bearer", "description": "A key has one team and one role."}
