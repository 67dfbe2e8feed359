"""What the editors of templates and of partials both start from."""

from django.http import HttpRequest
from django.middleware.csrf import get_token

from ondol.jsontext import Json
from ondol.sandbox.environment import SANDBOX
from templates_app.library.models import Partial, Template
from templates_app.teams.access import Actor, Permission


def storage_key(request: HttpRequest, subject: Template | Partial) -> str:
    """Names what a browser keeps for one person. An id can come again, but not with the same moment."""
    return f"{request.user.pk}/{type(subject).__name__}/{subject.pk}/{subject.created_at.timestamp()}/"


def workspace(
    request: HttpRequest,
    actor: Actor,
    subject: Template | Partial,
    content: object,
    number: int,
    is_archived: bool = False,
) -> Json:
    get_token(request)
    start = {
        "key": storage_key(request, subject),
        "content": content,
        "number": number,
        "newest": subject.latest_number,
        "readOnly": is_archived or not actor.can(Permission.EDIT),
        "partials": list(Partial.objects.filter(team=actor.team).values_list("name", flat=True)),
        "filters": sorted(SANDBOX.filters),
    }
    return {"start": start}
