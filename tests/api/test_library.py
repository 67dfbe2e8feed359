import pytest

from templates_app.library.models import Label, Tag, Template, Version
from templates_app.teams import audit
from tests.support.library import call, publish, refusal, spec_of


def names(person, query=""):
    return [row["name"] for row in call(person, "GET", f"templates?{query}")["results"]]


def test_a_name_is_taken_once_in_each_team(editor, outsider):
    made = call(editor, "POST", "templates", {"name": "feed.topics", "title": "주제 <b>"}, 201)
    assert (made["folder"], made["title"], made["latest_version"]) == ("feed", "주제 <b>", None)
    assert refusal(editor, "POST", "templates", {"name": "feed.topics"}, 409)["code"] == "name_taken"
    call(outsider, "GET", "templates/feed.topics", status=404)
    call(outsider, "POST", "templates", {"name": "feed.topics"}, 201)


@pytest.mark.parametrize("name", ["Topics", "a b", ".a", "a/b", "é", "a" * 129])
def test_a_bad_name_is_refused(editor, name):
    assert refusal(editor, "POST", "templates", {"name": name}, 400)["attr"] == "name"


@pytest.mark.parametrize("name", ["a%00b", "%ff", "x" * 5000], ids=len)
def test_an_impossible_name_in_a_path_is_not_found(editor, name):
    call(editor, "GET", f"templates/{name}", status=404)
    call(editor, "POST", f"templates/{name}/render", {}, 404)
    call(editor, "GET", f"partials/{name}", status=404)


def test_only_editors_write_and_an_app_does_not_browse(viewer, app):
    call(viewer, "POST", "templates", {"name": "a"}, 403)
    call(app, "GET", "templates", status=403)


def test_the_list_filters_by_words_folder_and_tag(editor):
    call(editor, "POST", "templates", {"name": "feed.topics", "title": "Sort posts", "tags": ["ml", "ko"]})
    call(editor, "POST", "templates", {"name": "feed.ads.rank", "tags": ["ml"]})
    call(editor, "POST", "templates", {"name": "feedback"})
    assert names(editor, "folder=feed") == ["feed.ads.rank", "feed.topics"]
    assert names(editor, "tag=ko") == names(editor, "search=SORT+ml") == ["feed.topics"]
    assert names(editor, "search=%25") == []
    assert call(editor, "GET", "folders")["results"] == [
        {"name": "feed", "templates": 2},
        {"name": "feed.ads", "templates": 1},
    ]
    assert call(editor, "GET", "tags")["results"] == [
        {"name": "ko", "templates": 1},
        {"name": "ml", "templates": 2},
    ]


def test_lists_take_the_same_queries_however_long(editor, real_lease, django_assert_num_queries):
    made = Template.objects.bulk_create(
        Template(team=editor.team, name=f"t{n:04}", latest_number=1) for n in range(2000)
    )
    firsts = Version.objects.bulk_create(Version(template=t, number=1, model="openai:x") for t in made)
    Version.objects.bulk_create(Version(template=made[0], number=n) for n in range(2, 501))
    Label.objects.bulk_create(Label(template=v.template, name="production", version=v) for v in firsts)
    Tag.objects.bulk_create(Tag(template=t, name="ml") for t in made)
    call(editor, "GET", "tags")
    with django_assert_num_queries(3):
        rows = call(editor, "GET", "templates?limit=200")["results"]
    assert (rows[-1]["labels"], rows[-1]["tags"], rows[-1]["model"]) == (
        {"production": 1},
        ["ml"],
        "openai:x",
    )
    with django_assert_num_queries(3):
        rows = call(editor, "GET", "templates/t0000/versions?limit=500")["results"]
    assert (rows[0]["number"], rows[-1]["labels"]) == (500, ["production"])


def test_an_archived_template_is_hidden_and_frozen_but_goes_on_serving(editor):
    publish(editor, "topics", spec_of())
    call(editor, "PATCH", "templates/topics", {"archived": True})
    assert (names(editor), names(editor, "archived=true")) == ([], ["topics"])
    assert (
        refusal(editor, "POST", "templates/topics/versions", {"spec": spec_of()}, 409)["code"] == "archived"
    )
    assert refusal(editor, "PUT", "templates/topics/labels/beta", {"version": 1}, 409)["code"] == "archived"
    call(editor, "POST", "templates/topics/render", {"variables": {"post": "Hi"}})
    call(editor, "PATCH", "templates/topics", {"archived": False})
    assert names(editor) == ["topics"]


def test_a_duplicate_has_the_text_and_tags_but_no_label(editor):
    publish(editor, "topics", spec_of("One {{ q }}"))
    publish(editor, "topics", spec_of("Two {{ q }}"))
    call(editor, "PATCH", "templates/topics", {"tags": ["ml"]})
    copy = call(editor, "POST", "templates/topics/duplicate", {"name": "copy", "version": 1}, 201)
    assert (copy["tags"], copy["labels"], copy["latest_version"]) == (["ml"], {}, 1)
    assert call(editor, "GET", "templates/copy/versions/1")["spec"] == spec_of("One {{ q }}")


def test_every_change_is_audited(admin):
    publish(admin, "topics", spec_of("One {{ q }}"))
    publish(admin, "topics", spec_of("Two {{ q }}"))
    call(admin, "POST", "templates/topics/labels/production/rollback")
    call(admin, "PATCH", "templates/topics/labels/production", {"protected": True})
    call(admin, "DELETE", "templates/topics/labels/production")
    for _ in range(2):
        call(admin, "PATCH", "templates/topics", {"title": "T", "tags": ["ml"], "archived": True})
    call(admin, "POST", "partials", {"name": "style", "content": "Be brief."})
    call(admin, "DELETE", "partials/style")
    assert " ".join(entry.action for entry in audit.entries(admin.actor).reverse()) == (
        "template.created version.saved label.moved version.saved label.moved label.rolled_back "
        "label.protected label.removed template.retitled template.tagged template.archived "
        "partial.created partial.saved partial.deleted"
    )
