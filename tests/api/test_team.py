import pytest

from templates_app.teams.keys import authenticate

JSON = "application/json"
OVERRIDE = {
    "model": "openai:org/deployment",
    "behaves_like": "openai:gpt-5.6-sol",
    "capabilities": {"min_tokens": 2048},
    "prices": {"input": 2, "output": 8, "read": 0.2},
}


def test_rule_settings_change_what_is_given_and_are_logged(admin):
    team = admin.api.patch("/api/v1/team", {"stranded_tokens": 0}, JSON).json()
    assert (team["name"], team["stranded_tokens"], team["cacheable_tokens"]) == ("Acme", 0, 512)
    assert authenticate(admin.key).team.stranded_tokens == 0
    (entry,) = admin.api.get("/api/v1/team/audit").json()["results"]
    assert (entry["actor"], entry["target"], entry["detail"]) == (
        "admin (API key)",
        "stranded_tokens",
        "From 128 to 0",
    )


@pytest.mark.parametrize(
    "body", [{"stranded_tokens": -1}, {"cacheable_tokens": 2**62}, {"name": " "}, {"slug": "x"}]
)
def test_a_bad_setting_is_refused_by_name(admin, body):
    response = admin.api.patch("/api/v1/team", body, JSON)
    assert (response.status_code, response.json()["errors"][0]["attr"]) == (400, *body)


def test_an_override_reaches_its_own_teams_catalog_until_it_is_deleted(admin, outsider):
    def model_of(person):
        return authenticate(person.key).team.catalog.model(OVERRIDE["model"])

    assert not model_of(admin).known
    saved = admin.api.post("/api/v1/team/models", OVERRIDE, JSON).json()
    assert (model_of(admin).markers, model_of(admin).min_tokens) == (True, 2048)
    assert not model_of(outsider).known

    url = f"/api/v1/team/models/{OVERRIDE['model']}"
    assert admin.api.post("/api/v1/team/models", admin.api.get(url).json(), JSON).json() == saved
    assert admin.api.get("/api/v1/team/models").json()["results"] == [saved]
    assert admin.api.delete(url).status_code == 204
    assert not model_of(admin).known


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "no dialect\0"}, "dialect:id"),
        ({"behaves_like": "openai:unheard-of"}, "stock model"),
        ({"prices": {"input": -1, "output": 1}}, "prices.input"),
        ({"capabilities": {"markres": True}}, "capabilities.markres"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(admin, change, cause):
    response = admin.api.post("/api/v1/team/models", OVERRIDE | change, JSON)
    assert response.status_code == 400
    assert cause in response.json()["errors"][0]["detail"]


def test_the_audit_log_is_searched_by_every_word_newest_first(admin):
    for name in ("First", "Second"):
        admin.api.patch("/api/v1/team", {"name": name, "cacheable_tokens": 9}, JSON)
    found = admin.api.get("/api/v1/team/audit", {"search": "NAME first"}).json()["results"]
    assert [entry["detail"] for entry in found] == ["From First to Second", "From Acme to First"]
