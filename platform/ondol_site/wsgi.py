import io
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import get_resolver

from ondol import limits

_django = get_wsgi_application()
# Load every view now, so that the first request is as quick as the rest.
_ = get_resolver().url_patterns


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if "HTTP_TRANSFER_ENCODING" in environ:
        # Django takes a chunked body for an empty one. One byte past the limit is enough to be refused.
        body = environ["wsgi.input"].read(limits.REQUEST_BYTES + 1)
        environ["wsgi.input"], environ["CONTENT_LENGTH"] = io.BytesIO(body), str(len(body))
    response = _django(environ, start_response)
    if isinstance(response, HttpResponse):
        # Granian sends a list in one piece, and anything else as a slower stream.
        response.close()
        return [response.content]
    return response
