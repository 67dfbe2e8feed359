"""The model catalog as a team sees it, and its overrides."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from frontend.forms import EditForm
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from ondol.catalog import Catalog, Override
from ondol.jsontext import Json
from templates_app.library.models import Label
from templates_app.library.targets import serving
from templates_app.teams import overrides
from templates_app.teams.access import Actor, Permission
from templates_app.usage.models import Series

_CAPABILITIES = {"min_tokens", "markers", "hosted"}
_PRICES = {"input", "output", "read", "write", "storage_per_hour", "since"}


def _unless_inherited(label: str, yes: str, no: str) -> forms.NullBooleanField:
    choices = [("", "As in the catalog"), (True, yes), (False, no)]
    return forms.NullBooleanField(label=label, required=False, widget=forms.Select(choices=choices))


def _price(label: str, help_text: str = "") -> forms.FloatField:
    return forms.FloatField(label=label, required=False, min_value=0, help_text=help_text)


class OverrideForm(EditForm):
    """The common fields of an override. Rarer capabilities are set through the API, and kept here."""

    model = forms.CharField(help_text="As templates name it, such as `openai:my-deployment`.")
    behaves_like = forms.CharField(
        required=False,
        help_text="A catalog model whose caching rules and prices it takes.",
        widget=forms.TextInput({"list": "stock-models"}),
    )
    min_tokens = forms.IntegerField(label="Shortest cached prefix, in tokens", required=False, min_value=0)
    markers = _unless_inherited("Breakpoints", "Takes breakpoints", "Takes none")
    hosted = _unless_inherited("Billing", "A provider bills for it", "Self-hosted")
    input = _price("Input")
    output = _price("Output")
    read = _price("Cache read")
    write = forms.CharField(
        label="Cache write",
        required=False,
        help_text="By TTL, such as `5m: 3.75, 1h: 6`.",
    )
    storage_per_hour = _price(
        "Storage for an hour", "Only for Gemini's explicit caches. The list price, if blank."
    )
    since = forms.DateField(
        label="From",
        required=False,
        help_text="Earlier calls keep the list price.",
        widget=forms.DateInput({"type": "date"}),
    )

    def __init__(self, data: Any, model: str, own: Mapping[str, Override]) -> None:
        self._own = own
        self._stored = own[model].model_dump(exclude_none=True) if model in own else {}
        initial = self._stored | self._stored.get("capabilities", {}) | self._stored.get("prices", {})
        initial["write"] = ", ".join(f"{ttl}: {usd}" for ttl, usd in initial.get("write", {}).items())
        super().__init__(data, initial=initial | {"model": model})
        self.fields["model"].disabled = bool(model)

    def clean_model(self) -> str:
        model: str = self.cleaned_data["model"]
        if model in self._own and not self._stored:
            raise forms.ValidationError("This model already has an override. Edit that one.")
        return model

    def clean_write(self) -> dict[str, str] | None:
        pairs = [
            re.fullmatch(r"\s*(\w+)\s*:\s*\$?([0-9.e-]+)\s*", part)
            for part in self.cleaned_data["write"].split(",")
            if part
        ]
        if not all(pairs):
            raise forms.ValidationError("Write each price after its TTL, such as `5m: 3.75, 1h: 6`.")
        return {pair[1]: pair[2] for pair in pairs if pair} or None

    def clean(self) -> None:
        if self._given(_PRICES):
            for name in ("input", "output"):
                if name in self.cleaned_data and self.cleaned_data[name] is None:
                    self.add_error(name, "Your own prices need this one too.")

    def wanted(self) -> Json:
        kept = {
            name: value
            for name, value in self._stored.get("capabilities", {}).items()
            if name not in _CAPABILITIES
        }
        return {
            "model": self.cleaned_data["model"],
            "behaves_like": self.cleaned_data["behaves_like"] or None,
            "capabilities": kept | self._given(_CAPABILITIES),
            "prices": self._given(_PRICES) or None,
        }

    def _given(self, names: set[str]) -> Json:
        return {
            name: value for name, value in self.cleaned_data.items() if name in names and value is not None
        }


@team_page
def model_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    catalog, now, search = actor.team.catalog, timezone.now(), request.GET.get("q", "")
    own = {override.model: override for override in overrides.list_overrides(actor)}
    words = search.lower().split()
    used = Series.objects.filter(team=actor.team).values_list("model")
    used = used.union(_labels(actor).order_by().values_list("version__model"))
    # Other pages send people here to price a model, which the catalog may not list.
    unpriced = sorted(name for (name,) in used if catalog.rates(name, now) is None)
    names = dict.fromkeys([*unpriced, *catalog.names()])
    page = paginate(request, [name for name in names if all(w in name.lower() for w in words)], 25)
    rows = [(catalog.model(name), catalog.rates(name, now), own.get(name)) for name in page]
    context = {"page": page, "rows": rows, "search": search, "unpriced": unpriced}
    return render(request, "settings/models.html", context)


@team_page
def edit(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The model is in the query, since its name may hold slashes."""
    actor.require(Permission.MANAGE_TEAM)
    model = request.GET.get("model", "")
    own = {override.model: override for override in overrides.list_overrides(actor)}
    form = OverrideForm(posted(request), model, own)
    if form.is_valid():
        with errors_on(form):
            override = overrides.set_override(actor, form.wanted())
            messages.success(request, f"The override for `{override.model}` is saved.")
            return team_redirect(actor, "models")
    context = {"form": form, "model": model, "exists": model in own, "stock_names": Catalog().names()}
    if model in own:
        context["is_stock"] = Catalog().model(model).known
        context["has_list_price"] = Catalog().rates(model, timezone.now()) is not None
        context["labels"] = _labels(actor).filter(serving(model=model)).select_related("template")
    return render(request, "settings/override.html", context)


@team_action
def delete(request: HttpRequest, actor: Actor) -> HttpResponse:
    overrides.delete_override(actor, request.POST.get("model", ""))
    messages.success(request, "The override is removed.")
    return team_redirect(actor, "models")


def _labels(actor: Actor) -> QuerySet[Label]:
    return Label.objects.filter(template__team=actor.team).order_by("template__name", "name")


urlpatterns = [
    path("", model_list, name="models"),
    path("override/", edit, name="override"),
    path("override/delete/", delete, name="override-delete"),
]
