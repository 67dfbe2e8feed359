import pytest

from templates_app.errors import Conflict
from templates_app.library.drafts import lint_spec
from templates_app.library.partials import save_partial_version
from templates_app.library.templates import create_template
from templates_app.library.versions import store_version
from tests.support.library import LONG, call, publish, refusal, spec_of
from tests.support.racing import race

USES_STYLE = spec_of("{% include 'style' %}{{ q }}")


def save(person, name, content, status=201):
    return call(person, "POST", f"partials/{name}/versions", {"content": content}, status)


def text(person, version, **variables):
    answer = call(person, "POST", "templates/topics/render", {"variables": variables, "version": version})
    return "".join(block["text"] for block in answer["request"]["messages"][0]["content"])


@pytest.fixture(autouse=True)
def style(editor):
    call(editor, "POST", "partials", {"name": "style"}, 201)
    save(editor, "style", " Be brief.\n")


def test_a_version_keeps_the_partial_that_it_was_saved_with(editor):
    publish(editor, "topics", USES_STYLE)
    save(editor, "style", "Be kind.\n")
    publish(editor, "topics", USES_STYLE, label=None)
    restored = call(editor, "POST", "templates/topics/versions/1/restore")
    assert restored["partials"] == {"style": 1}
    assert [text(editor, n, q="Hi") for n in (1, 2, 3)] == [
        " Be brief.\nHi",
        "Be kind.\nHi",
        " Be brief.\nHi",
    ]
    assert call(editor, "GET", "partials/style/versions/1")["content"] == " Be brief.\n"


def test_a_partial_shows_who_uses_it_through_other_partials_too(editor):
    call(editor, "POST", "partials", {"name": "outer", "content": "{% include 'style' %}"})
    publish(editor, "topics", spec_of("{% include 'outer' %}{{ q }}"))
    save(editor, "style", "Be kind.")
    for _ in range(2):
        publish(editor, "topics", USES_STYLE, label=None)
    assert call(editor, "GET", "partials/style/users")["results"] == [
        {"template": "topics", "version": 3, "labels": [], "pinned": 2, "outdated": False},
        {"template": "topics", "version": 1, "labels": ["production"], "pinned": 1, "outdated": True},
    ]
    assert [(p["name"], p["used_by"]) for p in call(editor, "GET", "partials")["results"]] == [
        ("outer", 1),
        ("style", 1),
    ]
    assert refusal(editor, "DELETE", "partials/style", None, 409)["code"] == "in_use"


def test_an_old_text_is_restored_as_the_newest(editor):
    save(editor, "style", "Be kind.")
    call(editor, "POST", "partials/style/versions/1/restore", {"parent": 1}, 409)
    restored = call(editor, "POST", "partials/style/versions/1/restore", {"parent": 2}, 201)
    assert (restored["number"], restored["content"]) == (3, " Be brief.\n")


def test_a_partial_deleted_during_a_save_fails_that_save(editor):
    template, draft = create_template(editor.actor, "topics"), lint_spec(editor.actor, USES_STYLE)
    call(editor, "DELETE", "partials/style")
    with pytest.raises(Conflict, match="deleted meanwhile"):
        store_version(editor.actor, template, USES_STYLE, draft, "", None)


def test_a_cycle_is_refused(editor):
    call(editor, "POST", "partials", {"name": "outer", "content": "{% include 'style' %}"})
    for content in ("{% include 'outer' %}", "{% include 'style' %}"):
        assert "cycle" in str(save(editor, "style", content, 400))
    assert call(editor, "GET", "partials/style")["latest_version"] == 1


@pytest.mark.django_db(transaction=True)
def test_two_saves_at_once_cannot_close_a_cycle(editor):
    call(editor, "POST", "partials", {"name": "other", "content": "Be kind."})
    numbers = race(
        lambda: save_partial_version(editor.actor, "style", "{% include 'other' %}").number,
        lambda: save_partial_version(editor.actor, "other", "{% include 'style' %}").number,
    )
    assert numbers.count(2) == 1


def test_broken_syntax_is_refused_with_the_partials_own_line(editor):
    error = refusal(editor, "POST", "partials", {"name": "bad", "content": "Fine.\n\n{% if %}"}, 400)
    assert error["detail"].startswith("Partial `bad`, line 3")
    call(editor, "GET", "partials/bad", status=404)


def test_a_variable_that_only_a_partial_has_is_seen_by_lint_and_render(editor):
    save(editor, "style", "Answer in {{ lang }}.")
    findings = call(editor, "POST", "lint", {"spec": spec_of("{% include 'style' %}" + LONG)})["findings"]
    (error,) = [found for found in findings if found["severity"] == "error"]
    assert (error["variable"], error["position"]["partial"]) == ("lang", "style")
    publish(editor, "topics", USES_STYLE)
    assert (
        "`lang`"
        in refusal(editor, "POST", "templates/topics/render", {"variables": {"q": ""}}, 400)["detail"]
    )


def test_another_teams_partial_does_not_exist(outsider):
    assert "style" in refusal(outsider, "POST", "lint", {"spec": USES_STYLE}, 400)["detail"]
    save(outsider, "style", "Mine.", 404)


def test_a_partial_that_another_includes_cannot_be_deleted(editor):
    call(editor, "POST", "partials", {"name": "manner", "content": "Be kind."})
    call(
        editor,
        "POST",
        "partials",
        {"name": "voice", "content": "{% if a %}{% include 'manner' %}{% endif %}"},
    )
    assert "`voice` includes `manner`" in refusal(editor, "DELETE", "partials/manner", None, 409)["detail"]
    call(editor, "POST", "partials/voice/versions", {"content": "Mind the manner. {# include 'manner' #}"})
    call(editor, "DELETE", "partials/manner")


def test_one_call_saves_the_outdated_templates_anew(editor):
    save(editor, "style", "{% macro greet() %}Hi{% endmacro %}Old. ")
    publish(editor, "topics", USES_STYLE)
    publish(editor, "greeter", spec_of("{% from 'style' import greet %}{{ greet() }}"))
    save(editor, "style", "New. ")
    update = call(editor, "POST", "partials/style/update-templates")
    assert (update["saved"], update["blocked"]) == (["topics"], [])
    assert "defines no `greet`" in update["refused"]["greeter"]
    assert [text(editor, version, q="?") for version in (None, 2)] == ["Old. ?", "New. ?"]
    assert call(editor, "POST", "partials/style/update-templates")["saved"] == []
