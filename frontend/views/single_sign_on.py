"""OpenID Connect, loaded only when ONDOL_OIDC_URL is set. It too makes accounts by invitation only."""

import logging
from typing import Any

from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views as oidc
from allauth.socialaccount.views import login_cancelled
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import path

from frontend.pages import View
from frontend.views.joining import INVITATION_TOKEN
from templates_app.errors import NotFound
from templates_app.teams import invitations

logger = logging.getLogger(__name__)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        """Only from an invitation's page, and for the address that it names."""
        try:
            invitation = invitations.find(request.session.get(INVITATION_TOKEN, ""))
        except NotFound:
            return False
        email: str = (sociallogin.user.email or "").lower()
        return email == invitation.email and not User.objects.filter(email=email).exists()

    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        with transaction.atomic():
            user: User = super().save_user(request, sociallogin, form)
            invitations.accept(request.session.pop(INVITATION_TOKEN), user)
        return user

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: str, exception: Exception | None, **kwargs: Any
    ) -> None:
        logger.warning("Single sign-on failed: %s", exception or error)


def _or_explain(view: View) -> View:
    """allauth lets a failure to read the provider's configuration through."""

    def page(request: HttpRequest, provider_id: str) -> HttpResponseBase:
        try:
            return view(request, provider_id)
        except OSError as error:
            logger.warning("The identity provider did not answer: %s", error)
            return render(request, "socialaccount/authentication_error.html", status=503)

    return page


urlpatterns = [
    path("<slug:provider_id>/login/", _or_explain(oidc.login), name="openid_connect_login"),
    path("<slug:provider_id>/login/callback/", _or_explain(oidc.callback), name="openid_connect_callback"),
    path("cancelled/", login_cancelled, name="socialaccount_login_cancelled"),
]
