"""What holds for every call: keys, JSON, limits, errors, pages and the schema."""

import io

import pytest
from django.core.management import call_command
from django.db import OperationalError

from ondol import limits
from templates_app.library import templates
from tests.support.library import call, publish, refusal, spec_of


def post(person, body, content_type="application/json"):
    return person.api.generic("POST", "/api/v1/templates", body, content_type)


@pytest.mark.parametrize(
    ("header", "code"),
    [("", "not_authenticated"), ("Basic abc", "not_authenticated"), ("Bearer né", "authentication_failed")],
)
def test_a_call_without_a_valid_key_is_refused(client, db, header, code):
    response = client.get("/api/v1/templates", headers={"Authorization": header})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    assert response.json()["errors"][0]["code"] == code


def test_a_signed_in_browser_has_no_access(admin):
    assert admin.pages.get("/api/v1/templates").status_code == 401


@pytest.mark.parametrize("path", ["/api/v1/nothing", "/api/v1/templates/", "/api/v2/templates"])
def test_an_unknown_url_gets_the_error_body(admin, path):
    response = admin.api.post(path)
    assert response.status_code == 404
    assert response.json()["type"] == "client_error"
    assert set(response.json()["errors"][0]) == {"code", "detail", "attr"}


def test_null_in_an_optional_field_is_as_leaving_it_out_except_in_a_patch(editor):
    assert call(editor, "POST", "templates", {"name": "topics", "title": None, "tags": None})["tags"] == []
    assert refusal(editor, "POST", "templates/topics/render", {"variables": None}, 404)["attr"] == "label"
    assert refusal(editor, "POST", "templates", {"name": None}, 400)["attr"] == "name"
    assert refusal(editor, "PATCH", "templates/topics", {"title": None}, 400)["attr"] == "title"


def test_a_wrong_method_gets_the_error_body(admin):
    error = refusal(admin, "DELETE", "templates", None, 405)
    assert (error["code"], "takes GET, POST, HEAD." in error["detail"]) == ("method_not_allowed", True)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"name": ', 400, "not valid JSON"),
        (b'{"name": "\\ud800"}', 400, "surrogate"),
        (b'{"name": "\xff"}', 400, "UTF-8"),
        (b'{"name": "a\\u0000"}', 400, "Null characters"),
        (b'{"name": "a", "tags": [' + b'"",' * 100_000 + b'""]}', 400, "no more than 50"),
        (b'{"name": 18446744073709551616}', 400, "limit of 64 bits"),
        (b"[1]", 400, "must be a JSON object"),
        (b'{"name": 5.10}', 400, "`name` must be a string"),
        (b'{"name": "a", "tags": ["b", 5.10]}', 400, "`tags.1` must be a string"),
        (b"{}", 400, "`name`: This field is required"),
        (b"[" * 65 + b"]" * 65, 400, "64 levels"),
        (b"[" * 100_000 + b"]" * 100_000, 400, "64 levels"),
        (b" " * (limits.REQUEST_BYTES + 1), 413, "16 MB"),
    ],
    ids=lambda value: str(value)[:20] if not isinstance(value, bytes) else len(value),
)
def test_a_bad_body_is_refused_with_its_cause(editor, body, status, words):
    response = post(editor, body)
    assert response.status_code == status
    assert words in response.json()["errors"][0]["detail"]


def test_json_is_read_as_curl_and_windows_send_it(editor):
    assert post(editor, b'{"name": "a"}', "application/x-www-form-urlencoded").status_code == 201
    assert post(editor, b'\xef\xbb\xbf{"name": "b"}\r\n').status_code == 201


def test_a_mistyped_field_is_named(editor):
    error = refusal(editor, "POST", "templates", {"name": "a", "titel": "A"}, 400)
    assert (error["code"], error["attr"]) == ("unknown_field", "titel")
    assert "title" in error["detail"]


@pytest.mark.parametrize(
    ("method", "path", "name"),
    [("GET", "bundle", "lable"), ("POST", "render", "label"), ("GET", "versions", "label")],
)
def test_a_stray_parameter_does_not_fall_back_on_production(editor, method, path, name):
    publish(editor, "topics", spec_of("Hello"))
    error = refusal(editor, method, f"templates/topics/{path}?{name}=staging", None, 400)
    assert (error["code"], error["attr"]) == ("unknown_field", name)


@pytest.mark.parametrize(("fault", "status"), [(OperationalError("secret"), 503), (KeyError("secret"), 500)])
def test_a_fault_of_ours_gets_the_error_body_and_no_detail(editor, monkeypatch, fault, status):
    def fail(*args, **kwargs):
        raise fault

    monkeypatch.setattr(templates, "list_templates", fail)
    editor.api.raise_request_exception = False
    answer = call(editor, "GET", "templates", status=status)
    assert answer["type"] == "server_error"
    assert "secret" not in str(answer)


def test_next_leads_through_a_list_and_keeps_its_filter(editor):
    for name in ("a.1", "a.2", "a.3", "b"):
        templates.create_template(editor.actor, name)
    first = call(editor, "GET", "templates?folder=a&limit=2")
    second = editor.api.get(first["next"]).json()
    assert [row["name"] for row in first["results"] + second["results"]] == ["a.1", "a.2", "a.3"]
    assert second["next"] is None
    assert refusal(editor, "GET", f"templates?offset={10**30}", None, 400)["attr"] == "offset"


def test_a_long_list_is_served_on_any_host_name_as_a_short_one_is(editor):
    for name in "ab":
        templates.create_template(editor.actor, name)
    page = call(editor, "GET", "templates?limit=1", Host="web:8000")
    assert page["next"] == "http://web:8000/api/v1/templates?limit=1&offset=1"


def test_the_examples_in_the_reference_work(editor):
    known = {"name": "topics", "label": "production"}
    sent = [
        call(editor, method.upper(), path.removeprefix("/api/v1/").format(**known), example["value"])
        for path, operations in call(editor, "GET", "openapi.json")["paths"].items()
        for method, operation in operations.items()
        for content in operation.get("requestBody", {}).get("content", {}).values()
        for example in content.get("examples", {}).values()
    ]
    assert len(sent) >= 4


def test_the_schema_is_valid_and_has_no_warning():
    output = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=output)
    assert "/api/v1/templates/{name}/render" in output.getvalue()


def test_the_reference_needs_no_key_and_no_other_host(client):
    page = client.get("/api/v1/docs").content.decode()
    assert "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js" in page
    assert "//" not in page
    assert (
        client.get("/api/v1/openapi.json").json()["components"]["securitySchemes"]["key"]["scheme"]
        == "bearer"
    )
