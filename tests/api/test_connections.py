import pytest

from templates_app.connections.models import Connection
from templates_app.teams.models import AuditEntry

URL = "/api/v1/connections"
KEY = "sk-never-shown-again"
NEW = {"name": "main", "dialect": "openai", "api_key": KEY}


def post(person, path="", **fields):
    return person.api.post(URL + path, fields, content_type="application/json")


def patch(person, **fields):
    return person.api.patch(f"{URL}/main", fields, content_type="application/json")


def test_a_connection_is_made_read_changed_and_deleted_and_its_key_never_shows(admin):
    answers = [post(admin, **NEW), admin.api.get(URL), patch(admin, allow_run=True, api_key=f" {KEY}2\n")]
    assert Connection.objects.get().api_key == f"{KEY}2"
    answers += [admin.api.get(f"{URL}/main"), admin.api.delete(f"{URL}/main"), admin.api.get(f"{URL}/main")]
    assert [answer.status_code for answer in answers] == [201, 200, 200, 200, 204, 404]
    assert (answers[0].json()["allow_run"], answers[3].json()["allow_run"]) == (False, True)
    log = list(AuditEntry.objects.order_by("id").values_list("action", "detail"))
    assert [action for action, _ in log] == ["connection.created", "connection.changed", "connection.deleted"]
    assert KEY not in str([answer.content for answer in answers] + log)


def test_changing_the_address_needs_the_key_again(admin):
    post(admin, **NEW, base_url="https://one.example.com/v1")
    for change in ({"base_url": "https://two.example.com"}, {"base_url": ""}, {"options": {"azure": True}}):
        assert patch(admin, **change).json()["errors"][0]["code"] == "key_required"
    assert patch(admin, base_url="https://one.example.com/v1/", options={"azure": False}).status_code == 200
    assert patch(admin, base_url="https://two.example.com", api_key="sk-new").status_code == 200


def test_only_the_teams_admins_manage_it(admin, editor, app, outsider):
    post(admin, **NEW)
    assert editor.api.get(f"{URL}/main").status_code == 200
    assert app.api.get(URL).status_code == 403
    assert outsider.api.get(URL).json()["results"] == []
    for person, status in ((editor, 403), (app, 403), (outsider, 404)):
        answers = [
            patch(person, allow_run=True),
            post(person, "/main/test"),
            person.api.delete(f"{URL}/main"),
        ]
        assert [answer.status_code for answer in answers] == [status] * 3
    assert post(editor, **NEW | {"name": "other"}).status_code == 403
    assert post(admin, **NEW).status_code == 409


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"name": "a/b"}, "name"),
        ({"dialect": "other"}, "dialect"),
        ({"api_key": ""}, "api_key"),
        ({"api_key": "sk-a\r\nX-Extra: b"}, "api_key"),
        ({"api_key": "sk-\u200babc"}, "api_key"),
        ({"base_url": "http://10.0.0.1"}, "base_url"),
        ({"base_url": "https://example.com/v1?key=1"}, "base_url"),
        ({"dialect": "compatible"}, "base_url"),
        ({"options": {"region": "us-east-1"}}, "options"),
        ({"dialect": "bedrock"}, "options.region"),
        ({"dialect": "bedrock", "options": {"region": "example.com/"}}, "options.region"),
        ({"dialect": "gemini", "options": {"project": "p", "location": "eu"}, "api_key": "{}"}, "api_key"),
        ({"shares_project": True}, "shares_project"),
    ],
)
def test_bad_input_names_the_field(admin, fields, attr):
    answer = post(admin, **NEW | fields)
    assert (answer.status_code, answer.json()["errors"][0]["attr"]) == (400, attr)
    assert not Connection.objects.exists()


def test_a_failed_test_says_why_and_shows_on_the_connection(admin, endpoint):
    post(admin, **NEW, base_url=endpoint.url)
    endpoint.answers(404)
    result = post(admin, "/main/test").json()
    assert not result["ok"]
    assert "Check the address" in result["detail"]
    assert admin.api.get(f"{URL}/main").json()["last_error"] == result["detail"]
