"""The key's own team: its settings, its model overrides and its audit log."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Shape
from ondol.catalog import Override
from ondol.jsontext import Json
from templates_app.teams import audit, overrides, teams

TAGS = ["Team"]


class TeamChange(Body):
    name = serializers.CharField(required=False)
    stranded_tokens = serializers.IntegerField(
        required=False, help_text="The most fixed tokens allowed after the first per-request variable."
    )
    cacheable_tokens = serializers.IntegerField(
        required=False, help_text="With less fixed text than this, breaking the rule is only a warning."
    )


class Team(Shape):
    name = serializers.CharField()
    slug = serializers.CharField()
    stranded_tokens = serializers.IntegerField()
    cacheable_tokens = serializers.IntegerField()
    simulated = serializers.BooleanField(help_text="Whether its traffic comes from the simulated provider.")
    actor = serializers.SerializerMethodField(help_text="What this key's changes are recorded as.")

    def get_actor(self, team: object) -> str:
        return str(self.context["actor"].name)


class ModelOverride(Shape):
    model = serializers.CharField()
    behaves_like = serializers.CharField(allow_null=True)
    capabilities = serializers.DictField(help_text="Those that were set.")
    prices = serializers.DictField(allow_null=True)


class AuditSearch(Shape):
    search = serializers.CharField(default="", allow_blank=True, help_text="Words that an entry must hold.")


class AuditEntry(Shape):
    id = serializers.IntegerField()
    at = serializers.DateTimeField()
    actor = serializers.CharField()
    action = serializers.CharField()
    target = serializers.CharField()
    detail = serializers.CharField(allow_blank=True)


class TeamDetail(ApiView):
    @extend_schema(operation_id="get_team", tags=TAGS, responses=Team)
    def get(self, request: Request) -> Response:
        """The team that the key belongs to."""
        return Response(Team(teams.get_team(self.actor), context={"actor": self.actor}).data)

    @extend_schema(operation_id="update_team", tags=TAGS, request=TeamChange, responses=Team)
    def patch(self, request: Request) -> Response:
        """The rule's new numbers apply to versions saved from now on."""
        changed = teams.update_settings(self.actor, **self.body(TeamChange))
        return Response(Team(changed, context={"actor": self.actor}).data)


class OverrideList(ApiView):
    @extend_schema(operation_id="list_model_overrides", tags=TAGS, responses=ModelOverride(many=True))
    def get(self, request: Request) -> Response:
        """What the team has added to the model catalog, or changed in it."""
        return self.page(
            [_shown(override) for override in overrides.list_overrides(self.actor)], ModelOverride
        )

    @extend_schema(operation_id="set_model_override", tags=TAGS, request=Override, responses=ModelOverride)
    def post(self, request: Request) -> Response:
        """Adds the model's override, or replaces it whole."""
        return Response(_shown(overrides.set_override(self.actor, request.data)))


class OverrideDetail(ApiView):
    @extend_schema(operation_id="get_model_override", tags=TAGS, responses=ModelOverride)
    def get(self, request: Request, model: str) -> Response:
        """One model's override."""
        return Response(_shown(overrides.get_override(self.actor, model)))

    @extend_schema(operation_id="delete_model_override", tags=TAGS, responses={204: None})
    def delete(self, request: Request, model: str) -> Response:
        """The stock catalog applies again."""
        overrides.delete_override(self.actor, model)
        return Response(status=204)


class AuditLog(ApiView):
    @extend_schema(
        operation_id="list_audit_log", tags=TAGS, parameters=[AuditSearch], responses=AuditEntry(many=True)
    )
    def get(self, request: Request) -> Response:
        """Every change in the team, newest first."""
        return self.page(audit.entries(self.actor, **self.query(AuditSearch)), AuditEntry)


def _shown(override: Override) -> Json:
    return override.model_dump(mode="json") | {
        "capabilities": override.capabilities.model_dump(exclude_none=True)
    }


urlpatterns = [
    path("team", TeamDetail.as_view(), name="team"),
    path("team/models", OverrideList.as_view(), name="model-overrides"),
    path("team/models/<path:model>", OverrideDetail.as_view(), name="model-override"),
    path("team/audit", AuditLog.as_view(), name="audit"),
]
