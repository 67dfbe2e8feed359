"""A canary's settings, as the forms that start and change one ask for them."""

import re
from typing import Any

from django import forms


class StepsField(forms.Field):
    """Percents, as people write a list of them: `25, 100` or `25% 100%`."""

    def to_python(self, value: Any) -> list[float]:
        try:
            return [float(each) for each in re.split(r"[\s,;%]+", value or "") if each]
        except ValueError:
            raise forms.ValidationError("Write percents with commas between them, such as 25, 100.") from None

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(f"{each:g}" for each in value) if isinstance(value, list) else value


class _PlainNumberField(forms.FloatField):
    def prepare_value(self, value: Any) -> Any:
        return f"{value:g}" if isinstance(value, float) else value


class CanaryFields(forms.Form):
    percent = _PlainNumberField(label="Share of the renders, in %", initial=10, min_value=0.01, max_value=100)
    guard = forms.BooleanField(label="End it if its hit rate or cost is worse", required=False, initial=True)
    extra_cost_percent = _PlainNumberField(
        label="Extra cost allowed, in %",
        initial=0,
        min_value=0,
        help_text="For a dearer model or a longer prompt.",
    )
    steps = StepsField(
        label="Further steps, in %",
        required=False,
        help_text="Such as 25, 100. It takes each while it is healthy, and 100 completes the promotion.",
    )
    step_minutes = _PlainNumberField(label="Least minutes on a step", initial=10, min_value=0)
