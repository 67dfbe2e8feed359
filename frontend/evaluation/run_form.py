"""The form that starts a test run. Drafts travel in one hidden field, since only the browser has them."""

from typing import Any

from django import forms
from pydantic import BaseModel, ValidationError

from frontend.editing.spec_form import from_form
from ondol.evaluation.cases import MOST_CASES, Check
from ondol.evaluation.judge import DEFAULT_RUBRIC
from ondol.jsontext import Json, present
from ondol.validation import first_problem
from templates_app.connections.connections import list_connections
from templates_app.errors import Invalid
from templates_app.evaluation.runs import HIGHEST_CAP_USD, RunChoice
from templates_app.library.models import Template
from templates_app.library.versions import list_versions
from templates_app.teams.access import Actor

LISTED_VERSIONS = 100
DRAFT = "draft"
_CHECKS = ("equals", "contains", "json_field", "schema", "calls_tool", "judge")


class Drafts(BaseModel):
    edited: Json | None = None
    """As the editor holds it."""
    unfixed: Json | None = None
    fixed: Json | None = None
    partials: dict[str, str] = {}
    """Those that the fix changes."""

    @classmethod
    def read(cls, text: str) -> "Drafts":
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError as error:
            raise Invalid(
                "invalid", f"The page sent what cannot be read. {first_problem(error)[1]}"
            ) from None

    def side(self, role: str) -> Json | None:
        if role == "old":
            return self.unfixed and {"spec": self.unfixed, "name": "the unfixed draft"}
        if self.fixed:
            return {"spec": self.fixed, "partials": self.partials, "name": "the fixed draft"}
        return self.edited and {"spec": from_form(self.edited)}


def _text(label: str, placeholder: str, **attrs: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off", **attrs})
    return forms.CharField(label=label, required=False, widget=widget)


def _box(label: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False)


class RunForm(forms.Form):
    drafts = forms.CharField(required=False, widget=forms.HiddenInput)
    old = forms.ChoiceField(label="Version")
    old_model = _text("Model", "Its own", list="models")
    old_connection = forms.ChoiceField(label="Connection", required=False)
    new = forms.ChoiceField(label="Version")
    new_model = _text("Model", "Its own", list="models")
    new_connection = forms.ChoiceField(label="Connection", required=False)

    equals = _box("Equals")
    contains = _box("Contains")
    contains_value = _text("Text", "The expected answer")
    json_field = _box("A JSON field equals")
    field = _text("Field", "e.g. topic, or items.0.id")
    json_field_value = _text("Value", "As in the expected answer, or the old version's")
    schema = _box("Fits the response schema")
    calls_tool = _box("Calls this tool")
    calls_tool_value = _text("Tool", "The expected one, or those that the old version calls")
    judge = _box("A judge model approves")
    rubric = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 2, "placeholder": DEFAULT_RUBRIC})
    )
    judge_model = _text("Judge", "The old version's model", list="models")

    limit = forms.IntegerField(
        label="Cases",
        required=False,
        min_value=1,
        max_value=MOST_CASES,
        widget=forms.NumberInput({"placeholder": "All"}),
    )
    cap_usd = forms.FloatField(
        label="Cap, in US dollars",
        required=False,
        min_value=0.01,
        max_value=HIGHEST_CAP_USD,
        widget=forms.NumberInput({"placeholder": "As suggested", "step": "any"}),
    )

    def __init__(self, data: Any, actor: Actor, template: Template) -> None:
        super().__init__(data)
        self._drafts = Drafts.read(data.get("drafts", ""))
        versions = list_versions(actor, template.name).filter(erased_at=None)[:LISTED_VERSIONS]
        labels = template.labels.order_by("name").values_list("name", "version__number")
        saved = [(f"label:{name}", f"{name} (v{number})") for name, number in labels]
        saved += [(str(each.number), f"v{each.number} {each.message[:60]}".strip()) for each in versions]
        connections = [(each.name, each.name) for each in list_connections(actor) if each.allow_run]
        self.has_connection, self.has_connections = bool(connections), len(connections) > 1
        fields: Any = self.fields
        for role in ("old", "new"):
            draft = self._drafts.side(role)
            fields[role].choices = (
                [(DRAFT, draft.get("name", "your draft").capitalize()), *saved] if draft else saved
            )
            fields[f"{role}_connection"].choices = [("", "The usual one"), *connections]

    def choice(self) -> RunChoice:
        """Of a valid form."""
        data = {name: value for name, value in self.cleaned_data.items() if value}
        checks = [
            present(
                type=kind,
                value=data.get(f"{kind}_value"),
                field=data.get("field") if kind == "json_field" else None,
                rubric=data.get("rubric") if kind == "judge" else None,
            )
            for kind in _CHECKS
            if kind in data
        ]
        if not checks:
            raise Invalid("required", "Choose at least one check.")
        if "json_field" in data and "field" not in data:
            raise Invalid("required", "Name the JSON field to compare.", attr="field")
        fields = {role: self._side(role, data) for role in ("old", "new")}
        fields |= present(checks=checks, limit=data.get("limit"), cap_usd=data.get("cap_usd"))
        try:
            return RunChoice.model_validate(fields | {"judge": present(model=data.get("judge_model"))})
        except ValidationError as error:
            raise Invalid("invalid", first_problem(error)[1]) from None

    def _side(self, role: str, data: Json) -> Json:
        chosen, others = (
            data[role],
            present(model=data.get(f"{role}_model"), connection=data.get(f"{role}_connection")),
        )
        if chosen == DRAFT:
            return (self._drafts.side(role) or {}) | others
        kind, _, label = chosen.partition(":")
        return ({"label": label} if label else {"version": int(kind)}) | others


def usual_values(template: Template, drafts: str, old: Json, new: int) -> Json:
    """What the form starts with. The checks are those of the template's last run."""
    sent, last = Drafts.read(drafts), template.test_runs.order_by("-pk").first()
    values: Json = {
        "drafts": drafts,
        "old": DRAFT if sent.side("old") else f"label:{old['label']}" if "label" in old else old["version"],
        "new": DRAFT if sent.side("new") else new,
    }
    for check in last.checks if last else [Check(type="equals")]:
        value = check.value if isinstance(check.value, str) else None
        values |= present(
            field=check.field, rubric=check.rubric, **{check.type: True, f"{check.type}_value": value}
        )
    return values
