from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from frontend.pages import errors_on, posted, team_page, team_redirect
from frontend.views.connection_form import PROVIDERS, ConnectionForm
from templates_app.connections import connections, trial
from templates_app.teams.access import Actor, Permission


@team_page
def connection_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    rows = [(row, PROVIDERS[row.dialect]) for row in connections.list_connections(actor).defer("api_key")]
    return render(request, "settings/connections.html", {"rows": rows, "providers": PROVIDERS})


@team_page
def new(request: HttpRequest, actor: Actor) -> HttpResponse:
    actor.require(Permission.MANAGE_CONNECTIONS)
    dialect = request.GET.get("dialect", "")
    if dialect not in PROVIDERS:
        return render(request, "settings/connection_providers.html", {"providers": PROVIDERS})
    form = ConnectionForm(posted(request), dialect)
    if form.is_valid():
        with errors_on(form):
            connection = connections.create_connection(actor, dialect, **form.wanted())
            return _saved(request, actor, connection.name)
    return render(request, "settings/connection.html", {"form": form})


@team_page
def edit(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    connection = connections.get_connection(actor, name)
    actor.require(Permission.MANAGE_CONNECTIONS)
    form = ConnectionForm(posted(request), connection.dialect, connection)
    if form.is_valid():
        with errors_on(form):
            return _saved(request, actor, connections.update_connection(actor, name, **form.wanted()).name)
    return render(request, "settings/connection.html", {"form": form, "connection": connection})


@require_POST
@team_page
def test(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    _test(request, actor, name)
    return team_redirect(actor, "connections")


@require_POST
@team_page
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with errors_on(request):
        connections.delete_connection(actor, name)
        messages.success(request, f"“{name}” is deleted.")
    return team_redirect(actor, "connections")


def _saved(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    messages.success(request, f"“{name}” is saved.")
    if "test" in request.POST:
        _test(request, actor, name)
    return team_redirect(actor, "connections")


def _test(request: HttpRequest, actor: Actor, name: str) -> None:
    result = trial.test_connection(actor, name)
    level, verdict = (messages.SUCCESS, "works") if result.ok else (messages.ERROR, "does not work")
    messages.add_message(request, level, f"“{name}” {verdict}. {result.detail}")


urlpatterns = [
    path("", connection_list, name="connections"),
    path("new/", new, name="connection-new"),
    path("<str:name>/edit/", edit, name="connection-edit"),
    path("<str:name>/test/", test, name="connection-test"),
    path("<str:name>/delete/", delete, name="connection-delete"),
]
