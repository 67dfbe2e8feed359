from django.urls import path
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from pydantic import Field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.base import ApiView, Shape, described_by
from ondol.evaluation.cases import MOST_CASES, Case, Check, CheckOutcome, Strict
from ondol.jsontext import Json
from templates_app.errors import Invalid
from templates_app.evaluation import cases, runs
from templates_app.evaluation.cases import AddedCases
from templates_app.evaluation.estimates import CostEstimate
from templates_app.evaluation.models import CaseAnswer, CaseResult, StoredCase, TestRun
from templates_app.evaluation.reports import RunSummary, summary_of
from templates_app.evaluation.runs import HIGHEST_CAP_USD, RunChoice

_CASES = {"cases": [{"name": "cat", "variables": {"post": "Lost cat"}, "expected": "pets"}]}


class NewCases(Strict):
    cases: list[Case] | None = Field(None, max_length=MOST_CASES)
    text: str | None = Field(None, description="In place of `cases`: a CSV or JSON Lines file.")
    source: str = Field("", description="Where they come from, such as the file's name.")
    sync: bool = Field(False, description="Whether the other cases from `source` leave the list.")


class Resumption(Strict):
    cap_usd: float | None = Field(None, gt=0, le=HIGHEST_CAP_USD, description="For the whole run.")


class StoredCaseShape(Shape):
    id = serializers.IntegerField()
    name = serializers.CharField()
    variables = serializers.DictField(source="case.variables")
    expected = serializers.JSONField(source="case.expected", allow_null=True)
    checks = serializers.SerializerMethodField()
    source = serializers.CharField()  # type: ignore[assignment]
    added_by = serializers.CharField()
    added_at = serializers.DateTimeField()

    @extend_schema_field(serializers.ListField(child=described_by(Check)))
    def get_checks(self, row: StoredCase) -> list[Json]:
        return [check.model_dump() for check in row.case.checks]


class TestRunShape(Shape):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(TestRun.State.values)
    reason = serializers.CharField(help_text="Why it failed.")
    summary = serializers.SerializerMethodField(help_text="Of the cases that are done so far.")
    checks = serializers.SerializerMethodField()
    calls = serializers.IntegerField()
    cost_usd = serializers.FloatField(allow_null=True)
    cost_at_least = serializers.BooleanField(
        help_text="Whether some call's cost is unknown, or still to come."
    )
    estimate_usd = serializers.FloatField(allow_null=True)
    cap_usd = serializers.FloatField()
    started_by = serializers.CharField()
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)
    page = serializers.SerializerMethodField(help_text="Its path in the web app.")

    def get_page(self, run: TestRun) -> str:
        return f"/t/{run.template.team.slug}/templates/{run.template.name}/tests/runs/{run.pk}/"

    @extend_schema_field(RunSummary)  # type: ignore[arg-type]
    def get_summary(self, run: TestRun) -> Json:
        return summary_of(run).model_dump(mode="json")

    @extend_schema_field(serializers.ListField(child=described_by(Check)))
    def get_checks(self, run: TestRun) -> list[Json]:
        return [check.model_dump() for check in run.checks]


class CaseAnswerShape(Shape):
    side = serializers.ChoiceField(CaseAnswer.Role.values, source="role")
    text = serializers.CharField()
    tool_calls = serializers.ListField(source="output.tool_calls", child=serializers.DictField())
    checks = serializers.SerializerMethodField(help_text="Empty for an answer that is only the reference.")
    input_tokens = serializers.IntegerField(allow_null=True)
    cache_read_tokens = serializers.IntegerField(source="read_tokens", allow_null=True)
    output_tokens = serializers.IntegerField(allow_null=True)
    cost_usd = serializers.FloatField(allow_null=True)
    latency_ms = serializers.IntegerField(allow_null=True)

    @extend_schema_field(serializers.ListField(child=described_by(CheckOutcome)))
    def get_checks(self, answer: CaseAnswer) -> list[Json]:
        return [each.model_dump() for each in answer.checked]


class CaseResultShape(Shape):
    case = StoredCaseShape()
    outcome = serializers.ChoiceField(
        [name.lower() for name in CaseResult.Outcome.names],
        source="outcome_name",
        help_text="Which versions pass: `lost` is the old one alone, and `gained` the new one alone.",
    )
    by_agreement = serializers.BooleanField(help_text="Whether the old version's answer is the reference.")
    detail = serializers.CharField(help_text="Why an answer is missing.")
    answers = CaseAnswerShape(many=True)


@extend_schema(tags=["tests"])
class _View(ApiView):
    pass


