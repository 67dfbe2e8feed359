"""Warming: warm-ups, policies, schedules, the budget and its log, and the forecast."""

from typing import Annotated, Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ConfigDict, Field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Body, Shape
from api.render import RenderWarning
from ondol.dialects.usage import MOST_TOKENS
from ondol.economics.policy import MOST_KEEP_ALIVES
from templates_app.errors import Invalid
from templates_app.library.models import MAX_NUMBER
from templates_app.library.versions import get_version
from templates_app.teams.access import Permission
from templates_app.warming.models import Obstacle, Trigger, WarmCall
from templates_app.warming.planner import forecasts, overview
from templates_app.warming.results import WarmState
from templates_app.warming.sending import budget, schedules, warm_ups
from templates_app.warming.states import KeepAliveState

Tokens = Annotated[int, Field(ge=0, le=MOST_TOKENS)]
Seconds = Annotated[float, Field(ge=-1e11, le=1e11)]


class WarmRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    variables: dict[str, Any] | None = Field(None, description="Slow ones. They are used once, never stored.")
    wait: bool = Field(False, description="Answer once the cache is readable.")
    connection: str | None = Field(None, description="That of the version's label, or the team's only one.")
    label: str | None = Field(None, description="Use this label's connection, where the version has several.")


class WarmResultShape(Shape):
    id = serializers.IntegerField(allow_null=True, help_text="For `GET /warming/warm-ups/{id}`.")
    state = serializers.CharField(help_text=f"One of: {', '.join(WarmState)}.")
    code = serializers.CharField(allow_null=True, help_text="Why it is not warm.")
    detail = serializers.CharField()
    calls = serializers.IntegerField()
    read_tokens = serializers.IntegerField(allow_null=True)
    write_tokens = serializers.IntegerField(allow_null=True)
    cost_usd = serializers.FloatField(allow_null=True)
    cost_at_least = serializers.BooleanField(help_text="Whether a charge that cannot be known is left out.")
    warnings = RenderWarning(many=True)


class DecisionShape(Shape):
    model = serializers.CharField()
    tier = serializers.CharField(source="get_tier_display")
    fingerprint = serializers.CharField(help_text="Empty for the choice that holds for the rest of the tier.")
    ttl = serializers.CharField(help_text="A lifetime, `off`, or `automatic` where a request has no say.")
    keep_alives = serializers.IntegerField(help_text="The most pings per idle gap.")
    reason = serializers.CharField()


class ServedPrefix(Shape):
    template = serializers.CharField(source="keep_alive.version.template.name")
    version = serializers.IntegerField(source="keep_alive.version.number")
    model = serializers.CharField(source="keep_alive.model")
    connection = serializers.CharField(source="keep_alive.connection.name", allow_null=True)
    tier = serializers.CharField(source="keep_alive.get_tier_display")
    values_index = serializers.IntegerField(
        source="keep_alive.values_index", allow_null=True, help_text="Its place in `warm_values`."
    )
    fingerprint = serializers.CharField(source="keep_alive.fingerprint")
    ttl = serializers.CharField(source="keep_alive.ttl", help_text="A lifetime, `off` or `automatic`.")
    keep_alives = serializers.IntegerField(
        source="keep_alive.keep_alives", help_text="The most per idle gap."
    )
    reason = serializers.CharField(source="keep_alive.reason")
    state = serializers.CharField(
        help_text=f"Of its keep-alives. One of: {', '.join(KeepAliveState.values)}."
    )
    obstacle = serializers.CharField(allow_null=True, help_text=f"One of: {', '.join(Obstacle.values)}.")
    detail = serializers.CharField()
    next_step = serializers.CharField()
    problem = serializers.CharField(help_text="The `detail`, while it is `stopped` or `failing`.")
    next_at = serializers.DateTimeField(allow_null=True, help_text="Of its next keep-alive or retry.")
    due_at = serializers.DateTimeField(
        source="keep_alive.due_at", allow_null=True, help_text="When beat looks at it next."
    )


class PolicyChange(Body):
    keep_alives = serializers.IntegerField(
        min_value=0,
        max_value=MOST_KEEP_ALIVES,
        allow_null=True,
        help_text="Null leaves the cap to the planner.",
    )


class PolicyShape(PolicyChange):
    template = serializers.CharField()
    planned_at = serializers.DateTimeField(allow_null=True)
    prefixes = ServedPrefix(many=True, help_text="The fixed text and `warm_values` of the labelled versions.")
    others = DecisionShape(many=True, help_text="For callers' own values, and for the next version.")


class BudgetChange(Body):
    daily_usd = serializers.FloatField(min_value=0, max_value=budget.LARGEST_BUDGET_USD)


class BudgetShape(BudgetChange):
    spent_usd = serializers.FloatField(help_text="Today. An unknown cost counts as the most that it can be.")
    left_usd = serializers.FloatField()
    calls = serializers.IntegerField()
    resets_at = serializers.DateTimeField()


class LogFilter(Shape):
    template = serializers.CharField(required=False)


