from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from frontend.pages import user_page
from templates_app.demo.demo import ensure_demo


@require_POST
@user_page
def open_demo(request: HttpRequest, user: User) -> HttpResponse:
    return redirect("overview", ensure_demo(user).slug)


urlpatterns = [path("demo/", open_demo, name="demo")]
