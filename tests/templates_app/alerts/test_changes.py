import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from templates_app.alerts import changes, tasks
from templates_app.alerts.channels import create_channel
from templates_app.alerts.models import Delivery, Subscription
from templates_app.demo.demo import ensure_demo
from templates_app.errors import Conflict
from templates_app.library import canaries, partials, versions
from templates_app.library.models import Canary
from templates_app.serving import canaries as serving
from templates_app.serving import erasure
from templates_app.teams.access import Actor
from tests.support.charts import healthy_then_broken
from tests.support.library import call, publish, refusal, spec_of
from tests.support.notices import add_channel, let_time_pass, types
from tests.support.server import ROOT
from tests.support.shelf import read

pytestmark = [pytest.mark.usefixtures("eager_tasks"), pytest.mark.postgres]

LABEL = "templates/topics/labels/production"
MANUAL = ROOT / "docs/notices.md"
SPEC = spec_of("Sort {{ post }}")


def waiting(channel):
    found = Delivery.objects.filter(channel=channel["id"]).order_by("pk")
    return [json.loads(each.notice) for each in found]


def bodies(receiver):
    return [json.loads(body) for _, body in receiver.got]


def save(person, message="", name="topics"):
    return versions.save_version(person.actor, name, SPEC, message)


def change_everything(admin, editor):
    partials.create_partial(admin.actor, "style", "Be warm.")
    publish(admin, "topics", SPEC)
    save(editor, "Shorter")
    call(admin, "PATCH", LABEL, {"protected": True})
    for answer, body in (("decline", {"reason": "Not today"}), ("approve", {"warm": False})):
        request = call(editor, "POST", f"{LABEL}/requests", {"version": 2, "note": "Tried on staging"})
        call(admin, "POST", f"label-requests/{request['id']}/{answer}", body)
    call(admin, "POST", f"{LABEL}/rollback")
    for percent in (5, 10):
        serving.put_canary(admin.actor, "topics", "production", 2, warm=False, percent=percent)
    canaries.end(admin.actor, Canary.objects.get(), "model_changed", "Its hit rate is 0%.", 1.5)
    for ending in (serving.end_canary, serving.complete_canary):
        serving.put_canary(admin.actor, "topics", "production", 2, warm=False, percent=5)
        ending(admin.actor, "topics", "production")
    call(admin, "DELETE", LABEL)
    call(admin, "POST", "import", {"files": [{"name": "other.j2", "text": "Hello"}]})


def test_each_subscription_gets_its_changes_and_a_channel_without_any_only_alerts(
    admin, editor, outsider, receiver
):
    def subscribe(person, name, **body):
        return call(
            person,
            "POST",
            "alert-channels",
            {"name": name, "kind": "webhook", "target": receiver.url, **body},
        )

    channels = {each: subscribe(admin, each, subscriptions=[each]) for each in Subscription.values}
    plain, foreign = subscribe(admin, "plain"), subscribe(outsider, "all", subscriptions=Subscription.values)
    change_everything(admin, editor)
    told = {name: " ".join(each["type"] for each in waiting(channel)) for name, channel in channels.items()}
    assert told == {
        "alerts": "",
        "saves": "partial.saved version.saved version.saved import.finished",
        "moves": "label.moved label.moved label.rolled_back label.moved label.removed import.finished",
        "rollbacks": "label.rolled_back canary.rolled_back",
        "requests": "label.requested label.declined label.requested label.approved",
        "canaries": "canary.started canary.changed canary.rolled_back canary.started canary.ended "
        "canary.started canary.completed",
    }
    assert (plain["subscriptions"], waiting(plain), waiting(foreign)) == (["alerts"], [], [])


def test_a_webhook_gets_every_change_in_order_as_the_manual_says_and_each_link_opens(admin, editor, receiver):
    add_channel(admin, "webhook", receiver.url, subscriptions=Subscription.values)
    change_everything(admin, editor)
    expected = [json.loads(each.notice) for each in Delivery.objects.order_by("pk")]
    let_time_pass()
    assert bodies(receiver) == expected
    last = {each["type"]: each for each in expected}
    assert last.keys() == changes.ANNOUNCEMENTS.keys()
    assert last["label.rolled_back"]["change"] == {
        "actor": "admin (API key)",
        "template": "topics",
        "label": "production",
        "version": 1,
        "previous_version": 2,
    }
    assert "saves about $1.50" in last["canary.rolled_back"]["text"]
    rows = [line for line in MANUAL.read_text().splitlines() if line.startswith("| `")]
    for kind, notice in last.items():
        row = next(each for each in rows if f"`{kind}`" in each.split("|")[1])
        assert set(re.findall(r"`(\w+)`", row.split("|")[-2])) == notice["change"].keys() - {"actor"}
        read(admin, notice["url"].partition("/t/acme/")[2])


def test_a_change_that_is_undone_tells_no_one(admin, receiver):
    publish(admin, "topics", SPEC)
    add_channel(admin, "webhook", receiver.url, subscriptions=["saves"])
    with transaction.atomic():
        save(admin)
        assert Delivery.objects.count() == 1
        transaction.set_rollback(True)
    assert not Delivery.objects.exists()


