"""What the pages' forms share. They lose neither a secret that was just typed nor a teammate's change."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting

from templates_app.errors import Invalid
from templates_app.teams.models import Role

# Each role in a line, for the forms that offer one.
ROLE_HINTS: dict[str, str] = {
    Role.APP: "For your services: fetches, renders, runs and warms templates, and reports usage.",
    Role.VIEWER: "Reads templates and hit rates. Changes nothing and spends nothing.",
    Role.EDITOR: "Writes templates, runs them and moves labels. Asks an admin for protected ones.",
    Role.ADMIN: "Also approves protected labels, and manages members, keys, connections and budgets.",
}


class FormRenderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class ExplainedChoiceField(forms.ChoiceField):
    """Radio buttons, each with a line from `hints` beneath it."""

    widget = forms.RadioSelect

    def __init__(self, *, hints: Mapping[Any, str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hints = hints


class _Typed(str):
    """What came with this request, as opposed to what is stored."""


class SecretField(forms.CharField):
    """Never shows a stored value, but keeps a typed one when the form comes back with an error.

    A blank secret means "as it is", so an emptied box would turn the second try into a save without it.
    """

    widget = forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)

    def bound_data(self, data: Any, initial: Any) -> _Typed:
        return _Typed(data or "")

    def prepare_value(self, value: Any) -> str:
        return value if isinstance(value, _Typed) else ""


class EditForm(forms.Form):
    """Edits something that others may change while the page is open. Give what is stored now as `initial`.

    Each field travels with the value that the page showed. One that the user left alone takes the stored
    value, so renaming the team does not put back a number that a teammate has since changed. One that both
    changed is refused once, with the teammate's value, and saving again replaces it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.changed_by_others: list[str] = []
        for field in self.fields.values():
            field.show_hidden_initial = not isinstance(field, SecretField)

    def full_clean(self) -> None:
        self.data = self.data.copy()  # type: ignore[attr-defined]
        contested = [field for field in self if self._catch_up(field)]
        super().full_clean()
        for field in contested:
            theirs = "emptied this" if field.initial in (None, "") else f"changed this to `{field.initial}`"
            self.add_error(
                field.name, f"Someone {theirs} after you opened the page. Save again to use yours."
            )

    def _catch_up(self, field: forms.BoundField) -> bool:
        """Brings the field's data up to date. Returns whether both sides changed it, and differently."""
        data: Any = self.data
        if field.field.disabled or not field.field.show_hidden_initial:
            return False
        is_list = isinstance(field.field, forms.MultipleChoiceField)
        read, write = (data.getlist, data.setlist) if is_list else (data.get, data.__setitem__)
        stored = field.initial if is_list else "" if field.initial is None else str(field.initial)
        shown = read(field.html_initial_name, stored)
        write(field.html_initial_name, stored)
        try:
            is_mine = field.field.has_changed(field.field.to_python(shown), field.data)
        except forms.ValidationError:
            return False
        is_theirs = field.field.has_changed(field.initial, shown)
        if is_theirs:
            self.changed_by_others.append(field.name)
        if not is_mine:
            write(field.html_name, stored)
        return is_mine and is_theirs and field.field.has_changed(field.initial, field.data)


def number_in(values: Mapping[str, object], name: str) -> int | None:
    """A version number from a query string or a form's hidden field."""
    try:
        number: int | None = forms.IntegerField(min_value=0, required=False).clean(values.get(name))
    except forms.ValidationError:
        raise Invalid("invalid", f"`{name}` must be a version number.", attr=name) from None
    return number
