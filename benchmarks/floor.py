"""The floor: the least that a DRF view can do for the workload.

No authentication, database or middleware. It parses the body with orjson, renders the tail in Jinja's sandbox
and returns it beside a prefix that is encoded already.
"""

import orjson
from django.conf import settings

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    USE_I18N=False,
    REST_FRAMEWORK={"UNAUTHENTICATED_USER": None},
)

from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.urls import path  # noqa: E402
from jinja2.sandbox import SandboxedEnvironment  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

from benchmarks import workload  # noqa: E402

_block = {"type": "text", "text": workload.INSTRUCTION, "cache_control": {"type": "ephemeral"}}
PREFIX = orjson.Fragment(orjson.dumps([_block]))
TAIL = SandboxedEnvironment().from_string(workload.TAIL)


class Render(APIView):
    authentication_classes = permission_classes = ()

    def post(self, request):
        tail = TAIL.render(orjson.loads(request.body)["variables"])
        body = {"model": workload.MODEL, "system": PREFIX, "messages": [{"role": "user", "content": tail}]}
        return HttpResponse(orjson.dumps({"request": body}), "application/json")


urlpatterns = [path("render", Render.as_view())]
_django = get_wsgi_application()


def application(environ, start_response):
    """Answers in one piece, as Ondol does."""
    response = _django(environ, start_response)
    response.close()
    return [response.content]