class Cases(_View):
    @extend_schema(operation_id="list_cases", responses=StoredCaseShape(many=True))
    def get(self, request: Request, name: str) -> Response:
        return self.page(cases.list_cases(self.actor, name), StoredCaseShape)

    @extend_schema(
        operation_id="add_cases",
        request=NewCases,
        responses=AddedCases,
        examples=[OpenApiExample("One case", _CASES, request_only=True)],
    )
    def post(self, request: Request, name: str) -> Response:
        """Stores these values until someone deletes them. A case replaces the one with its name."""
        new = self.parsed(NewCases)
        if new.cases is not None and new.text is None:
            added = cases.add_cases(self.actor, name, new.cases, new.source, new.sync)
        elif new.text is not None and new.cases is None:
            added = cases.add_cases_file(self.actor, name, new.source, new.text, new.sync)
        else:
            raise Invalid("required", "Give either `cases` or a file's `text`.", attr="cases")
        return Response(added.model_dump())

    @extend_schema(operation_id="delete_cases", responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        """All of the template's cases, and every answer to them."""
        cases.delete_cases(self.actor, name)
        return Response(status=204)


class OneCase(_View):
    @extend_schema(operation_id="delete_case", responses={204: None})
    def delete(self, request: Request, name: str, pk: int) -> Response:
        """With every answer to it."""
        cases.delete_cases(self.actor, name, pk)
        return Response(status=204)


class TestRuns(_View):
    @extend_schema(operation_id="list_test_runs", responses=TestRunShape(many=True))
    def get(self, request: Request, name: str) -> Response:
        """Newest first."""
        return self.page(runs.list_runs(self.actor, name), TestRunShape)

    @extend_schema(operation_id="start_test_run", request=RunChoice, responses={202: TestRunShape})
    def post(self, request: Request, name: str) -> Response:
        """A worker sends the cases through both sides. Ask for the run until its `state` is not `running`."""
        return Response(TestRunShape(runs.start_run(self.actor, name, self.parsed(RunChoice))).data, 202)


class Estimate(_View):
    @extend_schema(operation_id="estimate_test_run", request=RunChoice, responses=CostEstimate)
    def post(self, request: Request, name: str) -> Response:
        """What the run would cost. It calls no provider, and stores nothing."""
        return Response(runs.estimate_run(self.actor, name, self.parsed(RunChoice)).model_dump())


class OneTestRun(_View):
    @extend_schema(operation_id="get_test_run", responses=TestRunShape)
    def get(self, request: Request, name: str, pk: int) -> Response:
        return Response(TestRunShape(runs.get_run(self.actor, name, pk)).data)

    @extend_schema(operation_id="delete_test_run", responses={204: None})
    def delete(self, request: Request, name: str, pk: int) -> Response:
        """With its answers. What it cost stays in the statistics."""
        runs.delete_run(self.actor, name, pk)
        return Response(status=204)


class Results(_View):
    @extend_schema(operation_id="list_test_results", responses=CaseResultShape(many=True))
    def get(self, request: Request, name: str, pk: int) -> Response:
        """The cases that differ come first."""
        return self.page(runs.results_of(runs.get_run(self.actor, name, pk)), CaseResultShape)


class Cancel(_View):
    @extend_schema(operation_id="cancel_test_run", request=None, responses=TestRunShape)
    def post(self, request: Request, name: str, pk: int) -> Response:
        return Response(TestRunShape(runs.cancel_run(self.actor, name, pk)).data)


class Resume(_View):
    @extend_schema(operation_id="resume_test_run", request=Resumption, responses={202: TestRunShape})
    def post(self, request: Request, name: str, pk: int) -> Response:
        """Goes on with the cases that an ended run has left, and tries those with no result again."""
        run = runs.resume_run(self.actor, name, pk, self.parsed(Resumption).cap_usd)
        return Response(TestRunShape(run).data, 202)


urlpatterns = [
    path("templates/<str:name>/cases", Cases.as_view(), name="cases"),
    path("templates/<str:name>/cases/<int:pk>", OneCase.as_view(), name="case"),
    path("templates/<str:name>/test-runs", TestRuns.as_view(), name="test-runs"),
    path("templates/<str:name>/test-runs/estimate", Estimate.as_view(), name="test-estimate"),
    path("templates/<str:name>/test-runs/<int:pk>", OneTestRun.as_view(), name="test-run"),
    path("templates/<str:name>/test-runs/<int:pk>/results", Results.as_view(), name="test-results"),
    path("templates/<str:name>/test-runs/<int:pk>/cancel", Cancel.as_view(), name="test-cancel"),
    path("templates/<str:name>/test-runs/<int:pk>/resume", Resume.as_view(), name="test-resume"),
]
