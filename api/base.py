"""What every API view and serializer starts from."""

from collections.abc import Collection
from typing import Any, TypeGuard, TypeVar, cast

from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.utils import extend_schema_field
from pydantic import BaseModel, ValidationError
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from api.codec import BodyTooLarge
from ondol import limits
from ondol.attachments import FROM_PATH, with_files
from ondol.jsontext import Decoded, Json, present
from ondol.validation import first_problem
from templates_app.concurrency.admission import Admission
from templates_app.errors import Invalid
from templates_app.library.models import MAX_NUMBER
from templates_app.public_url import public_url
from templates_app.teams import lease
from templates_app.teams.access import Actor

Parsed = TypeVar("Parsed", bound=BaseModel)

_JSON_TYPES: list[tuple[type, tuple[type, ...], str]] = [
    (serializers.CharField, (str,), "a string"),
    (serializers.BooleanField, (bool,), "true or false"),
    (serializers.IntegerField, (int, float), "a number"),
    (serializers.FloatField, (int, float), "a number"),
]
_FROM_PATH = FROM_PATH.encode()
PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_OFFSET = 2**31 - 1


class Shape(serializers.Serializer[Any]):
    pass


class Body(Shape):
    def to_internal_value(self, data: Any) -> Any:
        _refuse_unknown(data, self.fields)
        for name, value in data.items() if isinstance(data, dict) else ():
            _refuse_other_type(self.fields[name], value, name)
        return super().to_internal_value(data)


class Number(serializers.IntegerField):
    """A version's number."""

    def __init__(self, min_value: int = 1, **options: Any) -> None:
        super().__init__(min_value=min_value, max_value=MAX_NUMBER, **options)


class ShortList(serializers.ListField):
    """Checks `max_length` first. DRF's own does so after it has validated every item."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and self.is_too_long(data):
            self.fail("max_length", max_length=self.max_length)
        return super().to_internal_value(data)

    def is_too_long(self, items: list[Any]) -> bool:
        return self.max_length is not None and len(items) > self.max_length


def described_by(model: type[BaseModel]) -> serializers.Field[Any, Any, Any, Any]:
    """A field that passes JSON through untouched, and has `model`'s schema."""

    @extend_schema_field(model)  # type: ignore[arg-type]
    class Described(serializers.Field[Any, Any, Any, Any]):
        def to_internal_value(self, data: Any) -> Any:
            return data

        def to_representation(self, value: Any) -> Any:
            return value

    return Described()


class _Window(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, max_value=MAX_PAGE_SIZE, default=PAGE_SIZE)
    offset = serializers.IntegerField(min_value=0, max_value=MAX_OFFSET, default=0)


class Pagination(BasePagination):
    """Gives `{"results": [...], "next": URL or null}`. It reads one row past the page, and counts none."""

    next: str | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: object = None) -> list[Any]:
        window = _Window(data=request.query_params)
        window.is_valid(raise_exception=True)
        limit, offset = window.validated_data["limit"], window.validated_data["offset"]
        rows = list(queryset[offset : offset + limit + 1])
        if len(rows) > limit:
            url = public_url(request) + request.get_full_path()
            self.next = replace_query_param(url, "offset", offset + limit)
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_paginated_response_schema(self, schema: Json) -> Json:
        properties = {"results": schema, "next": {"type": ["string", "null"], "format": "uri"}}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: object) -> list[Json]:
        limit = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": PAGE_SIZE}
        offset = {"type": "integer", "minimum": 0, "maximum": MAX_OFFSET, "default": 0}
        return [
            {"name": "limit", "in": "query", "schema": limit},
            {"name": "offset", "in": "query", "schema": offset},
        ]


