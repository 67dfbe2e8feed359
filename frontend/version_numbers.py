from collections.abc import Mapping

from django import forms

from templates_app.errors import Invalid


def number_in(values: Mapping[str, object], name: str) -> int | None:
    """A version number from a query string or a form's hidden field."""
    try:
        number: int | None = forms.IntegerField(min_value=0, required=False).clean(values.get(name))
    except forms.ValidationError:
        raise Invalid("invalid", f"`{name}` must be a version number.", attr=name) from None
    return number
