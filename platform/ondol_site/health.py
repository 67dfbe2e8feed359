from django.db import Error, connection
from django.http import HttpRequest, JsonResponse


def serving(request: HttpRequest) -> JsonResponse:
    """For load balancers. It ignores the database, because renders outlast a short outage."""
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """For monitoring: whether the database answers too."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"status": "database_unavailable"}, status=503)
    return JsonResponse({"status": "ok"})
