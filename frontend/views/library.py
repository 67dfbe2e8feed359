"""The list of templates, and what is done to a template as a whole."""

from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from frontend.forms import EditForm
from frontend.pages import errors_on, paginate, posted, team_action, team_page, team_redirect
from frontend.templatetags.library import production_first
from templates_app.library import templates
from templates_app.library.models import NAME_LENGTH, TITLE_LENGTH, Label, Template
from templates_app.library.outdated import outdated_partials
from templates_app.library.targets import targets_of
from templates_app.library.versions import duplicate_template
from templates_app.serving.erasure import delete_template
from templates_app.teams.access import Actor, Permission
from templates_app.usage.reports.figures import Figures
from templates_app.usage.reports.overview import by_version


class LibraryRow(NamedTuple):
    template: Template
    labels: list[Label]
    figures: Figures | None
    """Of the first label's version."""
    is_behind: bool
    """It has labels, and none is on the newest version."""
    outdated: list[str]
    """The partials whose text has changed since its newest version was saved."""


def name_field(example: str, help_text: str) -> forms.CharField:
    attributes = {"autofocus": True, "autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
    widget = forms.TextInput(attributes | {"class": "mono", "placeholder": example})
    return forms.CharField(max_length=NAME_LENGTH, help_text=help_text, widget=widget)


class NameForm(forms.Form):
    name = name_field(
        "support.triage",
        "Your code calls it by this name, so it never changes. Lower case, no spaces; a dot makes a folder.",
    )


class DetailsForm(forms.Form):
    title = forms.CharField(
        max_length=TITLE_LENGTH, required=False, help_text="Optional, for people to read."
    )
    tags = forms.CharField(required=False, help_text="Optional, with commas between them.")

    def clean_tags(self) -> list[str]:
        return [tag for tag in self.cleaned_data["tags"].split(",") if tag.strip()]


class EditDetailsForm(EditForm, DetailsForm):
    pass


class NewTemplateForm(NameForm, DetailsForm):
    field_order = ["name"]


class DeletionForm(forms.Form):
    name = name_field("", "")

    def __init__(self, data: Any, template: Template) -> None:
        super().__init__(data)
        self.template = template
        self.fields["name"].label = f"To confirm, type {template.name}"

    def clean_name(self) -> None:
        if self.cleaned_data["name"] != self.template.name:
            raise forms.ValidationError("That is not the template's name, so nothing was deleted.")


@team_page
def template_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    filters: dict[str, Any] = {name: request.GET.get(name, "") for name in ("search", "folder", "tag")}
    filters["archived"] = "archived" in request.GET
    folder = filters["folder"].rstrip(".")
    form = NewTemplateForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            created = templates.create_template(actor, **form.cleaned_data)
            return team_redirect(actor, "template-edit", created.name)
    page = paginate(request, templates.list_templates(actor, **filters))
    figures = by_version(actor, [template.pk for template in page])
    outdated = outdated_partials(actor, page)
    rows = []
    for template in page:
        labels = production_first(template.labels.all())
        targets = [target for label in labels for target in targets_of(label)]
        is_behind = bool(labels) and all(each.version.number < template.newest for each in targets)
        own = figures.get(labels[0].version_id) if labels else None
        rows.append(LibraryRow(template, labels, own, is_behind, outdated[template.pk]))
    parts = folder.split(".", NAME_LENGTH) if folder else []
    context = {
        "form": form,
        "page": page,
        "rows": rows,
        "filters": filters,
        "is_filtered": any(filters.values()),
        "has_templates": templates.list_templates(actor, archived=None).exists(),
        "trail": [(part, ".".join(parts[: depth + 1])) for depth, part in enumerate(parts)],
        "folders": [
            (name.rpartition(".")[2], name, count)
            for name, count in templates.list_folders(actor)
            if name.rpartition(".")[0] == folder
        ],
        "tags": templates.list_tags(actor),
    }
    return render(request, "library/list.html", context)


@team_page
def open_template(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = templates.get_template(actor, name)
    is_editable = actor.can(Permission.EDIT) and not template.archived
    return team_redirect(actor, "template-edit" if is_editable else "template-versions", name)


@team_page
def details(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = templates.get_template(actor, name, Permission.EDIT)
    tags = ", ".join(tag.name for tag in template.tags.all())
    form = EditDetailsForm(posted(request), initial={"title": template.title, "tags": tags})
    if form.is_valid():
        with errors_on(form):
            # The API allows a comma inside a tag, which this field would split.
            changed = {field: form.cleaned_data[field] for field in form.changed_data}
            templates.update_template(actor, name, **changed)
            messages.success(request, "Saved.")
            return team_redirect(actor, "template-versions", name)
    return render(request, "library/details.html", {"template": template, "form": form})


@team_page
def duplicate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = templates.get_template(actor, name, Permission.EDIT)
    form = NameForm(posted(request), initial={"name": f"{name}-copy"})
    if form.is_valid():
        with errors_on(form):
            copy = duplicate_template(actor, name, form.cleaned_data["name"])
            messages.success(request, f"This is a copy of `{name}`.")
            return team_redirect(actor, "template-edit", copy.name)
    return render(request, "library/duplicate.html", {"template": template, "form": form})


@team_action
def archive(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    templates.update_template(actor, name, archived=True)
    messages.success(request, f"`{name}` is archived. Its labels go on serving.")
    return team_redirect(actor, "templates")


@team_action
def unarchive(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    templates.update_template(actor, name, archived=False)
    messages.success(request, f"`{name}` is back in the list.")
    return team_redirect(actor, "template-versions", name)


@team_page
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    template = templates.get_template(actor, name, Permission.ERASE)
    form = DeletionForm(posted(request), template)
    if form.is_valid():
        with errors_on(form):
            delete_template(actor, name)
            messages.success(request, f"`{name}` is deleted.")
            return team_redirect(actor, "templates")
    context = {"template": template, "form": form, "labels": production_first(template.labels.all())}
    return render(request, "library/delete.html", context)


urlpatterns = [
    path("", template_list, name="templates"),
    path("<str:name>/", open_template, name="template"),
    path("<str:name>/details/", details, name="template-details"),
    path("<str:name>/duplicate/", duplicate, name="template-duplicate"),
    path("<str:name>/archive/", archive, name="template-archive"),
    path("<str:name>/unarchive/", unarchive, name="template-unarchive"),
    path("<str:name>/delete/", delete, name="template-delete"),
]
