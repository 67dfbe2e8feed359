"""The code that renders a label, for a newcomer to copy."""

from typing import Any

from django.http import HttpRequest

from frontend.editing.snippets import snippets
from ondol.jsontext import Json
from templates_app.library.models import Label
from templates_app.library.plans import plan_for

LONGEST_EXAMPLE = 200
_STAND_INS: dict[str, Any] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def code_for(request: HttpRequest, label: Label) -> Json:
    """With a value for each variable that a caller must send: its example, if that is short."""
    variables = {}
    for name, each in plan_for(label.version).inputs.items():
        example = each.declared.example
        if example is None or len(str(example)) > LONGEST_EXAMPLE:
            example = [] if each.is_placeholder else _STAND_INS.get(each.declared.type, "Some text")
        if each.required:
            variables[name] = example
    return snippets(request, label.template.name, label.version.model, variables, label=label.name)
