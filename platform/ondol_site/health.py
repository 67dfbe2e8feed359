from django.http import HttpRequest, JsonResponse


def ready(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})