class ApiView(APIView):
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]
    pagination_class = Pagination
    renders = False
    """Whether it is on an application's request path, and so must not wait behind the team's other calls."""
    _admission: Admission | None = None
    _has_filters = False

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            response = super().dispatch(request, *args, **kwargs)
            # A streamed run counts against the capacity for runs, and only waits.
            return self._admission.held_for(response) if self._admission and not self.renders else response
        finally:
            if self._admission is not None:
                self._admission.close()
            self._untangle()

    def _untangle(self) -> None:
        """DRF's objects refer to each other, which would keep a call's body and answer until a collection."""
        self.request.parser_context = {}
        self.request = self.response = None  # type: ignore[assignment]

    def get_renderer_context(self) -> dict[str, Any]:
        return {}  # DRF's would tie the answer to the view and the request again.

    def check_permissions(self, request: Request) -> None:
        """Roles are for the domain to check. This keeps `render?label=staging` from giving production."""
        plain = django_request(request)
        if plain.META.get("QUERY_STRING") and plain.method not in ("GET", "HEAD") and plain.GET:
            detail = "This call takes no query parameters. Its fields go in the JSON body."
            raise Invalid("unknown_field", detail, attr=next(iter(plain.GET))[:100])

    def check_throttles(self, request: Request) -> None:
        plain = django_request(request)
        team_id, size = self.actor.team.pk, int(plain.META.get("CONTENT_LENGTH") or 0)
        self._admission = Admission(team_id, size)
        self.receive(plain, size)
        self._admission.acquire_permit(self.renders, lambda: lease.cache.database_hangs(team_id))
        if not self.renders:
            lease.refuse_if_database_hangs(team_id)

    def receive(self, request: HttpRequest, size: int) -> None:
        """Reads the body. A slow upload must not hold a permit."""
        if size > limits.REQUEST_BYTES:
            raise BodyTooLarge
        _ = request.body

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    def body(self, shape: type[Shape]) -> Json:
        data = self.request.data
        if self._has_nulls_to_drop(data):
            fields = shape().fields.items()
            optional = [name for name, field in fields if not (field.required or field.allow_null)]
            data = {name: value for name, value in data.items() if value is not None or name not in optional}
        return _validated(shape, data)

    def _has_nulls_to_drop(self, data: object) -> TypeGuard[Json]:
        """Many languages write null for a field left out. In a PATCH it could as well mean "clear it"."""
        return isinstance(data, dict) and None in data.values() and self.request.method != "PATCH"

    def parsed(self, model: type[Parsed]) -> Parsed:
        """As `body`, many times faster."""
        data = {} if self.request.stream is None else self.request.data
        _refuse_unknown(data, model.__pydantic_fields__)
        if self._has_nulls_to_drop(data):
            data = present(**data)
        try:
            return model.model_validate(data)
        except ValidationError as error:
            attr, detail = first_problem(error)
            raise Invalid(
                "invalid", detail if attr else "The body must be a JSON object.", attr=attr
            ) from None

    def variables(self, given: Json) -> Json:
        """A call's variables, as a render in the client would see them: a path there is a file here too."""
        has_paths = _FROM_PATH in django_request(self.request).body
        return with_files(given) if has_paths else Decoded(given)

    def query(self, shape: type[Shape]) -> Json:
        self._has_filters = True
        given = self.request.query_params.dict()
        _refuse_unknown(given, dict.fromkeys([*shape().fields, "limit", "offset"]))
        return _validated(shape, given)

    def page(self, rows: Any, shape: type[serializers.BaseSerializer[Any]]) -> Response:
        """One page of an ordered queryset or a list."""
        if not self._has_filters:
            self.query(Shape)
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(shape(page, many=True, context={"actor": self.actor}).data)


def django_request(request: Request) -> HttpRequest:
    """The request that DRF wraps. It has no public name."""
    return request._request


def _refuse_unknown(data: object, known: Collection[str]) -> None:
    """A mistyped field must not quietly fall back on its default."""
    for field in data if isinstance(data, dict) else ():
        if field not in known:
            detail = f"Unknown field. The fields are: {', '.join(known)}."
            raise Invalid("unknown_field", detail, attr=field[:100])


def _refuse_other_type(field: object, value: object, name: str) -> None:
    """DRF would take 5.10 as the text "5.1", and "no" as false."""
    if isinstance(field, ShortList) and isinstance(value, list) and not field.is_too_long(value):
        for index, item in enumerate(value):
            _refuse_other_type(field.child, item, f"{name}.{index}")
    for kind, types, wanted in _JSON_TYPES:
        if value is not None and isinstance(field, kind) and type(value) not in types:
            raise Invalid("invalid", f"`{name}` must be {wanted}.", attr=name)


def _validated(shape: type[Shape], data: object) -> Json:
    """`is_valid` would store the body on the serializer, which only a garbage collection frees."""
    if data is None:
        raise serializers.ValidationError({"non_field_errors": ["No data provided"]}, "null")
    return dict(shape().run_validation(data))