class WarmCallShape(Shape):
    at = serializers.DateTimeField()
    template = serializers.CharField(source="template_name")
    version = serializers.IntegerField(source="version_number")
    connection = serializers.CharField(source="connection_name")
    model = serializers.CharField()
    fingerprint = serializers.CharField()
    ttl = serializers.CharField()
    purpose = serializers.CharField(help_text=f"One of: {', '.join(Trigger.values)}.")
    state = serializers.CharField(help_text=f"One of: {', '.join(WarmCall.State.values)}.")
    input_tokens = serializers.IntegerField(allow_null=True)
    read_tokens = serializers.IntegerField(allow_null=True)
    write_tokens = serializers.IntegerField(allow_null=True)
    latency_ms = serializers.IntegerField(allow_null=True)
    cost_usd = serializers.FloatField(allow_null=True)
    cost_at_least = serializers.BooleanField(help_text="Whether a charge that cannot be known is left out.")
    held_usd = serializers.FloatField(help_text="What counts against the budget.")
    error_code = serializers.CharField()
    detail = serializers.CharField()
    retry_at = serializers.DateTimeField(allow_null=True)


class NewSchedule(Body):
    cron = serializers.CharField(help_text="Five fields, such as `58 1 * * *`.")
    timezone = serializers.CharField(default="UTC")
    label = serializers.CharField(default="production")  # type: ignore[assignment]


class ScheduleShape(NewSchedule):
    id = serializers.IntegerField()
    in_words = serializers.CharField()
    next_at = serializers.DateTimeField(allow_null=True)
    last_at = serializers.DateTimeField(allow_null=True)
    last_result = WarmResultShape(allow_null=True)
    created_by = serializers.CharField()


@extend_schema(tags=["warming"])
class _View(ApiView):
    pass


class Warm(_View):
    @extend_schema(
        operation_id="warm", request=WarmRequest, responses={200: WarmResultShape, 202: WarmResultShape}
    )
    def post(self, request: Request, name: str, number: int) -> Response:
        """Write the version's prefix to the provider's cache."""
        call = self.parsed(WarmRequest)
        version = get_version(self.actor, name, number, Permission.WARM)
        variables = self.variables(call.variables or {})
        result = warm_ups.warm_version(self.actor, version, call.connection, variables, call.wait, call.label)
        result.raise_for_error()
        return Response(WarmResultShape(result).data, 200 if call.wait else 202)


class WarmUp(_View):
    @extend_schema(operation_id="get_warm_up", responses=WarmResultShape)
    def get(self, request: Request, id: int) -> Response:
        return Response(WarmResultShape(warm_ups.get_warm_up(self.actor, id)).data)


class WarmingPolicy(_View):
    @extend_schema(operation_id="get_warming_policy", responses=PolicyShape)
    def get(self, request: Request, name: str) -> Response:
        """The TTL and the cap on keep-alives of each prefix, and why."""
        return Response(PolicyShape(overview.get_policy(self.actor, name)).data)

    @extend_schema(operation_id="set_warming_policy", request=PolicyChange, responses=PolicyShape)
    def put(self, request: Request, name: str) -> Response:
        """Set the cap on keep-alives. This also resumes pings that stopped because they kept missing."""
        return Response(PolicyShape(overview.set_policy(self.actor, name, **self.body(PolicyChange))).data)


class Prefixes(_View):
    @extend_schema(operation_id="list_kept_prefixes", responses=ServedPrefix(many=True))
    def get(self, request: Request) -> Response:
        """The team's prefixes that have keep-alives, or should have. Those that have stopped come first."""
        return self.page(overview.team_prefixes(self.actor), ServedPrefix)


class DailyBudget(_View):
    @extend_schema(operation_id="get_warming_budget", responses=BudgetShape)
    def get(self, request: Request) -> Response:
        return Response(BudgetShape(budget.get_budget(self.actor)).data)

    @extend_schema(operation_id="set_warming_budget", request=BudgetChange, responses=BudgetShape)
    def put(self, request: Request) -> Response:
        return Response(BudgetShape(budget.set_budget(self.actor, **self.body(BudgetChange))).data)


class Log(_View):
    @extend_schema(operation_id="list_warm_calls", parameters=[LogFilter], responses=WarmCallShape(many=True))
    def get(self, request: Request) -> Response:
        """Every warm call, newest first."""
        return self.page(budget.warm_log(self.actor, **self.query(LogFilter)), WarmCallShape)


class Schedules(_View):
    @extend_schema(operation_id="list_schedules", responses=ScheduleShape(many=True))
    def get(self, request: Request, name: str) -> Response:
        return self.page(schedules.list_schedules(self.actor, name), ScheduleShape)

    @extend_schema(operation_id="create_schedule", request=NewSchedule, responses={201: ScheduleShape})
    def post(self, request: Request, name: str) -> Response:
        """Warm a label's version at set times, ahead of a known batch."""
        new = self.body(NewSchedule)
        made = schedules.create_schedule(self.actor, name, new["cron"], new["timezone"], new["label"])
        return Response(ScheduleShape(made).data, 201)


