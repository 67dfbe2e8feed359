"""The links around a page, and what every template may read."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from templates_app.alerts.alerts import list_alerts
from templates_app.public_url import public_url
from templates_app.teams.access import Actor, Permission
from templates_app.teams.teams import memberships_of


class NavSection(NamedTuple):
    url_name: str
    label: str
    icon: str = ""
    permission: Permission = Permission.READ


class Link(NamedTuple):
    url: str
    label: str
    icon: str
    current: bool


MAIN = (
    NavSection("overview", "Overview", "layout-dashboard"),
    NavSection("templates", "Templates", "file-text"),
    NavSection("partials", "Partials", "puzzle"),
    NavSection("alerts", "Alerts", "bell"),
    NavSection("warming", "Warming", "flame"),
    NavSection("settings", "Settings", "settings"),
)

SETTINGS = (
    NavSection("settings", "General"),
    NavSection("members", "Members"),
    NavSection("keys", "API keys", permission=Permission.MANAGE_TEAM),
    NavSection("connections", "Connections"),
    NavSection("models", "Models"),
    NavSection("alert-channels", "Alert channels"),
    NavSection("audit", "Audit log", permission=Permission.READ_AUDIT),
)

TEMPLATE = (
    NavSection("template-edit", "Editor"),
    NavSection("template-playground", "Playground"),
    NavSection("template-tests", "Tests"),
    NavSection("template-versions", "Versions"),
    NavSection("template-stats", "Hit rate"),
    NavSection("template-warming", "Warming"),
)


def links(sections: Sequence[NavSection], actor: Actor, path: str = "", *args: str) -> list[Link]:
    """The sections that the actor may open. The longest URL that starts `path` is current."""
    urls = {
        section: reverse(section.url_name, args=[actor.team.slug, *args])
        for section in sections
        if actor.can(section.permission)
    }
    current = max((url for url in urls.values() if path.startswith(url)), key=len, default=None)
    return [Link(url, section.label, section.icon, url == current) for section, url in urls.items()]


def context(request: HttpRequest) -> dict[str, Any]:
    theme = request.COOKIES.get("theme")
    shared = {
        "theme": theme if theme in ("light", "dark") else "system",
        "public_url": lambda: public_url(request),
        "single_sign_on": settings.ONDOL_OIDC_NAME if settings.ONDOL_OIDC_URL else None,
        "memberships": SimpleLazyObject(lambda: list(memberships_of(request.user))),  # type: ignore[arg-type]
    }
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return shared
    return shared | {
        "actor": actor,
        "team": actor.team,
        "can": {permission.name: actor.can(permission) for permission in Permission},
        "open_alerts": cache(lambda: list_alerts(actor, "open").count()),
        "main_links": lambda: links(MAIN, actor, request.path),
        "settings_links": lambda: links(SETTINGS, actor, request.path),
    }
