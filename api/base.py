"""What every API view and serializer starts from."""

from collections.abc import Mapping
from typing import Any, cast

from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from api.pagination import Pagination
from ondol.jsontext import Json
from templates_app.teams.access import Actor


class Shape(serializers.Serializer[Any]):
    pass


class Body(Shape):
    def to_internal_value(self, data: Any) -> Any:
        # A mistyped field must not quietly fall back on its default.
        if isinstance(data, Mapping) and (unknown := next((k for k in data if k not in self.fields), None)):
            message = f"Unknown field. The fields are: {', '.join(self.fields)}."
            raise serializers.ValidationError({unknown[:100]: [message]}, code="unknown_field")
        return super().to_internal_value(data)


class ApiView(APIView):
    pagination_class = Pagination

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    def body(self, shape: type[Shape]) -> Json:
        return _validated(shape, self.request.data)

    def query(self, shape: type[Shape]) -> Json:
        return _validated(shape, self.request.query_params.dict())

    def page(self, rows: Any, shape: type[serializers.BaseSerializer[Any]]) -> Response:
        """One page of an ordered queryset or a list."""
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(shape(page, many=True).data)


def _validated(shape: type[Shape], data: object) -> Json:
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