class OneSchedule(_View):
    @extend_schema(operation_id="delete_schedule", responses={204: None})
    def delete(self, request: Request, name: str, id: int) -> Response:
        schedules.delete_schedule(self.actor, name, id)
        return Response(status=204)


class ForecastCall(BaseModel):
    """Either `model`, `prefix_tokens` and `arrivals`, or a `template` whose traffic to use."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    model: str | None = Field(None, description="With a template, its version's own if left out.")
    prefix_tokens: Tokens | None = None
    tail_tokens: Tokens | None = Field(None, description="The rest of a call's input. It sets the ceiling.")
    output_tokens: Tokens | None = Field(None, description="Of a call. With a template, the reported mean.")
    calls_per_hour: float | None = Field(
        None,
        ge=forecasts.LOWEST_RATE,
        le=forecasts.HIGHEST_RATE,
        description=f"With a template: {forecasts.CALLS_AT_A_RATE:,} calls at this rate replace its traffic.",
    )
    arrivals: list[Seconds] | None = Field(
        None,
        min_length=1,
        max_length=forecasts.MOST_ARRIVALS,
        fail_fast=True,
        description="Seconds, in any order.",
    )
    template: str | None = None
    version: int | None = Field(
        None, ge=1, le=MAX_NUMBER, description="The one in production, or the newest."
    )


class ProjectionShape(Shape):
    ttl = serializers.CharField(help_text="A lifetime, `off`, or `automatic` where a request has no say.")
    keep_alives = serializers.IntegerField(help_text="The most pings per idle gap.")
    request_hit_rate = serializers.FloatField()
    token_hit_rate = serializers.FloatField()
    writes = serializers.IntegerField()
    pings = serializers.IntegerField()
    cost_usd = serializers.FloatField(allow_null=True, help_text="Of the live calls.")
    warm_cost_usd = serializers.FloatField(allow_null=True, help_text="Of pings and storage.")
    total_usd = serializers.FloatField(allow_null=True, help_text="Both together.")
    saving_usd = serializers.FloatField(allow_null=True, help_text="Against no cache. A loss is negative.")
    prefix_cost_ratio = serializers.FloatField(allow_null=True, help_text="With warming. No cache is 1.")


class ForecastShape(Shape):
    model = serializers.CharField()
    requests = serializers.IntegerField()
    span_s = serializers.FloatField(help_text="From the first request to the last.")
    prefix_tokens = serializers.IntegerField()
    tail_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField(help_text="Of one call.")
    ceiling = serializers.FloatField()
    uncached_cost_usd = serializers.FloatField(allow_null=True)
    at_least = serializers.BooleanField(
        help_text="Whether the costs leave out a charge that cannot be known."
    )
    recommended = ProjectionShape()
    reason = serializers.CharField()
    warnings = RenderWarning(many=True)
    policies = ProjectionShape(many=True)


class ForecastView(ApiView):
    @extend_schema(operation_id="forecast", tags=["warming"], request=ForecastCall, responses=ForecastShape)
    def post(self, request: Request) -> Response:
        """Replay traffic under each caching policy, on any model."""
        call = self.parsed(ForecastCall)
        for name in ("version", "calls_per_hour"):
            if call.template is None and getattr(call, name):
                raise Invalid("invalid", f"`{name}` needs a `template`.", attr=name)
        if call.template is not None and call.arrivals is None:
            sizes = (call.prefix_tokens, call.tail_tokens, call.output_tokens, call.calls_per_hour)
            made = forecasts.forecast_template(self.actor, call.template, call.version, call.model, *sizes)
        elif call.template is None and call.model and call.prefix_tokens is not None and call.arrivals:
            tail = (call.tail_tokens or 0, call.output_tokens or 0)
            made = forecasts.forecast_arrivals(
                self.actor, call.model, call.prefix_tokens, call.arrivals, *tail
            )
        else:
            needed = ("model", "prefix_tokens", "arrivals")
            missing = next((name for name in needed if getattr(call, name) is None), "arrivals")
            detail = "Give `model`, `prefix_tokens` and `arrivals`; or give a `template`, without `arrivals`."
            raise Invalid("invalid", detail, attr="arrivals" if call.template else missing)
        return Response(ForecastShape(made).data)


urlpatterns = [
    path("templates/<str:name>/versions/<int:number>/warm", Warm.as_view(), name="warm"),
    path("templates/<str:name>/warming", WarmingPolicy.as_view(), name="warming-policy"),
    path("templates/<str:name>/warming/schedules", Schedules.as_view(), name="schedules"),
    path("templates/<str:name>/warming/schedules/<int:id>", OneSchedule.as_view(), name="schedule"),
    path("warming/budget", DailyBudget.as_view(), name="warming-budget"),
    path("warming/prefixes", Prefixes.as_view(), name="warming-prefixes"),
    path("warming/log", Log.as_view(), name="warming-log"),
    path("warming/warm-ups/<int:id>", WarmUp.as_view(), name="warm-up"),
    path("forecast", ForecastView.as_view(), name="forecast"),
]
