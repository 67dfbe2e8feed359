"""Short ways to put templates in the library and to call its API."""

import orjson

from templates_app.library import templates, versions
from templates_app.library.models import Template
from templates_app.serving.promote import move_label

MODEL = "anthropic:claude-sonnet-5-5"


def prose(tokens, subject="post"):
    """Fixed text of roughly this many tokens."""
    rule = "Rule {}: read the {} with care and name its one main topic.\n"
    return "".join(rule.format(number, subject) for number in range(tokens // 16))


LONG = prose(5000)


def spec_of(content=LONG + "{{ post }}", model=MODEL, **more):
    return {"model": model, "messages": [{"role": "user", "content": content}], **more}


def publish(person, name, spec, label="production", warm=False):
    """Saves a version, making the template if need be, and points `label` at it unless that is None."""
    if not Template.objects.filter(team=person.team, name=name).exists():
        templates.create_template(person.actor, name)
    version = versions.save_version(person.actor, name, spec)
    if label:
        move_label(person.actor, name, label, version.number, warm=warm, force=True)
    return version


def call(person, method, path, body=None, status=None, **headers):
    """The decoded answer of an API call that must succeed, or else end with `status`."""
    data = b"" if body is None else orjson.dumps(body)
    response = person.api.generic(method, f"/api/v1/{path}", data, "application/json", headers=headers)
    assert response.status_code == status if status else response.status_code < 300, response.content[:600]
    return response.json() if response.content else None


def refusal(person, method, path, body, status):
    """The one entry of an error answer."""
    (error,) = call(person, method, path, body, status)["errors"]
    return error
