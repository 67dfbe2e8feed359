from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Shape
from api.versions import Restoration
from templates_app.library import outdated, partials
from templates_app.library.models import Partial
from templates_app.serving import erasure


class PartialShape(Shape):
    name = serializers.CharField()
    latest_version = serializers.SerializerMethodField()
    used_by = serializers.IntegerField(help_text="The number of templates that use it.")
    created_at = serializers.DateTimeField()
    updated_at = serializers.DateTimeField()

    def get_latest_version(self, partial: Partial) -> int | None:
        return partial.latest_number or None


class PartialVersionSummary(Shape):
    number = serializers.IntegerField()
    message = serializers.CharField()
    author = serializers.CharField()
    created_at = serializers.DateTimeField()
    erased_at = serializers.DateTimeField(allow_null=True)


class PartialVersionShape(PartialVersionSummary):
    content = serializers.CharField()


class PartialUser(Shape):
    template = serializers.CharField()
    version = serializers.IntegerField()
    labels = serializers.ListField(child=serializers.CharField())
    pinned = serializers.IntegerField(help_text="The partial's version that it holds.")
    outdated = serializers.BooleanField()


class UpdatedTemplates(Shape):
    saved = serializers.ListField(child=serializers.CharField(), help_text="Those with a new version.")
    blocked = serializers.ListField(
        child=serializers.CharField(), help_text="Those of the saved whose new version has an error."
    )
    refused = serializers.DictField(
        child=serializers.CharField(), help_text="The reason, for each template that stays as it was."
    )


class NewPartial(Body):
    name = serializers.CharField()
    content = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="Becomes version 1."
    )


class NewPartialVersion(Restoration):
    content = serializers.CharField(allow_blank=True, trim_whitespace=False)
    message = serializers.CharField(required=False, allow_blank=True)


class Erasure(Body):
    with_versions = serializers.BooleanField(
        default=False, help_text="Also erase the templates' versions that hold it."
    )


class PartialFilter(Shape):
    search = serializers.CharField(required=False, allow_blank=True)


@extend_schema(tags=["partials"])
class _View(ApiView):
    def show(self, partial: Partial, status: int = 200) -> Response:
        return Response(PartialShape(partials.list_partials(self.actor).get(pk=partial.pk)).data, status)


class Partials(_View):
    @extend_schema(
        operation_id="list_partials", parameters=[PartialFilter], responses=PartialShape(many=True)
    )
    def get(self, request: Request) -> Response:
        return self.page(partials.list_partials(self.actor, **self.query(PartialFilter)), PartialShape)

    @extend_schema(operation_id="create_partial", request=NewPartial, responses={201: PartialShape})
    def post(self, request: Request) -> Response:
        return self.show(partials.create_partial(self.actor, **self.body(NewPartial)), 201)


class OnePartial(_View):
    @extend_schema(operation_id="get_partial", responses=PartialShape)
    def get(self, request: Request, name: str) -> Response:
        return self.show(partials.get_partial(self.actor, name))

    @extend_schema(operation_id="delete_partial", responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        """409 if any version has pinned it, or another partial includes it."""
        partials.delete_partial(self.actor, name)
        return Response(status=204)


class PartialVersions(_View):
    @extend_schema(operation_id="list_partial_versions", responses=PartialVersionSummary(many=True))
    def get(self, request: Request, name: str) -> Response:
        return self.page(partials.list_partial_versions(self.actor, name), PartialVersionSummary)

    @extend_schema(
        operation_id="save_partial_version", request=NewPartialVersion, responses={201: PartialVersionShape}
    )
    def post(self, request: Request, name: str) -> Response:
        """Changes no template: each takes the new text when it is next saved."""
        version = partials.save_partial_version(self.actor, name, **self.body(NewPartialVersion))
        return Response(PartialVersionShape(version).data, 201)


class OnePartialVersion(_View):
    @extend_schema(operation_id="get_partial_version", responses=PartialVersionShape)
    def get(self, request: Request, name: str, number: int) -> Response:
        return Response(PartialVersionShape(partials.get_partial_version(self.actor, name, number)).data)


class ErasePartialVersion(_View):
    @extend_schema(operation_id="erase_partial_version", request=Erasure, responses={204: None})
    def post(self, request: Request, name: str, number: int) -> Response:
        """As an admin, erase its text. 409 if it is the newest, or a newest or labelled version holds it."""
        erasure.erase_partial_version(self.actor, name, number, **self.body(Erasure))
        return Response(status=204)


class RestorePartial(_View):
    @extend_schema(
        operation_id="restore_partial_version", request=Restoration, responses={201: PartialVersionShape}
    )
    def post(self, request: Request, name: str, number: int) -> Response:
        """Save this version's text again as the newest."""
        version = partials.restore_partial_version(self.actor, name, number, **self.body(Restoration))
        return Response(PartialVersionShape(version).data, 201)


class PartialUsers(_View):
    @extend_schema(operation_id="list_partial_users", responses=PartialUser(many=True))
    def get(self, request: Request, name: str) -> Response:
        """The newest and the labelled versions that include it, directly or through another partial."""
        return self.page(partials.partial_users(self.actor, name), PartialUser)


class UpdateTemplates(_View):
    @extend_schema(operation_id="update_partial_templates", request=None, responses=UpdatedTemplates)
    def post(self, request: Request, name: str) -> Response:
        """Save a new version of each template whose newest holds an older text of it. No label moves."""
        self.body(Body)
        return Response(UpdatedTemplates(outdated.update_templates(self.actor, name)).data)


urlpatterns = [
    path("partials", Partials.as_view(), name="partials"),
    path("partials/<str:name>", OnePartial.as_view(), name="partial"),
    path("partials/<str:name>/users", PartialUsers.as_view(), name="partial-users"),
    path("partials/<str:name>/update-templates", UpdateTemplates.as_view(), name="partial-update-templates"),
    path("partials/<str:name>/versions", PartialVersions.as_view(), name="partial-versions"),
    path("partials/<str:name>/versions/<int:number>", OnePartialVersion.as_view(), name="partial-version"),
    path(
        "partials/<str:name>/versions/<int:number>/erase", ErasePartialVersion.as_view(), name="partial-erase"
    ),
    path(
        "partials/<str:name>/versions/<int:number>/restore", RestorePartial.as_view(), name="partial-restore"
    ),
]