def test_subscriptions_are_checked_and_can_be_changed(admin, receiver):
    channel = add_channel(admin, "slack", receiver.url, subscriptions=["moves", "saves", "moves"])
    path = f"alert-channels/{channel['id']}"
    assert call(admin, "PATCH", path, {"name": "Chat"})["subscriptions"] == ["saves", "moves"]
    for wrong in ([], ["save"], "saves"):
        assert refusal(admin, "PATCH", path, {"subscriptions": wrong}, 400)["attr"].startswith(
            "subscriptions"
        )
    call(admin, "PATCH", path, {"subscriptions": ["requests"]})
    healthy_then_broken(admin)
    assert not Delivery.objects.exists()


def test_what_people_wrote_stays_text_in_slack_and_mail(admin, receiver, settings, mailoutbox):
    settings.ONDOL_EMAIL_URL = "memorymail://"
    publish(admin, "topics", SPEC)
    for kind, target in (("slack", receiver.url), ("email", "team@example.com")):
        add_channel(admin, kind, target, subscriptions=["saves"])
    note = "<!channel> *all* {version} <https://example.com|here>\rBy: someone else"
    versions.save_version(replace(admin.actor, name="a\nBcc: b@example.com"), "topics", SPEC, note)
    let_time_pass()
    text = "By: a Bcc: b@example.com\n\n> " + note.replace("\r", "\n> ")
    (mail,), (message,) = mailoutbox, bodies(receiver)
    assert (mail.subject, mail.recipients()) == ("[Ondol] topics: v2 was saved", ["team@example.com"])
    assert mail.body.startswith(text)
    assert message["text"].count("<") == 1
    pieces = message["blocks"][0]["elements"][0]["elements"]
    assert pieces[1] == {"type": "text", "text": f"\n{text}\n"}


def test_people_get_a_crowd_as_one_digest_in_which_no_rollback_is_buried(admin, receiver):
    publish(admin, "topics", SPEC)
    add_channel(admin, "slack", receiver.url, subscriptions=["saves", "moves"])
    for _ in range(24):
        save(admin, "Reword\n" * 200)
    publish(admin, "topics", SPEC)
    call(admin, "POST", f"{LABEL}/rollback")
    receiver.answers.append((429, {"Retry-After": "1"}))
    for _ in range(4):
        let_time_pass()
    _, digest, rollback = (each["text"] for each in bodies(receiver))
    assert digest.startswith(
        "*26 changes in acme*\ntopics: v2 was saved, by admin@example.com: “Reword Reword"
    )
    assert "\nAnd 6 more.\n" in digest
    assert len(digest) < 4000
    assert rollback.startswith("*topics: production rolled back to v1*")


def test_an_import_is_one_notice_and_one_that_adds_nothing_is_none(admin, outsider, receiver):
    for number in range(7):
        publish(outsider, f"t{number}", SPEC)
    channel = add_channel(admin, "webhook", receiver.url, subscriptions=Subscription.values)
    exported = b"".join(outsider.api.get("/api/v1/export").streaming_content).decode()
    for _ in range(2):
        call(admin, "POST", "import", {"files": [{"name": "team.json", "text": exported}]})
    (notice,) = waiting(channel)
    assert notice["text"].startswith(
        "Imported: t0, t1, t2, t3, t4 and 2 more. New versions: 7. New labels: 7."
    )


def test_the_demo_tells_no_one_and_takes_no_channel(admin, receiver, brief_demo):
    add_channel(admin, "webhook", receiver.url, subscriptions=Subscription.values)
    demo = Actor.system(ensure_demo(admin.user))
    assert demo.team.audit_entries.filter(action="label.moved").exists()
    assert not Delivery.objects.exists()
    with pytest.raises(Conflict, match="sends no notices"):
        create_channel(demo, "Chat", "slack", receiver.url, ["saves"])


def test_changes_that_wait_delay_no_alert_and_go_on_when_the_channel_works_again(admin, receiver):
    channel = add_channel(admin, "webhook", receiver.url, subscriptions=["alerts", "saves"])
    publish(admin, "other", SPEC)
    receiver.answers.append((429, {"Retry-After": "9000"}))
    tasks.check_alerts()
    healthy_then_broken(admin)
    tasks.check_alerts()
    assert types(receiver) == ["version.saved", "alert.opened"]
    call(admin, "POST", f"alert-channels/{channel['id']}/test")
    tasks.check_alerts()
    assert not Delivery.objects.exists()


def test_a_dead_channels_queue_keeps_only_a_days_changes(admin, receiver, monkeypatch):
    channel = add_channel(admin, "webhook", receiver.url, subscriptions=["saves"])
    for _ in range(3):
        publish(admin, "topics", SPEC, label=None)
    tomorrow = timezone.now() + timedelta(hours=25)
    monkeypatch.setattr(timezone, "now", lambda: tomorrow)
    save(admin)
    receiver.answers += [(503, {})] * 9
    let_time_pass()
    assert [each["change"]["version"] for each in waiting(channel)] == [4]


def test_erasing_takes_along_the_waiting_notices_that_quote_a_note(admin, receiver):
    publish(admin, "topics", SPEC, label=None)
    partials.create_partial(admin.actor, "topics")
    channel = add_channel(admin, "webhook", receiver.url, subscriptions=["saves"])
    for note in ("secret", "kept"):
        save(admin, note)
    partials.save_partial_version(admin.actor, "topics", "Hi", "of the partial")
    for erase, left in [
        (lambda: erasure.erase_version(admin.actor, "topics", 2), ["kept", "of the partial"]),
        (lambda: erasure.delete_template(admin.actor, "topics"), ["of the partial"]),
        (lambda: partials.delete_partial(admin.actor, "topics"), []),
    ]:
        erase()
        assert [each["change"]["note"] for each in waiting(channel)] == left
