import re

import pytest
from django.contrib.auth import get_user
from django.test import Client
from django.views.defaults import server_error

PASSWORD = "a warm floor in winter"


@pytest.fixture
def user(admin):
    admin.user.set_password(PASSWORD)
    admin.user.save()
    return admin.user


def sign_in(client, password=PASSWORD, **fields):
    return client.post("/accounts/login/", {"login": "Admin@Example.com", "password": password, **fields})


def test_signing_in_leads_on_to_this_host_only(client, user):
    assert sign_in(client, next="/t/acme/settings/keys/").url == "/t/acme/settings/keys/"
    assert sign_in(Client(), next="https://elsewhere.example/").url == "/"


def test_five_wrong_passwords_lock_the_address_for_a_while(client, user):
    for _ in range(5):
        assert "not correct" in sign_in(client, "wrong").text
    assert "Too many" in sign_in(client).text
    assert not get_user(client).is_authenticated


def test_there_is_no_open_sign_up(client, db):
    assert client.get("/accounts/signup/").status_code == 404


def test_a_mailed_link_resets_the_password_once_and_ends_other_sessions(
    client, admin, user, settings, mailoutbox
):
    settings.ONDOL_EMAIL_URL = "memorymail://"
    elsewhere = admin.pages
    known, unknown = (
        client.post("/accounts/password/reset/", {"email": email}) for email in (user.email, "no@example.com")
    )
    assert known.url == unknown.url
    (mail,) = mailoutbox
    link = re.search(r"http\S+", mail.body)[0]
    client.post(client.get(link).url, {"password1": "quite another one", "password2": "quite another one"})

    sign_in(client, "quite another one")
    assert get_user(client) == user
    assert not get_user(elsewhere).is_authenticated
    assert "has been used" in Client().get(link, follow=True).text


def test_whoever_asks_for_a_reset_cannot_choose_the_host_of_its_link(client, user, settings, mailoutbox):
    settings.ONDOL_EMAIL_URL = "memorymail://"
    client.post("/accounts/password/reset/", {"email": user.email}, headers={"Host": "localhost:4444"})
    assert f"\n{settings.ONDOL_PUBLIC_URL}/accounts/" in mailoutbox[0].body


def test_without_a_mail_server_the_reset_page_says_what_to_do(client, user, mailoutbox):
    assert "changepassword" in client.post("/accounts/password/reset/", {"email": user.email}).text
    assert mailoutbox == []


def test_a_member_changes_their_password(admin, user):
    form = {"oldpassword": PASSWORD, "password1": "quite another one", "password2": "quite another one"}
    assert admin.pages.post("/accounts/password/change/", form).url == "/accounts/"
    user.refresh_from_db()
    assert user.check_password("quite another one")


def test_a_script_is_told_when_its_sign_in_has_ended(client, team):
    response = client.get("/t/acme/settings/", headers={"Accept": "application/json"})
    assert (response.status_code, response.json()["errors"][0]["code"]) == (401, "not_authenticated")


def test_a_form_from_another_site_is_refused(admin):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin.user)
    response = client.post("/t/acme/settings/keys/", {"name": "Stolen", "role": "admin"})
    assert (response.status_code, "This form has expired" in response.text) == (403, True)


def test_each_page_has_a_strict_policy_with_a_nonce_of_its_own(client, db):
    first, second = (client.get("/accounts/login/") for _ in range(2))
    policy = first["Content-Security-Policy"]
    assert "unsafe" not in policy
    assert policy != second["Content-Security-Policy"]
    assert re.search("'nonce-(.+?)'", policy)[1] in first.text


def test_the_server_error_page_needs_no_request(rf):
    assert "Something went wrong" in server_error(rf.get("/")).text
